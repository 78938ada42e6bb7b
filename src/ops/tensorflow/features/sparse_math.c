/* Arithmetic on sparse tensors, counts as sparse tensors, and searches in lists. */
#include <math.h>

#include "ops/host/sequences.h"
#include "ops/tensorflow/features/features.h"

static Scalar apply(Prim prim, DType dtype, Scalar a, Scalar b, bool *faulted) {
    DType wide = dtype_info[dtype].computed_as;
    Scalar pair[] = {scalar_cast(a, dtype, wide), scalar_cast(b, dtype, wide)};
    Scalar result = prim_apply(prim, wide, wide, pair, faulted);
    return prim_info[prim].traits & TRAIT_YIELDS_BOOL ? result : scalar_cast(result, wide, dtype);
}

static Scalar element(const Tensor *tensor, int64_t i) {
    return scalar_load(tensor->dtype, tensor->data, i);
}

static bool expect_numbers(Hosting *hosting, const Tensor *a, const Tensor *b) {
    return (dtype_is(a->dtype, KIND_NUMBER) && a->dtype == b->dtype) ||
           host_fail(hosting, "cannot compute with %s and %s", dtype_name(a->dtype), dtype_name(b->dtype));
}

/* The variant is a Prim. The dense tensor is broadcast to the sparse one. */
bool tf_sparse_with_dense(Hosting *hosting) {
    const Tensor *dense = hosting->inputs[3];
    SparseTensor x;
    if (!read_sparse(hosting, 0, 1, 2, &x) || !expect_numbers(hosting, x.values, dense)) return false;
    Shape wide = x.shape;
    if (!broadcast_partial(&wide, &dense->shape) || !shape_equal(&wide, &x.shape))
        return host_fail(hosting, "shape %s does not broadcast to %s", shape_text(&dense->shape).text,
                         shape_text(&x.shape).text);
    void *to = host_output(hosting, 0, dense->dtype, LIST_OF(x.count));
    bool faulted = false;
    for (int64_t i = 0; to && i < x.count; i++) {
        const int64_t *index = x.indices + (i + 1) * x.shape.rank - dense->shape.rank;
        int64_t flat = 0;
        for (int axis = 0; axis < dense->shape.rank; axis++) {
            int64_t extent = dense->shape.dims[axis];
            if (extent != 1 && (uint64_t)index[axis] >= (uint64_t)extent)
                return host_fail(hosting, "an index is out of bounds");
            flat = flat * extent + (extent == 1 ? 0 : index[axis]);
        }
        scalar_store(dense->dtype, to, i,
                     apply((Prim)hosting->node->op->variant, dense->dtype, element(x.values, i),
                           element(dense, flat), &faulted));
    }
    return to && (!faulted || host_fail(hosting, "integer division by zero"));
}

bool tf_sparse_add_to_dense(Hosting *hosting) {
    SparseTensor x;
    if (!read_sparse(hosting, 0, 1, 2, &x) || !expect_numbers(hosting, x.values, hosting->inputs[3]) ||
        !host_expect_like(hosting, 3, x.values->dtype, &x.shape))
        return false;
    DType dtype = x.values->dtype;
    void *to = host_output(hosting, 0, dtype, &x.shape);
    if (to) copy_run(to, hosting->inputs[3]->data, tensor_bytes(hosting->inputs[3]));
    for (int64_t i = 0, flat; to && i < x.count; i++) {
        if ((flat = sparse_locate(hosting, &x, i)) < 0) return false;
        scalar_store(
            dtype, to, flat,
            apply(PRIM_ADD, dtype, scalar_load(dtype, to, flat), element(x.values, i), &(bool){false}));
    }
    return to != NULL;
}

/* Gives the axes that are reduced, and the shape that is left. */
static bool read_reduction(Hosting *hosting, SparseTensor *x, AxisSet *reduced, Shape *shape) {
    bool keeps = attribute_int(hosting, "keep_dims", false);
    Shape axes;
    if (!read_sparse(hosting, 0, 1, 2, x) || !expect_numbers(hosting, x->values, x->values) ||
        !host_shape(hosting, 3, INT64_MIN, &axes))
        return false;
    *reduced = 0;
    for (int i = 0, axis; i < axes.rank; *reduced |= AXIS(axis), i++)
        if (!host_axis(hosting, axes.dims[i], x->shape.rank, &axis)) return false;
    shape->rank = 0;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (keeps || !(*reduced & AXIS(axis)))
            shape->dims[shape->rank++] = *reduced & AXIS(axis) ? 1 : x->shape.dims[axis];
    return true;
}

