/* Nodes are made first and connected from a worklist, so they may come in any order. A call is inlined when
 * it is connected: it becomes an IdentityN over the function's results, and the nodes that these need join
 * the worklist under the name "call/node". */
#include "import/tensorflow/graph.h"

#include "import/tensorflow/frames.h"
#include "import/tensorflow/importer.h"
#include "import/tensorflow/results.h"

/* Up to this producer, a placeholder's shape of no dimensions meant that it was unknown. */
enum { LAST_PRODUCER_WITHOUT_SCALAR_INPUTS = 21 };

static ModelNode *add_node(TfImporter *importer, const TfScope *scope, const char *name, const char *op) {
    if (scope) name = context_format(importer->cx, "%s/%s", scope->call->origin.name, name);
    ModelNode *node = name ? model_add_node(importer->model, name, op) : NULL;
    if (!node) return NULL;
    node->version = importer->producer;
    node->within = scope ? scope->call->within : NULL;
    bool shadowed = scope && map_get(&importer->model->names, name, strlen(name));
    return shadowed || model_name_port(importer->model, name, (Port){node, 0}) ? node : NULL;
}

static ModelNode *add_pending(TfImporter *importer, const TfScope *scope, const TfNode *source) {
    if (!*source->name || !*source->op) {
        error_set(importer->cx->error, FUSEL_INVALID,
                  "a node lacks its name or its op: name '%.300s', op '%.100s'", source->name, source->op);
        return NULL;
    }
    ModelNode *node = add_node(importer, scope, source->name, source->op);
    if (node) node->output_count = tf_listed_output_count(source);
    return node && LIST_PUSH(importer->cx, importer->pending, (UnwiredNode){node, source, scope}) ? node
                                                                                                  : NULL;
}

/* Edges */

static Port find_in_body(TfImporter *importer, const TfScope *scope, const char *name) {
    BodyTensor tensor;
    if (!function_find(scope->function, &importer->functions, name, &tensor)) return (Port){0};
    if (tensor.node < 0) return scope->arguments[tensor.index];
    ModelNode **node = &scope->nodes[tensor.node];
    if (!*node) *node = add_pending(importer, scope, scope->function->source->node_def.items[tensor.node]);
    return (Port){*node, tensor.index};
}

static bool make_room_for_edges(TfImporter *importer, ModelNode *node, int inputs, int controls) {
    node->input_count = node->control_count = 0;
    node->inputs = NEW_ARRAY(importer->cx, Port, inputs);
    node->controls = NEW_ARRAY(importer->cx, ModelNode *, controls);
    return node->inputs && node->controls;
}

static bool add_edge(TfImporter *importer, const TfScope *scope, ModelNode *node, const char *name,
                     bool control) {
    Port port = scope ? find_in_body(importer, scope, name) : model_find(importer->model, name);
    if (!port.node) return INVALID(importer, "it needs '%.300s', which does not exist", name);
    if (control)
        node->controls[node->control_count++] = port.node;
    else
        node->inputs[node->input_count++] = port;
    return true;
}

static bool connect_node(TfImporter *importer, UnwiredNode pending) {
    ModelNode *node = pending.node, *start = pending.scope ? pending.scope->start : NULL;
    ProtoStrings names = pending.source->input;
    int controls = 0;
    for (int i = 0; i < names.count; i++) controls += names.items[i][0] == '^';
    if (!make_room_for_edges(importer, node, names.count - controls, controls + (start != NULL)))
        return false;
    for (int i = 0; i < names.count; i++) {
        bool control = names.items[i][0] == '^';
        if (!add_edge(importer, pending.scope, node, names.items[i] + control, control)) return false;
    }
    if (start) node->controls[node->control_count++] = start;
    return true;
}

/* Attributes */

/* As in any protobuf map, the last entry for a key wins. */
static bool index_attributes(Context *cx, const TfAttrs *attributes, Map *map) {
    for (int i = 0; i < attributes->count; i++) {
        const TfAttr *entry = attributes->items[i];
        if (!map_put(cx, map, entry->key, strlen(entry->key), entry->value)) return false;
    }
    return true;
}

static TfValue *find_value(const Map *values, const char *key) {
    return map_get(values, key, strlen(key));
}

