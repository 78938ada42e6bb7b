/* A loop for each arithmetic primitive and dtype, made from its scalar meaning, or for some long functions
 * from their vector form. */
#include "engines/vm/loops.h"
#include "graph/scalar_meaning.h"
#include "graph/vector_forms.h"
#include "kernels/vectors/vector_math_wide.h"
#include "kernels/vectors/vector_memory.h"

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

#define VECTOR_OF_FLOAT32 vfloat
#define VECTOR_OF_FLOAT64 vdouble
#define ON_VECTORS_1(function, T) function((VECTOR_OF_##T)a)
#define ON_VECTORS_2(function, T) function((VECTOR_OF_##T)a, (VECTOR_OF_##T)b)

/* The last vector of a row has zeros in its spare lanes. */
#define DEFINE_WIDE_FUNCTION(id, T, arity)                                                             \
    static void vectors_##id##_##T(char *const *at, int64_t count) {                                   \
        char *to = at[0];                                                                              \
        const char *first = at[1], *second = at[arity];                                                \
        for (int64_t i = 0, bytes = count * (int64_t)sizeof(TYPE_##T); i < bytes; i += VECTOR_BYTES) { \
            int lanes = bytes - i < VECTOR_BYTES ? (int)(bytes - i) / 4 : LANES;                       \
            vfloat a = lanes < LANES ? vector_load_first(first + i, lanes) : vector_load(first + i);   \
            vfloat b = lanes < LANES ? vector_load_first(second + i, lanes) : vector_load(second + i); \
            vfloat result = (vfloat)ON_VECTORS_##arity(vector_##id##_##T, T);                          \
            (void)b;                                                                                   \
            if (lanes < LANES)                                                                         \
                vector_store_first(to + i, result, lanes);                                             \
            else                                                                                       \
                vector_store(to + i, result);                                                          \
        }                                                                                              \
    }
VECTOR_WIDE_FUNCTIONS(DEFINE_WIDE_FUNCTION)

#define DEFINE_FAULT_TEST(T, id, arity)                                                                      \
    static bool faults_##id##_##T(char *const *at, int64_t count) {                                          \
        const TYPE_##T *a = (void *)at[1], *b = (void *)at[arity];                                           \
        __typeof__(__builtin_choose_expr(sizeof *a == 8, INT64_C(0), 0)) faults = 0; /* as wide as a lane */ \
        (void)b;                                                                                             \
        for (int64_t i = 0; i < count; i++) faults |= CALL_##arity(id##_FAULTS_##T);                         \
        return faults;                                                                                       \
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
#define AS_WIDE_ENTRY(id, T, arity) [PRIM_##id][FUSEL_##T] = vectors_##id##_##T,
#define AS_FAULT_ENTRY(T, id, arity) [PRIM_##id][FUSEL_##T] = faults_##id##_##T,

const ElementwiseLoops PER_ISA(elementwise_loops) = {
    .arithmetic = {ARITHMETIC_PRIMITIVES(AS_ENTRIES)},
    .on_vectors = {VECTOR_WIDE_FUNCTIONS(AS_WIDE_ENTRY)},
    .faults = {FAULTING_PRIMITIVES(AS_FAULT_ENTRY)},
    .select = {[1] = row_select_uint8_t,
               [2] = row_select_uint16_t,
               [4] = row_select_uint32_t,
               [8] = row_select_uint64_t},
};
