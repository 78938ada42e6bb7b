/* If, Loop, Scan, SequenceMap and FlexAttention. Their attributes are used up here; one that is left refuses
 * the node. */
#include <string.h>

#include "import/onnx/nodes.h"
#include "import/onnx/scope.h"
#include "import/onnx/values.h"

enum { FIRST_SCAN_WITHOUT_BATCHES = 9 };

#define INVALID(scope, node, ...) error_at((scope)->cx->error, FUSEL_INVALID, &(node)->origin, __VA_ARGS__)

static bool is_a(const ModelNode *node, const char *op) {
    return strcmp(node->origin.op, op) == 0;
}

static void use_up(ModelNode *node, const char *name) {
    Attribute *attribute = (Attribute *)model_attribute(node, name);
    if (attribute) *attribute = node->attributes[--node->attribute_count];
}

/* Entry `at` of a list of integers, or 0 where there is none. */
static int64_t listed_int(const ModelNode *node, const char *name, int at) {
    const Attribute *list = model_attribute(node, name);
    return list && list->kind == ATTRIBUTE_INTS && at >= 0 && at < list->count ? list->ints[at] : 0;
}

static const OnnxGraph *take_graph(const OnnxScope *scope, const OnnxNode *source, ModelNode *node,
                                   const char *name) {
    use_up(node, name);
    for (int i = 0; i < source->attribute.count; i++) {
        if (strcmp(source->attribute.items[i]->name, name) != 0) continue;
        const OnnxAttribute *attribute = scope_dereference(scope, source->attribute.items[i]);
        if (attribute && attribute->g) return attribute->g;
    }
    INVALID(scope, node, "attribute '%s' is missing, or is no graph", name);
    return NULL;
}

/* Bodies */

static bool define_initialisers(OnnxScope *scope, const OnnxGraph *graph) {
    OnnxImporter *importer = scope->importer;
    for (int i = 0; i < graph->initializer.count + graph->sparse_initializer.count; i++) {
        ModelNode *node = onnx_add_initialiser(importer->model, importer->storage, graph, i);
        if (!node) return false;
        node->within = scope->within;
        if (node->input_count) node->inputs->node->within = scope->within;
        const Port *named = map_get(scope->names, node->origin.name, strlen(node->origin.name));
        if (!(named && named->node->parameter) && !scope_define(scope, node->origin.name, (Port){node, 0}))
            return false;
    }
    return true;
}

/* Inputs after those that are given must have initialisers, as all did in early files. */
static bool define_sources(OnnxScope *scope, const OnnxGraph *graph, int first_parameter) {
    const Subgraph *subgraph = scope->within;
    int given = subgraph->parameters.count - first_parameter;
    if (graph->input.count < given)
        return INVALID(scope, subgraph->owner, "its body takes %d inputs, and is given %d",
                       graph->input.count, given);
    for (int i = 0; i < given; i++) {
        ModelNode *parameter = subgraph->parameters.items[first_parameter + i];
        parameter->origin.name = graph->input.items[i]->name;
        if (!scope_define(scope, parameter->origin.name, (Port){parameter, 0})) return false;
    }
    if (!define_initialisers(scope, graph)) return false;
    for (int i = given; i < graph->input.count; i++)
        if (!map_get(scope->names, graph->input.items[i]->name, strlen(graph->input.items[i]->name)))
            return INVALID(scope, subgraph->owner, "its body takes %d inputs, and is given %d",
                           graph->input.count, given);
    return true;
}

/* The graph's outputs come after `first_result` absent ones. */
static bool set_results(const OnnxScope *scope, const OnnxGraph *graph, int first_result) {
    Model *model = scope->importer->model;
    Subgraph *subgraph = scope->within;
    int count = first_result + graph->output.count;
    Port *results = NEW_ARRAY(scope->cx, Port, count);
    subgraph->declared = NEW_ARRAY(model->cx, PartialType, count);
    for (int i = first_result; results && subgraph->declared && i < count; i++) {
        const OnnxValueInfo *output = graph->output.items[i - first_result];
        onnx_tensor_type(output->type, &subgraph->declared[i]);
        if (!scope_resolve(scope, output->name, &subgraph->owner->origin, &results[i])) return false;
    }
    return context_ok(model->cx) && model_set_results(model, subgraph, results, count);
}

