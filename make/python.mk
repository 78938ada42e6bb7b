.PHONY: python-package test-python test-torch-calls test-torch-samples

# PyTorch takes gigabytes, so the targets that need it share an environment.
PYTHON_ENV := .venv-python
PYTHON := PYTHONPATH=$(CURDIR)/build-python/python $(PYTHON_ENV)/bin/python
# The peers would report their use.
export ORT_DISABLE_TELEMETRY = 1
export OPENVINO_TELEMETRY_OPTOUT = 1

# $(PYTHON_ENV)/has/FOLDER: the environment holds what FOLDER/requirements.txt lists.
$(PYTHON_ENV)/has/%: %/requirements.txt
	@$(NEED) build python
	python3 -m venv $(PYTHON_ENV)
	$(PYTHON_ENV)/bin/pip install --quiet --no-compile --requirement $<
	@mkdir -p $(@D) && touch $@

python-package: $(PYTHON_ENV)/has/tests/python
	@$(call cmake_build,build-python,-DFUSEL_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/$(PYTHON_ENV)/bin/python,fusel_python)

test-python: all python-package ## test the Python package and the PyTorch backend; downloads PyTorch
	$(PYTHON) -m pytest

test-torch-calls: python-package ## hold each translation to PyTorch's kernel on all of PyTorch's operator samples; takes minutes
	$(PYTHON) tests/python/operator_calls.py $(SAMPLES)

test-torch-samples: python-package ## compare the PyTorch backend with eager on all of PyTorch's operator samples; takes hours
	$(PYTHON) tests/python/operator_samples.py $(SAMPLES)
	$(PYTHON) tests/python/operator_samples.py --permuted --dtypes float32 $(SAMPLES)

# mypy reads PyTorch's types from it.
lint-python: $(PYTHON_ENV)/has/tests/python
