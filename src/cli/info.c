/* fusel info */
#include <stdio.h>
#include <string.h>

#include "cli/job.h"
#include "cli/print.h"
#include "import/signature.h"
#include "lower/hook.h"
#include "lower/lower.h"
#include "runtime/model.h"

static bool print_role(Context *cx, const fusel_model *model, fusel_role role, const char *title) {
    printf("%s:%s\n", title, fusel_model_count(model, role) ? "" : " none");
    for (int i = 0; i < fusel_model_count(model, role); i++) {
        const char *name = fusel_model_name(model, role, i);
        fusel_tensor described;
        if (!succeeded(cx, fusel_model_describe_as(model, role, name, &described))) return false;
        Tensor type = tensor_from_public(&described);
        fputs("  ", stdout);
        print_type(name, &type);
    }
    return true;
}

static void print_signatures(const fusel_model *model) {
    const Model *source = model->source;
    if (source->signatures.count) puts("signatures:");
    for (int i = 0; i < source->signatures.count; i++) {
        fputs("  ", stdout);
        print_name(source->signatures.items[i]->name);
        puts(source->signatures.items[i] == source->signature ? " (shown below)" : "");
    }
}

/* Fails, after the whole list, if a node is invalid. */
static bool print_obstacles(Context *cx, const fusel_model *model, const char *path) {
    const Model *source = model_narrowed(cx, model->source);
    if (!source) return false;
    const char *lines = model_list_unsupported(cx, source);
    const char *limits = model_list_limits(cx, source, model->options.engine->target()->hook);
    const char *invalid = model_list_invalid(cx, source);
    char *rest = lines && limits && invalid ? context_format(cx, "%s%s%s", invalid, limits, lines) : NULL;
    if (!rest) return false;
    printf("cannot run on %s:%s\n", model->options.engine->name, *rest ? "" : " nothing");
    for (char *entry = strtok(rest, "\n"); entry; entry = strtok(NULL, "\n")) {
        fputs("  ", stdout);
        print_name(entry + strspn(entry, " "));
        putchar('\n');
    }
    invalid += strspn(invalid, " ");
    return !*invalid ||
           error_set(cx->error, FUSEL_INVALID, "%s: %.*s", path, (int)strcspn(invalid, "\n"), invalid);
}

bool command_info(Context *cx, const CommandLine *line) {
    const fusel_model *model = load_model(cx, line);
    if (!model) return false;
    printf("%s: %s, %d nodes\n", line->model, model->source->dialect == DIALECT_ONNX ? "ONNX" : "TensorFlow",
           model->source->nodes.count);
    print_signatures(model);
    return print_role(cx, model, FUSEL_INPUTS, "inputs") && print_role(cx, model, FUSEL_OUTPUTS, "outputs") &&
           print_role(cx, model, FUSEL_VARIABLES, "variables") && print_obstacles(cx, model, line->model);
}
