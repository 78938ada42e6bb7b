/* Simulated Ascend chips. They run the scheduled Program itself, core by core, under the chip's rules for
 * its buffer. This is a model for checking plans: it says nothing of speed, or of real hardware. */
#ifndef FUSEL_ENGINES_SIM_H
#define FUSEL_ENGINES_SIM_H

#include "engines/engine.h"

extern const Engine sim_ascend950_engine, sim_ascend_a2_engine;

/* A `run` that, like the chip, reads whatever is there when nothing was written. For showing what the
 * checks prevent. */
bool sim_run_trusting(const Executable *executable, Run *run);

#endif
