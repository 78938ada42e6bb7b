/* A library call as plain numbers, for the routines of multiply.h and lines.h. */
#ifndef FUSEL_KERNELS_DESCRIBE_H
#define FUSEL_KERNELS_DESCRIBE_H

#include "fuse/kernel.h"
#include "kernels/lines/lines.h"
#include "kernels/products/product.h"

/* Runs tasks [first, end) of a call. Tasks are independent, and write distinct elements. */
typedef void Routine(const void *description, const void *a, const void *b, void *result, void *scratch,
                     int64_t first, int64_t end);

typedef struct CallDescription {
    bool is_product;
    union {
        Product product;
        Lines lines;
    };
    int64_t task_count;
    int64_t scratch_bytes;   /* for each thread */
    double task_nanoseconds; /* a rough guess, to choose the number of threads by */
} CallDescription;

/* It depends on no instruction set. */
CallDescription library_describe(const LibraryCall *call);

#endif
