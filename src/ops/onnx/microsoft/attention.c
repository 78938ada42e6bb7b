/* Attention and QAttention, which include their projections, MultiHeadAttention and RotaryEmbedding. */
#include <inttypes.h>
#include <math.h>

#include "ops/onnx/microsoft/microsoft.h"
#include "ops/onnx/quantised/quantised.h"

enum { QUERY, KEY, VALUE, PARTS };

double microsoft_scale(Lowering *lowering, const Node *query) {
    double scale = attribute_float(lowering, "scale", 0);
    return scale != 0 ? scale : 1 / sqrt((double)query->shape.dims[ATTENTION_FEATURES]);
}

/* A list holds each sample's count of keys, and then perhaps the first key of each. */
static Node *allowed_by_counts(Lowering *lowering, Node *list, int64_t batch, int64_t key_count) {
    Graph *graph = lowering->graph;
    if (!REQUIRE(lowering, list->count == batch || list->count == 2 * batch || list->count == 3 * batch + 2,
                 "a mask of %s does not fit a batch of %" PRId64, shape_text(&list->shape).text, batch))
        return NULL;
    Node *keys = graph_iota(graph, list->dtype, key_count);
    Node *allowed =
        graph_binary(graph, PRIM_LESS, keys, op_along(graph, op_slice(graph, list, 0, 0, batch), 0, 4));
    if (list->count != 2 * batch) return allowed;
    Node *starts = op_along(graph, op_slice(graph, list, 0, batch, batch), 0, 4);
    return graph_binary(graph, PRIM_AND, allowed, graph_binary(graph, PRIM_LESS_EQUAL, starts, keys));
}

static Node *allowed_keys(Lowering *lowering, Node *mask, const Attention *attention) {
    Graph *graph = lowering->graph;
    const int64_t *query = attention->query->shape.dims;
    int64_t keys = attention->key->shape.dims[ATTENTION_SEQUENCE], queries = query[ATTENTION_SEQUENCE];
    if (mask->shape.rank == 1) return allowed_by_counts(lowering, mask, query[ATTENTION_BATCH], keys);
    if (mask->shape.rank == 2)
        mask = op_expand(graph, mask, AXIS(1) | AXIS(2));
    else if (mask->shape.rank == 3)
        mask = op_expand(graph, mask, AXIS(1));
    else
        mask = op_slice(graph, op_slice(graph, mask, 2, keys - queries, queries), 3, 0,
                        keys); /* for the longest sequence */
    return op_scalar_with(graph, PRIM_LESS, 0, mask);
}

/* What has the dtype of the result: the input, or the bias where that is quantised. */
static const Node *first_float(const Lowering *lowering) {
    bool quantised = lowering->node->op->lower == microsoft_quantised_attention;
    return lowering->inputs[quantised ? 2 : 0];
}

/* The mask and the bias are optional. */
static Node *attend(Lowering *lowering, Attention *attention, Node *mask, Node *bias, int64_t past_length) {
    Graph *graph = lowering->graph;
    double masked = attribute_float(lowering, "mask_filter_value", -10000);
    if (!attention->query || !attention->key || !attention->value) return NULL;
    attention->scale = microsoft_scale(lowering, attention->query);
    attention->bias = op_widen(graph, bias);
    if (mask) op_mask_keys(graph, attention, allowed_keys(lowering, mask, attention), masked);
    if (attribute_int(lowering, "unidirectional", 0) && attention->query->shape.dims[ATTENTION_SEQUENCE] > 1)
        op_mask_window(graph, attention, graph_int(graph, FUSEL_INT64, past_length), -1, 0);
    return op_join_heads(graph, op_cast_like(graph, op_attend(graph, attention), first_float(lowering)));
}

