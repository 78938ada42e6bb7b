#include "compile/procedure.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "graph/draft.h"
#include "ops/host/value.h"

#define NOT_NUMBERS "it is no tensor of numbers"

bool cannot_compile(ProcedureWriter *writer, const ModelNode *node, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *cause = context_format_list(writer->module->cx, format, args);
    va_end(args);
    return cause && error_at(writer->module->cx->error, FUSEL_UNSUPPORTED, &node->origin,
                             "cannot be compiled: %s", cause);
}

const char *reserve_spot(ProcedureWriter *writer, const Tensor *type) {
    Module *module = writer->module;
    int64_t offset = module->evaluated_bytes;
    module->evaluated_bytes = MIN(offset + round_up(MAX(tensor_bytes(type), 1), CACHE_LINE), INT64_MAX / 4);
    return emit_format(writer->e, "((%s *)(evaluated + %" PRId64 "))", dtype_info[type->dtype].c_type,
                       offset);
}

void write_copy(ProcedureWriter *writer, const char *to, const char *from, const Tensor *type) {
    if (to != from && tensor_count(type))
        emit_line(writer->e, "__builtin_memcpy(%s, %s, %" PRId64 ");", to, from, tensor_bytes(type));
}

const char *number_in(ProcedureWriter *writer, const ModelNode *reader, const Spot *spot) {
    if (!spot->list && dtype_is(spot->type.dtype, KIND_BITS) && tensor_count(&spot->type) == 1)
        return emit_format(writer->e, "(int64_t)*(%s)", spot->pointer);
    cannot_compile(writer, reader, "it needs one integer or truth value");
    return NULL;
}

bool known_number(const Spot *spot, int64_t *number) {
    const Tensor *type = &spot->type;
    if (!type->data || !dtype_is(type->dtype, KIND_BITS) || tensor_count(type) != 1) return false;
    *number = scalar_to_int(type->dtype, scalar_load(type->dtype, type->data, 0));
    return true;
}

static const char *constant_pointer(ProcedureWriter *writer, const Tensor *tensor, const Origin *origin) {
    Buffer *buffer = NEW(writer->module->cx, Buffer);
    if (!buffer || !tensor_count(tensor)) return "0";
    *buffer = (Buffer){.kind = BUFFER_CONSTANT,
                       .dtype = tensor->dtype,
                       .count = tensor_count(tensor),
                       .data = tensor->data,
                       .origin = origin};
    return emit_format(writer->e, "((const %s *)%s)", dtype_info[tensor->dtype].c_type,
                       constant_name(writer->module, buffer));
}

static Spot *variable_spot(ProcedureWriter *writer, int variable, Spot *spot) {
    SelectedVariable selected = writer->call->selection->variables.items[variable];
    const Region *value = &writer->call->model->variables[selected.index].value;
    *spot = (Spot){writer->variables[selected.index], .type = {value->dtype, value->shape, NULL}};
    if (!spot->pointer) {
        cannot_compile(writer, writer->call->model->source->variables.items[selected.index].port.node,
                       "it has no value");
        *spot = (Spot){"0", .type.dtype = FUSEL_BOOL};
    } else if (selected.written) {
        const char *copy = reserve_spot(writer, &spot->type);
        write_copy(writer, copy, spot->pointer, &spot->type);
        spot->pointer = copy;
    }
    return spot;
}

static Spot *refuse_constant(ProcedureWriter *writer, Spot *spot) {
    const Model *source = writer->call->model->source;
    for (int i = 0; i < source->nodes.count; i++) {
        const ModelNode *node = source->nodes.items[i];
        const Attribute *value = model_attribute(node, "value");
        if (value && value->kind == ATTRIBUTE_TENSOR && value->tensor->data == spot->type.data)
            cannot_compile(writer, node, NOT_NUMBERS);
    }
    error_set(writer->module->cx->error, FUSEL_UNSUPPORTED, "a constant cannot be compiled: " NOT_NUMBERS);
    *spot = (Spot){"0", .type.dtype = FUSEL_BOOL};
    return spot;
}

