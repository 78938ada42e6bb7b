/* Ragged tensors: a list of values, and for each ragged axis a list that parts them into rows. */
#include <inttypes.h>
#include <math.h>

#include "ops/tensorflow/features/features.h"

const int64_t *read_splits(Hosting *hosting, int input, int64_t count, int64_t *rows) {
    const int64_t *splits = host_indices(hosting, input, 1);
    if (!splits) return NULL;
    *rows = hosting->inputs[input]->shape.dims[0] - 1;
    bool valid = *rows >= 0 && splits[0] == 0 && splits[*rows] <= count;
    for (int64_t row = 0; valid && row < *rows; row++) valid = splits[row] <= splits[row + 1];
    if (!valid) host_fail(hosting, "input %d does not split %" PRId64 " values into rows", input, count);
    return valid ? splits : NULL;
}

typedef struct RaggedTensor {
    int rank; /* its ragged axes */
    const int64_t *splits[MAX_RANK];
    int64_t rows[MAX_RANK + 1]; /* at each depth; the last is the number of values */
} RaggedTensor;

static bool begin_ragged(Hosting *hosting, int rank, const Tensor *values, RaggedTensor *x) {
    if (rank < 1 || !values->shape.rank || rank + values->shape.rank > MAX_RANK)
        return host_fail(hosting, "a ragged tensor cannot have %d ragged axes and values of shape %s", rank,
                         shape_text(&values->shape).text);
    x->rank = rank;
    x->rows[rank] = values->shape.dims[0];
    return true;
}

/* The lists are the first inputs, and the values come after them. */
static bool read_ragged(Hosting *hosting, int rank, RaggedTensor *x) {
    if (!begin_ragged(hosting, rank, hosting->inputs[rank], x)) return false;
    for (int depth = rank - 1; depth >= 0; depth--)
        if (!(x->splits[depth] = read_splits(hosting, depth, x->rows[depth + 1], &x->rows[depth])))
            return false;
    return true;
}

static int64_t longest_row(const RaggedTensor *x, int depth) {
    int64_t longest = 0;
    for (int64_t row = 0; row < x->rows[depth]; row++)
        longest = MAX(longest, x->splits[depth][row + 1] - x->splits[depth][row]);
    return longest;
}

/* Dense tensors */

static const int64_t *splits_from_row_ids(Hosting *hosting, int input, int64_t rows) {
    const int64_t *ids = host_indices(hosting, input, 1);
    int64_t *splits =
        ids && rows >= 0 && rows < MAX_ELEMENTS ? HOST_SCRATCH(hosting, int64_t, rows + 1) : NULL;
    int64_t count = tensor_count(hosting->inputs[input]), at = 0;
    for (int64_t row = 0; splits && row <= rows; row++)
        for (splits[row] = at; row < rows && at < count && ids[at] == row;) at++;
    if (!splits || at < count)
        host_fail(hosting, "the row ids in input %d are out of order or out of range", input);
    return at < count ? NULL : splits;
}

static bool read_partitions(Hosting *hosting, RaggedTensor *x) {
    enum { VALUES = 1, FIRST = 3 };
    const Attribute *kinds = attribute_of_kind(hosting, "row_partition_types", ATTRIBUTE_STRINGS);
    int count = hosting->input_count - FIRST;
    if (!kinds || kinds->count != count ||
        attribute_int(hosting, "num_row_partition_tensors", count) != count)
        return host_fail(hosting, "its row_partition_types do not suit its inputs");
    bool sized = strcmp(kinds->strings[0], "FIRST_DIM_SIZE") == 0;
    int64_t rows = -1;
    if ((sized && !host_int(hosting, FIRST, &rows)) ||
        !begin_ragged(hosting, count - sized, hosting->inputs[VALUES], x))
        return false;
    for (int depth = 0; depth < x->rank; depth++) {
        int input = FIRST + sized + depth;
        const char *kind = kinds->strings[sized + depth];
        x->rows[depth] = rows;
        if (strcmp(kind, "VALUE_ROWIDS") == 0)
            x->splits[depth] = splits_from_row_ids(hosting, input, rows);
        else
            x->splits[depth] = strcmp(kind, "ROW_SPLITS") == 0
                                   ? read_splits(hosting, input, INT64_MAX, &x->rows[depth])
                                   : NULL;
        if (!x->splits[depth] || x->rows[depth] < rows)
            return host_fail(hosting, "input %d is no valid %.100s", input, kind);
        rows = x->splits[depth][x->rows[depth]];
    }
    return rows <= x->rows[x->rank] || host_fail(hosting, "its rows hold more values than it is given");
}

