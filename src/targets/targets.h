/* The machines that fusel schedules for. */
#ifndef FUSEL_TARGETS_TARGETS_H
#define FUSEL_TARGETS_TARGETS_H

#include "schedule/target.h"

/* On a CPU this many spare bytes follow each value, so that whole vectors can be moved at its end. */
enum { PLACE_SLACK = 128 };

/* For generated C, for the vm, and for each nest whichever of the two runs it faster. */
const Target *target_cpu(void);
const Target *target_vm(void);
const Target *target_cpu_or_vm(void);

const Target *target_cuda(void);
/* For GPUs before compute capability 9.0. */
const Target *target_cuda_without_clusters(void);
const Target *target_ascend950(void);
const Target *target_ascend_a2(void);

#endif
