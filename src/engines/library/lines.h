/* Scan, sort and scatter: calls that treat each line along one axis on its own. Neighbouring lines, the
 * lanes of a task, advance together, so that a line across memory costs no more than one along it.
 *
 * This file stands alone, so that it can be pasted into generated C. */
#ifndef FUSEL_ENGINES_LIBRARY_LINES_H
#define FUSEL_ENGINES_LIBRARY_LINES_H

#include <stdbool.h>
#include <stdint.h>

enum { LINES_RANK = 16, TASK_LANES = 64 };

/* In elements, for the two operands and the result. */
typedef struct LineOffsets {
    int64_t a, b, c;
} LineOffsets;

typedef struct LineAxis {
    int64_t extent;
    LineOffsets strides;
} LineAxis;

/* All members are int64_t, so that a description can be written out as a list. */
typedef struct Lines {
    LineAxis along, lanes;
    int64_t backward, kept; /* `kept` is the length of a sort's result */
    int64_t outer_rank;
    LineAxis outer[LINES_RANK];
} Lines;

static inline LineOffsets lines_move(LineOffsets at, const LineAxis *axis, int64_t count) {
    return (LineOffsets){at.a + count * axis->strides.a, at.b + count * axis->strides.b,
                         at.c + count * axis->strides.c};
}

/* Where a task starts; gives its number of lanes. */
static inline int64_t lines_start(const Lines *lines, int64_t task, LineOffsets *start) {
    int64_t groups = (lines->lanes.extent + TASK_LANES - 1) / TASK_LANES,
            first_lane = task % groups * TASK_LANES;
    *start = lines_move((LineOffsets){0, 0, 0}, &lines->lanes, first_lane);
    task /= groups;
    for (int64_t axis = lines->outer_rank - 1; axis >= 0; task /= lines->outer[axis--].extent)
        *start = lines_move(*start, &lines->outer[axis], task % lines->outer[axis].extent);
    return lines->lanes.extent - first_lane < TASK_LANES ? lines->lanes.extent - first_lane : TASK_LANES;
}

/* Each DEFINE_ macro defines a function that runs tasks [first, end). */
#define LINES_ROUTINE(name)                                                                                  \
    static void name(const void *description, const void *a, const void *b __attribute__((unused)), void *c, \
                     void *scratch __attribute__((unused)), int64_t first, int64_t end)

/* `combine` takes and gives `Total`, which is wider than `Element` in a sum of floats. */
#define DEFINE_SCAN(name, Element, Total, combine)                                                       \
    LINES_ROUTINE(name) {                                                                                \
        const Lines *lines = description;                                                                \
        Total totals[TASK_LANES];                                                                        \
        for (int64_t task = first; task < end; task++) {                                                 \
            LineOffsets start;                                                                           \
            int64_t lanes = lines_start(lines, task, &start), length = lines->along.extent;              \
            for (int64_t i = 0; i < length; i++) {                                                       \
                LineOffsets at = lines_move(start, &lines->along, lines->backward ? length - 1 - i : i); \
                for (int64_t lane = 0; lane < lanes; lane++) {                                           \
                    Total term = ((const Element *)a)[at.a + lane * lines->lanes.strides.a];             \
                    totals[lane] = i ? combine(totals[lane], term) : term;                               \
                    ((Element *)c)[at.c + lane] = (Element)totals[lane];                                 \
                }                                                                                        \
            }                                                                                            \
        }                                                                                                \
    }

/* `a` is the indices and `b` the updates. The result holds the base already. */
#define SCATTER_OVERWRITES(old, update) (update)
#define DEFINE_SCATTER(name, Element, combine)                                                              \
    LINES_ROUTINE(name) {                                                                                   \
        const Lines lines = *(const Lines *)description;                                                    \
        for (int64_t task = first; task < end; task++) {                                                    \
            LineOffsets start;                                                                              \
            int64_t lanes = lines_start(&lines, task, &start);                                              \
            for (int64_t i = 0; i < lines.along.extent; i++) {                                              \
                LineOffsets at = lines_move(start, &lines.along, i);                                        \
                for (int64_t lane = 0; lane < lanes; lane++, at = lines_move(at, &lines.lanes, 1)) {        \
                    Element *target =                                                                       \
                        (Element *)c + start.c + lane + ((const int64_t *)a)[at.a] * lines.along.strides.c; \
                    *target = combine(*target, ((const Element *)b)[at.b]);                                 \
                }                                                                                           \
            }                                                                                               \
        }                                                                                                   \
    }

/* A sort keeps the best so far in a heap, with the worst of them on top. Ties go by index, so it is stable.
 */
typedef struct SortEntry {
    uint64_t key;
    int64_t index;
} SortEntry;

static inline bool sorts_after(SortEntry a, SortEntry b) {
    return (a.key > b.key) | ((a.key == b.key) & (a.index > b.index));
}

/* Puts `entry` in the place of heap[at], or further down. */
static inline void sort_sift(SortEntry *heap, int64_t count, int64_t at, SortEntry entry) {
    for (int64_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && sorts_after(heap[child + 1], heap[child]);
        if (!sorts_after(heap[child], entry)) break;
        heap[at] = heap[child];
    }
    heap[at] = entry;
}

static inline void sort_offer(SortEntry *heap, int64_t kept, SortEntry entry) {
    if (entry.index < kept)
        sort_sift(heap, kept, kept - 1 - entry.index, entry);
    else if (entry.key < heap[0].key)
        sort_sift(heap, kept, 0, entry);
}

static inline void sort_drain(SortEntry *heap, int64_t count, int64_t *indices, int64_t stride) {
    while (count--) {
        indices[count * stride] = heap[0].index;
        sort_sift(heap, count, 0, heap[count]);
    }
}

/* Keys are in the order of the values. The two zeros are equal, and NaN is above everything. */
static inline uint64_t sort_key_unsigned(uint64_t value) {
    return value;
}

static inline uint64_t sort_key_signed(int64_t value) {
    return (uint64_t)value ^ (uint64_t)1 << 63;
}

static inline uint64_t sort_key_float(double value) {
    uint64_t bits;
    value += 0.0;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return value != value ? ~(uint64_t)0 : value < 0 ? ~bits : bits | (uint64_t)1 << 63;
}

/* A sort has one lane. Its scratch holds `kept` entries. */
#define DEFINE_ARGSORT(name, Element, key)                                                    \
    LINES_ROUTINE(name) {                                                                     \
        const Lines *lines = description;                                                     \
        uint64_t flip = lines->backward ? ~(uint64_t)0 : 0;                                   \
        for (int64_t task = first; task < end; task++) {                                      \
            LineOffsets start;                                                                \
            lines_start(lines, task, &start);                                                 \
            for (int64_t i = 0; i < lines->along.extent; i++) {                               \
                Element value = ((const Element *)a)[start.a + i * lines->along.strides.a];   \
                sort_offer(scratch, lines->kept, (SortEntry){key(value) ^ flip, i});          \
            }                                                                                 \
            sort_drain(scratch, lines->kept, (int64_t *)c + start.c, lines->along.strides.c); \
        }                                                                                     \
    }

#endif
