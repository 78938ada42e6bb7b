/* A plan as JSON. */
#include <inttypes.h>

#include "explain/report.h"

static void write_string(Text *text, const char *before, const char *string) {
    text_print(text, "%s\"", before);
    write_escaped(text, SYNTAX_JSON, string);
    text_put(text, "\"");
}

static void write_list(Text *text, const char *key, const int64_t *numbers, int count) {
    text_print(text, ", \"%s\": ", key);
    write_numbers(text, numbers, count);
}

/* A kernel's steps are one list, in which this phase's start at `first`. */
static void write_step(Text *text, const Program *program, const Step *step, int phase, int first) {
    const TileValue *value = &program->values[step->index];
    text_print(text, "%s\n    {\"op\": \"%s\"", first + step->index ? "," : "", step_name(step));
    write_string(text, ", \"name\": ", step->origin->name);
    write_string(text, ", \"operator\": ", step->origin->op);
    text_print(text, ", \"phase\": %d, \"inputs\": [", phase);
    for (int k = 0; k < step->operand_count; k++)
        text_print(text, "%s%d", k ? "," : "", first + step->operands[k]->index);
    text_print(text, "], \"dtype\": \"%s\", \"layout\": \"%s\"", dtype_name(step->dtype),
               layout_name(program, step));
    write_list(text, "repeats", value->repeats, program->nest.axis_count);
    if (has_strides(program, step)) {
        write_list(text, "strides", value->strides, program->nest.axis_count);
        text_print(text, ", \"place\": %" PRId64 ", \"bytes\": %" PRId64, value->place, value->bytes);
    }
    if (step->address.buffer)
        write_list(text, "memory_strides", step->address.view.strides, program->nest.axis_count);
    if (value->reason) write_string(text, ", \"reason\": ", value->reason);
    text_put(text, "}");
}

static void write_phases(Text *text, const KernelReport *kernel) {
    text_put(text, ",\n   \"phases\": [");
    for (int phase = 0; phase < kernel->phases.count; phase++) {
        const Program *program = kernel->phases.items[phase];
        text_print(text, "%s{\"cores\": %d, \"tasks\": %" PRId64 ", \"buffer_bytes\": %" PRId64,
                   phase ? ", " : "", program->tiling.cores, program->tiling.task_count,
                   program->buffer_bytes);
        write_list(text, "axes", program->nest.extents, program->nest.axis_count);
        write_list(text, "tile", program->tiling.tile, program->nest.axis_count);
        const Simt *simt = &program->tiling.simt;
        if (simt->threads)
            text_print(text, ", \"simt\": {\"threads\": %d, \"split\": \"%s\", \"cache_bytes\": %" PRId64 "}",
                       simt->threads, simt->by_rows ? "rows" : "elements", simt->cache_bytes);
        text_put(text, "}");
    }
    text_put(text, "],\n   \"steps\": [");
    for (int phase = 0, first = 0; phase < kernel->phases.count; phase++) {
        const Program *program = kernel->phases.items[phase];
        for (int i = 0; i < program->nest.steps.count; i++)
            write_step(text, program, program->nest.steps.items[i], phase, first);
        first += program->nest.steps.count;
    }
    const LibraryCall *call = kernel->call;
    if (call) {
        text_print(text, "{\"op\": \"%s\", \"on_host\": %s", prim_info[call->node->prim].name,
                   kernel->call_on_device ? "false" : "true");
        write_string(text, ", \"name\": ", call->node->origin->name);
        write_list(text, "shape", call->node->shape.dims, call->node->shape.rank);
        text_put(text, "}");
    }
    text_put(text, "]");
}

static void write_kernel(Text *text, const KernelReport *kernel) {
    text_print(
        text, "\n  {\"cores\": %d, \"buffer_bytes\": %" PRId64 ", \"bytes_moved\": %" PRId64 ", \"nodes\": [",
        kernel->cores, kernel->buffer_bytes, kernel->bytes_moved);
    for (int i = 0; i < kernel->sources.count; i++)
        write_string(text, i ? ", " : "", kernel->sources.items[i]->name);
    text_put(text, "],\n   \"not_fused\": [");
    for (int i = 0; i < kernel->handovers.count; i++) {
        const Handover *handover = &kernel->handovers.items[i];
        text_print(text, "%s{\"kernel\": %d", i ? ", " : "", handover->from);
        write_string(text, ", \"node\": ", handover->buffer->origin->name);
        write_string(text, ", \"reason\": ", handover_reason(handover));
        text_put(text, "}");
    }
    text_put(text, "]");
    write_phases(text, kernel);
    text_put(text, "}");
}

void report_as_json(Text *text, const Report *report) {
    write_string(text, "{\"target\": ", report->schedule->target->name);
    text_print(text,
               ", \"operators\": %d, \"pads\": %d, \"bytes_fused\": %" PRId64 ", \"bytes_unfused\": %" PRId64
               ", \"workspace_bytes\": %" PRId64 ",\n \"kernels\": [",
               report->operator_count, report->pad_count, report->bytes_fused, report->bytes_unfused,
               report->schedule->workspace_bytes);
    for (int i = 0; i < report->kernel_count; i++) {
        if (i) text_put(text, ",");
        write_kernel(text, &report->kernels[i]);
    }
    text_put(text, "]");
    if (report->outline) write_outline_as_json(text, report->outline);
    text_put(text, "}\n");
}
