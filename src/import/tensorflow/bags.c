#include "import/tensorflow/bags.h"

#include "base/numbers.h"
#include "import/tensorflow/hoisting.h"
#include "import/tensorflow/links.h"

static bool is_same(Port a, Port b) {
    return a.node && a.node == b.node && a.index == b.index;
}

/* Whether an input is a constant of these integers. A count of 0 stands for a scalar. */
static bool holds(const ModelNode *node, int input, int count, const int64_t *values) {
    const ModelNode *source = tf_operand(node, input).node;
    const Attribute *value = tf_is_op(source, OP_CONSTANT) ? model_attribute(source, "value") : NULL;
    const Tensor *tensor = value && value->kind == ATTRIBUTE_TENSOR ? value->tensor : NULL;
    if (!tensor || !shape_equal(&tensor->shape, &(Shape){count > 0, {count}}) ||
        !dtype_is(tensor->dtype, KIND_SIGNED))
        return false;
    for (int i = 0; i < MAX(count, 1); i++) {
        Scalar element = scalar_load(tensor->dtype, tensor->data, value->splat ? 0 : i);
        if ((tensor->dtype == FUSEL_INT32 ? element.as_INT32 : element.as_INT64) != values[i]) return false;
    }
    return true;
}

static bool has_int(const ModelNode *node, const char *name, int64_t value) {
    const Attribute *attribute = model_attribute(node, name);
    return attribute && attribute->kind == ATTRIBUTE_INTS && attribute->count == 1 &&
           attribute->ints[0] == value;
}

static ModelNode *gather_of_rows(const ModelNode *node, int input) {
    ModelNode *gather = tf_maker(node, input, "GatherV2", 3, 0);
    if (gather) return holds(gather, 2, 0, (int64_t[]){0}) ? gather : NULL;
    return tf_maker(node, input, "ResourceGather", 2, 0) ?: tf_maker(node, input, "Gather", 2, 0);
}

/* reduction(gather(table, unique(ids).y), unique(ids).idx, segments) */
typedef struct Lookup {
    const ModelNode *reduction;
    ModelNode *gather, *unique;
} Lookup;

static bool find_lookup(const ModelNode *node, Lookup *lookup) {
    static const char *const reductions[] = {"SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN"};
    bool reduces = false;
    for (int i = 0; i < COUNT_OF(reductions); i++) reduces |= tf_is_plain(node, reductions[i], 3);
    if (!reduces) return false;
    *lookup = (Lookup){node, gather_of_rows(node, 0), tf_maker(node, 1, "Unique", 1, 1)};
    return lookup->gather && lookup->gather->within == node->within &&
           is_same(tf_operand(lookup->gather, 1), (Port){lookup->unique, 0});
}

/* The SparseFillEmptyRows whose values are the ids, and whose first column of indices is the segments. */
static ModelNode *find_filling(const Lookup *lookup) {
    ModelNode *fill = tf_maker(lookup->unique, 0, "SparseFillEmptyRows", 4, 1);
    const ModelNode *cast = tf_maker(lookup->reduction, 2, "Cast", 1, 0);
    const Attribute *dtype = cast ? model_attribute(cast, "DstT") : NULL;
    bool narrows =
        dtype && dtype->kind == ATTRIBUTE_DTYPES && dtype->count == 1 && dtype->dtypes[0] == FUSEL_INT32;
    const ModelNode *column = narrows ? tf_maker(cast, 0, "StridedSlice", 4, 0)
                                      : tf_maker(lookup->reduction, 2, "StridedSlice", 4, 0);
    return is_same(tf_operand(column, 0), (Port){fill, 0}) && holds(column, 1, 2, (int64_t[]){0, 0}) &&
                   holds(column, 2, 2, (int64_t[]){0, 1}) && holds(column, 3, 2, (int64_t[]){1, 1}) &&
                   has_int(column, "begin_mask", 1) && has_int(column, "end_mask", 1) &&
                   has_int(column, "shrink_axis_mask", 2)
               ? fill
               : NULL;
}

/* Whether the indices and values are what is left of others, where those values are not negative. */
static bool find_pruning(const ModelNode *fill, Port *indices, Port *values) {
    const ModelNode *of_indices = gather_of_rows(fill, 0), *of_values = gather_of_rows(fill, 1);
    const ModelNode *flat = tf_maker(of_values, 1, "Reshape", 2, 0);
    const ModelNode *test = tf_maker(tf_maker(flat, 0, "Where", 1, 0), 0, "GreaterEqual", 2, 0);
    if (!is_same(tf_operand(of_indices, 1), tf_operand(of_values, 1)) ||
        !is_same(tf_operand(test, 0), tf_operand(of_values, 0)) || !holds(flat, 1, 1, (int64_t[]){-1}) ||
        !holds(test, 1, 0, (int64_t[]){0}))
        return false;
    *indices = of_indices->inputs[0];
    *values = of_values->inputs[0];
    return true;
}

