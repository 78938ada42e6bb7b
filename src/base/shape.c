#include "base/shape.h"

#include <inttypes.h>
#include <stdio.h>

int64_t shape_count(const Shape *shape) {
    if (shape->rank < 0) return -1;
    int64_t count = 1;
    bool empty = false;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t dim = shape->dims[axis];
        empty |= dim == 0;
        if (dim == 0) continue;
        if (dim < 0 || __builtin_mul_overflow(count, dim, &count) || count > MAX_ELEMENTS) return -1;
    }
    return empty ? 0 : count;
}

bool shape_equal(const Shape *a, const Shape *b) {
    if (a->rank != b->rank) return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->dims[axis] != b->dims[axis]) return false;
    return true;
}

bool shapes_compatible(const Shape *a, const Shape *b) {
    if (a->rank == FUSEL_UNKNOWN || b->rank == FUSEL_UNKNOWN) return true;
    if (a->rank != b->rank) return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->dims[axis] != b->dims[axis] && a->dims[axis] != FUSEL_UNKNOWN &&
            b->dims[axis] != FUSEL_UNKNOWN)
            return false;
    return true;
}

void shape_strides(const Shape *shape, int64_t strides[MAX_RANK]) {
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride *= shape->dims[axis];
    }
}

ShapeText shape_text(const Shape *shape) {
    if (shape->rank < 0) return (ShapeText){"[...]"};
    ShapeText result = {"["};
    char *end = result.text + 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (axis) *end++ = ',';
        int64_t dim = shape->dims[axis];
        end += dim == FUSEL_UNKNOWN ? sprintf(end, "?") : sprintf(end, "%" PRId64, dim);
    }
    *end = ']';
    return result;
}
