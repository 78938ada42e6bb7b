/* Reductions over segments of rows, and their gradients. */
#include <inttypes.h>
#include <math.h>

#include "ops/tensorflow/features/features.h"
#include "ops/tensorflow/features/rows.h"

/* Entry i combines a row of input 0 into a row of the result. */
typedef struct Segments {
    int64_t count;
    const int64_t *sources; /* NULL for row i */
    const int64_t *targets; /* a negative one is left out */
    int64_t target_count;
    const double *divisors; /* of each row of input 0, or NULL */
    int how;
} Segments;

static int64_t source_of(const Segments *segments, int64_t entry) {
    return segments->sources ? segments->sources[entry] : entry;
}

static double divisor_for(int how, int64_t size) {
    return size == 0               ? 1
           : how == SEGMENT_MEAN   ? (double)size
           : how == SEGMENT_SQRT_N ? sqrt((double)size)
                                   : 1;
}

/* A long segment is summed in float64, as a kernel would. Gives those sums by row, or NULL on failure. */
static double **make_wide_sums(Hosting *hosting, const Segments *segments, int64_t width,
                               const int64_t *sizes) {
    enum { LONGEST_IN_FLOAT32 = 64 };
    double **wide = HOST_SCRATCH(hosting, double *, segments->target_count);
    for (int64_t row = 0; wide && row < segments->target_count; row++) {
        wide[row] = NULL;
        if (sizes[row] > LONGEST_IN_FLOAT32 && !(wide[row] = NEW_ARRAY(hosting->cx, double, width)))
            return NULL;
    }
    return wide;
}

static bool add_floats(Hosting *hosting, const Segments *segments, int64_t width, const int64_t *sizes,
                       float *sums) {
    const float *data = hosting->inputs[0]->data;
    double **wide = make_wide_sums(hosting, segments, width, sizes);
    for (int64_t i = -ROWS_AHEAD; wide && i < segments->count; i++) {
        if (i + ROWS_AHEAD < segments->count && segments->targets[i + ROWS_AHEAD] >= 0)
            prefetch_row(data + source_of(segments, i + ROWS_AHEAD) * width, width);
        if (i < 0 || segments->targets[i] < 0) continue;
        int64_t source = source_of(segments, i), target = segments->targets[i];
        float weight = segments->divisors ? (float)(1 / segments->divisors[source]) : 1;
        if (!wide[target]) add_row(sums + target * width, data + source * width, weight, width);
        for (int64_t k = 0; wide[target] && k < width; k++)
            wide[target][k] += data[source * width + k] * weight;
    }
    for (int64_t row = 0; wide && row < segments->target_count; row++) {
        for (int64_t k = 0; wide[row] && k < width; k++) sums[row * width + k] = (float)wide[row][k];
        if (segments->how != PRIM_ADD && sizes[row] > 1)
            divide_row(sums + row * width, (float)divisor_for(segments->how, sizes[row]), width);
    }
    return wide != NULL;
}

static Scalar apply(Prim prim, DType dtype, Scalar a, Scalar b) {
    return prim_apply(prim, dtype, dtype, (Scalar[]){a, b}, &(bool){false});
}

static bool combine_any(Hosting *hosting, const Segments *segments, int64_t width, const int64_t *sizes,
                        void *result) {
    const Tensor *data = hosting->inputs[0];
    DType dtype = data->dtype, wide = dtype_info[dtype].computed_as;
    Prim combine = segments->how < PRIM_COUNT ? (Prim)segments->how : PRIM_ADD;
    Scalar *totals = HOST_SCRATCH(hosting, Scalar, segments->target_count * width),
           start = prim_identity(combine, wide);
    if (!totals) return false;
    fill_elements(totals, &start, sizeof start, segments->target_count * width);
    for (int64_t i = 0; i < segments->count; i++) {
        int64_t source = source_of(segments, i), target = segments->targets[i];
        for (int64_t k = 0; target >= 0 && k < width; k++) {
            Scalar x = scalar_cast(scalar_load(dtype, data->data, source * width + k), dtype, wide);
            if (segments->divisors)
                x = apply(PRIM_DIV, wide, x, scalar_from_double(wide, segments->divisors[source]));
            totals[target * width + k] = apply(combine, wide, totals[target * width + k], x);
        }
    }
    for (int64_t i = 0; i < segments->target_count * width; i++) {
        int64_t size = sizes[i / width];
        Scalar total =
            apply(PRIM_DIV, wide, totals[i], scalar_from_double(wide, divisor_for(segments->how, size)));
        if (size || combine == PRIM_MUL) scalar_store(dtype, result, i, scalar_cast(total, wide, dtype));
    }
    return true;
}

