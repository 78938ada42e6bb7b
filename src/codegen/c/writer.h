/* What the files of the C dialect share while they write one kernel.
 *
 * In the generated code a tile starts at `t0, t1...` and has the extents `n0, n1...`. Loops count `i0, i1...`
 * within it, and `i` along the axis that vectors lie on. */
#ifndef FUSEL_CODEGEN_C_WRITER_H
#define FUSEL_CODEGEN_C_WRITER_H

#include "codegen/c/cpu.h"
#include "schedule/loops.h"

/* Where a step's values for the current tile are, as expressions. */
typedef struct PlaceText {
    const char *start;             /* NULL until they are anywhere */
    const char *strides[MAX_AXES]; /* "0" outside the step's span, and "1" where the elements are adjacent */
    bool dense;                    /* row-major over the step's extents in this tile */
    bool has_slack;                /* a whole vector may be read or written at any element */
} PlaceText;

typedef struct CWriter {
    Emitter *e;
    const Program *program;
    PlaceText *places;  /* by step index */
    PlaceText *tensors; /* the same for steps with an address, even once they have a copy in scratch */
    int64_t scratch_bytes;
    const Loop **prefetchers; /* by the index of a load: the loop that asks for its next tile, or NULL */
    bool streams, interleaves;
} CWriter;

/* places.c */

/* The step's extent on an axis of its span, and its number of elements, in the current tile. */
const char *tile_extent(CWriter *w, const Step *step, int axis);
const char *tile_count(CWriter *w, const Step *step);
/* Declares where a load, gather, iota or store begins in the current tile, `beyond` elements further on. */
PlaceText place_in_tensor(CWriter *w, const Step *step, const char *beyond);
/* The step's place in the plan, or else memory of this kernel's own; named after the step and the role. */
PlaceText place_planned(CWriter *w, const Step *step, const char *role);
/* Memory of this kernel's own, past the plan's places and never shared. */
PlaceText place_in_scratch(CWriter *w, const Step *step, const char *role);
/* Where the step's values, or those that it broadcasts, are now. */
PlaceText place_of(CWriter *w, const Step *step);
/* The same once they are dense, or at least adjacent along the last axis. These copy them if they are not. */
PlaceText place_made_dense(CWriter *w, const Step *step);
PlaceText place_made_adjacent(CWriter *w, const Step *step);
/* Where a concat takes one of its operands. */
PlaceText place_of_part(CWriter *w, const Step *concat, int operand);
bool stride_is(const PlaceText *place, int axis, const char *stride);
/* The address, and the element, at the loop indices on `axes`. */
const char *place_address(CWriter *w, const PlaceText *place, AxisSet axes);
const char *place_element(CWriter *w, const PlaceText *place, AxisSet axes);
/* Declares how a copy over the step's extents walks both places, and returns "name, rank". */
const char *write_copy_axes(CWriter *w, const char *name, const Step *step, const PlaceText *to,
                            const PlaceText *from);
/* Opens a loop for each of the axes, and returns how many. */
int open_loops(CWriter *w, const Step *domain, AxisSet axes);

/* traffic.c: hints about memory, which change no result */

/* An expression that says whether the store goes past the cache. */
const char *store_streams(CWriter *w, const Step *store, LoopForm form);
void choose_prefetchers(CWriter *w);
/* Before and inside a vector loop: they ask for its share of the next tile. */
void write_row_prefetches(CWriter *w, const Loop *loop, AxisSet outer);
void write_prefetches(CWriter *w, const Loop *loop, AxisSet outer);
/* After a copy from `value` with these axes. */
void write_copy_prefetch(CWriter *w, const Step *value, const char *axes);

/* loop_shapes.c */

/* Roughly, in instructions for each vector. */
int loop_cost(const Loop *loop);
bool loop_fills_tile(const CWriter *w, const Loop *loop);
bool loop_is_batched(CWriter *w, const Loop *loop);

/* vectors.c */

/* Whether the step has no vector form. */
bool goes_by_lanes(CWriter *w, const Step *step);

/* "vFLOAT32" */
const char *vector_type(CWriter *w, DType dtype);
const char *vector_splat_of(CWriter *w, DType dtype, const char *element);
/* Lane `k` as an element. */
const char *vector_lane(CWriter *w, DType dtype, const char *vector);
const char *vector_loaded(CWriter *w, DType dtype, const char *address, bool has_slack);
/* The form that a vector has in memory. */
const char *vector_packed(CWriter *w, DType dtype, const char *vector);
/* One of the primitives that reduce. */
const char *vector_combined(CWriter *w, Prim combine, DType dtype, const char *a, const char *b);
/* Declares the step's vector from those of its operands. A gather's or iota's row must have been declared. */
void write_vector_step(CWriter *w, const Step *step);

/* reductions.c */

/* Whether the reduction's terms lie along the loop's vectors, and so are combined in registers. */
bool reduces_along(const Loop *loop, const Step *reduction);
/* Before the first term of a tile or task, and after the last. */
void write_reduction_start(CWriter *w, const Step *reduction);
void write_reduction_end(CWriter *w, const Step *reduction);
/* Before, inside and after one run of a vector loop over `length` elements. */
void write_run_start(CWriter *w, const Loop *loop, const Step *reduction, AxisSet outer);
void write_terms(CWriter *w, const Loop *loop, const Step *reduction);
void write_run_end(CWriter *w, const Loop *loop, const Step *reduction, const char *length);
void write_plane_reduction(CWriter *w, const Step *reduction);

/* products.c */

/* Ends the tile at the reach of Program.shortener. */
void write_shortening(CWriter *w, const Step *product);
void write_product(CWriter *w, const Step *step);

/* vector_loop.c */

void write_vector_loop(CWriter *w, const Loop *loop);

#endif
