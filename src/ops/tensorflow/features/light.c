/* Feature columns put dozens of small operators between their host operators, on sizes that differ in every
 * request. Running these at once costs less than any plan. Each takes only the usual and valid cases, and
 * declines the rest, which its `lower` then works out or refuses. */
#include "bind/slice_rule.h"
#include "ops/host/sequences.h"
#include "ops/tensorflow/features/features.h"
#include "ops/tensorflow/slice_family.h"
#include "ops/tensorflow/tensorflow.h"

static bool is_index(DType dtype) {
    return dtype == FUSEL_INT32 || dtype == FUSEL_INT64;
}

static int64_t index_at(const Tensor *tensor, int64_t i) {
    return tensor->dtype == FUSEL_INT32 ? ((const int32_t *)tensor->data)[i]
                                        : ((const int64_t *)tensor->data)[i];
}

/* A short list of integers, as the dimensions of a shape. */
static bool read_list(const Tensor *tensor, Shape *list) {
    if (!is_index(tensor->dtype) || tensor->shape.rank != 1 || tensor->shape.dims[0] > MAX_RANK) return false;
    list->rank = (int)tensor->shape.dims[0];
    for (int i = 0; i < list->rank; i++) list->dims[i] = index_at(tensor, i);
    return true;
}

static bool wrap_axis(int64_t listed, int rank, int *axis) {
    *axis = (int)(listed < 0 ? listed + rank : listed);
    return listed >= -rank && listed < rank;
}

static bool read_one_axis(const Tensor *tensor, int rank, int *axis) {
    return is_index(tensor->dtype) && tensor_count(tensor) == 1 && wrap_axis(index_at(tensor, 0), rank, axis);
}

static Shape with_axis(const Shape *shape, int axis, int64_t extent) {
    Shape result = *shape;
    for (int i = result.rank++; i > axis; i--) result.dims[i] = result.dims[i - 1];
    result.dims[axis] = extent;
    return result;
}

static Shape without_axes(const Shape *shape, AxisSet axes) {
    Shape result = {0};
    FOR_EACH_AXIS (axis, ALL_AXES(shape->rank) & ~axes) result.dims[result.rank++] = shape->dims[axis];
    return result;
}

static bool forward(Hosting *hosting, const Shape *shape) {
    host_forward(hosting, 0, 0, 0, shape);
    return true;
}

/* Shapes */

bool tf_host_reshape(Hosting *hosting) {
    Shape shape;
    if (!read_list(hosting->inputs[1], &shape)) return false;
    int64_t count = tensor_count(hosting->inputs[0]);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] != -1) continue;
        shape.dims[axis] = 1;
        int64_t others = shape_count(&shape);
        if (others <= 0) return false;
        shape.dims[axis] = count / others;
    }
    return shape_count(&shape) == count && forward(hosting, &shape);
}

bool tf_host_expand_dims(Hosting *hosting) {
    const Shape *shape = &hosting->inputs[0]->shape;
    int axis;
    if (shape->rank == MAX_RANK || !read_one_axis(hosting->inputs[1], shape->rank + 1, &axis)) return false;
    Shape result = with_axis(shape, axis, 1);
    return forward(hosting, &result);
}

bool tf_host_squeeze(Hosting *hosting) {
    const Shape *shape = &hosting->inputs[0]->shape;
    Ints listed = attribute_ints(hosting, "squeeze_dims");
    AxisSet axes = 0;
    for (int i = 0, axis; i < listed.count; i++) {
        if (!wrap_axis(listed.items[i], shape->rank, &axis) || shape->dims[axis] != 1) return false;
        axes |= AXIS(axis);
    }
    Shape result = without_axes(shape, axes);
    return axes && forward(hosting, &result);
}

bool tf_host_shape(Hosting *hosting) {
    const Shape *shape = &hosting->inputs[0]->shape;
    DType dtype = attribute_dtype(hosting, "out_type", FUSEL_INT32);
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] > INT32_MAX) return false;
    return is_index(dtype) && attribute_int(hosting, "N", 1) == 1 &&
           host_put_list(hosting, 0, dtype, shape->dims, shape->rank);
}

