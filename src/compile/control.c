/* Branches and loops as C's own. */
#include <inttypes.h>
#include <string.h>

#include "compile/procedure.h"
#include "ops/control.h"
#include "ops/host/value.h"

static bool require_same(ProcedureWriter *writer, const ModelNode *node, const Spot *a, const Spot *b) {
    if (a->list || b->list)
        return a->list == b->list || cannot_compile(writer, node, "it chooses among lists");
    if (a->rows || b->rows) return cannot_compile(writer, node, "it passes on a stack of unknown length");
    return (a->type.dtype == b->type.dtype && shape_equal(&a->type.shape, &b->type.shape)) ||
           cannot_compile(writer, node, "a value is %s%s at one time, and %s%s at another",
                          dtype_name(a->type.dtype), shape_text(&a->type.shape).text,
                          dtype_name(b->type.dtype), shape_text(&b->type.shape).text);
}

/* A spot for values like `like`, which change from run to run. */
static void make_like(ProcedureWriter *writer, Spot *spot, const Spot *like) {
    spot->type = (Tensor){like->type.dtype, like->type.shape, NULL};
    spot->list = like->list;
    if (!spot->list) spot->pointer = spot->wanted ? spot->wanted : reserve_spot(writer, &spot->type);
}

/* Branches */

static bool write_case(ProcedureWriter *writer, const Action *action, int which) {
    const Body *body = &action->bodies[which];
    if (!write_body(writer, body)) return false;
    for (int i = 0; i < body->results.count; i++) {
        if (!action->wanted[i]) continue;
        const Spot *result = operand_spot(writer, &body->results, i);
        Spot *output = &writer->spots[action->outputs[i]];
        if (result->list && !body->results.last_use[i])
            return cannot_compile(writer, action->node, "it passes on a list that is needed elsewhere too");
        if (which == 0) make_like(writer, output, result);
        if (!require_same(writer, action->node, output, result)) return false;
        if (!output->list) write_copy(writer, output->pointer, result->pointer, &output->type);
    }
    return true;
}

bool write_branch(ProcedureWriter *writer, const Action *action) {
    const ModelNode *node = action->node;
    const Spot *selector = operand_spot(writer, &action->operands, 0);
    const char *number = node->op->variant == BRANCH_ON_TENSOR && selector->type.shape.rank
                             ? tensor_count(&selector->type) ? "1" : "0"
                             : number_in(writer, node, selector);
    for (int which = 0; number && which < node->subgraph_count; which++) {
        const char *lead = which ? "else " : "";
        if (which == node->subgraph_count - 1)
            emit_open(writer->e, "%s", which ? "else" : "");
        else if (node->op->variant == BRANCH_ON_INDEX)
            emit_open(writer->e, "%sif (%s == %d)", lead, number, which);
        else
            emit_open(writer->e, "if (%s)", number);
        if (!write_case(writer, action, which)) return false;
        emit_close(writer->e, 1);
    }
    return number != NULL;
}

/* Loops */

typedef struct ControlLoopWriter {
    ProcedureWriter *writer;
    const Action *action;
    const Subgraph *form;
    const char *round, *going; /* variables */
    int64_t capacity;          /* of its stacks, or -1 if that is not known */
    bool is_exact;             /* it always has that many rounds */
    Spot *states, *nexts;      /* two places for each state, which change roles after each round */
} ControlLoopWriter;

static Spot *parameter_spot(const ControlLoopWriter *loop, int at) {
    int held = loop->action->bodies->parameters[at];
    return held == NOT_HELD ? NULL : &loop->writer->spots[held];
}

static const char *declare_pointer(ProcedureWriter *writer, const char *role, const Tensor *type) {
    const char *name = emit_format(writer->e, "%s%d", role, writer->names++);
    emit_line(writer->e, "%s *%s = %s;", dtype_info[type->dtype].c_type, name, reserve_spot(writer, type));
    return name;
}

