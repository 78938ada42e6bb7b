#include "import/onnx/preface.h"

#include <inttypes.h>

#include "import/onnx/values.h"

/* NULL when memory runs out. The decoder has limited the depth. */
static const char *type_text(Context *cx, const OnnxType *type) {
    if (!type) return "";
    if (type->tensor_type)
        return context_format(cx, "tensor(%s)", onnx_data_type_name(type->tensor_type->elem_type));
    if (type->map_type) {
        const char *value = type_text(cx, type->map_type->value_type);
        return value ? context_format(cx, "map(%s,%s)", onnx_data_type_name(type->map_type->key_type), value)
                     : NULL;
    }
    const OnnxContainerType *container = type->sequence_type ? type->sequence_type : type->optional_type;
    if (!container) return "";
    const char *element = type_text(cx, container->elem_type);
    return element ? context_format(cx, "%s(%s)", type->sequence_type ? "seq" : "optional", element) : NULL;
}

static bool declare(Context *cx, const OnnxValueInfo *source, fusel_declaration *declared) {
    PartialType known;
    const OnnxTensorType *tensor = onnx_tensor_type(source->type, &known);
    *declared = (fusel_declaration){source->name, type_text(cx, source->type),
                                    .rank = known.is_sequence ? FUSEL_UNKNOWN : known.shape.rank};
    for (int axis = 0; axis < declared->rank; axis++) {
        Bytes name = tensor->shape->dim.items[axis]->dim_param;
        declared->shape[axis] = known.shape.dims[axis];
        if (name.size) declared->axis_names[axis] = context_string(cx, name.data, name.size);
    }
    return context_ok(cx);
}

static bool declare_edge(Model *model, const OnnxGraph *graph) {
    Context *cx = model->cx;
    fusel_declaration declared;
    for (int i = 0; i < graph->input.count; i++) {
        if (!declare(cx, graph->input.items[i], &declared)) return false;
        declared.has_default = model_find(model, declared.name).node->input_count > 0;
        if (!LIST_PUSH(cx, model->preface.inputs, declared)) return false;
    }
    for (int i = 0; i < graph->output.count; i++)
        if (!declare(cx, graph->output.items[i], &declared) ||
            !LIST_PUSH(cx, model->preface.outputs, declared))
            return false;
    return true;
}

static Bytes bytes_of(const char *text) {
    return (Bytes){text, strlen(text)};
}

/* They are copied, since the file may be mapped. */
static bool add_metadata(Model *model, Bytes key, Bytes value, bool is_custom) {
    Context *cx = model->cx;
    fusel_metadata entry = {{key.size ? context_string(cx, key.data, key.size) : "", key.size},
                            {value.size ? context_string(cx, value.data, value.size) : "", value.size},
                            is_custom};
    return context_ok(cx) && LIST_PUSH(cx, model->preface.metadata, entry);
}

bool onnx_read_preface(Model *model, const OnnxModel *source) {
    const char *version = PROTO_HAS(source, ONNX_MODEL_VERSION_FIELD)
                              ? context_format(model->cx, "%" PRId64, source->model_version)
                              : "";
    if (!version) return false;
    const struct {
        const char *key;
        Bytes value;
    } fields[] = {
        {"producer_name", source->producer_name},
        {"producer_version", source->producer_version},
        {"domain", source->domain},
        {"model_version", bytes_of(version)},
        {"doc_string", source->doc_string},
        {"graph.name", source->graph->name},
        {"graph.doc_string", source->graph->doc_string},
    };
    for (int i = 0; i < COUNT_OF(fields); i++)
        if (!add_metadata(model, bytes_of(fields[i].key), fields[i].value, false)) return false;
    for (int i = 0; i < source->metadata_props.count; i++) {
        const OnnxProperty *property = source->metadata_props.items[i];
        if (!add_metadata(model, property->key, property->value, true)) return false;
    }
    return declare_edge(model, source->graph);
}
