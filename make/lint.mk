.PHONY: lint lint-c lint-python

LINT_ENV := .venv-lint

lint: lint-c lint-python ## check the format, run the linters and check Python's types

lint-c: build-tests
	@$(NEED) lint
	tools/check_includes.sh
	tools/check_type_names.sh
	@! git grep -nE "pthread_(mutex|rwlock)_[a-z]*lock" -- src ":!src/base" ":!src/engines/cuda" || \
		{ echo "take locks through base/lock.h, or a forked child may find them held"; exit 1; }
	git ls-files '*.c' '*.h' | xargs clang-format --dry-run --Werror
	@echo run-clang-tidy
	@run-clang-tidy -p build-asan -j $(JOBS) -quiet >build-asan/tidy.log 2>&1 || \
		{ grep -A2 -E '(error|warning): ' build-asan/tidy.log || tail build-asan/tidy.log; exit 1; }

$(LINT_ENV)/installed: tools/lint-requirements.txt
	@$(NEED) python
	python3 -m venv $(LINT_ENV)
	$(LINT_ENV)/bin/pip install --quiet --requirement $<
	@touch $@

lint-python: $(LINT_ENV)/installed
	$(LINT_ENV)/bin/ruff check .
	$(LINT_ENV)/bin/ruff format --check .
	$(LINT_ENV)/bin/mypy --python-executable $(PYTHON_ENV)/bin/python
