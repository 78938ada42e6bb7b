/* Non-maximum suppression: the best box is kept, those that overlap it too much are dropped, and so on. */
#include <string.h>

#include "base/numbers.h"
#include "ops/host/counts.h"

enum { LANES = 4, GROUPS_BETWEEN_LOOKS = 4, BOXES_BETWEEN_INTERRUPTS = 256 };

typedef float Floats __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t Lanes __attribute__((vector_size(sizeof(Floats))));

/* Several boxes. One with no area overlaps nothing, and so fills unused lanes. */
typedef struct BoxGroup {
    Floats low[2], high[2], area;
} BoxGroup;

typedef struct ScoredBox {
    float score;
    int64_t box;
} ScoredBox;

static int64_t group_count(int64_t boxes) {
    return round_up(ceil_div(boxes, LANES), GROUPS_BETWEEN_LOOKS);
}

void *host_suppression_room(Hosting *hosting, int64_t count) {
    return host_scratch(
        hosting, group_count(count) * (int64_t)sizeof(BoxGroup) + count * (int64_t)sizeof(ScoredBox), 1);
}

/* A heap, since few of the candidates may ever be needed. Of equal scores, the earlier box is the better. */

static bool is_better(ScoredBox a, ScoredBox b) {
    return a.score > b.score || (a.score == b.score && a.box < b.box);
}

static void sift_down(ScoredBox *heap, int64_t count, int64_t at) {
    ScoredBox moving = heap[at];
    for (int64_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_better(heap[child + 1], heap[child]);
        if (!is_better(heap[child], moving)) break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

static int64_t make_heap(const Suppression *suppression, ScoredBox *heap) {
    int64_t count = 0;
    for (int64_t box = 0; box < suppression->count; box++)
        if (!suppression->has_least_score || suppression->scores[box] > suppression->least_score)
            heap[count++] = (ScoredBox){suppression->scores[box], box};
    for (int64_t at = count / 2 - 1; at >= 0; at--) sift_down(heap, count, at);
    return count;
}

static Floats pick(Lanes first, Floats a, Floats b) {
    return (Floats)(((Lanes)a & first) | ((Lanes)b & ~first));
}

/* The box in every lane. */
static BoxGroup read_box(const float *numbers, bool centred) {
    BoxGroup box;
    for (int axis = 0; axis < 2; axis++) {
        float a = numbers[axis], b = numbers[axis + 2];
        box.low[axis] = (centred ? a - b / 2 : MIN(a, b)) - (Floats){0};
        box.high[axis] = (centred ? a + b / 2 : MAX(a, b)) - (Floats){0};
    }
    box.area = (box.high[0] - box.low[0]) * (box.high[1] - box.low[1]);
    return box;
}

static Floats shared_length(const BoxGroup *a, const BoxGroup *b, int axis) {
    return pick(a->high[axis] < b->high[axis], a->high[axis], b->high[axis]) -
           pick(a->low[axis] > b->low[axis], a->low[axis], b->low[axis]);
}

static bool any_lane(Lanes lanes) {
    uint64_t halves[2];
    memcpy(halves, &lanes, sizeof halves);
    return halves[0] | halves[1];
}

static bool overlaps_any(const BoxGroup *box, const BoxGroup *kept, int64_t groups, float most_overlap) {
    for (const BoxGroup *end = kept + groups; kept < end;) {
        Lanes found = {0};
        for (int i = 0; i < GROUPS_BETWEEN_LOOKS; i++, kept++) {
            Floats first = shared_length(box, kept, 0), second = shared_length(box, kept, 1);
            Floats shared = first * second;
            found |= (first > 0) & (second > 0) & (shared / (box->area + kept->area - shared) > most_overlap);
        }
        if (any_lane(found)) return true;
    }
    return false;
}

static void keep_box(const BoxGroup *box, BoxGroup *kept, int64_t number) {
    BoxGroup *group = &kept[number / LANES];
    if (number % ((int64_t)LANES * GROUPS_BETWEEN_LOOKS) == 0)
        memset(group, 0, GROUPS_BETWEEN_LOOKS * sizeof *group);
    for (int axis = 0; axis < 2; axis++) {
        group->low[axis][number % LANES] = box->low[axis][0];
        group->high[axis][number % LANES] = box->high[axis][0];
    }
    group->area[number % LANES] = box->area[0];
}

int64_t host_suppress(Hosting *hosting, const Suppression *suppression, void *room, int64_t *kept) {
    BoxGroup *groups = room;
    ScoredBox *heap = (ScoredBox *)(groups + group_count(suppression->count));
    int64_t count = 0;
    for (int64_t left = make_heap(suppression, heap); left > 0 && count < suppression->most;) {
        if (left % BOXES_BETWEEN_INTERRUPTS == 0 && host_interrupted(hosting)) return -1;
        int64_t best = heap[0].box;
        heap[0] = heap[--left];
        sift_down(heap, left, 0);
        BoxGroup box = read_box(suppression->boxes + 4 * best, suppression->centred);
        if (overlaps_any(&box, groups, group_count(count), suppression->most_overlap)) continue;
        keep_box(&box, groups, count);
        kept[count++] = best;
    }
    return count;
}
