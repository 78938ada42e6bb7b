#!/bin/sh
# Fails if a file under src/ includes one from a later stage, or if a folder is no stage.
set -eu
cd "$(dirname "$0")/../src"

stages="base import graph bind ops lower fuse schedule targets kernels codegen engines explain runtime compile cli"

# shellcheck disable=SC2046 # no source has a space in its name
awk -v stages="$stages" '
    BEGIN { for (i = split(stages, names, " "); i > 0; i--) rank[names[i]] = i }
    FNR == 1 {
        split(FILENAME, own, "/")
        if (!(own[1] in rank)) { print "src/" FILENAME ": " own[1] " is not a stage"; failed = 1 }
    }
    /^#include "[^"]*\// {
        split(substr($2, 2), included, "/")
        if (!(included[1] in rank) || rank[included[1]] > rank[own[1]]) {
            print "src/" FILENAME ":" FNR ": includes " $2 ", which comes after " own[1]
            failed = 1
        }
    }
    END { exit failed }
' $(find -- * -name '*.[ch]')
