/* Shows a plan: its kernels, tiles, layouts and pads, and what fusion saved. */
#ifndef FUSEL_EXPLAIN_EXPLAIN_H
#define FUSEL_EXPLAIN_EXPLAIN_H

#include "explain/outline.h"

/* `format` is "text", "json", "dot" or "html". NULL on failure. */
const char *explain_schedule(Context *cx, const Graph *graph, const Schedule *schedule, const char *format);
/* The same with an outline of its feeds, which may be empty. */
const char *explain_plan(Context *cx, const Graph *graph, const Schedule *schedule, const Outline *outline,
                         const char *format);
const char *explain_outline(Context *cx, Outline *outline, const char *format);

#endif
