/* Library calls in a compiled model. It carries its own copy of each routine that it uses, and
 * of no other. */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "compile/module.h"
#include "kernels/describe.h"

/* True the first time that it is asked about a routine. */
static bool is_new(Module *module, const char *name) {
    if (map_get(&module->library_routines, name, strlen(name))) return false;
    name = context_string(module->lasting, name, strlen(name));
    return name && map_put(module->lasting, &module->library_routines, name, strlen(name), module);
}

/* Signed integers wrap as unsigned ones do. */
const char *product_routine_name(Module *module, DType dtype) {
    bool is_float = dtype_is(dtype, KIND_FLOAT);
    if (!is_float) dtype = dtype_size(dtype) == 4 ? FUSEL_UINT32 : FUSEL_UINT64;
    const char *name = emit_format(&module->entry, "product_tile_%s", dtype_name(dtype));
    if (!is_new(module, name)) return name;
    text_print(&module->support.text,
               "#define ELEMENT %s\n#define TYPED(name) name##_%s\n#define MULTIPLY_ADD MULTIPLY_ADD_%s\n"
               "#define IS_FLOAT32 %d\n",
               dtype_info[dtype].c_type, dtype_name(dtype), is_float ? emit_dtype_id(dtype) : "INTEGERS",
               dtype == FUSEL_FLOAT32);
    paste_again(&module->support, "kernels/products/multiply.h");
    return name;
}

/* The macro of lines.h that defines the routine. */
static const char *line_definition(Module *module, const Node *node, const char *name, DType dtype) {
    Emitter *e = &module->entry;
    const char *type = dtype_info[dtype].c_type;
    if (node->prim == PRIM_ARGSORT)
        return emit_format(e, "DEFINE_ARGSORT(%s, %s, %s)", name, type, emit_sort_key(dtype));
    if (node->along.combine == PRIM_NONE)
        return emit_format(e, "DEFINE_SCATTER(%s, uint%d_t, SCATTER_OVERWRITES)", name,
                           8 * dtype_size(dtype));
    paste(&module->support, "graph/scalar_meaning.h");
    const char *combine = emit_prim_id(node->along.combine);
    if (node->prim == PRIM_SCATTER)
        return emit_format(e, "DEFINE_SCATTER(%s, %s, %s_%s)", name, type, combine, emit_dtype_id(dtype));
    DType total = prim_total_dtype(node->along.combine, dtype);
    return emit_format(e, "DEFINE_SCAN(%s, %s, %s, %s_%s)", name, type, dtype_info[total].c_type, combine,
                       emit_dtype_id(total));
}

static const char *line_routine(Module *module, const Node *node) {
    DType dtype = node->inputs[0]->dtype;
    bool combines = node->prim != PRIM_ARGSORT && node->along.combine != PRIM_NONE;
    const char *name = emit_format(&module->entry, "%s_%s_%s", prim_info[node->prim].name,
                                   combines ? prim_info[node->along.combine].name : "of", dtype_name(dtype));
    if (!is_new(module, name)) return name;
    paste(&module->support, "kernels/lines/lines.h");
    const char *definition = line_definition(module, node, name, dtype);
    text_print(&module->support.text, "%s\n\n", definition);
    return name;
}

/* Every member is an int64_t. */
static void write_description(Module *module, const char *type, const void *description, size_t size) {
    const int64_t *numbers = context_copy(module->cx, description, 1, size);
    int count = (int)(size / sizeof *numbers);
    while (numbers && count > 0 && numbers[count - 1] == 0) count--;
    if (numbers)
        emit_line(&module->entry,
                  "static const union { int64_t list[%zu]; %s members; } description = {{%s}};",
                  size / sizeof *numbers, type, integer_list(module, numbers, count));
}

void write_library_call(Module *module, const LibraryCall *call, int number) {
    Emitter *e = &module->entry;
    const Node *node = call->node;
    CallDescription description = library_describe(call);
    module->scratch_bytes = MAX(module->scratch_bytes, description.scratch_bytes);
    emit_blank(e);
    emit_line(e, "/* Kernel %d of the plan, a %s:", number, prim_info[node->prim].name);
    emit_origin(&e->statements, node->origin, "    ");
    emit_line(e, " */");
    emit_open(e, "%s", "");
    write_description(module, "Lines", &description.lines, sizeof description.lines);
    const char *a = address_expression(module, &call->operands[0].address);
    const char *b = address_expression(module, &call->operands[call->operand_count - 1].address);
    const char *result = address_expression(module, &(Address){.buffer = call->result});
    emit_line(e, "%s(&description.members, %s, %s, %s, scratch, 0, %" PRId64 ");", line_routine(module, node),
              a, b, result, description.task_count);
    emit_close(e, 1);
}
