/* A compiled model's constants, bit for bit. A compiler reads about a megabyte of them a second, so many
 * large ones go into a file that the assembler takes in whole. */
#include <inttypes.h>

#include "base/memory.h"
#include "compile/module.h"

enum { MOST_BYTES_AS_TEXT = 256 << 10, ALWAYS_AS_TEXT = 256, BYTES_IN_A_LINE = 32 };

/* A weight is told by its address. Any other constant goes when its plan does, so it is told by a copy. */
static Constant *add_constant(Module *module, Bytes bytes, const Buffer *buffer) {
    Context *cx = module->lasting;
    Constant *constant = NEW(cx, Constant);
    Buffer *kept = context_copy(cx, buffer, 1, sizeof *buffer);
    if (!buffer->lasting) bytes.data = context_copy(cx, bytes.data, bytes.size, 1);
    if (!context_ok(cx) || !LIST_PUSH(cx, module->constants, constant)) return NULL;
    kept->data = bytes.data;
    *constant = (Constant){context_format(cx, "constant_%d", module->constants.count - 1), bytes, kept};
    bool known = buffer->lasting
                     ? map_put(cx, &module->constants_by_address, &constant->bytes, sizeof bytes, constant)
                     : map_put(cx, &module->constants_by_bytes, bytes.data, bytes.size, constant);
    return known && constant->name ? constant : NULL;
}

const char *constant_name(Module *module, const Buffer *buffer) {
    Bytes bytes = {buffer->data, (size_t)buffer_size(buffer)};
    Constant *constant = buffer->lasting ? map_get(&module->constants_by_address, &bytes, sizeof bytes)
                                         : map_get(&module->constants_by_bytes, bytes.data, bytes.size);
    if (!constant) constant = add_constant(module, bytes, buffer);
    return constant ? constant->name : "";
}

static void write_as_text(Text *source, const Constant *constant) {
    const Buffer *buffer = constant->buffer;
    int size = dtype_size(buffer->dtype);
    text_print(source, "static const uint%d_t %s[] __attribute__((aligned(%d), unused)) = {", 8 * size,
               constant->name, CACHE_LINE);
    for (int64_t i = 0; i < buffer->count; i++)
        text_print(source, "%s0x%0*" PRIx64 ",", i * size % BYTES_IN_A_LINE ? " " : "\n    ", 2 * size,
                   scalar_load(buffer->dtype, buffer->data, i).bits);
    text_put(source, "\n};\n");
}

static void write_as_weight(Module *module, Text *source, const Constant *constant, size_t *offset) {
    static const char zeros[CACHE_LINE];
    Bytes padding = {zeros, -constant->bytes.size % CACHE_LINE};
    if (!LIST_PUSH(module->cx, module->weights, constant->bytes) ||
        !LIST_PUSH(module->cx, module->weights, padding))
        return;
    text_print(source, "#define %s ((const void *)(%s_weights + %zu))\n", constant->name, module->name,
               *offset);
    *offset += constant->bytes.size + padding.size;
}

/* Past 2 GiB they would push other data out of the reach of x86's addressing, so they get its section for
 * that. WebAssembly's assembler has no stack of sections. */
static const char weights_section[] = "#if defined(__wasm__)\n"
                                      "#define WEIGHTS_BEGIN \".section .rodata.weights, \\\"\\\", @\"\n"
                                      "#define WEIGHTS_END \"\"\n"
                                      "#else\n"
                                      "#if defined(__x86_64__)\n"
                                      "#define WEIGHTS_BEGIN \".pushsection .lrodata, \\\"a\\\"\"\n"
                                      "#else\n"
                                      "#define WEIGHTS_BEGIN \".pushsection .rodata, \\\"a\\\"\"\n"
                                      "#endif\n"
                                      "#define WEIGHTS_END \".popsection\"\n"
                                      "#endif\n";

static void write_inclusion(const Module *module, Text *source, size_t size) {
    const char *name = module->name;
    text_print(source,
               "%s__asm__(WEIGHTS_BEGIN \"\\n.balign %d\\n\"\n"
               "        \".globl %s_weights\\n.hidden %s_weights\\n%s_weights:\\n\"\n"
               "        \".incbin \\\"\" __FILE__ \"" WEIGHTS_SUFFIX "\\\"\\n\"\n"
               "        \".size %s_weights, %zu\\n\" WEIGHTS_END);\n"
               "extern const char %s_weights[] __attribute__((visibility(\"hidden\")));\n\n",
               weights_section, CACHE_LINE, name, name, name, name, size, name);
}

void write_constants(Module *module, Text *source) {
    size_t total = 0, offset = 0;
    for (int i = 0; i < module->constants.count; i++) total += module->constants.items[i]->bytes.size;
    for (int i = 0; i < module->constants.count; i++) {
        const Constant *constant = module->constants.items[i];
        text_print(source, "/* %" PRId64 " of %s, from \"", constant->buffer->count,
                   dtype_name(constant->buffer->dtype));
        emit_inert(source, constant->buffer->origin->name);
        text_put(source, "\" */\n");
        if (total <= MOST_BYTES_AS_TEXT || constant->bytes.size <= ALWAYS_AS_TEXT)
            write_as_text(source, constant);
        else
            write_as_weight(module, source, constant, &offset);
    }
    if (module->constants.count) text_put(source, "\n");
    if (module->weights.count) write_inclusion(module, source, offset);
}
