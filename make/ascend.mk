.PHONY: test-ascend test-ascend-sample

ASCEND_ENV := .venv-ascend
VENDOR := "$(CURDIR)/$(ASCEND_ENV)/bin/python $(CURDIR)/tests/ascend/vendor.py"

$(ASCEND_ENV)/installed: tests/ascend/requirements.txt
	@$(NEED) python
	python3 -m venv $(ASCEND_ENV)
	$(ASCEND_ENV)/bin/pip install --quiet --requirement $<
	@touch $@

# $(call check_ascend,ONE_IN,CHIPS_FOR_THE_HOST)
check_ascend = $(NEED) ascend && export JOBS=$(JOBS) ASAN_OPTIONS=intercept_tls_get_addr=0 && \
	for chip in a2 950; do build-asan/tests/check_ascend_kernels $(VENDOR) $$chip $(1) || exit; done && \
	for chip in $(2); do build-asan/tests/check_ascend_host $(VENDOR) $$chip || exit; done

test-ascend: build-tests $(ASCEND_ENV)/installed ## have Huawei's compiler judge the Ascend kernels, and run them on the CPU
	@$(call check_ascend,1,a2 950)

test-ascend-sample: build-tests $(ASCEND_ENV)/installed ## the same for one case in 37
	@$(call check_ascend,37,950)
