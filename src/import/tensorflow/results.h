/* A function's body names an operator's results instead of numbering them, and a result may be a list. */
#ifndef FUSEL_IMPORT_TENSORFLOW_RESULTS_H
#define FUSEL_IMPORT_TENSORFLOW_RESULTS_H

#include "import/tensorflow/schema.h"

/* The number of the first tensor of a named result. */
int tf_result_position(const TfNode *node, Bytes result);
/* How many tensors a node gives, if that depends on the lengths of several lists; else 0. */
int tf_listed_output_count(const TfNode *node);

#endif
