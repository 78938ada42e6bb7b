/* What each Ascend chip can compute, in which dtypes, and by which of its instructions. Any dtype can be
 * moved.
 *
 * An elementwise step has a *recipe*: statements such as "t = exp a; r = add t -1". Each names a register, an
 * operation and its operands, which are registers or numbers. An operation is one of the vector unit, or:
 *
 *   fill N         every element is N
 *   poly X N...    the polynomial in X with these coefficients, from the highest power down
 *   each X...      the step's own primitive, one element at a time on the scalar unit
 *
 * Registers a, b and c are the step's operands. The last statement, and no other, writes the result r. */
#ifndef FUSEL_TARGETS_ASCEND_OPERATIONS_H
#define FUSEL_TARGETS_ASCEND_OPERATIONS_H

#include "schedule/program.h"

/* One bit for each element, as comparisons give and selections take. */
#define MASK_DTYPE FUSEL_NO_DTYPE

/* Of the two chips it alone has SIMT. */
static inline bool is_ascend950(const Target *target) {
    return target->simt_threads > 0;
}

/* NULL if the chip cannot compute this elementwise step. */
const char *step_recipe(const Target *target, const Step *step);
DType register_dtype(const Step *step, char name);

extern const ChipRules ascend_rules;

#endif
