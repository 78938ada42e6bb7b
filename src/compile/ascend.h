/* The files that take a plan to an Ascend chip. */
#ifndef FUSEL_COMPILE_ASCEND_H
#define FUSEL_COMPILE_ASCEND_H

#include "compile/module.h"
#include "runtime/call.h"

#define SAMPLES_FOLDER "samples"

typedef LIST(OutputFile) OutputFiles;

/* Lists the kernels, the host program, its Makefile, the constants and the samples. Each of the module's
 * parameters that is given has its data, or NULL to have some made up. */
bool list_ascend_files(Module *module, const Plan *plan, OutputFiles *files);
/* Refuses a folder that has a Makefile of somebody else's. */
bool spare_makefile(Context *cx, const char *folder);

/* samples.c: fills in the data of the parameters, and gives what each written one holds after a run. */
const void **make_samples(Module *module, const Plan *plan);

#endif