/* What a function's call brings in anew, it must pay for. */
static bool charge_graph(const OnnxScope *scope, const OnnxGraph *graph) {
    if (!scope->depth) return true;
    int64_t cost =
        (int64_t)graph->input.count + 4 * (int64_t)graph->output.count + graph->sparse_initializer.count;
    for (int i = 0; i < graph->initializer.count; i++) {
        const OnnxTensor *tensor = graph->initializer.items[i];
        cost += 1 + (int64_t)(tensor->raw_data.size / 64) +
                (tensor->int32_data.count + tensor->uint64_data.count) / 16;
    }
    return charge_nodes(scope->importer, graph->node, scope->call_name, cost);
}

static OnnxScope inner_scope(const OnnxScope *outer, Context *scratch, Map *names, const ModelNode *owner) {
    OnnxScope scope = *outer;
    scope.cx = scratch;
    scope.names = names;
    scope.call_name = owner->origin.name;
    scope.outer = outer;
    return scope;
}

static bool add_body(const OnnxScope *outer, const OnnxGraph *graph, Subgraph *subgraph, int first_parameter,
                     int first_result) {
    Context scratch = {.error = outer->cx->error};
    Map names = {0};
    OnnxScope scope = inner_scope(outer, &scratch, &names, subgraph->owner);
    scope.within = subgraph;
    bool ok = charge_graph(&scope, graph) && define_sources(&scope, graph, first_parameter) &&
              scope_add_nodes(&scope, graph->node) && set_results(&scope, graph, first_result);
    context_release(&scratch);
    return ok;
}

static bool set_output_count(const OnnxScope *scope, ModelNode *node, int count, int carried_count) {
    if (count < node->output_count || count < carried_count)
        return INVALID(scope, node, "has %d outputs, and its body gives %d",
                       MAX(node->output_count, carried_count), MAX(count, 0));
    node->output_count = count;
    return count <= MAX_OUTPUTS || INVALID(scope, node, "is past the limit of %d outputs", MAX_OUTPUTS);
}

/* Makes the node's inputs `count` in number, of which the first `absent` are new and absent. */
static bool shift_inputs(const OnnxScope *scope, ModelNode *node, int absent, int count) {
    Port *inputs = NEW_ARRAY(scope->importer->model->cx, Port, count);
    for (int i = 0; inputs && i < node->input_count; i++) inputs[absent + i] = node->inputs[i];
    node->inputs = inputs;
    node->input_count = inputs ? count : 0;
    return inputs != NULL;
}

/* Operators */

static bool add_if(const OnnxScope *scope, const OnnxNode *source, ModelNode *node) {
    const OnnxGraph *graphs[] = {take_graph(scope, source, node, "then_branch"),
                                 take_graph(scope, source, node, "else_branch")};
    if (!graphs[0] || !graphs[1]) return false;
    if (node->input_count != 1) return INVALID(scope, node, "takes 1 input, has %d", node->input_count);
    if (graphs[0]->output.count != graphs[1]->output.count)
        return INVALID(scope, node, "its branches give %d and %d outputs", graphs[0]->output.count,
                       graphs[1]->output.count);
    return set_output_count(scope, node, graphs[0]->output.count, 0) &&
           model_add_subgraphs(scope->importer->model, node, 2) &&
           add_body(scope, graphs[0], &node->subgraphs[0], 0, 0) &&
           add_body(scope, graphs[1], &node->subgraphs[1], 0, 0);
}

static bool add_loop(const OnnxScope *scope, const OnnxGraph *graph, ModelNode *node) {
    int carried_count = MAX(node->input_count - LOOP_STATE, 0);
    return shift_inputs(scope, node, 0, LOOP_STATE + carried_count) &&
           set_output_count(scope, node, graph->output.count - RESULT_STATE, carried_count) &&
           model_add_parameters(scope->importer->model, node, carried_count, 0) &&
           add_body(scope, graph, node->subgraphs, 0, 0);
}