/* A list is changed where it is, so nothing else may still need it. */
static bool start_states(ControlLoopWriter *loop) {
    ProcedureWriter *writer = loop->writer;
    for (int i = 0; i < loop->form->carried_count; i++) {
        const Spot *first = operand_spot(writer, &loop->action->operands, LOOP_STATE + i);
        Spot *state = &loop->states[i];
        *state = loop->nexts[i] =
            (Spot){.type = {first->type.dtype, first->type.shape, NULL}, .list = first->list};
        if (!require_same(writer, loop->action->node, first, state)) return false;
        if (first->list && !loop->action->operands.last_use[LOOP_STATE + i])
            return cannot_compile(writer, loop->action->node,
                                  "it changes a list that is needed elsewhere too");
        if (!first->list) {
            state->pointer = declare_pointer(writer, "state", &state->type);
            loop->nexts[i].pointer = declare_pointer(writer, "next", &state->type);
            write_copy(writer, state->pointer, first->pointer, &state->type);
        }
        if (parameter_spot(loop, LOOP_STATE + i)) *parameter_spot(loop, LOOP_STATE + i) = *state;
        Spot *result = &writer->spots[loop->action->bodies->results.held[RESULT_STATE + i]];
        if (!result->pointer) result->wanted = loop->nexts[i].pointer;
    }
    return true;
}

static bool start_slices(ControlLoopWriter *loop) {
    ProcedureWriter *writer = loop->writer;
    for (int i = 0, at = LOOP_STATE + loop->form->carried_count; i < loop->form->sliced_count; i++, at++) {
        const Spot *whole = operand_spot(writer, &loop->action->operands, at);
        const Shape *shape = &whole->type.shape;
        if (whole->list || whole->rows || !shape->rank || (i && shape->dims[0] != loop->capacity))
            return cannot_compile(writer, loop->action->node,
                                  "it goes through inputs that have no one fixed length");
        loop->capacity = shape->dims[0];
        Spot row = {.type = {whole->type.dtype, .shape.rank = shape->rank - 1}};
        memcpy(row.type.shape.dims, shape->dims + 1, (size_t)row.type.shape.rank * sizeof *shape->dims);
        row.pointer = emit_format(writer->e, "(%s + %s * %" PRId64 ")", whole->pointer, loop->round,
                                  tensor_count(&row.type));
        if (parameter_spot(loop, at)) *parameter_spot(loop, at) = row;
    }
    return true;
}

static bool is_always_true(const Spot *spot) {
    int64_t number;
    return !spot || (!spot->is_example && known_number(spot, &number) && number);
}

static bool may_stop_early(const ControlLoopWriter *loop, const Spot *condition) {
    int result = loop->action->bodies->results.held[RESULT_CONDITION];
    return !is_always_true(condition) ||
           (result != NOT_HELD && result != loop->action->bodies->parameters[LOOP_CONDITION] &&
            !is_always_true(&loop->writer->spots[result]));
}

static bool open_loop(ControlLoopWriter *loop) {
    ProcedureWriter *writer = loop->writer;
    const ModelNode *node = loop->action->node;
    const Spot *limit = operand_spot(writer, &loop->action->operands, LOOP_LIMIT);
    const Spot *condition = operand_spot(writer, &loop->action->operands, LOOP_CONDITION);
    const char *most = limit ? number_in(writer, node, limit) : "INT64_MAX";
    const char *going = condition ? number_in(writer, node, condition) : "1";
    if (limit && known_number(limit, &loop->capacity) && loop->capacity < 0) loop->capacity = 0;
    if (!most || !going || !start_states(loop) || !start_slices(loop)) return false;
    loop->is_exact = loop->form->sliced_count > 0 ||
                     (limit && loop->capacity >= 0 && !limit->is_example && !may_stop_early(loop, condition));
    if (loop->is_exact) most = integer_literal(writer->module, loop->capacity);
    emit_line(writer->e, "int64_t %s = 0;", loop->round);
    emit_open(writer->e, "for (uint8_t %s = %s != 0; %s && %s < %s; %s++)", loop->going, going, loop->going,
              loop->round, most, loop->round);
    if (parameter_spot(loop, LOOP_ROUND))
        *parameter_spot(loop, LOOP_ROUND) =
            (Spot){emit_format(writer->e, "(&%s)", loop->round), .type.dtype = FUSEL_INT64};
    if (parameter_spot(loop, LOOP_CONDITION))
        *parameter_spot(loop, LOOP_CONDITION) =
            (Spot){emit_format(writer->e, "(&%s)", loop->going), .type.dtype = FUSEL_BOOL};
    return true;
}