/* Input 2 is the bias of the projection, which is wide. */
static bool split_projection(Lowering *lowering, Node *all, Node *parts[PARTS]) {
    Graph *graph = lowering->graph;
    Node *bias = optional_input(lowering, 2);
    Ints sizes = attribute_ints(lowering, "qkv_hidden_sizes");
    if (!all || !onnx_require_rank(lowering, 0, 3, 3) || !onnx_require_rank(lowering, 1, 2, 2) ||
        (bias && !onnx_require_shape(lowering, 2, &(Shape){1, {all->shape.dims[2]}})) ||
        !REQUIRE(lowering, sizes.count == 0 || sizes.count == PARTS, "'qkv_hidden_sizes' has %d entries",
                 sizes.count))
        return false;
    all = op_cast_like(graph, bias ? op_add(graph, all, op_widen(graph, bias)) : all, first_float(lowering));
    if (!op_split(graph, all, 2, sizes.count ? sizes.items : NULL, PARTS, parts)) return false;
    for (int i = 0; i < PARTS; i++)
        parts[i] = op_split_heads(graph, parts[i], attribute_int(lowering, "num_heads", 0));
    return context_ok(lowering->cx);
}

/* The past and the present are the keys and the values, stacked. */
static Node *attend_projected(Lowering *lowering, Node *projected, Node *mask, int past_input, Node *bias) {
    Graph *graph = lowering->graph;
    Node *parts[PARTS], *past = optional_input(lowering, past_input);
    ignore_attribute(lowering, "rotary_embedding_dim");
    if (!onnx_require_default(lowering, "do_rotary", 0) ||
        !onnx_require_default(lowering, "past_present_share_buffer", 0) ||
        (past && !onnx_require_rank(lowering, past_input, 5, 5)) ||
        !split_projection(lowering, projected, parts))
        return NULL;
    Attention attention = {parts[QUERY], onnx_after_past(lowering, op_index(graph, past, 0, 0), parts[KEY]),
                           .value = onnx_after_past(lowering, op_index(graph, past, 0, 1), parts[VALUE])};
    if (lowering->output_count > 1)
        lowering->outputs[1] = op_stack(graph, (Node *[]){attention.key, attention.value}, 2, 0);
    return attend(lowering, &attention, mask, bias, past ? past->shape.dims[1 + ATTENTION_SEQUENCE] : 0);
}

Node *microsoft_attention(Lowering *lowering) {
    enum { MASK = 3, PAST, BIAS };
    Graph *graph = lowering->graph;
    Node *projected =
        op_matmul(graph, op_widen(graph, lowering->inputs[0]), op_widen(graph, lowering->inputs[1]));
    return attend_projected(lowering, projected, optional_input(lowering, MASK), PAST,
                            optional_input(lowering, BIAS));
}

Node *microsoft_quantised_attention(Lowering *lowering) {
    enum { INPUT_SCALE = 3, WEIGHT_SCALE, MASK, INPUT_ZERO, WEIGHT_ZERO, PAST };
    Node **in = lowering->inputs;
    Node *projected = onnx_scaled_matmul(
        lowering, in[0], (Quantisation){in[INPUT_SCALE], optional_input(lowering, INPUT_ZERO)}, in[1],
        (Quantisation){in[WEIGHT_SCALE], optional_input(lowering, WEIGHT_ZERO)});
    return attend_projected(lowering, projected, optional_input(lowering, MASK), PAST, NULL);
}

/* An input of rank 5 is [batch, sequence, heads, parts, head size], and holds the parts from its own on. */
static Node *given_part(Lowering *lowering, int part) {
    for (int input = 0; input <= part; input++) {
        Node *packed = optional_input(lowering, input);
        if (!packed || packed->shape.rank != 5) continue;
        if (!REQUIRE(lowering,
                     packed->shape.dims[3] == PARTS - input && (input == part || !lowering->inputs[part]) &&
                         packed->shape.dims[2] == attribute_int(lowering, "num_heads", 0),
                     "input %d is packed as %s", input, shape_text(&packed->shape).text))
            return NULL;
        return op_swap_axes(lowering->graph, op_index(lowering->graph, packed, 3, part - input), 1, 2);
    }
    return onnx_heads(lowering, part, "num_heads");
}