TfValue *tf_resolve_value(TfImporter *importer, const TfScope **scope, TfValue *value) {
    while (value && PROTO_HAS(value, TF_PLACEHOLDER)) {
        const char *key = value->placeholder;
        value = *scope ? find_value(&(*scope)->bindings, key) : NULL;
        if (!value && *scope) value = find_value(&(*scope)->function->defaults, key);
        if (!value) INVALID(importer, "no call gives a value to the attribute '%.100s'", key);
        if (*scope) *scope = (*scope)->bound_in;
    }
    return value;
}

static void widen_legacy_shape(const ModelNode *node, Attribute *attribute) {
    static const Shape unknown = {.rank = FUSEL_UNKNOWN};
    if (node->version <= LAST_PRODUCER_WITHOUT_SCALAR_INPUTS && attribute->kind == ATTRIBUTE_SHAPES &&
        attribute->shapes[0].rank == 0 && strcmp(node->origin.op, OP_INPUT) == 0)
        attribute->shapes = &unknown;
}

/* Host operators look their attributes up in every run, and find one copy of a name in the cache. */
static const char *shared_name(TfImporter *importer, const char *name) {
    size_t length = strlen(name);
    const char *known = map_get(&importer->attribute_names, name, length);
    if (known) return known;
    return map_put(importer->cx, &importer->attribute_names, name, length, (void *)name) ? name : NULL;
}

/* Each inlined copy of a version 1 loop is a frame of its own. */
static bool localise_frame_name(Context *cx, const TfScope *scope, Attribute *attribute) {
    if (!scope || attribute->kind != ATTRIBUTE_STRINGS || attribute->count != 1 ||
        strcmp(attribute->name, "frame_name") != 0)
        return true;
    const char *name = context_format(cx, "%s/%s", scope->call->origin.name, attribute->strings[0]);
    return name && (attribute->strings = context_copy(cx, &name, 1, sizeof name));
}

static bool convert_attributes(TfImporter *importer, UnwiredNode pending) {
    ModelNode *node = pending.node;
    const TfAttrs *sources = &pending.source->attr;
    node->attributes = NEW_ARRAY(importer->cx, Attribute, sources->count);
    /* Backwards, since model_attribute finds the first. Names with an underscore are only hints. */
    for (int i = sources->count - 1; node->attributes && i >= 0; i--) {
        const TfAttr *source = sources->items[i];
        if (source->key[0] == '_' || !source->value) continue;
        const TfScope *scope = pending.scope;
        TfValue *value = tf_resolve_value(importer, &scope, source->value);
        Attribute *attribute = &node->attributes[node->attribute_count++];
        if (!value || !tf_convert_attribute(&importer->converter, value, attribute)) return false;
        if (!(attribute->name = shared_name(importer, source->key))) return false;
        widen_legacy_shape(node, attribute);
        if (!localise_frame_name(importer->cx, pending.scope, attribute)) return false;
    }
    return node->attributes != NULL;
}

/* Calls */

static const Function *find_function(const TfImporter *importer, const char *name) {
    return map_get(&importer->functions, name, strlen(name));
}

/* Sets the scope's function and its bindings, if the node is a call. */
static bool find_callee(TfImporter *importer, UnwiredNode pending, TfScope *scope) {
    Context *cx = importer->cx;
    const char *op = pending.source->op;
    scope->bound_in = pending.scope;
    if (strcmp(op, "PartitionedCall") != 0 && strcmp(op, "StatefulPartitionedCall") != 0) {
        scope->function = find_function(importer, op);
        return !scope->function || index_attributes(cx, &pending.source->attr, &scope->bindings);
    }
    Map own = {0};
    if (!index_attributes(cx, &pending.source->attr, &own)) return false;
    const TfValue *value = tf_resolve_value(importer, &scope->bound_in, find_value(&own, "f"));
    if (!value || !value->func) return INVALID(importer, "its attribute 'f' names no function");
    scope->function = find_function(importer, value->func->name);
    if (!scope->function) return INVALID(importer, "the graph has no function '%.300s'", value->func->name);
    return index_attributes(cx, &value->func->attr, &scope->bindings);
}

/* The body waits for the call's control inputs. One that touches variables also waits for all of its
 * arguments, since any of them may be what orders it after a write. */
static bool add_start(TfImporter *importer, TfScope *scope) {
    const ModelNode *call = scope->call;
    bool strict = scope->function->signature->is_stateful && call->input_count;
    if (!strict && !call->control_count) return true;
    ModelNode *start = scope->start = add_node(importer, scope, "^start", strict ? "IdentityN" : "NoOp");
    if (!start) return false;
    start->is_gate = true;
    start->controls = call->controls;
    start->control_count = call->control_count;
    if (!strict) return true;
    start->inputs = call->inputs;
    start->input_count = start->output_count = call->input_count;
    return true;
}