typedef struct Padder {
    const RaggedTensor *x;
    const Shape *shape;
    const char *values;
    int64_t value_bytes;
    char *to;
} Padder;

/* Copies the rows from `first` to `end` into slice number `slice` of the axes before `depth`. */
static void pad_rows(const Padder *padder, int depth, int64_t first, int64_t end, int64_t slice) {
    int64_t extent = padder->shape->dims[depth], count = MIN(end - first, extent),
            bytes = padder->value_bytes;
    if (depth == padder->x->rank) {
        if (count)
            copy_run(padder->to + slice * extent * bytes, padder->values + first * bytes, count * bytes);
        return;
    }
    const int64_t *splits = padder->x->splits[depth] + first;
    for (int64_t i = 0; i < count; i++)
        pad_rows(padder, depth + 1, splits[i], splits[i + 1], slice * extent + i);
}

/* The shape that the values need, with the dimensions that input 0 fixes. */
static bool padded_shape(Hosting *hosting, const RaggedTensor *x, Shape *shape) {
    Shape leading = {x->rank + 1, {x->rows[0]}}, asked;
    for (int depth = 0; depth < x->rank; depth++) leading.dims[depth + 1] = longest_row(x, depth);
    if (!host_join_shapes(hosting, &leading, &hosting->inputs[1]->shape, 1, shape)) return false;
    if (!hosting->inputs[0]->shape.rank) return true;
    if (!host_shape(hosting, 0, FUSEL_UNKNOWN, &asked)) return false;
    for (int axis = 0; axis < MIN(asked.rank, leading.rank); axis++)
        if (asked.dims[axis] != FUSEL_UNKNOWN) shape->dims[axis] = asked.dims[axis];
    return shapes_compatible(shape, &asked) ||
           host_fail(hosting, "its values do not suit the shape %s", shape_text(&asked).text);
}

bool tf_ragged_to_tensor(Hosting *hosting) {
    const Tensor *values = hosting->inputs[1], *padding = hosting->inputs[2];
    RaggedTensor x;
    Shape shape, element, wide;
    if (!read_partitions(hosting, &x) || !padded_shape(hosting, &x, &shape) ||
        !host_join_shapes(hosting, &(Shape){0}, &values->shape, 1, &element))
        return false;
    wide = element;
    if (padding->dtype != values->dtype || !widen_shape(&wide, &padding->shape) ||
        !shape_equal(&wide, &element))
        return host_fail(hosting, "its default value does not suit its values");
    const void *fill = host_broadcast(hosting, padding, &element);
    Padder padder = {&x, &shape, values->data, shape_count(&element) * dtype_size(values->dtype),
                     host_output(hosting, 0, values->dtype, &shape)};
    if (!fill || !padder.to || !shape_count(&shape)) return fill && padder.to;
    fill_elements(padder.to, fill, padder.value_bytes, shape_count(&shape) / shape_count(&element));
    pad_rows(&padder, 0, 0, x.rows[0], 0);
    return true;
}

