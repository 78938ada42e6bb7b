/* Giving a TensorFlow model's variables and tables their first values. */
#ifndef FUSEL_RUNTIME_RESTORE_H
#define FUSEL_RUNTIME_RESTORE_H

#include "runtime/model.h"

/* Reads the checkpoint, and runs the initialiser. */
bool model_restore(fusel_model *model);

#endif
