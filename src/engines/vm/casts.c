/* A loop for the cast between each pair of dtypes. */
#include "engines/vm/loops.h"
#include "graph/scalar_meaning.h"

#define DEFINE_CAST(To, From)                                                                       \
    static inline void cast_##From##_##To(TYPE_##To *restrict to, const TYPE_##From *restrict from, \
                                          int64_t count) {                                          \
        for (int64_t i = 0; i < count; i++) to[i] = CAST_##From##_##To(from[i]);                    \
    }                                                                                               \
    static void row_##From##_##To(char *const *at, int64_t count) {                                 \
        cast_##From##_##To((void *)at[0], (void *)at[1], count);                                    \
    }
#define DEFINE_CASTS_FROM(From, ...) FOR_EVERY_DTYPE(DEFINE_CAST, From)
DTYPES(DEFINE_CASTS_FROM)

#define AS_ENTRY(To, From) [FUSEL_##From][FUSEL_##To] = row_##From##_##To,
#define AS_ENTRIES(From, ...) FOR_EVERY_DTYPE(AS_ENTRY, From)
RowFunction *const cast_loops[DTYPE_COUNT][DTYPE_COUNT] = {DTYPES(AS_ENTRIES)};
