/* The attributes of TensorFlow's operators that cannot change a result. */
#include "ops/tensorflow/tensorflow.h"

/* Locks, devices, choices of algorithm, text for messages, and the names by which roles.c finds variables. */
static const char *const hints[] = {
    "use_locking", "use_cudnn_on_gpu", "validate_indices", "grad_a",    "grad_b",      "grad_x", "grad_y",
    "message",     "debug_name",       "allowed_devices",  "container", "shared_name", NULL};

/* Beside those that start with a T. */
static const char *const operand_types[] = {"dtype", "SrcT", "U", "Index", "index_type", "shape_type", NULL};

static bool has_operand_of(const Lowering *lowering, DType dtype) {
    for (int i = 0; i < lowering->input_count; i++)
        if (!lowering->inputs[i] || lowering->inputs[i]->dtype == dtype) return true;
    for (int i = 0; i < lowering->output_count; i++)
        if (lowering->outputs[i] && lowering->outputs[i]->dtype == dtype) return true;
    return false;
}

/* A type that fusel lacks, such as a resource, belongs to a handle or was refused where it was made. */
static bool restates_operands(const Lowering *lowering, const Attribute *attribute) {
    if (attribute->name[0] != 'T' && !is_listed(attribute->name, operand_types)) return false;
    if (attribute->kind == ATTRIBUTE_UNSUPPORTED || attribute->count == 0) return true;
    if (attribute->kind != ATTRIBUTE_DTYPES) return false;
    if (attribute->count > 1) return true; /* a list has the types of values that are passed on as they are */
    return has_operand_of(lowering, attribute->dtypes[0]) ||
           error_at(lowering->cx->error, FUSEL_INVALID, &lowering->node->origin,
                    "attribute '%.100s' is %s, and no operand is", attribute->name,
                    dtype_name(attribute->dtypes[0]));
}

bool tf_is_hint(const Lowering *lowering, const Attribute *attribute) {
    bool superseded = model_attribute(lowering->node, attribute->name) != attribute; /* in a protobuf map */
    return superseded || attribute->name[0] == '_' || is_listed(attribute->name, hints) ||
           restates_operands(lowering, attribute);
}
