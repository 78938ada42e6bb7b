/* Selecting a call: the nodes that its fetches and targets need, wired to its feeds and variables. */
#include <string.h>

#include "base/text.h"
#include "import/signature.h"
#include "lower/driver.h"
#include "lower/pruning.h"

typedef enum VisitState { UNSEEN, OPEN, CLOSED } VisitState;

/* What one selection knows of a node. */
typedef struct Mark {
    VisitState visit;
    int next_edge;       /* while it is open: its inputs count first, then its controls */
    int step;            /* once it is closed and wired */
    int *feed_of_output; /* NULL if none is fed; else the feed's number plus one, or 0 */
    bool used;           /* a fetch or a write reads it, however indirectly */
    bool reads, writes;  /* a variable, in one of its subgraphs */
    bool below_feed;     /* a tensor above it that is no input is fed */
    const char *key;     /* its name as an input */
} Mark;

typedef struct Selector {
    Context *cx;      /* for what the selection keeps */
    Context *scratch; /* for the rest */
    const Model *model;
    Selection *selection;
    Mark *marks;             /* by node */
    int *cell_of_variable;   /* by variable: its cell plus one, or 0 */
    const ModelNode **stack; /* of the open nodes */
    const ModelNode *on_cycle;
    ModelNodes roots;
    bool writes_constants; /* a first try has found that the call writes what a shortcut takes for constant */
} Selector;

static Mark *mark_of(const Selector *selector, const ModelNode *node) {
    return &selector->marks[node->index];
}

/* The number of the feed that replaces this tensor, or -1. */
static int feed_of(const Selector *selector, Port port) {
    const int *feeds = mark_of(selector, port.node)->feed_of_output;
    return feeds && port.index < port.node->output_count ? feeds[port.index] - 1 : -1;
}

static bool is_wholly_fed(const Selector *selector, const ModelNode *node) {
    for (int i = 0; i < node->output_count; i++)
        if (feed_of(selector, (Port){(ModelNode *)node, i}) < 0) return false;
    return node->output_count > 0;
}

static const Tensor *folded_value(const Selector *selector, const ModelNode *node) {
    return selector->model->unfolded || mark_of(selector, node)->below_feed ? NULL : node->facts->folded;
}

static bool takes_shortcut(const Selector *selector, const ModelNode *node) {
    const Shortcut *shortcut = node ? node->shortcut : NULL;
    return shortcut && !mark_of(selector, shortcut->from)->below_feed &&
           !folded_value(selector, shortcut->from) && !shortcut->to->facts->status &&
           (!shortcut->pays || shortcut->pays(shortcut->from)) &&
           (!shortcut->constant || folded_value(selector, shortcut->constant) ||
            (!selector->writes_constants && model_variable_index(shortcut->constant) >= 0));
}

/* The tensor that is computed in place of this one. */
static Port stand_in(const Selector *selector, Port port) {
    bool leads_on = takes_shortcut(selector, port.node) && port.node->shortcut->from == port.node;
    return leads_on && port.index == 0 ? (Port){port.node->shortcut->to, 0} : port;
}

/* Names */

static bool find_port(Selector *selector, const char *name, const char *use, bool needs_output, Port *port) {
    *port = model_find_as(selector->model, strcmp(use, "feed") == 0 ? FUSEL_INPUTS : FUSEL_OUTPUTS, name);
    Error *error = selector->cx->error;
    if (!port->node)
        return error_set(error, FUSEL_INVALID, "cannot %s '%s': nothing in the model has that name", use,
                         name);
    if (port->node->within)
        return error_at(error, FUSEL_INVALID, &port->node->origin,
                        "cannot %s '%s': it is within a loop or a branch", use, name);
    if (port->index < port->node->output_count || (!needs_output && port->index == 0)) return true;
    if (port->node->output_count == 0)
        return error_at(error, FUSEL_INVALID, &port->node->origin,
                        "cannot %s '%s': the node has 0 outputs, but can be run as a target", use, name);
    return error_at(error, FUSEL_INVALID, &port->node->origin, "cannot %s '%s': the node has %d outputs", use,
                    name, port->node->output_count);
}

static bool name_port(Selector *selector, const char *name, const char *use, NamedPort *named) {
    named->name = context_string(selector->cx, name, strlen(name));
    return named->name && find_port(selector, name, use, true, &named->port);
}

static bool add_feed(Selector *selector, NamedPort feed) {
    NamedPorts *feeds = &selector->selection->feeds;
    Mark *mark = mark_of(selector, feed.port.node);
    int variable = model_variable_index(feed.port.node);
    if (feed_of(selector, feed.port) >= 0 || (variable >= 0 && selector->cell_of_variable[variable]))
        return error_set(selector->cx->error, FUSEL_INVALID, "'%s' is fed twice", feed.name);
    if (!mark->feed_of_output)
        mark->feed_of_output = NEW_ARRAY(selector->scratch, int, feed.port.node->output_count);
    if (!mark->feed_of_output || !LIST_PUSH(selector->cx, *feeds, feed)) return false;
    mark->feed_of_output[feed.port.index] = feeds->count;
    if (variable >= 0) selector->cell_of_variable[variable] = feeds->count;
    return true;
}

static bool add_feeds(Selector *selector, const char *const *names) {
    const NamedPorts *inputs = &selector->model->inputs;
    for (int i = 0; !names && i < inputs->count; i++) /* a signature may take an inner tensor as an input */
        if (!node_has_flag(inputs->items[i].port.node, OP_FED) && !add_feed(selector, inputs->items[i]))
            return false;
    for (NamedPort feed; names && *names; names++)
        if (!name_port(selector, *names, "feed", &feed) || !add_feed(selector, feed)) return false;
    return true;
}

static bool add_fetches(Selector *selector, const char *const *names, const char *const *targets) {
    NamedPorts *fetches = &selector->selection->fetches;
    if (!names && !(targets && *targets)) *fetches = selector->model->outputs;
    for (NamedPort fetch; names && *names; names++)
        if (!name_port(selector, *names, "fetch", &fetch) || !LIST_PUSH(selector->cx, *fetches, fetch))
            return false;
    return true;
}

/* What was folded or inferred at load does not hold below a constant or an inner tensor that is fed. */
static void mark_below_feeds(Selector *selector) {
    for (int i = 0; i < selector->model->nodes.count; i++) {
        const ModelNode *node = selector->model->nodes.items[i];
        int variable = model_variable_index(node);
        selector->marks[i].below_feed = variable >= 0 && selector->cell_of_variable[variable];
        for (int k = 0; k < node->input_count; k++) {
            const Port *port = &node->inputs[k];
            if (!port->node) continue;
            bool is_plain_input = node_has_flag(port->node, OP_FED) && port->node->input_count == 0;
            selector->marks[i].below_feed |=
                feed_of(selector, *port) >= 0 ? !is_plain_input : mark_of(selector, port->node)->below_feed;
        }
    }
}

/* The walk: depth first from each fetch, so that the order follows the graph's structure. */

/* The node at the other end of an input or control edge, or NULL if a feed cuts the edge. */
static const ModelNode *edge_source(const Selector *selector, const ModelNode *node, int edge) {
    if (edge >= node->input_count) {
        const ModelNode *control = node->controls[edge - node->input_count];
        return is_wholly_fed(selector, control) ||
                       (takes_shortcut(selector, control) && control->shortcut->from != control)
                   ? NULL
                   : control;
    }
    Port port = node->inputs[edge];
    return port.node && feed_of(selector, port) < 0 ? stand_in(selector, port).node : NULL;
}

static bool is_refused(const Selector *selector, const ModelNode *node) {
    return !node->op || (node->facts->status != FUSEL_OK &&
                         !(node->facts->rests_on_types && mark_of(selector, node)->below_feed));
}

/* A parameter's input only tells its type. */
static int edge_count(const Selector *selector, const ModelNode *node) {
    bool stands_alone =
        folded_value(selector, node) || node->parameter || (node->within && is_refused(selector, node));
    return stands_alone ? 0 : node->input_count + node->control_count;
}

static bool walk_from(Selector *selector, const ModelNode *root) {
    if (!LIST_PUSH(selector->scratch, selector->roots, root)) return false;
    if (mark_of(selector, root)->visit != UNSEEN) return true;
    int depth = 0;
    selector->stack[depth++] = root;
    while (depth > 0) {
        const ModelNode *node = selector->stack[depth - 1];
        Mark *mark = mark_of(selector, node);
        mark->visit = OPEN;
        if (mark->next_edge == edge_count(selector, node)) {
            mark->visit = CLOSED;
            depth--;
            if (!LIST_PUSH(selector->cx, selector->selection->nodes, node)) return false;
            continue;
        }
        const ModelNode *source = edge_source(selector, node, mark->next_edge++);
        if (source && mark_of(selector, source)->visit == OPEN) selector->on_cycle = source;
        if (source && mark_of(selector, source)->visit == UNSEEN) selector->stack[depth++] = source;
    }
    return true;
}

static bool walk(Selector *selector, const char *const *targets) {
    const NamedPorts *fetches = &selector->selection->fetches;
    for (int i = 0; i < fetches->count; i++) {
        Port fetch = fetches->items[i].port;
        if (feed_of(selector, fetch) < 0 && !walk_from(selector, stand_in(selector, fetch).node))
            return false;
    }
    const Signature *signature = fetches->count || (targets && *targets) ? NULL : selector->model->signature;
    for (int i = 0; signature && i < signature->effects.count; i++)
        if (!walk_from(selector, signature->effects.items[i])) return false;
    for (Port port; targets && *targets; targets++) {
        if (!find_port(selector, *targets, "run", false, &port)) return false;
        if (!is_wholly_fed(selector, port.node) && !walk_from(selector, port.node)) return false;
    }
    return true;
}

/* Refusals. A node in a subgraph is held against only the runs that come to it. */

static bool refuse_unsupported(Selector *selector) {
    const Selection *selection = selector->selection;
    const ModelNode **nodes = NEW_ARRAY(selector->scratch, const ModelNode *, selection->nodes.count);
    int count = 0;
    for (int i = 0; nodes && i < selection->nodes.count; i++)
        if (!selection->nodes.items[i]->within) nodes[count++] = selection->nodes.items[i];
    const char *list = nodes ? list_unsupported(selector->scratch, selector->model, nodes, count) : NULL;
    if (!list || !*list) return list != NULL;
    return error_set(selector->cx->error, FUSEL_UNSUPPORTED, "these are needed, and not supported:\n%.*s",
                     (int)strlen(list) - 1, list);
}

static bool refuse_invalid(Selector *selector) {
    Error *error = selector->cx->error;
    if (selector->on_cycle)
        return error_at(error, FUSEL_INVALID, &selector->on_cycle->origin, "depends on its own result");
    for (int i = 0; i < selector->selection->nodes.count; i++) {
        const ModelNode *node = selector->selection->nodes.items[i];
        if (!node->within && is_refused(selector, node)) return refuse_node(node, error);
    }
    return true;
}

static bool must_be_fed(const ModelNode *node) {
    return node_has_flag(node, OP_FED) && (node->input_count == 0 || !node->inputs[0].node);
}

static bool feed_needed_inputs(Selector *selector) {
    const NamedPorts *inputs = &selector->model->inputs;
    for (int i = 0; i < inputs->count; i++) {
        const NamedPort *input = &inputs->items[i];
        const ModelNode *node = input->port.node;
        bool needed = must_be_fed(node) && mark_of(selector, node)->visit == CLOSED;
        if (needed && feed_of(selector, input->port) < 0 && !add_feed(selector, *input)) return false;
    }
    return true;
}

static bool refuse_missing_feeds(Selector *selector) {
    Text names = {.cx = selector->scratch};
    int missing = 0;
    const NamedPorts *inputs = &selector->model->inputs;
    for (int i = 0; i < inputs->count; i++)
        mark_of(selector, inputs->items[i].port.node)->key = inputs->items[i].name;
    for (int i = 0; i < selector->selection->nodes.count; i++) {
        const ModelNode *node = selector->selection->nodes.items[i];
        if (must_be_fed(node) && !is_wholly_fed(selector, node))
            text_print(&names, "%s'%s'", missing++ ? ", " : "",
                       mark_of(selector, node)->key ?: node->origin.name);
    }
    if (missing == 0 || !context_ok(selector->cx)) return missing == 0;
    return error_set(selector->cx->error, FUSEL_INVALID, "%s %s %s needed and not given",
                     missing > 1 ? "inputs" : "input", names.data, missing > 1 ? "are" : "is");
}

/* Wiring */

static bool number_variables(Selector *selector) {
    enum { WANTED = -1 };
    Selection *selection = selector->selection;
    for (int i = 0; i < selection->nodes.count; i++) {
        int variable = model_variable_index(selection->nodes.items[i]);
        if (variable >= 0 && !selector->cell_of_variable[variable] &&
            !folded_value(selector, selection->nodes.items[i]))
            selector->cell_of_variable[variable] = WANTED;
    }
    for (int i = 0; i < selector->model->variables.count; i++) {
        if (selector->cell_of_variable[i] != WANTED) continue;
        if (!LIST_PUSH(selector->cx, selection->variables, (SelectedVariable){.index = i})) return false;
        selector->cell_of_variable[i] = selection->feeds.count + selection->variables.count;
    }
    return true;
}

static void mark_used(Selector *selector) {
    const Selection *selection = selector->selection;
    for (int i = 0; i < selection->fetches.count; i++)
        mark_of(selector, stand_in(selector, selection->fetches.items[i].port).node)->used = true;
    for (int i = selection->nodes.count - 1; i >= 0; i--) {
        const ModelNode *node = selection->nodes.items[i];
        mark_of(selector, node)->used |= node->op && node->op->writes;
        for (int k = 0; mark_of(selector, node)->used && k < node->input_count; k++)
            if (edge_source(selector, node, k))
                mark_of(selector, edge_source(selector, node, k))->used = true;
    }
}

static int value_of(const Selector *selector, Port port) {
    if (!port.node) return NO_VALUE;
    int feed = feed_of(selector, port);
    if (feed >= 0) return feed;
    port = stand_in(selector, port);
    return selector->selection->wiring->steps.items[mark_of(selector, port.node)->step].first_output +
           port.index;
}

static bool wire_inputs(Selector *selector, NodeStep *step) {
    Selection *selection = selector->selection;
    const ModelNode *node = step->node;
    for (int edge = 0; edge < edge_count(selector, node); edge++) {
        const ModelNode *source = edge_source(selector, node, edge);
        if (source) step->after[step->after_count++] = mark_of(selector, source)->step;
        if (edge >= node->input_count) continue;
        step->operands[edge] = value_of(selector, node->inputs[edge]);
        if (step->operands[edge] == NO_VALUE) continue;
        step->reads |=
            selection->wiring->wires.items[step->operands[edge]].is_alias && !operator_writes(node->op, edge);
        if (!operator_writes(node->op, edge)) continue;
        int cell = selection->wiring->wires.items[step->operands[edge]].cell;
        if (cell == NO_CELL)
            return error_at(selector->cx->error, FUSEL_INVALID, &node->origin,
                            "writes to '%s', which is neither a variable nor an input",
                            node->inputs[edge].node->origin.name);
        if (cell >= selection->feeds.count)
            selection->variables.items[cell - selection->feeds.count].written = true;
    }
    return true;
}

static Wire output_wire(const Selector *selector, const NodeStep *step, int output) {
    const ModelNode *node = step->node;
    Wire wire = {.cell = NO_CELL};
    bool forwards = node_has_flag(node, output == 0 ? OP_FORWARDS | OP_RETURNS_TARGET : OP_FORWARDS);
    if (node_has_flag(node, OP_VARIABLE) && !step->folded)
        wire = (Wire){.cell = selector->cell_of_variable[model_variable_index(node)] - 1, .is_alias = true};
    else if (forwards && output < step->operand_count && step->operands[output] != NO_VALUE)
        wire = selector->selection->wiring->wires.items[step->operands[output]];
    wire.port = (Port){(ModelNode *)node, output};
    return wire;
}

