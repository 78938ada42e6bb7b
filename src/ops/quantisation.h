/* Composites for quantised tensors, in which a number is (code - zero) * scale. They follow composites.h. */
#ifndef FUSEL_OPS_QUANTISATION_H
#define FUSEL_OPS_QUANTISATION_H

#include "ops/composites.h"

/* Both broadcast against the tensor. */
typedef struct Quantisation {
    Node *scale;
    Node *zero; /* optional */
} Quantisation;

/* codes - zero, as int32; or as float32 if they are floats. A product of two of these has exact sums. */
Node *op_centre(Graph *graph, Node *codes, Node *zero);
/* As float32. */
Node *op_dequantise(Graph *graph, Node *codes, Quantisation by);
/* The codes for numbers that have been divided by their scale. Integers are rounded to even, and saturate. */
Node *op_encode(Graph *graph, Node *x, Node *zero, DType dtype, bool saturate);
Node *op_quantise(Graph *graph, Node *x, Quantisation by, DType dtype);
/* To uint8, with the one scale and zero that span all of x and 0. */
Node *op_quantise_by_range(Graph *graph, Node *x, Quantisation *by);

/* A value for each block along the axis, as one for each of `extent` elements. The last block may be short.
 */
Node *op_repeat_blocks(Graph *graph, Node *values, int axis, int64_t block, int64_t extent);
/* The fields of each uint8, the lowest first, as int32 along a new last axis. */
Node *op_split_bytes(Graph *graph, Node *bytes, int bits);
/* Elements of 2 or 4 bits from the bytes that hold them so. */
Node *op_unpack(Graph *graph, Node *bytes, DType dtype, const Shape *shape);
/* The bytes of a tensor that op_unpack made, if its rows are whole bytes; else NULL. */
Node *op_packed_rows(Graph *graph, Node *x);
/* x to the nearest of 255 steps, which span the largest magnitude in each block of the last axis. */
Node *op_round_blocks(Graph *graph, Node *x, int64_t block);

/* A cast, in which with `saturate` an 8-bit float takes its nearest finite value for what is too large. A
 * float that a tiny integer cannot hold becomes 0. */
Node *op_cast_within(Graph *graph, Node *x, DType dtype, bool saturate);

typedef enum PowerRounding { POWER_UP, POWER_DOWN, POWER_NEAREST } PowerRounding;

/* The magnitude as a float8_e8m0fnu. What is out of its range saturates, or becomes NaN. */
Node *op_power_of_two(Graph *graph, Node *x, PowerRounding rounding, bool saturate);

#endif
