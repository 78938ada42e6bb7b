/* Products of quantised operands. */
#ifndef FUSEL_GRAPH_QUANTISED_H
#define FUSEL_GRAPH_QUANTISED_H

#include "graph/graph.h"

/* Whether x, under any views, is int32(codes) or that less a zero, where the codes are int8 or uint8 and the
 * zero is known to be in their range. */
bool is_centred_bytes(const Node *x);
/* Whether it is such a value as a float32, times a scale. */
bool is_dequantised(const Node *x);

/* The codes of such a value, if it rises with them, by one zero and one constant scale; else NULL. The zero
 * is an int32, or NULL. */
Node *graph_rising_codes(Graph *graph, Node *x, Node **zero, Node **scale);

/* The codes that x was dequantised from, if quantising it in this way gives them back; else NULL. */
Node *graph_original_codes(Graph *graph, Node *x, const Node *scale, const Node *zero, DType dtype);

/* x / scale, on the way to quantising x. The scaled sums of an integer product, whose last bit is not the
 * float operator's anyway, are multiplied by the reciprocal of a constant scale. */
Node *graph_count_steps(Graph *graph, Node *x, Node *scale);

/* Whether a convolution has one filter for each channel, and enough of those to fill a vector. */
bool is_plain_depthwise(const Node *convolution);

/* If the node is what op_split_bytes makes of some bytes, those and the bits of a field; else NULL. */
Node *bytes_that_split_into(const Node *fields, int *bits);

/* For the draft of a float32 product of two such, each times a scale that is the same for all the terms of a
 * sum: the product of the integers, which is exact, times the scales. Otherwise the draft as it is. */
Node *graph_finish_product(Graph *graph, Node *draft);

#endif
