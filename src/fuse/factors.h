/* Where the elements of a product's operand come from, followed through views and elementwise nodes. */
#ifndef FUSEL_FUSE_FACTORS_H
#define FUSEL_FUSE_FACTORS_H

#include "fuse/kernel.h"

/* The view counts the elements of the node. Its shape is that of the product's input, unless one is given. */
typedef struct Factor {
    const Node *node;
    View view;
} Factor;

Factor factor_of(const Node *node);
/* The same elements, under as many views as compose. */
Factor factor_through_views(Factor factor, const Shape *shape);
/* An operand of the factor's elementwise node. */
Factor factor_operand(const Factor *factor, const Shape *shape, int input);
/* The float16 or bfloat16 that a float32 operand widens, or else the operand itself. */
Factor factor_of_halves(const Node *operand);

#endif
