/* What every dialect of generated code shares: lines and blocks, names, the numbers of a launch, and the
 * expression of a step.
 *
 * The text may depend only on a Program's body, so that one build serves many shapes. Any other number goes
 * through emit_number, and reaches the kernel in `launch`; addresses reach it in `pointers`. Strings that
 * these functions return are never NULL: when memory runs out they are empty, and emitter_finish fails. */
#ifndef FUSEL_CODEGEN_EMITTER_H
#define FUSEL_CODEGEN_EMITTER_H

#include "base/map.h"
#include "base/text.h"
#include "schedule/program.h"

/* What a kernel is called with. */
typedef struct KernelArguments {
    LIST(int64_t) launch;
    int outer_extent; /* where in the launch that of the outermost axis is, which a live extent changes */
    /* `pointers[i]` is the address at loop index 0 of step i here; for an iota, its first number; for a
     * product, the ProductRoutine of its dtype. */
    LIST(const Step *) addressed;
} KernelArguments;

/* Copies the lists into `cx`, so that they outlive the text. */
bool kernel_arguments_move(Context *cx, KernelArguments *arguments);

/* Starts as `emitter_start(cx, program)`. */
typedef struct Emitter {
    Context *cx;
    const Program *program;
    Text declarations, statements;
    int depth; /* of open blocks */
    Map declared;
    KernelArguments arguments;
    bool uses_scalar_meaning; /* so graph/scalar_meaning.h must be pasted */
} Emitter;

Emitter emitter_start(Context *cx, const Program *program);
/* The function's body, in braces: the declarations, then the statements. NULL on failure. */
const char *emitter_finish(Emitter *emitter);

/* Statements */

PRINTF_LIKE(2) const char *emit_format(Emitter *emitter, const char *format, ...);
PRINTF_LIKE(2) void emit_line(Emitter *emitter, const char *format, ...);
/* A line followed by " {", or "{" alone if it is empty. */
PRINTF_LIKE(2) void emit_open(Emitter *emitter, const char *format, ...);
void emit_close(Emitter *emitter, int block_count);
/* Closes one block with more than a brace, such as "});". */
void emit_close_with(Emitter *emitter, const char *line);
void emit_blank(Emitter *emitter);

/* Names. Each is declared at the top of the function when it is first asked for. */

/* Declares `type name = initializer;` unless the name is taken. Returns the name. */
const char *emit_declare(Emitter *emitter, const char *type, const char *name, const char *initializer);
bool emit_is_declared(const Emitter *emitter, const char *name);
/* A new entry of the launch, with no name: "launch[7]". */
const char *emit_launch_entry(Emitter *emitter, int64_t value);
/* An int64_t constant with this name, and this value in this launch. */
PRINTF_LIKE(3) const char *emit_number(Emitter *emitter, int64_t value, const char *format, ...);
/* The step's operation and its index in `explain`: "add_3". */
const char *emit_name(Emitter *emitter, const Step *step);
/* The pointer of a load, gather or store, or the int64_t start of an iota. */
const char *emit_address(Emitter *emitter, const Step *step);
/* The stride of its address on an axis of its span. */
const char *emit_stride(Emitter *emitter, const Step *step, int axis);
/* The value of a scalar step, with every bit of it. The dialect defines `FROM_BITS(Type, int64_t)`. */
const char *emit_scalar(Emitter *emitter, const Step *step);

/* Expressions */

/* Leave out what is "0" or "1". */
const char *emit_sum(Emitter *emitter, const char *a, const char *b);
const char *emit_product(Emitter *emitter, const char *a, const char *b);
/* One element of an elementwise primitive, as prim_apply has it, from expressions for its operands. */
const char *emit_primitive(Emitter *emitter, Prim prim, DType from, DType to, const char *const *operands);
/* Whether a primitive that can fault does so on these operands. */
const char *emit_faults(Emitter *emitter, Prim prim, DType from, const char *const *operands);
/* As the scalar meanings spell it: "FLOAT32", "FLOOR_DIV". */
const char *emit_dtype_id(DType dtype);
const char *emit_prim_id(Prim prim);
/* The function of kernels/lines/lines.h that orders this dtype. */
const char *emit_sort_key(DType dtype);

/* Comments. Names from a model go nowhere else, and stay out of the text that keys the cache. */

/* Appends a name, escaped so that it cannot end a comment, a line or a string. It reads as a
 * C string would. */
void emit_inert(Text *text, const char *name);
/* Append lines of a block comment, each after `indent`: one for a source node, and those of a Program. */
void emit_origin(Text *text, const Origin *origin, const char *indent);
void emit_origins(Text *text, const Program *program, const char *indent);

#endif
