/* A plan for Graphviz: a cluster for each kernel, and within it one for each phase. */
#include <inttypes.h>

#include "explain/report.h"

static void write_step(Text *text, const Program *program, const Step *step, int kernel, int phase) {
    const TileValue *value = &program->values[step->index];
    text_print(text, "      s%d_%d_%d [label=\"%s\\n", kernel, phase, step->index, step_name(step));
    write_escaped(text, SYNTAX_DOT, step->origin->name);
    text_print(text, "\\n%s ", layout_name(program, step));
    if (has_strides(program, step)) write_numbers(text, value->strides, program->nest.axis_count);
    if (value->reason) text_print(text, "\", fillcolor=\"" PAD_COLOUR "\", xlabel=\"%s", value->reason);
    text_put(text, "\"];\n");
    for (int k = 0; k < step->operand_count; k++)
        text_print(text, "      s%d_%d_%d -> s%d_%d_%d;\n", kernel, phase, step->operands[k]->index, kernel,
                   phase, step->index);
}

static void write_phase(Text *text, const Program *program, int kernel, int phase) {
    text_print(text, "    subgraph cluster_%d_%d {\n      label=\"phase %d: ", kernel, phase, phase);
    write_tiling(text, program);
    text_put(text, "\";\n");
    for (int i = 0; i < program->nest.steps.count; i++)
        write_step(text, program, program->nest.steps.items[i], kernel, phase);
    text_put(text, "    }\n");
}

/* Edges between kernels go from a kernel's last step, and are clipped at the clusters. */
static void write_handover(Text *text, const Report *report, const Handover *handover, int to) {
    const KernelReport *from = &report->kernels[handover->from];
    int phase = from->phases.count ? from->phases.count - 1 : 0;
    int step = from->phases.count ? from->phases.items[phase]->nest.steps.count - 1 : 0;
    text_print(text,
               "  s%d_%d_%d -> s%d_0_0 [ltail=cluster_%d, lhead=cluster_%d, style=dashed, minlen=2, label=\"",
               handover->from, phase, step, to, handover->from, to);
    write_escaped(text, SYNTAX_DOT, handover->buffer->origin->name);
    text_print(text, "\\n%s\"];\n", handover_reason(handover));
}

static void write_kernel(Text *text, const KernelReport *kernel, int index) {
    text_print(text,
               "  subgraph cluster_%d {\n    label=\"kernel %d: moves %" PRId64 " bytes\"; bgcolor=\"%s\";\n",
               index, index, kernel->bytes_moved, kernel_colour(index));
    if (kernel->call) {
        text_print(text, "    s%d_0_0 [label=\"%s (on the %s)\\n", index,
                   prim_info[kernel->call->node->prim].name, call_place(kernel));
        write_escaped(text, SYNTAX_DOT, kernel->call->node->origin->name);
        text_put(text, "\"];\n");
    }
    for (int phase = 0; phase < kernel->phases.count; phase++)
        write_phase(text, kernel->phases.items[phase], index, phase);
    text_put(text, "  }\n");
}

void report_as_dot(Text *text, const Report *report) {
    text_print(text,
               "digraph plan {\n  compound=true; fontname=\"sans-serif\"; labelloc=t;\n"
               "  label=\"%s: %" PRId64 " bytes moved fused, %" PRId64 " unfused\";\n"
               "  node [shape=box, style=\"rounded,filled\", fillcolor=white, fontname=\"sans-serif\"];\n"
               "  edge [fontname=\"sans-serif\", fontsize=10];\n",
               report->schedule->target->name, report->bytes_fused, report->bytes_unfused);
    if (report->outline) {
        text_put(text, "  outline [shape=note, fontname=monospace, label=\"");
        write_outline(text, SYNTAX_DOT, report->outline);
        text_put(text, "\"];\n");
    }
    for (int i = 0; i < report->kernel_count; i++) write_kernel(text, &report->kernels[i], i);
    for (int i = 0; i < report->kernel_count; i++)
        for (int k = 0; k < report->kernels[i].handovers.count; k++)
            write_handover(text, report, &report->kernels[i].handovers.items[k], i);
    text_put(text, "}\n");
}
