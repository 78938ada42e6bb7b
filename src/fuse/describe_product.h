/* A matmul or convolution as a Product, and what its shape says of how it is best cut up. */
#ifndef FUSEL_FUSE_DESCRIBE_PRODUCT_H
#define FUSEL_FUSE_DESCRIBE_PRODUCT_H

#include "fuse/kernel.h"

/* The views are those of the node's two inputs in memory. */
Product product_describe(const Node *node, const View *a, const View *b);
/* The elements of `a` (0) or `b` (1), leaving out what only repeats. */
int64_t product_operand_count(const Product *product, int operand);
/* Of one matrix of `b`, packed. */
int64_t product_packed_elements(const Product *product);
/* What `b` is stored as in a format, for a result of this dtype; and the format of a `b` of narrow floats. */
DType product_format_dtype(int64_t format, DType result);
int product_format_of(DType stored);
/* Among those that only the CPU has. A weight will be packed once. */
void product_choose_method(Product *product, DType dtype, bool b_is_weight);
/* Whether a float32 product is large enough to gain by instructions for bfloat16. */
bool product_suits_bfloat16(const Product *product);

/* Work counts multiplications, and other costs as so many of those. A core does some 50 in a nanosecond. */
enum { TERMS_IN_A_NANOSECOND = 50 };
/* The work of some rows and columns, within one matrix or over several. */
double product_work(const Product *product, int64_t rows, int64_t columns);

/* Tasks are cut down until there are enough for many cores, or they are too small to be worth sharing. */
enum { ENOUGH_PRODUCT_TASKS = 64, SMALL_PRODUCT_WORK = 3 << 19 };

/* A mask of so many elements is computed again for each head of an attention, rather than held in memory. */
enum { HUGE_ELEMENTS = 4 << 20 };

/* That a tile needs, so that reading `b` takes little of its time. */
int64_t product_least_tile_rows(const Product *product);
/* Whether tiles of whole rows are enough to share out. */
bool product_divides_by_rows(const Product *product);

#endif
