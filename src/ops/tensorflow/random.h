/* Random operators. The stateless ones give TensorFlow's bits. */
#ifndef FUSEL_OPS_TENSORFLOW_RANDOM_H
#define FUSEL_OPS_TENSORFLOW_RANDOM_H

#include "ops/operator.h"

/* A variant is what is drawn, plus from what: a seed, a key and a counter, or the node's own stream. */
enum { DRAW_UNIFORM, DRAW_NORMAL, DRAW_TRUNCATED, DRAW_BOUNDED, DRAW_BITS, DRAW_KINDS };
enum { FROM_SEED = 0, FROM_KEY = DRAW_KINDS, FROM_STREAM = 2 * DRAW_KINDS };

Lower tf_draw, tf_key_and_counter, tf_random_algorithm, tf_read_and_skip;
Check tf_check_draw, tf_check_key_and_counter, tf_check_bitcast;
HostRun tf_bitcast;
extern const Prelude tf_stream;

#endif
