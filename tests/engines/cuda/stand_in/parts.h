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
CUBLAS_FUNCTIONS(AS_PROTOTYPE)
EXPORTED extern StandIn stand_in;

#define REQUIRE(condition, rule) \
    ((condition) ? (void)0 : (fprintf(stderr, "the CUDA stand-in: %s\n", rule), abort()))

/* queue.c: all streams share one queue. The lock is held while work is done. */

void lock(void);
void unlock(void);
/* Copies the arguments. */
void queue_work(void *stream, void (*run)(const void *arguments), const void *arguments, size_t bytes);
void wait_for_work(void);

/* driver.c */

/* There must be one. */
int current_device(void);

/* memory.c */

bool is_device_address(DeviceAddress address);
bool is_mapped(const void *memory);
/* Where the host has these bytes of the device's memory. */
void *behind(DeviceAddress address, size_t bytes, int device);

/* threads.c */

extern Block block;
void run_grid(const HostKernel *kernel, unsigned blocks, int thread_count, void *const *pointers,
              const int64_t *numbers);

/* nvrtc.c: a built image is its size, and then a shared library. */
typedef struct Image {
    size_t bytes;
    char library[];
} Image;

#endif
