#include "import/tensorflow/function.h"

#include <stdlib.h>

#include "import/tensorflow/results.h"

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Functions from before control outputs existed count on every write to a variable being run. */
static bool writes_variables(const char *op) {
    return strstr(op, "Assign") || starts_with(op, "ResourceApply") || starts_with(op, "ResourceScatter") ||
           strcmp(op, "StatefulPartitionedCall") == 0;
}

static bool add_name(Context *cx, Map *map, const char *name, const void *value) {
    if (map_get(map, name, strlen(name)))
        return error_set(cx->error, FUSEL_INVALID, "the name '%.300s' is defined twice in the functions",
                         name);
    return map_put(cx, map, name, strlen(name), (void *)value);
}

static bool index_arguments(Context *cx, Function *function, const TfArguments *list, Map *map) {
    for (int i = 0; i < list->count; i++) {
        function->takes_lists |= *list->items[i]->number_attr || *list->items[i]->type_list_attr;
        if (!add_name(cx, map, list->items[i]->name, &list->items[i])) return false;
    }
    return true;
}

static bool index_defaults(Context *cx, Function *function) {
    const TfSignature *signature = function->signature;
    for (int i = 0; i < signature->attr.count; i++) {
        const char *name = signature->attr.items[i]->name;
        if (!map_put(cx, &function->defaults, name, strlen(name), signature->attr.items[i]->default_value))
            return false;
    }
    return true;
}

static bool index_body(Context *cx, Function *function) {
    const TfFunction *source = function->source;
    for (int i = 0; i < source->node_def.count; i++) {
        const TfNode *node = source->node_def.items[i];
        if (!add_name(cx, &function->nodes, node->name, &source->node_def.items[i])) return false;
        if (writes_variables(node->op) && !LIST_PUSH(cx, function->effects, node->name)) return false;
    }
    for (int i = 0; i < source->control_ret.count; i++)
        if (!LIST_PUSH(cx, function->effects, source->control_ret.items[i]->value)) return false;
    for (int i = 0; i < source->ret.count; i++)
        if (!add_name(cx, &function->returned, source->ret.items[i]->key, source->ret.items[i]->value))
            return false;
    return true;
}

bool functions_index(Context *cx, const TfLibrary *library, Map *functions) {
    for (int i = 0; library && i < library->function.count; i++) {
        const TfFunction *source = library->function.items[i];
        const TfSignature *signature = source->signature;
        if (!signature) return error_set(cx->error, FUSEL_INVALID, "a function has no signature");
        Function *function = NEW(cx, Function);
        if (!function) return false;
        *function = (Function){.source = source, .signature = signature};
        if (!index_arguments(cx, function, &signature->input_arg, &function->arguments) ||
            !index_arguments(cx, function, &signature->output_arg, &function->results) ||
            !index_defaults(cx, function) || !index_body(cx, function) ||
            !map_put(cx, functions, signature->name, strlen(signature->name), function))
            return false;
    }
    return true;
}

/* The number of the first tensor of a node's named result. */
static int result_position(const Map *functions, const TfNode *node, Bytes result) {
    const Function *callee = map_get(functions, node->op, strlen(node->op));
    TfArgument **place = callee ? map_get(&callee->results, result.data, result.size) : NULL;
    if (place) return (int)(place - callee->signature->output_arg.items);
    return tf_result_position(node, result);
}

bool function_find(const Function *function, const Map *functions, const char *name, BodyTensor *tensor) {
    const char *first_colon = strchrnul(name, ':');
    size_t length = (size_t)(first_colon - name);
    TfArgument **argument = map_get(&function->arguments, name, length);
    TfNode **node = map_get(&function->nodes, name, length);
    if (argument && (!*first_colon || !node)) {
        *tensor = (BodyTensor){-1, (int)(argument - function->signature->input_arg.items)};
        return !*first_colon || strcmp(first_colon, ":0") == 0;
    }
    if (!node) return false;
    *tensor = (BodyTensor){(int)(node - function->source->node_def.items), 0};
    if (!*first_colon) return true;
    const char *second_colon = strchrnul(first_colon + 1, ':');
    Bytes result = {first_colon + 1, (size_t)(second_colon - first_colon - 1)};
    char *end = NULL;
    long index = *second_colon ? strtol(second_colon + 1, &end, 10) : 0;
    if (index < 0 || index >= MAX_OUTPUTS || (end && *end)) return false;
    tensor->index = result_position(functions, *node, result) + (int)index;
    return true;
}
