/* Lowering a call: runs each step's `lower`, and keeps track of what each variable holds meanwhile. */
#include "base/numbers.h"
#include "lower/driver.h"
#include "lower/hook.h"
#include "ops/control.h"

enum { MOST_UPDATES = 32 }; /* the bits of Operator.writes */

typedef struct CallState {
    Graph *graph;
    const Selection *selection;
    const Wire *wires;
    Node **values;   /* by value; for an alias, what its cell held when it was made */
    Node **cells;    /* what each holds now */
    Node **operands; /* the unused rest of the room for all steps' inputs */
    const ModelHook *hook;
    Error *limit; /* the first of the target's limits that a node has passed */
} CallState;

int operand_room(const ModelNode *node) {
    return MAX(MAX(node->input_count, node->op ? node->op->max_inputs : 0), 1);
}

static bool lower_hooked(const CallState *call, const ModelNode *node, Node **inputs, Node **outputs,
                         Node **updates) {
    Graph *graph = call->graph;
    NodeReads reads = {0};
    Lowering lowering = {graph->cx, graph,   node,  node->input_count, node->output_count, inputs,
                         outputs,   updates, &reads};
    graph->origin = &node->origin;
    outputs[0] = call->hook ? call->hook->lower(&lowering, call->limit) : node->op->lower(&lowering);
    return context_ok(graph->cx) && require_all_read(&lowering);
}

bool lower_node(Graph *graph, const ModelNode *node, Node **inputs, Node **outputs) {
    return lower_hooked(&(CallState){.graph = graph}, node, inputs, outputs, NULL);
}

bool check_feed(const NamedPort *feed, DType dtype, const Shape *shape, Error *error) {
    const ModelNode *node = feed->port.node;
    const PartialType *type = &node->types[feed->port.index];
    if (node_has_flag(node, OP_FED) && node->facts->status != FUSEL_OK)
        return error_set(error, node->facts->status, "%s", node->facts->message);
    if (type->dtype != FUSEL_NO_DTYPE && type->dtype != dtype)
        return error_set(error, FUSEL_INVALID, "input '%s' is %s, but the model declares %s", feed->name,
                         dtype_name(dtype), dtype_name(type->dtype));
    if (!shapes_compatible(&type->shape, shape))
        return error_set(error, FUSEL_INVALID, "input '%s' has shape %s, but the model declares %s",
                         feed->name, shape_text(shape).text, shape_text(&type->shape).text);
    return true;
}

/* Only a variable can be without a value. */
static bool refuse_absent(const CallState *call, const Wire *wire, const Origin *reader) {
    const Selection *selection = call->selection;
    Error *error = call->graph->cx->error;
    int variable = selection->variables.items[wire->cell - selection->feeds.count].index;
    return error_at(error, FUSEL_INVALID, reader, "variable '%s' has no value yet",
                    selection->model->variables.items[variable].name);
}

static bool gather_inputs(const CallState *call, const NodeStep *step, Node **inputs) {
    const ModelNode *node = step->node;
    for (int i = 0; i < node->input_count; i++) {
        if (step->operands[i] == NO_VALUE) continue;
        const Wire *wire = &call->wires[step->operands[i]];
        bool latest = wire->is_alias || operator_writes(node->op, i);
        inputs[i] = latest ? call->cells[wire->cell] : call->values[step->operands[i]];
        bool may_be_unset =
            latest && node_has_flag(node, i == 0 ? OP_FORWARDS | OP_ACCEPTS_UNSET : OP_FORWARDS);
        if (!inputs[i] && !may_be_unset) return refuse_absent(call, wire, &node->origin);
    }
    return true;
}

/* A GraphDef's inputs are values, whatever its operators do with them; so is a variable that is fed. */
static bool is_updated_in_place(const CallState *call, int cell) {
    return cell < call->selection->feeds.count && !call->wires[cell].is_alias &&
           call->selection->model->dialect != DIALECT_TENSORFLOW;
}

static bool store_update(CallState *call, int cell, Node *update) {
    const Node *old = call->cells[cell];
    if (is_updated_in_place(call, cell) &&
        (old->dtype != update->dtype || !shape_equal(&old->shape, &update->shape)))
        return graph_fail(call->graph, FUSEL_INVALID, "input '%s' is %s%s, and cannot become %s%s in place",
                          call->selection->feeds.items[cell].name, dtype_name(old->dtype),
                          shape_text(&old->shape).text, dtype_name(update->dtype),
                          shape_text(&update->shape).text);
    call->cells[cell] = update;
    return true;
}

static bool lower_writing_step(CallState *call, const NodeStep *step, Node **inputs) {
    Node *updates[MOST_UPDATES] = {0};
    if (!lower_hooked(call, step->node, inputs, &call->values[step->first_output], updates)) return false;
    for (int i = 0; i < MIN(step->node->input_count, MOST_UPDATES); i++)
        if (updates[i] && !store_update(call, call->wires[step->operands[i]].cell, updates[i])) return false;
    return true;
}

/* Nothing reads the primitives from `first` on, and yet their faults must be raised. */
static bool keep_faults(Graph *graph, int first) {
    for (int id = first; id < graph->nodes.count; id++)
        if (graph_can_fault(graph->nodes.items[id]) && !graph_output(graph, graph->nodes.items[id], NO_SLOT))
            return false;
    return true;
}

