/* For tests of the cuda engine, on a real GPU or on the stand-in for one. */
#ifndef FUSEL_TESTS_GPU_CASE_H
#define FUSEL_TESTS_GPU_CASE_H

#include "engines/cuda/stand_in/stand_in.h"
#include "support/graph_case.h"

bool has_gpu(void);
/* NULL on a real GPU, or on none. */
StandIn *gpu_stand_in(void);

/* A copy on GPU 0 that lasts as long as `cx`. */
void *copy_to_gpu(Context *cx, const void *data, size_t bytes);
void copy_from_gpu(void *to, const void *from, size_t bytes);

/* Runs a prepared case on copies of `slots`, which have these sizes, and copies them back. */
bool case_run_on_gpu(GraphCase *test, const Engine *engine, const Executable *executable, void **slots,
                     const size_t *bytes);

#endif
