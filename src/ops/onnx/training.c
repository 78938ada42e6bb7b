/* The optimisers of ai.onnx.preview.training. After the rate and the count of steps, the inputs are lists of
 * one length: the tensors, their gradients, and each kind of state. The outputs are the new tensors and
 * states. */
#include <inttypes.h>

#include "ops/onnx/onnx.h"

enum { MOST_STATES = 2 };

/* One tensor's step. The rule turns the states into the new ones, and gives the new tensor. */
typedef struct TrainingStep {
    Node *rate, *count, *x, *gradient, *states[MOST_STATES];
} TrainingStep;

static Node *times(Graph *graph, Node *x, double factor) {
    return op_with_scalar(graph, PRIM_MUL, x, factor);
}

static Node *adaptive_step(Lowering *lowering, const TrainingStep *step, Node *rate, Node *direction,
                           Node *squares) {
    Graph *graph = lowering->graph;
    Node *deviation = op_with_scalar(graph, PRIM_ADD, graph_unary(graph, PRIM_SQRT, squares),
                                     attribute_float(lowering, "epsilon", 1e-6F));
    return op_sub(graph, step->x, op_div(graph, op_mul(graph, rate, direction), deviation));
}

static Node *adagrad(Lowering *lowering, TrainingStep *step) {
    Graph *graph = lowering->graph;
    Node *decay = op_with_scalar(graph, PRIM_ADD,
                                 times(graph, step->count, attribute_float(lowering, "decay_factor", 0)), 1);
    step->states[0] = op_add(graph, step->states[0], op_mul(graph, step->gradient, step->gradient));
    return adaptive_step(lowering, step, op_div(graph, step->rate, decay), step->gradient, step->states[0]);
}

static Node *unbiasing(Graph *graph, double decay, Node *count) {
    return op_scalar_with(graph, PRIM_SUB, 1, op_scalar_with(graph, PRIM_POW, decay, count));
}

static Node *adam(Lowering *lowering, TrainingStep *step) {
    Graph *graph = lowering->graph;
    double alpha = attribute_float(lowering, "alpha", 0.9F), beta = attribute_float(lowering, "beta", 0.999F);
    Node **states = step->states;
    states[0] = op_add(graph, times(graph, states[0], alpha), times(graph, step->gradient, 1 - alpha));
    states[1] = op_add(graph, times(graph, states[1], beta),
                       times(graph, op_mul(graph, step->gradient, step->gradient), 1 - beta));
    Node *correction = op_div(graph, graph_unary(graph, PRIM_SQRT, unbiasing(graph, beta, step->count)),
                              unbiasing(graph, alpha, step->count));
    Node *rate = graph_select(graph, op_scalar_with(graph, PRIM_LESS, 0, step->count),
                              op_mul(graph, step->rate, correction), step->rate);
    return times(graph, adaptive_step(lowering, step, rate, states[0], states[1]),
                 1 - attribute_float(lowering, "norm_coefficient_post", 0));
}

static Node *momentum(Lowering *lowering, TrainingStep *step) {
    Graph *graph = lowering->graph;
    double alpha = attribute_float(lowering, "alpha", 0);
    Node *added =
        graph_select(graph, op_scalar_with(graph, PRIM_LESS, 0, step->count),
                     times(graph, step->gradient, attribute_float(lowering, "beta", 1)), step->gradient);
    Node *direction = step->states[0] = op_add(graph, times(graph, step->states[0], alpha), added);
    if (ONNX_CHOICE(lowering, "mode", "standard", "nesterov"))
        direction = op_add(graph, step->gradient, times(graph, direction, alpha));
    return op_sub(graph, step->x, op_mul(graph, step->rate, direction));
}

static Node *step_each(Lowering *lowering, int state_count, Node *(*rule)(Lowering *, TrainingStep *)) {
    Graph *graph = lowering->graph;
    int count = (lowering->input_count - 2) / (2 + state_count);
    if (!REQUIRE(lowering,
                 lowering->input_count == 2 + count * (2 + state_count) &&
                     lowering->output_count == count * (1 + state_count),
                 "cannot have %d inputs and %d outputs", lowering->input_count, lowering->output_count))
        return NULL;
    for (int i = 0; i < count; i++) {
        Node **own = lowering->inputs + 2 + i, *x = own[0];
        TrainingStep step = {
            op_cast_like(graph, onnx_scalar(graph, lowering->inputs[0]), x),
            op_cast_like(graph, onnx_scalar(graph, lowering->inputs[1]), x), x,
            .gradient =
                op_add(graph, times(graph, x, attribute_float(lowering, "norm_coefficient", 0)), own[count])};
        for (int k = 0; k < state_count; k++) step.states[k] = own[(2 + k) * count];
        lowering->outputs[i] = rule(lowering, &step);
        for (int k = 0; k < state_count; k++) lowering->outputs[(1 + k) * count + i] = step.states[k];
    }
    return lowering->outputs[0];
}

Node *onnx_adagrad(Lowering *lowering) {
    return step_each(lowering, 1, adagrad);
}

Node *onnx_adam(Lowering *lowering) {
    return step_each(lowering, 2, adam);
}

Node *onnx_momentum(Lowering *lowering) {
    return step_each(lowering, 1, momentum);
}
