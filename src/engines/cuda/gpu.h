/* GPUs and their memory. A device is named by its ordinal, and used through its primary context, which is the
 * one that CUDA's runtime library and PyTorch use. */
#ifndef FUSEL_ENGINES_CUDA_GPU_H
#define FUSEL_ENGINES_CUDA_GPU_H

#include "base/error.h"

enum { MAX_GPUS = 64, GPU_ALIGNMENT = 256 };

/* The thread's current device, or else the first. Without a driver or a GPU, the error says so. */
bool gpu_default(int *device, Error *error);
/* Whether every GPU can run the largest cluster of blocks. True if there is none. */
bool gpus_have_clusters(void);

/* These work on any thread. */

/* NULL on failure. */
void *gpu_allocate(int device, int64_t bytes, Error *error);
/* Waits for the work that uses it. Accepts NULL. */
void gpu_free(int device, void *memory);
void gpu_free_report(int device, void *memory);
/* Copies from the host to memory that no work uses yet. It waits for nothing else, and so upsets no capture.
 */
bool gpu_upload(int device, void *to, const void *from, int64_t bytes, Error *error);
/* Waits for all of the device's work, copies, and waits again. Either end may be host memory. */
bool gpu_copy_now(int device, void *to, const void *from, int64_t bytes, Error *error);

/* The rest work on the device that the thread has entered. Entries nest. */

/* It fails, naming the node, once a fault has ended the device's work. */
bool gpu_enter(int device, Error *error);
void gpu_leave(void);
/* 90 for compute capability 9.0. */
int gpu_architecture(int device);

/* Whether the stream's work goes into a graph. */
bool gpu_is_capturing(void *stream);
bool gpu_queue_copy(void *stream, void *to, const void *from, int64_t bytes, Error *error);
/* Unlike a copy's source, the word is part of the command, so it can be captured in a graph. */
bool gpu_queue_fill(void *stream, void *to, uint32_t word, int64_t count, Error *error);
bool gpu_wait(void *stream, Error *error);

/* A word of host memory, at 0, that every device can write at the same address. NULL on failure. */
uint64_t *gpu_allocate_report(Error *error);

/* Where a kernel leaves its fault's code before it ends all of the device's work. */
void *gpu_fatal_report(int device);

/* Whether a call of the driver succeeded. If not, the error says that it could not do `what`. */
bool gpu_check(int status, const char *what, Error *error);

#endif
