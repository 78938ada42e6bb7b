/* Scan, sort and scatter: calls that treat each line along one axis on its own. Neighbouring lines, the
 * lanes of a task, advance together, so that a line across memory costs no more than one along it.
 *
 * This file stands alone, so that it can be pasted into generated C and CUDA. */
#ifndef FUSEL_KERNELS_LINES_LINES_H
#define FUSEL_KERNELS_LINES_LINES_H

#include <stdbool.h>
#include <stdint.h>

enum { LINES_RANK = 16, TASK_LANES = 64 };

/* One line may take minutes, so a routine asks now and then whether to give up. */
#ifndef LINES_INTERRUPTED
#define LINES_INTERRUPTED() false
#endif
#define LINES_GO_ON(step) (((step)&0xfff) != 0xfc0 || !LINES_INTERRUPTED())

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
    int64_t shares;         /* a power of two in a scatter of whole rows, and otherwise 0 */
    int64_t outer_rank;
    LineAxis outer[LINES_RANK];
} Lines;

static inline LineOffsets lines_move(LineOffsets at, const LineAxis *axis, int64_t count) {
    at.a += count * axis->strides.a;
    at.b += count * axis->strides.b;
    at.c += count * axis->strides.c;
    return at;
}

/* Where a task starts; gives its number of lanes. */
static inline int64_t lines_start(const Lines *lines, int64_t task, LineOffsets *start) {
    int64_t groups = (lines->lanes.extent + TASK_LANES - 1) / TASK_LANES,
            first_lane = task % groups * TASK_LANES;
    const LineOffsets origin = {0, 0, 0};
    *start = lines_move(origin, &lines->lanes, first_lane);
    task /= groups;
    for (int64_t axis = lines->outer_rank - 1; axis >= 0; task /= lines->outer[axis--].extent)
        *start = lines_move(*start, &lines->outer[axis], task % lines->outer[axis].extent);
    return lines->lanes.extent - first_lane < TASK_LANES ? lines->lanes.extent - first_lane : TASK_LANES;
}

/* Each DEFINE_ macro defines a function that runs tasks [first, end). */
#define LINES_ROUTINE(name)                                                                                  \
    static void name(const void *description, const void *a, const void *b __attribute__((unused)), void *c, \
                     void *scratch __attribute__((unused)), int64_t first, int64_t end)

/* A line by itself keeps its total in a register. */
#define DEFINE_LINE_SCAN(name, Element, Total, combine)                                       \
    static inline void name(const Lines *lines, const Element *terms, Element *totals) {      \
        const LineAxis along = lines->along;                                                  \
        int64_t step = lines->backward ? -1 : 1, at = lines->backward ? along.extent - 1 : 0; \
        Total total = 0;                                                                      \
        for (int64_t i = 0; i < along.extent && LINES_GO_ON(i); i++, at += step) {            \
            Total term = terms[at * along.strides.a];                                         \
            total = i ? combine(total, term) : term;                                          \
            totals[at * along.strides.c] = (Element)total;                                    \
        }                                                                                     \
    }

