#include "codegen/emitter.h"

#include <string.h>

enum { INDENT = 4, LONGEST_NAME = 200 };

bool kernel_arguments_move(Context *cx, KernelArguments *arguments) {
    arguments->launch.items =
        context_copy(cx, arguments->launch.items, (size_t)arguments->launch.count, sizeof(int64_t));
    arguments->addressed.items =
        context_copy(cx, arguments->addressed.items, (size_t)arguments->addressed.count, sizeof(Step *));
    return context_ok(cx);
}

Emitter emitter_start(Context *cx, const Program *program) {
    return (Emitter){
        .cx = cx, .program = program, .declarations = {.cx = cx}, .statements = {.cx = cx}, .depth = 1};
}

const char *emitter_finish(Emitter *emitter) {
    Text body = {.cx = emitter->cx};
    text_put(&body, "{\n");
    if (emitter->declarations.data) text_print(&body, "%s\n", emitter->declarations.data);
    if (emitter->statements.data) text_put(&body, emitter->statements.data);
    text_put(&body, "}\n");
    return context_ok(emitter->cx) ? body.data : NULL;
}

static const char *format_list(Emitter *emitter, const char *format, va_list args) {
    const char *text = context_format_list(emitter->cx, format, args);
    return text ? text : "";
}

#define FORMAT_ARGUMENTS(text, emitter, format)            \
    va_list args;                                          \
    va_start(args, format);                                \
    const char *text = format_list(emitter, format, args); \
    va_end(args)

const char *emit_format(Emitter *emitter, const char *format, ...) {
    FORMAT_ARGUMENTS(text, emitter, format);
    return text;
}

static void put_line(Emitter *emitter, const char *line, const char *ending) {
    for (int i = 0; i < emitter->depth; i++) text_append(&emitter->statements, "    ", INDENT);
    text_put(&emitter->statements, line);
    text_put(&emitter->statements, ending);
}

void emit_line(Emitter *emitter, const char *format, ...) {
    FORMAT_ARGUMENTS(line, emitter, format);
    put_line(emitter, line, "\n");
}

void emit_open(Emitter *emitter, const char *format, ...) {
    FORMAT_ARGUMENTS(line, emitter, format);
    put_line(emitter, line, *line ? " {\n" : "{\n");
    emitter->depth++;
}

void emit_close_with(Emitter *emitter, const char *line) {
    emitter->depth--;
    put_line(emitter, line, "\n");
}

void emit_close(Emitter *emitter, int block_count) {
    for (int i = 0; i < block_count; i++) emit_close_with(emitter, "}");
}

void emit_blank(Emitter *emitter) {
    text_put(&emitter->statements, "\n");
}

bool emit_is_declared(const Emitter *emitter, const char *name) {
    return map_get(&emitter->declared, name, strlen(name)) != NULL;
}

const char *emit_declare(Emitter *emitter, const char *type, const char *name, const char *initializer) {
    if (emit_is_declared(emitter, name) ||
        !map_put(emitter->cx, &emitter->declared, name, strlen(name), emitter))
        return name;
    text_print(&emitter->declarations, "    %s %s = %s;\n", type, name, initializer);
    return name;
}

const char *emit_launch_entry(Emitter *emitter, int64_t value) {
    if (!LIST_PUSH(emitter->cx, emitter->arguments.launch, value)) return "";
    return emit_format(emitter, "launch[%d]", emitter->arguments.launch.count - 1);
}

const char *emit_number(Emitter *emitter, int64_t value, const char *format, ...) {
    FORMAT_ARGUMENTS(name, emitter, format);
    if (emit_is_declared(emitter, name)) return name;
    return emit_declare(emitter, "const int64_t", name, emit_launch_entry(emitter, value));
}

const char *emit_name(Emitter *emitter, const Step *step) {
    return emit_format(emitter, "%s_%d", step_name(step), step->index);
}

const char *emit_address(Emitter *emitter, const Step *step) {
    const char *name = emit_format(emitter, "%s_base", emit_name(emitter, step));
    if (emit_is_declared(emitter, name) || !LIST_PUSH(emitter->cx, emitter->arguments.addressed, step))
        return name;
    const char *pointer = emit_format(emitter, "pointers[%d]", emitter->arguments.addressed.count - 1);
    if (step->kind == STEP_IOTA)
        return emit_declare(emitter, "const int64_t", name, emit_format(emitter, "(int64_t)%s", pointer));
    if (step->kind == STEP_PRODUCT)
        return emit_declare(emitter, "ProductRoutine *const", name,
                            emit_format(emitter, "(ProductRoutine *)(uintptr_t)%s", pointer));
    const char *type = emit_format(emitter, "%s%s *", step->kind == STEP_STORE ? "" : "const ",
                                   dtype_info[step->dtype].c_type);
    return emit_declare(emitter, emit_format(emitter, "%sconst", type), name,
                        emit_format(emitter, "(%s)%s", type, pointer));
}

