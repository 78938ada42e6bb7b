#!/bin/bash
# Installs fusel by `make install` and from the .deb, outside the checkout, and uses each as a user would.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
passed=0

# expect WHAT TEXT COMMAND...: the command succeeds, and prints the text.
expect() {
    local what=$1 text=$2 output
    shift 2
    if ! output=$("$@" 2>&1) || [[ $output != *"$text"* ]]; then
        printf 'FAILED: %s: expected "%s" from: %s\n%s\n' "$what" "$text" "$*" "$output" >&2
        exit 1
    fi
    passed=$((passed + 1))
}

# The first word of each name that a library shows.
name_prefixes() {
    echo "prefixes: $(nm --defined-only --extern-only "$@" | awk 'NF == 3 && $2 != "A" { print $3 }' |
        cut -d_ -f1 | sort -u | xargs)."
}

complete_words() {
    # shellcheck source=/dev/null
    source "$1/share/bash-completion/completions/fusel"
    COMP_WORDS=("$1/bin/fusel" "${@:2}") COMP_CWORD=$(($# - 1))
    _fusel "$1/bin/fusel"
    echo "${COMPREPLY[*]}"
}

# first_sample LANGUAGE PAGE
first_sample() {
    awk -v fence='```'"$1" 'inside && /^```/ { exit } inside; $0 == fence { inside = 1 }' "docs/$2.md"
}

check_installation() {
    local prefix=$1 model=examples/row_normalise.pbtxt row="0.125 0.125 0.25 0.5" libraries
    libraries=$(dirname "$(find "$prefix" -name libfusel.a)")
    cd "$(mktemp -d -p "$scratch")"
    cp -r "$prefix"/share/doc/fusel/* "$checkout"/tests/packages/{CMakeLists.txt,manual_samples.c} .

    expect command "${row// /, }" "$prefix/bin/fusel" run "$model" --input x=examples/rows.npy
    expect "man page" ".TH FUSEL 1" cat "$prefix/share/man/man1/fusel.1"
    expect completion --output-dir complete_words "$prefix" run --out
    expect "shared library" "[libfusel.so.0]" readelf --dynamic "$libraries/libfusel.so"
    expect "shared library" "prefixes: fusel." name_prefixes --dynamic "$libraries/libfusel.so"
    expect "static library" "prefixes: fusel." name_prefixes "$libraries/libfusel.a"

    local -x PKG_CONFIG_PATH=$libraries/pkgconfig
    expect pkg-config "$row" env LD_LIBRARY_PATH="$libraries" sh -ec "$(first_sample sh install)"

    for page in c-api builder slice-assignment generated-code; do first_sample c $page >$page.inc; done
    "$prefix/bin/fusel" compile "$model" --shape x=64x128 --output-dir .
    read -ra flags < <(pkg-config --cflags --libs fusel)
    cc -Wall -Werror manual_samples.c -L. -lmodel "${flags[@]}" -o samples
    expect "C samples" $'loaded: 0.25\nbuilt: 0.25\nassigned: 0 1 0\ncompiled: 0.125' \
        env LD_LIBRARY_PATH="$libraries:." ./samples

    cmake -S . -B build -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
    cmake --build build >/dev/null
    expect "CMake, shared" "$row" build/with_fusel "$model"
    expect "CMake, static" "$row" build/with_fusel_static "$model"
}

${MAKE:-make} -C "$checkout" install PREFIX=/opt/fusel DESTDIR="$scratch/staged" >/dev/null
check_installation "$scratch/staged/opt/fusel"

expect .deb libc6 dpkg-deb --field "$checkout"/dist/fusel_*.deb Depends
dpkg-deb --extract "$checkout"/dist/fusel_*.deb "$scratch/deb"
check_installation "$scratch/deb/usr"

echo "packages: $passed passed, 0 failed"