bool tf_host_size(Hosting *hosting) {
    DType dtype = attribute_dtype(hosting, "out_type", FUSEL_INT32);
    int64_t count = tensor_count(hosting->inputs[0]);
    return is_index(dtype) && count <= INT32_MAX && host_put_int(hosting, 0, dtype, count);
}

/* Arithmetic */

bool tf_host_cast(Hosting *hosting) {
    return !attribute_int(hosting, "Truncate", false) &&
           host_cast(hosting, attribute_dtype(hosting, "DstT", FUSEL_NO_DTYPE));
}

bool tf_host_equality(Hosting *hosting) {
    ignore_attribute(hosting, "incompatible_shape_error"); /* such shapes are declined */
    return host_binary(hosting);
}

bool tf_host_floor_divide(Hosting *hosting) {
    return host_binary_as(hosting, PRIM_FLOOR_DIV);
}

/* Of a list of integers or booleans. */
bool tf_host_reduce(Hosting *hosting) {
    const Tensor *x = hosting->inputs[0];
    Prim combine = (Prim)hosting->node->op->variant;
    bool keeps = attribute_int(hosting, "keep_dims", false),
         logical = combine == PRIM_AND || combine == PRIM_OR;
    if (x->shape.rank != 1 || !(logical ? x->dtype == FUSEL_BOOL : is_index(x->dtype)) ||
        !read_one_axis(hosting->inputs[1], 1, &(int){0}))
        return false;
    Scalar pair[2] = {prim_identity(combine, x->dtype)};
    for (int64_t i = 0; i < x->shape.dims[0]; i++) {
        pair[1] = scalar_load(x->dtype, x->data, i);
        pair[0] = prim_apply(combine, x->dtype, x->dtype, pair, &(bool){false});
    }
    void *to = host_output(hosting, 0, x->dtype, &(Shape){keeps, {1}});
    if (to) scalar_store(x->dtype, to, 0, pair[0]);
    return to != NULL;
}

bool tf_host_range(Hosting *hosting) {
    DType dtype = hosting->inputs[0]->dtype;
    int64_t bounds[3];
    for (int i = 0; i < 3; i++) {
        if (!is_index(dtype) || hosting->inputs[i]->dtype != dtype || hosting->inputs[i]->shape.rank)
            return false;
        bounds[i] = index_at(hosting->inputs[i], 0);
    }
    if (bounds[0] < 0 || bounds[1] < bounds[0] || bounds[2] <= 0) return false;
    int64_t count = ceil_div(bounds[1] - bounds[0], bounds[2]);
    int64_t *values = count <= INT32_MAX ? HOST_SCRATCH(hosting, int64_t, count) : NULL;
    for (int64_t i = 0; values && i < count; i++) values[i] = bounds[0] + i * bounds[2];
    return values && host_put_list(hosting, 0, dtype, values, count);
}

bool tf_host_fill(Hosting *hosting) {
    const Tensor *value = hosting->inputs[1];
    Shape shape;
    if (!read_list(hosting->inputs[0], &shape) || shape_count(&shape) < 0 || value->shape.rank) return false;
    void *to = host_output(hosting, 0, value->dtype, &shape);
    if (to) fill_elements(to, value->data, dtype_size(value->dtype), shape_count(&shape));
    return to != NULL;
}

bool tf_host_bucketize(Hosting *hosting) {
    const Tensor *x = hosting->inputs[0];
    const Attribute *bounds = attribute_of_kind(hosting, "boundaries", ATTRIBUTE_FLOATS);
    if (!bounds || (x->dtype != FUSEL_FLOAT32 && !is_index(x->dtype))) return false;
    for (int i = 1; i < bounds->count; i++)
        if (!(bounds->floats[i] >= bounds->floats[i - 1])) return false;
    const float *values = host_elements_as(hosting, 0, FUSEL_FLOAT32);
    int32_t *buckets = values ? host_output(hosting, 0, FUSEL_INT32, &x->shape) : NULL;
    for (int64_t i = 0, count = tensor_count(x); buckets && i < count; i++) {
        int passed = 0;
        for (int left = bounds->count, half; left; left = half) {
            half = left / 2;
            passed += values[i] < (float)bounds->floats[passed + half] ? 0 : left - half;
        }
        buckets[i] = passed;
    }
    return buckets != NULL;
}

