/* A stand-in for NVIDIA's driver, NVRTC and cuBLAS, which the engine finds through LD_LIBRARY_PATH. It builds
 * the emitted source for the host and runs it there, and ends the process on what a GPU would not forgive:
 *
 *   - the host cannot read through a device address, nor a kernel through a host's, and an overrun faults;
 *   - a pack must be aligned, a launch within its limits, and a context current;
 *   - work is done only when someone waits for it;
 *   - a barrier or a shuffle needs all of its threads, and warps run as far apart as the barriers allow;
 *   - nothing may wait or allocate during a capture.
 *
 * These are its controls, which a test gets as the symbol `stand_in` of libcuda.so.1. */
#ifndef FUSEL_TESTS_CUDA_STAND_IN_H
#define FUSEL_TESTS_CUDA_STAND_IN_H

#include <stdbool.h>
#include <stdint.h>

enum { STAND_IN_GPUS = 2 };

typedef struct StandIn {
    int64_t waits, allocations, copies, launches, gemms, builds; /* so far */
    int64_t bytes_held, byte_limit;                              /* a limit of 0 is none */
    void *last_stream;
    bool capturing;       /* then work is recorded and not queued */
    void (*replay)(void); /* queues what has been recorded */
} StandIn;

#endif
