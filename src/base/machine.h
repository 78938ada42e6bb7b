/* How much of the machine this process may use. */
#ifndef FUSEL_BASE_MACHINE_H
#define FUSEL_BASE_MACHINE_H

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

/* INT64_MAX where there is no limit. */
typedef struct CgroupLimits {
    int64_t processors, bytes;
} CgroupLimits;

/* The tightest limits, of either version, from the process's own groups up. /proc and /sys are looked for
 * under `root`, which is "" outside tests. */
CgroupLimits cgroup_limits(const char *root);
/* The processors that the process was given, even if the calling thread has since been bound to one. */
bool machine_affinity(cpu_set_t *processors);
/* In bytes. The system may promise more, and then end the process when it is touched. */
int64_t machine_memory(void);

#endif