bool tf_host_one_hot(Hosting *hosting) {
    const Tensor *ids = hosting->inputs[0], *depth = hosting->inputs[1], *on = hosting->inputs[2],
                 *off = hosting->inputs[3];
    int64_t axis = attribute_int(hosting, "axis", -1), size = dtype_size(on->dtype);
    if (!is_index(ids->dtype) || !is_index(depth->dtype) || depth->shape.rank || on->shape.rank ||
        off->shape.rank || on->dtype != off->dtype || ids->shape.rank == MAX_RANK ||
        (axis != -1 && axis != ids->shape.rank))
        return false;
    int64_t width = index_at(depth, 0);
    Shape shape = with_axis(&ids->shape, ids->shape.rank, width);
    char *to = shape_count(&shape) >= 0 ? host_output(hosting, 0, on->dtype, &shape) : NULL;
    if (to) fill_elements(to, off->data, size, shape_count(&shape));
    for (int64_t i = 0, count = tensor_count(ids); to && i < count; i++)
        if ((uint64_t)index_at(ids, i) < (uint64_t)width)
            copy_run(to + (i * width + index_at(ids, i)) * size, on->data, size);
    return to != NULL;
}

/* Slices and joins */

/* A part of input 0, in a shape of as many elements. One with no gaps is not copied. */
static bool put_slice(Hosting *hosting, int output, const Slice *slice, const Shape *shape) {
    const Tensor *x = hosting->inputs[0];
    Shape counts = {.rank = slice->rank};
    int64_t strides[MAX_RANK], first = 0, stride = 1, count = 1;
    bool has_gaps = false;
    for (int axis = slice->rank - 1; axis >= 0; stride *= x->shape.dims[axis--]) {
        counts.dims[axis] = slice->axes[axis].count;
        strides[axis] = stride * slice->axes[axis].step;
        first += stride * slice->axes[axis].start;
        has_gaps |= counts.dims[axis] > 1 && strides[axis] != count;
        count *= counts.dims[axis];
    }
    if (!has_gaps || !count) {
        host_forward(hosting, output, 0, count ? first : 0, shape);
        return true;
    }
    int64_t size = dtype_size(x->dtype);
    void *to = host_output(hosting, output, x->dtype, shape);
    if (to) copy_strided(to, (const char *)x->data + first * size, size, &counts, strides);
    return to != NULL;
}

bool tf_host_slice(Hosting *hosting) {
    const Shape *whole = &hosting->inputs[0]->shape;
    Shape starts, shape;
    if (!read_list(hosting->inputs[1], &starts) || !read_list(hosting->inputs[2], &shape) ||
        starts.rank != whole->rank || shape.rank != whole->rank)
        return false;
    Slice slice;
    slice.rank = whole->rank;
    for (int axis = 0; axis < whole->rank; axis++) {
        int64_t start = starts.dims[axis], *count = &shape.dims[axis];
        if (start < 0 || start > whole->dims[axis]) return false;
        if (*count == -1) *count = whole->dims[axis] - start;
        if (*count < 0 || *count > whole->dims[axis] - start) return false;
        slice.axes[axis] = (struct SliceAxis){start, 1, *count, NO_POSITION};
    }
    return put_slice(hosting, 0, &slice, &shape);
}

bool tf_host_strided_slice(Hosting *hosting) {
    Shape parts[SPEC_AXES], shape;
    SliceRoles roles;
    ResolvedSlice slice;
    for (int i = 0; i < SPEC_AXES; i++)
        if (!read_list(hosting->inputs[1 + i], &parts[i]) || parts[i].rank != parts[0].rank) return false;
    if (!slice_roles(READER(hosting), &roles)) return false;
    SliceSpec spec = {
        parts[0].rank, parts[SPEC_BEGIN].dims, parts[SPEC_END].dims, parts[SPEC_STRIDES].dims, NULL,
        roles.masks};
    if (!slice_resolve(&spec, &hosting->inputs[0]->shape, &slice, &hosting->node->origin,
                       hosting->cx->error) ||
        slice.rank > MAX_RANK)
        return false;
    for (shape.rank = 0; shape.rank < slice.rank; shape.rank++)
        shape.dims[shape.rank] = slice.dims[shape.rank];
    return put_slice(hosting, 0, &slice.dense, &shape);
}

