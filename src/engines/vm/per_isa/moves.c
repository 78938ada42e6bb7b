/* The instructions that do no arithmetic: copy, gather and iota. */
#include "base/memory.h"
#include "base/numbers.h"
#include "engines/simd/vector_copy.h"
#include "engines/vm/loops.h"

/* How many lines of a gather's table are asked for ahead of their use. */
enum { GATHER_LINES_AHEAD = 32 };

static void copy(const Instruction *instruction, Plane *plane) {
    const Access *to = &instruction->accesses[0], *from = &instruction->accesses[1];
    PlaneCopy whole = {plane->at[0],      plane->at[1],     to->row_stride,
                       to->column_stride, from->row_stride, from->column_stride,
                       plane->rows,       plane->columns,   instruction->element_size};
    if (to->streams) {
        FOR_EACH_ROW (whole) stream_bytes(whole.to, whole.from, whole.columns * whole.size);
    } else {
        copy_plane(whole);
    }
}

/* Where row `row` of a gather starts in its table, if one index serves the whole row. */
static inline const char *gathered_row(const Instruction *instruction, const Plane *plane, int64_t row) {
    const Access *accesses = instruction->accesses;
    int64_t index = *(const int64_t *)(plane->at[2] + row * accesses[2].row_stride);
    return plane->at[1] + row * accesses[1].row_stride +
           index * instruction->step->index_stride * instruction->element_size;
}

static void gather_rows(const Instruction *instruction, const Plane *plane) {
    int64_t bytes = plane->columns * instruction->element_size;
    int64_t wanted = MIN(bytes, GATHER_LINES_AHEAD * CACHE_LINE / 2);
    int64_t distance = GATHER_LINES_AHEAD / ceil_div(wanted, CACHE_LINE);
    for (int64_t row = 0, ahead = 0; row < plane->rows; row++) {
        for (; ahead < MIN(row + distance, plane->rows); ahead++) {
            const char *from = gathered_row(instruction, plane, ahead);
            for (int64_t i = 0; i < wanted; i += CACHE_LINE) __builtin_prefetch(from + i);
            __builtin_prefetch(from + wanted - 1);
        }
        copy_bytes(plane->at[0] + row * instruction->accesses[0].row_stride,
                   gathered_row(instruction, plane, row), bytes);
    }
}

VECTOR_FUNCTION void gather_elements(const Instruction *instruction, const Plane *plane, int size) {
    const Access result = instruction->accesses[0], table = instruction->accesses[1],
                 indices = instruction->accesses[2];
    int64_t index_stride = instruction->step->index_stride * size;
    for (int64_t row = 0; row < plane->rows; row++) {
        char *to = plane->at[0] + row * result.row_stride;
        const char *from = plane->at[1] + row * table.row_stride,
                   *index = plane->at[2] + row * indices.row_stride;
        for (int64_t left = plane->columns; left > 0; left--) {
            __builtin_memcpy(to, from + *(const int64_t *)index * index_stride, size);
            to += result.column_stride, from += table.column_stride, index += indices.column_stride;
        }
    }
}

static void gather(const Instruction *instruction, Plane *plane) {
    const Access *accesses = instruction->accesses;
    int size = instruction->element_size;
    if (accesses[0].column_stride == size && accesses[1].column_stride == size &&
        accesses[2].column_stride == 0) {
        gather_rows(instruction, plane);
        return;
    }
    switch (size) {
    case 1: gather_elements(instruction, plane, 1); break;
    case 2: gather_elements(instruction, plane, 2); break;
    case 4: gather_elements(instruction, plane, 4); break;
    default: gather_elements(instruction, plane, 8);
    }
}

static void iota(const Instruction *instruction, Plane *plane) {
    const Access *numbers = &instruction->accesses[1];
    int64_t step = numbers->column_stride, count = plane->columns;
    for (int64_t row = 0; row < plane->rows; row++) {
        void *to = plane->at[0] + row * instruction->accesses[0].row_stride;
        int64_t first = plane->at[1] - plane->scratch + row * numbers->row_stride;
        if (instruction->element_size == sizeof(int32_t))
            FOR_EACH_IN_GROUPS(i, count, ((int32_t *)to)[i] = (int32_t)(first + i * step));
        else
            FOR_EACH_IN_GROUPS(i, count, ((int64_t *)to)[i] = first + i * step);
    }
}

static void fence(void) {
    stream_fence();
}

const MovingLoops PER_ISA(moving_loops) = {.copy = copy, .gather = gather, .iota = iota, .fence = fence};
