/* Hash buckets, and the crosses of several features. */
#include <inttypes.h>

#include "ops/tensorflow/features/features.h"
#include "ops/text/hashes.h"
#include "ops/text/strings.h"

bool tf_hash_bucket(Hosting *hosting) {
    int how = hosting->node->op->variant;
    int64_t buckets = attribute_int(hosting, "num_buckets", 0), count = tensor_count(hosting->inputs[0]);
    Ints key = how == HASH_STRONG ? attribute_ints(hosting, "key") : (Ints){.count = 2};
    if (buckets < 1 || key.count != 2) return host_fail(hosting, "its num_buckets or its key is not valid");
    const StringHandle *strings = host_strings(hosting, 0);
    uint64_t *ids = strings ? host_output(hosting, 0, FUSEL_INT64, &hosting->inputs[0]->shape) : NULL;
    for (int64_t i = 0; ids && i < count; i++) {
        Bytes string = string_of(strings[i]);
        uint64_t hash = how == HASH_FAST  ? fingerprint(string)
                        : how == HASH_OLD ? murmur_hash(string)
                                          : keyed_hash((const uint64_t *)key.items, string);
        ids[i] = hash % (uint64_t)buckets;
    }
    return ids != NULL;
}

bool tf_check_fingerprint(Checking *checking) {
    checking->node->types[0] = (PartialType){FUSEL_UINT8, .shape = {2, {FUSEL_UNKNOWN, sizeof(uint64_t)}}};
    return true;
}

/* One for each row. A row of several strings is the list of their own fingerprints. */
bool tf_fingerprint(Hosting *hosting) {
    const Tensor *x = hosting->inputs[0];
    Bytes method;
    if (!host_string(hosting, 1, &method)) return false;
    if (!bytes_are(method, "farmhash64") || !x->shape.rank)
        return host_fail(hosting, "its method must be farmhash64, and its data must have rows");
    int64_t rows = x->shape.dims[0], count = tensor_count(x);
    size_t row_bytes = (size_t)(row_length(&x->shape) * dtype_size(x->dtype));
    uint64_t *hashes = host_output(hosting, 0, FUSEL_UINT8, MATRIX_OF(rows, sizeof(uint64_t)));
    const void *data = x->data;
    if (hashes && x->dtype == FUSEL_STRING) {
        uint64_t *each = count == rows ? hashes : HOST_SCRATCH(hosting, uint64_t, count);
        for (int64_t i = 0; each && i < count; i++) each[i] = fingerprint(string_at(x->data, i));
        if (!each || count == rows) return each != NULL;
        data = each;
    }
    for (int64_t row = 0; hashes && row < rows; row++)
        hashes[row] = fingerprint((Bytes){row_bytes ? (const char *)data + row * row_bytes : "", row_bytes});
    return hashes != NULL;
}

/* Crosses */

/* A feature whose rows are lists of int64 or of strings. */
typedef struct Column {
    const Tensor *values;
    const int64_t *splits;
    bool is_dense;
    uint64_t *hashes; /* of its values */
} Column;

typedef struct Crosser {
    Hosting *hosting;
    Column *columns;
    int count;
    int64_t rows; /* negative until a column has told */
    bool hashed;
    Bytes separator;
    int64_t buckets;
    /* The newer operator starts from the first hash, and not from a seed. */
    bool has_seed;
    uint64_t seed;
    const uint64_t *salt; /* for the strong hash, or NULL */
} Crosser;

static bool add_column(Crosser *crosser, int values, const int64_t *splits, int64_t rows, bool is_dense) {
    Hosting *hosting = crosser->hosting;
    const Tensor *tensor = hosting->inputs[values];
    if (!splits) return false;
    if (tensor->dtype != FUSEL_STRING && tensor->dtype != FUSEL_INT64)
        return host_fail(hosting, "cannot cross %s", dtype_name(tensor->dtype));
    if (crosser->rows >= 0 && crosser->rows != rows)
        return host_fail(hosting, "one feature has %" PRId64 " rows, and another %" PRId64, crosser->rows,
                         rows);
    crosser->rows = rows;
    crosser->columns[crosser->count++] = (Column){tensor, splits, is_dense, NULL};
    return true;
}

static bool add_sparse(Crosser *crosser, int indices, int values, int shape) {
    Hosting *hosting = crosser->hosting;
    SparseTensor x;
    if (!read_sparse(hosting, indices, values, shape, &x)) return false;
    if (x.shape.rank != 2 || x.shape.dims[0] >= MAX_ELEMENTS)
        return host_fail(hosting, "cannot cross a feature of shape %s", shape_text(&x.shape).text);
    int64_t rows = x.shape.dims[0], at = 0, *splits = HOST_SCRATCH(hosting, int64_t, rows + 1);
    for (int64_t row = 0; splits && row <= rows; row++)
        for (splits[row] = at; row < rows && at < x.count && x.indices[2 * at] == row;) at++;
    if (at < x.count)
        return host_fail(hosting, "the rows in input %d are out of order or out of range", indices);
    return add_column(crosser, values, splits, rows, false);
}

