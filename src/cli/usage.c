#include "cli/usage.h"

#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "base/passes.h"
#include "base/text.h"
#include "engines/engine.h"

/* Groups of options, of which a command takes some. */
enum { MODEL = 1, CALL = 2, SHAPES = 4, FILES = 8, FORMAT = 16, NAME = 32, SAVE = 64, PROFILE = 128 };

typedef struct Command {
    const char *name;
    CommandFunction *run;
    unsigned takes;
    const char *summary;
} Command;

static const Command commands[] = {
    {"run", command_run, MODEL | CALL | FILES | SAVE, "run a model, and print its results or save them"},
    {"explain", command_explain, MODEL | CALL | SHAPES | FORMAT | PROFILE,
     "show the kernels that a model becomes"},
    {"bench", command_bench, MODEL | CALL | SHAPES | FORMAT | PROFILE,
     "time a model beside a copy of the same bytes"},
    {"compile", command_compile, MODEL | CALL | SHAPES | FILES | NAME,
     "write a model as C that needs no libfusel, or as Ascend kernels"},
    {"info", command_info, MODEL, "list a model's inputs, outputs and variables, and what cannot run"},
    {"ops", command_ops, FORMAT, "list the supported operators"},
};

typedef struct Option {
    const char *name, *value;
    unsigned group;
    bool repeats; /* its member of CommandLine is Words, and else a string */
    size_t member;
    const char *summary;
} Option;

#define ONE(member) false, offsetof(CommandLine, member)
#define MANY(member) true, offsetof(CommandLine, member)

static const Option options[] = {
    {"--input", "NAME=FILE.npy", CALL, MANY(inputs), "feed a tensor, or give a variable its first value"},
    {"--shape", "NAME=4x7", SHAPES, MANY(shapes),
     "give a shape in place of data; compile takes ranges, as 1..9x7"},
    {"--fetch", "NAME", CALL, MANY(fetches), "a tensor to compute; by default, the outputs"},
    {"--target", "NAME", CALL, MANY(targets), "a node to run without returning it"},
    {"--signature", "NAME", MODEL, ONE(signature), "which of a SavedModel's; by default, serving_default"},
    {"--save", "PATH", SAVE, ONE(save), "save the variables after the run, as a checkpoint"},
    {"--output-dir", "DIR", FILES, ONE(output_dir), "where to write the files"},
    {"--name", "NAME", NAME, ONE(name), "the prefix of files and symbols; by default, model"},
    {"--source-only", "", NAME, ONE(source_only), "write no library, and so need no compiler"},
    {"--format", "FORMAT", FORMAT, ONE(format), "explain: text, json, dot, html; ops: text, markdown"},
    {"--profile", "", PROFILE, ONE(profile), "time each kernel; the formats are text, trace and html"},
    {"--engine", "ENGINE", MODEL, ONE(engine), "what runs the kernels"},
    {"--threads", "N", CALL, ONE(threads), "the most threads; by default, one a processor"},
    {"--disable-pass", "PASS", CALL, MANY(disabled_passes), "leave out an optimisation"},
    {"--memory-limit", "BYTES", CALL, ONE(memory_limit), "refuse a run that needs more"},
    {"--precision", "TYPE", CALL, ONE(precision), "of products: float32, the default, or bfloat16"},
    {"--weights", "HOW", MODEL, ONE(weights), "copy, the default, or map: the files must then not change"},
};

static bool print_version(Context *cx, const CommandLine *line) {
    (void)cx, (void)line;
    printf("fusel %s\n", fusel_version());
    return true;
}

static void print_options(void) {
    for (const Option *option = options; option < options + COUNT_OF(options); option++) {
        int width = printf("  %s %s", option->name, option->value);
        printf("%*s%s\n%26s(", 26 - width, "", option->summary, "");
        const char *separator = "";
        for (int i = 0; i < COUNT_OF(commands); i++) {
            if (!(commands[i].takes & option->group)) continue;
            printf("%s%s", separator, commands[i].name);
            separator = ", ";
        }
        puts(option->repeats ? "; may be repeated)" : ")");
    }
}

