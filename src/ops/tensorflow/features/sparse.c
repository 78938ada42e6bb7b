/* Sparse tensors: a list of values, a row of indices for each, and the shape of the dense tensor. */
#include <inttypes.h>
#include <stdlib.h>

#include "ops/tensorflow/features/features.h"
#include "ops/tensorflow/features/rows.h"

bool read_sparse(Hosting *hosting, int indices, int values, int shape, SparseTensor *sparse) {
    sparse->indices = host_indices(hosting, indices, 2);
    if (!sparse->indices || !host_shape(hosting, shape, 0, &sparse->shape)) return false;
    const Shape *listed = &hosting->inputs[indices]->shape;
    sparse->count = listed->dims[0];
    sparse->values = values == NO_VALUES ? NULL : hosting->inputs[values];
    if (!sparse->shape.rank || listed->dims[1] != sparse->shape.rank)
        return host_fail(hosting, "indices of shape %s do not suit a sparse tensor of shape %s",
                         shape_text(listed).text, shape_text(&sparse->shape).text);
    return !sparse->values ||
           host_expect_like(hosting, values, sparse->values->dtype, LIST_OF(sparse->count));
}

static bool put_shape(Hosting *hosting, int output, const Shape *shape) {
    return host_put_list(hosting, output, FUSEL_INT64, shape->dims, shape->rank);
}

/* False if the product overflows. A sparse tensor may have far more elements than a dense one. */
static bool count_known(const Shape *shape, int64_t *count, int *unknown_axis) {
    *count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < 0 && *unknown_axis >= 0) return false;
        if (shape->dims[axis] < 0)
            *unknown_axis = axis;
        else if (__builtin_mul_overflow(*count, shape->dims[axis], count))
            return false;
    }
    return true;
}

bool tf_sparse_reshape(Hosting *hosting) {
    SparseTensor x;
    Shape shape;
    int64_t count, known;
    int unknown = -1;
    if (!read_sparse(hosting, 0, NO_VALUES, 1, &x) || !host_shape(hosting, 2, -1, &shape)) return false;
    bool fits = count_known(&x.shape, &count, &unknown) && count_known(&shape, &known, &unknown);
    if (!fits || (unknown < 0 ? known != count : !known || count % known))
        return host_fail(hosting, "cannot reshape %s to %s", shape_text(&x.shape).text,
                         shape_text(&shape).text);
    if (unknown >= 0) shape.dims[unknown] = count / known;
    if (shape_equal(&shape, &x.shape) && hosting->inputs[0]->dtype == FUSEL_INT64) {
        host_forward(hosting, 0, 0, 0, &hosting->inputs[0]->shape);
        return put_shape(hosting, 1, &shape);
    }
    if (x.count && !count)
        return host_fail(hosting, "a sparse tensor of shape %s has values", shape_text(&x.shape).text);
    int64_t *to = host_output(hosting, 0, FUSEL_INT64, MATRIX_OF(x.count, shape.rank));
    for (int64_t i = 0; to && shape.rank && i < x.count; i++, to += shape.rank) {
        uint64_t flat = 0;
        for (int axis = 0; axis < x.shape.rank; axis++)
            flat = flat * (uint64_t)x.shape.dims[axis] + (uint64_t)*x.indices++;
        *to = (int64_t)flat;
        for (int axis = shape.rank - 1; axis > 0; *to /= shape.dims[axis--])
            to[axis] = *to % shape.dims[axis];
    }
    return to && put_shape(hosting, 1, &shape);
}

/* Sorts the values by row, and gives each row that has none the default. */
static bool fill_empty_rows(Hosting *hosting, const SparseTensor *x, int index_rank) {
    enum { INDICES, VALUES, EMPTY, PLACES, DEFAULT = 3 };
    int64_t rank = x->shape.rank, rows = x->shape.dims[0], size = dtype_size(x->values->dtype), total = 0;
    if (!host_expect_like(hosting, DEFAULT, x->values->dtype, &(Shape){0})) return false;
    uint8_t *empty = host_output(hosting, EMPTY, FUSEL_BOOL, LIST_OF(rows));
    int64_t *next = empty ? HOST_SCRATCH(hosting, int64_t, rows) : NULL;
    if (!next) return false;
    memset(next, 0, (size_t)rows * sizeof *next);
    for (int64_t i = 0; i < x->count; i++) {
        int64_t row = x->indices[i * rank];
        if (row < 0 || row >= rows)
            return host_fail(hosting, "row %" PRId64 " is out of range for %" PRId64, row, rows);
        next[row]++;
    }
    for (int64_t row = 0; row < rows; row++) {
        int64_t count = next[row];
        empty[row] = !count;
        next[row] = total;
        total += count + !count;
    }
    int64_t *indices = host_zeros(hosting, INDICES, FUSEL_INT64, &(Shape){index_rank, {total, rank}});
    char *values = host_output(hosting, VALUES, x->values->dtype, LIST_OF(total));
    int64_t *places = host_output(hosting, PLACES, FUSEL_INT64, LIST_OF(x->count));
    if (!indices || !values || !places) return false;
    for (int64_t row = 0; row < rows; row++) {
        if (!empty[row]) continue;
        indices[next[row] * rank] = row;
        copy_run(values + next[row] * size, hosting->inputs[DEFAULT]->data, size);
    }
    for (int64_t i = 0; i < x->count; i++) {
        int64_t place = places[i] = next[x->indices[i * rank]]++;
        for (int axis = 0; axis < rank; axis++) indices[place * rank + axis] = x->indices[i * rank + axis];
        copy_run(values + place * size, (const char *)x->values->data + i * size, size);
    }
    return true;
}

