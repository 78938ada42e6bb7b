/* A Program as a function in HIVM, the dialect of MLIR that Huawei's kernel compiler reads.
 *
 * Every size is in the text. Tiles, layouts and the split over cores are the Program's; that compiler gives
 * the buffers their addresses, doubles them, and synchronises the pipes. */
#ifndef FUSEL_CODEGEN_ASCEND_HIVM_H
#define FUSEL_CODEGEN_ASCEND_HIVM_H

#include "schedule/schedule.h"
#include "targets/ascend/operations.h"

/* What a file has before its functions. */
#define HIVM_ALIASES "#gm = #hivm.address_space<gm>\n#ub = #hivm.address_space<ub>\n"

/* It runs on `tiling.cores` cores. Its parameters are, in this order: */
typedef struct HivmFunction {
    const char *text;
    LIST(const Buffer *) buffers; /* the start of each */
    bool faults;                  /* if so, an int32 that becomes 1 + the index of a step that faults */
    LIST(int) positions;          /* the value of each, as an int64 */
} HivmFunction;

/* As the compiler's --target takes it. */
static inline const char *hivm_chip_name(const Target *target) {
    return is_ascend950(target) ? "Ascend950PR_9589" : "Ascend910B2";
}

/* Refuses a library call, which has no such function. */
bool hivm_emit(Context *cx, const Target *target, const Launch *launch, const char *name,
               HivmFunction *function);

#endif
