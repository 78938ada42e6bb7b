/* The host's work on sequences, shared by ONNX's sequences and TensorFlow's tensor lists and arrays. Each is
 * false, or gives NULL, with the error set on failure. */
#ifndef FUSEL_OPS_HOST_SEQUENCES_H
#define FUSEL_OPS_HOST_SEQUENCES_H

#include "ops/host/hosting.h"

/* Makes an output of the sequence in an input, with `more` items than it has, and ready to be changed. */
Sequence *host_edit_sequence(Hosting *hosting, int output, int input, int64_t more);
/* Replaces an item with a tensor. Refuses one of a dtype or shape that the sequence cannot hold. */
bool host_set_item(Hosting *hosting, Sequence *sequence, int64_t at, const Value *item);
/* An output of the `count` items, joined along an axis that they have, or with `stacks` along a new one. */
bool host_join(Hosting *hosting, int output, const Value *items, int64_t count, int64_t axis, bool stacks);
/* Sets `part` to `count` slices from `start` along the axis. It shares the whole's memory where it can. */
bool host_cut(Hosting *hosting, const Value *whole, int axis, int64_t start, int64_t count, Value *part);
/* An output of one integer or truth value. */
bool host_put_int(Hosting *hosting, int output, DType dtype, int64_t number);

#endif