bool tf_sparse_fill_empty_rows(Hosting *hosting) {
    SparseTensor x;
    return read_sparse(hosting, 0, 1, 2, &x) && fill_empty_rows(hosting, &x, 2);
}

bool tf_ragged_fill_empty_rows(Hosting *hosting) {
    SparseTensor x = {
        tensor_count(hosting->inputs[0]), host_indices(hosting, 0, 1), hosting->inputs[1], {1, {0}}};
    return x.indices && host_expect_like(hosting, 1, x.values->dtype, LIST_OF(x.count)) &&
           host_int(hosting, 2, &x.shape.dims[0]) && fill_empty_rows(hosting, &x, 1);
}

/* What no value was moved to is the default's. */
bool tf_fill_empty_rows_grad(Hosting *hosting) {
    const Tensor *gradient = hosting->inputs[1];
    const int64_t *places = host_indices(hosting, 0, 1);
    const double *wide =
        places && host_expect_rank(hosting, 1, 1) ? host_elements_as(hosting, 1, FUSEL_FLOAT64) : NULL;
    int64_t count = tensor_count(hosting->inputs[0]), total = tensor_count(gradient);
    bool *taken = NEW_ARRAY(hosting->cx, bool, total);
    void *rest = host_output(hosting, 1, gradient->dtype, &(Shape){0});
    if (!wide || !taken || !rest) return false;
    for (int64_t i = 0; i < count; i++) {
        if (places[i] < 0 || places[i] >= total)
            return host_fail(hosting, "index %" PRId64 " is out of range", places[i]);
        taken[places[i]] = true;
    }
    double sum = 0;
    for (int64_t i = 0; i < total; i++) sum += taken[i] ? 0 : wide[i];
    scalar_store(gradient->dtype, rest, 0, scalar_from_double(gradient->dtype, sum));
    return host_pick(hosting, 0, gradient, 0, places, count);
}

int64_t sparse_locate(Hosting *hosting, const SparseTensor *x, int64_t value) {
    int64_t flat = 0;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int64_t index = x->indices[value * x->shape.rank + axis];
        if (index < 0 || index >= x->shape.dims[axis]) {
            host_fail(hosting, "the index of value %" PRId64 " is out of bounds for shape %s", value,
                      shape_text(&x->shape).text);
            return -1;
        }
        flat = flat * x->shape.dims[axis] + index;
    }
    return flat;
}

bool tf_sparse_to_dense(Hosting *hosting) {
    const Shape *listed = &hosting->inputs[0]->shape;
    SparseTensor x = {
        listed->rank ? listed->dims[0] : 1, host_indices(hosting, 0, ANY_RANK), hosting->inputs[2], {0}};
    bool validates = attribute_int(hosting, "validate_indices", true);
    DType dtype = x.values->dtype;
    if (!x.indices || !host_shape(hosting, 1, 0, &x.shape) ||
        !host_expect_like(hosting, 3, dtype, &(Shape){0}) ||
        (x.values->shape.rank && !host_expect_like(hosting, 2, dtype, LIST_OF(x.count))))
        return false;
    if (listed->rank > 2 || row_length(listed) != x.shape.rank)
        return host_fail(hosting, "indices of shape %s do not suit the shape %s", shape_text(listed).text,
                         shape_text(&x.shape).text);
    char *to = host_output(hosting, 0, dtype, &x.shape);
    int64_t size = dtype_size(dtype), step = x.values->shape.rank ? size : 0;
    if (!to) return false;
    fill_elements(to, hosting->inputs[3]->data, size, shape_count(&x.shape));
    for (int64_t i = 0, before = -1, flat; i < x.count; i++, before = flat) {
        if ((flat = sparse_locate(hosting, &x, i)) < 0) return false;
        if (validates && flat <= before)
            return host_fail(hosting, "the index of value %" PRId64 " is repeated or out of order", i);
        copy_run(to + flat * size, (const char *)x.values->data + i * step, size);
    }
    return true;
}