/* To a dense tensor, which is 0 where there is no value. The variant is a Prim. */
bool tf_sparse_reduce(Hosting *hosting) {
    SparseTensor x;
    Shape shape;
    AxisSet reduced;
    if (!read_reduction(hosting, &x, &reduced, &shape)) return false;
    DType dtype = x.values->dtype;
    void *to = host_zeros(hosting, 0, dtype, &shape);
    bool *begun = to ? NEW_ARRAY(hosting->cx, bool, shape_count(&shape)) : NULL;
    for (int64_t i = 0; begun && i < x.count; i++) {
        int64_t flat = 0;
        FOR_EACH_AXIS (axis, ALL_AXES(x.shape.rank) & ~reduced) {
            int64_t index = x.indices[i * x.shape.rank + axis];
            if ((uint64_t)index >= (uint64_t)x.shape.dims[axis])
                return host_fail(hosting, "an index is out of bounds");
            flat = flat * x.shape.dims[axis] + index;
        }
        Scalar value = element(x.values, i);
        if (begun[flat])
            value = apply((Prim)hosting->node->op->variant, dtype, scalar_load(dtype, to, flat), value,
                          &(bool){false});
        scalar_store(dtype, to, flat, value);
        begun[flat] = true;
    }
    return begun != NULL;
}

/* Puts out the values in the order of their indices, with those of equal indices combined. A combined value
 * that is smaller than `least` is left out. With `pairs`, a lone one is combined with 0. */
static bool put_merged(Hosting *hosting, SparseTensor x, Prim combine, double least, bool pairs) {
    int64_t *order = sparse_order(hosting, &x), rank = x.shape.rank, count = 0;
    DType dtype = x.values->dtype;
    void *totals = host_scratch(hosting, x.count, (size_t)dtype_size(dtype));
    if (!order || !totals) return false;
    for (int64_t first = 0, end = 1; first < x.count; first = end++) {
        Scalar total = element(x.values, order[first]);
        for (; end < x.count && memcmp(x.indices + order[end] * rank, x.indices + order[first] * rank,
                                       (size_t)rank * sizeof *order) == 0;
             end++)
            total = apply(combine, dtype, total, element(x.values, order[end]), &(bool){false});
        if (pairs && end == first + 1) total = apply(combine, dtype, total, (Scalar){0}, &(bool){false});
        scalar_store(dtype, totals, order[first], total);
        if (end == first + 1 || least == 0 || fabs(scalar_to_double(dtype, total)) >= least)
            order[count++] = order[first];
    }
    x.values = &(Tensor){dtype, {1, {x.count}}, totals};
    return sparse_put_picked(hosting, &x, order, count);
}

bool tf_sparse_reduce_sparsely(Hosting *hosting) {
    SparseTensor x;
    Shape shape;
    AxisSet reduced;
    if (!read_reduction(hosting, &x, &reduced, &shape)) return false;
    int64_t *indices = HOST_SCRATCH(hosting, int64_t, x.count * shape.rank), *to = indices;
    for (int64_t i = 0; to && i < x.count * x.shape.rank; i++) {
        bool stays = !(reduced & AXIS(i % x.shape.rank));
        if (stays || shape.rank == x.shape.rank) *to++ = stays ? x.indices[i] : 0;
    }
    return indices && put_merged(hosting, (SparseTensor){x.count, indices, x.values, shape},
                                 (Prim)hosting->node->op->variant, 0, false);
}

/* Among the values that differ only in their last index. As in TensorFlow, the results are in order. */
bool tf_sparse_softmax(Hosting *hosting) {
    SparseTensor x;
    if (!read_sparse(hosting, 0, 1, 2, &x)) return false;
    DType dtype = x.values->dtype;
    if (!dtype_is(dtype, KIND_FLOAT) || x.shape.rank < 2)
        return host_fail(hosting, "it takes floats, in a rank of at least 2");
    const int64_t *order = sparse_order(hosting, &x), rank = x.shape.rank;
    const double *values = host_elements_as(hosting, 1, FUSEL_FLOAT64);
    void *to = host_output(hosting, 0, dtype, LIST_OF(x.count));
    for (int64_t first = 0, end = 0; context_ok(hosting->cx) && first < x.count; first = end) {
        double most = -INFINITY, sum = 0;
        for (; end < x.count && memcmp(x.indices + order[end] * rank, x.indices + order[first] * rank,
                                       (size_t)(rank - 1) * sizeof *order) == 0;
             end++)
            most = fmax(most, values[order[end]]);
        for (int64_t i = first; i < end; i++) sum += exp(values[order[i]] - most);
        for (int64_t i = first; i < end; i++)
            scalar_store(dtype, to, i, scalar_from_double(dtype, exp(values[order[i]] - most) / sum));
    }
    return context_ok(hosting->cx);
}

