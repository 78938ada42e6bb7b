#include "schedule/space.h"

#include <stddef.h>

typedef struct Hole Hole;

static void remove_hole(Space *space, Hole *hole) {
    *hole = space->holes[--space->hole_count];
}

int64_t space_take(Space *space, int64_t size) {
    Hole *best = NULL, *at_end = NULL;
    for (Hole *hole = space->holes; hole < space->holes + space->hole_count; hole++) {
        if (hole->size >= size && (!best || hole->size < best->size)) best = hole;
        if (hole->start + hole->size == space->size) at_end = hole;
    }
    if (!best) best = at_end;
    int64_t start = best ? best->start : space->size;
    if (start + size > space->size) space->size = start + size;
    if (best && best->size > size)
        *best = (Hole){start + size, best->size - size};
    else if (best)
        remove_hole(space, best);
    return start;
}

void space_return(Space *space, int64_t start, int64_t size) {
    Hole freed = {start, size}, *smallest = space->holes;
    for (int i = space->hole_count - 1; i >= 0; i--) {
        Hole *hole = &space->holes[i];
        if (hole->start + hole->size != start && hole->start != start + size) continue;
        if (hole->start < freed.start) freed.start = hole->start;
        freed.size += hole->size;
        remove_hole(space, hole);
    }
    if (space->hole_count < MAX_HOLES) {
        space->holes[space->hole_count++] = freed;
        return;
    }
    for (Hole *hole = space->holes; hole < space->holes + MAX_HOLES; hole++)
        if (hole->size < smallest->size) smallest = hole;
    if (smallest->size < freed.size) *smallest = freed;
}
