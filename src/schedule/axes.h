/* Puts a nest's axes in the order that walks memory best, and makes them as few as it can. */
#ifndef FUSEL_SCHEDULE_AXES_H
#define FUSEL_SCHEDULE_AXES_H

#include "fuse/kernel.h"

/* Also drops the axes that no step spans. */
void order_axes(Nest *nest);
/* With `keep_rows`, no axis crosses the start of any value's tail. */
void merge_axes(Nest *nest, bool keep_rows);
/* The axes that a concat joins. */
AxisSet joined_axes(const Nest *nest);

#endif
