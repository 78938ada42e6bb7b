/* The routines of routines.h. The library builds them for each instruction set, and a compiled model has its
 * own copy. */
#ifndef FUSEL_CODEGEN_C_ROUTINE_CODE_H
#define FUSEL_CODEGEN_C_ROUTINE_CODE_H

#include "codegen/c/routines.h"
#include "kernels/vectors/vector_copy.h"
#include "kernels/vectors/vector_reduce.h"

enum {
    MOST_COPY_AXES = 16,
    FEW_ROWS = 8,
    BOUNCED_ROWS = 128,
    LONGEST_PREFETCHED_RUN = 32 * LINE_BYTES, /* the processor follows a longer one by itself */
};

/* Leaves out axes of one element, and joins those that follow each other on both sides. */
static inline int simplify_axes(CopyAxis *simple, const CopyAxis *axes, int rank) {
    int count = 0;
    for (int i = 0; i < rank; i++) {
        CopyAxis axis = axes[i];
        if (axis.extent == 1) continue;
        if (count && simple[count - 1].to_stride == axis.extent * axis.to_stride &&
            simple[count - 1].from_stride == axis.extent * axis.from_stride)
            axis.extent *= simple[--count].extent;
        simple[count++] = axis;
    }
    return count;
}

/* Takes out an axis that is unbroken on the given side, or else the last; but for rows, a longer one if that
 * has few. */
static inline CopyAxis take_axis(CopyAxis *axes, int *rank, bool written_side) {
    if (*rank == 0) return (CopyAxis){1, 1, 1};
    int best = *rank - 1;
    for (int i = 0; i < *rank; i++)
        if ((written_side ? axes[i].to_stride : axes[i].from_stride) == 1) best = i;
    for (int i = *rank - 1; !written_side && i >= 0 && axes[best].extent < FEW_ROWS; i--)
        if (axes[i].extent > axes[best].extent) best = i;
    CopyAxis taken = axes[best];
    for (--*rank; best < *rank; best++) axes[best] = axes[best + 1];
    return taken;
}

/* Rows that fill no line are not streamed: each would go to memory alone. Those that are put together in
 * registers go by way of a small buffer. */
static inline void copy_or_stream_plane(PlaneCopy plane, bool stream) {
    if (stream && plane.to_column == plane.size && plane.from_column == plane.size &&
        plane.columns * plane.size >= LINE_BYTES) {
        FOR_EACH_ROW (plane) stream_bytes(plane.to, plane.from, plane.columns * plane.size);
        return;
    }
    char buffer[BOUNCED_ROWS * 4 * MOST_INTERLEAVED];
    bool bounces = stream && copy_interleaves(plane);
    for (PlaneCopy slice = plane; plane.rows > 0; plane.rows -= slice.rows) {
        if (bounces) slice.to = buffer, slice.rows = plane.rows < BOUNCED_ROWS ? plane.rows : BOUNCED_ROWS;
        copy_plane(slice);
        if (!bounces) return;
        stream_bytes(plane.to, buffer, slice.rows * plane.to_row);
        plane.to += slice.rows * plane.to_row, slice.from += slice.rows * plane.from_row;
    }
}

__attribute__((noinline)) static void copy_box(void *to, const void *from, int size, const CopyAxis *axes,
                                               int rank, bool stream) {
    CopyAxis outer[MOST_COPY_AXES];
    rank = simplify_axes(outer, axes, rank);
    CopyAxis column = take_axis(outer, &rank, true), row = take_axis(outer, &rank, false);
    PlaneCopy plane = {to,
                       from,
                       row.to_stride * size,
                       column.to_stride * size,
                       row.from_stride * size,
                       column.from_stride * size,
                       row.extent,
                       column.extent,
                       size};
    int64_t index[MOST_COPY_AXES];
    for (int i = 0; i < rank; i++) index[i] = 0;
    for (;;) {
        copy_or_stream_plane(plane, stream);
        int axis = rank - 1;
        for (; axis >= 0 && index[axis] == outer[axis].extent - 1; index[axis--] = 0) {
            plane.to -= index[axis] * outer[axis].to_stride * size;
            plane.from -= index[axis] * outer[axis].from_stride * size;
        }
        if (axis < 0) return;
        index[axis]++;
        plane.to += outer[axis].to_stride * size;
        plane.from += outer[axis].from_stride * size;
    }
}

/* A few narrow rows, as in a concat, are copied in less time than it takes to sort out their axes. */
static void *routine_copy(void *to, const void *from, int size, const CopyAxis *axes, int rank, bool stream) {
    if (rank == 2 && axes[1].to_stride == 1 && axes[1].from_stride == 1 && axes[0].from_stride && !stream)
        copy_rows((PlaneCopy){to, from, axes[0].to_stride * size, size, axes[0].from_stride * size, size,
                              axes[0].extent, axes[1].extent, size});
    else
        copy_box(to, from, size, axes, rank, stream);
    return to;
}

static void routine_prefetch(const void *from, int64_t distance, int size, const CopyAxis *axes, int rank) {
    CopyAxis row = rank > 1 ? axes[rank - 2] : (CopyAxis){1, 0, 0}, column = axes[rank - 1];
    if (row.from_stride == column.extent) column.extent *= row.extent, row.extent = 1;
    int64_t bytes = column.extent * size;
    if (rank > 2 || column.from_stride != 1 || bytes > LONGEST_PREFETCHED_RUN) return;
    for (int64_t i = 0; i < row.extent; i++) {
        uintptr_t run = (uintptr_t)from + (uintptr_t)(distance + i * row.from_stride * size);
        for (uintptr_t line = run & -(uintptr_t)LINE_BYTES; line < run + (uintptr_t)bytes; line += LINE_BYTES)
            /* NOLINTNEXTLINE(performance-no-int-to-ptr): it may be past the end */
            __builtin_prefetch((const void *)line, 0, 2);
    }
    __asm__ volatile(""); /* or gcc finds that this function does nothing */
}

/* Inlined, it would make gcc warn of sizes that it is never given. */
__attribute__((noinline)) static void routine_copy_part(void *to, const void *from, int64_t bytes,
                                                        bool stream) {
    if (stream)
        stream_pieces(to, from, bytes);
    else
        copy_bytes(to, from, bytes);
}

#define REDUCE_BY(HOW, reduce, ...) \
    if (how == (HOW)) reduce(HOW, (char *)to, (const char *)from, 4 * stride, rows, columns, __VA_ARGS__)
#define REDUCE(...)                      \
    REDUCE_BY(COMBINE_ADD, __VA_ARGS__); \
    REDUCE_BY(COMBINE_MUL, __VA_ARGS__); \
    REDUCE_BY(COMBINE_MIN, __VA_ARGS__); \
    REDUCE_BY(COMBINE_MAX, __VA_ARGS__)

static void routine_total_rows(int how, float *to, const float *from, int64_t stride, int64_t rows,
                               int64_t columns) {
    REDUCE(reduce_rows, false);
}

static void routine_total_columns(int how, float *to, const float *from, int64_t stride, int64_t rows,
                                  int64_t columns, const CopyAxis *planes, bool fresh) {
    Layers layers = {planes->extent, 4 * planes->to_stride, 4 * planes->from_stride};
    REDUCE(reduce_layers, layers, fresh);
}

static void routine_settle_FLOAT32(float *total, float *recent, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        vector_store(total + i, vector_load(total + i) + vector_load(recent + i));
        vector_store(recent + i, vector_splat(0));
    }
}

static void routine_settle_FLOAT64(double *total, double *recent, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        total[i] += recent[i];
        recent[i] = 0;
    }
}

#endif
