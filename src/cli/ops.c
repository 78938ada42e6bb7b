/* fusel ops */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "cli/cli.h"
#include "ops/operator.h"

enum { LINE_WIDTH = 100 };

static const struct {
    const char *title;
    const OperatorTable *table;
    const char *inlined[3]; /* by the importer, so that they have no row */
} dialects[] = {
    {"TensorFlow", &tensorflow_operators, {"PartitionedCall", "StatefulPartitionedCall"}},
    {"ONNX", &onnx_operators, {0}},
    {"C builder", &fusel_operators, {0}},
};

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool list_names(Context *cx, int dialect, Words *names) {
    const OperatorTable *table = dialects[dialect].table;
    for (int i = 0; i < table->count; i++)
        if (!LIST_PUSH(cx, *names, table->rows[i].name)) return false;
    for (const char *const *name = dialects[dialect].inlined; *name; name++)
        if (!LIST_PUSH(cx, *names, *name)) return false;
    qsort(names->items, (size_t)names->count, sizeof *names->items, compare_names);
    return true;
}

static void print_names(Words names, const char *indent, const char *quote) {
    for (int i = 0, width = 0; i < names.count; i++) {
        if (width + strlen(names.items[i]) + 2 * strlen(quote) >= LINE_WIDTH) {
            putchar('\n');
            width = 0;
        }
        width += printf("%s%s%s%s", width ? " " : indent, quote, names.items[i], quote);
    }
    putchar('\n');
}

bool command_ops(Context *cx, const CommandLine *line) {
    const char *format = line->format ? line->format : "text";
    bool markdown = strcmp(format, "markdown") == 0;
    if (!markdown && strcmp(format, "text") != 0)
        return error_set(cx->error, FUSEL_MISUSE, "the format of ops is text or markdown, not '%s'", format);
    for (int i = 0; i < COUNT_OF(dialects); i++) {
        Words names = {0};
        if (!list_names(cx, i, &names)) return false;
        printf(markdown ? "%s## %s (%d)\n\n" : "%s%s (%d):\n", i ? "\n" : "", dialects[i].title, names.count);
        print_names(names, markdown ? "" : "  ", markdown ? "`" : "");
    }
    return true;
}
