/* The facts about a plan that every format shows, and the writers of those formats. */
#ifndef FUSEL_EXPLAIN_REPORT_H
#define FUSEL_EXPLAIN_REPORT_H

#include "base/text.h"
#include "explain/outline.h"

/* A value that passes through memory from one kernel to another. */
typedef struct Handover {
    int from;
    const Buffer *buffer;
} Handover;

typedef struct KernelReport {
    const Kernel *kernel;
    LIST(const Program *) phases; /* none for a library call */
    const LibraryCall *call;      /* or NULL */
    bool call_on_device;
    LIST(const Origin *) sources;
    LIST(Handover) handovers; /* that it reads */
    int cores;
    int64_t bytes_moved, buffer_bytes;
    int64_t operations; /* of arithmetic; a product counts a multiply and an add for each term */
    double seconds;     /* of one run, where a profile tells */
} KernelReport;

typedef struct Report {
    const Schedule *schedule;
    int kernel_count, operator_count, pad_count;
    KernelReport *kernels;
    int64_t bytes_fused, bytes_unfused;
    int64_t weight_bytes; /* of constants, as far as a run reads them */
    int64_t operations;
    double seconds;         /* of all the runs in a profile */
    const Outline *outline; /* or NULL */
} Report;

bool report_gather(Context *cx, const Graph *graph, const Schedule *schedule, Report *report);
/* One report of all the segments, each counted once. How often each runs is unknown, so it has no operations.
 */
bool report_gather_outline(Context *cx, Outline *outline, Report *report);

static inline const char *call_place(const KernelReport *kernel) {
    return kernel->call_on_device ? "device" : "host";
}

static inline double billions_per_second(int64_t count, double seconds) {
    return seconds > 0 ? (double)count * 1e-9 / seconds : 0;
}

/* Why the value is not fused into its reader. */
const char *handover_reason(const Handover *handover);
static inline bool has_strides(const Program *program, const Step *step) {
    return program->values[step->index].bytes || (step->kind != STEP_STORE && step->kind != STEP_BROADCAST);
}
/* "compact", "aligned"...; a store has its operand's, and a folded broadcast is "folded". */
const char *layout_name(const Program *program, const Step *step);
/* "s" or "". */
const char *plural(int64_t count);
/* How a phase is shared out, and what it needs of each core's buffer, as a phrase. */
void write_tiling(Text *text, const Program *program);
/* "[4,3]" */
void write_numbers(Text *text, const int64_t *numbers, int count);

/* Each makes any name inert in its own syntax. Bytes that are not UTF-8 become U+FFFD. */
typedef enum Syntax { SYNTAX_TEXT, SYNTAX_JSON, SYNTAX_DOT, SYNTAX_HTML } Syntax;
void write_escaped(Text *text, Syntax syntax, const char *name);

/* A line for each entry. */
void write_outline(Text *text, Syntax syntax, const Outline *outline);
void write_outline_as_json(Text *text, const Outline *outline);

void report_as_text(Text *text, const Report *report);
void report_as_json(Text *text, const Report *report);
void report_as_dot(Text *text, const Report *report);
void report_as_html(Text *text, const Report *report);

/* For the formats that are drawn. */
const char *kernel_colour(int kernel);
#define PAD_COLOUR "#ff8a65"

#endif
