/* Turns a node into several, where its operator asks for it: a Recurrence becomes a loop with the nodes
 * around and within it, and a Prelude a node before its own. */
#include <string.h>

#include "base/numbers.h"
#include "lower/driver.h"
#include "ops/control.h"

static bool give_operator(Model *model, ModelNode *node, const Operator *op, int output_count) {
    node->op = op;
    node->output_count = output_count;
    node->facts = NEW(model->cx, NodeFacts);
    if (node->facts)
        *node->facts = (NodeFacts){.output_room = output_count ? output_count : 1, .variable = -1};
    return node->facts != NULL;
}

/* A node like `whole`, which does a part of its work. */
static ModelNode *add_part(Model *model, const ModelNode *whole, Subgraph *within, Lower *lower,
                           int outputs) {
    ModelNode *node =
        model_add_helper(model, whole, within, whole->origin.op, whole->inputs, whole->input_count);
    Operator *op = context_copy(model->cx, whole->op, 1, sizeof *op);
    if (!node || !op || !give_operator(model, node, op, outputs)) return NULL;
    *op = (Operator){op->name, op->min_inputs,         op->max_inputs,
                     lower,    .variant = op->variant, .flags = op->flags};
    node->attributes = whole->attributes;
    node->attribute_count = whole->attribute_count;
    node->facts->table = whole->facts->table;
    return node;
}

/* Puts `count` more inputs after all that the operator can have. Only those in `kept` stay. */
static bool add_inputs(Model *model, ModelNode *node, unsigned kept, const Port *more, int count) {
    int own = node->op->max_inputs;
    Port *inputs = NEW_ARRAY(model->cx, Port, own + count);
    if (!inputs) return false;
    for (int i = 0; i < node->input_count && i < own; i++)
        if (kept >> i & 1) inputs[i] = node->inputs[i];
    memcpy(inputs + own, more, (size_t)count * sizeof *more);
    node->inputs = inputs;
    node->input_count = own + count;
    return true;
}

/* `first` absent ports, and then the node's outputs. */
static Port *outputs_from(Model *model, int first, ModelNode *node) {
    Port *ports = NEW_ARRAY(model->cx, Port, first + node->output_count);
    for (int i = 0; ports && i < node->output_count; i++) ports[first + i] = (Port){node, i};
    return ports;
}

static int stacked_count(const ModelNode *whole) {
    const Recurrence *form = whole->op->recurrence;
    return form->stacked_count - (form->last_stack_is_optional && whole->output_count < whole->op->outputs);
}

static bool add_round(Model *model, const ModelNode *whole, Subgraph *body) {
    const Recurrence *form = whole->op->recurrence;
    ModelNode *round = add_part(model, whole, body, form->round, form->carried_count + stacked_count(whole));
    Port *parameters = NEW_ARRAY(model->cx, Port, body->parameters.count);
    if (!round || !parameters) return false;
    for (int i = 0; i < body->parameters.count; i++) {
        parameters[i] = (Port){body->parameters.items[i], 0};
        if (!give_operator(model, parameters[i].node, &parameter_operator, 1)) return false;
    }
    const Port *results = outputs_from(model, RESULT_STATE, round);
    round->facts->is_later_part = true;
    return results &&
           add_inputs(model, round, form->round_inputs, parameters + LOOP_STATE,
                      body->parameters.count - LOOP_STATE) &&
           model_set_results(model, body, results, RESULT_STATE + round->output_count);
}

static bool add_loop(Model *model, ModelNode *node) {
    static const Operator loop_operator = LOOP_ROW(OP_LOOP, LOOP_OVER_ROWS);
    const Recurrence *form = node->op->recurrence;
    ModelNode *before =
        add_part(model, node, node->within, form->before, form->carried_count + form->sliced_count);
    const Port *operands = before ? outputs_from(model, LOOP_STATE, before) : NULL;
    if (!operands || !model_add_controls(model, before, node->controls, node->control_count)) return false;
    ModelNode *loop = model_add_helper(model, node, node->within, node->origin.op, operands,
                                       LOOP_STATE + before->output_count);
    if (!loop || !give_operator(model, loop, &loop_operator, form->carried_count + stacked_count(node)) ||
        !model_add_parameters(model, loop, form->carried_count, form->sliced_count) ||
        !add_round(model, node, loop->subgraphs))
        return false;
    loop->subgraphs->stacks_states = form->carried_count > 0;
    const Port *results = outputs_from(model, 0, loop);
    node->facts->is_later_part = true;
    return results && add_inputs(model, node, ~0U, results, loop->output_count);
}

static bool add_prelude(Model *model, ModelNode *node) {
    const Prelude *prelude = node->op->prelude;
    if (prelude->is_needed && !prelude->is_needed(node)) return true;
    ModelNode *before = model_add_helper(model, node, node->within, node->origin.op, node->inputs,
                                         MIN(node->input_count, prelude->op.max_inputs));
    if (!before || !give_operator(model, before, &prelude->op, 1) ||
        !model_add_controls(model, before, node->controls, node->control_count))
        return false;
    before->attributes = node->attributes;
    before->attribute_count = node->attribute_count;
    before->facts->is_prelude = true;
    node->facts->prelude = before;
    return add_inputs(model, node, ~0U, &(Port){before, 0}, 1);
}

/* A node with too many inputs stays whole, for its check to refuse. */
bool expand_nodes(Model *model) {
    int count = model->nodes.count;
    for (int i = 0; i < count; i++) {
        ModelNode *node = model->nodes.items[i];
        if (!node->op || node->facts->status != FUSEL_OK || node->input_count > node->op->max_inputs)
            continue;
        if ((node->op->recurrence && !add_loop(model, node)) ||
            (node->op->prelude && !add_prelude(model, node)))
            return false;
    }
    return model->nodes.count == count || model_sort(model);
}
