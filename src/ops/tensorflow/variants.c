/* Operators on variants: lists and optionals in gradients, and the ragged tensors that tf.map_fn takes apart.
 * A ragged tensor is a sequence of its splits and then its values, and a list of them a sequence of those. */
#include "graph/scalar_meaning.h"
#include "ops/host/sequences.h"
#include "ops/tensorflow/features/features.h"
#include "ops/tensorflow/on_host.h"

static Sequence *new_like(Hosting *hosting, Value *value, const Sequence *like, int64_t count) {
    Sequence *sequence =
        sequence_new(hosting->pool, value, count) ? sequence_resize(hosting->pool, value, count) : NULL;
    if (sequence) *sequence = (Sequence){like->dtype, like->shape, like->depth, count};
    return sequence;
}

/* Gradients. They recurse no deeper than lists may lie within each other. */

static bool is_absent(const Value *value) {
    return !value->tensor.dtype || value->tensor.dtype == FUSEL_NOTHING;
}

static bool set_zeros(Hosting *hosting, Value *zeros, const Value *like) {
    if (value_is_tensor(like)) {
        void *elements = value_allocate(hosting->pool, zeros, like->tensor.dtype, &like->tensor.shape);
        return elements && memset(elements, 0, (size_t)tensor_bytes(&like->tensor));
    }
    if (is_absent(like)) {
        value_share(zeros, like);
        return true;
    }
    Sequence *list = new_like(hosting, zeros, value_sequence(like), value_sequence(like)->count);
    for (int64_t i = 0; list && i < list->count; i++)
        if (!set_zeros(hosting, &list->items[i], &value_sequence(like)->items[i])) return false;
    return list != NULL;
}

bool tf_zeros_like_variant(Hosting *hosting) {
    return set_zeros(hosting, hosting->outputs[0], hosting->operands[0]);
}

static bool add_tensors(Hosting *hosting, Value *sum, const Tensor *a, const Tensor *b) {
    DType dtype = a->dtype, wide = dtype_info[dtype].computed_as;
    void *to = value_allocate(hosting->pool, sum, dtype, &a->shape);
    int64_t count = to ? tensor_count(a) : 0;
    for (int64_t i = 0; dtype == FUSEL_FLOAT32 && i < count; i++)
        ((float *)to)[i] = ((const float *)a->data)[i] + ((const float *)b->data)[i];
    for (int64_t i = 0; dtype != FUSEL_FLOAT32 && i < count; i++) {
        Scalar pair[] = {scalar_cast(scalar_load(dtype, a->data, i), dtype, wide),
                         scalar_cast(scalar_load(dtype, b->data, i), dtype, wide)};
        scalar_store(dtype, to, i,
                     scalar_cast(prim_apply(PRIM_ADD, wide, wide, pair, &(bool){false}), wide, dtype));
    }
    return to != NULL;
}

/* What is absent counts as zeros. */
static bool set_sum(Hosting *hosting, Value *sum, const Value *a, const Value *b) {
    if (is_absent(a) || is_absent(b)) {
        value_share(sum, is_absent(a) ? b : a);
        return true;
    }
    if (a->tensor.dtype != b->tensor.dtype || !shape_equal(&a->tensor.shape, &b->tensor.shape) ||
        (value_is_tensor(a) ? !dtype_is(a->tensor.dtype, KIND_NUMBER)
                            : value_sequence(a)->count != value_sequence(b)->count))
        return host_fail(hosting, "cannot add %s and %s that differ in size or are no numbers",
                         value_kind_name(a), value_kind_name(b));
    if (value_is_tensor(a)) return add_tensors(hosting, sum, &a->tensor, &b->tensor);
    const Sequence *left = value_sequence(a), *right = value_sequence(b);
    Sequence *list = new_like(hosting, sum, left->depth >= right->depth ? left : right, left->count);
    for (int64_t i = 0; list && i < list->count; i++)
        if (!set_sum(hosting, &list->items[i], &left->items[i], &right->items[i])) return false;
    return list != NULL;
}

bool tf_add_variants(Hosting *hosting) {
    Value *total = hosting->outputs[0];
    ignore_attribute(hosting, "N");
    host_take(hosting, 0, total);
    for (int i = 1; context_ok(hosting->cx) && i < hosting->input_count; i++) {
        Value sum = {0};
        set_sum(hosting, &sum, total, hosting->operands[i]);
        value_drop(hosting->pool, total);
        value_move(total, &sum);
    }
    return context_ok(hosting->cx);
}

bool tf_check_variant(Checking *checking) {
    checking->node->types[0].is_sequence = input_type(checking, 0)->is_sequence;
    checking->node->types[0].is_optional = !input_type(checking, 0)->is_sequence;
    return true;
}

/* Ragged tensors */

enum { DEPTH_OF_ONE = 1, DEPTH_OF_MANY };

static const Sequence ragged_kinds[] = {
    [DEPTH_OF_ONE] = {.shape.rank = FUSEL_UNKNOWN, .depth = DEPTH_OF_ONE},
    [DEPTH_OF_MANY] = {.shape.rank = FUSEL_UNKNOWN, .depth = DEPTH_OF_MANY}};

/* The tensor that has the rows from `first` to before `end` of the splits from `level` on. */
static bool cut_ragged(Hosting *hosting, Value *part, const int64_t *const *splits, int level, int64_t first,
                       int64_t end) {
    int rank = hosting->input_count - 1;
    Sequence *parts = new_like(hosting, part, &ragged_kinds[DEPTH_OF_ONE], rank - level + 1);
    for (int k = level; parts && k < rank; first = splits[k][first], end = splits[k][end], k++) {
        int64_t *own =
            value_allocate(hosting->pool, &parts->items[k - level], FUSEL_INT64, LIST_OF(end - first + 1));
        if (!own) return false;
        for (int64_t row = first; row <= end; row++) own[row - first] = splits[k][row] - splits[k][first];
    }
    return parts &&
           host_cut(hosting, hosting->operands[rank], 0, first, end - first, &parts->items[rank - level]);
}

