/* A plan as one page with no scripts and nothing to fetch: a map of the kernels, then each one drawn. */
#include <inttypes.h>

#include "base/numbers.h"
#include "explain/report.h"

enum { BOX_WIDTH = 156, BOX_HEIGHT = 54, COLUMN = BOX_WIDTH + 36, ROW = BOX_HEIGHT + 16, MARGIN = 4 };

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\"><title>fusel plan</title>\n<style>\n"
    "body{font:15px/1.45 sans-serif;margin:24px;color:#1c2430;background:#fff}\n"
    "section{border-radius:10px;padding:4px 18px 14px;margin:16px 0}\n"
    "h2{font-size:17px}h3{font-size:14px;font-weight:normal}p{margin:6px 0;overflow-wrap:anywhere}\n"
    ".drawing{overflow-x:auto}svg text{font:11px monospace}svg .op{font:bold 13px sans-serif}\n"
    "rect{stroke:#5b6675}.aligned "
    "rect{stroke:#1c2430;stroke-width:3}path{fill:none;stroke:#5b6675;stroke-width:1.5}\n"
    "</style>\n";

/* A box in a drawing that flows from left to right. */
typedef struct Box {
    int column, row;
    int input_count;
    int *inputs;
} Box;

/* Puts each box to the right of its inputs, and opens a drawing of that size. */
static void arrange(Text *text, Box *boxes, int count) {
    int *heights = NEW_ARRAY(text->cx, int, count + 1), columns = 0, rows = 0;
    if (!heights) return;
    for (int i = 0; i < count; i++)
        for (int k = 0; k < boxes[i].input_count; k++)
            boxes[i].column = MAX(boxes[i].column, boxes[boxes[i].inputs[k]].column + 1);
    for (int i = 0; i < count; i++) {
        /* A long edge keeps to a row of its own where it can, so that it passes behind few boxes. */
        int wanted = boxes[i].input_count ? boxes[boxes[i].inputs[0]].row : 0;
        boxes[i].row = MAX(wanted, heights[boxes[i].column]);
        heights[boxes[i].column] = boxes[i].row + 1;
        for (int k = 0; k < boxes[i].input_count; k++) {
            const Box *input = &boxes[boxes[i].inputs[k]];
            for (int column = MAX(input->column + 1, boxes[i].column - 64); column < boxes[i].column;
                 column++)
                heights[column] = MAX(heights[column], input->row + 1);
        }
        columns = MAX(columns, boxes[i].column + 1);
        rows = MAX(rows, boxes[i].row + 1);
    }
    text_print(text, "<div class=\"drawing\"><svg width=\"%d\" height=\"%d\">\n",
               columns * COLUMN - (COLUMN - BOX_WIDTH) + 2 * MARGIN, rows * ROW + 2 * MARGIN);
}

/* An edge that skips columns runs in the gap below its source's row. */
static void draw_edges(Text *text, const Box *boxes, int count) {
    for (int i = 0; i < count; i++)
        for (int k = 0; k < boxes[i].input_count; k++) {
            const Box *from = &boxes[boxes[i].inputs[k]];
            int x = from->column * COLUMN + BOX_WIDTH + MARGIN, y = from->row * ROW + BOX_HEIGHT / 2 + MARGIN;
            int end_x = boxes[i].column * COLUMN + MARGIN,
                end_y = boxes[i].row * ROW + BOX_HEIGHT / 2 + MARGIN;
            int gap = COLUMN - BOX_WIDTH;
            text_print(text, "<path d=\"M%d %d", x, y);
            if (boxes[i].column > from->column + 1) {
                text_print(text, "c%d 0 %d %d %d %dH%d", gap / 2, gap / 2, ROW / 2, gap, ROW / 2,
                           end_x - gap);
                y += ROW / 2;
            }
            text_print(text, "C%d %d %d %d %d %d\"/>\n", end_x - gap / 2, y, end_x - gap / 2, end_y, end_x,
                       end_y);
        }
}

/* Draws all of a box but its last line. The inner <svg> clips long names, which the tooltip has in full. */
static void open_box(Text *text, const Box *box, const char *colour, const char *title, const char *name) {
    text_print(text, "<g transform=\"translate(%d %d)\"><title>", box->column * COLUMN + MARGIN,
               box->row * ROW + MARGIN);
    write_escaped(text, SYNTAX_HTML, name);
    text_print(text,
               "</title><rect width=\"%d\" height=\"%d\" rx=\"7\" fill=\"%s\"/><svg x=\"8\" width=\"%d\" "
               "height=\"%d\">"
               "<text class=\"op\" y=\"17\">%s</text><text y=\"32\">",
               BOX_WIDTH, BOX_HEIGHT, colour, BOX_WIDTH - 14, BOX_HEIGHT, title);
    write_escaped(text, SYNTAX_HTML, name);
    text_put(text, "</text><text y=\"46\">");
}

static void close_box(Text *text) {
    text_put(text, "</text></svg></g>");
}

