/* Constant matrices, packed once for all the plans of a model. */
#ifndef FUSEL_ENGINES_LIBRARY_WEIGHT_CACHE_H
#define FUSEL_ENGINES_LIBRARY_WEIGHT_CACHE_H

#include "engines/engine.h"
#include "kernels/products/product_routines.h"

/* Where it pays, makes `product` read a packed copy of its `b`, and sets `*packed` to that; otherwise leaves
 * both alone. False, with the error set, when memory runs out. */
bool weight_cache_pack(WeightCache *cache, const ProductRoutines *routines, const Operand *b,
                       Product *product, const void **packed, Error *error);

#endif
