#include "schedule/axes.h"

#include <string.h>

#include "base/numbers.h"
#include "schedule/products.h"

AxisSet joined_axes(const Nest *nest) {
    AxisSet joined = 0;
    for (int i = 0; i < nest->steps.count; i++)
        if (nest->steps.items[i]->kind == STEP_CONCAT) joined |= nest->steps.items[i]->axes;
    return joined;
}

/* Keeps the axes of `order`, in that order. */
static void rearrange(Nest *nest, const int *order, int count) {
    int to[MAX_AXES];
    int64_t extents[MAX_AXES];
    bool changes = count != nest->axis_count;
    memcpy(extents, nest->extents, sizeof extents);
    for (int axis = 0; axis < count; axis++) {
        to[order[axis]] = axis;
        nest->extents[axis] = extents[order[axis]];
        changes |= order[axis] != axis;
    }
    for (int i = 0; changes && i < nest->steps.count; i++)
        step_move_axes(nest->steps.items[i], nest->axis_count, to);
    nest->axis_count = count;
}

/* How far in memory a step along this axis goes. A gather's index may lead anywhere. */
static int64_t distance(const Step *step, int axis) {
    if (step->kind == STEP_GATHER && !step->address.view.strides[axis]) return INT64_MAX;
    return magnitude(step->address.view.strides[axis]);
}

/* Above 0 if more bytes are better walked with `a` outside `b`. A scattered store costs more than a load. */
static double votes_for_outer(const Nest *nest, int a, int b) {
    double votes = 0;
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        if (!step->address.buffer || !(step->span & AXIS(a)) || !(step->span & AXIS(b))) continue;
        double bytes = (double)step_count(step, nest->axis_count) * dtype_size(step->dtype);
        int sign = (distance(step, a) > distance(step, b)) - (distance(step, a) < distance(step, b));
        votes += sign * bytes * (step->kind == STEP_STORE ? 2.5 : 1);
    }
    return votes;
}

void order_axes(Nest *nest) {
    AxisSet spanned = 0;
    for (int i = 0; i < nest->steps.count; i++) spanned |= nest->steps.items[i]->span;
    int order[MAX_AXES], count = 0;
    if (nest_has_product(nest)) {
        rearrange(nest, order, product_axis_order(nest, order));
        return;
    }
    FOR_EACH_AXIS (axis, spanned) {
        /* An insertion sort that looks past the axes with no opinion of this one. */
        int at = count;
        for (int other = count - 1; other >= 0; other--) {
            double votes = votes_for_outer(nest, axis, order[other]);
            if (votes < 0) break;
            if (votes > 0) at = other;
        }
        memmove(order + at + 1, order + at, (size_t)(count++ - at) * sizeof *order);
        order[at] = axis;
    }
    rearrange(nest, order, count);
}

static bool both_or_neither(AxisSet set, int outer, int inner) {
    return (set >> outer & 1) == (set >> inner & 1);
}

/* Winograd's squares start anew in each image, and so should its tiles. */
static bool product_may_merge(const Step *step, int outer, int inner) {
    const Product *product = step->product;
    int64_t image = product->c_row_stride;
    for (int axis = 0; axis < PRODUCT_SPATIAL_RANK && product->method == PRODUCT_BY_WINOGRAD; axis++)
        image *= product->spatial[axis].places;
    return both_or_neither(product_column_axes(step), outer, inner) &&
           both_or_neither(product_matrix_axes(step), outer, inner) &&
           both_or_neither(product_axes_below(step, image), outer, inner);
}

static bool can_merge(const Nest *nest, int outer, int inner, bool keep_rows) {
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        const int64_t *strides = step->address.view.strides;
        if (!both_or_neither(step->span, outer, inner) ||
            strides[outer] != strides[inner] * nest->extents[inner] ||
            (keep_rows && !both_or_neither(step->tail, outer, inner)))
            return false;
        if (step->kind == STEP_PRODUCT && !product_may_merge(step, outer, inner)) return false;
    }
    return true;
}

static void merge_into_inner(Nest *nest, int outer, int inner) {
    nest->extents[inner] *= nest->extents[outer];
    for (int i = 0; i < nest->steps.count; i++) {
        Step *step = nest->steps.items[i];
        step->extents[inner] *= step->extents[outer];
        step_set_extent(step, outer, 1);
        step->axes &= ~AXIS(outer);
    }
}

void merge_axes(Nest *nest, bool keep_rows) {
    AxisSet joined = joined_axes(nest);
    int kept[MAX_AXES], count = 0;
    for (int outer = 0; outer < nest->axis_count; outer++) {
        int inner = outer + 1;
        if (inner < nest->axis_count && !(joined & (AXIS(outer) | AXIS(inner))) &&
            can_merge(nest, outer, inner, keep_rows))
            merge_into_inner(nest, outer, inner);
        else
            kept[count++] = outer;
    }
    rearrange(nest, kept, count);
}
