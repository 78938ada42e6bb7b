/* A loop for each cast. */
#include "engines/vm/loops.h"
#include "graph/scalar_meaning.h"

#define DEFINE_CAST(From, To, ...)                                                                  \
    static inline void cast_##From##_##To(TYPE_##To *restrict to, const TYPE_##From *restrict from, \
                                          int64_t count) {                                          \
        for (int64_t i = 0; i < count; i++) to[i] = CAST_##From##_##To(from[i]);                    \
    }                                                                                               \
    static void row_##From##_##To(char *const *at, int64_t count) {                                 \
        cast_##From##_##To((void *)at[0], (void *)at[1], count);                                    \
    }
DTYPE_CASTS(DEFINE_CAST)

#define AS_ENTRY(From, To, ...) [FUSEL_##From][FUSEL_##To] = row_##From##_##To,
RowFunction *const cast_loops[DTYPE_COUNT][DTYPE_COUNT] = {DTYPE_CASTS(AS_ENTRY)};
