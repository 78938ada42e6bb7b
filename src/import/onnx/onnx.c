/* The edge of an ONNX graph: its inputs, initialisers and outputs. */
#include "import/onnx/onnx.h"

#include <string.h>

#include "import/onnx/maps.h"
#include "import/onnx/nodes.h"
#include "import/onnx/preface.h"
#include "import/onnx/values.h"

/* A node with one result, no operands yet, and attributes that have only their names. */
static ModelNode *add_source(Model *model, const char *name, const char *op, const Attribute *attributes,
                             int count) {
    ModelNode *node = model_add_node(model, name, op);
    if (!node) return NULL;
    node->output_count = 1;
    node->attribute_count = count;
    node->attributes = context_copy(model->cx, attributes, (size_t)count, sizeof *attributes);
    return node->attributes ? node : NULL;
}

static bool add_input(Model *model, const OnnxValueInfo *input) {
    static const int64_t yes = true;
    PartialType type;
    onnx_tensor_type(input->type, &type);
    const Attribute attributes[] = {{.name = "dtype"},
                                    {.name = "shape"},
                                    {"sequence", ATTRIBUTE_INTS, type.is_sequence, .ints = &yes},
                                    {"optional", ATTRIBUTE_INTS, type.is_optional, .ints = &yes}};
    ModelNode *node = add_source(model, input->name, OP_INPUT, attributes, COUNT_OF(attributes));
    if (!node) return false;
    if (!onnx_declared_type(model->cx, input->type, &node->attributes[0], &node->attributes[1]))
        return onnx_blame(model->cx->error, &node->origin);
    return model_name_port(model, input->name, (Port){node, 0});
}

/* An initialiser that has an input's name is what that input falls back on. */
static bool name_initialiser(Model *model, const char *name, Port port) {
    ModelNode *input = model_find(model, name).node;
    if (!input || strcmp(input->origin.op, OP_INPUT) != 0 || input->input_count > 0)
        return model_name_port(model, name, port);
    input->inputs = context_copy(model->cx, &port, 1, sizeof port);
    input->input_count = 1;
    return input->inputs != NULL;
}

static ModelNode *add_unpacking(Model *model, ModelNode *bytes, const PartialType *type) {
    const PartialType *kept = context_copy(model->cx, type, 1, sizeof *type);
    if (!kept) return NULL;
    const Attribute attributes[] = {{"dtype", ATTRIBUTE_DTYPES, 1, .dtypes = &kept->dtype},
                                    {"shape", ATTRIBUTE_SHAPES, 1, .shapes = &kept->shape}};
    ModelNode *node = add_source(model, bytes->origin.name, OP_UNPACK, attributes, COUNT_OF(attributes));
    if (!node || !(node->inputs = context_copy(model->cx, &(Port){bytes, 0}, 1, sizeof(Port)))) return NULL;
    node->input_count = 1;
    return node;
}

ModelNode *onnx_add_initialiser(Model *model, OnnxStorage *storage, const OnnxGraph *graph, int number) {
    bool sparse = number >= graph->initializer.count;
    const OnnxTensor *tensor =
        sparse ? graph->sparse_initializer.items[number - graph->initializer.count]->values
               : graph->initializer.items[number];
    if (!tensor) error_set(model->cx->error, FUSEL_INVALID, "a sparse initialiser has no values");
    ModelNode *node =
        tensor ? add_source(model, tensor->name, OP_CONSTANT, &(Attribute){.name = "value"}, 1) : NULL;
    if (!node) return NULL;
    PartialType packed = {0};
    bool ok = sparse ? onnx_unsupported(model->cx, "a sparse tensor", node->attributes)
                     : onnx_tensor(storage, tensor, node->attributes, &packed);
    if (!ok && !onnx_blame(model->cx->error, &node->origin)) return NULL;
    return packed.dtype ? add_unpacking(model, node, &packed) : node;
}

static bool add_sources(Model *model, const OnnxGraph *graph, OnnxStorage *storage) {
    bool ok = true;
    for (int i = 0; ok && i < graph->input.count; i++) ok = add_input(model, graph->input.items[i]);
    for (int i = 0; ok && i < graph->initializer.count + graph->sparse_initializer.count; i++) {
        ModelNode *node = onnx_add_initialiser(model, storage, graph, i);
        ok = node && name_initialiser(model, node->origin.name, (Port){node, 0});
    }
    return ok;
}

/* Those with an initialiser need no feed, so they are left out. */
static bool list_inputs(Model *model, const OnnxGraph *graph) {
    for (int i = 0; i < graph->input.count; i++) {
        NamedPort input = {graph->input.items[i]->name, model_find(model, graph->input.items[i]->name)};
        if (input.port.node->input_count == 0 && !LIST_PUSH(model->cx, model->inputs, input)) return false;
    }
    return true;
}

static bool list_outputs(Model *model, const OnnxGraph *graph) {
    Map listed = {0};
    for (int i = 0; i < graph->output.count; i++) {
        const char *name = graph->output.items[i]->name;
        NamedPort output = {name, model_find(model, name)};
        if (!output.port.node)
            return error_set(model->cx->error, FUSEL_INVALID, "nothing defines the output '%.300s'", name);
        if (map_get(&listed, name, strlen(name))) continue;
        if (!map_put(model->cx, &listed, name, strlen(name), output.port.node) ||
            !LIST_PUSH(model->cx, model->outputs, output))
            return false;
    }
    return true;
}

Model *import_onnx(Context *cx, const File *file) {
    const OnnxModel *source = onnx_decode(cx, file->bytes);
    if (source && !source->graph) error_set(cx->error, FUSEL_INVALID, "the ONNX model has no graph");
    if (!source || !source->graph) return NULL;
    Model *model = model_new(cx, DIALECT_ONNX, file->path);
    if (!model) return NULL;
    OnnxStorage storage = {.cx = cx, .model_file = file, .preface = &model->preface};
    bool ok = add_sources(model, source->graph, &storage) && onnx_add_nodes(model, source, &storage) &&
              list_inputs(model, source->graph) && list_outputs(model, source->graph) &&
              onnx_read_preface(model, source) && model_sort(model) &&
              onnx_flatten_maps(model, source->graph);
    return ok ? model : NULL;
}
