/* The frame of a kernel: a block, or a cluster of blocks, runs one task of the Program, tile by tile. */
#include <inttypes.h>

#include "base/numbers.h"
#include "codegen/cuda/writer.h"

/* An index may go somewhat past its extent, so 32 bits are trusted only up to here. */
#define NARROW_INDEX_LIMIT (INT64_C(1) << 30)

static const int64_t nowhere[MAX_AXES];

static bool needs_wide_indices(const Program *program) {
    int64_t largest = program->tiling.swept_tiles;
    for (int i = 0; i < program->nest.steps.count; i++) {
        const Step *step = program->nest.steps.items[i];
        int64_t reach = 0;
        FOR_EACH_AXIS (axis, step->span) {
            largest = MAX(largest, step->extents[axis]);
            reach += magnitude(step->address.view.strides[axis]) * (step->extents[axis] - 1);
        }
        if (step->address.buffer && step->index_stride) reach = step->address.buffer->count;
        largest = MAX(largest, reach);
    }
    return largest > NARROW_INDEX_LIMIT;
}

static const char *axis_number(CudaWriter *writer, const char *name, const int64_t *numbers, int axis) {
    return index_number(writer, numbers[axis], FORMAT(writer, "%s%d", name, axis));
}

/* Tile number `number` of those along `axes`. Whether the first is cut changes no text. */
static void write_tile_bounds(CudaWriter *writer, AxisSet axes, const char *number) {
    const Tiling *tiling = &writer->program->tiling;
    for (int axis = last_axis(axes); axis >= 0; axis = last_axis(axes & ALL_AXES(axis))) {
        const char *extent = axis_number(writer, "extent", writer->program->nest.extents, axis);
        bool first = axis == first_axis(axes);
        if (!first && tiling->tiles[axis] == 1) {
            LINE(writer, "const Index start%d = 0, end%d = %s;", axis, axis, extent);
        } else {
            const char *tile = axis_number(writer, "tile", tiling->tile, axis);
            const char *tiles = first ? "" : axis_number(writer, "tiles", tiling->tiles, axis);
            LINE(writer, "const Index start%d = (Index)(%s%s%s) * %s;", axis, number, first ? "" : " % ",
                 tiles, tile);
            LINE(writer, "const Index end%d = %s - start%d < %s ? %s : start%d + %s;", axis, extent, axis,
                 tile, extent, axis, tile);
            if (!first) number = FORMAT(writer, "%s / %s", number, tiles);
        }
        const char *lanes = FORMAT(writer, "%d", axis == writer->innermost ? writer->spread.pack : 1);
        LINE(writer, "const Index i%d = %s;", axis,
             emit_sum(writer->emitter, FORMAT(writer, "start%d", axis),
                      emit_product(writer->emitter, thread_on(writer, axis), lanes)));
    }
}

static bool stores_accumulator(const Program *program, const Step *step) {
    return step->kind == STEP_STORE && step_accumulates(program, step->operands[0]);
}

/* Stores come last. An element that is both loaded and stored belongs to one thread, so it is read first. */
static bool write_tile(CudaWriter *writer) {
    const Nest *nest = &writer->program->nest;
    const CudaValue *stored[nest->steps.count];
    for (int i = 0; i < nest->steps.count; i++) {
        const Step *step = nest->steps.items[i];
        stored[i] = step->kind == STEP_STORE ? write_value(writer, step->operands[0], nowhere) : NULL;
        if (step->kind == STEP_STORE && !stored[i]) return false;
    }
    for (int i = 0; i < nest->steps.count; i++)
        if (stored[i] && !stores_accumulator(writer->program, nest->steps.items[i]))
            write_store(writer, nest->steps.items[i], stored[i]);
    return true;
}

static CudaValue accumulator(CudaWriter *writer, const Step *reduction) {
    return (CudaValue){.step = reduction,
                       .name = FORMAT(writer, "%s_total", emit_name(writer->emitter, reduction))};
}

static void add_tile(CudaWriter *writer, const CudaValue *total) {
    const char *sum = element(writer, total), *tile = element(writer, writer->values[total->step->index]);
    LINE(writer, "%s%s = %s;", each(writer, total->step->span, BY_ELEMENT), sum,
         combined(writer, total->step, sum, tile));
}

static void store_accumulator(CudaWriter *writer, const CudaValue *total) {
    const Nest *nest = &writer->program->nest;
    finish_reduction(writer, total);
    for (int i = 0; i < nest->steps.count; i++)
        if (nest->steps.items[i]->kind == STEP_STORE && nest->steps.items[i]->operands[0] == total->step)
            write_store(writer, nest->steps.items[i], total);
}

static void for_each_accumulator(CudaWriter *writer, void (*write)(CudaWriter *, const CudaValue *total)) {
    for (int i = 0; i < writer->program->nest.steps.count; i++) {
        const Step *step = writer->program->nest.steps.items[i];
        if (!step_accumulates(writer->program, step)) continue;
        CudaValue total = accumulator(writer, step);
        write(writer, &total);
    }
}

