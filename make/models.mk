.PHONY: test-models

test-models: all .venv-python/has/tests/models ## compare whole models with ONNX Runtime; downloads PyTorch and weights
	$(PYTHON) -m pytest tests/models