static bool add_dense(Crosser *crosser, int input) {
    const int64_t *dims = crosser->hosting->inputs[input]->shape.dims;
    int64_t *splits = host_expect_rank(crosser->hosting, input, 2)
                          ? HOST_SCRATCH(crosser->hosting, int64_t, dims[0] + 1)
                          : NULL;
    for (int64_t row = 0; splits && row <= dims[0]; row++) splits[row] = row * dims[1];
    return add_column(crosser, input, splits, dims[0], true);
}

static uint64_t hash_value(const Crosser *crosser, const Column *column, int64_t i) {
    bool is_number = column->values->dtype == FUSEL_INT64;
    const int64_t *number = (const int64_t *)column->values->data + i;
    if (is_number && (crosser->has_seed || column->is_dense)) return (uint64_t)*number;
    /* TensorFlow hashes only a number's lower half. */
    Bytes bytes = is_number ? (Bytes){(const char *)number, 4} : string_at(column->values->data, i);
    return crosser->salt ? keyed_hash(crosser->salt, bytes) : fingerprint(bytes);
}

static bool hash_columns(const Crosser *crosser) {
    for (Column *column = crosser->columns; column < crosser->columns + crosser->count; column++) {
        int64_t count = tensor_count(column->values);
        if (crosser->salt && column->is_dense && column->values->dtype == FUSEL_INT64)
            return host_fail(crosser->hosting, "the strong hash of dense integers is not defined");
        if (!(column->hashes = HOST_SCRATCH(crosser->hosting, uint64_t, count))) return false;
        for (int64_t i = 0; i < count; i++) column->hashes[i] = hash_value(crosser, column, i);
    }
    return true;
}

static int64_t hash_choice(const Crosser *crosser, const int64_t *chosen) {
    uint64_t hash = crosser->seed;
    for (int k = 0; k < crosser->count; k++) {
        uint64_t own = crosser->columns[k].hashes[chosen[k]];
        hash = k || crosser->has_seed ? fingerprint_join(hash, own) : own;
    }
    return (int64_t)(hash % (uint64_t)(crosser->buckets > 0 ? crosser->buckets : INT64_MAX));
}

static void join_choice(const Crosser *crosser, const int64_t *chosen, Text *text) {
    for (int k = 0; k < crosser->count; k++) {
        const Tensor *values = crosser->columns[k].values;
        if (k) text_append(text, crosser->separator.data, crosser->separator.size);
        if (values->dtype == FUSEL_INT64)
            text_print(text, "%" PRId64, ((const int64_t *)values->data)[chosen[k]]);
        else
            text_append(text, string_at(values->data, chosen[k]).data,
                        string_at(values->data, chosen[k]).size);
    }
}

/* Every choice of one value from each column, the last column changing fastest. Gives their rows' splits. */
static const int64_t *put_crosses(const Crosser *crosser, int output) {
    Hosting *hosting = crosser->hosting;
    const Column *columns = crosser->columns;
    int64_t *splits = HOST_SCRATCH(hosting, int64_t, crosser->rows + 1),
            *chosen = HOST_SCRATCH(hosting, int64_t, crosser->count);
    if (!splits || !chosen || (crosser->hashed && !hash_columns(crosser))) return NULL;
    splits[0] = 0;
    for (int64_t row = 0; row < crosser->rows; row++) {
        __int128 count = 1;
        for (int k = 0; k < crosser->count; k++)
            count = MIN(count * (columns[k].splits[row + 1] - columns[k].splits[row]), MAX_ELEMENTS);
        splits[row + 1] = MIN(splits[row] + (int64_t)count, MAX_ELEMENTS);
    }
    void *to = host_output(hosting, output, crosser->hashed ? FUSEL_INT64 : FUSEL_STRING,
                           LIST_OF(splits[crosser->rows]));
    Text text = {.cx = hosting->cx};
    for (int64_t row = 0; to && row < crosser->rows; row++) {
        for (int k = 0; k < crosser->count; k++) chosen[k] = columns[k].splits[row];
        for (int64_t i = splits[row]; i < splits[row + 1]; i++) {
            if (crosser->hashed) {
                ((int64_t *)to)[i] = hash_choice(crosser, chosen);
            } else {
                join_choice(crosser, chosen, &text);
                if (!take_string(&text, (StringHandle *)to + i)) return NULL;
            }
            for (int k = crosser->count - 1; k >= 0 && ++chosen[k] == columns[k].splits[row + 1]; k--)
                chosen[k] = columns[k].splits[row];
        }
    }
    return to ? splits : NULL;
}