/* A constant goes into the source only when code names it. */
Spot *operand_spot(ProcedureWriter *writer, const Operands *operands, int at) {
    static const Origin literal = {.name = "a constant", .op = OP_CONSTANT};
    if (operands->held[at] == NOT_HELD) return NULL;
    Spot *spot = &writer->spots[operands->held[at]];
    if (spot->pointer || spot->list) return spot;
    if (operands->variables && operands->variables[at] != NO_VARIABLE)
        return variable_spot(writer, operands->variables[at], spot);
    if (spot->type.dtype == FUSEL_STRING) return refuse_constant(writer, spot);
    spot->pointer = constant_pointer(writer, &spot->type, &literal);
    return spot;
}

/* Segments */

/* Zeros stand in for the values that only a run has: they may decide where a slice starts. */
static bool describe_feed(ProcedureWriter *writer, const Spot *spot, bool is_input, fusel_tensor *tensor) {
    const Tensor *type = &spot->type;
    Region region;
    region_dense(&region, (void *)type->data, type->dtype, &type->shape);
    region_to_tensor(&region, tensor);
    if (tensor->data || is_input || tensor_count(type) > MAX_READ_ELEMENTS) return true;
    tensor->data =
        context_alloc(writer->module->cx, (size_t)tensor_count(type), (size_t)dtype_size(type->dtype));
    return tensor->data != NULL;
}

static Plan *plan_segment(ProcedureWriter *writer, const Action *action, Parameter *parameters) {
    Context *cx = writer->module->cx;
    const Selection *segment = action->segment;
    fusel_tensor *inputs = NEW_ARRAY(cx, fusel_tensor, segment->feeds.count);
    Plan *plan = NEW(cx, Plan);
    for (int i = 0; context_ok(cx) && i < segment->feeds.count; i++) {
        const Spot *spot = operand_spot(writer, &action->operands, i);
        const ModelNode *maker = segment->feeds.items[i].port.node;
        if (spot->list) cannot_compile(writer, maker, "its list is read as a tensor");
        if (spot->rows)
            emit_line(writer->e, "if (%s != %" PRId64 ") return %s;", spot->rows, spot->type.shape.dims[0],
                      refusal_literal(writer->module, &maker->origin,
                                      "it stops after fewer rounds than the model was compiled for"));
        parameters[i].name = spot->pointer;
        if (!spot->list) describe_feed(writer, spot, maker->op->flags & OP_FED, &inputs[i]);
    }
    Frame *frame = context_ok(cx) ? frame_new(writer->call->model, segment) : NULL;
    if (!frame) {
        error_set(cx->error, FUSEL_NO_MEMORY, "out of memory for a segment");
        return NULL;
    }
    bool made = frame_plan(frame, inputs, plan) ||
                error_set(cx->error, frame->error.status, "%s", frame->error.message);
    frame_free(frame);
    return made && plan_keep_in(cx, plan) ? plan : NULL;
}

static bool place_results(ProcedureWriter *writer, const Action *action, const Plan *plan,
                          Parameter *parameters) {
    SlotNumbers first = slot_numbers(action->segment);
    for (int i = 0; i < action->segment->variables.count; i++) {
        int index = action->segment->variables.items[i].index;
        if (plan->results[first.replacements + i])
            return cannot_compile(writer, writer->call->model->source->variables.items[index].port.node,
                                  "it gets a new shape, beside a loop or a branch");
        parameters[first.variables + i].name = writer->variables[index];
    }
    for (int i = 0; i < action->output_count; i++) {
        const Node *result = plan->results[first.outputs + i];
        Spot *spot = &writer->spots[action->outputs[i]];
        spot->type = (Tensor){result->dtype, result->shape,
                              result->prim == PRIM_CONSTANT ? node_constant_elements(result) : NULL};
        spot->pointer = parameters[first.outputs + i].name =
            spot->wanted ? spot->wanted : reserve_spot(writer, &spot->type);
    }
    return true;
}

static bool write_segment(ProcedureWriter *writer, const Action *action) {
    Module *module = writer->module;
    Parameter *whole = module->parameters;
    int whole_count = module->slot_count, count = slot_numbers(action->segment).count;
    Parameter *parameters = NEW_ARRAY(module->cx, Parameter, count);
    const Plan *plan = parameters ? plan_segment(writer, action, parameters) : NULL;
    if (!plan || !place_results(writer, action, plan, parameters)) return false;
    module->parameters = parameters;
    module->slot_count = count;
    emit_open(writer->e, "%s", "");
    bool ok = write_plan(module, writer->call->model, plan);
    emit_close(writer->e, 1);
    module->parameters = whole;
    module->slot_count = whole_count;
    return ok;
}

