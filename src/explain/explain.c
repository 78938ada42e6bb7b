#include "explain/explain.h"

#include <string.h>

#include "base/numbers.h"
#include "explain/report.h"

static const struct {
    const char *name;
    void (*write)(Text *, const Report *);
} formats[] = {
    {"text", report_as_text}, {"json", report_as_json}, {"dot", report_as_dot}, {"html", report_as_html}};

static const char *write_report(Context *cx, const Report *report, const char *format) {
    for (int i = 0; i < COUNT_OF(formats); i++) {
        if (strcmp(format, formats[i].name) != 0) continue;
        Text text = {.cx = cx};
        formats[i].write(&text, report);
        return context_ok(cx) ? text.data : NULL;
    }
    error_set(cx->error, FUSEL_MISUSE, "no format is called '%s'; there are text, json, dot and html",
              format);
    return NULL;
}

const char *explain_plan(Context *cx, const Graph *graph, const Schedule *schedule, const Outline *outline,
                         const char *format) {
    Report report;
    if (!report_gather(cx, graph, schedule, &report)) return NULL;
    report.outline = outline->entries.count ? outline : NULL;
    return write_report(cx, &report, format);
}

const char *explain_schedule(Context *cx, const Graph *graph, const Schedule *schedule, const char *format) {
    return explain_plan(cx, graph, schedule, &(Outline){0}, format);
}

const char *explain_outline(Context *cx, Outline *outline, const char *format) {
    Report report;
    return report_gather_outline(cx, outline, &report) ? write_report(cx, &report, format) : NULL;
}
