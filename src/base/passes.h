/* The passes that `--disable-pass` can leave out, to hunt a wrong result or to see what a pass gains.
 * The verifier is not among them. */
#ifndef FUSEL_BASE_PASSES_H
#define FUSEL_BASE_PASSES_H

#include <stdbool.h>

#define OPTIONAL_PASSES(X) /* id, name */       \
    X(FOLD, "fold")                             \
    X(CSE, "cse")                               \
    X(CONST_TO_ATTR, "const-to-attr")           \
    X(FUSE, "fuse")                             \
    X(MERGE_AXES, "merge-axes")                 \
    X(INFER_ALIGNMENT, "infer-alignment")       \
    X(COMPACT_REDUCE_PAD, "compact-reduce-pad") \
    X(CONFLICT_PAD, "conflict-pad")             \
    X(DIVIDE, "divide")                         \
    X(LIVE_EXTENTS, "live-extents")             \
    X(SKIP_MASKED_KEYS, "skip-masked-keys")

#define AS_ENUM(id, name) PASS_##id,
typedef enum Pass { OPTIONAL_PASSES(AS_ENUM) PASS_COUNT } Pass;
#undef AS_ENUM

/* Bit i stands for pass i. */
typedef unsigned PassSet;

static inline bool pass_enabled(PassSet disabled, Pass pass) {
    return !(disabled >> pass & 1);
}

#endif
