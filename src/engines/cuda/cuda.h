/* The engine for NVIDIA GPUs. Preparing only writes the kernels' text, and needs no GPU; the first run on a
 * device builds them and copies the constants there. A run queues its work and does not wait for it. */
#ifndef FUSEL_ENGINES_CUDA_CUDA_H
#define FUSEL_ENGINES_CUDA_CUDA_H

#include "engines/engine.h"

extern const Engine cuda_engine;
extern const Device cuda_device;

#endif
