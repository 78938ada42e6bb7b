/* The form in which a weight is held. It is the same for every instruction set. */
#ifndef FUSEL_KERNELS_PRODUCTS_PACKING_H
#define FUSEL_KERNELS_PRODUCTS_PACKING_H

#include "fuse/product.h"

/* Packs some columns of one matrix of `b`, whose elements have `size` bytes. The first starts a panel. */
void product_pack(const Product *product, int size, const char *b, int64_t column, int64_t columns,
                  char *packed);
void product_unpack(const Product *product, int size, const char *packed, char *b);

#endif
