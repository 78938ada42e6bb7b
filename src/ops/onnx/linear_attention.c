/* LinearAttention: each token decays a matrix of state, adds an outer product to it, and reads it with its
 * query. The state is [batch, key heads, values per key head, key size, value size], in float32, so that the
 * heads which share a key or a state broadcast. */
#include <math.h>

#include "ops/onnx/recurrent.h"

enum { QUERY, KEY, VALUE, PAST, DECAY, RATE, OWN_INPUTS };
enum { GATED = 1, DELTA = 2 };
enum { ROW_QUERY, ROW_KEY, ROW_VALUE, ROW_DECAY, ROW_RATE, ROWS };

static int update_rule(Lowering *lowering) {
    static const int rules[] = {GATED | DELTA, 0, GATED, DELTA};
    return rules[MAX(ONNX_CHOICE(lowering, "update_rule", "gated_delta", "linear", "gated", "delta"), 0)];
}

/* [batch, tokens, heads * group * size] as [tokens, batch, heads, group, size]. */
static Node *by_token(Lowering *lowering, int input, int64_t heads, int64_t group, int64_t size) {
    Graph *graph = lowering->graph;
    const int64_t *query = lowering->inputs[QUERY]->shape.dims;
    Shape shape = {5, {query[0], query[1], heads, group, size}};
    if (!onnx_require_shape(lowering, input,
                            &(Shape){3, {query[0], query[1], axes_volume(shape.dims, axes_between(2, 5))}}))
        return NULL;
    return graph_cast(graph, op_swap_axes(graph, graph_reshape(graph, lowering->inputs[input], &shape), 0, 1),
                      FUSEL_FLOAT32);
}

static bool find_gates(Lowering *lowering, const Shape *state, Node **rows) {
    Graph *graph = lowering->graph;
    Node *decay = optional_input(lowering, DECAY), *rate = optional_input(lowering, RATE);
    int rule = update_rule(lowering);
    int64_t heads = state->dims[1], group = state->dims[2];
    if (!REQUIRE(lowering, !decay == !(rule & GATED) && !rate == !(rule & DELTA),
                 "its decay and beta do not suit its update rule") ||
        (decay && !onnx_require_rank(lowering, DECAY, 3, 3)) ||
        (rate && !onnx_require_rank(lowering, RATE, 3, 3)))
        return false;
    rows[ROW_DECAY] = rows[ROW_RATE] =
        graph_iota(graph, FUSEL_INT32, lowering->inputs[QUERY]->shape.dims[1]); /* unused */
    if (decay)
        rows[ROW_DECAY] = graph_unary(graph, PRIM_EXP,
                                      by_token(lowering, DECAY, heads, group,
                                               decay->shape.dims[2] == heads * group ? 1 : state->dims[3]));
    if (rate)
        rows[ROW_RATE] = rate->shape.dims[2] == 1 ? by_token(lowering, RATE, 1, 1, 1)
                                                  : by_token(lowering, RATE, heads, group, 1);
    return context_ok(lowering->cx);
}

static Node *tokens_before(Lowering *lowering) {
    Graph *graph = lowering->graph;
    int64_t queries = attribute_int(lowering, "q_num_heads", 0),
            keys = attribute_int(lowering, "kv_num_heads", 0);
    int64_t stated = attribute_int(lowering, "v_num_heads", 0), values = stated ? stated : keys;
    ignore_attribute(lowering, "chunk_size");
    if (!onnx_require_rank(lowering, QUERY, 3, 3) || !onnx_require_rank(lowering, VALUE, 3, 3) ||
        !REQUIRE(lowering,
                 keys > 0 && queries > 0 && values > 0 && queries % keys == 0 && values % keys == 0 &&
                     (!stated || queries == keys),
                 "its counts of heads do not fit together"))
        return NULL;
    const int64_t *query = lowering->inputs[QUERY]->shape.dims;
    Shape state = {
        5,
        {query[0], keys, values / keys, query[2] / queries, lowering->inputs[VALUE]->shape.dims[2] / values}};
    Node *past = optional_input(lowering, PAST), **rows = lowering->outputs + 1;
    double scale = attribute_float(lowering, "scale", 0);
    if (scale == 0) scale = 1 / sqrt((double)state.dims[3]);
    rows[ROW_QUERY] = op_with_scalar(graph, PRIM_MUL,
                                     by_token(lowering, QUERY, keys, queries / keys, state.dims[3]), scale);
    rows[ROW_KEY] = by_token(lowering, KEY, keys, 1, state.dims[3]);
    rows[ROW_VALUE] = by_token(lowering, VALUE, keys, values / keys, state.dims[4]);
    if (!find_gates(lowering, &state, rows) ||
        (past &&
         !onnx_require_shape(lowering, PAST, &(Shape){4, {query[0], values, state.dims[3], state.dims[4]}})))
        return NULL;
    return past ? graph_reshape(graph, graph_cast(graph, past, FUSEL_FLOAT32), &state)
                : op_fill(graph, FUSEL_FLOAT32, &state, 0);
}

static Node *read_with(Graph *graph, Node *state, Node *vector) {
    return graph_reduce(graph, PRIM_ADD, op_mul(graph, state, op_expand(graph, vector, AXIS(4))), AXIS(3),
                        false);
}

static Node *token_round(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *state = lowering->inputs[OWN_INPUTS], **row = lowering->inputs + OWN_INPUTS + 1,
         *value = row[ROW_VALUE];
    int rule = update_rule(lowering);
    if (rule & GATED) state = op_mul(graph, state, op_expand(graph, row[ROW_DECAY], AXIS(4)));
    if (rule & DELTA)
        value = op_mul(graph, row[ROW_RATE], op_sub(graph, value, read_with(graph, state, row[ROW_KEY])));
    state = op_add(graph, state,
                   op_mul(graph, op_expand(graph, row[ROW_KEY], AXIS(4)), op_expand(graph, value, AXIS(3))));
    lowering->outputs[1] = read_with(graph, state, row[ROW_QUERY]);
    if (lowering->output_count > 2) lowering->outputs[2] = state;
    return state;
}

const Recurrence onnx_token_by_token = {tokens_before, token_round, 1,
                                        ROWS,          2,           .last_stack_is_optional = true};

Node *onnx_linear_attention(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *query = lowering->inputs[QUERY], **results = lowering->inputs + OWN_INPUTS;
    const Node *state_like = lowering->inputs[PAST] ? lowering->inputs[PAST] : query;
    const int64_t *state = results[0]->shape.dims;
    lowering->outputs[1] = op_cast_like(graph, op_flatten(graph, results[0], 1, 3), state_like);
    if (lowering->output_count > 2)
        lowering->outputs[2] =
            op_cast_like(graph, op_flatten(graph, op_swap_axes(graph, results[2], 0, 1), 2, 4), state_like);
    int64_t heads = MAX(attribute_int(lowering, "q_num_heads", 0), state[1] * state[2]);
    Shape shape = {3, {query->shape.dims[0], query->shape.dims[1], heads * state[4]}};
    return op_cast_like(graph, graph_reshape(graph, op_swap_axes(graph, results[1], 0, 1), &shape), query);
}
