/* Graphs whose kernels go through the vendor's tools together, and then run on the CPU against the evaluator.
 */
#ifndef FUSEL_TESTS_ASCEND_BATCH_H
#define FUSEL_TESTS_ASCEND_BATCH_H

#include "support/graph_case.h"

typedef struct Trial {
    GraphCase test;
    Target target;
    char name[64];      /* of its file in the batch's folder */
    const char *fault;  /* that the run must report, or NULL */
    bool must_be_wrong; /* the verifier refuses it; all the same, it is written and run */
    bool only_compiled; /* LLVM cannot run it. A batch has only such trials or none, and so too for the above
                         */
} Trial;

/* `tool` is a command for vendor.py. Sets the chip of later trials. */
void batch_start(const char *tool, const Target *target);
/* The caller fills in its graph. It is judged when the batch is full, or finished. */
PRINTF_LIKE(2) Trial *batch_add(PassSet disabled, const char *format, ...);
/* Fails the test if a trial since the last call went amiss. */
void batch_finish(void);

#endif
