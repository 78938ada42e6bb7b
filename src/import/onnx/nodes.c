#include "import/onnx/nodes.h"

#include <string.h>

#include "import/onnx/onnx.h"
#include "import/onnx/scope.h"
#include "import/onnx/values.h"

/* What a source node became. A call is an Identity for each result, which the body is later put before. */
typedef struct Added {
    const OnnxFunction *function;
    int first_node;
} Added;

bool onnx_blame(Error *error, const Origin *origin) {
    Error cause = *error;
    error_clear(error);
    return error_at(error, cause.status, origin, "%s", cause.message);
}

static bool is_standard(const char *domain) {
    return !domain[0] || strcmp(domain, "ai.onnx") == 0;
}

/* Of several imports, the highest counts. */
static int standard_opset(OnnxOpsets imports, int fallback) {
    int64_t highest = -1;
    for (int i = 0; i < imports.count; i++)
        if (is_standard(imports.items[i]->domain))
            highest = MAX(highest, CLAMP(imports.items[i]->version, 0, INT32_MAX));
    return highest < 0 ? fallback : (int)highest;
}

static const char *function_key(Context *cx, const char *domain, const char *name, const char *overload) {
    return context_format(cx, "%s.%s:%s", is_standard(domain) ? "" : domain, name, overload);
}

/* Optional inputs and outputs at the end may be left out, or be named "". */
static int named_count(ProtoStrings names) {
    while (names.count > 0 && !names.items[names.count - 1][0]) names.count--;
    return names.count;
}

/* The cost of inlining. A long name costs more, since it is copied or hashed for each call. */

static int64_t name_cost(const char *name) {
    return 1 + (int64_t)strlen(name) / 64;
}

static int64_t names_cost(ProtoStrings names) {
    int64_t cost = 0;
    for (int i = 0; i < names.count; i++) cost += name_cost(names.items[i]);
    return cost;
}

static int64_t attributes_cost(OnnxAttributes attributes) {
    int64_t cost = 0;
    for (int i = 0; i < attributes.count; i++)
        cost += name_cost(attributes.items[i]->name) + name_cost(attributes.items[i]->ref_attr_name) - 1;
    return cost;
}

static bool charge(OnnxImporter *importer, int64_t cost) {
    importer->expanded += cost;
    return importer->expanded <= MAX_EXPANSION ||
           error_set(importer->model->cx->error, FUSEL_UNSUPPORTED,
                     "inlining the functions is past the limit of %d nodes, edges and attributes",
                     MAX_EXPANSION);
}

bool charge_nodes(OnnxImporter *importer, OnnxNodes nodes, const char *call_name, int64_t cost) {
    for (int i = 0; i < nodes.count; i++) {
        const OnnxNode *node = nodes.items[i];
        const char *texts[] = {call_name, node->name, node->op_type, node->domain, node->overload};
        cost += names_cost((ProtoStrings){texts, COUNT_OF(texts), 0}) - COUNT_OF(texts) + 1;
        cost += names_cost(node->input) + names_cost(node->output) + attributes_cost(node->attribute);
    }
    return charge(importer, cost);
}

static bool charge_call(OnnxImporter *importer, const OnnxFunction *function, const char *call_name) {
    return charge_nodes(importer, function->node, call_name,
                        names_cost(function->input) + names_cost(function->output) +
                            attributes_cost(function->attribute_proto) + function->opset_import.count);
}

/* Names */

bool scope_define(OnnxScope *scope, const char *name, Port port) {
    if (!name[0]) return true;
    if (scope->names == &scope->importer->model->names)
        return model_name_port(scope->importer->model, name, port);
    size_t length = strlen(name);
    if (map_get(scope->names, name, length))
        return error_set(scope->cx->error, FUSEL_INVALID, "the name '%.300s' is defined twice", name);
    Port *held = context_copy(scope->cx, &port, 1, sizeof port);
    return held && map_put(scope->cx, scope->names, name, length, held);
}

