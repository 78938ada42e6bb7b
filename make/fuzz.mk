.PHONY: fuzz fuzz-build

FUZZ_SECONDS ?= 900
FUZZ_KINDS ?= npy text checkpoint example graphdef onnx
CORPUS := $(CURDIR)/build-fuzz/corpus

fuzz-build:
	@$(NEED) build fuzz
	@$(call cmake_build,build-fuzz,-DCMAKE_C_COMPILER=clang \
		-DFUSEL_SANITIZE=fuzzer-no-link$(comma)address$(comma)undefined,fuzz_npy fuzz_text fuzz_checkpoint fuzz_example fuzz_model)

# The seeds are all that the tests read.
$(CORPUS):
	@mkdir -p $(addprefix $@/,npy text checkpoint example graphdef onnx)
	@cp tests/fuzz/example.pb $@/example/
	@FUSEL_SEEDS=$@ $(MAKE) test || { rm -r $@; exit 1; }

# GraphDef and ONNX share a fuzzer, and differ in their seeds. Keep a finding in tests/fuzz/findings/.
# The entropic schedule is off, since it would take most of the time.
fuzz: fuzz-build $(CORPUS) ## fuzz each of FUZZ_KINDS for FUZZ_SECONDS, under ASan and UBSan
	for kind in $(FUZZ_KINDS); do \
		fuzzer=build-fuzz/fuzz_$$kind; [ -x $$fuzzer ] || fuzzer=build-fuzz/fuzz_model; \
		ASAN_OPTIONS=allocator_may_return_null=1 $$fuzzer -max_total_time=$(FUZZ_SECONDS) -timeout=20 -entropic=0 \
			-artifact_prefix=build-fuzz/$$kind- $(CORPUS)/$$kind || exit 1; \
	done
