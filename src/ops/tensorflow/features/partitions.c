/* Dealing rows out to parts and putting them together again, and counting values into bins. */
#include <inttypes.h>
#include <math.h>

#include "ops/tensorflow/features/features.h"

/* Sets `rows` to the data as a list of rows, one for each index. */
static bool as_rows(Hosting *hosting, const Tensor *data, const Tensor *indices, Tensor *rows) {
    Shape leading = data->shape;
    leading.rank = MIN(leading.rank, indices->shape.rank);
    *rows = *data;
    if (shape_equal(&leading, &indices->shape))
        return host_join_shapes(hosting, LIST_OF(tensor_count(indices)), &data->shape, leading.rank,
                                &rows->shape);
    return host_fail(hosting, "shape %s does not start with that of its indices, %s",
                     shape_text(&data->shape).text, shape_text(&indices->shape).text);
}

bool tf_dynamic_partition(Hosting *hosting) {
    int part_count = hosting->output_count;
    Tensor rows;
    const int64_t *parts = host_indices(hosting, 1, ANY_RANK);
    if (!parts || !as_rows(hosting, hosting->inputs[0], hosting->inputs[1], &rows)) return false;
    int64_t count = rows.shape.dims[0];
    int64_t *ends = NEW_ARRAY(hosting->cx, int64_t, part_count + 1),
            *picks = HOST_SCRATCH(hosting, int64_t, count);
    if (!ends || !picks) return false;
    for (int64_t i = 0; i < count; i++) {
        if (parts[i] < 0 || parts[i] >= part_count)
            return host_fail(hosting, "partition %" PRId64 " is out of range for %d", parts[i], part_count);
        ends[parts[i] + 1]++;
    }
    for (int part = 0; part < part_count; part++) ends[part + 1] += ends[part];
    for (int64_t i = 0; i < count; i++) picks[ends[parts[i]]++] = i;
    for (int part = 0; part < part_count; part++) {
        int64_t first = part ? ends[part - 1] : 0;
        if (!host_pick(hosting, part, &rows, 0, picks + first, ends[part] - first)) return false;
    }
    return true;
}

/* It may decline. */
bool tf_host_dynamic_stitch(Hosting *hosting) {
    int count = hosting->input_count / 2;
    const Tensor **indices = hosting->inputs, **data = indices + count;
    Tensor rows, first;
    int64_t extent = 0;
    if (attribute_int(hosting, "N", count) != count || hosting->input_count % 2 ||
        !as_rows(hosting, data[0], indices[0], &first))
        return false;
    for (int part = 0; part < count; part++) {
        if (indices[part]->dtype != FUSEL_INT32 || !as_rows(hosting, data[part], indices[part], &rows))
            return false;
        first.shape.dims[0] = rows.shape.dims[0];
        if (rows.dtype != first.dtype || !shape_equal(&rows.shape, &first.shape)) return false;
        for (int64_t i = 0; i < rows.shape.dims[0]; i++) {
            int64_t index = ((const int32_t *)indices[part]->data)[i];
            if (index < 0) return false;
            extent = MAX(extent, index + 1);
        }
    }
    first.shape.dims[0] = extent;
    char *to = host_zeros(hosting, 0, first.dtype, &first.shape);
    int64_t bytes = row_length(&first.shape) * dtype_size(first.dtype);
    for (int part = 0; to && bytes && part < count; part++)
        for (int64_t i = 0, end = tensor_count(indices[part]); i < end; i++)
            copy_run(to + ((const int32_t *)indices[part]->data)[i] * bytes,
                     (const char *)data[part]->data + i * bytes, bytes);
    return to != NULL;
}

/* Bins */

typedef struct Binning {
    int values;        /* an input, which the number of bins and the weights come after */
    int size;          /* that input */
    Shape rows;        /* a list, or a scalar if the result has no such axis */
    const int64_t *of; /* the row of each value, `step` apart */
    int64_t step;
} Binning;

static bool count_into_bins(Hosting *hosting, Binning binning) {
    const Tensor *weights = hosting->inputs[binning.size + 1];
    const int64_t *values = host_indices(hosting, binning.values, ANY_RANK);
    int64_t count = tensor_count(hosting->inputs[binning.values]), row_count = shape_count(&binning.rows),
            size;
    bool binary = attribute_int(hosting, "binary_output", false), weighted = tensor_count(weights) > 0;
    DType dtype = weights->dtype;
    Shape shape;
    if (!values || !host_int(hosting, binning.size, &size) ||
        !host_join_shapes(hosting, &binning.rows, LIST_OF(size), 0, &shape))
        return false;
    if (!dtype_is(dtype, KIND_NUMBER) || dtype_info[dtype].computed_as != dtype ||
        (weighted && tensor_count(weights) != count))
        return host_fail(hosting, "weights of %s%s do not suit its values", dtype_name(dtype),
                         shape_text(&weights->shape).text);
    void *bins = host_zeros(hosting, 0, dtype, &shape);
    Scalar one = scalar_from_int(dtype, 1);
    for (int64_t i = 0; bins && i < count; i++) {
        int64_t row = !binning.rows.rank ? 0
                      : binning.of       ? binning.of[i * binning.step]
                                         : i / (count / row_count);
        if (values[i] < 0 || row < 0 || row >= row_count)
            return host_fail(hosting, "a value is negative, or its row out of range");
        if (values[i] >= size) continue;
        int64_t bin = row * size + values[i];
        Scalar pair[] = {scalar_load(dtype, bins, bin),
                         weighted ? scalar_load(dtype, weights->data, i) : one};
        scalar_store(dtype, bins, bin,
                     binary ? one : prim_apply(PRIM_ADD, dtype, dtype, pair, &(bool){false}));
    }
    return bins != NULL;
}

