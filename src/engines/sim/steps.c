/* Runs steps one element at a time, at the physical addresses that their strides give. */
#include "base/numbers.h"
#include "engines/sim/core.h"
#include "schedule/layout.h"

/* A sum takes this many terms in a row; longer runs are halved. */
enum { SEQUENTIAL_TERMS = 16 };

/* One step at work on one tile. */
typedef struct Walk {
    const Core *core;
    const Step *step;
    const Tile *tile;
    int axis_count;
    int64_t index[MAX_AXES]; /* within the tile */
    /* A step ignores how its operands were written. A concat, which may have more, follows their strides. */
    int64_t read_strides[3][MAX_AXES];
} Walk;

static int64_t offset_by(const Walk *walk, const int64_t *strides) {
    int64_t offset = 0;
    for (int axis = 0; axis < walk->axis_count; axis++) offset += walk->index[axis] * strides[axis];
    return offset;
}

static int64_t offset_in(const Walk *walk, const Step *step) {
    return offset_by(walk, walk->core->program->values[step->index].strides);
}

static int64_t offset_in_memory(const Walk *walk) {
    const View *view = &walk->step->address.view;
    int64_t offset = view_start(view, walk->core->run->positions) + offset_by(walk, view->strides);
    for (int axis = 0; axis < walk->axis_count; axis++)
        offset += walk->tile->start[axis] * view->strides[axis];
    return offset;
}

/* Sets the index on these axes to that of element number `flat` of the step. */
static void seek(Walk *walk, const Step *step, AxisSet axes, int64_t flat) {
    for (int axis = last_axis(axes); axis >= 0; axis = last_axis(axes & ALL_AXES(axis))) {
        int64_t extent = step_tile_extent(step, walk->tile, axis);
        walk->index[axis] = flat % extent;
        flat /= extent;
    }
}

static int64_t elements_on(const Walk *walk, const Step *step, AxisSet axes) {
    int64_t count = 1;
    FOR_EACH_AXIS (axis, axes) count *= step_tile_extent(step, walk->tile, axis);
    return count;
}

static bool read_operand(const Walk *walk, int k, Scalar *value) {
    const Step *step = walk->step, *operand = step->operands[k];
    int64_t at =
        step->kind == STEP_CONCAT ? offset_in(walk, operand) : offset_by(walk, walk->read_strides[k]);
    return core_read(walk->core, step, operand, at, value);
}

static Scalar combine(const Step *step, Scalar a, Scalar b) {
    return prim_apply(step->prim, step->dtype, step->dtype, (Scalar[]){a, b}, &(bool){false});
}

static bool reduce_terms(Walk *walk, int64_t first, int64_t count, Scalar *total) {
    const Step *step = walk->step;
    Scalar term;
    if (count > SEQUENTIAL_TERMS) {
        if (!reduce_terms(walk, first, count / 2, total) ||
            !reduce_terms(walk, first + count / 2, count - count / 2, &term))
            return false;
        *total = combine(step, *total, term);
        return true;
    }
    *total = prim_identity(step->prim, step->dtype);
    for (int64_t i = first; i < first + count; i++) {
        seek(walk, step->operands[0], step->axes, i);
        if (!read_operand(walk, 0, &term)) return false;
        *total = combine(step, *total, term);
    }
    return true;
}

static bool compute(const Walk *walk, Scalar *value) {
    const Step *step = walk->step;
    Scalar operands[3];
    for (int k = 0; k < step->operand_count; k++)
        if (!read_operand(walk, k, &operands[k])) return false;
    bool faulted = false;
    *value = prim_apply(step->prim, step->operands[step->operand_count - 1]->dtype, step->dtype, operands,
                        &faulted);
    return !faulted || error_at(walk->core->run->error, FUSEL_INVALID, step->origin, "%s",
                                prim_fault_text(step->prim, step->origin));
}

static bool read_part(Walk *walk, Scalar *value) {
    int axis = first_axis(walk->step->axes), k = 0;
    int64_t joined = walk->index[axis];
    while (walk->index[axis] >= walk->step->operands[k]->extents[axis])
        walk->index[axis] -= walk->step->operands[k++]->extents[axis];
    bool done = read_operand(walk, k, value);
    walk->index[axis] = joined;
    return done;
}