static bool write_action(ProcedureWriter *writer, const Action *action) {
    switch (action->kind) {
    case ACTION_SEGMENT: return write_segment(writer, action);
    case ACTION_OPERATOR: return write_list_operator(writer, action);
    case ACTION_BRANCH: return write_branch(writer, action);
    case ACTION_LOOP: return write_loop(writer, action);
    }
    return false;
}

bool write_body(ProcedureWriter *writer, const Body *body) {
    for (int i = 0; i < body->actions.count; i++)
        if (!write_action(writer, &body->actions.items[i]) || !context_ok(writer->module->cx)) return false;
    return true;
}

/* The call's edge */

static bool take_parameters(ProcedureWriter *writer, const fusel_tensor *inputs) {
    const Selection *selection = writer->call->selection;
    const Procedure *procedure = writer->procedure;
    Parameter *parameters = writer->module->parameters;
    SlotNumbers first = slot_numbers(selection);
    for (int i = 0; i < selection->feeds.count; i++) {
        const NamedPort *feed = &selection->feeds.items[i];
        Tensor type = tensor_from_public(&inputs[i]);
        if (type_is_container(port_type(feed->port)) || !dtype_is(type.dtype, KIND_ANY))
            return cannot_compile(writer, feed->port.node, NOT_NUMBERS);
        if (!check_feed(feed, type.dtype, &type.shape, writer->module->cx->error)) return false;
        if (procedure->main.parameters[i] != NOT_HELD)
            writer->spots[procedure->main.parameters[i]] =
                (Spot){parameters[i].name, type, .is_example = true};
    }
    for (int i = 0; i < selection->variables.count; i++) {
        Parameter *parameter = &parameters[first.variables + i];
        writer->variables[selection->variables.items[i].index] = parameter->name;
        parameter->written = selection->variables.items[i].written;
        if (parameter->written) parameter->remark = ", updated in place";
    }
    for (int i = 0; i < procedure->constants.count; i++)
        writer->spots[procedure->constants.items[i].held].type = procedure->constants.items[i].tensor;
    for (int i = selection->fetches.count - 1; i >= 0; i--) {
        parameters[first.outputs + i].name = emit_format(writer->e, "output%d", i);
        writer->spots[procedure->main.results.held[i]].wanted = parameters[first.outputs + i].name;
    }
    return true;
}

/* A stack that may be cut short comes with one more output, after all the others, for its number of rows. */
static bool give_results(ProcedureWriter *writer) {
    Module *module = writer->module;
    const Selection *selection = writer->call->selection;
    for (int i = 0; i < selection->fetches.count; i++) {
        const Spot *spot = operand_spot(writer, &writer->procedure->main.results, i);
        Parameter *output = &module->parameters[slot_numbers(selection).outputs + i];
        if (spot->list)
            return cannot_compile(writer, selection->fetches.items[i].port.node, "an output is a list");
        output->type = spot->type;
        output->written = true;
        write_copy(writer, output->name, spot->pointer, &spot->type);
        if (!spot->rows) continue;
        Parameter *rows = &module->parameters[module->slot_count++];
        *rows = (Parameter){.name = emit_format(writer->e, "%s_rows", output->name),
                            .source_name = output->source_name,
                            .remark = ", how many of its rows were written",
                            .type.dtype = FUSEL_INT64,
                            .written = true};
        emit_line(writer->e, "*%s = %s;", rows->name, spot->rows);
    }
    return context_ok(module->cx);
}

bool write_procedure(Module *module, fusel_call *call, const Procedure *procedure,
                     const fusel_tensor *inputs) {
    Context *cx = module->cx;
    ProcedureWriter writer = {module,
                              &module->entry,
                              call,
                              procedure,
                              NEW_ARRAY(cx, Spot, procedure->held_count),
                              NEW_ARRAY(cx, const char *, call->model->source->variables.count),
                              .names = 0};
    if (!context_ok(cx) || !take_parameters(&writer, inputs) || !write_body(&writer, &procedure->main) ||
        !give_results(&writer))
        return false;
    declare_lists(&writer);
    return context_ok(cx);
}
