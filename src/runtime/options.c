#include "runtime/options.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/machine.h"
#include "base/memory.h"
#include "runtime/status.h"

fusel_options options_default(void) {
    return (fusel_options){engines[0], {.count = threads_available()}, .memory_limit = machine_memory()};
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

static fusel_status set_memory_limit(fusel_options *options, const char *text) {
    return parse_count("memory-limit", text, INT64_MAX, &options->memory_limit);
}

static fusel_status set_weights(fusel_options *options, const char *text) {
    if (strcmp(text, "copy") != 0 && strcmp(text, "map") != 0)
        return status_fail(FUSEL_MISUSE, "weights must be copy or map, not '%s'", text);
    options->maps_weights = strcmp(text, "map") == 0;
    return FUSEL_OK;
}

static fusel_status set_precision(fusel_options *options, const char *text) {
    if (strcmp(text, "float32") != 0 && strcmp(text, "bfloat16") != 0)
        return status_fail(FUSEL_MISUSE, "precision must be float32 or bfloat16, not '%s'", text);
    options->rounds_products = strcmp(text, "bfloat16") == 0;
    return FUSEL_OK;
}

static fusel_status set_signature(fusel_options *options, const char *name) {
    if (strlen(name) >= sizeof options->signature)
        return status_fail(FUSEL_MISUSE, "a signature's name may have %zu bytes",
                           sizeof options->signature - 1);
    memcpy(options->signature, name, strlen(name) + 1);
    return FUSEL_OK;
}

static const struct {
    const char *key;
    fusel_status (*set)(fusel_options *options, const char *value);
} keys[] = {
    {"engine", set_engine},         {"threads", set_threads},
    {"disable-pass", disable_pass}, {"memory-limit", set_memory_limit},
    {"weights", set_weights},       {"signature", set_signature},
    {"precision", set_precision},
};

fusel_status fusel_options_new(fusel_options **options) {
    if (!options) return NULL_ARGUMENT();
    *options = memory_allocate(sizeof **options);
    if (!*options) return OUT_OF_MEMORY();
    **options = options_default();
    return FUSEL_OK;
}

fusel_status fusel_options_set(fusel_options *options, const char *key, const char *value) {
    if (!options || !key || !value) return NULL_ARGUMENT();
    Choices choices = {""};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        if (strcmp(keys[i].key, key) == 0) return keys[i].set(options, value);
        add_choice(&choices, keys[i].key);
    }
    return status_fail(FUSEL_MISUSE, "unknown option '%s'; the options are %s", key, choices.text);
}

fusel_status fusel_options_set_interrupt(fusel_options *options, const volatile int *interrupt) {
    if (!options) return NULL_ARGUMENT();
    options->interrupt = interrupt;
    return FUSEL_OK;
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
