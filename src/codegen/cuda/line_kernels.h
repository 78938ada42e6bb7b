/* The bodies of the kernels for scans, sorts and scatters; pasted. None uses an atomic, so the order in which
 * values meet depends on the shapes alone. */
#ifndef FUSEL_CODEGEN_CUDA_LINE_KERNELS_H
#define FUSEL_CODEGEN_CUDA_LINE_KERNELS_H

#include "codegen/cuda/call_support.h"

SCALAR_FUNCTION int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

SCALAR_FUNCTION LineOffsets line_start(const Lines *lines, int64_t line) {
    LineOffsets at = {0, 0, 0};
    at = lines_move(at, &lines->lanes, line % lines->lanes.extent);
    line /= lines->lanes.extent;
    for (int64_t axis = lines->outer_rank - 1; axis >= 0; line /= lines->outer[axis--].extent)
        at = lines_move(at, &lines->outer[axis], line % lines->outer[axis].extent);
    return at;
}

SCALAR_FUNCTION LineOffsets scanned_at(const Lines *lines, LineOffsets start, int64_t i) {
    return lines_move(start, &lines->along, lines->backward ? lines->along.extent - 1 - i : i);
}

/* A bitonic network, which sorts each `run` of a block's entries. */
SCALAR_FUNCTION void sort_runs(SortEntry *entries, int run, int thread) {
    for (int size = 2; size <= run; size *= 2)
        for (int gap = size / 2; gap; gap /= 2) {
            EACH(round, SORTED_AT_ONCE / CALL_THREADS / 2) {
                const int pair = round * CALL_THREADS + thread, low = 2 * pair - (pair & (gap - 1));
                const int high = 2 * gap == size ? low ^ (size - 1) : low + gap;
                const SortEntry first = entries[low], second = entries[high];
                if (sorts_after(first, second)) entries[low] = second, entries[high] = first;
            }
            __syncthreads();
        }
}

