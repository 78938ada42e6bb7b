/* While a tile is computed, the lines of the next are asked for a few at a time. So memory stays busy even
 * through the instructions that touch only the cache. */
#ifndef FUSEL_ENGINES_VM_PREFETCH_QUEUE_H
#define FUSEL_ENGINES_VM_PREFETCH_QUEUE_H

#include <stdint.h>

#include "base/memory.h"
#include "base/numbers.h"

enum { PIECE_LINES = 4 };

/* Up to PIECE_LINES adjacent lines that a tile touches, some lines from where one of the bases points. */
typedef struct Piece {
    uint16_t base, lines;
    int32_t offset;
} Piece;

typedef struct PrefetchQueue {
    const Piece *next, *end; /* those still to ask for */
    char *const *bases;      /* of the next tile */
} PrefetchQueue;

/* Adjacent bytes of the next tile, from where one of the bases points. Machine code that has some asks for
 * them evenly as it goes, and leaves the queue alone. */
typedef struct Stretch {
    int base;
    int64_t offset, bytes;
} Stretch;

enum { MOST_STRETCHES_AHEAD = 8 };

/* A gather asks for the first lines of a row, some rows ahead. The processor finds the rest by itself. */
enum { MOST_GATHERED_BYTES = 8 * CACHE_LINE };

static inline int rows_to_prefetch(int64_t row_bytes) {
    return (int)(32 * CACHE_LINE / CLAMP(row_bytes, CACHE_LINE, MOST_GATHERED_BYTES));
}

/* Asking twice for each line, from a loop that is not unrolled, is measurably faster on AMD's Zen. */
static inline __attribute__((always_inline)) void prefetch_pieces(PrefetchQueue *ahead, int pieces) {
    const Piece *piece = ahead->next;
    for (; pieces > 0 && piece != ahead->end; pieces--, piece++) {
        const char *at = ahead->bases[piece->base] + (int64_t)piece->offset * CACHE_LINE;
        _Pragma("GCC unroll 1") for (const char *end = at + piece->lines * CACHE_LINE; at < end;
                                     at += CACHE_LINE / 2) prefetch(at);
    }
    ahead->next = piece;
}

#endif
