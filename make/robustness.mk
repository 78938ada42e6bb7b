# Tests that need a build of their own, an emulator or much memory. .ci/run leaves them out.
.PHONY: test-threads test-large test-aarch64 test-freestanding

# $(call build_and_test,FOLDER,OPTIONS,PROGRAMS[,PATTERN]) runs the tests that match; by default, the programs.
build_and_test = $(call cmake_build,$(1),-DFUSEL_TESTS=ON $(2),$(3)) && cd $(1) && \
	ctest --parallel $(JOBS) --output-on-failure --no-tests=error -R "$(or $(4),$$(echo $(3) | tr ' ' '|'))"

# ThreadSanitizer would end a forked child that starts threads.
test-threads: export TSAN_OPTIONS = die_after_fork=0 halt_on_error=1
test-threads: ## run the tests that use several threads under ThreadSanitizer
	@$(NEED) build test
	@$(call build_and_test,build-tsan,-DFUSEL_SANITIZE=thread,test_threads test_service test_api test_library)

test-large: export FUSEL_TEST_LARGE = 1
test-large: ## run tensors past 2^31 elements (3 GiB), 100,000 shapes, and hostile files under ulimit
	@$(NEED) build test
	@$(call build_and_test,build,,test_large_tensors test_service test_limits)

# Unpacked beside the build, so that the system needs no second architecture.
ARM_CMOCKA := $(CURDIR)/build-aarch64/cmocka
ARM_APT := apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::status=/dev/null \
	-o Dir::State::Lists=$(ARM_CMOCKA)/lists -o Dir::Cache=$(ARM_CMOCKA)

$(ARM_CMOCKA)/usr:
	@mkdir -p $(ARM_CMOCKA)/lists/partial
	cd $(ARM_CMOCKA) && $(ARM_APT) update && $(ARM_APT) download libcmocka0 libcmocka-dev && \
		for package in *.deb; do dpkg-deb --extract $$package .; done

test-aarch64: $(ARM_CMOCKA)/usr ## cross-compile the vm's tests, and run them under qemu-user (Debian)
	@$(NEED) build aarch64
	@$(call build_and_test,build-aarch64,--no-warn-unused-cli -DCMAKE_TOOLCHAIN_FILE=cmake/aarch64.cmake, \
		test_vm_loops test_vm_numerics test_library test_products test_quantised_products test_scalar_meaning \
		test_random_graphs,_vm_|library|products|scalar_meaning)

test-freestanding: all python-package ## run compiled models on emulated Cortex-Ms and in WebAssembly, and measure their stack
	@$(NEED) freestanding
	$(PYTHON) -m pytest tests/freestanding
