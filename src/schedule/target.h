/* A target is what the scheduler needs to know of a machine. */
#ifndef FUSEL_SCHEDULE_TARGET_H
#define FUSEL_SCHEDULE_TARGET_H

#include "fuse/fuse.h"

typedef struct Target Target;
struct Program;

/* For a machine that the usual tiles do not suit. */
typedef struct Tiler {
    AxisSet (*choose_tile)(const Nest *nest, const Target *target, int64_t tile[MAX_AXES]); /* see tiling.h */
    int64_t (*tiles_in_chunk)(int64_t all_tiles, const Target *target);                     /* at least 2 */
} Tiler;

/* For a machine that computes several steps in one loop over a tile, in registers. See loops.h. */
typedef struct LoopRules {
    bool (*joins_loop)(const Step *step);   /* any other elementwise step, gather or iota runs alone */
    int64_t (*short_row)(const Nest *nest); /* rows of fewer elements are short; NULL if none is */
    int slack;                              /* in bytes, that a loop may touch past the end of a value */
} LoopRules;

/* For a chip that lacks some operations, and needs more of its buffer than a tile's values take. */
typedef struct ChipRules {
    bool (*admits)(const Target *target, const Step *step, Error *error);
    int64_t (*reserved_bytes)(const struct Program *program, const Target *target);
} ChipRules;

struct Target {
    const char *name;
    FusionLimits fusion;

    int boundary;           /* in bytes: tile values, and the rows of aligned ones, start on a multiple */
    bool aligns_broadcasts; /* a broadcast is materialised, aligned; otherwise its reader folds it in */
    unsigned pad_dtypes;    /* bit i: a pad can move dtype i */

    int64_t cache_bytes;   /* a Program that moves more than this prefetches, and streams its large results */
    bool buffer_is_cache;  /* so a tile that outgrows it is slow, not wrong */
    int64_t buffer_bytes;  /* that a core has for the values of one tile */
    int64_t tile_elements; /* the usual size of a tile's largest value */
    int most_growth;       /* the factor by which it may be larger, where most steps are small */
    int64_t row_elements;  /* the size to which a tile may grow, so that a reduction stays inside it */
    int64_t chunk_tiles;   /* the most tiles that one accumulator takes in, which bounds its rounding error */
    bool repeats_cheap_steps;    /* in every tile, since a phase to materialise them would cost more */
    const LoopRules *loop_rules; /* NULL where each step sweeps the tile by itself */
    const ChipRules *chip_rules; /* or NULL */
    const Tiler *tiler;          /* or NULL */
    /* For an engine with two ways to run a nest, or NULL: the target that this one is scheduled for. */
    const Target *(*target_for)(const Nest *nest);
    /* For a machine that holds a whole tile in registers, or NULL. Its buffer is shared memory, and this
     * gives the bytes of it that each step needs while it runs. */
    void (*shared_bytes)(const struct Program *program, const Target *target, int64_t *by_step);

    int cores;             /* 0: as many as the run has threads */
    int64_t core_elements; /* less work than this is not worth another core */
    int64_t product_work;  /* a task of products with no more than this is cut no further */
    int simt_threads;      /* in a core, which run slice assignments; 0 without SIMT */

    int64_t unshared_bytes;       /* a buffer this small is never reused, so launches need not wait for it */
    bool has_live_extents;        /* its engines can cut a Program short */
    bool calls_on_device;         /* library calls are not left to the host */
    const struct ModelHook *hook; /* its rewrites and limits, for the runtime to apply; or NULL */
};

#endif
