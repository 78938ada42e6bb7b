/* Library calls on the host: scan, sort and scatter, and the products of the simulators. */
#ifndef FUSEL_ENGINES_LIBRARY_H
#define FUSEL_ENGINES_LIBRARY_H

#include "engines/engine.h"

typedef struct PreparedCall PreparedCall;

/* Raises `*scratch_bytes` to what each thread needs for this call. NULL on failure. */
PreparedCall *library_prepare(Context *cx, const LibraryCall *call, int64_t *scratch_bytes);
/* Thread i has its scratch at `run->scratch + i * scratch_stride`. */
void library_run(const PreparedCall *prepared, const Run *run, int64_t scratch_stride);

#endif
