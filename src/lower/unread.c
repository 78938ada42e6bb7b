/* Refuses a node of which something would be dropped: an attribute, an optional input or an output. */
#include "lower/driver.h"

static bool was_read(uint64_t set, int index) {
    return index < 64 && (set >> index & 1);
}

static bool refuse_attribute(const Lowering *lowering, const Attribute *attribute) {
    const ModelNode *node = lowering->node;
    Error *error = lowering->cx->error;
    if (model_attribute(node, attribute->name) != attribute)
        return error_at(error, FUSEL_INVALID, &node->origin, "attribute '%.100s' is given twice",
                        attribute->name);
    return error_at(error, FUSEL_UNSUPPORTED, &node->origin,
                    "attribute '%.100s' is not supported with this operator, version and inputs",
                    attribute->name);
}

bool require_attributes_read(const Lowering *lowering) {
    const ModelNode *node = lowering->node;
    const OperatorTable *table = node->facts->table;
    if (node->facts->is_prelude) return true;
    if (node->facts->prelude) lowering->reads->attributes |= node->facts->prelude->facts->checked;
    if (node->op->outputs_attribute) ignore_attribute(lowering, node->op->outputs_attribute);
    for (int i = 0; i < node->attribute_count; i++) {
        const Attribute *attribute = &node->attributes[i];
        if (was_read(lowering->reads->attributes, i)) continue;
        if (!table->is_hint || !table->is_hint(lowering, attribute))
            return refuse_attribute(lowering, attribute);
    }
    return true;
}

bool require_all_read(const Lowering *lowering) {
    const ModelNode *node = lowering->node;
    Error *error = lowering->cx->error;
    if (node_has_flag(node, OP_FED)) return true; /* its check has read what it declares */
    for (int i = node->op->min_inputs;
         !node->facts->is_later_part && i < node->op->max_inputs && i < node->input_count; i++)
        if (node->inputs[i].node && !was_read(lowering->reads->inputs, i))
            return error_at(error, FUSEL_UNSUPPORTED, &node->origin,
                            "input %d is not supported with this operator, version and attributes", i);
    /* What forwards a variable with no value has no output yet. */
    for (int i = 0; i < node->output_count && !node_has_flag(node, OP_FORWARDS); i++)
        if (!lowering->outputs[i])
            return error_at(error, FUSEL_UNSUPPORTED, &node->origin,
                            "output %d is not supported with this operator, version and attributes", i);
    return node->facts->is_later_part || require_attributes_read(lowering);
}

/* With an operand whose dtype is not known, any attribute that restates a dtype is a hint. */
bool require_read_on_host(Context *cx, const ModelNode *node, uint64_t attributes) {
    return require_attributes_read(
        &(Lowering){.cx = cx,
                    .node = node,
                    .input_count = 1,
                    .inputs = &(Node *){NULL},
                    .reads = &(NodeReads){.attributes = attributes | node->facts->checked}});
}