/* The last `sliced_count` inputs are sliced, and the others carried. */
static bool add_counted_loop(const OnnxScope *scope, const OnnxGraph *graph, ModelNode *node,
                             int sliced_count) {
    int carried_count = node->input_count - sliced_count;
    return shift_inputs(scope, node, LOOP_STATE, LOOP_STATE + node->input_count) &&
           set_output_count(scope, node, graph->output.count, carried_count) &&
           model_add_parameters(scope->importer->model, node, carried_count, sliced_count) &&
           add_body(scope, graph, node->subgraphs, LOOP_STATE, RESULT_STATE);
}

static bool reorder(const OnnxScope *scope, const ModelNode *scan, const char *op, int64_t axis,
                    int64_t backward, Port *port) {
    Model *model = scope->importer->model;
    if (!axis && !backward) return true;
    const int64_t *numbers = context_copy(model->cx, (int64_t[]){axis, backward}, 2, sizeof *numbers);
    ModelNode *node = numbers ? model_add_helper(model, scan, scan->within, op, port, 1) : NULL;
    if (!node) return false;
    const Attribute attributes[] = {{"axis", ATTRIBUTE_INTS, 1, .ints = numbers},
                                    {"backward", ATTRIBUTE_INTS, 1, .ints = numbers + 1}};
    node->attributes = context_copy(model->cx, attributes, COUNT_OF(attributes), sizeof *attributes);
    node->attribute_count = node->attributes ? COUNT_OF(attributes) : 0;
    *port = (Port){node, 0};
    return node->attributes != NULL;
}

bool onnx_order_output(const OnnxScope *scope, Port *output) {
    const ModelNode *scan = output->node;
    if (!is_a(scan, "Scan") || scan->version < FIRST_SCAN_WITHOUT_BATCHES) return true;
    int64_t sliced_count = listed_int(scan, "num_scan_inputs", 0);
    int at = output->index - scan->input_count + (int)CLAMP(sliced_count, 0, scan->input_count);
    return reorder(scope, scan, OP_FROM_LOOP_ORDER, listed_int(scan, "scan_output_axes", at),
                   listed_int(scan, "scan_output_directions", at), output);
}

/* A list of the wrong length or kind stays. */
static void use_up_list(ModelNode *node, const char *name, int count) {
    const Attribute *list = model_attribute(node, name);
    if (list && list->kind == ATTRIBUTE_INTS && (list->count == count || list->count == 0))
        use_up(node, name);
}

/* `listed` has the attributes, and `node` is the loop. */
static bool add_plain_scan(const OnnxScope *scope, const OnnxGraph *graph, ModelNode *listed, ModelNode *node,
                           int sliced_count) {
    bool is_old = listed != node;
    const char *directions = is_old ? "directions" : "scan_input_directions";
    int carried_count = node->input_count - sliced_count;
    for (int i = 0; i < sliced_count; i++)
        if (!reorder(scope, node, OP_INTO_LOOP_ORDER, listed_int(node, "scan_input_axes", i),
                     listed_int(listed, directions, i), &node->inputs[carried_count + i]))
            return false;
    use_up_list(listed, directions, sliced_count);
    use_up_list(node, "scan_input_axes", sliced_count);
    use_up_list(node, "scan_output_axes", graph->output.count - carried_count);
    use_up_list(node, "scan_output_directions", graph->output.count - carried_count);
    return add_counted_loop(scope, graph, node, sliced_count);
}

/* The first Scan had a batch axis in all of its inputs and outputs, which is a loop around it. */
static bool add_batched_scan(const OnnxScope *scope, const OnnxGraph *graph, ModelNode *node,
                             int sliced_count) {
    Model *model = scope->importer->model;
    if (node->inputs[0].node) {
        node->origin.op = "Scan with sequence_lens";
        return true;
    }
    int count = node->input_count - 1, outputs = graph->output.count;
    Port *ports = NEW_ARRAY(scope->cx, Port, MAX(count, RESULT_STATE + outputs));
    if (!ports || !shift_inputs(scope, node, LOOP_STATE - 1, LOOP_STATE + count) ||
        !set_output_count(scope, node, outputs, 0) || !model_add_parameters(model, node, 0, count))
        return false;
    for (int i = 0; i < count; i++) ports[i] = (Port){node->subgraphs->parameters.items[LOOP_STATE + i], 0};
    ModelNode *inner = model_add_helper(model, node, node->subgraphs, node->origin.op, ports, count);
    if (!inner || !add_plain_scan(scope, graph, node, inner, sliced_count)) return false;
    ports[RESULT_CONDITION] = (Port){0};
    for (int i = 0; i < outputs; i++) ports[RESULT_STATE + i] = (Port){inner, i};
    return model_set_results(model, node->subgraphs, ports, RESULT_STATE + outputs);
}

