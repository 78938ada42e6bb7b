/* Attention and rotary embeddings. Inside, tensors are [batch, heads, sequence, head size]. */
#include <inttypes.h>
#include <math.h>

#include "ops/onnx/onnx.h"

enum { BATCH, HEADS, SEQUENCE, FEATURES };
enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };

/* An input of rank 3 is [batch, sequence, heads * head size]. */
static Node *split_heads(Lowering *lowering, int input, const char *attribute) {
    Node *x = lowering->inputs[input];
    if (!onnx_require_rank(lowering, input, 3, 4)) return NULL;
    int64_t heads = attribute_int(lowering, attribute, 0), hidden = x->shape.dims[2];
    if (x->shape.rank == 4)
        return REQUIRE(lowering, heads == 0 || heads == x->shape.dims[HEADS],
                       "'%s' is %" PRId64 ", but input %d is %s", attribute, heads, input,
                       shape_text(&x->shape).text)
                   ? x
                   : NULL;
    if (!REQUIRE(lowering, heads > 0 && hidden % heads == 0, "needs a '%s' that divides %" PRId64, attribute,
                 hidden))
        return NULL;
    Node *split = op_unflatten(lowering->graph, x, 2, (int64_t[]){heads, hidden / heads}, 2);
    return op_swap_axes(lowering->graph, split, HEADS, SEQUENCE);
}

/* Back to the form of the first input. */
static Node *join_heads(Lowering *lowering, Node *y) {
    Graph *graph = lowering->graph;
    y = op_cast_like(graph, y, lowering->inputs[0]);
    return lowering->inputs[0]->shape.rank == 4
               ? y
               : op_flatten(graph, op_swap_axes(graph, y, HEADS, SEQUENCE), 2, 4);
}

/* Attention */

static Node *with_past(Lowering *lowering, int input, int past_input) {
    Node *past = optional_input(lowering, past_input), *fresh = split_heads(lowering, input, "kv_num_heads");
    if (!past || !fresh) return fresh;
    if (!onnx_require_rank(lowering, past_input, 4, 4)) return NULL;
    return graph_concat(lowering->graph, (Node *[]){past, fresh}, 2, SEQUENCE);
}

static bool check_attention(Lowering *lowering, const Shape *query, const Shape *key, const Shape *value) {
    Node **inputs = lowering->inputs;
    int64_t groups = key->dims[HEADS];
    bool fit = key->dims[BATCH] == query->dims[BATCH] && value->dims[BATCH] == query->dims[BATCH] &&
               value->dims[HEADS] == groups && groups > 0 && query->dims[HEADS] % groups == 0;
    return REQUIRE(lowering, fit, "the query %s, key %s and value %s do not fit together",
                   shape_text(query).text, shape_text(key).text, shape_text(value).text) &&
           REQUIRE(lowering, dtype_is(inputs[QUERY]->dtype, KIND_FLOAT),
                   "its query must be of a float type") &&
           onnx_require_same_dtype(lowering, inputs[QUERY], inputs[KEY]) &&
           REQUIRE(lowering, !inputs[PAST_KEY] == !inputs[PAST_VALUE],
                   "past_key and past_value go together") &&
           REQUIRE(lowering, !inputs[PAST_KEY] || !inputs[KEY_COUNTS],
                   "nonpad_kv_seqlen cannot go with a past");
}

/* Each head of `shared` serves a group of neighbouring heads of `x`, without being repeated. */
static Node *grouped_matmul(Graph *graph, Node *x, Node *shared) {
    if (!x || !shared) return NULL;
    int64_t groups = shared->shape.dims[HEADS], heads = x->shape.dims[HEADS];
    if (groups == heads) return graph_matmul(graph, x, shared);
    Node *grouped = op_unflatten(graph, x, HEADS, (int64_t[]){groups, heads / groups}, 2);
    return op_flatten(graph, graph_matmul(graph, grouped, op_expand(graph, shared, AXIS(HEADS + 1))), HEADS,
                      HEADS + 2);
}

/* The bias is what is added to the scores, with -inf for a key that is masked. NULL stands for zeros. */
static Node *mask_unless(Graph *graph, Node *allowed, Node *bias, const Node *scores) {
    return graph_select(graph, allowed, bias ? bias : op_constant_like(graph, scores, 0),
                        op_constant_like(graph, scores, -INFINITY));
}

