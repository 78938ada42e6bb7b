#include "ops/host/sequences.h"

#include <string.h>

#include "base/numbers.h"

Sequence *host_edit_sequence(Hosting *hosting, int output, int input, int64_t more) {
    const Sequence *old = host_sequence(hosting, input);
    if (!old) return NULL;
    host_take(hosting, input, hosting->outputs[output]);
    return sequence_resize(hosting->pool, hosting->outputs[output], old->count + more);
}

static bool may_hold(Hosting *hosting, Sequence *sequence, const Value *item) {
    const Tensor *tensor = &item->tensor;
    if (sequence->depth) {
        if (tensor->dtype == FUSEL_SEQUENCE)
            sequence->depth = MAX(sequence->depth, value_sequence(item)->depth + 1);
        return sequence->depth <= MAX_CONTROL_DEPTH ||
               host_fail(hosting, "is past the limit of %d lists within each other", MAX_CONTROL_DEPTH);
    }
    if (!value_is_tensor(item)) return host_fail(hosting, "a sequence cannot hold %s", value_kind_name(item));
    if (!sequence->dtype) sequence->dtype = tensor->dtype;
    if (tensor->dtype != sequence->dtype || !shapes_compatible(&tensor->shape, &sequence->shape))
        return host_fail(hosting, "a sequence of %s%s cannot hold %s%s", dtype_name(sequence->dtype),
                         sequence->shape.rank == FUSEL_UNKNOWN ? "" : shape_text(&sequence->shape).text,
                         dtype_name(tensor->dtype), shape_text(&tensor->shape).text);
    return true;
}

bool host_set_item(Hosting *hosting, Sequence *sequence, int64_t at, const Value *item) {
    if (!may_hold(hosting, sequence, item)) return false;
    value_drop(hosting->pool, &sequence->items[at]);
    value_share(&sequence->items[at], item);
    return true;
}

static bool joined_shape(Hosting *hosting, const Value *items, int64_t count, int axis, bool stacks,
                         Shape *shape) {
    const Shape *first = &items->tensor.shape;
    int64_t extent = 0;
    for (int64_t i = 0; i < count; i++) {
        const Shape *own = &items[i].tensor.shape;
        bool fits = own->rank == first->rank && items[i].tensor.dtype == items->tensor.dtype;
        for (int k = 0; fits && k < own->rank; k++)
            fits = own->dims[k] == first->dims[k] || (!stacks && k == axis);
        if (!fits)
            return host_fail(hosting, "cannot join %s%s and %s%s", dtype_name(items->tensor.dtype),
                             shape_text(first).text, dtype_name(items[i].tensor.dtype), shape_text(own).text);
        extent = MIN(extent + (stacks ? 1 : own->dims[axis]), MAX_ELEMENTS + 1);
    }
    shape->rank = first->rank + stacks;
    for (int k = 0; k < shape->rank; k++)
        shape->dims[k] = k == axis ? extent : first->dims[k - (stacks && k > axis)];
    return true;
}

bool host_join(Hosting *hosting, int output, const Value *items, int64_t count, int64_t listed_axis,
               bool stacks) {
    if (!count) return host_fail(hosting, "cannot join an empty sequence");
    int rank = items->tensor.shape.rank + stacks, axis;
    Shape shape;
    if (rank > MAX_RANK) return host_fail(hosting, "rank %d is above the limit of %d", rank, MAX_RANK);
    if (!host_axis(hosting, listed_axis, rank, &axis) ||
        !joined_shape(hosting, items, count, axis, stacks, &shape))
        return false;
    char *to = host_output(hosting, output, items->tensor.dtype, &shape);
    if (!to || !shape_count(&shape)) return to != NULL;
    int64_t rows = axes_volume(shape.dims, ALL_AXES(axis));
    int64_t row_bytes = tensor_bytes(&hosting->outputs[output]->tensor) / rows;
    for (int64_t i = 0, bytes; i < count; i++, to += bytes) {
        bytes = tensor_bytes(&items[i].tensor) / rows;
        for (int64_t row = 0; bytes && row < rows; row++)
            memcpy(to + row * row_bytes, (const char *)items[i].tensor.data + row * bytes, (size_t)bytes);
    }
    return true;
}

bool host_cut(Hosting *hosting, const Value *whole, int axis, int64_t start, int64_t count, Value *part) {
    const Tensor *from = &whole->tensor;
    Shape shape = from->shape;
    shape.dims[axis] = count;
    int64_t rows = axes_volume(shape.dims, ALL_AXES(axis));
    int64_t run = axes_volume(shape.dims, axes_between(axis + 1, shape.rank)) * dtype_size(from->dtype);
    if (rows == 1 || !shape_count(&shape)) {
        value_share(part, whole);
        part->tensor.shape = shape;
        if (shape_count(&shape)) part->tensor.data = (const char *)from->data + start * run;
        return true;
    }
    char *to = value_allocate(hosting->pool, part, from->dtype, &shape);
    for (int64_t row = 0; to && row < rows; row++)
        memcpy(to + row * count * run,
               (const char *)from->data + (row * from->shape.dims[axis] + start) * run,
               (size_t)(count * run));
    return to != NULL;
}

bool host_put_int(Hosting *hosting, int output, DType dtype, int64_t number) {
    void *element = host_output(hosting, output, dtype, &(Shape){0});
    if (element) scalar_store(dtype, element, 0, scalar_from_int(dtype, number));
    return element != NULL;
}
