/* Scaled dot-product attention, its masks, and rotary embeddings. */
#include <math.h>

#include "ops/composites/checks.h"

enum {
    BATCH = ATTENTION_BATCH,
    HEADS = ATTENTION_HEADS,
    SEQUENCE = ATTENTION_SEQUENCE,
    FEATURES = ATTENTION_FEATURES
};

Node *op_split_heads(Graph *graph, Node *x, int64_t heads) {
    if (!x) return NULL;
    if (x->shape.rank != 3 || heads <= 0 || x->shape.dims[2] % heads != 0)
        return graph_fail(graph, FUSEL_INVALID, "cannot split %s into %" PRId64 " heads",
                          shape_text(&x->shape).text, heads);
    return op_swap_axes(graph, op_unflatten(graph, x, 2, (int64_t[]){heads, x->shape.dims[2] / heads}, 2),
                        HEADS, SEQUENCE);
}

Node *op_join_heads(Graph *graph, Node *x) {
    return op_flatten(graph, op_swap_axes(graph, x, HEADS, SEQUENCE), 2, 4);
}

void op_mask_keys(Graph *graph, Attention *attention, Node *allowed, double masked) {
    if (!attention->query) return;
    DType dtype = dtype_info[attention->query->dtype].computed_as;
    Node *bias = attention->bias ? attention->bias : graph_float(graph, dtype, 0);
    Node *lowered =
        isinf(masked) ? graph_float(graph, dtype, masked) : op_with_scalar(graph, PRIM_ADD, bias, masked);
    attention->bias = graph_select(graph, allowed, bias, lowered);
}

void op_mask_window(Graph *graph, Attention *attention, Node *first, int64_t most_behind,
                    int64_t most_ahead) {
    if (!first || !attention->query || !attention->key || (most_behind < 0 && most_ahead < 0)) return;
    if (first->shape.rank == 1) first = op_along(graph, first, BATCH, 4);
    Node *queries = graph_iota(graph, FUSEL_INT64, attention->query->shape.dims[SEQUENCE]);
    Node *keys = graph_iota(graph, FUSEL_INT64, attention->key->shape.dims[SEQUENCE]);
    Node *ahead = op_sub(graph, keys, op_add(graph, first, op_along(graph, queries, SEQUENCE, 4)));
    if (most_ahead >= 0)
        op_mask_keys(graph, attention, op_with_scalar(graph, PRIM_LESS_EQUAL, ahead, (double)most_ahead),
                     -INFINITY);
    if (most_behind >= 0)
        op_mask_keys(graph, attention, op_scalar_with(graph, PRIM_LESS_EQUAL, -(double)most_behind, ahead),
                     -INFINITY);
}

static bool operands_fit(Graph *graph, const Attention *attention) {
    if (!is_float(graph, attention->query) || !attention->key || !attention->value) return false;
    const Shape *query = &attention->query->shape, *key = &attention->key->shape,
                *value = &attention->value->shape;
    int64_t groups = key->dims[HEADS];
    bool fit = query->rank == 4 && key->rank == 4 && value->rank == 4 &&
               key->dims[BATCH] == query->dims[BATCH] && value->dims[BATCH] == query->dims[BATCH] &&
               value->dims[HEADS] == groups && groups > 0 && query->dims[HEADS] % groups == 0;
    return (fit || graph_fail(graph, FUSEL_INVALID, "the query %s, key %s and value %s do not fit together",
                              shape_text(query).text, shape_text(key).text, shape_text(value).text)) &&
           graph_check_same_dtype(graph, "attention", attention->query, attention->key);
}

Node *op_grouped_matmul(Graph *graph, Node *x, Node *shared) {
    if (!x || !shared) return NULL;
    int64_t groups = shared->shape.dims[HEADS], heads = x->shape.dims[HEADS];
    if (groups == heads) return graph_matmul(graph, x, shared);
    if (groups == 0 || heads % groups != 0)
        return graph_fail(graph, FUSEL_INVALID, "%" PRId64 " heads cannot share %" PRId64, heads, groups);
    Node *grouped = op_unflatten(graph, x, HEADS, (int64_t[]){groups, heads / groups}, 2);
    return op_flatten(graph, graph_matmul(graph, grouped, op_expand(graph, shared, AXIS(HEADS + 1))), HEADS,
                      HEADS + 2);
}

static Node *capped(Graph *graph, Node *scores, double cap) {
    if (cap <= 0) return scores;
    return op_with_scalar(graph, PRIM_MUL,
                          graph_unary(graph, PRIM_TANH, op_with_scalar(graph, PRIM_DIV, scores, cap)), cap);
}