static int compare_values(const void *left, const void *right, void *tensor) {
    const SparseTensor *x = tensor;
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right, rank = x->shape.rank;
    for (int axis = 0; axis < rank; axis++)
        if (x->indices[a * rank + axis] != x->indices[b * rank + axis])
            return x->indices[a * rank + axis] < x->indices[b * rank + axis] ? -1 : 1;
    return (a > b) - (a < b);
}

/* As the outputs `step` apart from `first`. */
static bool put_picked_at(Hosting *hosting, const SparseTensor *x, const int64_t *picks, int64_t count,
                          int first, int step) {
    Tensor indices = {FUSEL_INT64, {2, {x->count, x->shape.rank}}, x->indices};
    return host_pick(hosting, first, &indices, 0, picks, count) &&
           host_pick(hosting, first + step, x->values, 0, picks, count) &&
           (hosting->output_count < 3 || put_shape(hosting, first + 2 * step, &x->shape));
}

bool sparse_put_picked(Hosting *hosting, const SparseTensor *x, const int64_t *picks, int64_t count) {
    return put_picked_at(hosting, x, picks, count, 0, 1);
}

int64_t *sparse_order(Hosting *hosting, SparseTensor *x) {
    int64_t *order = HOST_SCRATCH(hosting, int64_t, x->count);
    if (!order) return NULL;
    for (int64_t i = 0; i < x->count; i++) order[i] = i;
    qsort_r(order, (size_t)x->count, sizeof *order, compare_values, x);
    return order;
}

static bool put_in_order(Hosting *hosting, SparseTensor *x) {
    const int64_t *order = sparse_order(hosting, x);
    return order && sparse_put_picked(hosting, x, order, x->count);
}

bool tf_sparse_reorder(Hosting *hosting) {
    SparseTensor x;
    return read_sparse(hosting, 0, 1, 2, &x) && put_in_order(hosting, &x);
}

bool tf_sparse_concat(Hosting *hosting) {
    int parts = hosting->input_count / 3, axis;
    SparseTensor all, part;
    if (attribute_int(hosting, "N", parts) != parts || hosting->input_count % 3)
        return host_fail(hosting, "attribute 'N' does not suit its inputs");
    if (!read_sparse(hosting, 0, parts, 2 * parts, &all) ||
        !host_axis(hosting, attribute_int(hosting, "concat_dim", 0), all.shape.rank, &axis))
        return false;
    int64_t rank = all.shape.rank, total = 0, size = dtype_size(all.values->dtype);
    for (int i = 0; i < parts; i++) total += tensor_count(hosting->inputs[parts + i]);
    int64_t *indices = HOST_SCRATCH(hosting, int64_t, total * rank);
    char *elements = host_scratch(hosting, total, (size_t)size);
    Tensor values = {all.values->dtype, {1, {total}}, elements};
    all.count = all.shape.dims[axis] = 0;
    for (int i = 0; i < parts; i++, all.count += part.count) {
        if (!indices || !elements || !read_sparse(hosting, i, parts + i, 2 * parts + i, &part)) return false;
        int64_t offset = all.shape.dims[axis];
        bool overflows = part.shape.rank != rank ||
                         __builtin_add_overflow(offset, part.shape.dims[axis], &all.shape.dims[axis]);
        part.shape.dims[axis] = all.shape.dims[axis];
        if (overflows || part.values->dtype != values.dtype || !shape_equal(&part.shape, &all.shape))
            return host_fail(hosting, "part %d does not fit the others", i);
        for (int64_t k = 0; k < part.count * rank; k++)
            indices[all.count * rank + k] =
                (int64_t)((uint64_t)part.indices[k] + (uint64_t)(k % rank == axis ? offset : 0));
        copy_run(elements + all.count * size, part.values->data, part.count * size);
    }
    all.indices = indices;
    all.values = &values;
    return put_in_order(hosting, &all);
}

bool tf_check_sparse_concat(Checking *checking) {
    infer_outputs(checking, "l2 l1");
    checking->node->types[1].dtype = input_type(checking, checking->node->input_count / 3)->dtype;
    return true;
}

