/* A plan as plain text. */
#include <inttypes.h>

#include "explain/report.h"

static void pad_to(Text *text, size_t line_start, size_t column) {
    do text_put(text, " ");
    while (text->length - line_start < column && context_ok(text->cx));
}

static void write_step(Text *text, const Program *program, const Step *step) {
    const TileValue *value = &program->values[step->index];
    size_t start = text->length;
    text_print(text, "    %3d %s", step->index, step_name(step));
    for (int k = 0; k < step->operand_count; k++) text_print(text, " %%%d", step->operands[k]->index);
    pad_to(text, start, 28);
    text_put(text, dtype_name(step->dtype));
    write_numbers(text, value->repeats, program->nest.axis_count);
    pad_to(text, start, 48);
    text_put(text, layout_name(program, step));
    if (has_strides(program, step)) {
        text_put(text, " ");
        write_numbers(text, value->strides, program->nest.axis_count);
    }
    pad_to(text, start, 70);
    write_escaped(text, SYNTAX_TEXT, step->origin->name);
    if (value->reason) text_print(text, ": %s", value->reason);
    if (step == program->shortener) text_put(text, ": skips masked keys");
    text_put(text, "\n");
}

static void write_phase(Text *text, const Program *program, int index) {
    text_print(text, "  phase %d: ", index);
    write_tiling(text, program);
    text_put(text, "\n");
    for (int i = 0; i < program->nest.steps.count; i++)
        write_step(text, program, program->nest.steps.items[i]);
}

static void write_kernel(Text *text, const KernelReport *kernel, int index) {
    text_print(text, "\nkernel %d:", index);
    for (int i = 0; i < kernel->sources.count; i++) {
        text_put(text, i ? ", " : " ");
        write_escaped(text, SYNTAX_TEXT, kernel->sources.items[i]->name);
        text_put(text, " (");
        write_escaped(text, SYNTAX_TEXT, kernel->sources.items[i]->op);
        text_put(text, ")");
    }
    text_print(text, "\n  moves %" PRId64 " bytes\n", kernel->bytes_moved);
    for (int i = 0; i < kernel->handovers.count; i++) {
        const Handover *handover = &kernel->handovers.items[i];
        text_put(text, "  not fused with ");
        write_escaped(text, SYNTAX_TEXT, handover->buffer->origin->name);
        text_print(text, " of kernel %d: %s\n", handover->from, handover_reason(handover));
    }
    if (kernel->call)
        text_print(text, "  library call on the %s: %s, giving %s%s\n", call_place(kernel),
                   prim_info[kernel->call->node->prim].name, dtype_name(kernel->call->node->dtype),
                   shape_text(&kernel->call->node->shape).text);
    for (int phase = 0; phase < kernel->phases.count; phase++)
        write_phase(text, kernel->phases.items[phase], phase);
}

void report_as_text(Text *text, const Report *report) {
    text_print(text, "%d operator%s in %d kernel%s for %s, with %d pad%s\n", report->operator_count,
               plural(report->operator_count), report->kernel_count, plural(report->kernel_count),
               report->schedule->target->name, report->pad_count, plural(report->pad_count));
    text_print(text, "bytes moved: %" PRId64 " fused, %" PRId64 " unfused; workspace: %" PRId64 " bytes\n",
               report->bytes_fused, report->bytes_unfused, report->schedule->workspace_bytes);
    if (report->outline) write_outline(text, SYNTAX_TEXT, report->outline);
    if (report->kernel_count)
        text_put(
            text,
            "each step: its operands, its dtype and repeats in a tile, its layout and strides, its source\n");
    for (int i = 0; i < report->kernel_count; i++) write_kernel(text, &report->kernels[i], i);
}