/* The first of [low, high) that goes after `entry`. */
SCALAR_FUNCTION int64_t first_after(const SortEntry *sorted, int64_t low, int64_t high, SortEntry entry) {
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (sorts_after(sorted[middle], entry))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* The macros below are laid out as the functions that they become. */
// clang-format off

/* A line is cut into `chunks`, each of which `threads` of a block share, a `run` to each. Where lines lie
 * side by side, neighbouring threads take neighbouring lines: then `interleaves` is set. This leaves the total
 * of the chunk up to each thread's run in `totals`, that of the thread before it being `gap` lower. */
#define TOTAL_RUNS(T, Total, Result, combine)                                                          \
    CALL_OPERANDS(TYPE_##T, TYPE_##Total, TYPE_##Result, Lines, lines);                                \
    __shared__ TYPE_##Total totals[CALL_THREADS];                                                      \
    const int threads = (int)shares->threads, held = CALL_THREADS / threads;                           \
    const int gap = shares->interleaves ? held : 1, run = thread / gap % threads;                      \
    const int64_t unit = (int64_t)task * held + (shares->interleaves ? thread % held : thread / threads); \
    const int64_t chunk = unit / shares->lines, first = (chunk * threads + run) * shares->run;         \
    const int64_t end = least(first + shares->run, lines->along.extent);                               \
    const LineOffsets start = line_start(lines, unit % shares->lines);                                 \
    TYPE_##Total total = 0;                                                                            \
    for (int64_t i = first; i < end && end < lines->along.extent; i++) {                               \
        const TYPE_##Total term = a[scanned_at(lines, start, i).a];                                    \
        total = i > first ? combine(total, term) : term;                                               \
    }                                                                                                  \
    totals[thread] = total;                                                                            \
    for (int back = 1; back < threads; back *= 2) {                                                    \
        __syncthreads();                                                                               \
        if (run >= back) total = combine(totals[thread - back * gap], total);                          \
        __syncthreads();                                                                               \
        totals[thread] = total;                                                                        \
    }                                                                                                  \
    __syncthreads()

/* The total of each chunk but the last, by chunk and then by line. */
#define CHUNK_TOTALS_KERNEL(T, Total, combine) \
    TOTAL_RUNS(T, Total, Total, combine);      \
    if (run == threads - 1 && chunk < shares->chunks - 1) c[unit] = total

/* `b` has those totals, scanned. */
#define SCAN_KERNEL(T, Total, combine)                                            \
    TOTAL_RUNS(T, Total, T, combine);                                             \
    if (first >= end) return;                                                     \
    if (chunk) total = b[unit - shares->lines];                                   \
    if (run) total = chunk ? combine(total, totals[thread - gap]) : totals[thread - gap]; \
    for (int64_t i = first; i < end; i++) {                                       \
        const LineOffsets at = scanned_at(lines, start, i);                       \
        total = i ? combine(total, a[at.a]) : a[at.a];                            \
        c[at.c] = (TYPE_##T)total;                                                \
    }

/* A merge sort, of which only the first `kept` of each run matter. A pass gives either of these: */
#define PUT_SortEntry(line, rank, entry) c[(line) * length + (rank)] = entry
#define PUT_int64_t(line, rank, entry) c[line_start(lines, line).c + (rank) * lines->along.strides.c] = (entry).index

/* The first pass. Lines are padded to whole runs, with entries that go last. */
#define SORT_KERNEL(T, key_of, Result)                                                                    \
    CALL_OPERANDS(TYPE_##T, TYPE_##T, Result, Lines, lines);                                              \
    __shared__ SortEntry entries[SORTED_AT_ONCE];                                                         \
    const int64_t length = lines->along.extent, padded = (length + shares->run - 1) & -shares->run;       \
    const uint64_t flip = lines->backward ? ~(uint64_t)0 : 0;                                             \
    for (int n = thread; n < SORTED_AT_ONCE; n += CALL_THREADS) {                                         \
        const int64_t at = (int64_t)task * SORTED_AT_ONCE + n, line = at / padded, index = at % padded;   \
        SortEntry entry = {~(uint64_t)0, index};                                                          \
        if (line < shares->lines && index < length)                                                       \
            entry.key = key_of(a[line_start(lines, line).a + index * lines->along.strides.a]) ^ flip;     \
        entries[n] = entry;                                                                               \
    }                                                                                                     \
    __syncthreads();                                                                                      \
    sort_runs(entries, (int)shares->run, thread);                                                         \
    for (int n = thread; n < SORTED_AT_ONCE; n += CALL_THREADS) {                                         \
        const int64_t at = (int64_t)task * SORTED_AT_ONCE + n, line = at / padded, rank = at % padded;    \
        if (line < shares->lines && rank < length && (rank & (shares->run - 1)) < lines->kept)            \
            PUT_##Result(line, rank, entries[n]);                                                         \
    }

/* A later pass joins pairs of runs. A thread finds how many of the other run go before its own entry. */
#define MERGE_KERNEL(Result)                                                                              \
    CALL_OPERANDS(SortEntry, SortEntry, Result, Lines, lines);                                            \
    const int64_t length = lines->along.extent, run = shares->run;                                        \
    const int64_t line = worker / length, at = worker % length, other = (at & -run) ^ run;                \
    if (line >= shares->lines || (at & (run - 1)) >= lines->kept) return;                                 \
    const SortEntry own = a[worker];                                                                      \
    const int64_t before = first_after(a + line * length, other, least(other + least(run, lines->kept), length), own) - other; \
    if ((at & (run - 1)) + before < lines->kept) PUT_##Result(line, (at & ~run) + before, own)

/* For short lines: a thread applies all the updates of one, in order. */
#define SCATTER_KERNEL(T, combine)                                                 \
    CALL_OPERANDS(int64_t, TYPE_##T, TYPE_##T, Lines, lines);                      \
    const LineOffsets start = line_start(lines, worker);                           \
    for (int64_t i = 0; worker < shares->lines && i < lines->along.extent; i++) {  \
        const LineOffsets at = lines_move(start, &lines->along, i);                \
        TYPE_##T *const target = &c[start.c + a[at.a] * lines->along.strides.c];   \
        *target = combine(*target, b[at.b]);                                       \
    }

/* `a` has the indices sorted, so the updates of one element are neighbours there, and still in their order.
 * The thread at the first of them applies them all. */
#define SORTED_SCATTER_KERNEL(T, combine)                                                              \
    CALL_OPERANDS(SortEntry, TYPE_##T, TYPE_##T, Lines, lines);                                        \
    const int64_t length = lines->along.extent, lanes = lines->lanes.extent;                           \
    const int64_t first = worker / lanes % length, line = worker / lanes / length * lanes + worker % lanes; \
    if (line >= shares->lines) return;                                                                 \
    const LineOffsets start = line_start(lines, line);                                                 \
    const SortEntry *const sorted = a + start.a, last = {sorted[first].key, length};                   \
    if (first && sorted[first - 1].key == last.key) return;                                            \
    int64_t reach = 1;                                                                                 \
    while (first + reach < length && sorted[first + reach].key == last.key) reach *= 2;                \
    const int64_t end = first_after(sorted, first + reach / 2 + 1, least(first + reach, length), last); \
    TYPE_##T *const target = &c[start.c + (int64_t)last.key * lines->along.strides.c], value = *target; \
    for (int64_t i = first; i < end; i++) value = combine(value, b[start.b + sorted[i].index * lines->along.strides.b]); \
    *target = value

/* A thread copies one element of the lines to its place in `c`. */
#define COPY_KERNEL(T)                                                                                 \
    CALL_OPERANDS(TYPE_##T, TYPE_##T, TYPE_##T, Lines, lines);                                         \
    const int64_t length = lines->along.extent;                                                        \
    const LineOffsets at = lines_move(line_start(lines, worker / length), &lines->along, worker % length); \
    if (worker / length < shares->lines) c[at.c] = a[at.a]
// clang-format on

#endif
