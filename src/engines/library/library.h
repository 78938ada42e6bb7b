/* Library calls on the host: matmul, convolution, scan, sort and scatter. All host engines share them. */
#ifndef FUSEL_ENGINES_LIBRARY_H
#define FUSEL_ENGINES_LIBRARY_H

#include "engines/engine.h"

typedef struct PreparedCall PreparedCall;

/* Raises `*scratch_bytes` to what each thread needs for this call. NULL on failure. */
PreparedCall *library_prepare(Context *cx, const LibraryCall *call, WeightCache *weights,
                              int64_t *scratch_bytes);
/* Thread i has its scratch at `run->scratch + i * scratch_stride`. */
void library_run(const PreparedCall *prepared, const Run *run, int64_t scratch_stride);

#endif
