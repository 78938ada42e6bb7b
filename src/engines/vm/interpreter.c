/* Runs the tasks of one Program: walks its tiles, and the outer loops of each instruction. */
#include <string.h>

#include "base/numbers.h"
#include "engines/host_run.h"
#include "engines/vm/loops.h"

typedef struct Interpreter {
    const Code *code;
    Tile tile;
    int64_t outer_extent;       /* in this run */
    char **bases, **next_bases; /* of this tile and the next; see BASE_SCRATCH */
    Plane plane;
    bool first_tile; /* of its task */
    bool first_task; /* of those that this thread was given */
    int faulted_step;
} Interpreter;

void run_rows(const Instruction *instruction, Plane *plane) {
    for (int64_t rows = plane->rows;;) {
        if (instruction->faults) plane->faulted |= instruction->faults(plane->at, plane->columns);
        instruction->row(plane->at, plane->columns);
        if (--rows == 0) return;
        for (int i = 0; i < instruction->access_count; i++)
            plane->at[i] += instruction->accesses[i].row_stride;
    }
}

static inline int64_t loop_length(const Interpreter *vm, Extent extent) {
    return extent.axis < 0 ? extent.scale : extent.scale * vm->tile.extents[extent.axis];
}

static inline int64_t stride_in_loop(const Access *access, int loop) {
    return loop == COLUMNS ? access->column_stride
           : loop == ROWS  ? access->row_stride
                           : access->outer_strides[loop - PLANE_LOOPS];
}

/* Runs the plane a slice at a time, and prefetches before each. The last takes in a sliver of columns, which
 * a reduction would add up in another order. */
static void run_slices(const Instruction *instruction, Plane *plane) {
    char *starts[MOST_SLICED_ACCESSES];
    for (int i = 0; i < instruction->access_count; i++) starts[i] = plane->at[i];
    int loop = instruction->sliced_loop;
    int64_t *length = loop == COLUMNS ? &plane->columns
                      : loop == ROWS  ? &plane->rows
                                      : &plane->layers,
            whole = *length;
    for (int64_t done = 0; done < whole; done += *length) {
        for (int i = 0; i < instruction->access_count; i++)
            plane->at[i] = starts[i] + done * stride_in_loop(&instruction->accesses[i], loop);
        bool is_last = whole - done < instruction->slice_length + (loop == COLUMNS ? SLICE_MULTIPLE : 1);
        *length = is_last ? whole - done : instruction->slice_length;
        prefetch_pieces(&plane->ahead, instruction->pace);
        instruction->function(instruction, plane);
    }
    *length = whole;
}

static void run_planes(Interpreter *vm, const Instruction *instruction, PlaneFunction *function) {
    int first = PLANE_LOOPS + instruction->layered, end = instruction->loop_count, carry;
    int64_t index[MAX_AXES + PLANE_LOOPS];
    for (int loop = first; loop < end; loop++) index[loop] = 0;
    if (instruction->layered) vm->plane.layers = loop_length(vm, instruction->loops[LAYERS]);
    do {
        for (int i = 0; i < instruction->access_count; i++) {
            const Access *access = &instruction->accesses[i];
            int64_t offset = access->offset;
            for (int loop = first; loop < end; loop++)
                offset += index[loop] * access->outer_strides[loop - PLANE_LOOPS];
            vm->plane.at[i] = vm->bases[access->base] + offset;
        }
        function(instruction, &vm->plane);
        for (carry = first; carry < end && ++index[carry] == loop_length(vm, instruction->loops[carry]);
             carry++)
            index[carry] = 0;
    } while (carry < end);
}

