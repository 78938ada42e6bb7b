/* Splits a nest into phases, where one pass over its tiles cannot do. */
#ifndef FUSEL_SCHEDULE_PHASES_H
#define FUSEL_SCHEDULE_PHASES_H

#include "schedule/program.h"

typedef LIST(Nest) Nests;

/* Leaves `phases` empty if the nest, with these axes cut, is a single phase. Otherwise they are new nests
 * that pass values through new buffers of `list`, and are each to be scheduled in turn. */
bool split_phases(Context *cx, const Nest *nest, const Target *target, AxisSet cut, KernelList *list,
                  Nests *phases);

/* Makes the chunks of a program store partial results, and gives the nest that combines those. */
bool split_combine(Context *cx, Program *program, KernelList *list, Nest *combine);

#endif