static bool add_scan(const OnnxScope *scope, const OnnxGraph *graph, ModelNode *node) {
    bool has_batches = node->version < FIRST_SCAN_WITHOUT_BATCHES;
    int64_t sliced_count = listed_int(node, "num_scan_inputs", 0);
    use_up(node, "num_scan_inputs");
    if (sliced_count < 1 || sliced_count > node->input_count - has_batches)
        return INVALID(scope, node, "attribute 'num_scan_inputs' must be from 1 to the number of its inputs");
    return has_batches ? add_batched_scan(scope, graph, node, (int)sliced_count)
                       : add_plain_scan(scope, graph, node, node, (int)sliced_count);
}

/* Puts the tensor through the graph of one input and one output that an attribute holds, if it is there. */
static bool modify(const OnnxScope *outer, const OnnxNode *source, ModelNode *node, const char *name,
                   Port *port) {
    if (!model_attribute(node, name)) return true;
    const OnnxGraph *graph = take_graph(outer, source, node, name);
    if (!graph) return false;
    if (graph->input.count != 1 || graph->output.count != 1)
        return INVALID(outer, node, "'%s' must have one input and one output", name);
    Context scratch = {.error = outer->cx->error};
    Map names = {0};
    OnnxScope scope = inner_scope(outer, &scratch, &names, node);
    bool ok = charge_graph(&scope, graph) && scope_define(&scope, graph->input.items[0]->name, *port) &&
              define_initialisers(&scope, graph) && scope_add_nodes(&scope, graph->node) &&
              scope_resolve(&scope, graph->output.items[0]->name, &node->origin, port);
    context_release(&scratch);
    return ok;
}

/* The scores and their softmax become nodes of their own, and the node gets the weights in place of its keys.
 */
static bool add_flex_attention(const OnnxScope *scope, const OnnxNode *source, ModelNode *node) {
    enum { OPSET_OF_SOFTMAX = 13 };
    Model *model = scope->importer->model;
    if (node->input_count != 3) return INVALID(scope, node, "takes 3 inputs, has %d", node->input_count);
    ModelNode *scores = model_add_helper(model, node, node->within, OP_ATTENTION_SCORES, node->inputs, 2);
    Port port = {scores, 0};
    if (!scores || !modify(scope, source, node, "score_mod", &port)) return false;
    ModelNode *softmax = model_add_helper(model, node, node->within, "Softmax", &port, 1);
    node->inputs[1] = (Port){softmax, 0};
    if (!softmax || !modify(scope, source, node, "prob_mod", &node->inputs[1])) return false;
    softmax->version = OPSET_OF_SOFTMAX;
    scores->attributes = node->attributes;
    scores->attribute_count = node->attribute_count;
    node->attribute_count = 0;
    return true;
}

bool onnx_add_subgraphs(const OnnxScope *scope, const OnnxNode *source, ModelNode *node) {
    if (is_a(node, "ai.onnx.preview.FlexAttention")) return add_flex_attention(scope, source, node);
    if (is_a(node, "If")) return add_if(scope, source, node);
    if (!is_a(node, "Loop") && !is_a(node, "Scan") && !is_a(node, "SequenceMap")) return true;
    const OnnxGraph *graph = take_graph(scope, source, node, "body");
    if (!graph) return false;
    if (is_a(node, "Loop")) return add_loop(scope, graph, node);
    if (is_a(node, "Scan")) return add_scan(scope, graph, node);
    return node->input_count ? add_counted_loop(scope, graph, node, node->input_count)
                             : INVALID(scope, node, "takes at least 1 input, has 0");
}