static bool print_help(Context *cx, const CommandLine *line) {
    (void)cx, (void)line;
    puts("usage: fusel COMMAND [MODEL] [OPTION]...\n"
         "       fusel --help | --version\n\n"
         "Runs a SavedModel, a GraphDef or an ONNX model with its operators fused into few kernels.\n\n"
         "  fusel run graph.pb --input x=x.npy --fetch y --output-dir out\n\n"
         "commands:");
    for (int i = 0; i < COUNT_OF(commands); i++) printf("  %-9s%s\n", commands[i].name, commands[i].summary);
    puts("\noptions:");
    print_options();
    printf("\nengines:");
    for (int i = 0; engines[i]; i++) printf(" %s", engines[i]->name);
#define AS_TEXT(id, name) " " name
    puts("\npasses:" OPTIONAL_PASSES(
        AS_TEXT) "\n\n"
                 "exit codes: 0 done; 1 the model or an input is invalid; 2 wrong usage;\n"
                 "            3 valid, but this build or engine cannot run it");
#undef AS_TEXT
    return true;
}

#define MISUSE(cx, ...) error_set((cx)->error, FUSEL_MISUSE, __VA_ARGS__)

static const Option *find_option(const char *name, size_t length) {
    for (int i = 0; i < COUNT_OF(options); i++)
        if (strlen(options[i].name) == length && strncmp(options[i].name, name, length) == 0)
            return &options[i];
    return NULL;
}

static const char *list_options(Context *cx, const Command *command) {
    Text list = {.cx = cx};
    for (int i = 0; i < COUNT_OF(options); i++)
        if (command->takes & options[i].group)
            text_print(&list, "%s%s", list.length ? ", " : "", options[i].name);
    return list.data ? list.data : "";
}

/* Takes "--name=value" or "--name value", and leaves `word` at the last word taken. */
static bool take_option(Context *cx, const Command *command, char ***word, CommandLine *line) {
    const char *name = **word, *equals = strchrnul(name, '=');
    const Option *option = find_option(name, (size_t)(equals - name));
    if (!option || !(command->takes & option->group))
        return MISUSE(cx, "%s has no option '%.*s'; its options are %s", command->name, (int)(equals - name),
                      name, list_options(cx, command));
    if (!*option->value && *equals) return MISUSE(cx, "%s takes no value", option->name);
    const char *value = !*option->value ? option->name + 2 : *equals ? equals + 1 : *++*word;
    bool wants_pair = strchr(option->value, '=');
    if (!value || !*value || (!*equals && strncmp(value, "--", 2) == 0) ||
        (wants_pair && (*value == '=' || !strchr(value, '='))))
        return MISUSE(cx, "%s must be followed by %s", option->name, option->value);
    void *member = (char *)line + option->member;
    if (option->repeats) return LIST_PUSH(cx, *(Words *)member, value);
    *(const char **)member = value;
    return true;
}

static bool take_words(Context *cx, const Command *command, char **word, CommandLine *line) {
    for (bool options_ended = false; *word; word++) {
        if (!options_ended && strcmp(*word, "--") == 0) {
            options_ended = true;
        } else if (!options_ended && **word == '-') {
            if (!take_option(cx, command, &word, line)) return false;
        } else if (command->takes & MODEL && !line->model) {
            line->model = *word;
        } else {
            return MISUSE(cx, "'%s' is one argument too many; each value needs its own option before it",
                          *word);
        }
    }
    return line->model || !(command->takes & MODEL) || MISUSE(cx, "%s needs a model", command->name);
}

CommandFunction *parse_command_line(Context *cx, char **words, CommandLine *line) {
    for (char **word = words; *word && strcmp(*word, "--") != 0; word++) {
        if (strcmp(*word, "--help") == 0 || strcmp(*word, "-h") == 0) return print_help;
        if (strcmp(*word, "--version") == 0) return print_version;
    }
    if (!*words) {
        MISUSE(cx, "a command is needed");
        return NULL;
    }
    if (strcmp(*words, "help") == 0) return print_help;
    for (int i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(*words, commands[i].name) == 0)
            return take_words(cx, &commands[i], words + 1, line) ? commands[i].run : NULL;
    Text names = {.cx = cx};
    for (int i = 0; i < COUNT_OF(commands); i++) text_print(&names, "%s%s", i ? ", " : "", commands[i].name);
    if (names.data) MISUSE(cx, "there is no command '%s'; the commands are %s", *words, names.data);
    return NULL;
}
