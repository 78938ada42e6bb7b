/* What a kernel's fault code means. A report can arrive after its plan is gone, so a code stands by itself:
 * its high half is a place in the order of running, and its low half names a message that the process keeps.
 */
#ifndef FUSEL_ENGINES_CUDA_FAULTS_H
#define FUSEL_ENGINES_CUDA_FAULTS_H

#include "fuse/kernel.h"

/* Above the codes of all earlier launches, and no higher than any of this one. Never 0. */
int64_t fault_guard(int launch);
/* `after_update`: a variable may have been written by the time that the step faults. */
bool fault_code(int launch, const Step *step, bool after_update, int64_t *code, Error *error);

/* For a code that a kernel has reported. */
const char *fault_message(uint64_t code);

static inline bool fault_is_after_update(uint64_t code) {
    return code & 1;
}

#endif
