/* The form in which a weight is held. It is the same for every instruction set. */
#ifndef FUSEL_KERNELS_PRODUCTS_PACKING_H
#define FUSEL_KERNELS_PRODUCTS_PACKING_H

#include "fuse/product.h"

/* Packs one matrix of `b`, whose elements have `size` bytes. */
void product_pack(const Product *product, int size, const char *b, char *packed);
void product_unpack(const Product *product, int size, const char *packed, char *b);

#endif
