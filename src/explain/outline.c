/* The part of a report that shows segments, loops and branches. */
#include <inttypes.h>

#include "base/numbers.h"
#include "explain/report.h"

static const char *const kind_names[] = {[OUTLINE_SEGMENT] = "segment",
                                         [OUTLINE_HOST] = "host operator",
                                         [OUTLINE_LOOP] = "loop",
                                         [OUTLINE_BRANCH] = "branch",
                                         [OUTLINE_CASE] = "case",
                                         [OUTLINE_LIVE_EXTENT] = "live extent",
                                         [OUTLINE_GROWTH] = "growing input",
                                         [OUTLINE_WAVE] = "wave"};

static void add_report(Report *joint, const Report *part) {
    for (int i = 0; i < part->kernel_count; i++) {
        KernelReport *kernel = &joint->kernels[joint->kernel_count + i];
        *kernel = part->kernels[i];
        for (int k = 0; k < kernel->handovers.count; k++)
            kernel->handovers.items[k].from += joint->kernel_count;
    }
    joint->kernel_count += part->kernel_count;
    joint->operator_count += part->operator_count;
    joint->pad_count += part->pad_count;
    joint->weight_bytes += part->weight_bytes;
    joint->bytes_fused += part->bytes_fused;
    joint->bytes_unfused += part->bytes_unfused;
}

bool report_gather_outline(Context *cx, Outline *outline, Report *report) {
    Schedule *largest = NEW(cx, Schedule);
    if (!largest) return false;
    largest->target = outline->target;
    for (int i = 0; i < outline->entries.count; i++) {
        OutlineEntry *entry = &outline->entries.items[i];
        if (!entry->schedule) continue;
        entry->first_kernel = largest->kernel_count;
        largest->kernel_count += entry->schedule->kernel_count;
        largest->workspace_bytes = MAX(largest->workspace_bytes, entry->schedule->workspace_bytes);
    }
    *report =
        (Report){largest, .kernels = NEW_ARRAY(cx, KernelReport, largest->kernel_count), .outline = outline};
    for (int i = 0; context_ok(cx) && i < outline->entries.count; i++) {
        const OutlineEntry *entry = &outline->entries.items[i];
        Report part;
        if (entry->schedule && report_gather(cx, entry->graph, entry->schedule, &part))
            add_report(report, &part);
    }
    return context_ok(cx);
}

static int kernels_of(const OutlineEntry *entry) {
    return entry->schedule ? entry->schedule->kernel_count : 0;
}

static void write_entry(Text *text, Syntax syntax, const OutlineEntry *entry) {
    text_print(text, "%*s%s ", 2 * entry->depth, "", kind_names[entry->kind]);
    if (entry->origin) {
        write_escaped(text, syntax, entry->origin->name);
        text_put(text, " (");
        write_escaped(text, syntax, entry->origin->op);
        text_put(text, ")");
    } else {
        text_print(text, "%d", entry->number);
    }
    if (kernels_of(entry)) text_print(text, ": kernel%s %d", plural(kernels_of(entry)), entry->first_kernel);
    if (kernels_of(entry) > 1) text_print(text, " to %d", entry->first_kernel + kernels_of(entry) - 1);
    if (!entry->note) return;
    text_put(text, kernels_of(entry) ? "; " : ": ");
    write_escaped(text, syntax, entry->note);
}

void write_outline(Text *text, Syntax syntax, const Outline *outline) {
    for (int i = 0; i < outline->entries.count; i++) {
        write_entry(text, syntax, &outline->entries.items[i]);
        text_put(text, syntax == SYNTAX_DOT ? "\\l" : "\n");
    }
}

static void write_field(Text *text, const char *key, const char *string) {
    text_print(text, ", \"%s\": \"", key);
    write_escaped(text, SYNTAX_JSON, string);
    text_put(text, "\"");
}

void write_outline_as_json(Text *text, const Outline *outline) {
    text_put(text, ",\n \"outline\": [");
    for (int i = 0; i < outline->entries.count; i++) {
        const OutlineEntry *entry = &outline->entries.items[i];
        text_print(text, "%s\n  {\"kind\": \"%s\", \"depth\": %d", i ? "," : "", kind_names[entry->kind],
                   entry->depth);
        if (entry->origin) {
            write_field(text, "name", entry->origin->name);
            write_field(text, "operator", entry->origin->op);
        } else {
            text_print(text, ", \"number\": %d", entry->number);
        }
        if (entry->schedule)
            text_print(text, ", \"first_kernel\": %d, \"kernel_count\": %d", entry->first_kernel,
                       kernels_of(entry));
        if (entry->capacity) text_print(text, ", \"capacity\": %" PRId64, entry->capacity);
        if (entry->note) write_field(text, "note", entry->note);
        text_put(text, "}");
    }
    text_put(text, "]");
}
