/* Hands out ranges of one block of memory and takes them back, to plan its reuse. */
#ifndef FUSEL_SCHEDULE_SPACE_H
#define FUSEL_SCHEDULE_SPACE_H

#include <stdint.h>

/* Beyond this many, the smallest hole is forgotten, so that each call takes bounded time. */
enum { MAX_HOLES = 48 };

/* Starts zeroed. */
typedef struct Space {
    int64_t size; /* the most that has been needed */
    int hole_count;
    struct Hole {
        int64_t start, size;
    } holes[MAX_HOLES];
} Space;

int64_t space_take(Space *space, int64_t size);
void space_return(Space *space, int64_t start, int64_t size);

#endif