/* The variant is a Prim. Only a sum has a threshold. */
bool tf_sparse_with_sparse(Hosting *hosting) {
    Prim combine = (Prim)hosting->node->op->variant;
    SparseTensor a, b;
    double least = 0;
    if (!read_sparse(hosting, 0, 1, 2, &a) || !read_sparse(hosting, 3, 4, 5, &b) ||
        !expect_numbers(hosting, a.values, b.values) ||
        (combine == PRIM_ADD && !host_float(hosting, 6, &least)))
        return false;
    if (!shape_equal(&a.shape, &b.shape))
        return host_fail(hosting, "shapes %s and %s differ", shape_text(&a.shape).text,
                         shape_text(&b.shape).text);
    int64_t count = a.count + b.count, row_bytes = a.shape.rank * (int64_t)sizeof(int64_t);
    char *indices = host_scratch(hosting, count, (size_t)row_bytes),
         *values = host_scratch(hosting, count, sizeof(Scalar));
    if (!indices || !values) return false;
    copy_run(indices, a.indices, a.count * row_bytes);
    copy_run(indices + a.count * row_bytes, b.indices, b.count * row_bytes);
    copy_run(values, a.values->data, tensor_bytes(a.values));
    copy_run(values + tensor_bytes(a.values), b.values->data, tensor_bytes(b.values));
    return put_merged(hosting,
                      (SparseTensor){count, (const void *)indices,
                                     &(Tensor){a.values->dtype, {1, {count}}, values}, a.shape},
                      combine, least, combine != PRIM_ADD);
}

/* How often each id occurs in each row. */
bool tf_count_sparsely(Hosting *hosting) {
    const Tensor *ids = hosting->inputs[0], *weights = hosting->inputs[1];
    int64_t fewest = attribute_int(hosting, "minlength", -1), most = attribute_int(hosting, "maxlength", -1);
    bool binary = attribute_int(hosting, "binary_output", false), weighted = tensor_count(weights) > 0;
    int rank = ids->shape.rank;
    ignore_attribute(hosting, "output_type");
    if (rank < 1 || rank > 2 || (weighted && !shape_equal(&weights->shape, &ids->shape)) ||
        !expect_numbers(hosting, weights, weights))
        return host_fail(hosting, "it counts in a list or a matrix, with a weight for each id or none");
    const int64_t *values = host_indices(hosting, 0, rank);
    int64_t total = tensor_count(ids), count = 0, largest = 0,
            *indices = HOST_SCRATCH(hosting, int64_t, total * rank);
    void *amounts = HOST_SCRATCH(hosting, Scalar, total);
    if (!values || !indices || !amounts) return false;
    for (int64_t i = 0; i < total; i++) {
        if (values[i] < 0 || values[i] == INT64_MAX)
            return host_fail(hosting, "an id is negative or too large");
        if (most > 0 && values[i] >= most) continue;
        indices[count * rank] = i / ids->shape.dims[rank - 1];
        largest = MAX(largest, values[i]);
        indices[count * rank + rank - 1] = values[i];
        scalar_store(weights->dtype, amounts, count++,
                     weighted && !binary ? element(weights, i) : scalar_from_int(weights->dtype, 1));
    }
    SparseTensor x = {count, indices, &(Tensor){weights->dtype, {1, {count}}, amounts}, ids->shape};
    x.shape.dims[rank - 1] = most < 0 ? MAX(largest + 1, fewest) : most;
    return put_merged(hosting, x, binary ? PRIM_MAX : PRIM_ADD, 0, false);
}

/* Searches */

/* The variant is the comparison that holds for the elements before a value's place. */
bool tf_search_sorted(Hosting *hosting) {
    const Tensor *sorted = hosting->inputs[0], *values = hosting->inputs[1];
    if (!host_expect_rank(hosting, 0, 2) || !host_expect_rank(hosting, 1, 2) ||
        !expect_numbers(hosting, sorted, values))
        return false;
    if (sorted->shape.dims[0] != values->shape.dims[0])
        return host_fail(hosting, "its inputs differ in their number of rows");
    int64_t count = tensor_count(values), length = sorted->shape.dims[1],
            *places = HOST_SCRATCH(hosting, int64_t, count);
    for (int64_t i = 0; places && i < count; i++) {
        int64_t row = i / values->shape.dims[1] * length, low = 0;
        for (int64_t high = length, middle = high / 2; low < high; middle = low + (high - low) / 2) {
            if (apply((Prim)hosting->node->op->variant, sorted->dtype, element(sorted, row + middle),
                      element(values, i), &(bool){false})
                    .bits)
                low = middle + 1;
            else
                high = middle;
        }
        places[i] = low;
    }
    if (!places || !host_put_list(hosting, 0, hosting->node->types[0].dtype, places, count)) return false;
    if (host_wants(hosting, 0)) host_shrink(hosting, 0, &values->shape);
    return true;
}

bool tf_check_search_sorted(Checking *checking) {
    checking->node->types[0] = (PartialType){.dtype = attribute_dtype(checking, "out_type", FUSEL_INT32),
                                             .shape = input_type(checking, 1)->shape};
    return true;
}
