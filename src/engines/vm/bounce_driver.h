/* Streams results that cannot go past the cache as they are made, since their rows are short or lie off a
 * vector. A slice of the plane at a time goes to a small buffer, and on from there. For per_isa/moves.c. */
#ifndef FUSEL_ENGINES_VM_BOUNCE_DRIVER_H
#define FUSEL_ENGINES_VM_BOUNCE_DRIVER_H

#include "base/numbers.h"
#include "engines/vm/loops.h"
#include "kernels/vectors/vector_memory.h"

/* Each buffer has a line before it, for the end of the slice before. That is held back until its line is
 * full, since memory is slow to take a part of one. */
static inline void stream_slice(char *to, char *buffer, int64_t bytes, int64_t written, bool is_last) {
    int64_t held = MIN((int64_t)((uintptr_t)to % CACHE_LINE), written);
    int64_t kept = is_last ? 0 : MIN((int64_t)((uintptr_t)(to + bytes) % CACHE_LINE), written + bytes);
    stream_bytes(to - held, buffer - held, held + bytes - kept);
    if (kept) __builtin_memmove(buffer - CACHE_LINE, buffer + bytes - CACHE_LINE, CACHE_LINE);
}

/* Some rows from `row` on, or some columns of one. */
typedef struct PlaneSlice {
    int64_t row, rows, column, columns;
} PlaneSlice;

static inline void run_bounced_slice(const Instruction *instruction, Plane *plane, char *const *starts,
                                     PlaneSlice whole, PlaneSlice slice) {
    const Access *accesses = instruction->accesses;
    for (int i = 0; i < instruction->access_count; i++)
        plane->at[i] = accesses[i].streams ? plane->scratch + accesses[i].bounce_offset
                                           : starts[i] + slice.row * accesses[i].row_stride +
                                                 slice.column * accesses[i].column_stride;
    plane->rows = slice.rows, plane->columns = slice.columns;
    instruction->bounce.compute(instruction, plane);
    for (const Access *access = accesses; access < accesses + instruction->access_count; access++) {
        if (!access->streams) continue;
        int64_t size = access->column_stride, before = slice.row * access->row_stride + slice.column * size;
        char *to = starts[access - accesses] + before, *buffer = plane->scratch + access->bounce_offset;
        if (instruction->bounce.loop == COLUMNS) {
            bool ends_row = slice.column + slice.columns == whole.columns;
            bool joined = access->row_stride == whole.columns * size;
            stream_slice(to, buffer, slice.columns * size, joined ? before : slice.column * size,
                         ends_row && (!joined || slice.row == whole.rows - 1));
        } else if (access->row_stride == whole.columns * size &&
                   access->row_stride == access->bounce_row_stride) {
            stream_slice(to, buffer, slice.rows * access->row_stride, before,
                         slice.row + slice.rows == whole.rows);
        } else {
            for (int64_t row = 0; row < slice.rows; row++)
                stream_bytes(to + row * access->row_stride, buffer + row * access->bounce_row_stride,
                             whole.columns * size);
        }
    }
}

static void run_bounced(const Instruction *instruction, Plane *plane) {
    char **starts = plane->at + instruction->access_count;
    for (int i = 0; i < instruction->access_count; i++) starts[i] = plane->at[i];
    PlaneSlice whole = {.rows = plane->rows, .columns = plane->columns}, slice;
    bool by_columns = instruction->bounce.loop == COLUMNS;
    for (slice.row = 0; slice.row < whole.rows; slice.row += slice.rows) {
        slice.rows = by_columns ? 1 : MIN(instruction->bounce.length, whole.rows - slice.row);
        for (slice.column = 0; slice.column < whole.columns; slice.column += slice.columns) {
            slice.columns = whole.columns - slice.column;
            if (by_columns && slice.columns > instruction->bounce.length * 3 / 2)
                slice.columns = instruction->bounce.length;
            run_bounced_slice(instruction, plane, starts, whole, slice);
        }
    }
    plane->rows = whole.rows, plane->columns = whole.columns;
}

#endif