bool scope_resolve(const OnnxScope *scope, const char *name, const Origin *reader, Port *port) {
    const Port *found = name[0] ? map_get(scope->names, name, strlen(name)) : &(Port){0};
    if (!found && scope->outer) return scope_resolve(scope->outer, name, reader, port);
    if (found) *port = *found;
    return found || error_at(scope->cx->error, FUSEL_INVALID, reader, "nothing defines '%.300s'", name);
}

static const char *node_name(const OnnxScope *scope, const OnnxNode *source) {
    const char *name = source->name;
    for (int i = 0; !name[0] && i < source->output.count; i++) name = source->output.items[i];
    if (!name[0]) name = source->op_type;
    if (!scope->call_name) return name;
    return context_format(scope->importer->model->cx, "%.*s/%s", MAX_NAME_LENGTH, scope->call_name, name);
}

/* A name that no table has makes the node unsupported. */
static const char *operator_name(const OnnxScope *scope, const OnnxNode *source) {
    Context *cx = scope->importer->model->cx;
    const char *op = source->op_type;
    if (!is_standard(source->domain)) return context_format(cx, "%s.%s", source->domain, op);
    if (strcmp(op, OP_INPUT) == 0 || strcmp(op, OP_CONSTANT) == 0)
        return context_format(cx, "ai.onnx.%s", op);
    if (scope->opset > NEWEST_ONNX_OPSET) return context_format(cx, "%s of opset %d", op, scope->opset);
    if (scope->opset > 0) return op;
    error_set(cx->error, FUSEL_INVALID, "the model uses %.100s, but imports no opset of ONNX's operators",
              op);
    return NULL;
}

/* Operators */

/* NULL for a reference to an attribute that the call does not have. */
OnnxAttribute *scope_dereference(const OnnxScope *scope, OnnxAttribute *attribute) {
    const char *name = attribute->ref_attr_name;
    if (!name[0]) return attribute;
    OnnxAttribute *argument = map_get(scope->arguments, name, strlen(name));
    if (argument) argument->known = true;
    return argument;
}

static bool add_attributes(const OnnxScope *scope, OnnxAttributes attributes, ModelNode *node) {
    OnnxImporter *importer = scope->importer;
    Context *cx = importer->model->cx;
    node->attributes = NEW_ARRAY(cx, Attribute, attributes.count);
    for (int i = 0; node->attributes && i < attributes.count; i++) {
        OnnxAttribute *source = scope_dereference(scope, attributes.items[i]);
        const char *name = attributes.items[i]->name;
        if (source &&
            !onnx_attribute(importer->storage, source, name, &node->attributes[node->attribute_count++]))
            return false;
    }
    if (node->attribute_count != 1 || strcmp(node->origin.op, "Constant") != 0) return context_ok(cx);
    const char *name = node->attributes->name;
    if (strncmp(name, "value", strlen("value")) != 0 && strcmp(name, "sparse_value") != 0) return true;
    node->origin.op = OP_CONSTANT;
    return (scope->depth == 0 || charge(importer, node->attributes->count / 16)) &&
           onnx_constant_value(cx, node->attributes);
}

static ModelNode *add_node(const OnnxScope *scope, const char *name, const char *op, int inputs,
                           int outputs) {
    Model *model = scope->importer->model;
    ModelNode *node = name && op ? model_add_node(model, name, op) : NULL;
    if (!node) return NULL;
    node->version = scope->opset;
    node->within = scope->within;
    node->input_count = inputs;
    node->output_count = outputs;
    node->inputs = NEW_ARRAY(model->cx, Port, inputs);
    if (outputs > MAX_OUTPUTS)
        error_at(model->cx->error, FUSEL_UNSUPPORTED, &node->origin, "is past the limit of %d outputs",
                 MAX_OUTPUTS);
    return context_ok(model->cx) ? node : NULL;
}

