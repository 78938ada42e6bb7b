/* Copies of constants on a device. Plans that read the same weight share one, which goes with the last. */
#ifndef FUSEL_ENGINES_CUDA_CONSTANTS_H
#define FUSEL_ENGINES_CUDA_CONSTANTS_H

#include "fuse/kernel.h"

/* The copy is held until `cx` is released, and the buffer's data must last as long. NULL on failure. */
char *constant_on_device(Context *cx, const Buffer *buffer, int device);

#endif