/* The variant says whether the rows of a matrix are counted apart. */
bool tf_dense_bincount(Hosting *hosting) {
    const Shape *shape = &hosting->inputs[0]->shape;
    bool by_row = hosting->node->op->variant && shape->rank > 1;
    return (!by_row || host_expect_rank(hosting, 0, 2)) &&
           count_into_bins(hosting, (Binning){0, 1, .rows = {by_row, {shape->dims[0]}}});
}

bool tf_sparse_bincount(Hosting *hosting) {
    SparseTensor x;
    return read_sparse(hosting, 0, 1, 2, &x) &&
           count_into_bins(hosting,
                           (Binning){1, 3, {x.shape.rank > 1, {x.shape.dims[0]}}, x.indices, x.shape.rank});
}

bool tf_ragged_bincount(Hosting *hosting) {
    int64_t count = tensor_count(hosting->inputs[1]), row_count;
    const int64_t *splits = read_splits(hosting, 0, count, &row_count);
    int64_t *rows = HOST_SCRATCH(hosting, int64_t, count);
    if (!splits || !rows) return false;
    for (int64_t i = 0, row = 0; i < count; rows[i++] = row)
        while (row < row_count && i >= splits[row + 1]) row++;
    return count_into_bins(hosting, (Binning){1, 2, {1, {row_count}}, rows, 1});
}

/* Along the last axis. An id outside the depth counts for nothing. */
bool tf_count_ids(Hosting *hosting) {
    const int64_t *ids = host_indices(hosting, 0, ANY_RANK);
    Shape shape = hosting->inputs[0]->shape;
    if (!shape.rank) return host_fail(hosting, "its ids have no axis to count along");
    int64_t length = shape.dims[shape.rank - 1], count = shape_count(&shape),
            *depth = &shape.dims[shape.rank - 1];
    float *counts = ids && host_int(hosting, 1, depth) ? host_zeros(hosting, 0, FUSEL_FLOAT32, &shape) : NULL;
    for (int64_t first = 0; counts && first < count; first += length, counts += *depth)
        for (int64_t i = first; i < first + length; i++)
            if (ids[i] >= 0 && ids[i] < *depth) counts[ids[i]]++;
    return counts != NULL;
}

bool tf_check_histogram(Checking *checking) {
    DType dtype = attribute_dtype(checking, "dtype", FUSEL_INT32);
    checking->node->types[0] = (PartialType){dtype, .shape = unknown_dims(1)};
    return dtype == FUSEL_INT32 || dtype == FUSEL_INT64 ||
           check_fail(checking, "it counts in int32 or int64");
}

/* A value outside the range goes into the nearest bin. One on an edge falls as TensorFlow's rounding has it.
 */
bool tf_histogram(Hosting *hosting) {
    DType dtype = hosting->inputs[0]->dtype, counted = hosting->node->types[0].dtype;
    int64_t bins;
    if (!dtype_is(dtype, KIND_NUMBER)) return host_fail(hosting, "does not take %s", dtype_name(dtype));
    if (!host_expect_like(hosting, 1, dtype, LIST_OF(2)) || !host_int(hosting, 2, &bins)) return false;
    const double *values = host_elements_as(hosting, 0, FUSEL_FLOAT64),
                 *range = host_elements_as(hosting, 1, FUSEL_FLOAT64);
    if (!values || !range) return false;
    double width = range[1] / (double)bins - range[0] / (double)bins;
    if (bins < 1 || !(width > 0) || isinf(width))
        return host_fail(hosting, "it needs a finite, rising range and at least one bin");
    void *counts = host_zeros(hosting, 0, counted, LIST_OF(bins));
    for (int64_t i = 0, count = tensor_count(hosting->inputs[0]); counts && i < count; i++) {
        if (isnan(values[i])) return host_fail(hosting, "a value is NaN");
        double place = (values[i] - range[0]) / width;
        int64_t bin = (int64_t)CLAMP(place, 0, (double)(bins - 1));
        if (counted == FUSEL_INT32)
            ((int32_t *)counts)[bin]++;
        else
            ((int64_t *)counts)[bin]++;
    }
    return counts != NULL;
}