static Node *biased(Graph *graph, Node *scores, Node *bias) {
    if (!bias || !scores) return scores;
    Node *sum = op_add(graph, scores, bias);
    if (!sum || shape_equal(&sum->shape, &scores->shape)) return sum;
    return graph_fail(graph, FUSEL_INVALID, "%s does not broadcast to %s", shape_text(&bias->shape).text,
                      shape_text(&scores->shape).text);
}

static Node *softmax_with_sinks(Graph *graph, Node *scores, Node *sinks) {
    sinks = op_along(graph, op_cast_like(graph, sinks, scores), HEADS, 4);
    Node *peak = graph_binary(graph, PRIM_MAX, graph_reduce(graph, PRIM_MAX, scores, AXIS(3), true), sinks);
    Node *terms = graph_unary(graph, PRIM_EXP, op_sub(graph, scores, peak));
    Node *sunk = graph_unary(graph, PRIM_EXP, op_sub(graph, sinks, peak));
    return op_div(graph, terms, op_add(graph, graph_reduce(graph, PRIM_ADD, terms, AXIS(3), true), sunk));
}

static Node *weighed(Graph *graph, Node *scores, const Attention *attention) {
    Node *bias = attention->bias,
         *wide = attention->precise ? graph_cast(graph, scores, FUSEL_FLOAT64) : scores;
    Node *weights = attention->sinks ? softmax_with_sinks(graph, wide, attention->sinks)
                                     : op_softmax(graph, wide, AXIS(3));
    weights = op_cast_like(graph, weights, scores);
    if (!bias) return weights;
    AxisSet key_axis = bias->shape.rank > 0 ? AXIS(bias->shape.rank - 1) : 0;
    Node *any_open =
        op_with_scalar(graph, PRIM_NOT_EQUAL, graph_reduce(graph, PRIM_MAX, bias, key_axis, true), -INFINITY);
    return graph_select(graph, any_open, weights, op_constant_like(graph, scores, 0));
}

Node *op_attend(Graph *graph, Attention *attention) {
    if (!context_ok(graph->cx) || !operands_fit(graph, attention)) return NULL;
    Node **steps = attention->steps,
         *keys = op_swap_axes(graph, op_widen(graph, attention->key), SEQUENCE, FEATURES);
    Node *products = op_grouped_matmul(graph, op_widen(graph, attention->query), keys);
    steps[SCORES_SCALED] = op_with_scalar(graph, PRIM_MUL, products, attention->scale);
    steps[SCORES_CAPPED] = capped(graph, steps[SCORES_SCALED], attention->cap);
    steps[SCORES_BIASED] = biased(graph, steps[SCORES_CAPPED], attention->bias);
    steps[SCORES_WEIGHED] = weighed(graph, steps[SCORES_BIASED], attention);
    return op_grouped_matmul(graph, steps[SCORES_WEIGHED], op_cast_like(graph, attention->value, products));
}

Node *op_rotate_pairs(Graph *graph, Node *x, Node *cosines, Node *sines, bool neighbours) {
    if (!has_rank(graph, x, 4) || !has_rank(graph, cosines, 3) || !sines) return NULL;
    const int64_t *table = cosines->shape.dims, *dims = x->shape.dims;
    int64_t pairs = table[2], step = neighbours ? 2 : 1;
    if (!shape_equal(&cosines->shape, &sines->shape) || cosines->shape.rank > 3 ||
        2 * pairs > dims[FEATURES] || (table[0] != 1 && table[0] != dims[BATCH]) ||
        (table[1] != 1 && table[1] != dims[SEQUENCE]))
        return graph_fail(graph, FUSEL_INVALID, "cosines of %s and sines of %s cannot rotate %s",
                          shape_text(&cosines->shape).text, shape_text(&sines->shape).text,
                          shape_text(&x->shape).text);
    Node *wide = op_widen(graph, x);
    Node *a = op_slice_step(graph, wide, FEATURES, 0, step, pairs),
         *b = op_slice_step(graph, wide, FEATURES, neighbours ? 1 : pairs, step, pairs);
    Node *cosine = op_expand(graph, op_widen(graph, cosines), AXIS(HEADS)),
         *sine = op_expand(graph, op_widen(graph, sines), AXIS(HEADS));
    Node *halves[] = {op_sub(graph, op_mul(graph, cosine, a), op_mul(graph, sine, b)),
                      op_add(graph, op_mul(graph, sine, a), op_mul(graph, cosine, b))};
    Node *parts[] = {neighbours
                         ? op_flatten(graph, op_stack(graph, halves, 2, FEATURES + 1), FEATURES, FEATURES + 2)
                         : graph_concat(graph, halves, 2, FEATURES),
                     op_slice(graph, wide, FEATURES, 2 * pairs, dims[FEATURES] - 2 * pairs)};
    return op_cast_like(graph, graph_concat(graph, parts, 2, FEATURES), x);
}