static bool connect_results(TfImporter *importer, const TfScope *scope, ModelNode *call) {
    const Function *function = scope->function;
    const TfArguments *results = &function->signature->output_arg;
    if (!make_room_for_edges(importer, call, results->count, function->effects.count + 1)) return false;
    for (int i = 0; i < results->count; i++) {
        const char *result = results->items[i]->name;
        const char *name = map_get(&function->returned, result, strlen(result));
        if (!name) return INVALID(importer, "its function does not return '%.300s'", result);
        if (!add_edge(importer, scope, call, name, false)) return false;
    }
    for (int i = 0; i < function->effects.count; i++)
        if (!add_edge(importer, scope, call, function->effects.items[i], true)) return false;
    if (scope->start) call->controls[call->control_count++] = scope->start;
    call->origin.op = results->count ? "IdentityN" : "NoOp";
    call->output_count = results->count;
    return true;
}

static bool inline_call(TfImporter *importer, ModelNode *call, TfScope callee) {
    const TfSignature *signature = callee.function->signature;
    if (callee.depth > MAX_FUNCTION_DEPTH)
        return INVALID(importer, "calls are recursive, or nested past the limit of %d", MAX_FUNCTION_DEPTH);
    if (call->input_count != signature->input_arg.count)
        return INVALID(importer, "the function '%.300s' takes %d inputs, but is given %d", signature->name,
                       signature->input_arg.count, call->input_count);
    callee.call = call;
    callee.arguments = call->inputs;
    callee.nodes = NEW_ARRAY(importer->cx, ModelNode *, callee.function->source->node_def.count);
    TfScope *scope = context_copy(importer->cx, &callee, 1, sizeof callee);
    return callee.nodes && scope && add_start(importer, scope) && connect_results(importer, scope, call);
}

bool tf_inline_function(TfImporter *importer, const TfScope *caller, const TfScope *bound_in,
                        const TfCallee *named, ModelNode *call) {
    TfScope callee = {caller ? caller->depth + 1 : 1, find_function(importer, named->name),
                      .bound_in = bound_in};
    if (!callee.function || callee.function->takes_lists)
        return INVALID(importer, "the graph has no function '%.300s' of single tensors", named->name);
    return index_attributes(importer->cx, &named->attr, &callee.bindings) &&
           inline_call(importer, call, callee);
}

static bool complete_node(TfImporter *importer, UnwiredNode pending) {
    importer->converter.origin = &pending.node->origin;
    TfScope callee = {.depth = pending.scope ? pending.scope->depth + 1 : 1};
    if (!connect_node(importer, pending) || !find_callee(importer, pending, &callee)) return false;
    if (pending.scope && importer->cx->bytes > importer->most_bytes)
        return INVALID(importer, "inlining functions would pass the limit of %d MiB",
                       MAX_INLINED_BYTES >> 20);
    if (!callee.function && tf_has_subgraphs(pending.node)) return tf_add_subgraphs(importer, pending);
    if (!callee.function || callee.function->takes_lists) return convert_attributes(importer, pending);
    return inline_call(importer, pending.node, callee);
}

Model *import_tf_graph(Context *cx, const File *file, const TfGraph *graph) {
    if (!graph->node.count) {
        error_set(cx->error, FUSEL_INVALID,
                  "it holds no nodes; a model is a GraphDef, a MetaGraphDef or ONNX");
        return NULL;
    }
    TfImporter importer = {
        .cx = cx,
        .model = model_new(cx, DIALECT_TENSORFLOW, file->path),
        .converter = {.cx = cx, .file = file},
        .producer = graph->versions ? (int)graph->versions->producer : 0,
        /* The limit is on top of what a file of this size needs without any inlining. */
        .most_bytes = 2 * cx->bytes + file->bytes.size + MAX_INLINED_BYTES,
    };
    bool ok = importer.model && functions_index(cx, graph->library, &importer.functions);
    for (int i = 0; ok && i < graph->node.count; i++) ok = add_pending(&importer, NULL, graph->node.items[i]);
    for (int i = 0; ok && i < importer.pending.count; i++)
        ok = complete_node(&importer, importer.pending.items[i]);
    ok = ok && tf_finish_loops(&importer) && tf_structure_frames(importer.model);
    return ok && model_sort(importer.model) ? importer.model : NULL;
}
