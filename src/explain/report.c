#include "explain/report.h"

#include <inttypes.h>

#include "base/map.h"
#include "base/numbers.h"
#include "fuse/accesses.h"
#include "fuse/describe_product.h"

const char *handover_reason(const Handover *handover) {
    if (handover->buffer->reason) return handover->buffer->reason;
    return handover->buffer->updated ? "it is updated in place, and read afterwards"
                                     : "it must be in memory, and its readers cannot share its loop nest";
}

const char *layout_name(const Program *program, const Step *step) {
    static const char *const names[] = {
        [LAYOUT_COMPACT] = "compact", [LAYOUT_ALIGNED] = "aligned", [LAYOUT_FIXED_COMPACT] = "fixed-compact"};
    if (step->kind == STEP_STORE) step = step->operands[0];
    return has_strides(program, step) ? names[program->values[step->index].layout] : "folded";
}

const char *kernel_colour(int kernel) {
    static const char *const colours[] = {"#cfe3fb", "#d3f0d3", "#fdf0c2", "#e6d9f7", "#cdeff0", "#f9d9e6"};
    return colours[kernel % COUNT_OF(colours)];
}

void write_numbers(Text *text, const int64_t *numbers, int count) {
    text_put(text, "[");
    for (int i = 0; i < count; i++) text_print(text, "%s%" PRId64, i ? "," : "", numbers[i]);
    text_put(text, "]");
}

const char *plural(int64_t count) {
    return count == 1 ? "" : "s";
}

void write_tiling(Text *text, const Program *program) {
    const Tiling *tiling = &program->tiling;
    text_put(text, "axes ");
    write_numbers(text, program->nest.extents, program->nest.axis_count);
    if (tiling->simt.threads) {
        text_print(text, ", SIMT by %s on %d core%s of %d thread%s, %" PRId64 " bytes of data cache",
                   tiling->simt.by_rows ? "rows" : "elements", tiling->cores, plural(tiling->cores),
                   tiling->simt.threads, plural(tiling->simt.threads), tiling->simt.cache_bytes);
        return;
    }
    text_put(text, ", tile ");
    write_numbers(text, tiling->tile, program->nest.axis_count);
    text_print(text, ", %" PRId64 " task%s on up to %d core%s, %" PRId64 " bytes of buffer",
               tiling->task_count, plural(tiling->task_count), tiling->cores, plural(tiling->cores),
               program->buffer_bytes);
}

static int64_t bytes_read(const Node *node) {
    if (node->prim != PRIM_VIEW) return node_bytes(node);
    int64_t count = 1;
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (node->view->strides[axis]) count *= node->shape.dims[axis];
    return MIN(count, node->inputs[0]->count) * dtype_size(node->dtype);
}

/* As a kernel of its own. Views and single constants cost nothing either way. */
static int64_t bytes_moved_alone(const Node *node) {
    if (node->prim == PRIM_UPDATE_SLICE) return bytes_read(node->inputs[1]) + node_bytes(node->inputs[1]);
    if (node->prim == PRIM_GATHER) return 2 * bytes_read(node) + bytes_read(node->inputs[1]);
    int64_t bytes = bytes_read(node);
    for (int i = 0; i < node_operand_count(node); i++)
        if (!graph_splat(node->inputs[i], &(Scalar){0}) && (i == 0 || node->inputs[i] != node->inputs[i - 1]))
            bytes += bytes_read(node->inputs[i]);
    return bytes;
}

/* An output that is only a view, or is in memory for another reason, has to be copied, fused or not. */
static bool count_output_copies(Context *cx, const Graph *graph, Report *report) {
    bool *placed = NEW_ARRAY(cx, bool, graph->nodes.count);
    for (int i = 0; placed && i < graph->outputs.count; i++) {
        const Node *node = without_reshapes(graph->outputs.items[i].node);
        if (placed[node->id] || node->prim == PRIM_VIEW || !node->input_count)
            report->bytes_unfused += bytes_read(node) + node_bytes(node);
        placed[node->id] = true;
    }
    return placed != NULL;
}

static bool count_unfused(Context *cx, const Graph *graph, Report *report) {
    bool *live = NEW_ARRAY(cx, bool, graph->nodes.count);
    if (!live) return false;
    Map operators = {0};
    for (int i = 0; i < graph->outputs.count; i++) live[graph->outputs.items[i].node->id] = true;
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        Node *node = graph->nodes.items[id];
        if (!live[id] || !node->input_count) continue;
        for (int i = 0; i < node_operand_count(node); i++) live[node->inputs[i]->id] = true;
        if (node->prim == PRIM_VIEW) continue;
        report->bytes_unfused += bytes_moved_alone(node);
        if (!map_put(cx, &operators, &node->origin, sizeof node->origin, node)) return false;
    }
    report->operator_count = (int)operators.count;
    return true;
}

static bool add_source(Context *cx, KernelReport *kernel, const Origin *origin) {
    for (int i = 0; i < kernel->sources.count; i++)
        if (kernel->sources.items[i] == origin) return true;
    return LIST_PUSH(cx, kernel->sources, origin);
}

static bool find_sources(Context *cx, KernelReport *report) {
    const Kernel *kernel = report->kernel;
    if (kernel->library) return add_source(cx, report, kernel->library->node->origin);
    for (int i = 0; i < kernel->nest.steps.count; i++) {
        const Step *step = kernel->nest.steps.items[i];
        if (step->operand_count && !add_source(cx, report, step->origin)) return false;
    }
    return true;
}

