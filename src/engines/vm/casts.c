/* A loop for the cast between each pair of dtypes. */
#include "engines/vm/loops.h"
#include "graph/scalar_meaning.h"

#define DEFINE_CAST(From, from_kind, To, to_kind)                                                   \
    static inline void cast_##From##_##To(TYPE_##To *restrict to, const TYPE_##From *restrict from, \
                                          int64_t count) {                                          \
        for (int64_t i = 0; i < count; i++) to[i] = CAST_##From##_##To(from[i]);                    \
    }                                                                                               \
    static void row_##From##_##To(char *const *at, int64_t count) {                                 \
        cast_##From##_##To((void *)at[0], (void *)at[1], count);                                    \
    }
DTYPE_PAIRS(DEFINE_CAST)

#define AS_ENTRY(From, from_kind, To, to_kind) [FUSEL_##From][FUSEL_##To] = row_##From##_##To,
RowFunction *const cast_loops[DTYPE_COUNT][DTYPE_COUNT] = {DTYPE_PAIRS(AS_ENTRY)};