bool tf_host_unpack(Hosting *hosting) {
    const Shape *whole = &hosting->inputs[0]->shape;
    int axis;
    if (!wrap_axis(attribute_int(hosting, "axis", 0), whole->rank, &axis) ||
        whole->dims[axis] != hosting->output_count)
        return false;
    Shape shape = without_axes(whole, AXIS(axis));
    int64_t rows = axes_volume(whole->dims, ALL_AXES(axis)), count = shape_count(&shape);
    DType dtype = hosting->inputs[0]->dtype;
    if (rows <= 1 || !count) {
        for (int i = 0; i < hosting->output_count; i++) host_forward(hosting, i, 0, i * count, &shape);
        return true;
    }
    Strand *parts = HOST_SCRATCH(hosting, Strand, hosting->output_count);
    for (int i = 0; parts && i < hosting->output_count; i++)
        parts[i] = (Strand){host_wants(hosting, i) ? host_output(hosting, i, dtype, &shape) : NULL,
                            count / rows * dtype_size(dtype)};
    if (!context_ok(hosting->cx)) return false;
    host_interleave(hosting, (void *)hosting->inputs[0]->data, rows, parts, hosting->output_count, true);
    return true;
}

bool tf_host_tile(Hosting *hosting) {
    const Tensor *x = hosting->inputs[0];
    Shape shape, doubled = {.rank = 2 * x->shape.rank};
    int64_t strides[MAX_RANK], stride = 1;
    if (!read_list(hosting->inputs[1], &shape) || shape.rank != x->shape.rank || doubled.rank > MAX_RANK)
        return false;
    for (int64_t axis = shape.rank - 1; axis >= 0; stride *= x->shape.dims[axis--]) {
        doubled.dims[2 * axis] = shape.dims[axis];
        doubled.dims[2 * axis + 1] = x->shape.dims[axis];
        strides[2 * axis] = 0;
        strides[2 * axis + 1] = stride;
    }
    if (shape_count(&doubled) < 0) return false;
    for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] *= x->shape.dims[axis];
    void *to = host_output(hosting, 0, x->dtype, &shape);
    if (to) copy_strided(to, x->data, dtype_size(x->dtype), &doubled, strides);
    return to != NULL;
}

bool tf_host_transpose(Hosting *hosting) {
    const Tensor *x = hosting->inputs[0];
    Shape shape;
    int64_t strides[MAX_RANK];
    AxisSet seen = 0;
    if (!read_list(hosting->inputs[1], &shape) || shape.rank != x->shape.rank) return false;
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t source = shape.dims[axis];
        if (source < 0 || source >= shape.rank || seen & AXIS(source)) return false;
        seen |= AXIS(source);
        shape.dims[axis] = x->shape.dims[source];
        strides[axis] = axes_volume(x->shape.dims, axes_between((int)source + 1, shape.rank));
    }
    void *to = host_output(hosting, 0, x->dtype, &shape);
    if (to) copy_strided(to, x->data, dtype_size(x->dtype), &shape, strides);
    return to != NULL;
}

/* Each of the parts gives a run to each index before the axis. */
static bool put_joined(Hosting *hosting, const Tensor *const *parts, int count, int axis,
                       const Shape *shape) {
    char *to = host_output(hosting, 0, parts[0]->dtype, shape);
    int64_t rows = axes_volume(shape->dims, ALL_AXES(axis));
    if (!to || !rows) return to != NULL;
    Strand few[MAX_RANK], *strands = count <= COUNT_OF(few) ? few : HOST_SCRATCH(hosting, Strand, count);
    for (int i = 0; strands && i < count; i++)
        strands[i] = (Strand){(char *)parts[i]->data, tensor_bytes(parts[i]) / rows};
    if (strands) host_interleave(hosting, to, rows, strands, count, false);
    return strands != NULL;
}

