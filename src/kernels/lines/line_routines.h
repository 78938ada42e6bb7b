/* The scans, sorts and scatters that are built into the library. */
#ifndef FUSEL_KERNELS_LINES_LINE_ROUTINES_H
#define FUSEL_KERNELS_LINES_LINE_ROUTINES_H

#include "kernels/describe.h"

/* NULL for a node that no constructor makes. */
Routine *line_routine(const Node *node);

#endif
