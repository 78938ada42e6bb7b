/* Reductions of a plane: hand-written for float32, and made from the scalar meaning for other dtypes. */
#include "engines/simd/vector_reduce.h"
#include "engines/vm/loops.h"
#include "graph/scalar_meaning.h"

#define DEFINE_FLOAT32(T, id)                                                                         \
    static void rows_##id##_##T(const Instruction *instruction, Plane *plane) {                       \
        reduce_rows(COMBINE_##id, plane->at[0], plane->at[1], instruction->accesses[1].row_stride,    \
                    plane->rows, plane->columns, plane->fresh);                                       \
    }                                                                                                 \
    static void columns_##id##_##T(const Instruction *instruction, Plane *plane) {                    \
        reduce_columns(COMBINE_##id, plane->at[0], plane->at[1], instruction->accesses[1].row_stride, \
                       plane->rows, plane->columns, plane->fresh);                                    \
    }

/* Both ways are made of `fold`, which adds `count` groups that lie `stride` bytes apart to a group of totals.
 */
#define DEFINE_PLAIN(T, id)                                                                                \
    static void fold_##id##_##T(TYPE_##T *totals, const char *from, int64_t stride, int64_t count,         \
                                TYPE_##T identity) {                                                       \
        TYPE_##T lanes[GROUP];                                                                             \
        for (int i = 0; i < GROUP; i++) lanes[i] = identity;                                               \
        for (; count > 0; count--, from += stride)                                                         \
            for (int i = 0; i < GROUP; i++) lanes[i] = id##_##T(lanes[i], ((const TYPE_##T *)from)[i]);    \
        for (int i = 0; i < GROUP; i++) totals[i] = id##_##T(totals[i], lanes[i]);                         \
    }                                                                                                      \
    static TYPE_##T total_##id##_##T(TYPE_##T total, const char *from, int64_t stride, int64_t count) {    \
        for (; count > 0; count--, from += stride) total = id##_##T(total, *(const TYPE_##T *)from);       \
        return total;                                                                                      \
    }                                                                                                      \
    static void rows_##id##_##T(const Instruction *instruction, Plane *plane) {                            \
        TYPE_##T *totals = (void *)plane->at[0], identity = instruction->identity.as_##T, lanes[GROUP];    \
        int64_t groups = plane->columns / GROUP, rest = plane->columns % GROUP;                            \
        for (int64_t row = 0; row < plane->rows; row++) {                                                  \
            const char *from = plane->at[1] + row * instruction->accesses[1].row_stride;                   \
            TYPE_##T total = total_##id##_##T(identity, from + groups * sizeof lanes, sizeof total, rest); \
            if (groups) {                                                                                  \
                for (int i = 0; i < GROUP; i++) lanes[i] = identity;                                       \
                fold_##id##_##T(lanes, from, sizeof lanes, groups, identity);                              \
                total = total_##id##_##T(total, (char *)lanes, sizeof total, GROUP);                       \
            }                                                                                              \
            totals[row] = plane->fresh ? total : id##_##T(totals[row], total);                             \
        }                                                                                                  \
    }                                                                                                      \
    static void columns_##id##_##T(const Instruction *instruction, Plane *plane) {                         \
        TYPE_##T *totals = (void *)plane->at[0], identity = instruction->identity.as_##T;                  \
        const TYPE_##T *from = (void *)plane->at[1];                                                       \
        int64_t stride = instruction->accesses[1].row_stride, i = 0;                                       \
        for (int64_t j = 0; plane->fresh && j < plane->columns; j++) totals[j] = identity;                 \
        for (; i + GROUP <= plane->columns; i += GROUP)                                                    \
            fold_##id##_##T(&totals[i], (const char *)&from[i], stride, plane->rows, identity);            \
        for (; i < plane->columns; i++)                                                                    \
            totals[i] = id##_##T(totals[i],                                                                \
                                 total_##id##_##T(identity, (const char *)&from[i], stride, plane->rows)); \
    }

#define FLOAT32_REDUCTIONS(X) X(FLOAT32, ADD) X(FLOAT32, MUL) X(FLOAT32, MIN) X(FLOAT32, MAX)
#define FOR_OTHER_NUMBERS(X, id) FOR_KIND_INTEGER(X, id) X(FLOAT64, id)
#define PLAIN_REDUCTIONS(X)   \
    FOR_OTHER_NUMBERS(X, ADD) \
    FOR_OTHER_NUMBERS(X, MUL) \
    FOR_OTHER_NUMBERS(X, MIN) \
    FOR_OTHER_NUMBERS(X, MAX) \
    FOR_KIND_BITS(X, AND)     \
    FOR_KIND_BITS(X, OR)

FLOAT32_REDUCTIONS(DEFINE_FLOAT32)
PLAIN_REDUCTIONS(DEFINE_PLAIN)

#define AS_ROWS(T, id) [PRIM_##id][FUSEL_##T] = rows_##id##_##T,
#define AS_COLUMNS(T, id) [PRIM_##id][FUSEL_##T] = columns_##id##_##T,

const ReductionLoops PER_ISA(reduction_loops) = {
    .along_rows = {FLOAT32_REDUCTIONS(AS_ROWS) PLAIN_REDUCTIONS(AS_ROWS)},
    .down_columns = {FLOAT32_REDUCTIONS(AS_COLUMNS) PLAIN_REDUCTIONS(AS_COLUMNS)},
};
