/* A call that has loops or branches, as C. Every held value has one shape and one place in the workspace. */
#ifndef FUSEL_COMPILE_PROCEDURE_H
#define FUSEL_COMPILE_PROCEDURE_H

#include "compile/module.h"
#include "ops/operator.h"
#include "runtime/call.h"

typedef struct FixedList FixedList;

/* A held value. */
typedef struct Spot {
    const char *pointer; /* an expression; NULL until it is made */
    Tensor type;         /* with data if that is known now */
    bool is_example;     /* the data is only that of an input that was given */
    const char *wanted;  /* where its maker should put it, or NULL */
    const char *rows;    /* for a stack that may be cut short: the variable that counts its rows */
    FixedList *list;     /* for a tensor list */
} Spot;

typedef struct ProcedureWriter {
    Module *module;
    Emitter *e;
    fusel_call *call;
    const Procedure *procedure;
    Spot *spots;            /* by held number */
    const char **variables; /* the parameters' names, by the model's index */
    LIST(FixedList *) reserved;
    int names; /* that have been made up */
} ProcedureWriter;

/* compile.c */

/* Appends its checks and kernels to the entry point. */
bool write_plan(Module *module, const fusel_model *model, const Plan *plan);

/* procedure.c */

/* For a module that has the parameters of the inputs and variables, and room for two for each output. */
bool write_procedure(Module *module, fusel_call *call, const Procedure *procedure,
                     const fusel_tensor *inputs);

/* A pointer to memory of its own in the workspace. */
const char *reserve_spot(ProcedureWriter *writer, const Tensor *type);
void write_copy(ProcedureWriter *writer, const char *to, const char *from, const Tensor *type);
/* The one integer of a value, as an expression; NULL, with the error set, if it is something else. */
const char *number_in(ProcedureWriter *writer, const ModelNode *reader, const Spot *spot);
/* Whether that is known now. */
bool known_number(const Spot *spot, int64_t *number);
PRINTF_LIKE(3) bool cannot_compile(ProcedureWriter *writer, const ModelNode *node, const char *format, ...);
/* NULL if it is absent. */
Spot *operand_spot(ProcedureWriter *writer, const Operands *operands, int at);
bool write_body(ProcedureWriter *writer, const Body *body);

/* control.c */
bool write_branch(ProcedureWriter *writer, const Action *action);
bool write_loop(ProcedureWriter *writer, const Action *action);

/* lists.c */
bool write_list_operator(ProcedureWriter *writer, const Action *action);
/* At the end, when the shapes of their items are known. */
void declare_lists(ProcedureWriter *writer);

#endif