/* A Split makes a part for each of its outputs, named or not. */
static int output_count(const OnnxNode *node) {
    return strcmp(node->op_type, "Split") == 0 ? node->output.count : named_count(node->output);
}

static bool couple_pairs(Model *model, Port *output) {
    const ModelNode *node = output->node;
    if (output->index != 1 || strcmp(node->origin.op, "ai.onnx.ml.SVMClassifier") != 0) return true;
    const Attribute *slopes = model_attribute(node, "prob_a");
    if (!slopes || !slopes->count) return true;
    *output = (Port){model_add_helper(model, node, node->within, OP_COUPLE_PAIRS, output, 1), 0};
    return output->node != NULL;
}

static bool add_operator(OnnxScope *scope, const OnnxNode *source) {
    ModelNode *node = add_node(scope, node_name(scope, source), operator_name(scope, source),
                               named_count(source->input), output_count(source));
    if (!node) return false;
    bool ok = add_attributes(scope, source->attribute, node);
    for (int i = 0; ok && i < node->output_count; i++) {
        Port output = {node, i};
        ok = onnx_order_output(scope, &output) && couple_pairs(scope->importer->model, &output) &&
             scope_define(scope, source->output.items[i], output);
    }
    return ok || onnx_blame(scope->cx->error, &node->origin);
}

static bool connect_operator(const OnnxScope *scope, const OnnxNode *source, ModelNode *node) {
    for (int i = 0; i < node->input_count; i++)
        if (!scope_resolve(scope, source->input.items[i], &node->origin, &node->inputs[i])) return false;
    return onnx_add_subgraphs(scope, source, node);
}

/* Calls */

static bool add_results(OnnxScope *scope, const OnnxNode *call) {
    const char *name = node_name(scope, call);
    for (int i = 0; i < call->output.count; i++) {
        if (!call->output.items[i][0]) continue;
        ModelNode *result = add_node(scope, name, "Identity", 1, 1);
        if (!result || !scope_define(scope, call->output.items[i], (Port){result, 0})) return false;
    }
    return true;
}

static bool pass_attributes(const OnnxScope *caller, OnnxAttributes attributes, OnnxScope *body) {
    for (int i = 0; i < attributes.count; i++) {
        const char *name = attributes.items[i]->name;
        OnnxAttribute *value = scope_dereference(caller, attributes.items[i]);
        if (value && !map_put(body->cx, body->arguments, name, strlen(name), value)) return false;
    }
    return true;
}

/* A function may ignore an attribute that it declares. */
static bool check_attributes_known(const OnnxScope *body, const OnnxFunction *function, const OnnxNode *call,
                                   const Origin *origin) {
    for (int i = 0; i < function->attribute.count; i++)
        scope_dereference(body, &(OnnxAttribute){.ref_attr_name = function->attribute.items[i]});
    for (int i = 0; i < function->attribute_proto.count; i++)
        scope_dereference(body, &(OnnxAttribute){.ref_attr_name = function->attribute_proto.items[i]->name});
    for (int i = 0; i < call->attribute.count; i++) {
        const OnnxAttribute *given = call->attribute.items[i];
        if (!given->known && !given->ref_attr_name[0])
            return error_at(body->cx->error, FUSEL_INVALID, origin, "the function has no attribute '%.100s'",
                            given->name);
    }
    return true;
}