/* How many entries name each row. */
static int64_t *count_entries(Hosting *hosting, const int64_t *rows, int64_t count, int64_t row_count) {
    int64_t *sizes = HOST_SCRATCH(hosting, int64_t, row_count);
    if (!sizes) return NULL;
    memset(sizes, 0, (size_t)row_count * sizeof *sizes);
    for (int64_t i = 0; i < count; i++)
        if (rows[i] >= 0) sizes[rows[i]]++;
    return sizes;
}

/* The rows of input 0 span its axes from `first_axis` on. A segment with no entry is 0, or 1 in a product. */
static bool reduce_segments(Hosting *hosting, const Segments *segments, int first_axis) {
    const Tensor *data = hosting->inputs[0];
    Shape shape;
    if (!dtype_is(data->dtype, KIND_NUMBER))
        return host_fail(hosting, "cannot reduce %s", dtype_name(data->dtype));
    if (!host_join_shapes(hosting, LIST_OF(segments->target_count), &data->shape, first_axis, &shape))
        return false;
    void *result = host_zeros(hosting, 0, data->dtype, &shape);
    if (!result || !shape_count(&shape)) return result != NULL;
    const int64_t *sizes = count_entries(hosting, segments->targets, segments->count, segments->target_count);
    if (!sizes) return false;
    if (data->dtype != FUSEL_FLOAT32 || (segments->how != PRIM_ADD && segments->how < PRIM_COUNT))
        return combine_any(hosting, segments, row_length(&shape), sizes, result);
    return add_floats(hosting, segments, row_length(&shape), sizes, result);
}

static bool check_rows(Hosting *hosting, const int64_t *rows, int64_t count, int64_t row_count,
                       const char *what) {
    for (int64_t i = 0; i < count; i++)
        if (rows[i] < 0 || rows[i] >= row_count)
            return host_fail(hosting, "%s %" PRId64 " is out of range for %" PRId64 " rows", what, rows[i],
                             row_count);
    return true;
}

static int64_t rows_of(const Tensor *tensor) {
    return tensor->shape.rank ? tensor->shape.dims[0] : 0;
}

/* Sets the targets, and their number if that is negative. */
static bool read_sorted(Hosting *hosting, int input, Segments *segments) {
    const int64_t *ids = segments->targets = host_indices(hosting, input, 1);
    int64_t count = segments->count;
    if (!ids || !host_expect_like(hosting, input, hosting->inputs[input]->dtype, LIST_OF(count)))
        return false;
    for (int64_t i = 1; i < count; i++)
        if (ids[i] < ids[i - 1]) return host_fail(hosting, "its segment ids are not increasing");
    if (segments->target_count < 0)
        segments->target_count = count ? CLAMP(ids[count - 1], 0, MAX_ELEMENTS) + 1 : 0;
    return !count ||
           check_rows(hosting, (int64_t[]){ids[0], ids[count - 1]}, 2, segments->target_count, "segment id");
}

bool tf_segment(Hosting *hosting) {
    Segments segments = {rows_of(hosting->inputs[0]), .target_count = -1, .how = hosting->node->op->variant};
    return read_sorted(hosting, 1, &segments) && reduce_segments(hosting, &segments, 1);
}

static bool read_count(Hosting *hosting, int input, int64_t *count) {
    return host_int(hosting, input, count) &&
           (*count >= 0 || host_fail(hosting, "input %d is negative", input));
}

bool tf_sparse_segment(Hosting *hosting) {
    Segments segments = {rows_of(hosting->inputs[1]), host_indices(hosting, 1, 1), .target_count = -1,
                         .how = hosting->node->op->variant};
    ignore_attribute(hosting, "sparse_gradient");
    return segments.sources && (hosting->input_count < 4 || read_count(hosting, 3, &segments.target_count)) &&
           read_sorted(hosting, 2, &segments) &&
           check_rows(hosting, segments.sources, segments.count, rows_of(hosting->inputs[0]), "index") &&
           reduce_segments(hosting, &segments, 1);
}

