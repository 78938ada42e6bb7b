/* The instructions that do no arithmetic: copy, gather and iota. */
#include "base/memory.h"
#include "base/numbers.h"
#include "engines/vm/bounce_driver.h"
#include "kernels/vectors/vector_copy.h"

static PlaneCopy plane_copy(const Instruction *instruction, const Plane *plane) {
    const Access *to = &instruction->accesses[0], *from = &instruction->accesses[1];
    return (PlaneCopy){plane->at[0],
                       plane->at[1],
                       to->streams && instruction->bounce.run ? to->bounce_row_stride : to->row_stride,
                       to->column_stride,
                       from->row_stride,
                       from->column_stride,
                       plane->rows,
                       plane->columns,
                       instruction->element_size};
}

static void copy(const Instruction *instruction, Plane *plane) {
    copy_plane(plane_copy(instruction, plane));
}

/* For rows that are adjacent on both sides. */
static void stream(const Instruction *instruction, Plane *plane) {
    PlaneCopy whole = plane_copy(instruction, plane);
    FOR_EACH_ROW (whole) stream_bytes(whole.to, whole.from, whole.columns * whole.size);
}

/* One index serves each whole row. Unless `width` is 0, a row has between that many bytes and twice as many.
 */
VECTOR_FUNCTION void gather_rows(const Instruction *instruction, const Plane *plane, int width) {
    const Access *accesses = instruction->accesses;
    char *to = plane->at[0];
    const char *table = plane->at[1], *indices = plane->at[2];
    int64_t to_row = accesses[0].row_stride, table_row = accesses[1].row_stride,
            index_row = accesses[2].row_stride;
    int64_t index_stride = instruction->step->index_stride * instruction->element_size;
    int64_t rows = plane->rows, bytes = plane->columns * instruction->element_size;
#define GATHERED(row) (table + (row)*table_row + *(const int64_t *)(indices + (row)*index_row) * index_stride)
    int64_t lead = rows_to_prefetch(bytes), last = MIN(bytes, MOST_GATHERED_BYTES) - 1;
    for (int64_t row = 0, ahead = instruction->table_is_large ? 0 : rows; row < rows; row++) {
        for (; ahead < MIN(row + lead, rows); ahead++) {
            const char *start = GATHERED(ahead);
            for (int64_t at = 0; at < last; at += CACHE_LINE) prefetch(start + at);
            prefetch(start + last);
        }
        if (width)
            copy_ends(to + row * to_row, GATHERED(row), bytes, width);
        else
            copy_bytes(to + row * to_row, GATHERED(row), bytes);
    }
}

static void gather_rows_of_any_width(const Instruction *instruction, const Plane *plane) {
    int64_t bytes = plane->columns * instruction->element_size;
    if (bytes >= 16 && bytes <= 32)
        gather_rows(instruction, plane, 16);
    else if (bytes > 32 && bytes <= 64)
        gather_rows(instruction, plane, 32);
    else
        gather_rows(instruction, plane, 0);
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
        gather_rows_of_any_width(instruction, plane);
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
            for (int64_t i = 0; i < count; i++) ((int32_t *)to)[i] = (int32_t)(first + i * step);
        else
            for (int64_t i = 0; i < count; i++) ((int64_t *)to)[i] = first + i * step;
    }
}

static void fence(void) {
    stream_fence();
}

const MovingLoops PER_ISA(moving_loops) = {.copy = copy,
                                           .stream = stream,
                                           .gather = gather,
                                           .iota = iota,
                                           .run_bounced = run_bounced,
                                           .fence = fence};