/* From opset 24, keys past the end of the mask are masked. Before it, the mask only broadcasts. */
static Node *given_bias(Lowering *lowering, const Node *scores) {
    Graph *graph = lowering->graph;
    Node *mask = optional_input(lowering, MASK);
    if (!mask) return NULL;
    Node *bias = mask->dtype == FUSEL_BOOL ? mask_unless(graph, mask, NULL, scores)
                                           : op_cast_like(graph, mask, scores);
    int last = mask->shape.rank - 1;
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0}, keys = scores->shape.dims[3];
    if (lowering->node->version >= 24 && last >= 0 && mask->shape.dims[last] < keys) {
        after[last] = keys - mask->shape.dims[last];
        bias = op_pad(graph, bias, before, after, PAD_CONSTANT, op_constant_like(graph, scores, -INFINITY));
    }
    return onnx_require_fits(lowering, bias, &scores->shape) ? bias : NULL;
}

/* Each query's own place among the keys. With a count of keys, the queries are the last of them. */
static Node *query_places(Lowering *lowering, Node *key_counts, int64_t queries) {
    Graph *graph = lowering->graph;
    const Node *past = lowering->inputs[PAST_KEY];
    Node *first = key_counts ? op_with_scalar(graph, PRIM_SUB, key_counts, (double)queries)
                             : graph_int(graph, FUSEL_INT64, past ? past->shape.dims[SEQUENCE] : 0);
    return op_add(graph, first, op_along(graph, graph_iota(graph, FUSEL_INT64, queries), SEQUENCE, 4));
}

static Node *attention_bias(Lowering *lowering, const Node *scores) {
    Graph *graph = lowering->graph;
    Node *bias = given_bias(lowering, scores), *key_counts = optional_input(lowering, KEY_COUNTS);
    Node *keys = graph_iota(graph, FUSEL_INT64, scores->shape.dims[3]);
    if (key_counts) {
        key_counts = graph_reshape(graph, key_counts, &(Shape){4, {scores->shape.dims[BATCH], 1, 1, 1}});
        bias = mask_unless(graph, graph_binary(graph, PRIM_LESS, keys, key_counts), bias, scores);
    }
    int64_t most_behind = attribute_int(lowering, "left_window_size", -1);
    int64_t most_ahead = attribute_int(lowering, "right_window_size", -1);
    if (attribute_int(lowering, "is_causal", 0)) most_ahead = 0;
    if (most_behind < 0 && most_ahead < 0) return bias;
    Node *ahead = op_sub(graph, keys, query_places(lowering, key_counts, scores->shape.dims[SEQUENCE]));
    if (most_ahead >= 0)
        bias = mask_unless(graph, op_with_scalar(graph, PRIM_LESS_EQUAL, ahead, (double)most_ahead), bias,
                           scores);
    if (most_behind >= 0)
        bias = mask_unless(graph, op_scalar_with(graph, PRIM_LESS_EQUAL, -(double)most_behind, ahead), bias,
                           scores);
    return bias;
}

static Node *capped(Graph *graph, Node *scores, double cap) {
    if (cap <= 0) return scores;
    return op_with_scalar(graph, PRIM_MUL,
                          graph_unary(graph, PRIM_TANH, op_with_scalar(graph, PRIM_DIV, scores, cap)), cap);
}

static Node *biased(Graph *graph, Node *scores, Node *bias) {
    return bias ? op_add(graph, scores, bias) : scores;
}

static Node *is_open(Graph *graph, Node *bias) {
    return op_with_scalar(graph, PRIM_NOT_EQUAL, bias, -INFINITY);
}

/* A query whose keys are all masked gets zeros. */
static Node *attention_weights(Lowering *lowering, Node *scores, Node *bias) {
    Graph *graph = lowering->graph;
    if (!scores) return NULL;
    bool needs_float64 = attribute_dtype(lowering, "softmax_precision", FUSEL_FLOAT32) == FUSEL_FLOAT64;
    Node *weights =
        op_softmax(graph, needs_float64 ? graph_cast(graph, scores, FUSEL_FLOAT64) : scores, AXIS(3));
    weights = op_cast_like(graph, weights, scores);
    if (!bias) return weights;
    AxisSet key_axis = bias->shape.rank > 0 ? AXIS(bias->shape.rank - 1) : 0;
    Node *any_open = is_open(graph, graph_reduce(graph, PRIM_MAX, bias, key_axis, true));
    return graph_select(graph, any_open, weights, op_constant_like(graph, scores, 0));
}

