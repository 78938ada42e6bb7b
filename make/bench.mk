# Each part prints its tables for docs/performance.md. ARGS goes to its script, as in ARGS="--cases vit".
BENCH_PARTS := bench-models bench-recommenders bench-training bench-kernels
PEERS := python-package .venv-python/has/bench
.PHONY: bench bench-prepare $(BENCH_PARTS) bench-calls

bench: $(BENCH_PARTS) ## time fusel beside its peers, in the four parts below

bench-prepare: $(PEERS) ## install the peers, and download and export the models, into ~/.cache/fusel-bench
	@$(PYTHON) bench/onnx_models.py --prepare
	@$(PYTHON) bench/recommenders.py --prepare

bench-models: bench-prepare ## whole ONNX models beside ONNX Runtime and OpenVINO; draws docs/performance.svg
	@$(PYTHON) bench/onnx_models.py $(or $(ARGS),--chart docs/performance.svg)

bench-recommenders: bench-prepare ## SavedModels beside TensorFlow
	@$(PYTHON) bench/recommenders.py $(ARGS)

bench-training: python-package ## PyTorch's training steps beside eager and Inductor
	@$(PYTHON) bench/training.py $(ARGS)

bench-kernels: $(PEERS) ## memory-bound kernels beside a copy
	@$(PYTHON) bench/memory_bound.py $(ARGS)

bench-calls: python-package ## time a tiny call, a round of a loop, and sizes that change
	@$(PYTHON) bench/call_cost.py
	@$(PYTHON) bench/control_flow.py
	@$(PYTHON) bench/changing_sizes.py --most-runs 2000
