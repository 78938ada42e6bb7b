/* A product's operands as memory holds them. What a format decodes is looked through, so that they stay at
 * their own width. */
#ifndef FUSEL_FUSE_FORMATS_H
#define FUSEL_FUSE_FORMATS_H

#include "fuse/factors.h"

/* Describes the product, and gives the factors that the description names. */
Product product_find_factors(const Node *node, Factor factors[MOST_PRODUCT_OPERANDS]);

#endif