/* From the scores to the weights. The fourth output is one of the four steps. */
static Node *weigh(Lowering *lowering, Node *scores) {
    Graph *graph = lowering->graph;
    Node *steps[4] = {scores}, *bias = attention_bias(lowering, scores);
    steps[1] = capped(graph, scores, attribute_float(lowering, "softcap", 0));
    steps[2] = biased(graph, steps[1], bias);
    steps[3] = attention_weights(lowering, steps[2], bias);
    int64_t shown = attribute_int(lowering, "qk_matmul_output_mode", 0);
    if (!REQUIRE(lowering, shown >= 0 && shown < COUNT_OF(steps), "qk_matmul_output_mode is %" PRId64, shown))
        return NULL;
    lowering->outputs[3] = op_cast_like(graph, steps[shown], lowering->inputs[QUERY]);
    return steps[3];
}

Node *onnx_attention(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *query = op_widen(graph, split_heads(lowering, QUERY, "q_num_heads"));
    Node *key = lowering->outputs[1] = with_past(lowering, KEY, PAST_KEY);
    Node *value = lowering->outputs[2] = with_past(lowering, VALUE, PAST_VALUE);
    if (!query || !key || !value || !check_attention(lowering, &query->shape, &key->shape, &value->shape))
        return NULL;
    Node *products =
        grouped_matmul(graph, query, op_swap_axes(graph, op_widen(graph, key), SEQUENCE, FEATURES));
    double scale = attribute_float(lowering, "scale", 1 / sqrt((double)query->shape.dims[FEATURES]));
    Node *scores = op_with_scalar(graph, PRIM_MUL, products, scale);
    if (!scores) return NULL;
    return join_heads(lowering,
                      grouped_matmul(graph, weigh(lowering, scores), op_cast_like(graph, value, scores)));
}

/* RotaryEmbedding */

/* The cosines or sines as [batch, 1, sequence, pairs]. */
static Node *angle_table(Lowering *lowering, int input, const Shape *rotated) {
    Graph *graph = lowering->graph;
    Node *table = lowering->inputs[input], *positions = optional_input(lowering, 3);
    int rank = positions ? 2 : 3;
    int64_t pairs = rotated->dims[FEATURES];
    if (!onnx_require_rank(lowering, input, rank, rank) ||
        (positions && !onnx_require_rank(lowering, 3, 2, 2)) ||
        !REQUIRE(lowering, table->shape.dims[rank - 1] == pairs,
                 "input %d needs %" PRId64 " values for each position", input, pairs))
        return NULL;
    if (positions) table = op_gather(graph, table, positions, 0, 0, false);
    table = op_expand(graph, op_widen(graph, table), AXIS(HEADS));
    return onnx_require_fits(lowering, table, rotated) ? table : NULL;
}

/* Each pair of features turns as a point in the plane. A pair is two neighbours, or one from each half. */
Node *onnx_rotary_embedding(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = op_widen(graph, split_heads(lowering, 0, "num_heads"));
    if (!x) return NULL;
    int64_t size = x->shape.dims[FEATURES], turned = attribute_int(lowering, "rotary_embedding_dim", 0);
    if (turned == 0) turned = size;
    if (!REQUIRE(lowering, turned >= 0 && turned <= size && turned % 2 == 0,
                 "cannot rotate %" PRId64 " of %" PRId64 " features in pairs", turned, size))
        return NULL;
    bool neighbours = attribute_int(lowering, "interleaved", 0);
    int64_t pairs = turned / 2, step = neighbours ? 2 : 1;
    Node *a = op_slice_step(graph, x, FEATURES, 0, step, pairs);
    Node *b = op_slice_step(graph, x, FEATURES, neighbours ? 1 : pairs, step, pairs);
    if (!a) return NULL;
    Node *cosine = angle_table(lowering, 1, &a->shape), *sine = angle_table(lowering, 2, &a->shape);
    Node *halves[] = {op_sub(graph, op_mul(graph, cosine, a), op_mul(graph, sine, b)),
                      op_add(graph, op_mul(graph, sine, a), op_mul(graph, cosine, b))};
    Node *parts[] = {neighbours
                         ? op_flatten(graph, op_stack(graph, halves, 2, FEATURES + 1), FEATURES, FEATURES + 2)
                         : graph_concat(graph, halves, 2, FEATURES),
                     op_slice(graph, x, FEATURES, turned, size - turned)};
    return join_heads(lowering, graph_concat(graph, parts, 2, FEATURES));
}
