/* How a generated kernel is called, and the routines that it calls in turn. They move data and reduce short
 * rows in the same way for every kernel, so they are built beforehand, and cost a kernel's build no time. */
#ifndef FUSEL_CODEGEN_C_ROUTINES_H
#define FUSEL_CODEGEN_C_ROUTINES_H

#include <stdbool.h>
#include <stdint.h>

/* Strides are in elements. */
typedef struct CopyAxis {
    int64_t extent, to_stride, from_stride;
} CopyAxis;

typedef struct Routines {
    /* Copies elements of `size` bytes, past the cache if `stream`. Returns `to`. */
    void *(*copy)(void *to, const void *from, int size, const CopyAxis *axes, int rank, bool stream);
    /* Asks for what the same copy would read `distance` bytes further on, if that is a plane of short runs.
     */
    void (*prefetch)(const void *from, int64_t distance, int size, const CopyAxis *axes, int rank);
    /* Moves part of a vector. */
    void (*copy_part)(void *to, const void *from, int64_t bytes, bool stream);
    /* These combine into `to` the totals of a plane whose rows lie `stride` floats apart. `how` is a Combine.
     * The second does so for each of `planes`; if `fresh`, `to` holds only the identity so far. */
    void (*total_rows)(int how, float *to, const float *from, int64_t stride, int64_t rows, int64_t columns);
    void (*total_columns)(int how, float *to, const float *from, int64_t stride, int64_t rows,
                          int64_t columns, const CopyAxis *planes, bool fresh);
    /* Adds a sum's recent terms to its total, and clears them. Both have room for a whole last vector. */
    void (*settle_FLOAT32)(float *total, float *recent, int64_t count);
    void (*settle_FLOAT64)(double *total, double *recent, int64_t count);
} Routines;

/* routine_code.h defines each as `routine_NAME`. */
#define ROUTINE_NAMES(X) \
    X(copy) X(prefetch) X(copy_part) X(total_rows) X(total_columns) X(settle_FLOAT32) X(settle_FLOAT64)

#define MAYBE_UNUSED __attribute__((unused))

/* A kernel runs tasks [first_task, end_task), and returns the lowest index of a step that faulted. */
#define KERNEL_PARAMETERS                                                                  \
    void *const *pointers, MAYBE_UNUSED const int64_t *launch, MAYBE_UNUSED char *scratch, \
        int64_t first_task, int64_t end_task, MAYBE_UNUSED const Routines *routines
#define NO_STEP INT32_MAX

typedef int KernelFunction(KERNEL_PARAMETERS);

enum { LINE_BYTES = 64 }; /* of the cache */

#endif
