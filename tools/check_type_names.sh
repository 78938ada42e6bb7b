#!/bin/sh
# Fails if two files of the product define a type of one name.
set -eu
cd "$(dirname "$0")/.."

grep -rEo '^(typedef )?(struct|enum|union) [A-Za-z0-9_]+ \{' src python/native | awk -F '[: ]' '
    { name = $(NF - 1) }
    name in first { print $1 ": " name " is also defined in " first[name]; failed = 1 }
    { first[name] = $1 }
    END { exit failed }
'