static bool make_element(Walk *walk, Scalar *value) {
    const Step *step = walk->step;
    switch (step->kind) {
    case STEP_LOAD: return core_load(walk->core, step, offset_in_memory(walk), value);
    case STEP_SCALAR: *value = step->scalar; return true;
    case STEP_IOTA: *value = scalar_from_int(step->dtype, offset_in_memory(walk)); return true;
    case STEP_GATHER:
        return read_operand(walk, 0, value) &&
               core_load(walk->core, step, offset_in_memory(walk) + value->as_INT64 * step->index_stride,
                         value);
    case STEP_COMPUTE: return compute(walk, value);
    case STEP_CONCAT: return read_part(walk, value);
    case STEP_REDUCE: return reduce_terms(walk, 0, elements_on(walk, step->operands[0], step->axes), value);
    case STEP_FACTOR:
    case STEP_PRODUCT:
        return error_at(walk->core->run->error, FUSEL_INTERNAL, step->origin,
                        "the simulator leaves products to the host");
    case STEP_BROADCAST:
    case STEP_RESHAPE:
    case STEP_PAD:
    case STEP_STORE: break;
    }
    return read_operand(walk, 0, value);
}

static bool run_step(const Core *core, const Step *step, const Tile *tile, int64_t chunk, bool accumulates) {
    Walk walk = {core, step, tile, core->program->nest.axis_count, {0}, {{0}}};
    if (step->kind != STEP_STORE && !core_check_boundary(core, step)) return false;
    for (int k = 0; step->kind != STEP_CONCAT && k < step->operand_count; k++)
        operand_strides(core->program, core->target, step, step->operands[k], walk.read_strides[k]);
    for (int64_t i = 0, count = elements_on(&walk, step, step->span); i < count; i++) {
        Scalar value, before;
        seek(&walk, step, step->span, i);
        if (!make_element(&walk, &value)) return false;
        if (accumulates) {
            if (!core_read(core, step, step, offset_in(&walk, step), &before)) return false;
            value = combine(step, before, value);
        }
        if (!(step->kind == STEP_STORE
                  ? core_store(core, step, offset_in_memory(&walk) + chunk * step->index_stride, value)
                  : core_write(core, step, offset_in(&walk, step), value)))
            return false;
    }
    return true;
}

/* What an earlier tile left behind counts as unwritten. */
static void forget_tile(const Core *core, bool keep_accumulators) {
    const Program *program = core->program;
    for (int64_t byte = 0; byte < MIN(program->buffer_bytes, core->target->buffer_bytes); byte++) {
        int writer = core->writers[byte] - 1;
        if (writer >= 0 &&
            !(keep_accumulators && step_accumulates(program, program->nest.steps.items[writer])))
            core->writers[byte] = 0;
    }
}

bool core_run_task(const Core *core, int64_t task) {
    const Program *program = core->program;
    int64_t length = program_task_length(program, task);
    for (int64_t i = 0; i < length; i++) {
        Tile tile;
        program_tile(program, task, i, &tile);
        forget_tile(core, i > 0);
        for (int s = 0; s < program->nest.steps.count; s++) {
            const Step *step = program->nest.steps.items[s];
            bool waits =
                step->kind == STEP_STORE && step_accumulates(program, step->operands[0]) && i < length - 1;
            if (!waits && !run_step(core, step, &tile, task % program->tiling.chunk_count,
                                    i > 0 && step_accumulates(program, step)))
                return false;
        }
    }
    return true;
}

/* The element goes through a register, and never through the buffer. */
static bool move_element(const Core *core, int64_t element) {
    const Nest *nest = &core->program->nest;
    Tile tile;
    Scalar value;
    program_tile(core->program, element, 0, &tile);
    Walk walk = {core, nest->steps.items[0], &tile, nest->axis_count, {0}, {{0}}};
    if (!make_element(&walk, &value)) return false;
    walk.step = nest->steps.items[nest->steps.count - 1];
    return core_store(core, walk.step, offset_in_memory(&walk), value);
}

bool core_run_threads(const Core *core) {
    const Tiling *tiling = &core->program->tiling;
    int64_t unit = tiling->simt.unit, units = tiling->task_count / unit;
    int64_t first = units * core->number / tiling->cores * unit,
            end = units * (core->number + 1) / tiling->cores * unit;
    for (int thread = 0; thread < tiling->simt.threads; thread++)
        for (int64_t element = first + thread; element < end; element += tiling->simt.threads)
            if (!move_element(core, element)) return false;
    return true;
}