/* select(tile(reshape(empty, [-1, 1]), [1, shape(bags)[1]]), zeros_like(bags), bags) */
static bool zeros_empty_rows(const ModelNode *node, const ModelNode *fill) {
    Port bags = tf_operand(node, 2);
    const ModelNode *tile = tf_maker(node, 0, "Tile", 2, 0), *column = tf_maker(tile, 0, "Reshape", 2, 0);
    const ModelNode *multiples = tile ? tf_operand(tile, 1).node : NULL;
    if (!tf_is_op(multiples, "Pack") || multiples->input_count != 2 ||
        !holds(multiples, 0, 0, (int64_t[]){1}))
        return false;
    const ModelNode *width = tf_maker(multiples, 1, "StridedSlice", 4, 0);
    return is_same(tf_operand(column, 0), (Port){(ModelNode *)fill, 2}) &&
           holds(column, 1, 2, (int64_t[]){-1, 1}) &&
           is_same(tf_operand(tf_maker(node, 1, "ZerosLike", 1, 0), 0), bags) &&
           is_same(tf_operand(tf_maker(width, 0, "Shape", 1, 0), 0), bags) &&
           holds(width, 1, 1, (int64_t[]){1}) && has_int(width, "shrink_axis_mask", 1);
}

static bool add_shortcut(Model *model, ModelNode *node, const Lookup *lookup, ModelNode *fused) {
    const ModelNode *table = tf_origin_of(lookup->gather, 0).node;
    if (!fused || !table) return fused != NULL;
    bool may_change = tf_is_op(lookup->gather, "ResourceGather") || tf_may_be_variable(table);
    node->shortcut = lookup->gather->shortcut = context_copy(
        model->cx, &(Shortcut){node, fused, .constant = may_change ? table : NULL}, 1, sizeof(Shortcut));
    return node->shortcut != NULL;
}

static ModelNode *add_bags(Model *model, const ModelNode *like, const Lookup *lookup, const ModelNode *fill) {
    static const int64_t truths[] = {false, true};
    Port inputs[] = {lookup->gather->inputs[0], fill->inputs[0], fill->inputs[1], fill->inputs[2],
                     fill->inputs[3]};
    bool prunes = find_pruning(fill, &inputs[1], &inputs[2]);
    Attribute attributes[] = {{"reduction", ATTRIBUTE_STRINGS, 1, .strings = &lookup->reduction->origin.op},
                              {"prunes", ATTRIBUTE_INTS, 1, .ints = &truths[prunes]},
                              {"zeros", ATTRIBUTE_INTS, 1, .ints = &truths[like != lookup->reduction]}};
    ModelNode *bags =
        model_add_helper(model, like, like->within, OP_EMBEDDING_BAGS, inputs, COUNT_OF(inputs));
    if (!bags) return NULL;
    bags->attributes = context_copy(model->cx, attributes, COUNT_OF(attributes), sizeof *attributes);
    bags->attribute_count = COUNT_OF(attributes);
    return bags->attributes ? bags : NULL;
}

static bool is_float(const ModelNode *node, int input, float number) {
    const ModelNode *source = tf_operand(node, input).node;
    const Attribute *value = tf_is_op(source, OP_CONSTANT) ? model_attribute(source, "value") : NULL;
    const Tensor *tensor = value && value->kind == ATTRIBUTE_TENSOR ? value->tensor : NULL;
    return tensor && tensor->dtype == FUSEL_FLOAT32 && !tensor->shape.rank &&
           *(const float *)tensor->data == number;
}

/* sum(one_hot(sparse_to_dense(...), depth, 1.0, 0.0), [-2]) */
static bool consider_counting(Model *model, ModelNode *sum) {
    const ModelNode *hot = tf_maker(sum, 0, "OneHot", 4, 0);
    if (!tf_is_op(tf_operand(hot, 0).node, "SparseToDense") || hot->within != sum->within ||
        (model_attribute(hot, "axis") && !has_int(hot, "axis", -1)) || !is_float(hot, 2, 1) ||
        !is_float(hot, 3, 0) || !(holds(sum, 1, 1, (int64_t[]){-2}) || holds(sum, 1, 0, (int64_t[]){-2})))
        return true;
    ModelNode *counts = model_add_helper(model, sum, sum->within, OP_COUNT_IDS, hot->inputs, 3);
    sum->shortcut = context_copy(model->cx, &(Shortcut){sum, .to = counts}, 1, sizeof(Shortcut));
    return counts && sum->shortcut;
}

static bool consider(Model *model, ModelNode *node) {
    if (tf_is_plain(node, "MatMul", 2)) return tf_hoist_product(model, node);
    if (tf_is_plain(node, "Sum", 2)) return consider_counting(model, node);
    bool selects = tf_is_plain(node, "Select", 3) || tf_is_plain(node, "SelectV2", 3);
    Lookup lookup;
    if (!find_lookup(selects ? tf_operand(node, 2).node : node, &lookup) ||
        lookup.reduction->within != node->within)
        return true;
    const ModelNode *fill = find_filling(&lookup);
    if (selects && !(fill && zeros_empty_rows(node, fill))) return true;
    if (fill) return add_shortcut(model, node, &lookup, add_bags(model, node, &lookup, fill));
    Port inputs[] = {lookup.gather->inputs[0], lookup.unique->inputs[0], node->inputs[2]};
    return add_shortcut(
        model, node, &lookup,
        model_add_helper(model, node, node->within, node->origin.op, inputs, COUNT_OF(inputs)));
}

bool tf_add_shortcuts(Model *model) {
    for (int i = 0, count = model->nodes.count; i < count; i++)
        if (!consider(model, model->nodes.items[i])) return false;
    return true;
}
