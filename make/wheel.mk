.PHONY: wheel test-wheel

WHEEL_ENV := .venv-wheel
# The oldest glibc that the wheel is to run on. Its headers and libraries come from conda-forge. Without
# micromamba, or if this is empty, the wheel is built against this machine's, and tagged for what that needs.
WHEEL_GLIBC ?= $(if $(shell command -v micromamba),2.17)
MACHINE := $(shell uname -m)
OLD_SYSTEM := $(if $(WHEEL_GLIBC),build-glibc/$(WHEEL_GLIBC))
SYSROOT := $(CURDIR)/$(OLD_SYSTEM)/$(MACHINE)-conda-linux-gnu/sysroot
# Debian's gcc would look in its own folder of libraries first, and its Python has a header in /usr/include.
OLD_FLAGS := --sysroot=$(SYSROOT) -B$(SYSROOT)/usr/lib64 -B$(SYSROOT)/lib64 -idirafter /usr/include
# An old string.h would turn functions into macros.
OLD_FLAGS += -D__NO_STRING_INLINES

build-glibc/%:
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge sysroot_linux-$(MACHINE:x86_%=%)=$*

$(WHEEL_ENV)/has-auditwheel:
	@$(NEED) build python
	python3 -m venv $(WHEEL_ENV)
	$(WHEEL_ENV)/bin/pip install --quiet --no-compile auditwheel==6.8.2 build==1.6.1 patchelf==0.19.3.0
	@touch $@

wheel: $(WHEEL_ENV)/has-auditwheel $(OLD_SYSTEM) ## make an sdist in dist/, and from it a manylinux wheel for Python 3.10 and later
	@rm -f dist/fusel-*.tar.gz dist/fusel-*.whl
	$(if $(WHEEL_GLIBC),CFLAGS="$(OLD_FLAGS)") $(WHEEL_ENV)/bin/python -m build
	PATH="$(CURDIR)/$(WHEEL_ENV)/bin:$$PATH" auditwheel repair --wheel-dir dist \
		$(if $(WHEEL_GLIBC),--plat manylinux_$(subst .,_,$(WHEEL_GLIBC))_$(MACHINE)) dist/fusel-*-linux_*.whl
	@rm dist/fusel-*-linux_*.whl

test-wheel: wheel ## install the wheel, the sdist and a git URL outside the checkout, and run a model there
	@tests/packages/test_wheel.sh
