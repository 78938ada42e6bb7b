/* Checking a model at load: each node gets its operator, its outputs and what is known of their types. */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "import/signature.h"
#include "import/tensorflow/bags.h"
#include "lower/driver.h"
#include "ops/control.h"

static bool index_rows(Context *cx, Map *map, const OperatorTable *table) {
    for (const Operator *op = table->rows; op < table->rows + table->count; op++)
        if (!map_put(cx, map, op->name, strlen(op->name), (void *)op)) return false;
    return true;
}

static bool index_operators(Context *cx, Map *map, Dialect dialect) {
    if (!index_rows(cx, map, &inner_operators)) return false;
    if (dialect != DIALECT_ONNX)
        return index_rows(cx, map, &tensorflow_operators) &&
               (dialect != DIALECT_FUSEL || index_rows(cx, map, &fusel_operators));
    for (int i = 0; i < tensorflow_operators.count; i++) {
        const Operator *op = &tensorflow_operators.rows[i];
        bool shared = strcmp(op->name, OP_INPUT) == 0 || strcmp(op->name, OP_CONSTANT) == 0;
        if (shared && !index_rows(cx, map, &(OperatorTable){.rows = op, .count = 1})) return false;
    }
    return index_rows(cx, map, &onnx_operators);
}

/* Moves the context's error, if there is one, to the node. False only when memory has run out. */
static bool hold_error(Context *cx, ModelNode *node, bool rests_on_types) {
    Error *error = cx->error;
    if (error->status == FUSEL_OK) return true;
    if (error->status == FUSEL_NO_MEMORY) return false;
    NodeFacts *facts = node->facts;
    facts->status = error->status;
    facts->rests_on_types = rests_on_types && error->status == FUSEL_INVALID;
    error->status = FUSEL_OK;
    facts->message = context_string(cx, error->message, strlen(error->message));
    if (facts->message) error_clear(error);
    return facts->message != NULL;
}

static int declared_output_count(Checking *checking) {
    const ModelNode *node = checking->node;
    const Operator *op = node->op;
    if (op->outputs == OUTPUT_PER_INPUT) return node->input_count;
    if (op->outputs == NO_OUTPUTS) return 0;
    if (!op->outputs_attribute) return MAX(op->outputs, 1);
    int64_t count = attribute_int(checking, op->outputs_attribute, node->output_count);
    if (count >= 0 && count <= MAX_OUTPUTS) return (int)count;
    check_fail(checking, "attribute '%s' is %" PRId64 ", which cannot be a number of outputs",
               op->outputs_attribute, count);
    return 1;
}

static const OperatorTable *table_of(const Operator *op) {
    const OperatorTable *const tables[] = {&tensorflow_operators, &onnx_operators, &fusel_operators,
                                           &inner_operators};
    for (int i = 0; i < COUNT_OF(tables); i++)
        if ((uintptr_t)op - (uintptr_t)tables[i]->rows < (size_t)tables[i]->count * sizeof *op)
            return tables[i];
    return NULL;
}

static bool find_operator(Context *cx, ModelNode *node, const Map *operators) {
    node->op =
        node->parameter ? &parameter_operator : map_get(operators, node->origin.op, strlen(node->origin.op));
    int declared = node->op ? declared_output_count(&(Checking){.cx = cx, .node = node}) : 1;
    if (node->output_count == 0) node->output_count = declared;
    node->facts->output_room = MAX(MAX(declared, node->output_count), 1);
    node->facts->table = table_of(node->op);
    node->facts->variable = -1;
    return hold_error(cx, node, false);
}

/* An unknown operator has as many outputs as are read, so that each can be fed in its place. */
static void count_unknown_outputs(const ModelNode *reader) {
    for (int i = 0; i < reader->input_count; i++) {
        const Port *port = &reader->inputs[i];
        if (port->node && !port->node->op && port->index < MAX_OUTPUTS)
            port->node->output_count = MAX(port->node->output_count, port->index + 1);
    }
}

static bool check_keys(Context *cx, const Signature *signature, const SignatureKeys *keys) {
    for (int i = 0; i < keys->list.count; i++) {
        const NamedPort *key = &keys->list.items[i];
        ModelNode *node = key->port.node;
        if (!node->op) node->output_count = MAX(node->output_count, key->port.index + 1);
        if (key->port.index >= node->output_count)
            return error_at(cx->error, FUSEL_INVALID, &node->origin,
                            "has %d outputs, and key '%.300s' of the signature '%.300s' stands for output %d",
                            node->output_count, key->name, signature->name, key->port.index);
    }
    return true;
}

static bool start_types(Context *cx, ModelNode *node) {
    int count = node->facts->output_room = MAX(node->facts->output_room, node->output_count);
    node->types = NEW_ARRAY(cx, PartialType, count);
    for (int i = 0; node->types && i < count; i++) node->types[i].shape.rank = FUSEL_UNKNOWN;
    return node->types != NULL;
}

