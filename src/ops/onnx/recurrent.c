/* RNN, GRU and LSTM. The products with the input are taken for all steps before the loop, and both directions
 * go through the same loop: a state is [directions, batch, hidden], and the backward one sees its steps
 * reversed. */
#include <inttypes.h>
#include <string.h>

#include "ops/onnx/quantised/quantised.h"
#include "ops/onnx/recurrent.h"

enum { INPUT, INPUT_WEIGHTS, STATE_WEIGHTS, BIASES, LENGTHS, FIRST_HIDDEN, FIRST_CELL, PEEPHOLES };
/* Quantised weights are transposed, and each has a scale and then a zero. */
enum { INPUT_SCALE = PEEPHOLES + 1, STATE_SCALE = INPUT_SCALE + 2 };
enum { FORWARD, REVERSE, BIDIRECTIONAL };

static const struct CellKind {
    int gates, states, activation_count;
    const char *activations[3];
} kinds[] = {
    [CELL_RNN] = {1, 1, 1, {"Tanh"}},
    [CELL_GRU] = {3, 1, 2, {"Sigmoid", "Tanh"}},
    [CELL_LSTM] = {4, 2, 3, {"Sigmoid", "Tanh", "Tanh"}},
    [CELL_QUANTISED_LSTM] = {4, 2, 3, {"Sigmoid", "Tanh", "Tanh"}},
};

/* What the attributes and the weights say. */
typedef struct RecurrentLayer {
    Lowering *lowering;
    Graph *graph;
    const struct CellKind *kind;
    int direction, directions;
    int64_t hidden;
    bool batch_first, is_quantised;
    bool resets_after_product, couples_gates; /* of a GRU, and of an LSTM */
    double clip;
    const Attribute *activations; /* or NULL */
    Parameters alphas, betas;
} RecurrentLayer;

static bool read_layer(Lowering *lowering, RecurrentLayer *layer) {
    const Attribute *activations = attribute_of_kind(lowering, "activations", ATTRIBUTE_STRINGS);
    *layer = (RecurrentLayer){
        lowering,
        lowering->graph,
        &kinds[variant_of(lowering)],
        .direction = ONNX_CHOICE(lowering, "direction", "forward", "reverse", "bidirectional"),
        .batch_first = attribute_int(lowering, "layout", 0),
        .is_quantised = variant_of(lowering) == CELL_QUANTISED_LSTM,
        .resets_after_product =
            variant_of(lowering) == CELL_GRU && attribute_int(lowering, "linear_before_reset", 0),
        .couples_gates = variant_of(lowering) >= CELL_LSTM && attribute_int(lowering, "input_forget", 0),
        .clip = attribute_float(lowering, "clip", 0),
        .activations = activations && activations->count ? activations : NULL,
        .alphas = onnx_parameters(lowering, "activation_alpha"),
        .betas = onnx_parameters(lowering, "activation_beta")};
    if (lowering->node->version < 7)
        ignore_attribute(lowering, "output_sequence"); /* the outputs say it too */
    if (layer->direction < 0 || !onnx_require_rank(lowering, STATE_WEIGHTS, 3, 3)) return false;
    layer->directions = layer->direction == BIDIRECTIONAL ? 2 : 1;
    layer->hidden = lowering->inputs[STATE_WEIGHTS]->shape.dims[2 - layer->is_quantised];
    int each = layer->kind->activation_count; /* a one-way RNN may list two, as its default does */
    return REQUIRE(lowering, attribute_int(lowering, "hidden_size", layer->hidden) == layer->hidden,
                   "'hidden_size' is not that of the weights") &&
           REQUIRE(lowering,
                   !layer->activations || activations->count == each * layer->directions ||
                       (each == 1 && activations->count == 2),
                   "it needs %d activations", each * layer->directions);
}

static bool has_shape_if_given(const RecurrentLayer *layer, int input, Shape shape) {
    Lowering *lowering = layer->lowering;
    return !optional_input(lowering, input) ||
           (onnx_require_shape(lowering, input, &shape) &&
            (input == LENGTHS ||
             onnx_require_same_dtype(lowering, lowering->inputs[INPUT], lowering->inputs[input])));
}

static bool has_weights(const RecurrentLayer *layer, int input, int64_t depth) {
    Lowering *lowering = layer->lowering;
    int64_t ways = layer->directions, gates = layer->kind->gates * layer->hidden;
    if (!layer->is_quantised) return has_shape_if_given(layer, input, (Shape){3, {ways, gates, depth}});
    int scale = input == INPUT_WEIGHTS ? INPUT_SCALE : STATE_SCALE;
    Quantisation by = onnx_quantisation(lowering, scale);
    if (!REQUIRE(lowering, by.scale && by.zero, "lacks input %d or the next", scale)) return false;
    Shape each = {by.scale->shape.rank == 2 ? 2 : 1, {ways, gates}};
    return onnx_require_shape(lowering, input, &(Shape){3, {ways, depth, gates}}) &&
           onnx_require_shape(lowering, scale, &each) && onnx_require_shape(lowering, scale + 1, &each);
}

