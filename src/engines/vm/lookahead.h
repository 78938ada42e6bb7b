/* While a tile is computed, the lines of the next are asked for a few at a time. So memory stays busy even
 * through the instructions that touch only the cache. */
#ifndef FUSEL_ENGINES_VM_LOOKAHEAD_H
#define FUSEL_ENGINES_VM_LOOKAHEAD_H

#include <stdint.h>

#include "base/memory.h"

/* Adjacent lines that a tile touches, from where one of the bases points. */
typedef struct Stretch {
    int base, lines;
    int64_t offset;
} Stretch;

typedef struct Lookahead {
    const char *line;
    int lines_left;            /* in this stretch */
    const Stretch *next, *end; /* those still to come */
    char *const *bases;        /* of the next tile */
} Lookahead;

static inline void prefetch_lines(const char *first, int count) {
    __asm__ volatile(""); /* else GCC finds that the function has no effect, and drops its calls */
    for (; count >= 4; count -= 4, first += 4 * CACHE_LINE) {
        _Pragma("GCC unroll 4") for (int i = 0; i < 4; i++) __builtin_prefetch(first + i * CACHE_LINE, 0, 2);
    }
    for (; count > 0; count--, first += CACHE_LINE) __builtin_prefetch(first, 0, 2);
}

static inline void look_ahead(Lookahead *ahead, int lines) {
    while (__builtin_expect(lines > ahead->lines_left, 0)) {
        prefetch_lines(ahead->line, ahead->lines_left);
        lines -= ahead->lines_left;
        ahead->lines_left = 0;
        if (ahead->next == ahead->end) return;
        ahead->line = ahead->bases[ahead->next->base] + ahead->next->offset;
        ahead->lines_left = ahead->next++->lines;
    }
    prefetch_lines(ahead->line, lines);
    ahead->line += (int64_t)lines * CACHE_LINE;
    ahead->lines_left -= lines;
}

#endif