bool tf_ragged_to_variant(Hosting *hosting) {
    int rank = hosting->input_count - 1;
    bool batched = attribute_int(hosting, "batched_input", false);
    const Shape *values = &hosting->inputs[rank]->shape;
    const int64_t *splits[MAX_RANK];
    if (attribute_int(hosting, "RAGGED_RANK", rank) != rank || rank >= MAX_RANK || rank < batched ||
        !values->rank)
        return host_fail(hosting, "cannot take values of shape %s with %d ragged axes",
                         shape_text(values).text, rank);
    int64_t rows = values->dims[0];
    for (int level = rank - 1; level >= 0; level--)
        if (!(splits[level] = read_splits(hosting, level, rows, &rows))) return false;
    if (!batched) return cut_ragged(hosting, hosting->outputs[0], splits, 0, 0, rows);
    Sequence *list = new_like(hosting, hosting->outputs[0], &ragged_kinds[DEPTH_OF_MANY], rows);
    for (int64_t row = 0; list && row < rows; row++)
        if (!cut_ragged(hosting, &list->items[row], splits, 1, splits[0][row], splits[0][row + 1]))
            return false;
    return list != NULL;
}

static bool is_ragged(const Value *value, int rank, DType dtype) {
    const Sequence *parts = value->tensor.dtype == FUSEL_SEQUENCE ? value_sequence(value) : NULL;
    for (int k = 0; parts && parts->count == rank + 1 && k <= rank; k++) {
        const Tensor *part = &parts->items[k].tensor;
        if (k == rank) return part->dtype == dtype && part->shape.rank > 0;
        if (part->dtype != FUSEL_INT64 || part->shape.rank != 1 || !part->shape.dims[0]) break;
    }
    return false;
}

/* Their splits at this level, one after another; at level -1, the splits that tell them apart. */
static bool join_splits(Hosting *hosting, int output, const Value *items, int64_t count, int level,
                        int rank) {
    int64_t rows = level < 0 ? count : 0, at = 0;
    for (int64_t i = 0; level >= 0 && i < count; i++)
        rows += value_sequence(&items[i])->items[level].tensor.shape.dims[0] - 1;
    uint64_t *joined = HOST_SCRATCH(hosting, uint64_t, rows + 1);
    if (!joined) return false;
    joined[0] = 0;
    for (int64_t i = 0; i < count; i++) {
        const Tensor *own = &value_sequence(&items[i])->items[MAX(level, 0)].tensor;
        uint64_t start = joined[at];
        if (level < 0) joined[++at] = start + (uint64_t)(own->shape.dims[0] - (rank > 0));
        for (int64_t row = 1; level >= 0 && row < own->shape.dims[0]; row++)
            joined[++at] = start + ((const uint64_t *)own->data)[row];
    }
    return host_put_list(hosting, output, hosting->node->types[output].dtype, (const int64_t *)joined,
                         rows + 1);
}

bool tf_ragged_from_variant(Hosting *hosting) {
    const Sequence *given = host_sequence(hosting, 0);
    if (!given) return false;
    int last = hosting->output_count - 1, many = given->depth == DEPTH_OF_MANY || !given->count,
        rank = last - many;
    int64_t count = many ? given->count : 1, declared = attribute_int(hosting, "input_ragged_rank", -1);
    const Value *items = many ? given->items : hosting->operands[0];
    DType dtype = hosting->node->types[last].dtype;
    Value *values = HOST_SCRATCH(hosting, Value, count);
    if (rank < 0 || (declared >= 0 && declared != rank))
        return host_fail(hosting, "its ragged ranks do not suit its input");
    for (int64_t i = 0; values && i < count; i++) {
        if (!is_ragged(&items[i], rank, dtype))
            return host_fail(hosting, "its input holds no such ragged tensors");
        values[i] = value_sequence(&items[i])->items[rank];
    }
    for (int output = 0; values && output < last; output++)
        if (!join_splits(hosting, output, items, count, output - many, rank)) return false;
    return values && (count ? host_join(hosting, last, values, count, 0, false)
                            : host_output(hosting, last, dtype, LIST_OF(0)) != NULL);
}

bool tf_check_ragged_to_variant(Checking *checking) {
    checking->node->types[0].is_sequence = true;
    return true;
}

bool tf_check_ragged_from_variant(Checking *checking) {
    int last = checking->node->output_count - 1;
    if (attribute_int(checking, "output_ragged_rank", -1) != last)
        return check_fail(checking, "its output_ragged_rank is not valid");
    for (int i = 0; i < last; i++)
        checking->node->types[i] = (PartialType){.dtype = attribute_dtype(checking, "Tsplits", FUSEL_INT64),
                                                 .shape = unknown_dims(1)};
    checking->node->types[last].dtype = attribute_dtype(checking, "Tvalues", FUSEL_NO_DTYPE);
    return true;
}

/* Only a list of ragged tensors has an axis. */
bool tf_shape_of_variants(Hosting *hosting) {
    const Sequence *list = host_sequence(hosting, 0);
    return list && host_put_list(hosting, 0, attribute_dtype(hosting, "out_type", FUSEL_INT32), &list->count,
                                 list->depth == DEPTH_OF_MANY || !list->count);
}
