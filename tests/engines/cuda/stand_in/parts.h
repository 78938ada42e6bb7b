/* What the parts of the stand-in share. */
#ifndef FUSEL_TESTS_CUDA_PARTS_H
#define FUSEL_TESTS_CUDA_PARTS_H

#include <stdio.h>
#include <stdlib.h>

#include "block.h"
#include "engines/cuda/api.h"
#include "stand_in.h"

#define EXPORTED __attribute__((visibility("default")))
#define AS_PROTOTYPE(symbol, ...) EXPORTED int symbol(__VA_ARGS__);
DRIVER_FUNCTIONS(AS_PROTOTYPE)
NVRTC_FUNCTIONS(AS_PROTOTYPE)
NVRTC_LATER_FUNCTIONS(AS_PROTOTYPE)
CUBLAS_FUNCTIONS(AS_PROTOTYPE)
CUDNN_FUNCTIONS(AS_PROTOTYPE)
EXPORTED extern StandIn stand_in;

#define REQUIRE(condition, rule) \
    ((condition) ? (void)0 : (fprintf(stderr, "the CUDA stand-in: %s\n", rule), abort()))

static inline bool is_one_and_zero(const void *alpha, const void *beta, bool wide) {
    return wide ? *(double *)alpha == 1 && *(double *)beta == 0 : *(float *)alpha == 1 && *(float *)beta == 0;
}

/* queue.c: the lock is held while work is done. */

void lock(void);
void unlock(void);
/* Copies the arguments. */
void queue_work(void *stream, void (*run)(const void *arguments), const void *arguments, size_t bytes);
/* That of every stream, as freeing memory does. */
void finish_all_work(void);
/* Before a call that the driver takes for a danger to any capture. */
void check_capture_mode(void);
/* From now on no work is done, and every wait fails. */
void lose_the_context(void);

/* driver.c */

/* There must be one. */
int current_device(void);

enum { MOST_PARAMETER_BYTES = 32764 };

/* A launch, checked and with its own copy of the parameters. */
typedef struct Grid {
    const HostKernel *kernel;
    int device;
    unsigned blocks, threads;
    int64_t parameters[MOST_PARAMETER_BYTES / sizeof(int64_t)]; /* the pointers, and then the numbers */
} Grid;

void grid_set(Grid *grid, const KernelNode *node);
void grid_queue(const Grid *grid, void *stream);

/* memory.c */

bool is_device_address(DeviceAddress address);
bool is_mapped(const void *memory);
/* Where the host has these bytes of the device's memory. */
void *behind(DeviceAddress address, size_t bytes, int device);

/* threads.c */

extern Block block;
/* False if a thread traps. */
bool run_grid(const HostKernel *kernel, unsigned blocks, int thread_count, void *const *pointers,
              const int64_t *numbers);

/* nvrtc.c: a built image is its size, and then a shared library. */
typedef struct Image {
    size_t bytes;
    char library[];
} Image;

#endif