static bool check_operands(const RecurrentLayer *layer, const Shape *x) {
    int64_t ways = layer->directions, hidden = layer->hidden, gates = layer->kind->gates * hidden,
            batch = x->dims[1];
    Shape state = {3, {layer->batch_first ? batch : ways, layer->batch_first ? ways : batch, hidden}};
    return has_weights(layer, INPUT_WEIGHTS, x->dims[2]) && has_weights(layer, STATE_WEIGHTS, hidden) &&
           has_shape_if_given(layer, BIASES, (Shape){2, {ways, 2 * gates}}) &&
           has_shape_if_given(layer, LENGTHS, (Shape){1, {batch}}) &&
           has_shape_if_given(layer, FIRST_HIDDEN, state) && has_shape_if_given(layer, FIRST_CELL, state) &&
           has_shape_if_given(layer, PEEPHOLES, (Shape){2, {ways, 3 * hidden}});
}

/* `count` gates from `first`, along the last axis. */
static Node *gates_of(const RecurrentLayer *layer, Node *x, int first, int count) {
    return x ? op_slice(layer->graph, x, x->shape.rank - 1, first * layer->hidden, count * layer->hidden)
             : NULL;
}

/* x is [steps, batch, ...] in one direction. This is its own inverse. */
static Node *in_order_of(const RecurrentLayer *layer, int direction, Node *x) {
    Node *lengths = layer->lowering->inputs[LENGTHS];
    if (direction == 0 && layer->direction != REVERSE) return x;
    return lengths ? onnx_reverse_prefixes(layer->graph, x, lengths, 0, 1)
                   : op_reverse(layer->graph, x, AXIS(0));
}

/* The rows, quantised by their range, times one direction's weights. */
static Node *times_codes(const RecurrentLayer *layer, Node *rows, int input, int direction) {
    Graph *graph = layer->graph;
    Node **inputs = layer->lowering->inputs,
         **stored = inputs + (input == INPUT_WEIGHTS ? INPUT_SCALE : STATE_SCALE);
    Quantisation by = {0}, weights_by = {op_index(graph, stored[0], 0, direction),
                                         op_index(graph, stored[1], 0, direction)};
    Node *codes = op_quantise_by_range(graph, rows, &by);
    return onnx_scaled_matmul(layer->lowering, codes, by, op_index(graph, inputs[input], 0, direction),
                              weights_by);
}

/* Before the loop */

/* Both biases, but for the one that a GRU's reset gate scales. */
static Node *input_biases(const RecurrentLayer *layer, Node *biases) {
    int gates = layer->kind->gates, added = gates - layer->resets_after_product;
    Node *second = op_pad_axis(layer->graph, gates_of(layer, biases, gates, added), 0, 0,
                               (gates - added) * layer->hidden, PAD_CONSTANT, NULL);
    return op_add(layer->graph, gates_of(layer, biases, 0, gates), second);
}

/* [steps, directions, batch, gates * hidden] */
static Node *projected_inputs(const RecurrentLayer *layer, Node *x) {
    Graph *graph = layer->graph;
    Node **inputs = layer->lowering->inputs, *parts[2], *rows = op_flatten(graph, op_widen(graph, x), 0, 2);
    for (int direction = 0; direction < layer->directions; direction++) {
        Node *weights = op_widen(graph, op_index(graph, inputs[INPUT_WEIGHTS], 0, direction));
        Node *y = layer->is_quantised ? times_codes(layer, rows, INPUT_WEIGHTS, direction)
                                      : graph_matmul(graph, rows, op_swap_axes(graph, weights, 0, 1));
        if (inputs[BIASES])
            y = op_add(graph, y,
                       input_biases(layer, op_widen(graph, op_index(graph, inputs[BIASES], 0, direction))));
        parts[direction] = in_order_of(layer, direction, op_unflatten(graph, y, 0, x->shape.dims, 2));
    }
    return op_stack(graph, parts, layer->directions, 1);
}

