/* A model's options. */
#ifndef FUSEL_RUNTIME_OPTIONS_H
#define FUSEL_RUNTIME_OPTIONS_H

#include "engines/engine.h"

struct fusel_options {
    const Engine *engine;
    Threads threads;
    PassSet disabled;
    int64_t memory_limit;
    char signature[256]; /* "" for the default */
    bool maps_weights;
    bool rounds_products;          /* to bfloat16 */
    const volatile int *interrupt; /* of loading */
};

fusel_options options_default(void);

/* Those of one run, whose host may ask for another number. */
static inline Threads run_threads(const fusel_options *options, const fusel_host *host) {
    Threads threads = options->threads;
    if (host->threads > 0) threads.count = host->threads < MAX_THREADS ? host->threads : MAX_THREADS;
    return threads;
}

#endif
