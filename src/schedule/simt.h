/* Slice assignment as a SIMT kernel: no tiles, each thread moving its own elements. */
#ifndef FUSEL_SCHEDULE_SIMT_H
#define FUSEL_SCHEDULE_SIMT_H

#include "schedule/program.h"

/* The tiling for a nest whose last step stores the slice. A task is one element. */
Tiling simt_tiling(const Nest *nest, const Target *target);

#endif
