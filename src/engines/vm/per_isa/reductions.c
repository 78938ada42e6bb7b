/* Reductions of a plane: hand-written for float32 and int32, and made from the scalar meaning for other
 * dtypes. */
#include "engines/vm/loops.h"
#include "graph/scalar_meaning.h"
#include "graph/vector_forms.h"
#include "kernels/vectors/vector_copy.h"
#include "kernels/vectors/vector_reduce.h"

#define DEFINE_ON_VECTORS(T, id, how)                                                                  \
    static void rows_##id##_##T(const Instruction *instruction, Plane *plane) {                        \
        reduce_rows(how, plane->at[0], plane->at[1], instruction->accesses[1].row_stride, plane->rows, \
                    plane->columns, plane->fresh);                                                     \
    }                                                                                                  \
    static void columns_##id##_##T(const Instruction *instruction, Plane *plane) {                     \
        const Access *to = &instruction->accesses[0], *from = &instruction->accesses[1];               \
        Layers layers = {1, 0, 0};                                                                     \
        if (instruction->layered)                                                                      \
            layers = (Layers){plane->layers, *to->outer_strides, *from->outer_strides};                \
        reduce_layers(how, plane->at[0], plane->at[1], from->row_stride, plane->rows, plane->columns,  \
                      layers, plane->fresh);                                                           \
    }

/* `fold` combines `count` groups that lie `stride` bytes apart into a group of totals, and `sweep` combines
 * `count` strided elements each into its own total. */
#define DEFINE_PLAIN_PARTS(T, id)                                                                    \
    static __attribute__((noinline)) void fold_##id##_##T(                                           \
        TYPE_##T *totals, const char *from, int64_t stride, int64_t count, TYPE_##T identity) {      \
        TYPE_##T lanes[GROUP];                                                                       \
        UNROLLED for (int i = 0; i < GROUP; i++) lanes[i] = identity;                                \
        for (; count > 0; count--, from += stride) {                                                 \
            UNROLLED for (int i = 0; i < GROUP; i++) lanes[i] =                                      \
                id##_##T(lanes[i], ((const TYPE_##T *)from)[i]);                                     \
        }                                                                                            \
        for (int i = 0; i < GROUP; i++) totals[i] = id##_##T(totals[i], lanes[i]);                   \
    }                                                                                                \
    static __attribute__((noinline))                                                                 \
    TYPE_##T total_##id##_##T(TYPE_##T total, const char *from, int64_t stride, int64_t count) {     \
        for (; count > 0; count--, from += stride) total = id##_##T(total, *(const TYPE_##T *)from); \
        return total;                                                                                \
    }                                                                                                \
    static __attribute__((noinline)) void sweep_##id##_##T(TYPE_##T *totals, const char *from,       \
                                                           int64_t stride, int64_t count) {          \
        _Pragma("GCC unroll 4") for (; count > 0; count--, totals++, from += stride) *totals =       \
            id##_##T(*totals, *(const TYPE_##T *)from);                                              \
    }

#define DEFINE_PLAIN(T, id)                                                                                \
    DEFINE_PLAIN_PARTS(T, id)                                                                              \
    static void rows_##id##_##T(const Instruction *instruction, Plane *plane) {                            \
        TYPE_##T *totals = (void *)plane->at[0], identity = instruction->identity.as_##T, lanes[GROUP];    \
        int64_t stride = instruction->accesses[1].row_stride, groups = plane->columns / GROUP;             \
        if (plane->fresh) fill_with_identity(instruction, plane->at[0], plane->rows, sizeof identity);     \
        for (int64_t row = 0; groups && row < plane->rows; row++) {                                        \
            UNROLLED for (int i = 0; i < GROUP; i++) lanes[i] = identity;                                  \
            fold_##id##_##T(lanes, plane->at[1] + row * stride, sizeof lanes, groups, identity);           \
            totals[row] = total_##id##_##T(totals[row], (char *)lanes, sizeof identity, GROUP);            \
        }                                                                                                  \
        for (int64_t column = groups * GROUP; column < plane->columns; column++)                           \
            sweep_##id##_##T(totals, plane->at[1] + column * sizeof identity, stride, plane->rows);        \
    }                                                                                                      \
    static void columns_##id##_##T(const Instruction *instruction, Plane *plane) {                         \
        TYPE_##T *totals = (void *)plane->at[0], identity = instruction->identity.as_##T;                  \
        const TYPE_##T *from = (void *)plane->at[1];                                                       \
        int64_t stride = instruction->accesses[1].row_stride, i = 0;                                       \
        if (plane->fresh) fill_with_identity(instruction, plane->at[0], plane->columns, sizeof identity);  \
        for (; i + GROUP <= plane->columns; i += GROUP)                                                    \
            fold_##id##_##T(&totals[i], (const char *)&from[i], stride, plane->rows, identity);            \
        for (; i < plane->columns; i++)                                                                    \
            totals[i] = id##_##T(totals[i],                                                                \
                                 total_##id##_##T(identity, (const char *)&from[i], stride, plane->rows)); \
    }

static __attribute__((noinline)) void fill_with_identity(const Instruction *instruction, char *to,
                                                         int64_t count, int size) {
    fill_rows((PlaneCopy){
        .to = to, .from = (const char *)&instruction->identity, .rows = 1, .columns = count, .size = size});
}

#define FOR_WIDE_NUMBERS(X, id) X(INT64, id) X(UINT64, id) X(FLOAT64, id)
#define PLAIN_REDUCTIONS(X)  \
    FOR_WIDE_NUMBERS(X, ADD) \
    FOR_WIDE_NUMBERS(X, MUL) \
    FOR_WIDE_NUMBERS(X, MIN) \
    FOR_WIDE_NUMBERS(X, MAX) \
    X(INT32, MUL)            \
    FOR_KIND_BITS(X, AND)    \
    FOR_KIND_BITS(X, OR)

#define DEFINE_FLOAT32(id) DEFINE_ON_VECTORS(FLOAT32, id, COMBINE_##id)
#define DEFINE_INT32(id) DEFINE_ON_VECTORS(INT32, id, COMBINE_##id##_INT32)
VECTOR_COMBINING(DEFINE_FLOAT32)
VECTOR_INT32_COMBINING(DEFINE_INT32)
PLAIN_REDUCTIONS(DEFINE_PLAIN)

#define AS_ROWS(T, id) [PRIM_##id][FUSEL_##T] = rows_##id##_##T,
#define AS_COLUMNS(T, id) [PRIM_##id][FUSEL_##T] = columns_##id##_##T,

#define AS_FLOAT32_ROWS(id) AS_ROWS(FLOAT32, id)
#define AS_INT32_ROWS(id) AS_ROWS(INT32, id)
#define AS_FLOAT32_COLUMNS(id) AS_COLUMNS(FLOAT32, id)
#define AS_INT32_COLUMNS(id) AS_COLUMNS(INT32, id)

const ReductionLoops PER_ISA(reduction_loops) = {
    .along_rows = {VECTOR_COMBINING(AS_FLOAT32_ROWS) VECTOR_INT32_COMBINING(AS_INT32_ROWS)
                       PLAIN_REDUCTIONS(AS_ROWS)},
    .down_columns = {VECTOR_COMBINING(AS_FLOAT32_COLUMNS) VECTOR_INT32_COMBINING(AS_INT32_COLUMNS)
                         PLAIN_REDUCTIONS(AS_COLUMNS)},
};
