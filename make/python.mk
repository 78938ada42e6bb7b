.PHONY: test-python wheel test-wheel

PYTHON_ENV := .venv-python
WHEEL_ENV := .venv-wheel

$(PYTHON_ENV)/installed: tests/python/requirements.txt
	@tools/need.sh build python
	python3 -m venv $(PYTHON_ENV)
	$(PYTHON_ENV)/bin/pip install --quiet --no-compile --requirement $<
	@touch $@

test-python: $(PYTHON_ENV)/installed ## test the Python package and the PyTorch backend; downloads PyTorch
	@$(call cmake_build,build-python,-DFUSEL_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/$(PYTHON_ENV)/bin/python,fusel_python)
	PYTHONPATH=$(CURDIR)/build-python/python $(PYTHON_ENV)/bin/pytest

$(WHEEL_ENV)/installed:
	@tools/need.sh build python
	python3 -m venv $(WHEEL_ENV)
	$(WHEEL_ENV)/bin/pip install --quiet build
	@touch $@

wheel: $(WHEEL_ENV)/installed ## make an sdist in dist/, and a wheel from it
	@rm -f dist/fusel-*.tar.gz dist/fusel-*.whl
	$(WHEEL_ENV)/bin/python -m build

test-wheel: wheel ## install the wheel, the sdist and a git URL outside the checkout, and run a model there
	@tests/packages/test_wheel.sh
