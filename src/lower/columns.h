/* A recommender prepares each of its features by a few host operators, in a *column* that no other one
 * touches. A fan is a second order for a run of host operators, in which columns go side by side. */
#ifndef FUSEL_LOWER_COLUMNS_H
#define FUSEL_LOWER_COLUMNS_H

#include "lower/procedure.h"

/* Fewer run in turn, so that each can share its own work among the threads. */
enum { FEWEST_COLUMNS = 4 };

/* Columns that need nothing of each other. Each drops only what no other can see. */
typedef struct Wave {
    LIST(Body) columns;
    HeldList drops;
    int number; /* among the procedure's waves */
} Wave;

/* Its operators have no effect but their results, and what it is given lasts until its end. So if one of them
 * fails, they can all be run again in their own order. */
typedef struct Fan {
    int action_count; /* that it stands for, from the one that points to it */
    LIST(Wave) waves;
    HeldList drops;
} Fan;

/* Sets Action.fan throughout the procedure. */
bool add_fans(Context *cx, Context *scratch, Procedure *procedure);

#endif
