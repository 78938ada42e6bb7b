/* Layer and RMS norms together with the sums before them. */
#include "ops/onnx/microsoft/microsoft.h"

Node *microsoft_simplified_norm(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Normalization norm = {.about_zero = true, .scale = lowering->inputs[1]};
    Node *y = onnx_normalize_last_axes(lowering, op_widen(graph, lowering->inputs[0]), &norm);
    lowering->outputs[1] =
        graph_cast(graph, norm.inverse_deviation, attribute_dtype(lowering, "stash_type", FUSEL_FLOAT32));
    return op_cast_like(graph, y, lowering->inputs[1]);
}

/* Over the last axis of a wide sum. */
static Node *normalized(Lowering *lowering, Node *sum, Normalization *norm) {
    if (!sum) return NULL;
    norm->axes = AXIS(sum->shape.rank - 1);
    norm->epsilon = attribute_float(lowering, "epsilon", 1e-12F);
    return op_normalize(lowering->graph, sum, norm);
}

/* The inputs are x, a residual, the scale, unless it is about zero a shift, and a bias for x. */
Node *microsoft_skip_norm(Lowering *lowering) {
    Graph *graph = lowering->graph;
    bool about_zero = variant_of(lowering) == NORM_ABOUT_ZERO;
    Node *x = lowering->inputs[0], *skip = lowering->inputs[1],
         *bias = optional_input(lowering, about_zero ? 3 : 4);
    Normalization norm = {.about_zero = about_zero,
                          .scale = lowering->inputs[2],
                          .bias = about_zero ? NULL : optional_input(lowering, 3)};
    if (!onnx_require_rank(lowering, 0, 1, MAX_RANK) || !onnx_require_fits(lowering, skip, &x->shape) ||
        !onnx_require_fits(lowering, bias, &x->shape))
        return NULL;
    Node *sum = op_add(graph, op_widen(graph, x), op_widen(graph, skip));
    if (bias) sum = op_add(graph, sum, op_widen(graph, bias));
    Node *y = normalized(lowering, sum, &norm);
    lowering->outputs[2] = graph_cast(graph, norm.inverse_deviation, FUSEL_FLOAT32);
    lowering->outputs[1] = about_zero ? op_fill_like(graph, lowering->outputs[2], 0)
                                      : graph_cast(graph, norm.mean, FUSEL_FLOAT32);
    lowering->outputs[3] = op_cast_like(graph, sum, x);
    return op_cast_like(graph, y, x);
}

enum {
    WORDS,
    SEGMENTS,
    WORD_TABLE,
    POSITION_TABLE,
    SEGMENT_TABLE,
    EMBED_SCALE,
    EMBED_SHIFT,
    EMBED_MASK,
    POSITIONS
};

static Node *embedded(Lowering *lowering, int table, Node *ids) {
    if (!onnx_require_rank(lowering, table, 2, 2) ||
        !onnx_require_fits(lowering, ids, &lowering->inputs[WORDS]->shape))
        return NULL;
    return op_widen(lowering->graph, op_gather(lowering->graph, lowering->inputs[table], ids, 0, 0, false));
}

/* The second output counts each sentence's tokens. */
Node *microsoft_embed_norm(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *words = lowering->inputs[WORDS], *segments = optional_input(lowering, SEGMENTS);
    Node *mask = optional_input(lowering, EMBED_MASK), *positions = optional_input(lowering, POSITIONS);
    ignore_attribute(lowering, "mask_index_type"); /* it is for shape inference */
    if (!onnx_require_rank(lowering, WORDS, 2, 2) || !onnx_require_rank(lowering, EMBED_SCALE, 1, 1) ||
        !onnx_require_rank(lowering, EMBED_SHIFT, 1, 1) ||
        (mask && !onnx_require_shape(lowering, EMBED_MASK, &words->shape)))
        return NULL;
    if (!positions) positions = graph_iota(graph, FUSEL_INT64, words->shape.dims[1]);
    Node *sum =
        op_add(graph, embedded(lowering, WORD_TABLE, words), embedded(lowering, POSITION_TABLE, positions));
    if (segments) sum = op_add(graph, sum, embedded(lowering, SEGMENT_TABLE, segments));
    Normalization norm = {.scale = lowering->inputs[EMBED_SCALE], .bias = lowering->inputs[EMBED_SHIFT]};
    Node *tokens = mask ? op_with_scalar(graph, PRIM_EQUAL, mask, 1) : op_fill_like(graph, words, 0);
    lowering->outputs[1] =
        graph_reduce(graph, PRIM_ADD, graph_cast(graph, tokens, FUSEL_INT32), AXIS(1), false);
    lowering->outputs[2] = op_cast_like(graph, sum, lowering->inputs[WORD_TABLE]);
    return op_cast_like(graph, normalized(lowering, sum, &norm), lowering->inputs[WORD_TABLE]);
}