static Crosser crosser_from_attributes(Hosting *hosting) {
    ignore_attribute(hosting, "internal_type");
    return (Crosser){.hosting = hosting,
                     .columns = HOST_SCRATCH(hosting, Column, hosting->input_count),
                     .rows = -1,
                     .hashed = attribute_int(hosting, "hashed_output", false),
                     .separator = {"_X_", 3},
                     .buckets = attribute_int(hosting, "num_buckets", 0),
                     .has_seed = true,
                     .seed = (uint64_t)attribute_int(hosting, "hash_key", 0)};
}

/* The newer operators have these as their last inputs. Gives the number of those before, or -1. */
static int read_settings(Crosser *crosser) {
    Hosting *hosting = crosser->hosting;
    int count = hosting->input_count;
    int64_t strong = false;
    if (hosting->node->op->variant == CROSS_V1) return count;
    if (hosting->node->op->variant == CROSS_JOINED)
        return host_string(hosting, count - 1, &crosser->separator) ? count - 1 : -1;
    if (!host_int(hosting, count - 3, &crosser->buckets) || !host_int(hosting, count - 2, &strong) ||
        !host_expect_like(hosting, count - 1, FUSEL_INT64, LIST_OF(2)))
        return -1;
    crosser->hashed = true;
    crosser->has_seed = false;
    crosser->salt = strong ? hosting->inputs[count - 1]->data : NULL;
    return count - 3;
}

bool tf_sparse_cross(Hosting *hosting) {
    Crosser crosser = crosser_from_attributes(hosting);
    int end = read_settings(&crosser), sparse = (int)CLAMP(attribute_int(hosting, "N", 0), -1, end);
    if (!crosser.columns || end < 1 || sparse < 0 || 3 * sparse > end)
        return host_fail(hosting, "attribute 'N' does not suit its inputs");
    for (int i = 0; i < sparse; i++)
        if (!add_sparse(&crosser, i, sparse + i, 2 * sparse + i)) return false;
    for (int i = 3 * sparse; i < end; i++)
        if (!add_dense(&crosser, i)) return false;
    const int64_t *splits = put_crosses(&crosser, 1);
    int64_t *index = splits ? host_output(hosting, 0, FUSEL_INT64, MATRIX_OF(splits[crosser.rows], 2)) : NULL,
            longest = 0;
    for (int64_t row = 0; index && row < crosser.rows; row++) {
        longest = MAX(longest, splits[row + 1] - splits[row]);
        for (int64_t k = 0; k < splits[row + 1] - splits[row]; k++) {
            *index++ = row;
            *index++ = k;
        }
    }
    return index && host_put_list(hosting, 2, FUSEL_INT64, (int64_t[]){crosser.rows, longest}, 2);
}

bool tf_ragged_cross(Hosting *hosting) {
    Crosser crosser = crosser_from_attributes(hosting);
    const char *order = attribute_string(hosting, "input_order", "");
    int ragged = 0, sparse = 0, count = (int)strnlen(order, (size_t)hosting->input_count + 1);
    for (int i = 0; i < count; i++) {
        ragged += order[i] == 'R';
        sparse += order[i] == 'S';
    }
    if (!crosser.columns || count + ragged + 2 * sparse != hosting->input_count ||
        attribute_int(hosting, "Nsparse", sparse) != sparse)
        return host_fail(hosting, "its input_order does not suit its inputs");
    bool ok = true;
    for (int r = 0, s = 2 * ragged, d = s + 3 * sparse; ok && *order;
         r += *order == 'R', s += *order++ == 'S') {
        int64_t rows = 0;
        const int64_t *splits =
            *order == 'R' ? read_splits(hosting, ragged + r, tensor_count(hosting->inputs[r]), &rows) : NULL;
        ok = *order == 'R'   ? add_column(&crosser, r, splits, rows, false)
             : *order == 'S' ? add_sparse(&crosser, s, s + sparse, s + 2 * sparse)
                             : add_dense(&crosser, d++);
    }
    const int64_t *splits = ok ? put_crosses(&crosser, 0) : NULL;
    return splits && host_put_list(hosting, 1, attribute_dtype(hosting, "out_row_splits_type", FUSEL_INT64),
                                   splits, crosser.rows + 1);
}

bool tf_check_cross(Checking *checking) {
    static const char *const restated[] = {"sparse_types",       "dense_types",         "out_type",
                                           "out_values_type",    "ragged_values_types", "ragged_splits_types",
                                           "sparse_values_types"};
    for (int i = 0; i < COUNT_OF(restated); i++) ignore_attribute(checking, restated[i]);
    bool hashed = attribute_int(checking, "hashed_output", checking->node->op->variant == CROSS_HASHED);
    if (checking->node->op->run == tf_sparse_cross)
        return infer_outputs(checking, hashed ? "l2 l1" : "l2 s1 l1");
    infer_outputs(checking, hashed ? "l1" : "s1");
    checking->node->types[1].dtype = attribute_dtype(checking, "out_row_splits_type", FUSEL_INT64);
    return true;
}
