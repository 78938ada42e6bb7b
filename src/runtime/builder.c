/* Building a model node by node. Names are resolved at the end, so nodes may come in any order. */
#include <string.h>

#include "runtime/booleans.h"
#include "runtime/model.h"
#include "runtime/status.h"
#include "runtime/storage.h"

typedef LIST(const char *) Names;

/* A node, and the names of what it reads or follows. */
typedef struct Draft {
    ModelNode *node;
    Names edges;
    LIST(Attribute) attributes;
} Draft;

/* It lives in the context of the model that it builds. */
struct fusel_builder {
    fusel_model *model;
    Context *cx;
    LIST(Draft) drafts;
    Names outputs;
};

fusel_status fusel_builder_new(fusel_builder **builder) {
    if (!builder) return NULL_ARGUMENT();
    fusel_model *model = model_begin();
    if (model) model->source = model_new(&model->cx, DIALECT_FUSEL, NULL);
    *builder = model && model->source ? NEW(&model->cx, fusel_builder) : NULL;
    if (!*builder) {
        fusel_model_free(model);
        return OUT_OF_MEMORY();
    }
    **builder = (fusel_builder){.model = model, .cx = &model->cx};
    return FUSEL_OK;
}

void fusel_builder_free(fusel_builder *builder) {
    if (builder) fusel_model_free(builder->model);
}

/* Whether to go on: there is no error so far, and this step's pointers are all there. */
static bool proceed(fusel_builder *builder, bool has_arguments) {
    if (!builder || !context_ok(builder->cx)) return false;
    return has_arguments ||
           error_set(builder->cx->error, FUSEL_MISUSE, "the builder was given a null pointer");
}

static const char *keep(fusel_builder *builder, const char *text) {
    return context_string(builder->cx, text, strlen(text));
}

static bool add_name(fusel_builder *builder, Names *names, const char *name) {
    const char *kept = keep(builder, name);
    return kept && LIST_PUSH(builder->cx, *names, kept);
}

void fusel_build_node(fusel_builder *builder, const char *name, const char *op, const char *const *inputs) {
    if (!proceed(builder, name && op)) return;
    Model *source = builder->model->source;
    const char *kept_name = keep(builder, name), *kept_op = keep(builder, op);
    Draft draft = {.node = kept_name && kept_op ? model_add_node(source, kept_name, kept_op) : NULL};
    if (!draft.node || !model_name_port(source, kept_name, (Port){draft.node, 0})) return;
    for (; inputs && *inputs; inputs++)
        if (!add_name(builder, &draft.edges, *inputs)) return;
    (void)LIST_PUSH(builder->cx, builder->drafts, draft);
}

static void put_attribute(fusel_builder *builder, const char *key, Attribute attribute) {
    if (!proceed(builder, key != NULL)) return;
    if (!builder->drafts.count) {
        error_set(builder->cx->error, FUSEL_MISUSE, "attribute '%s' was set before any node was added", key);
        return;
    }
    Draft *draft = &builder->drafts.items[builder->drafts.count - 1];
    if (model_attribute(draft->node, key)) {
        error_at(builder->cx->error, FUSEL_INVALID, &draft->node->origin, "attribute '%s' is set twice", key);
        return;
    }
    attribute.name = keep(builder, key);
    if (!attribute.name || !LIST_PUSH(builder->cx, draft->attributes, attribute)) return;
    draft->node->attributes = draft->attributes.items;
    draft->node->attribute_count = draft->attributes.count;
}

#define KEEP(builder, value) context_copy((builder)->cx, &(value), 1, sizeof(value))

void fusel_build_ints(fusel_builder *builder, const char *key, const int64_t *values, int count) {
    if (!proceed(builder, values || count <= 0)) return;
    if (count < 0) {
        error_set(builder->cx->error, FUSEL_MISUSE, "a list of integers has a negative length");
        return;
    }
    const int64_t *kept = context_copy(builder->cx, values, (size_t)count, sizeof *values);
    put_attribute(builder, key, (Attribute){.kind = ATTRIBUTE_INTS, .count = count, .ints = kept});
}

void fusel_build_int(fusel_builder *builder, const char *key, int64_t value) {
    fusel_build_ints(builder, key, &value, 1);
}

void fusel_build_float(fusel_builder *builder, const char *key, double value) {
    if (!proceed(builder, true)) return;
    put_attribute(builder, key,
                  (Attribute){.kind = ATTRIBUTE_FLOATS, .count = 1, .floats = KEEP(builder, value)});
}

void fusel_build_string(fusel_builder *builder, const char *key, const char *value) {
    if (!proceed(builder, value != NULL)) return;
    const char *kept = keep(builder, value);
    put_attribute(builder, key,
                  (Attribute){.kind = ATTRIBUTE_STRINGS, .count = 1, .strings = KEEP(builder, kept)});
}

void fusel_build_dtype(fusel_builder *builder, const char *key, fusel_dtype value) {
    if (!proceed(builder, key != NULL)) return;
    if (!fusel_dtype_size(value))
        error_set(builder->cx->error, FUSEL_MISUSE, "attribute '%s' is no valid dtype", key);
    put_attribute(builder, key,
                  (Attribute){.kind = ATTRIBUTE_DTYPES, .count = 1, .dtypes = KEEP(builder, value)});
}

