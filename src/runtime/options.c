#include "runtime/options.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "runtime/status.h"

/* The system may promise more memory than it has, and end the process when it is touched. */
static int64_t physical_memory(void) {
    int64_t pages = sysconf(_SC_PHYS_PAGES);
    return pages > 0 ? pages * sysconf(_SC_PAGESIZE) : INT64_MAX;
}

fusel_options options_default(void) {
    return (fusel_options){engines[0], {.count = threads_available()}, .memory_limit = physical_memory()};
}

typedef struct Choices {
    char text[256];
} Choices;

static void add_choice(Choices *choices, const char *name) {
    size_t used = strlen(choices->text);
    snprintf(choices->text + used, sizeof choices->text - used, "%s%s", used ? ", " : "", name);
}

static fusel_status set_engine(fusel_options *options, const char *name) {
    Choices choices = {""};
    for (const Engine *const *engine = engines; *engine; engine++) {
        add_choice(&choices, (*engine)->name);
        if (strcmp((*engine)->name, name) != 0) continue;
        options->engine = *engine;
        return FUSEL_OK;
    }
    return status_fail(FUSEL_MISUSE, "unknown engine '%s'; the engines are %s", name, choices.text);
}

static fusel_status disable_pass(fusel_options *options, const char *name) {
#define AS_NAME(id, name) name,
    static const char *const names[] = {OPTIONAL_PASSES(AS_NAME)};
    Choices choices = {""};
    for (int pass = 0; pass < PASS_COUNT; pass++) {
        add_choice(&choices, names[pass]);
        if (strcmp(names[pass], name) != 0) continue;
        options->disabled |= 1U << pass;
        return FUSEL_OK;
    }
    return status_fail(FUSEL_MISUSE, "unknown pass '%s'; those that can be disabled are %s", name,
                       choices.text);
}

static fusel_status parse_count(const char *key, const char *text, int64_t most, int64_t *count) {
    char *end = NULL;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (errno || *end || value < 1 || value > most)
        return status_fail(FUSEL_MISUSE, "%s must be a whole number from 1 to %" PRId64 ", not '%s'", key,
                           most, text);
    *count = value;
    return FUSEL_OK;
}

static fusel_status set_threads(fusel_options *options, const char *text) {
    int64_t count = 0;
    fusel_status status = parse_count("threads", text, MAX_THREADS, &count);
    if (!status) options->threads.count = (int)count;
    return status;
}

fusel_status fusel_options_new(fusel_options **options) {
    if (!options) return NULL_ARGUMENT();
    *options = memory_allocate(sizeof **options);
    if (!*options) return OUT_OF_MEMORY();
    **options = options_default();
    return FUSEL_OK;
}

fusel_status fusel_options_set(fusel_options *options, const char *key, const char *value) {
    if (!options || !key || !value) return NULL_ARGUMENT();
    if (strcmp(key, "engine") == 0) return set_engine(options, value);
    if (strcmp(key, "threads") == 0) return set_threads(options, value);
    if (strcmp(key, "disable-pass") == 0) return disable_pass(options, value);
    if (strcmp(key, "memory-limit") == 0) return parse_count(key, value, INT64_MAX, &options->memory_limit);
    return status_fail(FUSEL_MISUSE, "unknown option '%s'", key);
}

fusel_status fusel_options_set_parallel_for(fusel_options *options, fusel_parallel_for *parallel,
                                            void *host) {
    if (!options) return NULL_ARGUMENT();
    options->threads.parallel_for = parallel;
    options->threads.host = host;
    return FUSEL_OK;
}

void fusel_options_free(fusel_options *options) {
    memory_free(options);
}