/* Threads accumulate on their own, and meet once, after the last tile. */
static bool write_sweep(CudaWriter *writer, AxisSet all) {
    const Program *program = writer->program;
    const char *chunks = index_number(writer, program->tiling.chunk_count, "chunk_count");
    const char *length = index_number(writer, program->tiling.chunk_tiles, "chunk_tiles");
    LINE(writer, "const Index chunk = (Index)(task %% %s);", chunks);
    write_tile_bounds(writer, all & ~program->swept, FORMAT(writer, "task / %s", chunks));
    for_each_accumulator(writer, start_reduction);
    emit_open(writer->emitter, "for (Index tile = chunk * %s; tile < (chunk + 1) * %s && tile < %s; tile++)",
              length, length, index_number(writer, program->tiling.swept_tiles, "swept_tiles"));
    write_tile_bounds(writer, program->swept, "tile");
    if (!write_tile(writer)) return false;
    for_each_accumulator(writer, add_tile);
    emit_close(writer->emitter, 1);
    for_each_accumulator(writer, store_accumulator);
    return true;
}

static bool write_body(CudaWriter *writer) {
    Emitter *emitter = writer->emitter;
    AxisSet all = ALL_AXES(writer->program->nest.axis_count);
    text_print(&emitter->declarations, "    typedef %s Index;\n    enum { THREADS = %d, CLUSTER = %d };\n",
               needs_wide_indices(writer->program) ? "int64_t" : "int32_t", writer->spread.block,
               writer->spread.cluster);
    emit_declare(emitter, "const int", "thread",
                 writer->spread.cluster > 1 ? "blockIdx.x % CLUSTER * THREADS + threadIdx.x" : "threadIdx.x");
    LINE(writer, "STOP_AFTER_A_FAULT();");
    if (!all) LINE(writer, "if (thread) return;"); /* the others might load what it has stored */
    if (!writer->program->swept) write_tile_bounds(writer, all, "task");
    if (writer->program->swept ? !write_sweep(writer, all) : !write_tile(writer)) return false;
    if (writer->kernel->faulting.count)
        LINE(writer, "report_fault(fault, pointers[%d], pointers[%d]);", FAULT_WORD, FAULT_REPORT);
    int64_t shared_bytes = writer->program->buffer_bytes;
    if (shared_bytes) text_print(&emitter->declarations, "    SHARED_MEMORY(%" PRId64 ");\n", shared_bytes);
    return true;
}

/* Only the text and the arguments go to `cx`. */
static bool keep_kernel(Context *cx, const CudaWriter *writer) {
    Emitter *emitter = writer->emitter;
    GpuKernel *kernel = writer->kernel;
    const char *text = emitter_finish(emitter);
    if (!text) return false;
    const KernelArguments *arguments = &emitter->arguments;
    kernel->text = context_format(cx, "%s", text);
    for (int i = 0; i < arguments->launch.count; i++)
        if (!LIST_PUSH(cx, kernel->numbers, arguments->launch.items[i])) return false;
    for (int i = 0; i < arguments->addressed.count; i++) {
        const Step *step = arguments->addressed.items[i];
        GpuPointer pointer = {0};
        if (step) pointer = (GpuPointer){&step->address, .packs = writer->packs[step->index]};
        if (!LIST_PUSH(cx, kernel->pointers, pointer)) return false;
    }
    kernel->faulting.items =
        context_copy(cx, kernel->faulting.items, (size_t)kernel->faulting.count, sizeof(FaultingStep));
    return context_ok(cx);
}

bool cuda_emit_program(Context *cx, const Program *program, const Target *target, GpuKernels *kernels) {
    Context brief = {.error = cx->error};
    Emitter emitter = emitter_start(&brief, program);
    Spread spread = spread_for(program, target);
    GpuKernel kernel = {.support = "codegen/cuda/support.h",
                        .threads = spread.block,
                        .cluster = spread.cluster,
                        .tasks = program->tiling.task_count};
    CudaWriter writer = {&emitter,
                         program,
                         &kernel,
                         spread,
                         program->nest.axis_count - 1,
                         .values = NEW_ARRAY(&brief, CudaValue *, program->nest.steps.count),
                         .packs = NEW_ARRAY(&brief, uint64_t, program->nest.steps.count)};
    emit_launch_entry(&emitter, 0); /* GUARD_NUMBER */
    while (emitter.arguments.addressed.count < FIRST_OWN_POINTER &&
           LIST_PUSH(&brief, emitter.arguments.addressed, NULL))
        continue;
    bool done =
        context_ok(cx) && write_body(&writer) && keep_kernel(cx, &writer) && LIST_PUSH(cx, *kernels, kernel);
    context_release(&brief);
    return done;
}

void cuda_define(Unit *unit, const GpuVariant *variant, const char *symbol) {
    const GpuKernel *kernel = variant->kernel;
    paste(unit, kernel->support);
    text_print(&unit->text,
               "#define MISALIGNED 0x%" PRIx64 "ull\nKERNEL(%s, %d, %d, %d, %d, %d) %s#undef MISALIGNED\n",
               variant->misaligned, symbol, kernel->threads, kernel->cluster, variant->members,
               kernel->pointers.count, kernel->numbers.count, kernel->text);
}
