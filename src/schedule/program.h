/* A Program is one phase of a kernel, ready to run: a loop nest cut into tiles, with a layout for each
 * value of a tile. Its body is the steps, spans, layouts and `swept`; every number is a parameter of its
 * launch. */
#ifndef FUSEL_SCHEDULE_PROGRAM_H
#define FUSEL_SCHEDULE_PROGRAM_H

#include "schedule/target.h"

typedef enum Layout {
    LAYOUT_COMPACT,       /* rows follow each other with no gap */
    LAYOUT_ALIGNED,       /* every row starts on the target's boundary */
    LAYOUT_FIXED_COMPACT, /* compact, and propagation may not change it */
} Layout;

/* Where a step's value for one tile lies in the core's buffer. A store has only repeats. */
typedef struct TileValue {
    Layout layout;
    int64_t repeats[MAX_AXES]; /* its extents in a full tile; one at an edge uses fewer of the same places */
    int64_t strides[MAX_AXES]; /* in elements; 0 on an inactive axis */
    int64_t place, bytes;      /* no room is taken by a broadcast that its readers fold in */
    const char *reason;        /* why a pad is here */
} TileValue;

/* A SIMT kernel has a source, perhaps broadcasts, and a store. Its cores share the elements out evenly in
 * runs of `unit`, and a core's threads take its elements in turn. */
typedef struct Simt {
    int threads; /* in each core; 0 in a kernel that works on tiles */
    bool by_rows;
    int64_t unit;
    int64_t cache_bytes; /* of the buffer, kept for the data cache */
} Simt;

/* How the loop nest is cut up.
 *
 * A task is a run of tiles on one core, and tasks are independent. With nothing swept, a task is one tile,
 * in row-major order. Otherwise task `t` is chunk `t % chunk_count` of position `t / chunk_count` on the
 * other axes, and takes up to `chunk_tiles` tiles, in row-major order of the swept axes. */
typedef struct Tiling {
    int64_t tile[MAX_AXES];  /* the extents of a full tile; an axis that a concat joins is never cut */
    int64_t tiles[MAX_AXES]; /* how many lie along each axis */
    int64_t swept_tiles, chunk_tiles, chunk_count;
    int64_t task_count;
    int cores; /* that are worth using. Core c of n takes tasks [c, c + 1) * task_count / n */
    Simt simt;
} Tiling;

/* Axes go from the outermost to the innermost. Every store spans each axis that is cut, or reduces over it.
 *
 * A reduction over an axis in `swept` accumulates: a task combines its tiles' results in their order, and
 * only stores read it. Such a store happens once, when the task ends, `chunk * index_stride` elements
 * further on; a later Program combines the chunks. Every other step runs once for each tile. */
typedef struct Program {
    Nest nest;
    AxisSet swept;
    TileValue *values; /* by step index */
    int64_t buffer_bytes;
    Tiling tiling;
} Program;

static inline bool step_accumulates(const Program *program, const Step *step) {
    return step->kind == STEP_REDUCE && (step->axes & program->swept);
}

/* One tile: where it starts and how far it reaches on each axis. */
typedef struct Tile {
    int64_t start[MAX_AXES], extents[MAX_AXES];
} Tile;

/* Those with more than one tile. */
AxisSet program_cut_axes(const Program *program);
/* In tiles. */
int64_t program_task_length(const Program *program, int64_t task);
/* Of a full task. */
int64_t program_task_elements(const Program *program);
/* Tile number `index` of a task. */
void program_tile(const Program *program, int64_t task, int64_t index, Tile *tile);
/* The step's extent within a tile. */
static inline int64_t step_tile_extent(const Step *step, const Tile *tile, int axis) {
    return step->extents[axis] < tile->extents[axis] ? step->extents[axis] : tile->extents[axis];
}

#endif