/* `room` holds rank + 1 numbers for each value. */
static bool put_window(Hosting *hosting, SparseTensor x, const Shape *start, const Shape *size, int64_t *room,
                       int output) {
    int64_t rank = x.shape.rank, count = 0, *picks = room, *moved = room + x.count;
    for (int64_t i = 0; i < x.count; i++) {
        bool inside = true;
        for (int64_t axis = 0, k = i * rank; axis < rank; axis++, k++) {
            moved[k] = MAX(x.indices[k], -1) - start->dims[axis];
            inside &= moved[k] >= 0 && moved[k] < size->dims[axis];
        }
        if (inside) picks[count++] = i;
    }
    for (int axis = 0; axis < rank; axis++)
        x.shape.dims[axis] = CLAMP(x.shape.dims[axis] - start->dims[axis], 0, size->dims[axis]);
    x.indices = moved;
    return put_picked_at(hosting, &x, picks, count, output, hosting->output_count / 3);
}

bool tf_sparse_slice(Hosting *hosting) {
    SparseTensor x;
    Shape start, size;
    if (!read_sparse(hosting, 0, 1, 2, &x) || !host_shape(hosting, 3, 0, &start) ||
        !host_shape(hosting, 4, 0, &size))
        return false;
    if (start.rank != x.shape.rank || size.rank != x.shape.rank)
        return host_fail(hosting, "its start and size must have %d entries", x.shape.rank);
    int64_t *room = HOST_SCRATCH(hosting, int64_t, x.count * (x.shape.rank + 1));
    return room && put_window(hosting, x, &start, &size, room, 0);
}

/* The first parts are one longer, as far as the extent goes. */
bool tf_sparse_split(Hosting *hosting) {
    SparseTensor x;
    int64_t listed;
    int axis, parts = hosting->output_count / 3;
    if (!host_int(hosting, 0, &listed) || !read_sparse(hosting, 1, 2, 3, &x) ||
        !host_axis(hosting, listed, x.shape.rank, &axis))
        return false;
    Shape start = {.rank = x.shape.rank}, size = x.shape;
    int64_t extent = x.shape.dims[axis], *room = HOST_SCRATCH(hosting, int64_t, x.count * (x.shape.rank + 1));
    if (parts > extent) return host_fail(hosting, "cannot split %" PRId64 " into %d parts", extent, parts);
    for (int i = 0; room && i < parts; i++, start.dims[axis] += size.dims[axis]) {
        size.dims[axis] = extent / parts + (i < extent % parts);
        if (!put_window(hosting, x, &start, &size, room, i)) return false;
    }
    return room != NULL;
}

bool tf_check_sparse_split(Checking *checking) {
    int count = checking->node->output_count;
    if (count % 3 || attribute_int(checking, "num_split", 0) != count / 3)
        return check_fail(checking, "its num_split is not valid");
    for (int i = 0; i < count; i++)
        checking->node->types[i] =
            (PartialType){.dtype = 3 * i / count == 1 ? input_type(checking, 2)->dtype : FUSEL_INT64,
                          .shape = unknown_dims(3 * i < count ? 2 : 1)};
    return true;
}

bool tf_sparse_matmul(Hosting *hosting) {
    const Tensor *b = hosting->inputs[3];
    bool flips_a = attribute_int(hosting, "adjoint_a", false),
         flips_b = attribute_int(hosting, "adjoint_b", false);
    SparseTensor a;
    if (!read_sparse(hosting, 0, 1, 2, &a) || !host_expect_rank(hosting, 3, 2)) return false;
    if (a.shape.rank != 2 || a.shape.dims[!flips_a] != b->shape.dims[flips_b] || a.values->dtype != b->dtype)
        return host_fail(hosting, "cannot multiply %s by %s", shape_text(&a.shape).text,
                         shape_text(&b->shape).text);
    if (b->dtype != FUSEL_FLOAT32)
        return error_at(hosting->cx->error, FUSEL_UNSUPPORTED, &hosting->node->origin,
                        "only float32 is supported");
    int64_t width = b->shape.dims[!flips_b], depth = b->shape.dims[flips_b];
    float *to = host_zeros(hosting, 0, FUSEL_FLOAT32, MATRIX_OF(a.shape.dims[flips_a], width));
    for (int64_t i = 0; to && width && i < a.count; i++) {
        if (sparse_locate(hosting, &a, i) < 0) return false;
        float *sum = to + a.indices[2 * i + flips_a] * width, weight = ((const float *)a.values->data)[i];
        int64_t term = a.indices[2 * i + !flips_a];
        if (!flips_b) add_row(sum, (const float *)b->data + term * width, weight, width);
        for (int64_t k = 0; flips_b && k < width; k++)
            sum[k] += ((const float *)b->data)[k * depth + term] * weight;
    }
    return to != NULL;
}
