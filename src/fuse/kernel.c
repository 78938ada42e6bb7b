#include "fuse/kernel.h"

#include <string.h>

const char *step_name(const Step *step) {
#define AS_NAME(id, name) name,
    static const char *const names[] = {STEP_KINDS(AS_NAME)};
#undef AS_NAME
    if (step->kind == STEP_COMPUTE) return prim_info[step->prim].name;
    if (step->kind == STEP_PRODUCT) return prim_info[step->prim].name;
    return step->kind == STEP_REDUCE ? prim_reduction_name(step->prim) : names[step->kind];
}

int64_t step_count(const Step *step, int axis_count) {
    int64_t count = 1;
    for (int axis = 0; axis < axis_count; axis++) count *= step->extents[axis];
    return count;
}

void step_set_extent(Step *step, int axis, int64_t extent) {
    step->extents[axis] = extent;
    step->span = extent > 1 ? step->span | AXIS(axis) : step->span & ~AXIS(axis);
    step->tail &= step->span;
    if (extent == 1) step->address.view.strides[axis] = 0;
}

Step *step_new(Context *cx, StepKind kind, DType dtype, int operand_count, const Origin *origin) {
    Step *step = context_alloc(cx, 1, sizeof(Step) + (size_t)operand_count * sizeof(Step *));
    if (!step) return NULL;
    step->kind = kind;
    step->dtype = dtype;
    step->operand_count = operand_count;
    step->operands = (Step **)(step + 1);
    step->origin = origin;
    for (int axis = 0; axis < MAX_AXES; axis++) step->extents[axis] = 1;
    return step;
}

Step *step_reading(Context *cx, StepKind kind, Step *operand) {
    Step *step = operand ? step_new(cx, kind, operand->dtype, 1, operand->origin) : NULL;
    if (!step) return NULL;
    step->operands[0] = operand;
    step->span = operand->span;
    step->tail = operand->tail;
    memcpy(step->extents, operand->extents, sizeof step->extents);
    return step;
}

Step *step_loading(Context *cx, Step *step, const Address *address) {
    Step *load = step_reading(cx, STEP_LOAD, step);
    if (!load) return NULL;
    load->operand_count = 0;
    load->address = *address;
    return load;
}

Step *step_storing(Context *cx, Step *step, const Address *address) {
    Step *store = step_reading(cx, STEP_STORE, step);
    if (store) store->address = *address;
    return store;
}

Step *step_clone(Context *cx, const Step *step) {
    Step *clone = context_alloc(cx, 1, sizeof(Step) + (size_t)step->operand_count * sizeof(Step *));
    if (!clone) return NULL;
    *clone = *step;
    clone->operands = (Step **)(clone + 1);
    for (int i = 0; i < step->operand_count; i++) clone->operands[i] = step->operands[i];
    return clone;
}

AxisSet axes_moved(AxisSet set, const int *to) {
    AxisSet moved = 0;
    FOR_EACH_AXIS (axis, set) moved |= AXIS(to[axis]);
    return moved;
}

void step_move_axes(Step *step, int axis_count, const int *to) {
    int64_t extents[MAX_AXES], strides[MAX_AXES];
    for (int axis = 0; axis < axis_count; axis++) {
        extents[axis] = step->extents[axis];
        strides[axis] = step->address.view.strides[axis];
        step->extents[axis] = 1;
        step->address.view.strides[axis] = 0;
    }
    FOR_EACH_AXIS (axis, step->span) {
        step->extents[to[axis]] = extents[axis];
        step->address.view.strides[to[axis]] = strides[axis];
    }
    step->span = axes_moved(step->span, to);
    step->tail = axes_moved(step->tail, to);
    step->axes = axes_moved(step->axes, to);
}

bool step_is_partial(const Step *step, const int64_t *nest_extents) {
    FOR_EACH_AXIS (axis, step->span)
        if (step->extents[axis] != nest_extents[axis]) return true;
    return false;
}

Nest nest_like(const Nest *other) {
    Nest nest = {.axis_count = other->axis_count};
    memcpy(nest.extents, other->extents, sizeof nest.extents);
    return nest;
}

static bool nest_accesses(const Nest *nest, StepKind kind, const Buffer *buffer) {
    for (int i = 0; i < nest->steps.count; i++)
        if (nest->steps.items[i]->kind == kind && nest->steps.items[i]->address.buffer == buffer) return true;
    return false;
}

bool nest_has_product(const Nest *nest) {
    for (int i = 0; i < nest->steps.count; i++)
        if (nest->steps.items[i]->kind == STEP_PRODUCT) return true;
    return false;
}

bool nest_loads(const Nest *nest, const Buffer *buffer) {
    return nest_accesses(nest, STEP_LOAD, buffer);
}

bool nest_stores(const Nest *nest, const Buffer *buffer) {
    return nest_accesses(nest, STEP_STORE, buffer);
}

Step *nest_append(Context *cx, Nest *nest, Step *step) {
    if (!step) return NULL;
    step->index = nest->steps.count;
    return LIST_PUSH(cx, nest->steps, step) ? step : NULL;
}

Buffer *buffer_new(Context *cx, KernelList *list, BufferKind kind, DType dtype, int64_t count,
                   const Origin *origin) {
    Buffer *buffer = NEW(cx, Buffer);
    if (!buffer) return NULL;
    *buffer = (Buffer){
        .kind = kind, .index = list->buffers.count, .dtype = dtype, .count = count, .origin = origin};
    return LIST_PUSH(cx, list->buffers, buffer) ? buffer : NULL;
}

bool address_for_step(Context *cx, KernelList *list, const Step *step, int axis_count, Address *address) {
    *address = (Address){0};
    int64_t count = 1;
    for (int axis = axis_count - 1; axis >= 0; axis--) {
        if (step->span & AXIS(axis)) address->view.strides[axis] = count;
        count *= step->extents[axis];
    }
    address->buffer = buffer_new(cx, list, BUFFER_WORKSPACE, step->dtype, count, step->origin);
    return address->buffer;
}
