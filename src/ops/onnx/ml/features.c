/* Preparing features. They lie along the last axis. */
#include <inttypes.h>
#include <math.h>

#include "ops/onnx/ml/ml.h"

Node *ml_binarizer(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    return op_cast_like(
        graph,
        op_scalar_with(graph, PRIM_LESS, attribute_float(lowering, "threshold", 0), onnx_real(graph, x)), x);
}

/* A list with one value, or one for each feature, in x's dtype. */
static Node *per_feature(Lowering *lowering, Tensor list, const Node *x) {
    if (!x || !REQUIRE(lowering, dtype_is(list.dtype, KIND_NUMBER), "it lacks a list of numbers"))
        return NULL;
    if (ml_length(&list) == 1) list.shape.rank = 0;
    Node *values = op_cast_like(lowering->graph, graph_weight(lowering->graph, &list), x);
    return onnx_require_fits(lowering, values, &x->shape) ? values : NULL;
}

Node *ml_scaler(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    Tensor offset = ML_LIST(lowering, "offset"), scale = ML_LIST(lowering, "scale");
    if (x->dtype != FUSEL_FLOAT64) x = graph_cast(graph, x, FUSEL_FLOAT32);
    if (offset.dtype) x = op_sub(graph, x, per_feature(lowering, offset, x));
    if (scale.dtype) x = op_mul(graph, x, per_feature(lowering, scale, x));
    return graph_cast(graph, x, FUSEL_FLOAT32);
}

Node *ml_normalizer(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = graph_cast(graph, lowering->inputs[0], FUSEL_FLOAT32);
    int order = ONNX_CHOICE(lowering, "norm", "MAX", "L1", "L2");
    if (order < 0 || !x || !onnx_require_rank(lowering, 0, 1, 2)) return NULL;
    AxisSet features = AXIS(x->shape.rank - 1);
    Node *divisor = order == 0 ? graph_reduce(graph, PRIM_MAX, x, features, true)
                               : op_norm(graph, x, features, true, order);
    return graph_select(graph, op_with_scalar(graph, PRIM_EQUAL, divisor, 0), x, op_div(graph, x, divisor));
}

Node *ml_imputer(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0],
         *replaced = graph_int(graph, x->dtype, attribute_int(lowering, "replaced_value_int64", 0));
    double real = attribute_float(lowering, "replaced_value_float", 0);
    bool floats = dtype_is(x->dtype, KIND_FLOAT);
    if (floats) replaced = op_constant_like(graph, x, real);
    Node *missing = floats && isnan(real) ? op_activate(graph, ACTIVATION_IS_NAN, x, 0, 0)
                                          : graph_binary(graph, PRIM_EQUAL, x, replaced);
    return graph_select(
        graph, missing,
        per_feature(lowering, ML_LIST(lowering, "imputed_value_floats", "imputed_value_int64s"), x), x);
}

static Node *as_rows(Graph *graph, Node *x) {
    return x->shape.rank == 1 ? op_expand(graph, x, AXIS(0)) : x;
}

Node *ml_array_feature_extractor(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = as_rows(graph, lowering->inputs[0]), *indices = lowering->inputs[1];
    if (!x || !onnx_require_rank(lowering, 0, 1, MAX_RANK)) return NULL;
    return op_gather(graph, x, op_flatten(graph, indices, 0, indices->shape.rank), x->shape.rank - 1, 0,
                     false);
}

/* Each input is cut or filled to its stated width. */
Node *ml_feature_vectorizer(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Ints widths = attribute_ints(lowering, "inputdimensions");
    Node **parts = NEW_ARRAY(lowering->cx, Node *, lowering->input_count);
    if (!parts || !REQUIRE(lowering, widths.count == lowering->input_count,
                           "'inputdimensions' needs an entry for each input"))
        return NULL;
    for (int i = 0; i < widths.count; i++) {
        Node *x = as_rows(graph, lowering->inputs[i]);
        if (!x || !onnx_require_rank(lowering, i, 1, MAX_RANK) ||
            !REQUIRE(lowering, widths.items[i] >= 0, "a width is %" PRId64, widths.items[i]))
            return NULL;
        x = op_flatten(graph, graph_cast(graph, x, FUSEL_FLOAT32), 1, x->shape.rank);
        parts[i] =
            x ? op_pad_axis(graph, x, 1, 0, widths.items[i] - x->shape.dims[1], PAD_CONSTANT, NULL) : NULL;
    }
    return graph_concat(graph, parts, widths.count, 1);
}

/* ZipMap and DictVectorizer, whose maps are tensors: see import/onnx/maps.h. */
Node *ml_map_columns(Lowering *lowering) {
    Tensor keys = ML_LIST(lowering, "classlabels_int64s", "classlabels_strings", "int64_vocabulary",
                          "string_vocabulary");
    Node *x = lowering->inputs[0];
    if (!onnx_require_rank(lowering, 0, 1, 2) ||
        !REQUIRE(lowering, x->shape.dims[x->shape.rank - 1] == ml_length(&keys),
                 "it has %" PRId64 " keys for %s", ml_length(&keys), shape_text(&x->shape).text))
        return NULL;
    return x->shape.rank == 1 ? op_expand(lowering->graph, x, AXIS(0)) : x;
}