static void draw_kernels(Text *text, const Report *report) {
    Box *boxes = NEW_ARRAY(text->cx, Box, report->kernel_count);
    for (int i = 0; boxes && i < report->kernel_count; i++) {
        const KernelReport *kernel = &report->kernels[i];
        if (!(boxes[i].inputs = NEW_ARRAY(text->cx, int, kernel->handovers.count))) return;
        for (int k = 0; k < kernel->handovers.count; k++)
            boxes[i].inputs[boxes[i].input_count++] = kernel->handovers.items[k].from;
    }
    if (!boxes) return;
    arrange(text, boxes, report->kernel_count);
    draw_edges(text, boxes, report->kernel_count);
    for (int i = 0; i < report->kernel_count; i++) {
        const KernelReport *kernel = &report->kernels[i];
        text_print(text, "<a href=\"#kernel%d\">", i);
        open_box(text, &boxes[i], kernel_colour(i),
                 kernel->call ? prim_info[kernel->call->node->prim].name : "fused",
                 kernel->sources.items[kernel->sources.count - 1]->name);
        text_print(text, "kernel %d", i);
        if (kernel->seconds > 0) text_print(text, " · %.1f µs", kernel->seconds * 1e6);
        close_box(text);
        text_put(text, "</a>\n");
    }
    text_put(text, "</svg></div>\n");
}

static void draw_step(Text *text, const Program *program, const Step *step, const Box *box) {
    const TileValue *value = &program->values[step->index];
    text_print(text, "<g class=\"%s\">", layout_name(program, step));
    open_box(text, box, step->kind == STEP_PAD ? PAD_COLOUR : "#fff", step_name(step), step->origin->name);
    text_print(text, "%s ", layout_name(program, step));
    if (has_strides(program, step)) write_numbers(text, value->strides, program->nest.axis_count);
    close_box(text);
    text_put(text, "</g>\n");
}

static void draw_phase(Text *text, const Program *program) {
    Step *const *steps = program->nest.steps.items;
    int count = program->nest.steps.count;
    Box *boxes = NEW_ARRAY(text->cx, Box, count);
    for (int i = 0; boxes && i < count; i++) {
        if (!(boxes[i].inputs = NEW_ARRAY(text->cx, int, steps[i]->operand_count))) return;
        for (int k = 0; k < steps[i]->operand_count; k++)
            boxes[i].inputs[boxes[i].input_count++] = steps[i]->operands[k]->index;
    }
    if (!boxes) return;
    arrange(text, boxes, count);
    draw_edges(text, boxes, count);
    for (int i = 0; i < count; i++) draw_step(text, program, steps[i], &boxes[i]);
    text_put(text, "</svg></div>\n");
    for (int i = 0; i < count; i++) {
        if (!program->values[i].reason) continue;
        text_put(text, "<p><b>");
        write_escaped(text, SYNTAX_HTML, steps[i]->origin->name);
        text_print(text, "</b>: %s.</p>\n", program->values[i].reason);
    }
}

static void write_phase(Text *text, const Program *program, int index) {
    text_print(text, "<h3><b>Phase %d</b>: ", index);
    write_tiling(text, program);
    text_put(text, "</h3>\n");
    draw_phase(text, program);
}

static void write_kernel(Text *text, const KernelReport *kernel, int index) {
    text_print(text,
               "<section id=\"kernel%d\" style=\"background:%s\"><h2>Kernel %d · moves %" PRId64 " bytes",
               index, kernel_colour(index), index, kernel->bytes_moved);
    if (kernel->seconds > 0)
        text_print(text, " · %.2f µs · %.2f GB/s · %.2f GFLOPS", kernel->seconds * 1e6,
                   billions_per_second(kernel->bytes_moved, kernel->seconds),
                   billions_per_second(kernel->operations, kernel->seconds));
    text_put(text, "</h2>\n<p>From");
    for (int i = 0; i < kernel->sources.count; i++) {
        text_put(text, i ? ", " : " ");
        write_escaped(text, SYNTAX_HTML, kernel->sources.items[i]->name);
    }
    text_put(text, ".</p>\n");
    for (int i = 0; i < kernel->handovers.count; i++) {
        const Handover *handover = &kernel->handovers.items[i];
        text_put(text, "<p>Not fused with <b>");
        write_escaped(text, SYNTAX_HTML, handover->buffer->origin->name);
        text_print(text, "</b> of <a href=\"#kernel%d\">kernel %d</a>: %s.</p>\n", handover->from,
                   handover->from, handover_reason(handover));
    }
    if (kernel->call)
        text_print(text, "<p>A library call on the %s: %s, giving %s.</p>\n", call_place(kernel),
                   prim_info[kernel->call->node->prim].name, shape_text(&kernel->call->node->shape).text);
    for (int phase = 0; phase < kernel->phases.count; phase++)
        write_phase(text, kernel->phases.items[phase], phase);
    text_put(text, "</section>\n");
}

void report_as_html(Text *text, const Report *report) {
    text_put(text, head);
    text_print(text,
               "<h1>Plan for %s</h1>\n<p>Operators: %d · kernels: %d · pads: %d · bytes moved: %" PRId64
               " fused, %" PRId64 " unfused.</p>\n<p>Each step shows its source, its layout and its strides. "
               "Aligned values have a heavy "
               "border, and pads are orange.</p>\n",
               report->schedule->target->name, report->operator_count, report->kernel_count,
               report->pad_count, report->bytes_fused, report->bytes_unfused);
    if (report->outline) {
        text_put(text, "<pre>");
        write_outline(text, SYNTAX_HTML, report->outline);
        text_put(text, "</pre>\n");
    }
    if (report->kernel_count > 1) draw_kernels(text, report);
    for (int i = 0; i < report->kernel_count; i++) write_kernel(text, &report->kernels[i], i);
    text_put(text, "</html>\n");
}
