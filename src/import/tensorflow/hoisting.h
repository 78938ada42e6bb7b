/* A recurrent layer multiplies each step of its input by one matrix, in a loop. A shortcut multiplies all
 * steps before the loop, where they make one large product. */
#ifndef FUSEL_IMPORT_TENSORFLOW_HOISTING_H
#define FUSEL_IMPORT_TENSORFLOW_HOISTING_H

#include "import/model.h"

/* [steps, m, k] times [k, n]. */
#define OP_PRODUCT_OF_STEPS "product of steps"

/* For a plain MatMul of a sorted model. False on failure. */
bool tf_hoist_product(Model *model, ModelNode *product);

#endif
