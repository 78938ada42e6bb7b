/* The `fusel` command. Each command is false with the context's error set on failure. */
#ifndef FUSEL_CLI_CLI_H
#define FUSEL_CLI_CLI_H

#include "base/context.h"

typedef LIST(const char *) Words;

/* The command line, as it was typed. */
typedef struct CommandLine {
    const char *model;
    Words inputs, shapes; /* NAME=VALUE */
    Words fetches, targets, disabled_passes;
    const char *output_dir, *name, *format, *engine, *threads, *memory_limit, *weights, *signature, *save;
    const char *precision;
    const char *profile, *source_only; /* an option with no value holds its own name */
} CommandLine;

bool command_run(Context *cx, const CommandLine *line);
bool command_explain(Context *cx, const CommandLine *line);
bool command_bench(Context *cx, const CommandLine *line);
bool command_compile(Context *cx, const CommandLine *line);
bool command_info(Context *cx, const CommandLine *line);
bool command_ops(Context *cx, const CommandLine *line);
bool print_profile(Context *cx, const CommandLine *line);

/* Takes over the error of a public function that failed. */
static inline bool succeeded(Context *cx, fusel_status status) {
    return status == FUSEL_OK || error_set(cx->error, status, "%s", fusel_error());
}

#endif
