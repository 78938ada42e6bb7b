/* Shows names and tensors on the standard output. */
#ifndef FUSEL_CLI_PRINT_H
#define FUSEL_CLI_PRINT_H

#include "base/shape.h"

/* With its control characters masked, since it comes from a model. */
void print_name(const char *name);
/* "name: float32 [4,?]" and a newline. */
void print_type(const char *name, const Tensor *tensor);
/* In nested brackets, with the middle of a large tensor left out. */
void print_values(const Tensor *tensor);

#endif
