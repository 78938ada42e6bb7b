/* Shapes, sets of axes, and dense host tensors. */
#ifndef FUSEL_BASE_SHAPE_H
#define FUSEL_BASE_SHAPE_H

#include "base/bounds.h"
#include "base/dtype.h"

/* In a Model, the rank or any dimension may be FUSEL_UNKNOWN. From the Graph on, none is. */
typedef struct Shape {
    int rank;
    int64_t dims[MAX_RANK];
} Shape;

/* Bit i stands for axis i. */
typedef uint32_t AxisSet;

#define AXIS(axis) ((AxisSet)1 << (axis))
#define ALL_AXES(rank) (AXIS(rank) - 1)
/* Visits the axes of a set from the first to the last. */
#define FOR_EACH_AXIS(axis, set) \
    for (int axis = first_axis(set); axis >= 0; axis = first_axis((set) & ~ALL_AXES(axis + 1)))

/* Both are -1 for the empty set. */
static inline int first_axis(AxisSet set) {
    return set ? __builtin_ctz(set) : -1;
}

static inline int last_axis(AxisSet set) {
    return set ? 31 - __builtin_clz(set) : -1;
}

/* The axes in [first, end). */
static inline AxisSet axes_between(int first, int end) {
    return ALL_AXES(end) & ~ALL_AXES(first);
}

/* The product of the extents on these axes, or INT64_MAX if it would overflow. */
static inline int64_t axes_volume(const int64_t *extents, AxisSet axes) {
    int64_t volume = 1;
    FOR_EACH_AXIS (axis, axes)
        if (__builtin_mul_overflow(volume, extents[axis], &volume)) return INT64_MAX;
    return volume;
}

/* Row-major with no gaps, in host memory. */
typedef struct Tensor {
    DType dtype;
    Shape shape;
    const void *data;
} Tensor;

static inline Tensor tensor_from_public(const fusel_tensor *tensor) {
    Tensor result = {.dtype = tensor->dtype, .shape.rank = tensor->rank, .data = tensor->data};
    for (int axis = 0; axis < tensor->rank; axis++) result.shape.dims[axis] = tensor->shape[axis];
    return result;
}

/* The number of elements; -1 if it is unknown, or the non-zero dimensions multiply past MAX_ELEMENTS. */
int64_t shape_count(const Shape *shape);
bool shape_equal(const Shape *a, const Shape *b);
/* Whether some concrete shape fits both. */
bool shapes_compatible(const Shape *a, const Shape *b);
/* Row-major strides, in elements. */
void shape_strides(const Shape *shape, int64_t strides[MAX_RANK]);

/* "[4,?,3]", for use as `shape_text(&shape).text` within one expression. */
typedef struct ShapeText {
    char text[MAX_RANK * 21 + 3];
} ShapeText;
ShapeText shape_text(const Shape *shape);

#endif