bool tf_ragged_to_sparse(Hosting *hosting) {
    int rank = hosting->input_count - 1;
    const Tensor *values = hosting->inputs[rank];
    RaggedTensor x;
    if (attribute_int(hosting, "RAGGED_RANK", rank) != rank)
        return host_fail(hosting, "its RAGGED_RANK does not suit its inputs");
    if (!read_ragged(hosting, rank, &x)) return false;
    Shape leading = {rank + 1, {x.rows[0]}}, shape;
    for (int depth = 0; depth < rank; depth++) {
        leading.dims[depth + 1] = longest_row(&x, depth);
        if (x.splits[depth][x.rows[depth]] != x.rows[depth + 1])
            return host_fail(hosting, "its rows leave values out");
    }
    if (!host_join_shapes(hosting, &leading, &values->shape, 1, &shape)) return false;
    int64_t count = tensor_count(values), rows[MAX_RANK] = {0};
    int64_t *index = host_output(hosting, 0, FUSEL_INT64, MATRIX_OF(count, shape.rank));
    for (int64_t i = 0; index && i < count; i++, index += shape.rank) {
        int64_t at = i;
        for (int axis = shape.rank - 1; axis > rank; at /= shape.dims[axis--])
            index[axis] = at % shape.dims[axis];
        for (int depth = rank - 1; depth >= 0; at = rows[depth--]) {
            while (at >= x.splits[depth][rows[depth] + 1]) rows[depth]++;
            index[depth + 1] = at - x.splits[depth][rows[depth]];
        }
        index[0] = at;
    }
    host_forward(hosting, 1, rank, 0, LIST_OF(count));
    return index && host_put_list(hosting, 2, FUSEL_INT64, shape.dims, shape.rank);
}

bool tf_check_ragged_to_sparse(Checking *checking) {
    infer_outputs(checking, "l2 l1");
    checking->node->types[1].dtype = input_type(checking, checking->node->input_count - 1)->dtype;
    return true;
}

/* Ranges and gathers */

enum { START, LIMIT, DELTA };

static Scalar range_operand(const Hosting *hosting, int input, int64_t row) {
    const Tensor *tensor = hosting->inputs[input];
    return scalar_load(tensor->dtype, tensor->data, tensor->shape.rank ? row : 0);
}

/* In the operands' own arithmetic. Negative for a step of 0. */
static double range_length(const Hosting *hosting, int64_t row) {
    DType dtype = hosting->inputs[START]->dtype;
    double bounds[3];
    for (int i = START; i <= DELTA; i++) bounds[i] = scalar_to_double(dtype, range_operand(hosting, i, row));
    double span = bounds[LIMIT] - bounds[START];
    if (dtype == FUSEL_INT64 && fabs(span) < 0x1p62)
        span = (double)(range_operand(hosting, LIMIT, row).as_INT64 -
                        range_operand(hosting, START, row).as_INT64);
    double length = dtype == FUSEL_FLOAT32 ? (float)span / (float)bounds[DELTA] : span / bounds[DELTA];
    return bounds[DELTA] == 0 ? -1 : length < 0 ? 0 : ceil(length);
}

bool tf_ragged_range(Hosting *hosting) {
    DType dtype = hosting->inputs[START]->dtype;
    int64_t rows = 1;
    for (int i = START; i <= DELTA; i++)
        if (hosting->inputs[i]->shape.rank) rows = hosting->inputs[i]->shape.dims[0];
    for (int i = START; i <= DELTA; i++)
        if (!host_expect_like(hosting, i, dtype, &(Shape){hosting->inputs[i]->shape.rank > 0, {rows}}))
            return false;
    if (!dtype_is(dtype, KIND_NUMBER) || dtype_info[dtype].computed_as != dtype)
        return host_fail(hosting, "cannot count in %s", dtype_name(dtype));
    int64_t *splits = HOST_SCRATCH(hosting, int64_t, rows + 1);
    if (!splits) return false;
    splits[0] = 0;
    for (int64_t row = 0; row < rows; row++) {
        double length = range_length(hosting, row);
        if (!(length >= 0 && length + (double)splits[row] <= INT32_MAX))
            return host_fail(hosting, "a step is 0, or the ranges are too long");
        splits[row + 1] = splits[row] + (int64_t)length;
    }
    void *values = host_output(hosting, 1, dtype, LIST_OF(splits[rows]));
    for (int64_t row = 0; values && row < rows; row++) {
        Scalar pair[] = {range_operand(hosting, START, row), range_operand(hosting, DELTA, row)};
        for (int64_t i = splits[row]; i < splits[row + 1]; i++) {
            scalar_store(dtype, values, i, pair[0]);
            pair[0] = prim_apply(PRIM_ADD, dtype, dtype, pair, &(bool){false});
        }
    }
    return values &&
           host_put_list(hosting, 0, attribute_dtype(hosting, "Tsplits", FUSEL_INT64), splits, rows + 1);
}