static bool inline_body(const OnnxScope *caller, const OnnxNode *call, Added added, OnnxScope *body) {
    const OnnxFunction *function = added.function;
    const Origin origin = {.name = body->call_name, .op = call->op_type};
    if (named_count(call->input) > function->input.count ||
        named_count(call->output) > function->output.count)
        return error_at(body->cx->error, FUSEL_INVALID, &origin, "the function has %d inputs and %d outputs",
                        function->input.count, function->output.count);
    for (int i = 0; i < function->input.count; i++) {
        Port port;
        if (!scope_resolve(caller, i < call->input.count ? call->input.items[i] : "", &origin, &port) ||
            !scope_define(body, function->input.items[i], port))
            return false;
    }
    if (!pass_attributes(caller, function->attribute_proto, body) ||
        !pass_attributes(caller, call->attribute, body) || !scope_add_nodes(body, function->node) ||
        !check_attributes_known(body, function, call, &origin))
        return false;
    ModelNode **result = &body->importer->model->nodes.items[added.first_node];
    for (int i = 0; i < call->output.count; i++)
        if (call->output.items[i][0] &&
            !scope_resolve(body, function->output.items[i], &origin, (*result++)->inputs))
            return false;
    return true;
}

static bool inline_call(const OnnxScope *caller, const OnnxNode *call, Added added) {
    Context scratch = {.error = caller->cx->error};
    Map names = {0}, arguments = {0};
    OnnxScope body = {.importer = caller->importer,
                      .cx = &scratch,
                      .names = &names,
                      .arguments = &arguments,
                      .call_name = node_name(caller, call),
                      .opset = standard_opset(added.function->opset_import, caller->opset),
                      .depth = caller->depth + 1,
                      .within = caller->within};
    if (body.depth > MAX_FUNCTION_DEPTH)
        return error_set(scratch.error, FUSEL_INVALID,
                         "function '%.300s' calls itself, or is past the limit of %d calls within calls",
                         call->op_type, MAX_FUNCTION_DEPTH);
    bool ok = body.call_name && charge_call(body.importer, added.function, body.call_name) &&
              inline_body(caller, call, added, &body);
    context_release(&scratch);
    return ok;
}

static const OnnxFunction *called_function(const OnnxScope *scope, const OnnxNode *node) {
    const Map *functions = &scope->importer->functions;
    if (functions->count == 0) return NULL;
    const char *key = function_key(scope->cx, node->domain, node->op_type, node->overload);
    return key ? map_get(functions, key, strlen(key)) : NULL;
}

/* All names are defined before any is read, since not every writer sorts its nodes. */
bool scope_add_nodes(OnnxScope *scope, OnnxNodes nodes) {
    Model *model = scope->importer->model;
    Added *added = NEW_ARRAY(scope->cx, Added, nodes.count);
    bool ok = added != NULL;
    for (int i = 0; ok && i < nodes.count; i++) {
        added[i] = (Added){called_function(scope, nodes.items[i]), model->nodes.count};
        ok = added[i].function ? add_results(scope, nodes.items[i]) : add_operator(scope, nodes.items[i]);
    }
    for (int i = 0; ok && i < nodes.count; i++)
        ok = added[i].function
                 ? inline_call(scope, nodes.items[i], added[i])
                 : connect_operator(scope, nodes.items[i], model->nodes.items[added[i].first_node]);
    return ok;
}

bool onnx_add_nodes(Model *model, const OnnxModel *source, OnnxStorage *storage) {
    OnnxImporter importer = {.model = model, .storage = storage};
    for (int i = 0; i < source->functions.count; i++) {
        OnnxFunction *function = source->functions.items[i];
        const char *key = function_key(model->cx, function->domain, function->name, function->overload);
        if (!key) return false;
        if (map_get(&importer.functions, key, strlen(key)))
            return error_set(model->cx->error, FUSEL_INVALID, "function '%.300s' is defined twice",
                             function->name);
        if (!map_put(model->cx, &importer.functions, key, strlen(key), function)) return false;
    }
    int implied_opset = source->ir_version < 3; /* files had no imports then */
    OnnxScope graph = {.importer = &importer,
                       .cx = model->cx,
                       .names = &model->names,
                       .arguments = &(Map){0},
                       .opset = standard_opset(source->opset_import, implied_opset)};
    return scope_add_nodes(&graph, source->graph->node);
}
