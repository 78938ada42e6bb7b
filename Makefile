# A short front for CMake. `make help` lists the targets; more of them are in make/.
PREFIX ?= /usr/local
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
MAKEFLAGS += --no-print-directory

# $(call cmake_build,FOLDER,OPTIONS[,TARGETS])
cmake_build = cmake -S . -B $(1) $(2) $(CMAKE_OPTIONS) --log-level=WARNING && \
	cmake --build $(1) --parallel $(JOBS) $(if $(3),--target $(3))

# Only the demo, the tests and the linters install missing packages. Any other target names them.
NEED := tools/need.sh $(if $(filter demo test test-% lint lint-% fuzz,$(MAKECMDGOALS)),--install)

.PHONY: all demo programs test build-tests docs clean help
.NOTPARALLEL:

all: ## build the command and the libraries in build/
	@$(NEED) build
	@$(call cmake_build,build,,fusel_cli fusel_shared fusel_static)

demo: all ## time two small graphs fused, unfused and by copy
	@examples/demo.sh build/fusel

programs: ## build the tests and the C benchmarks in build/, without sanitizers
	@$(NEED) build test
	@$(call cmake_build,build,-DFUSEL_TESTS=ON)

build-tests:
	@$(NEED) build test
	@$(call cmake_build,build-asan,-DFUSEL_TESTS=ON -DFUSEL_SANITIZE=address$(comma)undefined)

test: build-tests ## run the C and command-line tests under ASan and UBSan
	@cd build-asan && ctest --parallel $(JOBS) --output-on-failure --no-tests=error

docs: all ## bring docs/operators.md up to date with the operator tables
	@{ sed '/^## /,$$d' docs/operators.md && build/fusel ops --format markdown; } >build/operators.md
	@mv build/operators.md docs/operators.md

clean: ## remove all that was built
	rm -rf build build-* dist

help:
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1:/p' $(MAKEFILE_LIST) | awk -F: '{ printf "%-20s%s\n", $$1, $$2 }'

comma := ,
include $(wildcard make/*.mk)
