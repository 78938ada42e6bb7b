.PHONY: install deb test-packages

install: all ## install under PREFIX, and under DESTDIR if that is set
	@DESTDIR="$(DESTDIR)" cmake --install build --prefix "$(PREFIX)"

deb: all ## make a Debian package in dist/
	@$(NEED) packages
	@cpack --config build/CPackConfig.cmake -B build/deb
	@mkdir -p dist && rm -f dist/fusel_*.deb && mv build/deb/fusel_*.deb dist/

test-packages: deb ## install each package outside the checkout, and run a model there
	@MAKE="$(MAKE)" tests/packages/test_packages.sh
