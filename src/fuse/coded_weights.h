/* The format of a weight that is held as codes in blocks. */
#ifndef FUSEL_FUSE_CODED_WEIGHTS_H
#define FUSEL_FUSE_CODED_WEIGHTS_H

#include "fuse/factors.h"

/* Like product_find_factors, if the product is a matmul by such a weight. */
bool find_coded_weight(const Node *node, Factor *factors, Product *product);

#endif
