/* The loop that sends the blocks of a plane through the micro-ops of a chain, for per_isa/chains.c. */
#ifndef FUSEL_ENGINES_VM_CHAIN_DRIVER_H
#define FUSEL_ENGINES_VM_CHAIN_DRIVER_H

#include "base/numbers.h"
#include "engines/vm/loops.h"
#include "kernels/vectors/vector_memory.h"

enum { BLOCK = BLOCK_VECTORS * LANES };

/* Which lanes of a block are real, and where it lies in its plane. */
typedef struct Portion {
    bool partial;
    bool bounced;                  /* it is partial, and what it writes goes to the bounce buffer */
    bool starts_plane, starts_row; /* the second is set only if it is partial */
    int first, end;
} Portion;

/* `at` has the start of the row for each access. */
#define MICRO_OP_PARAMETERS                                                                                 \
    const MicroOp *micro_op, char *const *at, int64_t column, const Portion *portion, vfloat v0, vfloat v1, \
        vfloat v2, vfloat v3, vfloat v4, vfloat v5, vfloat v6, vfloat v7
typedef void RunMicroOp(MICRO_OP_PARAMETERS);

#define CALL_MICRO_OP(function, micro_op) \
    (function)(micro_op, at, column, portion, v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7])

VECTOR_FUNCTION void run_block(const MicroOp *micro_op, char *const *at, int64_t column,
                               const Portion *portion) {
    vfloat v[BLOCK_VECTORS];
    UNROLLED for (int i = 0; i < BLOCK_VECTORS; i++) v[i] =
        vector_anything(); /* the first micro-op is a load */
    CALL_MICRO_OP((RunMicroOp *)micro_op->function, micro_op);
}

/* Spare lanes are zero: stray bytes might be subnormal, which is slow. */
static inline void pad_block(char *to, const char *from, int bytes) {
    UNROLLED for (int i = 0; i < BLOCK_VECTORS; i++) vector_store(to + i * VECTOR_BYTES, (vfloat){0});
    if (bytes % 4) {
        copy_bytes(to, from, bytes);
        return;
    }
    for (; bytes > VECTOR_BYTES; bytes -= VECTOR_BYTES, to += VECTOR_BYTES, from += VECTOR_BYTES)
        vector_store(to, vector_load(from));
    vector_store(to, vector_load_first(from, bytes / 4));
}

/* Runs the block at `start`, and keeps only the real lanes of what it writes. In a row too short for a block,
 * it reads from padded copies. */
static void run_bounced_block(const Instruction *instruction, const Plane *plane, int64_t start,
                              const Portion *portion) {
    bool padded = plane->columns < BLOCK;
    int64_t done = start + portion->first, count = portion->end - portion->first;
    const Access *accesses = instruction->accesses;
    int access_count = instruction->access_count;
    char **bounced = plane->at + access_count, *bounce = plane->bounce;
    for (int i = 0; i < access_count; i++, bounce += BLOCK * sizeof(float)) {
        int size = (int)accesses[i].column_stride;
        char *original = plane->at[i] + start * size;
        /* A sum keeps the spare lanes of a whole block as they were. */
        bool replaced = accesses[i].written && !accesses[i].accumulates;
        bounced[i] = size && (padded || replaced) ? bounce : original;
        if (size && padded && !replaced) pad_block(bounce, original, (int)count * size);
    }
    run_block(instruction->micro_ops, bounced, 0, portion);
    for (int i = 0; i < access_count; i++) {
        int64_t size = accesses[i].column_stride;
        if (!size || !accesses[i].written || (accesses[i].accumulates && !padded)) continue;
        if (accesses[i].streams)
            stream_pieces(plane->at[i] + done * size, bounced[i] + portion->first * size, count * size);
        else
            copy_bytes(plane->at[i] + done * size, bounced[i] + portion->first * size, count * size);
    }
}

/* Micro-ops always move whole blocks. So this runs a whole one that has the `count` columns from `done` on.
 * The columns around them are written twice, with the same bits, unless the chain has overwritten what they
 * need.
 */
VECTOR_FUNCTION void run_partial_block(const Instruction *instruction, const Plane *plane, bool starts_plane,
                                       int64_t done, int count) {
    bool padded = plane->columns < BLOCK;
    int64_t start = padded ? done : MIN(done, plane->columns - BLOCK);
    Portion portion = {.partial = true,
                       .bounced = padded || instruction->overwrites,
                       .starts_plane = starts_plane,
                       .starts_row = done == 0,
                       .first = (int)(done - start),
                       .end = (int)(done - start) + count};
    if (portion.bounced)
        run_bounced_block(instruction, plane, start, &portion);
    else
        run_block(instruction->micro_ops, plane->at, start, &portion);
}

/* Returns the number of blocks until it is due again. */
VECTOR_FUNCTION int64_t prefetch_for_slice(const Instruction *instruction, Plane *plane) {
    prefetch_pieces(&plane->ahead, instruction->pace);
    return instruction->slice_length;
}

/* The columns before the first aligned vector of a streamed row. */
static inline int row_head(const Instruction *instruction, const Plane *plane) {
    uintptr_t start = (uintptr_t)plane->at[instruction->aligned];
    int size = (int)instruction->accesses[instruction->aligned].column_stride;
    int head = (int)(-start % VECTOR_BYTES) >> __builtin_ctz(size);
    return head < plane->columns ? head : 0;
}

/* A row may be a single block, so this must be quick. */
VECTOR_FUNCTION void next_row(char **at, const int64_t *strides, int count) {
    typedef uint64_t Group __attribute__((vector_size(POINTER_GROUP * sizeof *at), aligned(1), may_alias));
    *(Group *)at += *(const Group *)strides;
    for (int i = POINTER_GROUP; i < count; i += POINTER_GROUP)
        *(Group *)&at[i] += *(const Group *)&strides[i];
}

static void run_chain(const Instruction *instruction, Plane *plane) {
    Portion whole = {.starts_plane = true, .end = BLOCK};
    const MicroOp *micro_ops = instruction->micro_ops;
    char **at = plane->at;
    int64_t due = instruction->pace ? 1 : INT64_MAX, columns = plane->columns;
    for (int64_t rows = plane->rows;; whole.starts_plane = false) {
        int64_t column = instruction->aligned < 0 ? 0 : row_head(instruction, plane);
        if (column) run_partial_block(instruction, plane, whole.starts_plane, 0, (int)column);
        for (; column + BLOCK <= columns; column += BLOCK) {
            if (--due == 0) due = prefetch_for_slice(instruction, plane);
            run_block(micro_ops, at, column, &whole);
        }
        if (column < columns) {
            if (--due == 0) due = prefetch_for_slice(instruction, plane);
            run_partial_block(instruction, plane, whole.starts_plane, column, (int)(columns - column));
        }
        if (--rows == 0) return;
        next_row(at, instruction->row_strides, instruction->access_count);
    }
}

#endif
