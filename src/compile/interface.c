/* The header of a compiled model, and the frame of its source. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "codegen/c/routines.h"
#include "compile/ranges.h"

/* Each with a comma. With a NULL attribute, as arguments. */
static const char *tensor_list(const Module *module, const char *attribute) {
    Text text = {.cx = module->cx};
    for (int slot = 0; slot < module->slot_count; slot++) {
        const Parameter *parameter = &module->parameters[slot];
        if (parameter->name && attribute)
            text_print(&text, "\n    %s%s%s *%s,", attribute, parameter->written ? "" : "const ",
                       dtype_info[parameter->type.dtype].c_type, parameter->name);
        else if (parameter->name)
            text_print(&text, "%s, ", parameter->name);
    }
    return text.data ? text.data : "";
}

static int size_count(const Module *module) {
    return module->ranges ? module->ranges->sizes.count : 0;
}

static void write_size_parameters(const Module *module, Text *text) {
    for (int i = 0; i < size_count(module); i++) text_print(text, "\n    int64_t size%d,", i);
}

static void write_signature(const Module *module, Text *text, const char *suffix, const char *attribute) {
    text_print(text, "const char *%s_%s(%s", module->name, suffix, tensor_list(module, attribute));
    write_size_parameters(module, text);
    text_put(text, "\n    void *workspace)");
}

static void write_shape_signature(const Module *module, Text *text) {
    text_print(text, "int %s_shape(\n    int tensor,", module->name);
    write_size_parameters(module, text);
    text_put(text, "\n    int64_t *shape)");
}

static void write_size_list(const Module *module, Text *text) {
    text_put(text, " *\n * then these sizes:\n *\n");
    for (int i = 0; i < size_count(module); i++)
        text_print(text, " *   size%-6d %" PRId64 " to %" PRId64 "\n", i,
                   module->ranges->sizes.items[i].least, module->ranges->sizes.items[i].most);
    if (module->ranges->refused_count)
        text_print(text, " *\n * of whose %d combinations the model refuses %" PRId64 ",\n",
                   module->ranges->computations.cases.count, module->ranges->refused_count);
}

/* "MODEL_WORKSPACE_BYTES" */
static const char *size_macro(const Module *module, const char *memory) {
    char *name = context_format(module->cx, "%s_%s_bytes", module->name, memory);
    for (char *letter = name; name && *letter; letter++) *letter = (char)toupper((unsigned char)*letter);
    return name ? name : "";
}

static void write_parameter_list(const Module *module, Text *text) {
    for (int slot = 0; slot < module->slot_count; slot++) {
        const Parameter *parameter = &module->parameters[slot];
        if (!parameter->name) continue;
        text_print(text, " *   %-10s \"", parameter->name);
        emit_inert(text, parameter->source_name);
        text_print(text, "\"  %s%s%s\n", dtype_name(parameter->type.dtype),
                   parameter->shape ? parameter->shape : shape_text(&parameter->type.shape).text,
                   parameter->remark);
    }
}

static int64_t workspace_bytes(const Module *module) {
    return round_up(module->buffer_bytes, CACHE_LINE) + round_up(module->scratch_bytes, CACHE_LINE) +
           module->evaluated_bytes + CACHE_LINE;
}

const char *module_header(const Module *module) {
    const char *name = module->name;
    const char *macro = size_macro(module, "workspace"), *stack = size_macro(module, "stack");
    Text text = {.cx = module->cx};
    text_print(&text,
               "/* A model, compiled by fusel " FUSEL_VERSION_TEXT ". It needs no library of fusel's.\n *\n"
               " * %s_run takes these tensors, each row-major with no gaps:\n *\n",
               name);
    write_parameter_list(module, &text);
    if (module->ranges) write_size_list(module, &text);
    text_print(
        &text,
        " *\n * and a workspace of %s, whose contents do not matter. Nothing that it\n"
        " * writes may overlap anything else. It returns NULL, or else a message that says why it\n"
        " * refused the inputs. It runs on the calling thread and allocates nothing, so calls with\n"
        " * their own memory can run at once. Built with optimisation, it takes less than\n"
        " * %s of the stack.\n *\n"
        " * To build it with gcc or clang%s:\n *\n"
        " *   cc %s %s.c -o lib%s.so " MODULE_LIBRARIES "\n *\n"
        " * Any -m flags are those of the machine that wrote this; without them it runs on others\n"
        " * too, more slowly. It also builds with -ffreestanding, and then needs only memcpy, memset,\n"
        " * memmove and the maths functions that the model uses.\n */\n",
        macro, stack, module->weights.count ? ", with its " WEIGHTS_SUFFIX " file beside the source" : "",
        module->flags, name, name);
    text_print(&text,
               "#ifndef FUSEL_COMPILED_%s_H\n#define FUSEL_COMPILED_%s_H\n\n#include <stdint.h>\n\n"
               "#define %s %" PRId64 "\n#define %s %" PRId64 "\n\n#ifdef __cplusplus\nextern \"C\"\n#endif\n",
               name, name, macro, workspace_bytes(module), stack, stack_bytes(module));
    write_signature(module, &text, "run", "");
    if (module->ranges) {
        text_put(&text, ";\n\n/* Sets the shape that the sizes give to one of those tensors, counted from 0, "
                        "and returns its rank; or\n"
                        " * -1 if they are refused. */\n#ifdef __cplusplus\nextern \"C\"\n#endif\n");
        write_shape_signature(module, &text);
    }
    text_put(&text, ";\n\n#endif\n");
    return context_ok(module->cx) ? text.data : NULL;
}

