#!/bin/sh
# need.sh [--install] JOB...: names what these jobs need and the machine lacks. With --install and apt, it
# installs that instead, and says so first.
set -eu

have() { command -v "$1" >/dev/null; }
have_header() { echo "#include <$1>" | ${CC:-cc} -E - >/dev/null 2>&1; }
have_module() { python3 -c "import $1" 2>/dev/null; }
have_python_header() { have_header "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h"; }
have_libfuzzer() { ls "$(clang -print-runtime-dir 2>/dev/null)"/libclang_rt.fuzzer* >/dev/null 2>&1; }

install=
if [ "${1:-}" = --install ]; then
    install=yes
    shift
fi

missing=
# want PACKAGE TEST...
want() {
    package=$1
    shift
    "$@" || missing="$missing $package"
}

for job; do
    case $job in
    build) want build-essential have_header stdio.h; want cmake have cmake ;;
    ccache) want ccache have ccache ;;
    test) want libcmocka-dev have_header cmocka.h ;;
    lint) want clang-format have clang-format; want clang-tidy have run-clang-tidy; want git have git ;;
    python) want python3-venv have_module ensurepip; want python3-dev have_python_header; want git have git ;;
    packages) want pkg-config have pkg-config; want dpkg-dev have dpkg-shlibdeps; want file have file ;;
    aarch64)
        want gcc-aarch64-linux-gnu have aarch64-linux-gnu-gcc
        want libc6-dev-arm64-cross test -e /usr/aarch64-linux-gnu/include/stdio.h
        want qemu-user have qemu-aarch64
        ;;
    freestanding)
        want gcc-arm-none-eabi have arm-none-eabi-gcc
        want picolibc-arm-none-eabi test -e /usr/lib/picolibc/arm-none-eabi
        want qemu-system-arm have qemu-system-arm
        want clang have clang; want lld have wasm-ld; want nodejs have node
        want wasi-libc test -e /usr/lib/wasm32-wasi/libc.a
        ;;
    ascend) want mlir-19-tools have mlir-opt-19; want llvm-19 have llc-19 ;;
    fuzz) want clang have clang; want libclang-rt-dev have_libfuzzer ;;
    *) echo "need.sh: there is no job '$job'" >&2; exit 2 ;;
    esac
done
[ -n "$missing" ] || exit 0

as_root=
[ "$(id -u)" = 0 ] || as_root=sudo
if [ -z "$install" ] || ! have apt-get || { [ -n "$as_root" ] && ! have sudo; }; then
    echo "Please install these first (by their Debian names):$missing" >&2
    exit 1
fi
echo "Installing the missing packages with ${as_root:+sudo }apt-get:$missing"
$as_root apt-get update -qq
# shellcheck disable=SC2086 # one word a package
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing
