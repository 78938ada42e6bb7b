/* If, Case and While. Each of their functions is inlined as a call within a subgraph. The source's node
 * becomes an IdentityN over a new branch or loop, as a call's does over its body. */
#include <string.h>

#include "import/tensorflow/importer.h"

struct PendingLoop {
    ModelNode *whole, *loop;
    ModelNode *
        *states; /* for each of the source's loop variables, an Identity through which the body reads it */
    ModelNode *body, *first_test, *next_test;
    const TfValue *types;
};

enum { TF_RESOURCE = 20 };

static bool is_a(const ModelNode *node, const char *op) {
    static const char stateless[] = "Stateless";
    const char *own = node->origin.op;
    return strcmp(strncmp(own, stateless, strlen(stateless)) == 0 ? own + strlen(stateless) : own, op) == 0;
}

bool tf_has_subgraphs(const ModelNode *node) {
    return is_a(node, "If") || is_a(node, "Case") || is_a(node, "While");
}

/* Leaves `scope` at the one in which the value's own placeholders are bound. */
static const TfValue *find_attribute(TfImporter *importer, const TfNode *source, const char *key,
                                     const TfScope **scope) {
    for (int i = source->attr.count - 1; i >= 0; i--)
        if (strcmp(source->attr.items[i]->key, key) == 0)
            return tf_resolve_value(importer, scope, source->attr.items[i]->value);
    return NULL;
}

static ModelNode *add_call(TfImporter *importer, const ModelNode *whole, Subgraph *within, const char *role,
                           const Port *arguments, int count) {
    ModelNode *call = model_add_helper(importer->model, whole, within, "NoOp", arguments, count);
    if (call) call->origin.name = context_format(importer->cx, "%s/%s", whole->origin.name, role);
    return call && call->origin.name ? call : NULL;
}

static bool inline_attribute(TfImporter *importer, UnwiredNode pending, const char *key, ModelNode *call) {
    const TfScope *scope = pending.scope;
    const TfValue *value = call ? find_attribute(importer, pending.source, key, &scope) : NULL;
    if (!value || !value->func) return INVALID(importer, "its attribute '%s' names no function", key);
    return tf_inline_function(importer, pending.scope, scope, value->func, call);
}

static Port *outputs_of(TfImporter *importer, ModelNode *node) {
    Port *ports = NEW_ARRAY(importer->cx, Port, node->output_count);
    for (int i = 0; ports && i < node->output_count; i++) ports[i] = (Port){node, i};
    return ports;
}

/* The new node takes over the source's operator, and waits in its place. */
static ModelNode *add_owner(TfImporter *importer, const ModelNode *whole, int input_count,
                            int subgraph_count) {
    Model *model = importer->model;
    ModelNode *owner =
        model_add_helper(model, whole, whole->within, whole->origin.op, whole->inputs, input_count);
    return owner && model_add_controls(model, owner, whole->controls, whole->control_count) &&
                   model_add_subgraphs(model, owner, subgraph_count)
               ? owner
               : NULL;
}

static bool stand_for(TfImporter *importer, ModelNode *whole, ModelNode *owner, Port *outputs, int count) {
    whole->origin.op = count ? "IdentityN" : "NoOp";
    whole->inputs = outputs;
    whole->input_count = whole->output_count = count;
    whole->control_count = 0;
    return outputs && model_add_controls(importer->model, whole, &owner, 1);
}

/* Branches */

static bool add_branch(TfImporter *importer, UnwiredNode pending, const TfValue *cases, const TfScope *scope,
                       Subgraph *branch) {
    const ModelNode *whole = pending.node;
    int which = (int)(branch - branch->owner->subgraphs);
    const char *role = cases ? context_format(importer->cx, "case%d", which) : which ? "else" : "then";
    ModelNode *call =
        role ? add_call(importer, whole, branch, role, whole->inputs + 1, whole->input_count - 1) : NULL;
    if (!call ||
        !(cases ? tf_inline_function(importer, pending.scope, scope, cases->list->func.items[which], call)
                : inline_attribute(importer, pending, which ? "else_branch" : "then_branch", call)))
        return false;
    if (importer->cx->bytes > importer->most_bytes)
        return INVALID(importer, "its branches would pass the limit of %d MiB", MAX_INLINED_BYTES >> 20);
    if (which && call->output_count != branch->owner->output_count)
        return INVALID(importer, "its branches give %d and %d results", branch->owner->output_count,
                       call->output_count);
    branch->owner->output_count = call->output_count;
    const Port *results = outputs_of(importer, call);
    return results && model_set_results(importer->model, branch, results, call->output_count) &&
           model_add_controls(importer->model, branch->owner, &call, 1);
}

static bool add_branches(TfImporter *importer, UnwiredNode pending) {
    const TfScope *scope = pending.scope;
    const TfValue *cases = find_attribute(importer, pending.source, "branches", &scope);
    if (!is_a(pending.node, "Case"))
        cases = NULL;
    else if (!cases || !cases->list || !cases->list->func.count)
        return INVALID(importer, "its attribute 'branches' names no functions");
    if (!pending.node->input_count) return INVALID(importer, "it has no condition");
    ModelNode *owner = add_owner(importer, pending.node, 1, cases ? cases->list->func.count : 2);
    for (int i = 0; owner && i < owner->subgraph_count; i++)
        if (!add_branch(importer, pending, cases, scope, &owner->subgraphs[i])) return false;
    return owner &&
           stand_for(importer, pending.node, owner, outputs_of(importer, owner), owner->output_count);
}

/* Loops. The condition is inlined twice, before the loop and at the end of its body, so that a round is one
 * segment. */

static ModelNode *add_test(TfImporter *importer, UnwiredNode pending, Subgraph *within, const char *role,
                           const Port *states) {
    const ModelNode *whole = pending.node;
    ModelNode *test = states ? add_call(importer, whole, within, role, states, whole->input_count) : NULL;
    if (test && within == whole->within &&
        !model_add_controls(importer->model, test, whole->controls, whole->control_count))
        return NULL;
    if (!inline_attribute(importer, pending, "cond", test)) return NULL;
    return test->output_count == 1 || INVALID(importer, "its condition gives %d results", test->output_count)
               ? test
               : NULL;
}

/* A condition that reads variables waits for the whole body. Any other needs only its own operands. */
static const Port *next_states(TfImporter *importer, UnwiredNode pending, ModelNode *body) {
    const TfValue *value = find_attribute(importer, pending.source, "cond", &pending.scope);
    const char *name = value && value->func ? value->func->name : "";
    const Function *test = map_get(&importer->functions, name, strlen(name));
    return test && !test->signature->is_stateful ? body->inputs : outputs_of(importer, body);
}

static bool add_loop(TfImporter *importer, UnwiredNode pending) {
    ModelNode *whole = pending.node;
    const TfScope *scope = pending.scope;
    int count = whole->input_count;
    PendingLoop loop = {whole, add_owner(importer, whole, 0, 1), NEW_ARRAY(importer->cx, ModelNode *, count),
                        .types = find_attribute(importer, pending.source, "T", &scope)};
    Port *states = NEW_ARRAY(importer->cx, Port, count);
    if (!context_ok(importer->cx)) return false;
    Subgraph *body = loop.loop->subgraphs;
    for (int i = 0; i < count; i++) {
        loop.states[i] = model_add_helper(importer->model, whole, body, "Identity", &whole->inputs[i], 1);
        if (!(states[i].node = loop.states[i])) return false;
    }
    loop.body = add_call(importer, whole, body, "body", states, count);
    if (!inline_attribute(importer, pending, "body", loop.body)) return false;
    if (loop.body->output_count != count)
        return INVALID(importer, "its body takes %d values, and gives %d", count, loop.body->output_count);
    loop.next_test = add_test(importer, pending, body, "cond", next_states(importer, pending, loop.body));
    loop.first_test =
        loop.next_test ? add_test(importer, pending, whole->within, "first_cond", whole->inputs) : NULL;
    PendingLoop *kept = loop.first_test ? context_copy(importer->cx, &loop, 1, sizeof loop) : NULL;
    return kept && LIST_PUSH(importer->cx, importer->loops, kept);
}

bool tf_add_subgraphs(TfImporter *importer, UnwiredNode pending) {
    return is_a(pending.node, "While") ? add_loop(importer, pending) : add_branches(importer, pending);
}

/* Whether the body gives the variable back as it was. A cycle of identities ends the search. */
static bool is_invariant(const Model *model, const PendingLoop *loop, int variable) {
    Port port = {loop->body, variable};
    for (int left = model->nodes.count; left > 0 && port.node != loop->states[variable]; left--) {
        const char *op = port.node->origin.op;
        if ((strcmp(op, "Identity") != 0 && strcmp(op, "IdentityN") != 0) ||
            port.index >= port.node->input_count || !port.node->within ||
            port.node->within->depth < loop->loop->subgraphs->depth)
            return false;
        port = port.node->inputs[port.index];
    }
    return port.node == loop->states[variable];
}

static bool is_resource(const PendingLoop *loop, int variable) {
    const TfList *types = loop->types ? loop->types->list : NULL;
    return types && variable < types->type.count && types->type.items[variable] == TF_RESOURCE;
}

/* What does not change is read from outside, so that weights stay constants and variables stay variables. */
static bool finish_loop(TfImporter *importer, const PendingLoop *loop) {
    Model *model = importer->model;
    ModelNode *node = loop->loop;
    int count = loop->whole->input_count, carried = 0;
    Port *outputs = context_copy(importer->cx, loop->whole->inputs, (size_t)count, sizeof *outputs);
    Port *results = NEW_ARRAY(importer->cx, Port, RESULT_STATE + count);
    node->inputs = NEW_ARRAY(importer->cx, Port, LOOP_STATE + count);
    if (!outputs || !results || !node->inputs) return false;
    node->inputs[LOOP_CONDITION] = (Port){loop->first_test, 0};
    results[RESULT_CONDITION] = (Port){loop->next_test, 0};
    for (int i = 0; i < count; i++) {
        if (is_invariant(model, loop, i)) continue;
        if (is_resource(loop, i)) node->origin.op = "While that changes a handle";
        node->inputs[LOOP_STATE + carried] = outputs[i];
        results[RESULT_STATE + carried] = (Port){loop->body, i};
        outputs[i] = (Port){node, carried++};
    }
    node->input_count = LOOP_STATE + carried;
    node->output_count = carried;
    if (!model_add_parameters(model, node, carried, 0)) return false;
    for (int i = 0; i < count; i++)
        if (outputs[i].node == node)
            loop->states[i]->inputs[0] =
                (Port){node->subgraphs->parameters.items[LOOP_STATE + outputs[i].index], 0};
    return model_set_results(model, node->subgraphs, results, RESULT_STATE + carried) &&
           model_add_controls(model, node, &loop->body, 1) &&
           stand_for(importer, loop->whole, node, outputs, count);
}

/* The inner ones come first, since a variable may pass through them. */
bool tf_finish_loops(TfImporter *importer) {
    for (int i = importer->loops.count - 1; i >= 0; i--)
        if (!finish_loop(importer, importer->loops.items[i])) return false;
    return true;
}
