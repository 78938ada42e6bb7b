/* One simulated core, with its buffer and the rules for touching it. */
#ifndef FUSEL_ENGINES_SIM_CORE_H
#define FUSEL_ENGINES_SIM_CORE_H

#include "engines/engine.h"

typedef struct Core {
    const Target *target;
    const Program *program;
    const Run *run;
    int number;
    bool trusting; /* see sim_run_trusting */

    char *buffer;
    uint16_t *writers;  /* for each byte of the buffer: 1 + the step that wrote it for this tile, or 0 */
    uint8_t *owners;    /* for each element that the program may store: 1 + the core that did, or 0 */
    int64_t *owners_at; /* by step: where its buffer's elements start in `owners` */
} Core;

/* The size of `owners` for a program. Fills in `owners_at` unless that is NULL. */
int64_t lay_out_owners(const Program *program, int64_t *owners_at);

/* These are false, with the run's error set, on a breach of the chip's rules or a fault. */

/* Checks that the step's value, and each row of an aligned one, starts on the boundary. */
bool core_check_boundary(const Core *core, const Step *step);
/* Element `at` of the operand's value, counted from its place. */
bool core_read(const Core *core, const Step *reader, const Step *operand, int64_t at, Scalar *value);
bool core_write(const Core *core, const Step *step, int64_t at, Scalar value);
/* Element `at` of the step's buffer in memory. */
bool core_load(const Core *core, const Step *step, int64_t at, Scalar *value);
bool core_store(const Core *core, const Step *step, int64_t at, Scalar value);

/* Runs one of the core's tasks through the buffer. */
bool core_run_task(const Core *core, int64_t task);
/* Runs the core's share of a SIMT kernel. */
bool core_run_threads(const Core *core);

#endif
