#include "explain/timings.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "explain/report.h"

enum { MOST_NAMES_SHOWN = 4 };

/* One kernel of one plan, over all of its runs. */
typedef struct TimedKernel {
    KernelReport *report;
    int plan, index;
    LIST(double) durations;
} TimedKernel;

typedef struct Analysis {
    const Timings *timings;
    Report *reports;       /* by plan */
    TimedKernel **kernels; /* by plan, and then by kernel */
    LIST(TimedKernel *) slowest_first;
    double seconds;
} Analysis;

/* A median is blind to the first run's page faults, and to the other work of a busy machine. */
static double total_seconds(const TimedKernel *kernel) {
    return kernel->report->seconds * kernel->durations.count;
}

static int compare_durations(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median_seconds(double *durations, int count) {
    qsort(durations, (size_t)count, sizeof *durations, compare_durations);
    return durations[count / 2];
}

static int compare_slowness(const void *a, const void *b) {
    const TimedKernel *first = *(TimedKernel *const *)a, *second = *(TimedKernel *const *)b;
    int order = compare_durations(&(double){total_seconds(second)}, &(double){total_seconds(first)});
    if (order) return order;
    return first->plan != second->plan ? first->plan - second->plan : first->index - second->index;
}

static bool gather_host_operator(Context *cx, const Origin *origin, Report *report) {
    *report = (Report){.kernel_count = 1, .kernels = NEW(cx, KernelReport)};
    return report->kernels && LIST_PUSH(cx, report->kernels->sources, origin);
}

/* A bundle is timed as its first kernel, which so stands for the others too. */
static bool fold_bundles(Context *cx, Report *report) {
    const Schedule *schedule = report->schedule;
    KernelReport *lead = NULL;
    for (int i = 0; i < schedule->launches.count; i++) {
        const Launch *launch = &schedule->launches.items[i];
        KernelReport *kernel = &report->kernels[launch->kernel];
        if (!launch->joins_previous) lead = kernel;
        if (!lead || lead == kernel || launch->phase) continue;
        lead->bytes_moved += kernel->bytes_moved;
        lead->operations += kernel->operations;
        for (int k = 0; k < kernel->sources.count; k++)
            if (!LIST_PUSH(cx, lead->sources, kernel->sources.items[k])) return false;
    }
    return true;
}

static bool gather_plan(Context *cx, Analysis *analysis, int plan) {
    const TimedPlan *timed = &analysis->timings->plans.items[plan];
    Report *report = &analysis->reports[plan];
    if (timed->host_operator
            ? !gather_host_operator(cx, timed->host_operator, report)
            : !report_gather(cx, timed->graph, timed->schedule, report) || !fold_bundles(cx, report))
        return false;
    TimedKernel *kernels = analysis->kernels[plan] = NEW_ARRAY(cx, TimedKernel, report->kernel_count);
    for (int i = 0; kernels && i < report->kernel_count; i++)
        kernels[i] = (TimedKernel){.report = &report->kernels[i], .plan = plan, .index = i};
    return kernels != NULL;
}

static bool analyse(Context *cx, Analysis *analysis) {
    const Timings *timings = analysis->timings;
    analysis->reports = NEW_ARRAY(cx, Report, timings->plans.count);
    analysis->kernels = NEW_ARRAY(cx, TimedKernel *, timings->plans.count);
    for (int plan = 0; plan < timings->plans.count; plan++)
        if (!context_ok(cx) || !gather_plan(cx, analysis, plan)) return false;
    for (int i = 0; i < timings->times.count; i++) {
        const KernelTime *time = &timings->times.items[i];
        TimedKernel *kernel = &analysis->kernels[time->plan][time->kernel];
        if ((!kernel->durations.count && !LIST_PUSH(cx, analysis->slowest_first, kernel)) ||
            !LIST_PUSH(cx, kernel->durations, time->duration))
            return false;
    }
    for (int i = 0; i < analysis->slowest_first.count; i++) {
        TimedKernel *kernel = analysis->slowest_first.items[i];
        kernel->report->seconds = median_seconds(kernel->durations.items, kernel->durations.count);
        analysis->reports[kernel->plan].seconds += total_seconds(kernel);
        analysis->seconds += total_seconds(kernel);
    }
    if (analysis->slowest_first.count)
        qsort(analysis->slowest_first.items, (size_t)analysis->slowest_first.count, sizeof(TimedKernel *),
              compare_slowness);
    return context_ok(cx);
}

static void write_sources(Text *text, Syntax syntax, const KernelReport *kernel, int most) {
    for (int i = 0; i < MIN(kernel->sources.count, most); i++) {
        if (i) text_put(text, ", ");
        write_escaped(text, syntax, kernel->sources.items[i]->name);
    }
    if (kernel->sources.count > most) text_print(text, " and %d more", kernel->sources.count - most);
}

static void as_text(Text *text, const Analysis *analysis) {
    text_put(text, " share  median us    runs     GB/s   GFLOPS  plan kernel  nodes\n");
    for (int i = 0; i < analysis->slowest_first.count; i++) {
        const TimedKernel *kernel = analysis->slowest_first.items[i];
        const KernelReport *report = kernel->report;
        text_print(text, "%5.1f%% %10.2f %7d %8.2f %8.2f %5d %6d  ",
                   analysis->seconds > 0 ? 100 * total_seconds(kernel) / analysis->seconds : 0,
                   report->seconds * 1e6, kernel->durations.count,
                   billions_per_second(report->bytes_moved, report->seconds),
                   billions_per_second(report->operations, report->seconds), kernel->plan, kernel->index);
        write_sources(text, SYNTAX_TEXT, report, MOST_NAMES_SHOWN);
        text_put(text, "\n");
    }
}

static void as_trace(Text *text, const Analysis *analysis) {
    text_put(text, "{\"traceEvents\": [");
    for (int i = 0; i < analysis->timings->times.count; i++) {
        const KernelTime *time = &analysis->timings->times.items[i];
        const KernelReport *report = analysis->kernels[time->plan][time->kernel].report;
        text_print(text,
                   "%s\n {\"ph\": \"X\", \"pid\": 0, \"tid\": %d, \"ts\": %.3f, \"dur\": %.3f, \"name\": \"",
                   i ? "," : "", time->thread, time->start * 1e6, time->duration * 1e6);
        write_sources(text, SYNTAX_JSON, report, 1);
        text_print(
            text,
            "\", \"args\": {\"plan\": %d, \"kernel\": %d, \"GB/s\": %.2f, \"GFLOPS\": %.2f, \"nodes\": \"",
            time->plan, time->kernel, billions_per_second(report->bytes_moved, time->duration),
            billions_per_second(report->operations, time->duration));
        write_sources(text, SYNTAX_JSON, report, report->sources.count);
        text_put(text, "\"}}");
    }
    text_put(text, "]}\n");
}

static void as_html(Text *text, const Analysis *analysis) {
    const Report *longest = NULL;
    for (int plan = 0; plan < analysis->timings->plans.count; plan++)
        if (analysis->reports[plan].schedule &&
            (!longest || analysis->reports[plan].seconds > longest->seconds))
            longest = &analysis->reports[plan];
    if (longest)
        report_as_html(text, longest);
    else
        error_set(text->cx->error, FUSEL_MISUSE, "the profile holds no run");
}

static const struct {
    const char *name;
    void (*write)(Text *, const Analysis *);
} formats[] = {{"text", as_text}, {"trace", as_trace}, {"html", as_html}};

const char *explain_timings(Context *cx, const Timings *timings, const char *format) {
    for (int i = 0; i < COUNT_OF(formats); i++) {
        if (strcmp(format, formats[i].name) != 0) continue;
        Analysis analysis = {.timings = timings};
        Text text = {.cx = cx};
        if (analyse(cx, &analysis)) formats[i].write(&text, &analysis);
        return context_ok(cx) ? text.data : NULL;
    }
    error_set(cx->error, FUSEL_MISUSE,
              "no format of a profile is called '%s'; there are text, trace and html", format);
    return NULL;
}