static bool add_step(Selector *selector, const ModelNode *node) {
    Wiring *wiring = selector->selection->wiring;
    NodeStep step = {.node = node,
                     .folded = folded_value(selector, node),
                     .is_refused = is_refused(selector, node),
                     .operand_count = edge_count(selector, node) ? node->input_count : 0,
                     .operands = NEW_ARRAY(selector->cx, int, node->input_count),
                     .first_output = wiring->wires.count,
                     .only_awaited = !mark_of(selector, node)->used,
                     .reads = mark_of(selector, node)->reads,
                     .writes = mark_of(selector, node)->writes || (node->op && node->op->writes),
                     .after = NEW_ARRAY(selector->cx, int, edge_count(selector, node))};
    if (!step.operands || !step.after || !wire_inputs(selector, &step)) return false;
    for (int output = 0; output < node->facts->output_room; output++)
        if (!LIST_PUSH(selector->cx, wiring->wires, output_wire(selector, &step, output))) return false;
    mark_of(selector, node)->step = wiring->steps.count;
    if (node->within) {
        mark_of(selector, node->within->owner)->reads |= step.reads;
        mark_of(selector, node->within->owner)->writes |= step.writes;
    }
    wiring->operand_room += operand_room(node);
    return LIST_PUSH(selector->cx, wiring->steps, step);
}

static bool wire_call(Selector *selector) {
    Context *cx = selector->cx;
    Selection *selection = selector->selection;
    Wiring *wiring = selection->wiring = NEW(cx, Wiring);
    if (!wiring || !number_variables(selector)) return false;
    mark_used(selector);
    for (int i = 0; i < selection->feeds.count; i++) {
        Port port = selection->feeds.items[i].port;
        if (!LIST_PUSH(cx, wiring->wires, (Wire){port, i, node_has_flag(port.node, OP_VARIABLE)}))
            return false;
    }
    for (int i = 0; i < selection->nodes.count; i++) {
        const ModelNode *node = selection->nodes.items[i];
        if (!must_be_fed(node) && !add_step(selector, node)) return false;
    }
    wiring->fetches = NEW_ARRAY(cx, int, selection->fetches.count);
    for (int i = 0; wiring->fetches && i < selection->fetches.count; i++)
        wiring->fetches[i] = value_of(selector, selection->fetches.items[i].port);
    if (!wiring->fetches || !order_reads_first(selector->scratch, wiring) || !chain_steps(cx, wiring))
        return false;
    selection->nodes.count = wiring->steps.count;
    for (int i = 0; i < wiring->steps.count; i++) selection->nodes.items[i] = wiring->steps.items[i].node;
    return true;
}

static bool has_written_constant(const Selector *selector) {
    const Selection *selection = selector->selection;
    for (int i = 0; i < selector->model->nodes.count; i++) {
        const Shortcut *shortcut = selector->model->nodes.items[i]->shortcut;
        int variable = shortcut && shortcut->constant ? model_variable_index(shortcut->constant) : -1;
        int selected = variable < 0 ? -1 : selector->cell_of_variable[variable] - 1 - selection->feeds.count;
        if (selected >= 0 && selection->variables.items[selected].written) return true;
    }
    return false;
}

static Selection *try_selecting(Context *cx, const Model *model, const char *const *feeds,
                                const char *const *fetches, const char *const *targets,
                                bool *writes_constants) {
    Context scratch = {.error = cx->error};
    Selector selector = {.cx = cx,
                         .scratch = &scratch,
                         .model = model,
                         .selection = NEW(cx, Selection),
                         .marks = NEW_ARRAY(&scratch, Mark, model->nodes.count),
                         .cell_of_variable = NEW_ARRAY(&scratch, int, model->variables.count),
                         .stack = NEW_ARRAY(&scratch, const ModelNode *, model->nodes.count),
                         .writes_constants = *writes_constants};
    bool ok = context_ok(cx) && add_feeds(&selector, feeds) && add_fetches(&selector, fetches, targets);
    if (ok) {
        selector.selection->model = model;
        mark_below_feeds(&selector);
    }
    ok = ok && walk(&selector, targets) && refuse_unsupported(&selector) && refuse_invalid(&selector) &&
         refuse_pruned_writes(&scratch, model, selector.roots, selector.selection->nodes.items,
                              selector.selection->nodes.count) &&
         (feeds || feed_needed_inputs(&selector)) && refuse_missing_feeds(&selector) && wire_call(&selector);
    *writes_constants = ok && has_written_constant(&selector);
    context_release(&scratch);
    return ok ? selector.selection : NULL;
}

Selection *select_call(Context *cx, const Model *model, const char *const *feeds, const char *const *fetches,
                       const char *const *targets) {
    bool again = false;
    Selection *selection = try_selecting(cx, model, feeds, fetches, targets, &again);
    return again ? try_selecting(cx, model, feeds, fetches, targets, &again) : selection;
}
