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
    int64_t
        repeats[MAX_AXES]; /* its extents in a full tile; one at an edge uses fewer, at the same strides */
    int64_t strides[MAX_AXES]; /* in elements; 0 on an inactive axis */
    int64_t place, bytes;      /* no bytes if it stays in registers or its tensor, or is a folded broadcast */
    const char *reason;        /* why a pad is here */
    bool streams, prefetched;  /* of a load or store: see traffic.h */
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
 * in row-major order. Otherwise task `t` is chunk `t % chunk_count` of tile `t / chunk_count` on the
 * other axes, and takes up to `chunk_tiles` tiles, in row-major order of the swept axes. */
typedef struct Tiling {
    int64_t tile[MAX_AXES];  /* the extents of a full tile; an axis that a concat joins is never cut */
    int64_t tiles[MAX_AXES]; /* how many lie along each axis */
    int64_t swept_tiles, chunk_tiles, chunk_count;
    int64_t task_count;
    double product_work; /* of a full tile, as describe_product.h counts it; 0 without products */
    int cores;           /* that are worth using. Core c of n takes tasks [c, c + 1) * task_count / n */
    Simt simt;
} Tiling;

typedef enum LoopForm {
    LOOP_ROWS,   /* vectors run along the last axis of the domain */
    LOOP_FLAT,   /* vectors run across the ends of rows, above all of short ones */
    LOOP_PLANES, /* a reduction of short rows of float32 that are there already, a plane at a time */
    LOOP_COPY,   /* nothing is computed */
    LOOP_ALONE,  /* one step that joins no loop, from operands that are there already */
} LoopForm;

/* A value that leaves a loop. */
typedef struct LoopResult {
    const Step *value;
    const Step *taker; /* the store, reduction or concat that takes it; NULL if it is only kept */
    int operand;       /* which of the taker's it is */
} LoopResult;

typedef LIST(const Step *) StepList;

/* One sweep over a tile. */
typedef struct Loop {
    LoopForm form;
    const Step *domain; /* the loop runs over this step's span and extents */
    /* Loads, scalars, broadcasts, and values that an earlier loop kept; but not the indices of a gather that
     * reads runs. */
    StepList inputs;
    StepList computed; /* each after its operands */
    LIST(LoopResult) results;
    int level; /* how many loops must run before it, one after another */
    bool stores;
} Loop;

/* In the order in which they run. Stores come last, so a load always sees the contents from before the nest.
 * The stores of reductions that accumulate are left out. */
typedef LIST(Loop) LoopList;

/* At a live extent of n times `step`, the outermost axis has n times `extent`. It then counts as cut, even if
 * one tile holds it, and the tasks past its end are left out. */
typedef struct LiveScale {
    int64_t step; /* 0 in a Program that is not live */
    int64_t extent;
} LiveScale;

/* Axes go from the outermost to the innermost. Every store spans each axis that is cut, or reduces over it.
 *
 * A reduction over an axis in `swept` accumulates: a task combines its tiles' results in their order, and
 * only stores read it. Such a store happens once, when the task ends, `chunk * index_stride` elements
 * further on; a later Program combines the chunks. Every other step runs once for each tile. */
typedef struct Program {
    Nest nest;
    AxisSet swept;
    TileValue *values; /* by step index */
    LoopList loops;    /* for a target with rules for them */
    const LoopRules *loop_rules;
    int64_t buffer_bytes; /* that the places take */
    bool prefetches;      /* any of its values */
    Tiling tiling;
    LiveScale live;
    /* A product, or NULL. On its depth axis each tile ends at the furthest reach of its rows. */
    const Step *shortener;
} Program;

static inline bool step_accumulates(const Program *program, const Step *step) {
    return step->kind == STEP_REDUCE && (step->axes & program->swept);
}

/* What a chain of broadcasts repeats; any other step itself. */
static inline const Step *step_source(const Step *step) {
    while (step->kind == STEP_BROADCAST) step = step->operands[0];
    return step;
}

/* Whether it differs from tile to tile. If not, an engine may compute it once, before the first. */
static inline bool step_varies(const Program *program, AxisSet cut, const Step *step) {
    return !cut || (step_source(step)->span & cut) || step_accumulates(program, step_source(step));
}

/* One tile: where it starts and how far it reaches on each axis. */
typedef struct Tile {
    int64_t start[MAX_AXES], extents[MAX_AXES];
} Tile;

static inline int64_t program_outer_extent(const Program *program, int64_t live_extent) {
    return program->live.step ? live_extent / program->live.step * program->live.extent
                              : program->nest.extents[0];
}

int64_t program_task_count(const Program *program, int64_t live_extent);
/* Those with more than one tile, or live. */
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
