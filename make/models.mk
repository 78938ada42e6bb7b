.PHONY: test-models bench-models

MODELS_ENV := .venv-models

$(MODELS_ENV)/installed: tests/models/requirements.txt
	@tools/need.sh python
	python3 -m venv $(MODELS_ENV)
	$(MODELS_ENV)/bin/pip install --quiet --requirement $<
	@touch $@

test-models: all $(MODELS_ENV)/installed ## compare whole models with ONNX Runtime; downloads PyTorch and weights
	$(MODELS_ENV)/bin/pytest tests/models

bench-models: $(MODELS_ENV)/installed ## time MiniLM beside ONNX Runtime; downloads PyTorch and weights
	@$(call cmake_build,build-models,-DFUSEL_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/$(MODELS_ENV)/bin/python,fusel_python)
	PYTHONPATH=$(CURDIR)/build-models/python $(MODELS_ENV)/bin/python bench/minilm.py
