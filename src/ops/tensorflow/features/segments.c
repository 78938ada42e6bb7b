/* Reductions over segments of rows, and their gradients. */
#include <inttypes.h>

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

/* Sorts the entries by their targets, unless they are so already. */
static bool add_floats(Hosting *hosting, const Segments *segments, int64_t width, const int64_t *sizes,
                       float *sums) {
    int64_t *starts = HOST_SCRATCH(hosting, int64_t, segments->target_count + 1);
    RowSums job = {hosting->inputs[0]->data,
                   width,
                   segments->sources,
                   starts,
                   segments->target_count,
                   segments->divisors,
                   segments->how,
                   sums};
    if (!starts) return false;
    bool is_sorted = segments->sources && (!segments->count || segments->targets[0] >= 0);
    for (int64_t i = 1; i < segments->count; i++)
        is_sorted &= segments->targets[i] >= segments->targets[i - 1];
    starts[0] = 0;
    for (int64_t row = 0; row < segments->target_count; row++) starts[row + 1] = starts[row] + sizes[row];
    if (!is_sorted) {
        int64_t *sorted = HOST_SCRATCH(hosting, int64_t, segments->count);
        if (!sorted) return false;
        memmove(starts + 1, starts, (size_t)segments->target_count * sizeof *starts);
        for (int64_t i = 0; i < segments->count; i++)
            if (segments->targets[i] >= 0)
                sorted[starts[segments->targets[i] + 1]++] = source_of(segments, i);
        job.sources = sorted;
    }
    sum_rows(hosting, &job);
    return true;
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
        scalar_store(dtype, result, i,
                     size || combine == PRIM_MUL ? scalar_cast(total, wide, dtype) : (Scalar){0});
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
    void *result = host_output(hosting, 0, data->dtype, &shape);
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
    *segments = (Segments){count, sources, targets, rows, .how = segments->how};
    for (int64_t row = 0; row < rows; row++) {
        sources[count] = default_id;
        targets[count] = row;
        count += !has_id[row];
    }
    if (!zeros) segments->count = count;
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