static bool add_handover(Context *cx, KernelReport *kernel, Handover handover) {
    for (int i = 0; i < kernel->handovers.count; i++)
        if (kernel->handovers.items[i].buffer == handover.buffer) return true;
    return LIST_PUSH(cx, kernel->handovers, handover);
}

/* `writers` holds, for each buffer, one more than the kernel that wrote it last. */
static bool find_handovers(Context *cx, KernelReport *report, int index, int *writers) {
    const Kernel *kernel = report->kernel;
    for (BufferAccess access = {0}; next_access(&kernel->nest, kernel->library, &access);) {
        int from = writers[(*access.buffer)->index] - 1;
        if (access.writes)
            writers[(*access.buffer)->index] = index + 1;
        else if (from >= 0 && from != index && !add_handover(cx, report, (Handover){from, *access.buffer}))
            return false;
    }
    return true;
}

static int64_t operations_of(const Node *node) {
    if (node->prim != PRIM_MATMUL && node->prim != PRIM_CONVOLVE) return node->count;
    const Node *right = node->inputs[1];
    const int64_t *last = &right->shape.dims[right->shape.rank - 1];
    int64_t terms = node->prim == PRIM_MATMUL ? last[-1] : right->count / last[0], operations;
    return __builtin_mul_overflow(2 * node->count, terms, &operations) ? INT64_MAX : operations;
}

static void add_operations(int64_t *total, int64_t more) {
    if (__builtin_add_overflow(*total, more, total)) *total = INT64_MAX;
}

static void measure_call(KernelReport *kernel) {
    kernel->cores = 1;
    kernel->operations = operations_of(kernel->call->node);
    kernel->bytes_moved = bytes_moved_alone(kernel->call->node);
}

static void measure_product(KernelReport *kernel, const Step *step) {
    int64_t operations;
    if (__builtin_mul_overflow(2 * step_count(step, MAX_AXES), step->product->depth, &operations))
        operations = INT64_MAX;
    add_operations(&kernel->operations, operations);
    for (int k = 0; k < 2; k++)
        if (step->operands[k]->kind == STEP_FACTOR)
            kernel->bytes_moved +=
                product_operand_count(step->product, k) * dtype_size(step->operands[k]->dtype);
}

static void measure_phase(Report *report, KernelReport *kernel, const Program *program) {
    kernel->cores = MAX(kernel->cores, program->tiling.cores);
    kernel->buffer_bytes = MAX(kernel->buffer_bytes, program->buffer_bytes);
    for (int i = 0; i < program->nest.steps.count; i++) {
        const Step *step = program->nest.steps.items[i];
        report->pad_count += step->kind == STEP_PAD;
        if (step->kind == STEP_COMPUTE || step->kind == STEP_REDUCE) {
            const Step *counted = step->kind == STEP_REDUCE ? step->operands[0] : step;
            add_operations(&kernel->operations, step_count(counted, program->nest.axis_count));
        }
        if (step->kind == STEP_PRODUCT) measure_product(kernel, step);
        if (!step->address.buffer || step->kind == STEP_FACTOR) continue;
        int64_t times = step->kind == STEP_STORE && step->index_stride ? program->tiling.chunk_count : 1;
        kernel->bytes_moved += times * step_count(step, program->nest.axis_count) * dtype_size(step->dtype);
    }
}

/* A gather reads only some rows of its table. */
static bool count_weights(Context *cx, Report *report) {
    const Schedule *schedule = report->schedule;
    int64_t *counted = NEW_ARRAY(cx, int64_t, schedule->list.buffers.count);
    for (int i = 0; counted && i < schedule->launches.count; i++) {
        const Launch *launch = &schedule->launches.items[i];
        for (BufferAccess access = {0}; launch_next_access(launch, &access);) {
            const Buffer *buffer = *access.buffer;
            if (buffer->kind != BUFFER_CONSTANT) continue;
            int64_t count = buffer->count - counted[buffer->index];
            if (access.step && access.step->kind == STEP_GATHER)
                count = MIN(count, step_count(access.step, launch->program->nest.axis_count));
            counted[buffer->index] += count;
            report->weight_bytes += count * dtype_size(buffer->dtype);
        }
    }
    return counted != NULL;
}

bool report_gather(Context *cx, const Graph *graph, const Schedule *schedule, Report *report) {
    *report = (Report){.schedule = schedule, .kernel_count = schedule->kernel_count};
    report->kernels = NEW_ARRAY(cx, KernelReport, schedule->kernel_count);
    int *writers = NEW_ARRAY(cx, int, schedule->list.buffers.count);
    if (!report->kernels || !writers) return false;
    for (int i = 0; i < schedule->kernel_count; i++) {
        KernelReport *kernel = &report->kernels[i];
        kernel->kernel = schedule->list.kernels.items[i];
        kernel->call = kernel->kernel->library;
        kernel->call_on_device = schedule->target->calls_on_device;
        if (!find_sources(cx, kernel) || !find_handovers(cx, kernel, i, writers)) return false;
    }
    for (int i = 0; i < schedule->launches.count; i++) {
        const Launch *launch = &schedule->launches.items[i];
        KernelReport *kernel = &report->kernels[launch->kernel];
        if (launch->library)
            measure_call(kernel);
        else if (LIST_PUSH(cx, kernel->phases, launch->program))
            measure_phase(report, kernel, launch->program);
        else
            return false;
    }
    for (int i = 0; i < report->kernel_count; i++) {
        report->bytes_fused += report->kernels[i].bytes_moved;
        add_operations(&report->operations, report->kernels[i].operations);
    }
    return count_weights(cx, report) && count_unfused(cx, graph, report) &&
           count_output_copies(cx, graph, report);
}
