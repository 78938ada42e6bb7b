/* Finishes loaders on a thread of its own, which is there only while it has work. The process stops it when
 * it exits. If a load fails there, its kernels stay missing. */
#ifndef FUSEL_CODEGEN_CACHE_BACKGROUND_H
#define FUSEL_CODEGEN_CACHE_BACKGROUND_H

#include "codegen/cache/loader.h"

/* Holds a loader with all that it refers to. */
typedef struct LoadJob {
    Context cx;
    Loader *loader;
    Error own_error;
    struct LoadJob *next;
} LoadJob;

/* Until it is handed over, its errors go to `error`. NULL on failure. */
LoadJob *load_job_new(Error *error);
void load_job_free(LoadJob *job);
/* Takes the job over. */
void load_in_background(LoadJob *job);
void wait_for_background_loads(void);

#endif
