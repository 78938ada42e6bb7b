/* GroupQueryAttention: a decoder's attention with its cache. Each sample has a length of its own, and the
 * cache either grows by the new tokens or is long enough already. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ops/onnx/microsoft/microsoft.h"

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_PLACES,
    LONGEST,
    COSINES,
    SINES,
    POSITIONS,
    BIAS,
    SINKS
};

typedef struct Decoding {
    Node *parts[3];  /* the query, and the new keys and values */
    Node *lengths;   /* of each sample, with its new tokens */
    Node *is_prompt; /* there is no past, and the new tokens may end in padding */
    Node *firsts;    /* where each sample's new tokens go */
    int64_t growth;  /* of the cache */
    bool appends;    /* every sample fills the past, and the new tokens follow it */
} Decoding;

static bool require_plain_cache(Lowering *lowering) {
    static const char *const about_absent_inputs[] = {"kv_cache_bit_width", "qk_norm_epsilon",
                                                      "q_norm_epsilon", "k_norm_epsilon"};
    for (int i = 0; i < COUNT_OF(about_absent_inputs); i++)
        ignore_attribute(lowering, about_absent_inputs[i]);
    if (strcmp(attribute_string(lowering, "k_quant_type", "NONE"), "NONE") != 0 ||
        strcmp(attribute_string(lowering, "v_quant_type", "NONE"), "NONE") != 0)
        return graph_fail(lowering->graph, FUSEL_UNSUPPORTED,
                          "a quantised cache, by 'k_quant_type' or 'v_quant_type', is not supported");
    return onnx_require_default(lowering, "sliding_window_cache", 0);
}

/* Without keys and values, the query holds the heads of all three. */
static bool find_parts(Lowering *lowering, Node *parts[3]) {
    Graph *graph = lowering->graph;
    int64_t shared = CLAMP(attribute_int(lowering, "kv_num_heads", 0), 0, INT32_MAX);
    int64_t heads[] = {CLAMP(attribute_int(lowering, "num_heads", 0), 0, INT32_MAX), shared, shared};
    if (!optional_input(lowering, KEY))
        return op_split(graph, op_split_heads(graph, lowering->inputs[QUERY], heads[0] + 2 * shared),
                        ATTENTION_HEADS, heads, 3, parts);
    for (int i = QUERY; i <= VALUE; i++)
        parts[i] = onnx_require_rank(lowering, i, 3, 3) ? op_split_heads(graph, lowering->inputs[i], heads[i])
                                                        : NULL;
    return context_ok(lowering->cx) &&
           REQUIRE(lowering,
                   parts[KEY]->shape.dims[ATTENTION_SEQUENCE] == parts[QUERY]->shape.dims[ATTENTION_SEQUENCE],
                   "it needs a key for each query");
}

/* Only differences and verdicts are read, so a cache of one size keeps its plan from token to token. */
static bool find_lengths(Lowering *lowering, Decoding *decoding) {
    Graph *graph = lowering->graph;
    const Node *past = optional_input(lowering, PAST_KEY);
    const int64_t *query = decoding->parts[QUERY]->shape.dims;
    int64_t tokens = query[ATTENTION_SEQUENCE], held = past ? past->shape.dims[ATTENTION_SEQUENCE] : 0,
            appends, fits;
    if ((past && !onnx_require_rank(lowering, PAST_KEY, 4, 4)) ||
        !onnx_require_rank(lowering, LAST_PLACES, 0, 2) || !onnx_require_rank(lowering, LONGEST, 0, 1))
        return false;
    Node *longest = onnx_scalar(graph, graph_cast(graph, lowering->inputs[LONGEST], FUSEL_INT64));
    Node *last = graph_reshape(graph, graph_cast(graph, lowering->inputs[LAST_PLACES], FUSEL_INT64),
                               &(Shape){1, {query[ATTENTION_BATCH]}});
    decoding->lengths = op_with_scalar(graph, PRIM_ADD, last, 1);
    decoding->is_prompt = op_with_scalar(graph, PRIM_EQUAL, longest, (double)tokens);
    decoding->firsts = graph_select(graph, decoding->is_prompt, op_constant_like(graph, last, 0),
                                    op_with_scalar(graph, PRIM_SUB, decoding->lengths, (double)tokens));
    Node *follows = op_with_scalar(graph, PRIM_EQUAL, decoding->lengths, (double)(held + tokens));
    Node *within = graph_binary(graph, PRIM_AND, op_scalar_with(graph, PRIM_LESS_EQUAL, 0, decoding->firsts),
                                graph_binary(graph, PRIM_LESS_EQUAL, decoding->lengths, longest));
    if (!read_int(lowering,
                  op_with_scalar(graph, PRIM_MAX, op_with_scalar(graph, PRIM_SUB, longest, (double)held), 0),
                  &decoding->growth) ||
        !read_int(lowering, graph_reduce(graph, PRIM_AND, follows, AXIS(0), false), &appends) ||
        !read_int(lowering, graph_reduce(graph, PRIM_AND, within, AXIS(0), false), &fits))
        return false;
    decoding->appends = appends && decoding->growth == tokens;
    if (decoding->appends) decoding->firsts = op_fill_like(graph, last, (double)held);
    return REQUIRE(lowering, fits,
                   "seqlens_k does not fit total_sequence_length and the %" PRId64 " new tokens", tokens);
}