/* The second version gives only the rows that are named, and their numbers. */
bool tf_sparse_segment_grad(Hosting *hosting) {
    int64_t segment_count = rows_of(hosting->inputs[0]);
    Segments segments = {rows_of(hosting->inputs[1]), host_indices(hosting, 2, 1),
                         host_indices(hosting, 1, 1), .how = PRIM_ADD};
    if (!segments.sources || !segments.targets || !read_count(hosting, 3, &segments.target_count) ||
        !host_expect_like(hosting, 2, hosting->inputs[2]->dtype, LIST_OF(segments.count)) ||
        !check_rows(hosting, segments.sources, segments.count, segment_count, "segment id") ||
        !check_rows(hosting, segments.targets, segments.count, segments.target_count, "index"))
        return false;
    const int64_t *sizes = count_entries(hosting, segments.sources, segments.count, segment_count);
    double *divisors = HOST_SCRATCH(hosting, double, segment_count);
    if (!sizes || !divisors) return false;
    for (int64_t i = 0; i < segment_count; i++)
        divisors[i] = divisor_for(hosting->node->op->variant, sizes[i]);
    segments.divisors = divisors;
    if (hosting->output_count == 2) {
        Distinct named;
        if (!host_distinct(hosting, hosting->inputs[1], 0, DISTINCT_SORTED, &named) ||
            !host_pick(hosting, 1, hosting->inputs[1], 0, named.firsts, named.count))
            return false;
        segments.targets = named.groups;
        segments.target_count = named.count;
    }
    return reduce_segments(hosting, &segments, 1);
}

/* It may decline. */
bool tf_host_unsorted_segment(Hosting *hosting) {
    const Tensor *ids = hosting->inputs[1];
    Shape leading = hosting->inputs[0]->shape;
    leading.rank = MIN(leading.rank, ids->shape.rank);
    if (!shape_equal(&leading, &ids->shape) || !dtype_is(ids->dtype, KIND_SIGNED) ||
        !dtype_is(hosting->inputs[0]->dtype, KIND_NUMBER))
        return false;
    Segments segments = {tensor_count(ids), NULL, host_indices(hosting, 1, ANY_RANK),
                         .how = hosting->node->op->variant};
    if (!segments.targets || !read_count(hosting, 2, &segments.target_count)) return false;
    for (int64_t i = 0; i < segments.count; i++)
        if (segments.targets[i] >= segments.target_count) return false;
    return reduce_segments(hosting, &segments, leading.rank);
}

/* Lists the ids that count, and after them the default id for each row that has none. */
static bool list_bags(Hosting *hosting, const SparseTensor *x, Segments *segments) {
    enum { IDS = 2, DEFAULT_ID = 4 };
    bool prunes = attribute_int(hosting, "prunes", false), zeros = attribute_int(hosting, "zeros", false);
    int64_t rows = segments->target_count, default_id, count = 0;
    if (rows >= MAX_ELEMENTS) return host_fail(hosting, "it has too many rows");
    const int64_t *ids = host_indices(hosting, IDS, 1);
    int64_t *sources = host_scratch(hosting, x->count + rows, 2 * sizeof *sources);
    bool *has_id = HOST_SCRATCH(hosting, bool, rows);
    if (!ids || !sources || !has_id || !host_int(hosting, DEFAULT_ID, &default_id)) return false;
    int64_t *targets = sources + x->count + rows;
    for (int64_t i = 0; i < x->count; i++) {
        sources[count] = ids[i];
        targets[count] = x->indices[i * x->shape.rank];
        count += !prunes || ids[i] >= 0;
    }
    if (!check_rows(hosting, targets, count, rows, "row")) return false;
    memset(has_id, false, (size_t)rows);
    for (int64_t i = 0; i < count; i++) has_id[targets[i]] = true;
    for (int64_t row = 0; row < rows; row++) {
        sources[count] = default_id;
        targets[count] = zeros ? -1 : row;
        count += !has_id[row];
    }
    *segments = (Segments){count, sources, targets, rows, .how = segments->how};
    return check_rows(hosting, sources, count, rows_of(hosting->inputs[0]), "index");
}

bool tf_embedding_bags(Hosting *hosting) {
    const char *reduction = attribute_string(hosting, "reduction", "");
    SparseTensor x;
    if (!read_sparse(hosting, 1, 2, 3, &x)) return false;
    Segments segments = {.target_count = x.shape.dims[0],
                         .how = strstr(reduction, "Mean")    ? SEGMENT_MEAN
                                : strstr(reduction, "SqrtN") ? SEGMENT_SQRT_N
                                                             : PRIM_ADD};
    return list_bags(hosting, &x, &segments) && reduce_segments(hosting, &segments, 1);
}
