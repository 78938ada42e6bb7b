/* A stand-in for NVIDIA's driver, NVRTC, cuBLAS and cuDNN, which the engine finds through LD_LIBRARY_PATH. It
 * builds the emitted source for the host and runs it there, and ends the process on what a GPU would not
 * forgive:
 *
 *   - the host cannot read through a device address, nor a kernel through a host's, and an overrun faults;
 *   - a pack must be aligned, a launch within its limits, and a context current;
 *   - a stream's work is done only when someone waits for it, and in turns with that of other streams;
 *   - a barrier or a shuffle needs all of its threads, and warps run as far apart as the barriers allow;
 *   - during a capture nothing may wait for its stream or the device, nor allocate but in the relaxed mode.
 *
 * After a trap every wait fails. NVRTC builds only if its builtins are loaded, and only release 12 builds for
 * compute capability 7.0. STAND_IN_CAPABILITY is that of the GPUs, 90 by default.
 *
 * These are its controls, which a test gets as the symbol `stand_in` of libcuda.so.1. */
#ifndef FUSEL_TESTS_CUDA_STAND_IN_H
#define FUSEL_TESTS_CUDA_STAND_IN_H

#include <stdbool.h>
#include <stdint.h>

enum { STAND_IN_GPUS = 2 };

typedef struct StandIn {
    int64_t waits, allocations, copies, launches, builds; /* so far, as are the next two lines */
    int64_t graph_launches, node_changes;
    int64_t gemms, half_gemms, convolutions;
    int64_t graphs_held, bytes_held, byte_limit; /* a limit of 0 is none */
    void *last_stream;
    void *capturing;      /* the stream whose work is recorded and not queued, or NULL */
    void (*replay)(void); /* queues what has been recorded */
} StandIn;

#endif