/* `combine` takes and gives `Total`, which is wider than `Element` in a sum of floats. */
#define DEFINE_SCAN(name, Element, Total, combine)                                                       \
    DEFINE_LINE_SCAN(name##_line, Element, Total, combine)                                               \
    LINES_ROUTINE(name) {                                                                                \
        const Lines *lines = description;                                                                \
        Total totals[TASK_LANES];                                                                        \
        for (int64_t task = first; task < end; task++) {                                                 \
            LineOffsets start;                                                                           \
            int64_t lanes = lines_start(lines, task, &start), length = lines->along.extent;              \
            if (lanes == 1) name##_line(lines, (const Element *)a + start.a, (Element *)c + start.c);    \
            for (int64_t i = 0; lanes > 1 && i < length && LINES_GO_ON(i); i++) {                        \
                LineOffsets at = lines_move(start, &lines->along, lines->backward ? length - 1 - i : i); \
                for (int64_t lane = 0; lane < lanes; lane++) {                                           \
                    Total term = ((const Element *)a)[at.a + lane * lines->lanes.strides.a];             \
                    totals[lane] = i ? combine(totals[lane], term) : term;                               \
                    ((Element *)c)[at.c + lane] = (Element)totals[lane];                                 \
                }                                                                                        \
            }                                                                                            \
        }                                                                                                \
    }

/* Where all lanes have the same indices, a scatter moves whole rows. Its tasks are then each split into
 * `shares`, which own different rows of the result: so a row still takes its updates in order. */
enum { ROW_BATCH = 64, ROWS_SHARED_TOGETHER = 16 };

/* Lists the places in [from, from + ROW_BATCH) whose rows are in shares [first, end), and
 * gives their number. */
static inline int lines_own_rows(const Lines *lines, const int64_t *indices, int64_t from, int64_t first,
                                 int64_t end, int64_t *places) {
    int count = 0;
    for (int64_t i = from; i < from + ROW_BATCH && i < lines->along.extent; i++) {
        uint64_t run = (uint64_t)indices[i * lines->along.strides.a] / ROWS_SHARED_TOGETHER;
        places[count] = i;
        count += (run & (uint64_t)(lines->shares - 1)) - (uint64_t)first < (uint64_t)(end - first);
    }
    return count;
}

/* Blocks of four, read before they are written, are what compilers turn into vectors. */
#define DEFINE_ROW_UPDATE(name, Element, combine)                                                  \
    static inline void name(Element *row, const Element *updates, int64_t stride, int64_t lanes) { \
        int64_t lane = 0;                                                                          \
        for (Element block[4]; stride == 1 && lane + 4 <= lanes; lane += 4) {                      \
            for (int i = 0; i < 4; i++) block[i] = combine(row[lane + i], updates[lane + i]);      \
            __builtin_memcpy(row + lane, block, sizeof block);                                     \
        }                                                                                          \
        for (; lane < lanes; lane++) row[lane] = combine(row[lane], updates[lane * stride]);       \
    }

#define DEFINE_ROW_SCATTER(name, Element, update)                                                            \
    LINES_ROUTINE(name) {                                                                                    \
        const Lines lines = *(const Lines *)description;                                                     \
        for (int64_t task = first / lines.shares; task * lines.shares < end; task++) {                       \
            LineOffsets start, step = lines.along.strides;                                                   \
            int64_t lanes = lines_start(&lines, task, &start), base = task * lines.shares,                   \
                    places[ROW_BATCH];                                                                       \
            const int64_t *indices = (const int64_t *)a + start.a;                                           \
            Element *rows = (Element *)c + start.c;                                                          \
            for (int64_t from = 0; from < lines.along.extent && LINES_GO_ON(from); from += ROW_BATCH) {      \
                int count = lines_own_rows(&lines, indices, from, first - base, end - base, places);         \
                for (int i = 0; i < count; i++)                                                              \
                    __builtin_prefetch(rows + indices[places[i] * step.a] * step.c);                         \
                for (int i = 0; i < count; i++)                                                              \
                    update(rows + indices[places[i] * step.a] * step.c,                                      \
                           (const Element *)b + start.b + places[i] * step.b, lines.lanes.strides.b, lanes); \
            }                                                                                                \
        }                                                                                                    \
    }

/* `a` is the indices and `b` the updates. The result holds the base already. */
#define SCATTER_OVERWRITES(old, update) (update)
#define DEFINE_SCATTER(name, Element, combine)                                                              \
    DEFINE_ROW_UPDATE(name##_row, Element, combine)                                                         \
    DEFINE_ROW_SCATTER(name##_rows, Element, name##_row)                                                    \
    LINES_ROUTINE(name) {                                                                                   \
        const Lines lines = *(const Lines *)description;                                                    \
        if (lines.shares) {                                                                                 \
            name##_rows(description, a, b, c, scratch, first, end);                                         \
            return;                                                                                         \
        }                                                                                                   \
        for (int64_t task = first; task < end; task++) {                                                    \
            LineOffsets start;                                                                              \
            int64_t lanes = lines_start(&lines, task, &start);                                              \
            for (int64_t i = 0; i < lines.along.extent && LINES_GO_ON(i); i++) {                            \
                LineOffsets at = lines_move(start, &lines.along, i);                                        \
                for (int64_t lane = 0; lane < lanes; lane++, at = lines_move(at, &lines.lanes, 1)) {        \
                    Element *target =                                                                       \
                        (Element *)c + start.c + lane + ((const int64_t *)a)[at.a] * lines.along.strides.c; \
                    *target = combine(*target, ((const Element *)b)[at.b]);                                 \
                }                                                                                           \
            }                                                                                               \
        }                                                                                                   \
    }

/* A sort keeps the best so far in a heap, with the worst of them on top. Ties go by index, so
 * it is stable. */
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
    while (count-- && LINES_GO_ON(count)) {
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
                if (!LINES_GO_ON(i)) return;                                                  \
                Element value = ((const Element *)a)[start.a + i * lines->along.strides.a];   \
                sort_offer(scratch, lines->kept, (SortEntry){key(value) ^ flip, i});          \
            }                                                                                 \
            sort_drain(scratch, lines->kept, (int64_t *)c + start.c, lines->along.strides.c); \
        }                                                                                     \
    }

#endif
