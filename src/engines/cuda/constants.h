/* Copies of constants on a device. Plans that read the same weight share one, which goes with the last. */
#ifndef FUSEL_ENGINES_CUDA_CONSTANTS_H
#define FUSEL_ENGINES_CUDA_CONSTANTS_H

#include "fuse/kernel.h"

/* The copy is held until `cx` is released. A plan may outlive weights that were replaced, and new ones may
 * take their address, so the serial of the model's weight cache tells them apart. NULL on failure. */
char *constant_on_device(Context *cx, const Buffer *buffer, uint64_t weights_serial, int device);

#endif
