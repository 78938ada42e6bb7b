/* What the files of this folder share while they write one model. */
#ifndef FUSEL_COMPILE_MODULE_H
#define FUSEL_COMPILE_MODULE_H

#include "base/file.h"
#include "codegen/c/cpu.h"
#include "schedule/schedule.h"

#define WEIGHTS_SUFFIX ".weights" /* after the name of the source */
#define MODULE_LIBRARIES "-lm"

/* A parameter of the entry point. */
typedef struct Parameter {
    const char *name;        /* "input0"; NULL for a slot that is not passed */
    const char *source_name; /* in the model */
    const char *remark;
    Tensor type;
    const char *shape; /* as the header shows it, if it depends on sizes; else NULL */
    bool written;
    bool given; /* the caller provides its values */
} Parameter;

typedef struct OutputFile {
    const char *name;
    const Bytes *parts;
    int part_count;
} OutputFile;

typedef struct Constant {
    const char *name;
    Bytes bytes;
    const Buffer *buffer; /* the first that has them */
} Constant;

typedef struct Module {
    Context *cx;           /* for one set of shapes */
    Context *lasting;      /* for the kernels, the constants and the support code */
    struct Ranges *ranges; /* or NULL */
    const char *name;
    const char *flags; /* to build it with */
    Graph *graph;
    int slot_count;
    Parameter *parameters; /* by slot */

    /* The source, in its order. */
    Unit support;
    Text kernels;
    Emitter entry;

    Map kernel_names;     /* by body */
    Map library_routines; /* by name */
    Map constants_by_address, constants_by_bytes;
    LIST(Constant *) constants;
    LIST(Bytes) weights; /* the parts of the weights file */

    /* The workspace has these three parts, in this order. */
    int64_t buffer_bytes;       /* for the buffers of whichever schedule is running */
    int64_t scratch_bytes;      /* for whichever kernel is running */
    int64_t evaluated_bytes;    /* for values that bind reads */
    const char *evaluated_name; /* of the latest, which is the slot after the parameters */

    /* Bounds on the frames of the calls that can be on the stack at once. */
    struct {
        int64_t entry, arguments, kernel, routine;
    } stack;
} Module;

/* launches.c */

/* Appends the schedule's kernels to the entry point. */
void write_schedule(Module *module, const Schedule *schedule);
const char *integer_literal(Module *module, int64_t value);
/* "1, 2, 3"; "0" for none, since C has no empty arrays. */
const char *integer_list(Module *module, const int64_t *values, int count);
/* The expression, of the buffer's own type, for the element at loop index 0. */
const char *address_expression(Module *module, const Address *address);
/* A string literal: "node 'name' (Op): cause". */
const char *refusal_literal(Module *module, const Origin *origin, const char *cause);

/* library_calls.c */
/* Pastes the loops for this dtype, and names their ProductRoutine. */
const char *product_routine_name(Module *module, DType dtype);
void write_library_call(Module *module, const LibraryCall *call, int number);

/* checks.c: the bind program */
void write_checks(Module *module);

/* constants.c */
const char *constant_name(Module *module, const Buffer *buffer);
/* Appends their definitions, and lists the parts of the weights file if one is needed. */
void write_constants(Module *module, Text *source);

/* stack.c */
void stack_note_kernel(Module *module, const CpuKernel *kernel);
/* `statements` may be NULL. */
void stack_note_entry(Module *module, const char *statements);
/* Once the source is written. */
int64_t stack_bytes(const Module *module);

/* interface.c */
const char *module_header(const Module *module);
/* Of the entry point, with its checks, for the shapes at hand. */
const char *module_statements(Module *module);
const char *module_source(Module *module);

#endif