const char *emit_stride(Emitter *emitter, const Step *step, int axis) {
    return emit_number(emitter, step->address.view.strides[axis], "%s_stride%d", emit_name(emitter, step),
                       axis);
}

const char *emit_scalar(Emitter *emitter, const Step *step) {
    const char *name = emit_format(emitter, "%s_value", emit_name(emitter, step));
    if (emit_is_declared(emitter, name)) return name;
    const char *type = dtype_info[step->dtype].c_type;
    const char *bits = emit_launch_entry(emitter, (int64_t)step->scalar.bits);
    return emit_declare(emitter, emit_format(emitter, "const %s", type), name,
                        emit_format(emitter, "FROM_BITS(%s, %s)", type, bits));
}

const char *emit_sum(Emitter *emitter, const char *a, const char *b) {
    if (strcmp(a, "0") == 0) return b;
    return strcmp(b, "0") == 0 ? a : emit_format(emitter, "%s + %s", a, b);
}

const char *emit_product(Emitter *emitter, const char *a, const char *b) {
    if (strcmp(a, "0") == 0 || strcmp(b, "1") == 0) return a;
    return strcmp(b, "0") == 0 || strcmp(a, "1") == 0 ? b : emit_format(emitter, "%s * %s", a, b);
}

#define AS_DTYPE_ID(id, ...) [FUSEL_##id] = #id,
#define AS_PRIM_ID(id, ...) [PRIM_##id] = #id,

const char *emit_dtype_id(DType dtype) {
    static const char *const ids[DTYPE_COUNT] = {DTYPES(AS_DTYPE_ID)};
    return ids[dtype];
}

const char *emit_prim_id(Prim prim) {
    static const char *const ids[PRIM_COUNT] = {PRIMITIVES(AS_PRIM_ID)};
    return ids[prim];
}

const char *emit_sort_key(DType dtype) {
    if (dtype_is(dtype, KIND_FLOAT)) return "sort_key_float";
    return dtype_is(dtype, KIND_SIGNED) ? "sort_key_signed" : "sort_key_unsigned";
}

static const char *call_meaning(Emitter *emitter, Prim prim, const char *suffix,
                                const char *const *operands) {
    emitter->uses_scalar_meaning = true;
    bool binary = prim_info[prim].arity == 2;
    return emit_format(emitter, "%s_%s(%s%s%s)", emit_prim_id(prim), suffix, operands[0], binary ? ", " : "",
                       binary ? operands[1] : "");
}

const char *emit_primitive(Emitter *emitter, Prim prim, DType from, DType to, const char *const *operands) {
    if (prim == PRIM_SELECT)
        return emit_format(emitter, "(%s ? %s : %s)", operands[0], operands[1], operands[2]);
    const char *suffix = emit_dtype_id(from);
    if (prim == PRIM_CAST) suffix = emit_format(emitter, "%s_%s", suffix, emit_dtype_id(to));
    return call_meaning(emitter, prim, suffix, operands);
}

const char *emit_faults(Emitter *emitter, Prim prim, DType from, const char *const *operands) {
    return call_meaning(emitter, prim, emit_format(emitter, "FAULTS_%s", emit_dtype_id(from)), operands);
}

void emit_inert(Text *text, const char *name) {
    size_t i = 0;
    for (; name[i] && i < LONGEST_NAME; i++) {
        unsigned char c = (unsigned char)name[i];
        /* '?' could begin a trigraph, and '%' a format. */
        if (c < ' ' || c > '~' || strchr("*\\?\"%", c))
            text_print(text, "\\%03o", c);
        else
            text_append(text, &name[i], 1);
    }
    if (name[i]) text_put(text, "...");
}

void emit_origin(Text *text, const Origin *origin, const char *indent) {
    text_print(text, "%s *   \"", indent);
    emit_inert(text, origin->name);
    text_put(text, "\" (");
    emit_inert(text, origin->op);
    text_put(text, ")\n");
}

static bool same_origin(const Origin *a, const Origin *b) {
    return a == b || (strcmp(a->name, b->name) == 0 && strcmp(a->op, b->op) == 0);
}

void emit_origins(Text *text, const Program *program, const char *indent) {
    Step *const *steps = program->nest.steps.items;
    for (int i = 0; i < program->nest.steps.count; i++) {
        int first = 0;
        while (!same_origin(steps[first]->origin, steps[i]->origin)) first++;
        if (first == i) emit_origin(text, steps[i]->origin, indent);
    }
}
