/* Runs the tasks of one Program: walks its tiles, and the outer loops of each instruction. */
#include "base/numbers.h"
#include "engines/host_run.h"
#include "engines/vm/loops.h"

typedef struct Interpreter {
    const Code *code;
    char **bases;   /* see BASE_SCRATCH */
    char **origins; /* of the tracks: where their loop index 0 is */
    Plane plane;
    bool first_tile; /* of its task */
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

static inline int64_t loop_length(Extent extent, const int64_t *tile_extents) {
    return extent.axis < 0 ? extent.scale : extent.scale * tile_extents[extent.axis];
}

static inline void aim_at_first_plane(Interpreter *vm, const Instruction *instruction) {
    for (int i = 0; i < instruction->access_count; i++)
        vm->plane.at[i] = vm->bases[instruction->accesses[i].base] + instruction->accesses[i].offset;
}

static void run_planes(Interpreter *vm, const Instruction *instruction, const int64_t *tile_extents) {
    int outer_count = instruction->loop_count - PLANE_LOOPS;
    const Extent *outer = instruction->loops + PLANE_LOOPS;
    int64_t index[MAX_AXES] = {0};
    for (int carry = 0; carry < outer_count;) {
        for (int i = 0; i < instruction->access_count; i++) {
            const Access *access = &instruction->accesses[i];
            int64_t offset = access->offset;
            for (int loop = 0; loop < outer_count; loop++)
                offset += index[loop] * access->outer_strides[loop];
            vm->plane.at[i] = vm->bases[access->base] + offset;
        }
        instruction->function(instruction, &vm->plane);
        for (carry = 0; carry < outer_count && ++index[carry] == loop_length(outer[carry], tile_extents);
             carry++)
            index[carry] = 0;
    }
}

static void run_section(Interpreter *vm, Section section, const int64_t *tile_extents) {
    const Instructions *list = &vm->code->sections[section];
    Plane *plane = &vm->plane;
    for (int i = 0; i < list->count; i++) {
        const Instruction *instruction = &list->items[i];
        plane->columns = loop_length(instruction->loops[COLUMNS], tile_extents);
        plane->rows = loop_length(instruction->loops[ROWS], tile_extents);
        plane->fresh = vm->first_tile || !instruction->accumulates;
        if (instruction->loop_count > PLANE_LOOPS) {
            run_planes(vm, instruction, tile_extents);
        } else {
            aim_at_first_plane(vm, instruction);
            instruction->function(instruction, plane);
        }
        if (plane->faulted) vm->faulted_step = MIN(vm->faulted_step, instruction->step->index);
        plane->faulted = false;
    }
}

static void find_origins(Interpreter *vm, const Run *run) {
    for (int i = 0; i < vm->code->tracks.count; i++) {
        const Address *address = &vm->code->tracks.items[i].step->address;
        vm->origins[i] = address->buffer ? run_address(run, address)
                                         : vm->plane.scratch + view_start(&address->view, run->positions);
        vm->bases[FIRST_TRACK + i] = vm->origins[i];
    }
}

static void move_tracks(Interpreter *vm, const Tile *tile) {
    for (int i = 0; i < vm->code->tracks.count; i++) {
        const Track *track = &vm->code->tracks.items[i];
        int64_t element = 0;
        FOR_EACH_AXIS (axis, track->moves)
            element += tile->start[axis] * track->step->address.view.strides[axis];
        vm->bases[FIRST_TRACK + i] = vm->origins[i] + element * track->element_size;
    }
}

/* Each chunk of an accumulating reduction stores to a place of its own. */
static void move_stores_to_chunk(Interpreter *vm, int64_t chunk) {
    for (int i = 0; i < vm->code->tracks.count; i++) {
        const Track *track = &vm->code->tracks.items[i];
        if (track->step->kind == STEP_STORE)
            vm->bases[FIRST_TRACK + i] += chunk * track->step->index_stride * track->element_size;
    }
}

static void run_task(Interpreter *vm, int64_t task) {
    const Program *program = vm->code->program;
    int64_t length = program_task_length(program, task);
    Tile tile;
    for (int64_t i = 0; i < length; i++) {
        program_tile(program, task, i, &tile);
        move_tracks(vm, &tile);
        vm->first_tile = i == 0;
        run_section(vm, SECTION_TILE, tile.extents);
    }
    if (vm->code->sections[SECTION_TASK_END].count == 0) return;
    move_stores_to_chunk(vm, task % program->launch.chunk_count);
    run_section(vm, SECTION_TASK_END, tile.extents);
}

int vm_run_tasks(const void *compiled, const Run *run, char *scratch, int64_t first, int64_t end) {
    const Code *code = compiled;
    Interpreter vm = {
        .code = code, .bases = (char **)(scratch + code->bases_offset), .faulted_step = NO_FAULT};
    vm.origins = vm.bases + FIRST_TRACK + code->tracks.count;
    vm.plane = (Plane){.at = (char **)(scratch + code->operands_offset),
                       .scratch = scratch,
                       .staging = scratch + code->staging_offset};
    vm.bases[BASE_SCRATCH] = scratch;
    vm.bases[BASE_CONSTANTS] = (char *)code->constants;
    find_origins(&vm, run);
    run_section(&vm, SECTION_ONCE, code->program->launch.tile);
    for (int64_t task = first; task < end; task++) run_task(&vm, task);
    if (code->fence) code->fence();
    return vm.faulted_step;
}