bool tf_host_pack(Hosting *hosting) {
    const Tensor *first = hosting->inputs[0];
    int count = hosting->input_count, axis;
    if (attribute_int(hosting, "N", count) != count || first->shape.rank == MAX_RANK ||
        !wrap_axis(attribute_int(hosting, "axis", 0), first->shape.rank + 1, &axis))
        return false;
    for (int i = 1; i < count; i++)
        if (hosting->inputs[i]->dtype != first->dtype ||
            !shape_equal(&hosting->inputs[i]->shape, &first->shape))
            return false;
    Shape shape = with_axis(&first->shape, axis, count);
    return put_joined(hosting, hosting->inputs, count, axis, &shape);
}

bool tf_host_concat(Hosting *hosting) {
    int count = hosting->input_count - 1, axis;
    Shape shape = hosting->inputs[0]->shape;
    int64_t extent = 0;
    if (attribute_int(hosting, "N", count) != count ||
        !read_one_axis(hosting->inputs[count], shape.rank, &axis))
        return false;
    for (int i = 0; i < count; i++) {
        const Tensor *part = hosting->inputs[i];
        if (part->shape.rank != shape.rank || extent > MAX_ELEMENTS) return false;
        extent += shape.dims[axis] = part->shape.dims[axis];
        if (part->dtype != hosting->inputs[0]->dtype || !shape_equal(&part->shape, &shape)) return false;
    }
    shape.dims[axis] = extent;
    return put_joined(hosting, hosting->inputs, count, axis, &shape);
}

/* Gathers */

/* Picks along the axes of input 0 from `first` to before `end`, taken as one. `listed` takes their place. */
static bool put_slices(Hosting *hosting, const int64_t *picks, const Shape *listed, int first, int end) {
    const Tensor *table = hosting->inputs[0];
    const int64_t *dims = table->shape.dims;
    Tensor flat = {table->dtype,
                   {3,
                    {axes_volume(dims, ALL_AXES(first)), axes_volume(dims, axes_between(first, end)),
                     axes_volume(dims, axes_between(end, table->shape.rank))}},
                   table->data};
    Shape shape = table->shape;
    shape.rank = first;
    if (!host_join_shapes(hosting, &shape, listed, 0, &shape) ||
        !host_join_shapes(hosting, &shape, &table->shape, end, &shape) ||
        !host_pick(hosting, 0, &flat, 1, picks, shape_count(listed)))
        return false;
    host_shrink(hosting, 0, &shape);
    return true;
}

bool tf_host_gather(Hosting *hosting) {
    const Tensor *table = hosting->inputs[0], *indices = hosting->inputs[1];
    int axis = 0;
    if (attribute_int(hosting, "batch_dims", 0) || !table->shape.rank || !is_index(indices->dtype) ||
        (hosting->input_count > 2 && !read_one_axis(hosting->inputs[2], table->shape.rank, &axis)))
        return false;
    const int64_t *picks = host_elements_as(hosting, 1, FUSEL_INT64);
    bool outside = !picks;
    for (int64_t i = 0, count = picks ? tensor_count(indices) : 0; i < count; i++)
        outside |= (uint64_t)picks[i] >= (uint64_t)table->shape.dims[axis];
    return !outside && put_slices(hosting, picks, &indices->shape, axis, axis + 1);
}

bool tf_host_gather_nd(Hosting *hosting) {
    const Shape *whole = &hosting->inputs[0]->shape;
    Shape leading = hosting->inputs[1]->shape;
    ignore_attribute(hosting, "bad_indices_policy"); /* such indices are declined */
    if (!is_index(hosting->inputs[1]->dtype) || !leading.rank) return false;
    int64_t depth = leading.dims[--leading.rank], count = shape_count(&leading);
    if (depth < 1 || depth > whole->rank) return false;
    const int64_t *indices = host_elements_as(hosting, 1, FUSEL_INT64);
    int64_t *picks = HOST_SCRATCH(hosting, int64_t, count);
    if (!indices || !picks) return false;
    bool outside = false;
    memset(picks, 0, (size_t)count * sizeof *picks);
    for (int axis = 0; axis < depth; axis++) {
        uint64_t extent = (uint64_t)whole->dims[axis];
        for (int64_t i = 0; i < count; i++) {
            uint64_t index = (uint64_t)indices[i * depth + axis];
            outside |= index >= extent;
            picks[i] = (int64_t)((uint64_t)picks[i] * extent + index);
        }
    }
    return !outside && put_slices(hosting, picks, &leading, 0, (int)depth);
}
