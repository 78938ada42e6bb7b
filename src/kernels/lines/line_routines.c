#include "base/thread_state.h"

/* Before lines.h is read. */
#define LINES_INTERRUPTED() interrupt_pending()

#include "kernels/lines/line_routines.h"

#include "graph/scalar_meaning.h"

/* X(dtype, combine, the dtype of a scan's total) */
#define SAME_TOTAL(T, X, id) X(T, id, T)
// clang-format off
#define COMBINATIONS(X)                                                                \
    FOR_KIND_INTEGER(SAME_TOTAL, X, ADD) X(FLOAT32, ADD, FLOAT64) X(FLOAT64, ADD, FLOAT64) \
    FOR_KIND_NUMBER(SAME_TOTAL, X, MUL)                                                \
    FOR_KIND_NUMBER(SAME_TOTAL, X, MIN) FOR_KIND_NUMBER(SAME_TOTAL, X, MAX)            \
    FOR_KIND_BITS(SAME_TOTAL, X, AND) FOR_KIND_BITS(SAME_TOTAL, X, OR)
// clang-format on

#define AS_ROUTINES(T, id, Total)                                      \
    DEFINE_SCAN(scan_##id##_##T, TYPE_##T, TYPE_##Total, id##_##Total) \
    DEFINE_SCATTER(scatter_##id##_##T, TYPE_##T, id##_##T)
COMBINATIONS(AS_ROUTINES)

DEFINE_SCATTER(overwrite_1, uint8_t, SCATTER_OVERWRITES)
DEFINE_SCATTER(overwrite_2, uint16_t, SCATTER_OVERWRITES)
DEFINE_SCATTER(overwrite_4, uint32_t, SCATTER_OVERWRITES)
DEFINE_SCATTER(overwrite_8, uint64_t, SCATTER_OVERWRITES)

DEFINE_ARGSORT(argsort_BOOL, uint8_t, sort_key_unsigned)
DEFINE_ARGSORT(argsort_INT32, int32_t, sort_key_signed)
DEFINE_ARGSORT(argsort_INT64, int64_t, sort_key_signed)
DEFINE_ARGSORT(argsort_UINT64, uint64_t, sort_key_unsigned)
DEFINE_ARGSORT(argsort_FLOAT32, float, sort_key_float)
DEFINE_ARGSORT(argsort_FLOAT64, double, sort_key_float)

Routine *line_routine(const Node *node) {
#define AS_SORT(T, unused) [FUSEL_##T] = argsort_##T,
    static Routine *const sorts[DTYPE_COUNT] = {FOR_KIND_ANY(AS_SORT, )};
    static Routine *const overwrites[] = {
        [1] = overwrite_1, [2] = overwrite_2, [4] = overwrite_4, [8] = overwrite_8};
#define AS_ROW(T, id, Total) {FUSEL_##T, PRIM_##id, scan_##id##_##T, scatter_##id##_##T},
    static const struct {
        DType dtype;
        Prim combine;
        Routine *scan, *scatter;
    } combining[] = {COMBINATIONS(AS_ROW)};

    if (node->prim == PRIM_ARGSORT) return sorts[node->inputs[0]->dtype];
    if (node->along.combine == PRIM_NONE) return overwrites[dtype_size(node->dtype)];
    for (size_t i = 0; i < sizeof combining / sizeof *combining; i++)
        if (combining[i].dtype == node->dtype && combining[i].combine == node->along.combine)
            return node->prim == PRIM_SCAN ? combining[i].scan : combining[i].scatter;
    return NULL;
}
