/* Attention, FlexAttention and RotaryEmbedding. */
#include <inttypes.h>
#include <math.h>

#include "ops/onnx/onnx.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };

Node *onnx_heads(Lowering *lowering, int input, const char *attribute) {
    Node *x = lowering->inputs[input];
    if (!onnx_require_rank(lowering, input, 3, 4)) return NULL;
    int64_t heads = attribute_int(lowering, attribute, 0);
    bool fits = x->shape.rank == 4 ? heads == 0 || heads == x->shape.dims[ATTENTION_HEADS]
                                   : heads > 0 && x->shape.dims[2] % heads == 0;
    if (!REQUIRE(lowering, fits, "'%s' is %" PRId64 ", but input %d is %s", attribute, heads, input,
                 shape_text(&x->shape).text))
        return NULL;
    return x->shape.rank == 4 ? x : op_split_heads(lowering->graph, x, heads);
}

Node *onnx_like_first_input(Lowering *lowering, Node *y) {
    y = op_cast_like(lowering->graph, y, lowering->inputs[0]);
    return lowering->inputs[0]->shape.rank == 4 ? y : op_join_heads(lowering->graph, y);
}

Node *onnx_after_past(Lowering *lowering, Node *past, Node *fresh) {
    if (!past || !fresh) return fresh;
    if (!REQUIRE(lowering, past->shape.rank == 4, "a past of %s must have 4 axes",
                 shape_text(&past->shape).text))
        return NULL;
    return graph_concat(lowering->graph, (Node *[]){past, fresh}, 2, ATTENTION_SEQUENCE);
}

/* From opset 24, keys past the end of the mask are masked. Before it, the mask only broadcasts. */
static void apply_mask(Lowering *lowering, Attention *attention) {
    Graph *graph = lowering->graph;
    Node *mask = optional_input(lowering, MASK);
    if (!mask) return;
    if (mask->dtype == FUSEL_BOOL)
        op_mask_keys(graph, attention, mask, -INFINITY);
    else
        attention->bias = graph_cast(graph, mask, dtype_info[attention->query->dtype].computed_as);
    int last = mask->shape.rank - 1;
    int64_t missing = last < 0 ? 0 : attention->key->shape.dims[ATTENTION_SEQUENCE] - mask->shape.dims[last];
    if (lowering->node->version >= 24 && missing > 0)
        attention->bias = op_pad_axis(graph, attention->bias, last, 0, missing, PAD_CONSTANT,
                                      op_constant_like(graph, attention->bias, -INFINITY));
}

/* With a count of keys, the queries are the last of them. */
static void apply_places(Lowering *lowering, Attention *attention) {
    Graph *graph = lowering->graph;
    const Node *past = lowering->inputs[PAST_KEY];
    const int64_t *query = attention->query->shape.dims;
    Node *counts = graph_reshape(graph, optional_input(lowering, KEY_COUNTS),
                                 &(Shape){4, {query[ATTENTION_BATCH], 1, 1, 1}});
    Node *keys = graph_iota(graph, FUSEL_INT64, attention->key->shape.dims[ATTENTION_SEQUENCE]);
    if (counts) op_mask_keys(graph, attention, graph_binary(graph, PRIM_LESS, keys, counts), -INFINITY);
    Node *first = counts ? op_with_scalar(graph, PRIM_SUB, counts, (double)query[ATTENTION_SEQUENCE])
                         : graph_int(graph, FUSEL_INT64, past ? past->shape.dims[ATTENTION_SEQUENCE] : 0);
    int64_t most_ahead = attribute_int(lowering, "right_window_size", -1);
    op_mask_window(graph, attention, first, attribute_int(lowering, "left_window_size", -1),
                   attribute_int(lowering, "is_causal", 0) ? 0 : most_ahead);
}