bool tf_check_ragged_range(Checking *checking) {
    infer_outputs(checking, "l1 01");
    checking->node->types[0].dtype = attribute_dtype(checking, "Tsplits", FUSEL_INT64);
    return true;
}

/* Replaces the picked rows by their items, and puts out the list that parts those. */
static bool pick_rows(Hosting *hosting, int output, const int64_t *splits, const int64_t **picks,
                      int64_t *count) {
    int64_t *own = HOST_SCRATCH(hosting, int64_t, *count + 1);
    if (!own) return false;
    own[0] = 0;
    for (int64_t i = 0; i < *count; i++)
        own[i + 1] = MIN(own[i] + splits[(*picks)[i] + 1] - splits[(*picks)[i]], MAX_ELEMENTS);
    int64_t *items = HOST_SCRATCH(hosting, int64_t, own[*count]);
    if (!items || !host_put_list(hosting, output, hosting->inputs[0]->dtype, own, *count + 1)) return false;
    for (int64_t i = 0; i < *count; i++)
        for (int64_t k = own[i]; k < own[i + 1]; k++) items[k] = splits[(*picks)[i]] + k - own[i];
    *picks = items;
    *count = own[*count];
    return true;
}

bool tf_ragged_gather(Hosting *hosting) {
    int rank = hosting->input_count - 2, output = 0;
    const Shape *shape = &hosting->inputs[rank + 1]->shape;
    const int64_t *picks = host_indices(hosting, rank + 1, ANY_RANK);
    int64_t count = shape_count(shape);
    RaggedTensor x;
    if (attribute_int(hosting, "PARAMS_RAGGED_RANK", rank) != rank || !shape->rank ||
        attribute_int(hosting, "OUTPUT_RAGGED_RANK", 0) != hosting->output_count - 1 ||
        hosting->output_count != shape->rank + rank)
        return host_fail(hosting, "its ranks do not suit its inputs");
    if (!picks || !read_ragged(hosting, rank, &x)) return false;
    for (int64_t i = 0; i < count; i++)
        if (picks[i] < 0 || picks[i] >= x.rows[0])
            return host_fail(hosting, "index %" PRId64 " is out of range", picks[i]);
    for (; output < shape->rank - 1; output++) {
        int64_t rows = axes_volume(shape->dims, ALL_AXES(output + 1)),
                *even = HOST_SCRATCH(hosting, int64_t, rows + 1);
        for (int64_t row = 0; even && row <= rows; row++) even[row] = row * shape->dims[output + 1];
        if (!even || !host_put_list(hosting, output, hosting->inputs[0]->dtype, even, rows + 1)) return false;
    }
    for (int depth = 0; depth < rank; depth++)
        if (!pick_rows(hosting, output++, x.splits[depth], &picks, &count)) return false;
    return host_pick(hosting, output, hosting->inputs[rank], 0, picks, count);
}

bool tf_check_ragged_gather(Checking *checking) {
    const ModelNode *node = checking->node;
    const PartialType *values = input_type(checking, node->input_count - 2);
    infer_outputs(checking, "01");
    node->types[node->output_count - 1] =
        (PartialType){.dtype = values->dtype, .shape = unknown_dims(values->shape.rank)};
    return true;
}