static bool read_partial_shape(const fusel_tensor *type, Shape *shape) {
    if (type->rank < FUSEL_UNKNOWN || type->rank > MAX_RANK) return false;
    *shape = (Shape){.rank = type->rank};
    for (int axis = 0; axis < type->rank; axis++) {
        if (type->shape[axis] < FUSEL_UNKNOWN) return false;
        shape->dims[axis] = type->shape[axis];
    }
    return true;
}

static void declare(fusel_builder *builder, const char *name, const char *op, const fusel_tensor *type) {
    fusel_build_node(builder, name, op, NULL);
    if (!proceed(builder, type != NULL)) return;
    Shape shape;
    if (!read_partial_shape(type, &shape)) {
        error_at(builder->cx->error, FUSEL_MISUSE, &(Origin){.name = name, .op = op},
                 "its rank or a dimension is out of range");
        return;
    }
    if (type->dtype) fusel_build_dtype(builder, "dtype", type->dtype);
    put_attribute(builder, "shape",
                  (Attribute){.kind = ATTRIBUTE_SHAPES, .count = 1, .shapes = KEEP(builder, shape)});
}

void fusel_build_input(fusel_builder *builder, const char *name, const fusel_tensor *type) {
    declare(builder, name, OP_INPUT, type);
}

void fusel_build_variable(fusel_builder *builder, const char *name, const fusel_tensor *type) {
    declare(builder, name, "VariableV2", type);
}

void fusel_build_constant(fusel_builder *builder, const char *name, const fusel_tensor *value) {
    fusel_build_node(builder, name, OP_CONSTANT, NULL);
    Region given, copy;
    Subject subject = {"constant", name};
    if (!proceed(builder, value != NULL) ||
        !region_from_tensor(&given, value, DATA_REQUIRED, subject, builder->cx->error))
        return;
    if (!region_on_host(&given)) {
        subject_fail(subject, builder->cx->error, FUSEL_UNSUPPORTED, "must be given in host memory");
        return;
    }
    region_dense(&copy, NULL, given.dtype, &given.shape);
    copy.start = context_alloc(builder->cx, (size_t)region_bytes(&copy), 1);
    if (!copy.start) return;
    storage_copy(&copy, &given);
    booleans_mend_in_place(&copy);
    Tensor tensor = {copy.dtype, copy.shape, copy.start};
    fusel_build_dtype(builder, "dtype", tensor.dtype);
    put_attribute(builder, "value",
                  (Attribute){.kind = ATTRIBUTE_TENSOR, .count = 1, .tensor = KEEP(builder, tensor)});
}

void fusel_build_output(fusel_builder *builder, const char *name) {
    if (proceed(builder, name != NULL)) add_name(builder, &builder->outputs, name);
}

static bool connect(Model *source, const Draft *draft) {
    ModelNode *node = draft->node;
    node->inputs = NEW_ARRAY(source->cx, Port, draft->edges.count);
    node->controls = NEW_ARRAY(source->cx, ModelNode *, draft->edges.count);
    if (!node->inputs || !node->controls) return false;
    for (int i = 0; i < draft->edges.count; i++) {
        const char *name = draft->edges.items[i];
        bool is_control = name[0] == '^';
        Port port = name[0] ? model_find(source, name + is_control) : (Port){0};
        if (name[0] && !port.node)
            return error_at(source->cx->error, FUSEL_INVALID, &node->origin,
                            "there is no input named '%.300s'", name);
        if (is_control)
            node->controls[node->control_count++] = port.node;
        else
            node->inputs[node->input_count++] = port;
    }
    return true;
}

static bool add_output(Model *source, const char *name) {
    NamedPort output = {name, model_find(source, name)};
    if (!output.port.node)
        return error_set(source->cx->error, FUSEL_INVALID, "there is no output named '%.300s'", name);
    return LIST_PUSH(source->cx, source->outputs, output);
}

/* Inputs are listed in the order in which they were added. */
static bool list_input(Model *source, ModelNode *node) {
    return strcmp(node->origin.op, OP_INPUT) != 0 ||
           LIST_PUSH(source->cx, source->inputs, (NamedPort){node->origin.name, {node, 0}});
}

static bool complete(const fusel_builder *builder) {
    Model *source = builder->model->source;
    for (int i = 0; i < builder->drafts.count; i++)
        if (!connect(source, &builder->drafts.items[i]) || !list_input(source, builder->drafts.items[i].node))
            return false;
    for (int i = 0; i < builder->outputs.count; i++)
        if (!add_output(source, builder->outputs.items[i])) return false;
    return model_sort(source);
}

fusel_status fusel_builder_finish(fusel_builder *builder, const fusel_options *options, fusel_model **model) {
    if (model) *model = NULL;
    if (!builder) return NULL_ARGUMENT();
    if (proceed(builder, model != NULL)) complete(builder);
    return model_finish(builder->model, options, model);
}
