/* Branches and loops, which all front ends share. import/model.h describes their nodes. */
#ifndef FUSEL_OPS_CONTROL_H
#define FUSEL_OPS_CONTROL_H

#include "ops/operator.h"

/* The variants of a row with OP_BRANCHES. */
typedef enum BranchRule {
    BRANCH_ON_ELEMENT, /* the first if the one element is true, and else the second */
    BRANCH_ON_TENSOR,  /* the same for a scalar; any other tensor is true unless it is empty */
    BRANCH_ON_INDEX,   /* the one that is numbered; the last for a number out of range */
} BranchRule;

/* The variants of a row with OP_LOOPS. */
enum { LOOP_OVER_ROWS, LOOP_OVER_SEQUENCES };

#define BRANCH_ROW(text, rule) \
    { text, 1, ANY_NUMBER, .check = check_branch, .variant = (rule), .flags = OP_BRANCHES | OP_OPTIONAL_LIST }
#define LOOP_ROW(text, over) \
    { text, 0, ANY_NUMBER, .check = check_loop, .variant = (over), .flags = OP_LOOPS | OP_OPTIONAL_LIST }

Check check_branch, check_loop;

/* The selector needs data only if it has one element. */
bool choose_branch(const ModelNode *node, const Tensor *selector, int *which, Error *error);
/* As declared, or else as inferred. */
PartialType subgraph_result_type(const Subgraph *subgraph, int result);

/* An operator that is a loop over the first axis of some tensors, such as a recurrent layer. At load its node
 * becomes four, which all have its attributes:
 *
 *   before   has the node's inputs. It gives the first states, and then the tensors to go through.
 *   a loop   whose body is
 *   round    has the node's inputs, and from max_inputs on the states and a row of each of those tensors. It
 *            gives the next states, and then the rows to stack.
 *   itself   has its inputs, and from max_inputs on the last states and the stacks. Its own `lower` makes its
 *            outputs of them.
 *
 * With no rounds, a stack has no rows like the first state. `before` must read every attribute and optional
 * input. Weights stay constants in all of them. */
typedef struct Recurrence {
    Lower *before, *round;
    int carried_count, sliced_count, stacked_count;
    unsigned round_inputs;       /* bit i: `round` gets input i. Leave out those whose size varies */
    bool last_stack_is_optional; /* it is left out unless the node has all of its outputs */
} Recurrence;

/* Those that importers make for themselves, and users never name. */
extern const OperatorTable inner_operators;
extern const Operator parameter_operator;

#endif
