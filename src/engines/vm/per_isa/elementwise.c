/* A loop for each arithmetic primitive and dtype, made from its scalar meaning. */
#include "engines/vm/loops.h"
#include "graph/scalar_meaning.h"

#define CALL_1(function) function(a[i])
#define CALL_2(function) function(a[i], b[i])

#define DEFINE_LOOP(T, id, arity, Result)                                                   \
    static inline void loop_##id##_##T(Result *restrict result, const TYPE_##T *restrict a, \
                                       const TYPE_##T *restrict b, int64_t count) {         \
        (void)b;                                                                            \
        for (int64_t i = 0; i < count; i++) result[i] = CALL_##arity(id##_##T);             \
    }                                                                                       \
    static void row_##id##_##T(char *const *at, int64_t count) {                            \
        loop_##id##_##T((void *)at[0], (void *)at[1], (void *)at[arity], count);            \
    }

#define RESULT_1(T, id) __typeof__(id##_##T(0))
#define RESULT_2(T, id) __typeof__(id##_##T(0, 0))
#define DEFINE_FOR_DTYPE(T, id, arity) DEFINE_LOOP(T, id, arity, RESULT_##arity(T, id))
#define DEFINE_LOOPS(id, name, arity, kinds, traits) FOR_##kinds(DEFINE_FOR_DTYPE, id, arity)
ARITHMETIC_PRIMITIVES(DEFINE_LOOPS)

#define DEFINE_FAULT_TEST(T, id, arity)                                              \
    static bool faults_##id##_##T(char *const *at, int64_t count) {                  \
        const TYPE_##T *a = (void *)at[1], *b = (void *)at[arity];                   \
        int faults = 0;                                                              \
        (void)b;                                                                     \
        for (int64_t i = 0; i < count; i++) faults |= CALL_##arity(id##_FAULTS_##T); \
        return faults;                                                               \
    }
#define FAULTING_PRIMITIVES(X)         \
    FOR_KIND_FLOAT(X, CHECK_FINITE, 1) \
    FOR_KIND_SIGNED(X, CHECK_INDEX, 2) \
    FOR_KIND_INTEGER(X, DIV, 2)        \
    FOR_KIND_INTEGER(X, REM, 2)        \
    FOR_KIND_INTEGER(X, FLOOR_DIV, 2)  \
    FOR_KIND_INTEGER(X, MOD, 2)
FAULTING_PRIMITIVES(DEFINE_FAULT_TEST)

#define DEFINE_SELECT(T)                                                                                \
    static inline void select_##T(T *restrict result, const uint8_t *restrict condition,                \
                                  const T *restrict a, const T *restrict b, int64_t count) {            \
        for (int64_t i = 0; i < count; i++) result[i] = b[i] ^ ((a[i] ^ b[i]) & (0 - (T)condition[i])); \
    }                                                                                                   \
    static void row_select_##T(char *const *at, int64_t count) {                                        \
        select_##T((void *)at[0], (void *)at[1], (void *)at[2], (void *)at[3], count);                  \
    }
DEFINE_SELECT(uint8_t)
DEFINE_SELECT(uint16_t)
DEFINE_SELECT(uint32_t)
DEFINE_SELECT(uint64_t)

#define AS_ENTRY(T, id) [PRIM_##id][FUSEL_##T] = row_##id##_##T,
#define AS_ENTRIES(id, name, arity, kinds, traits) FOR_##kinds(AS_ENTRY, id)
#define AS_FAULT_ENTRY(T, id, arity) [PRIM_##id][FUSEL_##T] = faults_##id##_##T,

const ElementwiseLoops PER_ISA(elementwise_loops) = {
    .arithmetic = {ARITHMETIC_PRIMITIVES(AS_ENTRIES)},
    .faults = {FAULTING_PRIMITIVES(AS_FAULT_ENTRY)},
    .select = {[1] = row_select_uint8_t,
               [2] = row_select_uint16_t,
               [4] = row_select_uint32_t,
               [8] = row_select_uint64_t},
};