static bool check_inputs(Checking *checking) {
    const ModelNode *node = checking->node;
    int least = node->op->min_inputs, most = node->op->max_inputs;
    if (node->facts->is_later_part) return true;
    if (node->input_count < least)
        return check_fail(checking, "takes %s%d inputs, has %d", least == most ? "" : "at least ", least,
                          node->input_count);
    if (most != ANY_NUMBER && node->input_count > most && !node->facts->prelude)
        return check_fail(checking, "takes %s%d inputs, has %d", least == most ? "" : "at most ", most,
                          node->input_count);
    int required = most == ANY_NUMBER && !node_has_flag(node, OP_OPTIONAL_LIST) ? node->input_count : least;
    for (int i = 0; i < node->input_count; i++) {
        Port port = node->inputs[i];
        if (!port.node && i < required) return check_fail(checking, "input %d is not optional", i);
        if (port.node && port.index >= port.node->output_count)
            return check_fail(checking, "reads output %d of '%s', which has %d", port.index,
                              port.node->origin.name, port.node->output_count);
    }
    return true;
}

/* Lowering goes by the operands, so without this a float division of integers would truncate. */
static bool check_declared_dtype(Checking *checking) {
    const ModelNode *node = checking->node;
    const Attribute *declared = model_attribute(node, "T");
    if (!declared || declared->kind != ATTRIBUTE_DTYPES || declared->count != 1) return true;
    for (int i = 0; i < node->input_count; i++) {
        DType dtype = input_type(checking, i)->dtype;
        if (type_is_container(input_type(checking, i))) return true;
        if (dtype == FUSEL_NO_DTYPE || dtype == declared->dtypes[0]) return true;
    }
    return node->input_count == 0 ||
           check_fail(checking, "attribute 'T' is %s, and no input is", dtype_name(declared->dtypes[0]));
}

static bool check_sight(Checking *checking) {
    const ModelNode *node = checking->node;
    for (int edge = 0; edge < node->input_count + node->control_count; edge++) {
        const ModelNode *source =
            edge < node->input_count ? node->inputs[edge].node : node->controls[edge - node->input_count];
        if (source && source->within && !model_can_see(node, source))
            return check_fail(checking, "needs '%s', which is within another loop or branch",
                              source->origin.name);
    }
    return true;
}

static bool check_node(Model *model, ModelNode *node) {
    NodeReads reads = {0};
    Checking checking = {model->cx, node, &reads};
    if (!node->op || node->facts->status != FUSEL_OK) return true;
    if (!check_inputs(&checking) || !check_sight(&checking)) return hold_error(model->cx, node, false);
    if (node->op->check) node->op->check(&checking);
    check_declared_dtype(&checking);
    node->facts->checked = reads.attributes;
    if (node_has_flag(node, OP_FED | OP_VARIABLE | OP_BRANCHES | OP_LOOPS)) /* these are not lowered */
        require_attributes_read(&(Lowering){.cx = model->cx, .node = node, .reads = &reads});
    return hold_error(model->cx, node, true);
}

static bool find_operators(Model *model) {
    Context scratch = {.error = model->cx->error};
    Map operators = {0};
    NodeFacts *facts = NEW_ARRAY(model->cx, NodeFacts, model->nodes.count);
    bool ok = facts && index_operators(&scratch, &operators, model->dialect);
    for (int i = 0; ok && i < model->nodes.count; i++) {
        model->nodes.items[i]->facts = &facts[i];
        ok = find_operator(model->cx, model->nodes.items[i], &operators);
    }
    context_release(&scratch);
    return ok;
}

bool model_check(Model *model, PassSet disabled) {
    bool fuses_lookups = model->dialect == DIALECT_TENSORFLOW && pass_enabled(disabled, PASS_FUSE);
    if ((fuses_lookups && !tf_add_shortcuts(model)) || !find_operators(model) || !expand_nodes(model))
        return false;
    ModelNode **nodes = model->nodes.items;
    for (int i = 0; i < model->nodes.count; i++) count_unknown_outputs(nodes[i]);
    for (int i = 0; i < model->signatures.count; i++) {
        const Signature *signature = model->signatures.items[i];
        if (!check_keys(model->cx, signature, &signature->inputs) ||
            !check_keys(model->cx, signature, &signature->outputs))
            return false;
    }
    for (int i = 0; i < model->nodes.count; i++)
        if (!start_types(model->cx, nodes[i])) return false;
    for (int i = 0; i < model->nodes.count; i++)
        if (!check_node(model, nodes[i])) return false;
    return model_find_roles(model) && (!pass_enabled(disabled, PASS_FOLD) || model_fold(model, disabled));
}

const char *model_list_invalid(Context *cx, const Model *model) {
    Text text = {.cx = cx};
    text_put(&text, "");
    for (int i = 0; i < model->nodes.count; i++) {
        const NodeFacts *facts = model->nodes.items[i]->facts;
        if (facts->status == FUSEL_INVALID) text_print(&text, "  %s\n", facts->message);
    }
    return context_ok(cx) ? text.data : NULL;
}
