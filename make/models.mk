.PHONY: test-models

build/optimum: tests/models/optimum.txt .venv-python/has/tests/models
	rm -rf $@ && .venv-python/bin/pip install --quiet --no-compile --no-deps --target $@ --requirement $<

test-models: all python-package build/optimum ## compare whole models with ONNX Runtime; downloads PyTorch and weights
	$(PYTHON) -m pytest tests/models