static bool write_stacking(const ControlLoopWriter *loop, const Spot *row, Spot *stack) {
    ProcedureWriter *writer = loop->writer;
    const ModelNode *node = loop->action->node;
    if (!require_same(writer, node, row, &(Spot){.type = row->type})) return false;
    Spot like = {.type = {row->type.dtype, {row->type.shape.rank + 1, {loop->capacity}}, NULL}};
    if (row->type.shape.rank < MAX_RANK)
        memcpy(like.type.shape.dims + 1, row->type.shape.dims,
               (size_t)row->type.shape.rank * sizeof(int64_t));
    if (row->type.shape.rank == MAX_RANK || shape_count(&like.type.shape) < 0)
        return cannot_compile(
            writer, node, "it stacks results, and needs a limit on its rounds, from a constant or --input");
    make_like(writer, stack, &like);
    if (!loop->is_exact) {
        stack->rows = loop->round;
        emit_line(writer->e, "if (%s == %" PRId64 ") return %s;", loop->round, loop->capacity,
                  refusal_literal(writer->module, &node->origin,
                                  "it has more rounds than the model was compiled for"));
    }
    write_copy(
        writer,
        emit_format(writer->e, "%s + %s * %" PRId64, stack->pointer, loop->round, tensor_count(&row->type)),
        row->pointer, &row->type);
    return true;
}

static bool close_loop(const ControlLoopWriter *loop) {
    ProcedureWriter *writer = loop->writer;
    const Action *action = loop->action;
    const Operands *results = &action->bodies->results;
    int carried = loop->form->carried_count;
    for (int i = 0; i < results->count - RESULT_STATE; i++) {
        const Spot *result = operand_spot(writer, results, RESULT_STATE + i);
        if (i < carried
                ? !require_same(writer, action->node, &loop->states[i], result)
                : action->wanted[i] && !write_stacking(loop, result, &writer->spots[action->outputs[i]]))
            return false;
        if (i < carried && !result->list)
            write_copy(writer, loop->nexts[i].pointer, result->pointer, &result->type);
    }
    const Spot *condition = operand_spot(writer, results, RESULT_CONDITION);
    const char *going = condition ? number_in(writer, action->node, condition) : "1";
    if (!going) return false;
    emit_line(writer->e, "%s = %s != 0;", loop->going, going);
    for (int i = 0; i < carried; i++) {
        const char *state = loop->states[i].pointer, *next = loop->nexts[i].pointer;
        if (state) emit_line(writer->e, "{ void *old = %s; %s = %s; %s = old; }", state, state, next, next);
        writer->spots[action->outputs[i]] = loop->states[i];
    }
    emit_close(writer->e, 1);
    return true;
}

bool write_loop(ProcedureWriter *writer, const Action *action) {
    Context *cx = writer->module->cx;
    const Subgraph *form = action->node->subgraphs;
    int number = writer->names++;
    ControlLoopWriter loop = {writer,
                              action,
                              form,
                              emit_format(writer->e, "round%d", number),
                              emit_format(writer->e, "going%d", number),
                              .capacity = -1,
                              .states = NEW_ARRAY(cx, Spot, form->carried_count),
                              .nexts = NEW_ARRAY(cx, Spot, form->carried_count)};
    if (action->node->op->variant == LOOP_OVER_SEQUENCES)
        return cannot_compile(writer, action->node, "it goes through sequences");
    return context_ok(cx) && open_loop(&loop) && write_body(writer, action->bodies) && close_loop(&loop);
}
