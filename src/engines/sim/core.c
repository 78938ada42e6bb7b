#include "engines/sim/core.h"

#include <inttypes.h>
#include <stdio.h>

#include "schedule/layout.h"

PRINTF_LIKE(3) static bool breach(const Core *core, const Step *step, const char *format, ...) {
    char cause[512];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    return error_at(core->run->error, FUSEL_INTERNAL, step->origin, "on core %d of %s, the %s %s",
                    core->number, core->target->name, step_name(step), cause);
}

int64_t lay_out_owners(const Program *program, int64_t *owners_at) {
    Step *const *steps = program->nest.steps.items;
    int64_t size = 0;
    for (int i = 0; i < program->nest.steps.count; i++) {
        if (steps[i]->kind != STEP_STORE) continue;
        int first = 0;
        while (steps[first]->kind != STEP_STORE || steps[first]->address.buffer != steps[i]->address.buffer)
            first++;
        if (owners_at) owners_at[i] = first < i ? owners_at[first] : size;
        if (first == i) size += steps[i]->address.buffer->count;
    }
    return size;
}

bool core_check_boundary(const Core *core, const Step *step) {
    const TileValue *value = &core->program->values[step->index];
    int boundary = core->target->boundary;
    if (value->place % boundary)
        return breach(core, step, "has its buffer at byte %" PRId64 ", off the %d-byte boundary",
                      value->place, boundary);
    if (step->kind == STEP_LOAD && load_misses_boundary(core->program, core->target, step))
        return breach(core, step, "has bursts off the %d-byte boundary", boundary);
    FOR_EACH_AXIS (axis, value->layout == LAYOUT_ALIGNED ? step->span & ~step->tail : 0) {
        int64_t pitch = value->strides[axis] * dtype_size(step->dtype);
        if (pitch % boundary)
            return breach(core, step, "has rows %" PRId64 " bytes apart, off the %d-byte boundary", pitch,
                          boundary);
    }
    return true;
}

/* Where the element starts in the buffer, or -1 if it is outside. */
static int64_t locate(const Core *core, const Step *user, const Step *holder, int64_t at) {
    int size = dtype_size(holder->dtype);
    int64_t byte = core->program->values[holder->index].place + at * size;
    if (byte >= 0 && byte + size <= core->target->buffer_bytes) return byte;
    breach(core, user, "overflows the buffer of %" PRId64 " bytes, at byte %" PRId64,
           core->target->buffer_bytes, byte);
    return -1;
}

bool core_read(const Core *core, const Step *reader, const Step *operand, int64_t at, Scalar *value) {
    int64_t byte = locate(core, reader, operand, at);
    if (byte < 0) return false;
    for (int i = 0; !core->trusting && i < dtype_size(operand->dtype); i++)
        if (core->writers[byte + i] != operand->index + 1)
            return breach(core, reader, "makes an unwritten read: '%.200s' wrote nothing at byte %" PRId64,
                          operand->origin->name, byte + i);
    *value = scalar_load(operand->dtype, core->buffer + byte, 0);
    return true;
}

bool core_write(const Core *core, const Step *step, int64_t at, Scalar value) {
    int64_t byte = locate(core, step, step, at);
    if (byte < 0) return false;
    for (int i = 0; i < dtype_size(step->dtype); i++) core->writers[byte + i] = (uint16_t)(step->index + 1);
    scalar_store(step->dtype, core->buffer + byte, 0, value);
    return true;
}

static bool check_inside(const Core *core, const Step *step, int64_t at) {
    int64_t count = step->address.buffer->count;
    return (at >= 0 && at < count) ||
           breach(core, step, "touches element %" PRId64 " of a tensor of %" PRId64, at, count);
}

bool core_load(const Core *core, const Step *step, int64_t at, Scalar *value) {
    if (!check_inside(core, step, at)) return false;
    *value = scalar_load(step->dtype, run_buffer(core->run, step->address.buffer), at);
    return true;
}

bool core_store(const Core *core, const Step *step, int64_t at, Scalar value) {
    if (!check_inside(core, step, at)) return false;
    uint8_t *owner = &core->owners[core->owners_at[step->index] + at];
    if (*owner && *owner != core->number + 1)
        return breach(core, step, "writes element %" PRId64 ", which core %d has written too", at,
                      *owner - 1);
    *owner = (uint8_t)(core->number + 1);
    scalar_store(step->dtype, run_buffer(core->run, step->address.buffer), at, value);
    return true;
}
