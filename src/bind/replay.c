/* Replays a bind program at the start of a run. */
#include <string.h>

#include "bind/program.h"
#include "graph/evaluate.h"

const int *bind_slots_read(const Bind *bind, int *count) {
    *count = bind->slots_read.count;
    return bind->slots_read.items;
}

int bind_register_count(const Bind *bind) {
    return bind->steps.count;
}

int bind_position_count(const Bind *bind) {
    return bind->positions.count;
}

bool bind_compute(const BindStep *step, const Scalar *operands, void *const *slots, Scalar *result,
                  Error *error) {
    if (step->kind != BIND_APPLY) {
        const void *elements = NULL;
        memcpy(&elements, step->kind == BIND_LOAD ? (const void *)&slots[step->slot] : operands,
               sizeof elements);
        *result = scalar_load(step->dtype, elements, step->index);
        return true;
    }
    bool faulted = false;
    *result = prim_apply(step->prim, step->from, step->dtype, operands, &faulted);
    return !faulted ||
           error_at(error, FUSEL_INVALID, step->origin, "%s", prim_fault_text(step->prim, step->origin));
}

static Scalar current(const BindValue *value, const Replay *replay) {
    return value->step == BIND_CONSTANT ? value->scalar : replay->registers[value->step];
}

static const int64_t *current_list(const BindValue *values, int count, const Replay *replay, int64_t *list) {
    if (!values) return NULL;
    for (int i = 0; i < count; i++) list[i] = current(&values[i], replay).as_INT64;
    return list;
}

static bool replay_slice(const BindSlice *slice, const Origin *origin, const Replay *replay) {
    int64_t lists[4][MAX_SPEC_LENGTH];
    SliceSpec spec = {slice->length,
                      current_list(slice->begin, slice->length, replay, lists[0]),
                      current_list(slice->end, slice->length, replay, lists[1]),
                      current_list(slice->strides, slice->length, replay, lists[2]),
                      current_list(slice->axes, slice->length, replay, lists[3]),
                      slice->masks};
    AxisRange ranges[MAX_RANK];
    if (!slice_ranges(&spec, &slice->shape, ranges, origin, replay->error)) return false;
    for (int axis = 0; axis < slice->shape.rank; axis++) {
        const AxisRange *now = &ranges[axis], *recorded = &slice->ranges[axis];
        bool shrunk = now->entry >= 0 && slice_bit(slice->masks.shrink_axis, now->entry);
        if (now->count != recorded->count || now->step != recorded->step) return false;
        if (shrunk != slice_bit(slice->shrunk, axis)) return false;
        if (slice->positions[axis] != NO_POSITION)
            replay->positions[slice->positions[axis]] = slice_lowest(now);
        else if (now->start != recorded->start)
            return false;
    }
    return true;
}

static bool replay_step(const BindStep *step, const Replay *replay, Context *cx, Scalar *result) {
    switch (step->kind) {
    case BIND_GUARD: return current(&step->operands[0], replay).bits == step->operands[0].scalar.bits;
    case BIND_SLICE: return replay_slice(step->slice, step->origin, replay);
    case BIND_EVALUATE: {
        const void *elements = NULL;
        if (!graph_evaluate(cx, &step->node, 1, &(Feeds){replay->slots, replay->positions}, &elements))
            return false;
        *result = bind_address(elements);
        return true;
    }
    case BIND_LOAD:
    case BIND_APPLY:
    case BIND_ELEMENT: break;
    }
    Scalar operands[3];
    int count = step->kind == BIND_APPLY ? prim_info[step->prim].arity : step->kind == BIND_ELEMENT;
    for (int i = 0; i < count; i++) operands[i] = current(&step->operands[i], replay);
    return bind_compute(step, operands, replay->slots, result, replay->error);
}

bool bind_replay(const Bind *bind, const Replay *replay) {
    Context cx = {.error = replay->error};
    bool holds = true;
    for (int i = 0; i < bind->steps.count && holds; i++)
        holds = replay_step(&bind->steps.items[i], replay, &cx, &replay->registers[i]);
    if (cx.blocks) context_release(&cx);
    return holds;
}
