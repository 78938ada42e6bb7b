/* A call is cut where the host must see a value: a condition, a count, or the operands of a host operator.
 * The pieces between the cuts are segments, each of which is planned like a call of its own. A Procedure says
 * in what order they run, and which values the host holds meanwhile. */
#ifndef FUSEL_LOWER_PROCEDURE_H
#define FUSEL_LOWER_PROCEDURE_H

#include "lower/lower.h"

/* Held values are numbered across the whole procedure, so a body simply reads those of the bodies around it.
 */
enum { NOT_HELD = -1, NO_VARIABLE = -1 };

typedef struct Operands {
    int count;
    int *held;      /* NOT_HELD for an optional one that is absent */
    bool *last_use; /* nothing else will read it, so it may be taken over */
    int *
        variables; /* NULL, or for each the one in Selection.variables that it is read from, or NO_VARIABLE */
} Operands;

typedef LIST(int) HeldList;

typedef enum ActionKind { ACTION_SEGMENT, ACTION_OPERATOR, ACTION_BRANCH, ACTION_LOOP } ActionKind;

typedef struct Action {
    ActionKind kind;
    const ModelNode *node; /* NULL for a segment */
    Selection *segment;    /* whose feeds are the operands, and whose fetches the outputs */
    Operands operands;     /* of a branch or a loop: those before its subgraphs' results */
    int output_count;
    int *outputs;
    bool *wanted;          /* by output: whether anything reads it */
    struct Body *bodies;   /* one for each of the node's subgraphs */
    HeldList drops;        /* what is dead afterwards */
    const struct Fan *fan; /* that starts here, or NULL; see columns.h */
    bool extends;          /* an output of the segment may be an operand and more */
    bool only_appends;     /* and it is one concat that nothing else in its loop reads */
} Action;

typedef struct Body {
    int *parameters; /* NOT_HELD for one that is not read */
    LIST(Action) actions;
    Operands results;
    HeldList drops; /* what is dead once the results are taken */
} Body;

typedef struct HeldConstant {
    int held;
    Tensor tensor;
} HeldConstant;

typedef struct Procedure {
    Body main; /* its parameters are the call's feeds, and its results the fetches */
    LIST(HeldConstant) constants;
    int held_count, segment_count, wave_count;
    int most_operands; /* and outputs, of a segment or an operator */
    bool extends;      /* a segment does */
} Procedure;

typedef enum CutRule {
    CUT_TO_RUN,
    /* For code that cannot plan again: no branch on data becomes a guard, and no count cuts the call. */
    CUT_TO_COMPILE,
} CutRule;

/* Leaves `*procedure` NULL for a call that one plan can run. False on failure. */
bool cut_call(Context *cx, const Selection *selection, CutRule rule, const Procedure **procedure);

#endif