static void run_product(const Interpreter *vm, const Instruction *instruction) {
    const ProductCall *call = instruction->product;
    const Step *step = instruction->step;
    const Access *accesses = instruction->accesses;
    ProductAxis axes[MAX_AXES];
    ProductTile tile = {.to = vm->bases[accesses[0].base] + accesses[0].offset,
                        .axes = axes,
                        .rank = vm->code->program->nest.axis_count,
                        .a_depth_stride = call->a_depth_stride,
                        .scratch = vm->bases[BASE_LASTING] + call->scratch_offset,
                        .scratch_is_new = vm->first_task};
    for (int i = 1; i < instruction->access_count; i++)
        tile.operands[i - 1] = vm->bases[accesses[i].base] + accesses[i].offset;
    memcpy(axes, call->axes, (size_t)tile.rank * sizeof *axes);
    if (step->axes & vm->code->shortened) tile.terms_held = vm->tile.extents[first_axis(step->axes)];
    FOR_EACH_AXIS (axis, (vm->code->cut | (vm->code->shortened & step->span))) {
        axes[axis].extent = vm->tile.extents[axis];
        tile.first += vm->tile.start[axis] * axes[axis].stride;
    }
    call->routine(step->product, &tile);
}

static void run_section(Interpreter *vm, Section section) {
    const Instructions *list = &vm->code->sections[section];
    Plane *plane = &vm->plane;
    for (int i = 0; i < list->count; i++) {
        const Instruction *instruction = &list->items[i];
        if (instruction->product) {
            run_product(vm, instruction);
            continue;
        }
        PlaneFunction *function =
            instruction->slice_length && !instruction->is_chain ? run_slices : instruction->function;
        plane->columns = loop_length(vm, instruction->loops[COLUMNS]);
        plane->rows = loop_length(vm, instruction->loops[ROWS]);
        plane->prefetch_due = 0;
        plane->fresh = vm->first_tile || !instruction->accumulates;
        if (instruction->loop_count > PLANE_LOOPS) {
            run_planes(vm, instruction, function);
        } else {
            for (int k = 0; k < instruction->access_count; k++)
                plane->at[k] = vm->bases[instruction->accesses[k].base] + instruction->accesses[k].offset;
            if (instruction->on_tile)
                instruction->on_tile(instruction, plane->at, &vm->tile, vm->first_tile);
            else
                function(instruction, plane);
        }
        if (plane->faulted) vm->faulted_step = MIN(vm->faulted_step, instruction->step->index);
        plane->faulted = false;
    }
}

static void find_bases(Interpreter *vm, const Run *run) {
    const Code *code = vm->code;
    vm->bases[BASE_SCRATCH] = vm->next_bases[BASE_SCRATCH] = vm->plane.scratch;
    vm->bases[BASE_LASTING] = vm->next_bases[BASE_LASTING] = vm->plane.scratch + code->lasting_offset;
    vm->bases[BASE_CONSTANTS] = vm->next_bases[BASE_CONSTANTS] = (char *)code->constants;
    for (int i = 0; i < code->tracks.count; i++) {
        const Track *track = &code->tracks.items[i];
        const Address *address = &track->step->address;
        int64_t element = view_start(&address->view, run->positions);
        FOR_EACH_AXIS (axis, track->step->span & code->cut)
            element += vm->tile.start[axis] * address->view.strides[axis];
        char *buffer = address->buffer ? run_buffer(run, address->buffer) : vm->plane.scratch;
        vm->bases[FIRST_TRACK + i] = vm->next_bases[FIRST_TRACK + i] = buffer + element * track->element_size;
    }
}

/* Which of the cut axes advances after this tile; those before it start again. */
static int next_turn(const Interpreter *vm) {
    const Program *program = vm->code->program;
    for (int turn = 0;; turn++) {
        int axis = vm->code->turns[turn];
        if (vm->tile.start[axis] + program->tiling.tile[axis] < program->nest.extents[axis]) return turn;
    }
}

static void aim_ahead(Interpreter *vm, int turn) {
    const Code *code = vm->code;
    for (int i = 0; i < code->tracks.count; i++)
        vm->next_bases[FIRST_TRACK + i] = vm->bases[FIRST_TRACK + i] + code->tracks.items[i].jumps[turn];
    const Piece *pieces = code->pieces.items;
    vm->plane.ahead = (PrefetchQueue){pieces, pieces ? pieces + code->pieces.count : NULL, vm->next_bases};
}

static void cut_tile_short(Interpreter *vm) {
    vm->tile.extents[0] = MIN(vm->tile.extents[0], vm->outer_extent - vm->tile.start[0]);
}