Node *onnx_attention(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *past_key = optional_input(lowering, PAST_KEY), *past_value = optional_input(lowering, PAST_VALUE);
    Attention attention = {onnx_heads(lowering, QUERY, "q_num_heads"),
                           onnx_after_past(lowering, past_key, onnx_heads(lowering, KEY, "kv_num_heads")),
                           onnx_after_past(lowering, past_value, onnx_heads(lowering, VALUE, "kv_num_heads")),
                           .cap = attribute_float(lowering, "softcap", 0),
                           .precise = attribute_dtype(lowering, "softmax_precision", FUSEL_FLOAT32) ==
                                      FUSEL_FLOAT64};
    int64_t shown = attribute_int(lowering, "qk_matmul_output_mode", 0);
    if (!attention.query || !attention.key || !attention.value ||
        !REQUIRE(lowering, !past_key == !past_value, "past_key and past_value go together") ||
        !REQUIRE(lowering, !past_key || !lowering->inputs[KEY_COUNTS],
                 "nonpad_kv_seqlen cannot go with a past") ||
        !REQUIRE(lowering, shown >= 0 && shown < SCORE_STEPS, "qk_matmul_output_mode is %" PRId64, shown))
        return NULL;
    attention.scale =
        attribute_float(lowering, "scale", 1 / sqrt((double)attention.query->shape.dims[ATTENTION_FEATURES]));
    apply_mask(lowering, &attention);
    apply_places(lowering, &attention);
    Node *y = op_attend(graph, &attention);
    lowering->outputs[1] = attention.key;
    lowering->outputs[2] = attention.value;
    lowering->outputs[3] = op_cast_like(graph, attention.steps[shown], attention.query);
    return onnx_like_first_input(lowering, y);
}

/* The importer takes FlexAttention apart, around the graphs that change its scores and weights. */
Node *onnx_flex_scores(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *query = lowering->inputs[QUERY], *key = lowering->inputs[KEY];
    if (!onnx_require_rank(lowering, QUERY, 4, 4) || !onnx_require_rank(lowering, KEY, 4, 4) ||
        !onnx_require_same_dtype(lowering, query, key))
        return NULL;
    double scale =
        attribute_float(lowering, "scale", 1 / sqrt((double)query->shape.dims[ATTENTION_FEATURES]));
    Node *products =
        op_grouped_matmul(graph, onnx_real(graph, query),
                          op_swap_axes(graph, onnx_real(graph, key), ATTENTION_SEQUENCE, ATTENTION_FEATURES));
    DType precision = attribute_dtype(lowering, "softmax_precision",
                                      query->dtype == FUSEL_FLOAT64 ? FUSEL_FLOAT64 : FUSEL_FLOAT32);
    return graph_cast(graph, op_with_scalar(graph, PRIM_MUL, products, scale), precision);
}

Node *onnx_flex_attention(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *weights = op_widen(graph, lowering->inputs[KEY]), *value = lowering->inputs[VALUE];
    if (!onnx_require_rank(lowering, KEY, 4, 4) || !onnx_require_rank(lowering, VALUE, 4, 4)) return NULL;
    return op_cast_like(graph, op_grouped_matmul(graph, weights, op_cast_like(graph, value, weights)),
                        lowering->inputs[QUERY]);
}

/* The cosines or sines as [batch, sequence, pairs]. */
static Node *angle_table(Lowering *lowering, int input, int64_t pairs) {
    Node *table = lowering->inputs[input], *positions = optional_input(lowering, 3);
    int rank = positions ? 2 : 3;
    if (!onnx_require_rank(lowering, input, rank, rank) ||
        (positions && !onnx_require_rank(lowering, 3, 2, 2)) ||
        !REQUIRE(lowering, table->shape.dims[rank - 1] == pairs,
                 "input %d needs %" PRId64 " values for each position", input, pairs))
        return NULL;
    return positions ? op_gather(lowering->graph, table, positions, 0, 0, false) : table;
}

Node *onnx_rotary_embedding(Lowering *lowering) {
    Node *x = onnx_heads(lowering, 0, "num_heads");
    if (!x) return NULL;
    int64_t size = x->shape.dims[ATTENTION_FEATURES],
            turned = attribute_int(lowering, "rotary_embedding_dim", 0);
    if (turned == 0) turned = size;
    if (!REQUIRE(lowering, turned >= 0 && turned <= size && turned % 2 == 0,
                 "cannot rotate %" PRId64 " of %" PRId64 " features in pairs", turned, size))
        return NULL;
    Node *cosines = angle_table(lowering, 1, turned / 2), *sines = angle_table(lowering, 2, turned / 2);
    return onnx_like_first_input(lowering, op_rotate_pairs(lowering->graph, x, cosines, sines,
                                                           attribute_int(lowering, "interleaved", 0)));
}
