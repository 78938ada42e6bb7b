.PHONY: gpu-kit test-gpu

# A machine with a GPU often has no network, so nothing here downloads: it uses that machine's own PyTorch.
GPU_PYTHON ?= python3
GPU_KIT := $(CURDIR)/.gpu-kit
ON_GPU := FUSEL_CACHE_DIR=$(CURDIR)/build-gpu/cache

gpu-kit: ## copy cmocka into .gpu-kit/, to take to a GPU machine that lacks it
	@$(NEED) build test
	@mkdir -p $(GPU_KIT)/include $(GPU_KIT)/lib
	cp /usr/include/cmocka.h $(GPU_KIT)/include/
	cp -L "$$($(CC) -print-file-name=libcmocka.so.0)" $(GPU_KIT)/lib/libcmocka.so.0
	cp $(GPU_KIT)/lib/libcmocka.so.0 $(GPU_KIT)/lib/libcmocka.so

GPU_OPTIONS = -DFUSEL_TESTS=ON -DFUSEL_PYTHON=ON -DPython_EXECUTABLE="$$(command -v $(GPU_PYTHON))" \
	-DCMAKE_PREFIX_PATH=$(GPU_KIT) -DCMAKE_C_FLAGS=-I$(GPU_KIT)/include
GPU_TESTS := test_cuda_kernels test_cuda_runs test_cuda_machines test_slice_family

test-gpu: ## test and time the cuda engine on a real GPU
	@$(GPU_PYTHON) -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "PyTorch sees no GPU")'
	@$(call cmake_build,build-gpu,$(GPU_OPTIONS),$(GPU_TESTS) test_random_graphs bench_workloads fusel_cli fusel_python)
	for test in $(GPU_TESTS); do $(ON_GPU) build-gpu/tests/$$test || exit; done
	seq 1 50 400 | $(ON_GPU) xargs -P $(JOBS) -I SEED build-gpu/tests/test_random_graphs cuda SEED 50
	$(ON_GPU) build-gpu/bench_workloads 65536 1 '' cuda
	FUSEL_TEST_DEVICE=cuda PYTHONPATH=$(CURDIR)/build-gpu/python $(GPU_PYTHON) -m pytest \
		tests/python/test_torch_cuda.py tests/python/test_torch_operators.py tests/python/test_torch_models.py
