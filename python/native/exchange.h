/* Tensors of other frameworks, through DLPack. */
#ifndef FUSEL_PYTHON_EXCHANGE_H
#define FUSEL_PYTHON_EXCHANGE_H

#include <dlpack/dlpack.h>

#include "native.h"

/* False with an exception set if fusel has no such dtype, device or rank. */
bool dlpack_describe(const DLTensor *from, fusel_tensor *tensor);
/* Describes an object with __dlpack__, for a run that is given no stream, and returns what keeps its memory
 * alive. NULL with an exception set. */
PyObject *dlpack_borrow(PyObject *value, fusel_tensor *tensor);
/* NULL with an exception set if the class has none. */
const DLPackExchangeAPI *dlpack_exchange_of(PyObject *tensor_class);

#endif