static bool lower_chain(CallState *call, int first);

static Node *operand_now(const CallState *call, const NodeStep *step, int input) {
    const Wire *wire = &call->wires[step->operands[input]];
    Node *value = wire->is_alias ? call->cells[wire->cell] : call->values[step->operands[input]];
    if (!value) refuse_absent(call, wire, &step->node->origin);
    return value;
}

/* Bind reads the selector, so the plan holds for as long as the same branch is taken. */
static bool lower_branch(CallState *call, const NodeStep *step) {
    Graph *graph = call->graph;
    Node *selector = operand_now(call, step, 0);
    int which;
    graph->origin = &step->node->origin;
    if (!selector) return false;
    Tensor chosen = {selector->dtype, selector->shape,
                     selector->count == 1 ? bind_read(graph, selector) : NULL};
    if (!context_ok(graph->cx) || !choose_branch(step->node, &chosen, &which, graph->cx->error) ||
        !lower_chain(call, step->firsts[which]))
        return false;
    const Subgraph *branch = &step->node->subgraphs[which];
    for (int i = 0; i < branch->result_count; i++)
        if (!(call->values[step->first_output + i] = operand_now(call, step, branch->first_result + i)))
            return false;
    return true;
}

static bool lower_step(CallState *call, const NodeStep *step) {
    const ModelNode *node = step->node;
    Node **outputs = &call->values[step->first_output], **inputs = call->operands;
    if (node_has_flag(node, OP_VARIABLE) && !step->folded) return true;
    if (step->folded) {
        call->graph->origin = &node->origin;
        outputs[0] = graph_weight(call->graph, step->folded);
        return outputs[0] != NULL;
    }
    if (step->is_refused) return refuse_node(node, call->graph->cx->error);
    if (node_has_flag(node, OP_BRANCHES)) return lower_branch(call, step);
    if (!node->op->lower)
        return error_at(call->graph->cx->error, FUSEL_UNSUPPORTED, &node->origin,
                        "runs on the host, and so is in no one plan");
    call->operands += operand_room(node);
    if (!gather_inputs(call, step, inputs)) return false;
    if (node->op->writes) return lower_writing_step(call, step, inputs);
    int first = call->graph->nodes.count;
    return lower_hooked(call, node, inputs, outputs, NULL) &&
           (!step->only_awaited || keep_faults(call->graph, first));
}

static bool lower_chain(CallState *call, int first) {
    const NodeStep *steps = call->selection->wiring->steps.items;
    for (int i = first; i != NO_STEP; i = steps[i].next)
        if (!lower_step(call, &steps[i])) return false;
    return true;
}

/* A variable, and a write that yields the variable itself, are fetched as they are when the run ends. */
static bool fetch_value(const CallState *call, int value, Node **result) {
    const Wire *wire = &call->wires[value];
    bool is_variable = wire->is_alias && node_has_flag(wire->port.node, OP_VARIABLE | OP_RETURNS_TARGET);
    *result = is_variable ? call->cells[wire->cell] : call->values[value];
    return *result || refuse_absent(call, wire, &wire->port.node->origin);
}

static bool lower_steps(CallState *call, CallValues *values) {
    const Selection *selection = call->selection;
    const Wiring *wiring = selection->wiring;
    Node **variables = call->cells + selection->feeds.count;
    for (int i = 0; i < selection->feeds.count; i++) {
        const Node *value = values->feeds[i];
        if (!value || !(selection->segment || check_feed(&selection->feeds.items[i], value->dtype,
                                                         &value->shape, call->graph->cx->error)))
            return false;
        call->values[i] = call->cells[i] = values->feeds[i];
    }
    for (int i = 0; i < selection->variables.count; i++) variables[i] = values->variables[i];

    if (!lower_chain(call, wiring->first_step)) return false;

    for (int i = 0; i < selection->fetches.count; i++)
        if (!fetch_value(call, wiring->fetches[i], &values->fetches[i])) return false;
    for (int i = 0; i < selection->feeds.count; i++)
        if (is_updated_in_place(call, i)) values->feeds[i] = call->cells[i];
    for (int i = 0; i < selection->variables.count; i++) values->variables[i] = variables[i];
    return true;
}

bool lower_call(Graph *graph, const Selection *selection, const ModelHook *hook, CallValues *values) {
    const Wiring *wiring = selection->wiring;
    const Origin *origin = graph->origin;
    Error limit;
    error_clear(&limit);
    CallState call = {.graph = graph,
                      .selection = selection,
                      .hook = hook,
                      .limit = &limit,
                      .wires = wiring->wires.items,
                      .values = NEW_ARRAY(graph->cx, Node *, wiring->wires.count),
                      .cells =
                          NEW_ARRAY(graph->cx, Node *, selection->feeds.count + selection->variables.count),
                      .operands = NEW_ARRAY(graph->cx, Node *, wiring->operand_room)};
    bool ok = context_ok(graph->cx) && lower_steps(&call, values);
    graph->origin = origin;
    return ok && (!limit.status || error_set(graph->cx->error, limit.status, "%s", limit.message));
}