/* Whatever flags it is built with, the results must be those of IEEE arithmetic. */
static const char arithmetic_guard[] = "#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__\n"
                                       "#error \"fast maths would change this model's results\"\n"
                                       "#elif defined(__clang__)\n"
                                       "#pragma STDC FP_CONTRACT OFF\n"
                                       "#else\n"
                                       "#pragma GCC optimize(\"fp-contract=off\")\n"
                                       "#endif\n\n";

/* Of the support code, which is headers pasted in, a model uses only a part. */
#define BEFORE_SUPPORT "#pragma GCC diagnostic push\n#pragma GCC diagnostic ignored \"-Wunused-function\"\n\n"
#define AFTER_SUPPORT "#pragma GCC diagnostic pop\n\n/* The model */\n\n"

static void declare_workspace(Module *module) {
    Emitter *e = &module->entry;
    const char *type = "MAYBE_UNUSED char *const";
    emit_declare(e, type, "buffers",
                 emit_format(e, "(char *)workspace + -(uintptr_t)workspace %% %d", CACHE_LINE));
    emit_declare(e, type, "scratch",
                 emit_format(e, "buffers + %" PRId64, round_up(module->buffer_bytes, CACHE_LINE)));
    if (module->evaluated_bytes)
        emit_declare(e, type, "evaluated",
                     emit_format(e, "scratch + %" PRId64, round_up(module->scratch_bytes, CACHE_LINE)));
}

/* Only those that some kernel calls, since they take long to build. The macros for
 * tails call copy_part. */
static void declare_routines(Module *module) {
#define AS_TEXT(name) #name,
    static const char *const names[] = {ROUTINE_NAMES(AS_TEXT)};
    Emitter *e = &module->entry;
    const char *members = ".copy_part = routine_copy_part";
    for (int i = 0; i < COUNT_OF(names); i++)
        if (!strstr(members, emit_format(e, ".%s ", names[i])) &&
            strstr(module->kernels.data, emit_format(e, "routines->%s(", names[i])))
            members = emit_format(e, "%s, .%s = routine_%s", members, names[i], names[i]);
    emit_declare(e, "static const Routines", "routines", emit_format(e, "{%s}", members));
}

/* Compiled code has no memory for a mended copy of bools that are not all 0 or 1. */
static void write_boolean_check(const Parameter *parameter, Text *text) {
    if (parameter->written) {
        text_print(text, "    for (int64_t i = 0; i < %" PRId64 "; i++) %s[i] = %s[i] != 0;\n",
                   shape_count(&parameter->type.shape), parameter->name, parameter->name);
        return;
    }
    text_print(text,
               "    uint8_t %s_bits = 0;\n    for (int64_t i = 0; i < %" PRId64 "; i++) %s_bits |= %s[i];\n"
               "    if (%s_bits > 1) return \"%s is bool, but holds a byte other than 0 and 1\";\n",
               parameter->name, shape_count(&parameter->type.shape), parameter->name, parameter->name,
               parameter->name, parameter->name);
}

/* Nor for a copy of an input that an output would overwrite. */
static void write_overlap_check(const Module *module, Text *text) {
    text_put(text, "    const struct { uintptr_t start, size, written; } spans[] = {\n");
    for (int slot = 0; slot < module->slot_count; slot++) {
        const Parameter *parameter = &module->parameters[slot];
        int64_t size =
            parameter->name ? shape_count(&parameter->type.shape) * dtype_size(parameter->type.dtype) : 0;
        if (size)
            text_print(text, "        {(uintptr_t)%s, %" PRId64 ", %d},\n", parameter->name, size,
                       parameter->written);
    }
    text_print(text,
               "        {(uintptr_t)workspace, %s, 1}};\n"
               "    for (unsigned i = 0; i < sizeof spans / sizeof *spans; i++)\n"
               "        for (unsigned j = 0; spans[i].written && j < sizeof spans / sizeof *spans; j++)\n"
               "            if (i != j && spans[i].start < spans[j].start + spans[j].size &&\n"
               "                spans[j].start < spans[i].start + spans[i].size)\n"
               "                return \"memory that the model writes overlaps another argument\";\n",
               size_macro(module, "workspace"));
}

