/* While a tile is computed, the lines of the next are asked for a few at a time. So memory stays busy even
 * through the instructions that touch only the cache. */
#ifndef FUSEL_ENGINES_VM_LOOKAHEAD_H
#define FUSEL_ENGINES_VM_LOOKAHEAD_H

#include <stdint.h>

#include "base/memory.h"

enum { PIECE_LINES = 4 };

/* Up to PIECE_LINES adjacent lines that a tile touches, some lines from where one of the bases points. */
typedef struct Piece {
    uint16_t base, lines;
    int32_t offset;
} Piece;

typedef struct Lookahead {
    const Piece *next, *end; /* those still to ask for */
    char *const *bases;      /* of the next tile */
} Lookahead;

static inline void prefetch_lines(const char *first, int count) {
    __asm__ volatile(""); /* else GCC finds that the function has no effect, and drops its calls */
    for (; count >= 4; count -= 4, first += 4 * CACHE_LINE) {
        _Pragma("GCC unroll 4") for (int i = 0; i < 4; i++) __builtin_prefetch(first + i * CACHE_LINE, 0, 2);
    }
    for (; count > 0; count--, first += CACHE_LINE) __builtin_prefetch(first, 0, 2);
}

static inline __attribute__((always_inline)) void look_ahead(Lookahead *ahead, int pieces) {
    const Piece *piece = ahead->next;
    for (; pieces > 0 && piece != ahead->end; pieces--, piece++) {
        const char *first = ahead->bases[piece->base] + (int64_t)piece->offset * CACHE_LINE;
        if (__builtin_expect(piece->lines == PIECE_LINES, 1))
            prefetch_lines(first, PIECE_LINES);
        else
            prefetch_lines(first, piece->lines);
    }
    ahead->next = piece;
}

#endif