/* [batch, tokens] */
static Node *token_places(Graph *graph, const Decoding *decoding) {
    Node *steps = graph_iota(graph, FUSEL_INT64, decoding->parts[QUERY]->shape.dims[ATTENTION_SEQUENCE]);
    return op_add(graph, op_expand(graph, decoding->firsts, AXIS(1)), steps);
}

/* Of the positions that are given for a prompt, only the first counts. */
static bool rotate(Lowering *lowering, Decoding *decoding) {
    Graph *graph = lowering->graph;
    Node *cosines = optional_input(lowering, COSINES), *sines = optional_input(lowering, SINES);
    Node *given = graph_cast(graph, optional_input(lowering, POSITIONS), FUSEL_INT64),
         *positions = token_places(graph, decoding);
    bool neighbours = attribute_int(lowering, "rotary_interleaved", 0);
    if (!attribute_int(lowering, "do_rotary", 0)) return true;
    if (!onnx_require_rank(lowering, COSINES, 2, 2) || !onnx_require_rank(lowering, SINES, 2, 2) ||
        (given && !onnx_require_rank(lowering, POSITIONS, 2, 2)))
        return false;
    if (given) {
        Node *first = op_index(graph, op_flatten(graph, given, 0, 2), 0, 0);
        positions = graph_select(graph, decoding->is_prompt, op_add(graph, positions, first), given);
    }
    cosines = op_gather(graph, cosines, positions, 0, 0, false);
    sines = op_gather(graph, sines, positions, 0, 0, false);
    for (int i = QUERY; i <= KEY; i++)
        decoding->parts[i] = op_rotate_pairs(graph, decoding->parts[i], cosines, sines, neighbours);
    return context_ok(lowering->cx);
}

static Node *present(Lowering *lowering, const Decoding *decoding, int part) {
    Graph *graph = lowering->graph;
    Node *fresh = decoding->parts[part], *past = optional_input(lowering, part - KEY + PAST_KEY);
    if (decoding->appends) return onnx_after_past(lowering, past, fresh);
    Node *cache = past ? past : op_slice(graph, fresh, ATTENTION_SEQUENCE, 0, 0);
    if (past && !onnx_require_rank(lowering, part - KEY + PAST_KEY, 4, 4)) return NULL;
    cache = op_pad_axis(graph, cache, ATTENTION_SEQUENCE, 0, decoding->growth, PAD_CONSTANT, NULL);
    return graph_scatter(graph, cache, op_expand(graph, token_places(graph, decoding), AXIS(1) | AXIS(3)),
                         fresh, ATTENTION_SEQUENCE, false, PRIM_NONE);
}

/* What lies in the cache past a sample's length may be anything, a NaN too. */
static void hide_unused(Graph *graph, const Decoding *decoding, Attention *attention) {
    Node *places = graph_iota(graph, FUSEL_INT64, attention->key->shape.dims[ATTENTION_SEQUENCE]);
    Node *used = graph_binary(graph, PRIM_LESS, places, op_along(graph, decoding->lengths, 0, 4));
    op_mask_keys(graph, attention, used, -INFINITY);
    used = op_swap_axes(graph, used, 2, 3);
    attention->key = graph_select(graph, used, attention->key, op_constant_like(graph, attention->key, 0));
    attention->value =
        graph_select(graph, used, attention->value, op_constant_like(graph, attention->value, 0));
}

static bool set_masks(Lowering *lowering, const Decoding *decoding, Attention *attention) {
    Graph *graph = lowering->graph;
    Node *bias = optional_input(lowering, BIAS);
    int64_t window = attribute_int(lowering, "local_window_size", -1);
    if (bias && !onnx_require_rank(lowering, BIAS, 4, 4)) return false;
    if (bias)
        attention->bias = op_pad_axis(graph, op_widen(graph, bias), 3, 0,
                                      attention->key->shape.dims[ATTENTION_SEQUENCE] - bias->shape.dims[3],
                                      PAD_CONSTANT, NULL);
    op_mask_window(graph, attention, decoding->firsts, window > 0 ? window - 1 : -1,
                   attribute_int(lowering, "causal", 1) ? 0 : -1);
    if (!decoding->appends) hide_unused(graph, decoding, attention);
    attention->sinks = optional_input(lowering, SINKS);
    if (attribute_int(lowering, "smooth_softmax", 0) == 1 && !attention->sinks)
        attention->sinks = op_fill(graph, FUSEL_FLOAT32, &(Shape){1, {1}}, 0);
    return REQUIRE(lowering, window != 0, "'local_window_size' is 0");
}

Node *microsoft_group_query_attention(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Decoding decoding = {0};
    if (!require_plain_cache(lowering) || !onnx_require_default(lowering, "qk_output", 0) ||
        !find_parts(lowering, decoding.parts) || !find_lengths(lowering, &decoding) ||
        !rotate(lowering, &decoding))
        return NULL;
    Attention attention = {
        decoding.parts[QUERY], present(lowering, &decoding, KEY), present(lowering, &decoding, VALUE),
        microsoft_scale(lowering, decoding.parts[QUERY]), .cap = attribute_float(lowering, "softcap", 0)};
    lowering->outputs[1] = attention.key;
    lowering->outputs[2] = attention.value;
    if (!attention.key || !attention.value || !set_masks(lowering, &decoding, &attention)) return NULL;
    return onnx_like_first_input(lowering, op_attend(graph, &attention));
}