/* Keys and values that come already split into heads have had their bias. */
static bool add_biases(Lowering *lowering, int input, Node *parts[PARTS]) {
    Graph *graph = lowering->graph;
    int64_t sizes[PARTS];
    Node *biases[PARTS];
    for (int i = 0; i < PARTS; i++)
        sizes[i] = op_reduced_count(parts[i], AXIS(ATTENTION_HEADS) | AXIS(ATTENTION_FEATURES));
    if (!onnx_require_rank(lowering, input, 1, 1) ||
        !op_split(graph, lowering->inputs[input], 0, sizes, PARTS, biases))
        return false;
    for (int i = 0; i < PARTS; i++) {
        const int64_t *dims = parts[i]->shape.dims;
        if (i != QUERY && lowering->inputs[i] && lowering->inputs[i]->shape.rank == 4) continue;
        parts[i] = op_add(graph, parts[i],
                          graph_reshape(graph, biases[i],
                                        &(Shape){3, {dims[ATTENTION_HEADS], 1, dims[ATTENTION_FEATURES]}}));
    }
    return context_ok(lowering->cx);
}

Node *microsoft_multi_head_attention(Lowering *lowering) {
    enum { PROJECTION_BIAS = PARTS, MASK, BIAS, PAST_KEY, PAST_VALUE };
    Node *parts[PARTS], *past_key = optional_input(lowering, PAST_KEY);
    for (int i = 0; i < PARTS; i++) parts[i] = given_part(lowering, i);
    if (!context_ok(lowering->cx) ||
        (optional_input(lowering, PROJECTION_BIAS) && !add_biases(lowering, PROJECTION_BIAS, parts)))
        return NULL;
    Attention attention = {parts[QUERY], onnx_after_past(lowering, past_key, parts[KEY]),
                           .value =
                               onnx_after_past(lowering, optional_input(lowering, PAST_VALUE), parts[VALUE])};
    Node *y = attend(lowering, &attention, optional_input(lowering, MASK), optional_input(lowering, BIAS),
                     past_key ? past_key->shape.dims[ATTENTION_SEQUENCE] : 0);
    lowering->outputs[1] = attention.key;
    lowering->outputs[2] = attention.value;
    lowering->outputs[3] = op_cast_like(lowering->graph, attention.steps[SCORES_BIASED], y);
    return y;
}

/* The positions are one for each token, or else only the first token's. */
Node *microsoft_rotary_embedding(Lowering *lowering) {
    enum { POSITIONS = 1, COSINES, SINES };
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], *positions = lowering->inputs[POSITIONS], *tables[2];
    if (!onnx_require_default(lowering, "is_packed_batching", 0) || !onnx_require_rank(lowering, 0, 3, 4) ||
        !onnx_require_rank(lowering, COSINES, 2, 2) ||
        !onnx_require_shape(lowering, SINES, &lowering->inputs[COSINES]->shape))
        return NULL;
    if (attribute_float(lowering, "scale", 1) != 1)
        return graph_fail(graph, FUSEL_UNSUPPORTED, "attribute 'scale' is supported only as 1");
    int64_t width = lowering->inputs[COSINES]->shape.dims[1],
            turned = attribute_int(lowering, "rotary_embedding_dim", 0);
    bool heads_unstated = x->shape.rank == 3 && attribute_int(lowering, "num_heads", 0) == 0;
    x = heads_unstated ? op_split_heads(graph, x, x->shape.dims[2] / MAX(2 * width, 1))
                       : onnx_heads(lowering, 0, "num_heads");
    if (!x) return NULL;
    if (turned == 0) turned = x->shape.dims[ATTENTION_FEATURES];
    if (!REQUIRE(lowering, turned % 2 == 0 && turned > 0 && turned / 2 <= width,
                 "tables of width %" PRId64 " cannot rotate %" PRId64 " features", width, turned))
        return NULL;
    if (positions->count == 1)
        positions =
            op_expand(graph,
                      op_range(graph, onnx_scalar(graph, positions), op_constant_like(graph, positions, 1),
                               x->shape.dims[ATTENTION_SEQUENCE]),
                      AXIS(0));
    for (int i = 0; i < 2; i++)
        tables[i] = op_gather(graph, op_slice(graph, lowering->inputs[COSINES + i], 1, 0, turned / 2),
                              positions, 0, 0, false);
    return onnx_like_first_input(
        lowering, op_rotate_pairs(graph, x, tables[0], tables[1], attribute_int(lowering, "interleaved", 0)));
}
