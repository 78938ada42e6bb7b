#!/bin/sh
# demo.sh FUSEL: times two graphs fused, unfused, and against a plain copy of their input.
set -eu
fusel=$1
examples=$(dirname "$0")
shape=16384x1024

# show TITLE MODEL
show() {
    fused=$("$fusel" bench "$examples/$2" --shape x=$shape)
    unfused=$("$fusel" bench "$examples/$2" --shape x=$shape --disable-pass fuse)
    printf '\n%s, on float32 %s\n' "$1" $shape
    echo "$fused" | sed -n '1s/^/  /p; s/^run    /  fused  /p'
    echo "$unfused" | sed -n 's/^run    /  unfused/p'
    echo "$fused" | sed -n 's/^copy/  &/p'
}

show 'x / (sum(x) + 1e-20)' row_normalise.pbtxt
show 'layer norm' layer_norm.pbtxt
printf '\nTo see the kernel: %s explain %s/layer_norm.pbtxt --shape x=%s\n' "$fusel" "$examples" $shape