static Node *layer_before(Lowering *lowering) {
    Graph *graph = lowering->graph;
    RecurrentLayer layer;
    if (!read_layer(lowering, &layer) || !onnx_require_rank(lowering, INPUT, 3, 3)) return NULL;
    Node *x = op_swap_axes(graph, lowering->inputs[INPUT], 0, layer.batch_first);
    if (!x || !check_operands(&layer, &x->shape)) return NULL;
    int states = layer.kind->states;
    Node *zeros = op_fill(graph, dtype_info[x->dtype].computed_as,
                          &(Shape){3, {layer.directions, x->shape.dims[1], layer.hidden}}, 0);
    for (int i = 0; i < states; i++) {
        Node *given = lowering->inputs[FIRST_HIDDEN + i];
        lowering->outputs[i] =
            given ? op_widen(graph, op_swap_axes(graph, given, 0, layer.batch_first)) : zeros;
    }
    lowering->outputs[states] = projected_inputs(&layer, x);
    lowering->outputs[states + 1] = graph_iota(graph, FUSEL_INT64, x->shape.dims[0]);
    if (lowering->inputs[LENGTHS])
        graph_output(graph,
                     graph_check_indices(graph, lowering->inputs[LENGTHS], x->shape.dims[0] + 1, false),
                     NO_SLOT);
    return lowering->outputs[0];
}

/* One step */

/* Each activation takes its parameters from the lists in turn, so those before it are gone through first. */
static Node *activate_numbered(const RecurrentLayer *layer, int number, Node *x) {
    Parameters alphas = layer->alphas, betas = layer->betas;
    Node *y = NULL;
    for (int i = 0; i <= number; i++) {
        const char *name = layer->activations ? layer->activations->strings[i]
                                              : layer->kind->activations[i % layer->kind->activation_count];
        y = onnx_activate_by_name(layer->lowering, name, i == number ? x : NULL, &alphas, &betas);
    }
    return y;
}

static Node *activate(const RecurrentLayer *layer, int which, Node *x) {
    Graph *graph = layer->graph;
    int other = which + layer->kind->activation_count;
    bool alike = layer->directions == 1 || !layer->activations ||
                 (!layer->alphas.count && !layer->betas.count &&
                  strcmp(layer->activations->strings[which], layer->activations->strings[other]) == 0);
    if (alike) return activate_numbered(layer, which, x);
    Node *parts[] = {activate_numbered(layer, which, op_slice(graph, x, 0, 0, 1)),
                     activate_numbered(layer, other, op_slice(graph, x, 0, 1, 1))};
    return graph_concat(graph, parts, 2, 0);
}

static Node *gate(const RecurrentLayer *layer, int which, Node *x) {
    Graph *graph = layer->graph;
    if (layer->clip > 0)
        x = op_clip(graph, x, op_constant_like(graph, x, -layer->clip),
                    op_constant_like(graph, x, layer->clip));
    return activate(layer, which, x);
}

static Node *times_weights(const RecurrentLayer *layer, Node *state, int first, int count) {
    Graph *graph = layer->graph;
    Node *parts[2];
    for (int direction = 0; layer->is_quantised && direction < layer->directions; direction++)
        parts[direction] = times_codes(layer, op_index(graph, state, 0, direction), STATE_WEIGHTS, direction);
    if (layer->is_quantised) return op_stack(graph, parts, layer->directions, 0);
    Node *weights = op_swap_axes(graph, layer->lowering->inputs[STATE_WEIGHTS], 1, 2);
    Node *products = graph_matmul(graph, state, op_widen(graph, gates_of(layer, weights, first, count)));
    /* For one sample, a product for each gate would be too short to repay its start. */
    return products && products->shape.dims[1] == 1 ? op_stored(products) : products;
}

/* One gate's part of an input that is [directions, gates * hidden], shaped like a state. */
static Node *per_gate(const RecurrentLayer *layer, int input, int which) {
    return op_widen(
        layer->graph,
        op_expand(layer->graph, gates_of(layer, layer->lowering->inputs[input], which, 1), AXIS(1)));
}

static Node *gru_step(const RecurrentLayer *layer, Node *hidden, Node *given) {
    enum { UPDATE, RESET, CANDIDATE, GATES };
    Graph *graph = layer->graph;
    Node *products = times_weights(layer, hidden, 0, layer->resets_after_product ? GATES : CANDIDATE),
         *recalled;
    Node *update = gate(
        layer, 0, op_add(graph, gates_of(layer, given, UPDATE, 1), gates_of(layer, products, UPDATE, 1)));
    Node *reset =
        gate(layer, 0, op_add(graph, gates_of(layer, given, RESET, 1), gates_of(layer, products, RESET, 1)));
    if (layer->resets_after_product) {
        recalled = gates_of(layer, products, CANDIDATE, 1);
        if (layer->lowering->inputs[BIASES])
            recalled = op_add(graph, recalled, per_gate(layer, BIASES, GATES + CANDIDATE));
        recalled = op_mul(graph, reset, recalled);
    } else {
        recalled = times_weights(layer, op_mul(graph, reset, hidden), CANDIDATE, 1);
    }
    Node *candidate = gate(layer, 1, op_add(graph, gates_of(layer, given, CANDIDATE, 1), recalled));
    return op_add(graph, op_mul(graph, op_scalar_with(graph, PRIM_SUB, 1, update), candidate),
                  op_mul(graph, update, hidden));
}