static int32_t furthest_reach(const Interpreter *vm, const int32_t *reach, const View *view, AxisSet axes) {
    if (!axes) return *reach;
    int axis = first_axis(axes);
    int32_t furthest = 1;
    for (int64_t i = 0; i < vm->tile.extents[axis]; i++) {
        int32_t own = furthest_reach(vm, reach + i * view->strides[axis], view, axes & ~AXIS(axis));
        furthest = MAX(furthest, own);
    }
    return furthest;
}

static void end_tile_at_reach(Interpreter *vm) {
    const Code *code = vm->code;
    const Step *reach = product_reach(code->program->shortener);
    int axis = first_axis(code->shortened);
    int64_t furthest =
        furthest_reach(vm, (const int32_t *)vm->bases[code->reach_base], &reach->address.view, reach->span);
    vm->tile.extents[axis] = MIN(furthest, code->program->nest.extents[axis]);
}

static void move_on(Interpreter *vm, int turn) {
    const Program *program = vm->code->program;
    for (int i = 0; i <= turn; i++) {
        int axis = vm->code->turns[i];
        int64_t full = program->tiling.tile[axis], start = i < turn ? 0 : vm->tile.start[axis] + full;
        vm->tile.start[axis] = start;
        vm->tile.extents[axis] = MIN(full, program->nest.extents[axis] - start);
    }
    cut_tile_short(vm);
    char **bases = vm->next_bases;
    vm->next_bases = vm->bases;
    vm->bases = bases;
}

/* Each chunk of an accumulating reduction stores to elements of its own. */
static void end_task(Interpreter *vm, int64_t task) {
    const Code *code = vm->code;
    int64_t chunk = task % code->program->tiling.chunk_count;
    for (int i = 0; i < code->tracks.count; i++) {
        const Track *track = &code->tracks.items[i];
        if (track->step->kind == STEP_STORE)
            vm->bases[FIRST_TRACK + i] += chunk * track->step->index_stride * track->element_size;
    }
    run_section(vm, SECTION_TASK_END);
}

static void run_task(Interpreter *vm, int64_t task, bool last_task) {
    const Program *program = vm->code->program;
    int64_t length = program->swept ? program_task_length(program, task) : 1;
    for (int64_t i = 0; i < length; i++) {
        bool ends_task = i == length - 1;
        int turn = ends_task && last_task ? -1 : next_turn(vm);
        if (turn >= 0) aim_ahead(vm, turn);
        vm->first_tile = i == 0;
        if (vm->code->shortened) end_tile_at_reach(vm);
        run_section(vm, SECTION_TILE);
        if (ends_task && program->swept) end_task(vm, task);
        if (turn >= 0) move_on(vm, turn);
    }
}

int vm_run_tasks(const void *compiled, const Run *run, char *scratch, int64_t first, int64_t end) {
    const Code *code = compiled;
    Interpreter vm; /* not zeroed whole, which would show in the time of a small call */
    vm.code = code;
    vm.faulted_step = NO_FAULT;
    vm.first_tile = true;
    vm.bases = (char **)(scratch + code->bases_offset);
    vm.next_bases = vm.bases + FIRST_TRACK + code->tracks.count;
    vm.plane = (Plane){.at = (char **)(scratch + code->operands_offset),
                       .scratch = scratch,
                       .bounce = scratch + code->bounce_offset,
                       .ahead.bases = vm.next_bases};
    if (code->cut | code->shortened) {
        vm.outer_extent = program_outer_extent(code->program, run->live_extent);
        program_tile(code->program, first, 0, &vm.tile);
        cut_tile_short(&vm);
    }
    find_bases(&vm, run);
    if (code->sections[SECTION_ONCE].count) {
        Tile first_tile = vm.tile;
        memcpy(vm.tile.extents, code->program->tiling.tile, sizeof vm.tile.extents);
        run_section(&vm, SECTION_ONCE);
        vm.tile = first_tile;
    }
    for (int64_t task = first; task < end; task++) {
        vm.first_task = task == first;
        run_task(&vm, task, task == end - 1);
    }
    if (code->fence) code->fence();
    return vm.faulted_step;
}
