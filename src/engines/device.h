/* All that the runtime knows of a device: its memory, copies, queues and faults. A machine may have several
 * devices of one kind, which an index tells apart. */
#ifndef FUSEL_ENGINES_DEVICE_H
#define FUSEL_ENGINES_DEVICE_H

#include "base/error.h"

/* Where work waits for its turn on one device, such as a CUDA stream. Starts zeroed. */
typedef struct DeviceQueue {
    int index;    /* of the device */
    void *stream; /* the caller's handle, or NULL for the default queue */
    /* Set by `enter`: */
    uint64_t thread; /* tells apart the queues of a handle that means another one on each thread; else 0 */
    bool recording;  /* the caller records the work, and may replay it at any later time */
    /* Set by `watch_faults`: */
    void *fault_report;
} DeviceQueue;

/* The most that `put` takes, in bytes. */
enum { LARGEST_PUT = 64 };

/* For a device that works beside the host's threads. */
typedef struct QueueOperations {
    int alignment; /* in bytes, of a run's workspace and scratch */
    /* The device for a run that has no tensor on one. If there is none at all, the error says why. */
    bool (*choose)(int *index, Error *error);
    /* Copies from the host to memory that no work uses yet, and waits for nothing else. */
    bool (*upload)(int index, void *to, const void *from, int64_t bytes, Error *error);

    /* Makes the queue's device the thread's own until it leaves. Entries nest. */
    bool (*enter)(DeviceQueue *queue, Error *error);
    void (*leave)(void);
    /* These need the thread to have entered. Either end of a copy may be host memory, which must then last
     * until a wait. A put has taken the host's bytes when it returns, and may round them up to whole words.
     */
    bool (*copy)(const DeviceQueue *queue, void *to, const void *from, int64_t bytes, Error *error);
    bool (*put)(const DeviceQueue *queue, void *to, const void *from, int64_t bytes, Error *error);
    bool (*wait)(const DeviceQueue *queue, Error *error);
    /* Gives the queue a word where kernels report a fault, unless it has one. A fault in a run that is
     * unattended must make every later wait on the device fail, the caller's own too. */
    bool (*watch_faults)(DeviceQueue *queue, Error *error);

    /* Whether a kernel has reported a fault since this was last asked. If so it sets the error, and `changed`
     * if a variable may have been written. */
    bool (*take_fault)(DeviceQueue *queue, bool *changed, Error *error);
    void (*release)(DeviceQueue *queue);
} QueueOperations;

typedef struct Device {
    const char *name; /* in messages, before the index */
    /* NULL on failure. */
    void *(*allocate)(int index, int64_t bytes, Error *error);
    /* Waits for the work that uses it. Accepts NULL. */
    void (*free)(int index, void *memory);
    /* Waits for all of the device's work, and copies. Either end may be host memory. */
    bool (*copy_now)(int index, void *to, const void *from, int64_t bytes, Error *error);
    const QueueOperations *queues; /* NULL for the CPU, whose work is done when an engine's `run` returns */
} Device;

extern const Device cpu_device;

/* NULL for a number that is no kind of device. */
const Device *device_of(fusel_device kind);

#endif