static void write_argument_checks(const Module *module, Text *text) {
    const Parameter *end = module->parameters + module->slot_count;
    write_overlap_check(module, text);
    for (const Parameter *parameter = module->parameters; parameter < end; parameter++)
        if (parameter->name && parameter->type.dtype == FUSEL_BOOL && parameter->given)
            write_boolean_check(parameter, text);
}

const char *module_statements(Module *module) {
    Text text = {.cx = module->cx};
    write_argument_checks(module, &text);
    if (module->entry.declarations.data) text_put(&text, module->entry.declarations.data);
    if (module->entry.statements.data) text_put(&text, module->entry.statements.data);
    text_put(&text, "    return 0;\n");
    stack_note_entry(module, text.data);
    return text.data;
}

/* Declares `sizes`, the number of their combination. Out of range, it returns -1 or else a message. */
static void write_size_checks(const Module *module, Text *text, bool with_message) {
    text_put(text, "    int64_t sizes = 0;\n");
    for (int i = 0; i < size_count(module); i++) {
        Size size = module->ranges->sizes.items[i];
        text_print(text, "    if (size%d < %" PRId64 " || size%d > %" PRId64 ") return ", i, size.least, i,
                   size.most);
        if (with_message)
            text_print(text,
                       "\"size%d is outside the range %" PRId64 "..%" PRId64
                       " that the model was compiled for\"",
                       i, size.least, size.most);
        text_print(text, "%s;\n    sizes = sizes * %" PRId64 " + size%d - %" PRId64 ";\n",
                   with_message ? "" : "-1", size.most - size.least + 1, i, size.least);
    }
}

/* Shields the model from its caller's mistakes and floating-point mode. */
static void write_entry_point(const Module *module, Text *text) {
    write_signature(module, text, "run", "");
    text_put(text, " {\n");
    if (module->ranges)
        write_size_checks(module, text, true);
    else
        write_argument_checks(module, text);
    text_print(
        text,
        "    FloatMode mode = float_mode_reset();\n    const char *refusal = %s_compute(%sworkspace%s);\n"
        "    float_mode_restore(mode);\n    return refusal;\n}\n",
        module->name, tensor_list(module, NULL), module->ranges ? ", sizes" : "");
}

static void write_functions_of_sizes(Module *module, Text *text) {
    Emitter *e = &module->entry;
    write_variant_support(text);
    write_variants(text, &module->ranges->shapes,
                   &(FunctionForm){"int ", emit_format(e, "%s_find_shape", module->name),
                                   "MAYBE_UNUSED int tensor, MAYBE_UNUSED int64_t *shape,", "tensor, shape,",
                                   "", "-1"});
    write_shape_signature(module, text);
    text_put(text, " {\n");
    write_size_checks(module, text, false);
    text_print(text, "    return %s_find_shape(tensor, shape, sizes);\n}\n\n", module->name);
    write_variants(
        text, &module->ranges->computations,
        &(FunctionForm){"const char *", emit_format(e, "%s_compute", module->name),
                        emit_format(e, "%s\n    void *workspace,", tensor_list(module, "MAYBE_UNUSED ")),
                        emit_format(e, "%sworkspace,", tensor_list(module, NULL)), e->declarations.data,
                        "\"the model refuses this combination of sizes\""});
}

const char *module_source(Module *module) {
    if (module->kernels.data) declare_routines(module);
    declare_workspace(module);
    emit_line(&module->entry, "return 0;");
    const char *entry = emitter_finish(&module->entry);
    paste(&module->support, "codegen/c/support.h");
    paste(&module->support, "base/float_mode.h");
    if (!context_ok(module->cx)) return NULL;
    Text text = {.cx = module->cx};
    text_print(&text,
               "/* A model, compiled by fusel " FUSEL_VERSION_TEXT
               "; %s.h says how to use it. After the support code come the\n"
               " * constants, the kernels and the entry point. */\n#include \"%s.h\"\n\n%s" BEFORE_SUPPORT
               "%s" AFTER_SUPPORT,
               module->name, module->name, arithmetic_guard, module->support.text.data);
    write_constants(module, &text);
    if (module->kernels.data) text_put(&text, module->kernels.data);
    if (module->ranges) {
        write_functions_of_sizes(module, &text);
    } else {
        text_put(&text, "static __attribute__((noinline)) ");
        write_signature(module, &text, "compute", "MAYBE_UNUSED ");
        text_print(&text, " %s\n", entry);
        stack_note_entry(module, entry);
    }
    write_entry_point(module, &text);
    return context_ok(module->cx) ? text.data : NULL;
}