static Node *peeping_gate(const RecurrentLayer *layer, Node *sums, int which, Node *cell) {
    Node *x = gates_of(layer, sums, which, 1);
    if (layer->lowering->inputs[PEEPHOLES])
        x = op_add(layer->graph, x, op_mul(layer->graph, per_gate(layer, PEEPHOLES, which), cell));
    return gate(layer, 0, x);
}

static Node *lstm_step(const RecurrentLayer *layer, Node *hidden, Node *given, Node **cell) {
    enum { IN, OUT, FORGET, CANDIDATE, GATES };
    Graph *graph = layer->graph;
    Node *sums = op_add(graph, given, times_weights(layer, hidden, 0, GATES)),
         *in = peeping_gate(layer, sums, IN, *cell);
    Node *forget = layer->couples_gates ? op_scalar_with(graph, PRIM_SUB, 1, in)
                                        : peeping_gate(layer, sums, FORGET, *cell);
    *cell = op_add(graph, op_mul(graph, forget, *cell),
                   op_mul(graph, in, gate(layer, 1, gates_of(layer, sums, CANDIDATE, 1))));
    return op_mul(graph, peeping_gate(layer, sums, OUT, *cell), activate(layer, 2, *cell));
}

/* Past a sample's length its states stay, and its results are zeros. */
static Node *layer_round(Lowering *lowering) {
    Graph *graph = lowering->graph;
    RecurrentLayer layer;
    if (!read_layer(lowering, &layer)) return NULL;
    int states = layer.kind->states;
    Node **old = lowering->inputs + lowering->node->op->max_inputs, **next = lowering->outputs,
         *given = old[states];
    next[states - 1] = old[states - 1];
    if (variant_of(lowering) >= CELL_LSTM) next[0] = lstm_step(&layer, old[0], given, &next[1]);
    if (variant_of(lowering) == CELL_GRU) next[0] = gru_step(&layer, old[0], given);
    if (variant_of(lowering) == CELL_RNN)
        next[0] = gate(&layer, 0, op_add(graph, given, times_weights(&layer, old[0], 0, 1)));
    next[states] = next[0];
    if (!lowering->inputs[LENGTHS]) return next[0];
    Node *lengths = op_along(graph, graph_cast(graph, lowering->inputs[LENGTHS], FUSEL_INT64), 1, 3);
    Node *active = graph_binary(graph, PRIM_LESS, old[states + 1], lengths);
    next[states] = graph_select(graph, active, next[0], op_constant_like(graph, next[0], 0));
    for (int i = 0; i < states; i++) next[i] = graph_select(graph, active, next[i], old[i]);
    return next[0];
}

enum { ROUND_INPUTS = 1 << STATE_WEIGHTS | 1 << BIASES | 1 << LENGTHS | 1 << PEEPHOLES };
const Recurrence onnx_one_state = {layer_before, layer_round, 1, 2, 1, .round_inputs = ROUND_INPUTS};
const Recurrence onnx_two_states = {layer_before, layer_round, 2, 2, 1, .round_inputs = ROUND_INPUTS};
const Recurrence onnx_quantised_states = {
    layer_before, layer_round, 2, 2, 1, .round_inputs = ROUND_INPUTS | 3 << STATE_SCALE};

/* After the loop. A sample with no steps has states of zeros, as in ONNX Runtime. */
Node *onnx_recurrent(Lowering *lowering) {
    Graph *graph = lowering->graph;
    RecurrentLayer layer;
    if (!read_layer(lowering, &layer)) return NULL;
    Node **results = lowering->inputs + lowering->node->op->max_inputs, *x = lowering->inputs[INPUT],
         *parts[2];
    Node *has_steps = op_along(graph, op_scalar_with(graph, PRIM_LESS, 0, lowering->inputs[LENGTHS]), 1, 3);
    for (int i = 0; i < layer.kind->states; i++) {
        Node *state = has_steps
                          ? graph_select(graph, has_steps, results[i], op_constant_like(graph, results[i], 0))
                          : results[i];
        lowering->outputs[1 + i] = op_cast_like(graph, op_swap_axes(graph, state, 0, layer.batch_first), x);
    }
    for (int direction = 0; direction < layer.directions; direction++)
        parts[direction] =
            in_order_of(&layer, direction, op_index(graph, results[layer.kind->states], 1, direction));
    Node *y = op_stack(graph, parts, layer.directions, 1);
    return op_cast_like(graph, layer.batch_first ? op_move_axis(graph, y, 2, 0) : y, x);
}

bool onnx_check_recurrent(Checking *checking) {
    for (int i = 0; i < checking->node->output_count; i++)
        checking->node->types[i] =
            (PartialType){.dtype = input_type(checking, 0)->dtype, .shape = unknown_dims(i == 0 ? 4 : 3)};
    return true;
}
