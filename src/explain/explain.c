#include "explain/explain.h"

#include <string.h>

#include "base/numbers.h"
#include "explain/report.h"

static const struct {
    const char *name;
    void (*write)(Text *, const Report *);
} formats[] = {
    {"text", report_as_text}, {"json", report_as_json}, {"dot", report_as_dot}, {"html", report_as_html}};

const char *explain_schedule(Context *cx, const Graph *graph, const Schedule *schedule, const char *format) {
    for (int i = 0; i < COUNT_OF(formats); i++) {
        if (strcmp(format, formats[i].name) != 0) continue;
        Report report;
        Text text = {.cx = cx};
        if (report_gather(cx, graph, schedule, &report)) formats[i].write(&text, &report);
        return context_ok(cx) ? text.data : NULL;
    }
    error_set(cx->error, FUSEL_MISUSE, "no format is called '%s'; there are text, json, dot and html",
              format);
    return NULL;
}
