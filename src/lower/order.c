/* Orders the steps of a call that writes: each read as early as its edges allow, each write as late. */
#include "base/numbers.h"
#include "lower/driver.h"

static bool step_writes(const NodeStep *step) {
    return step->node->op->writes != 0;
}

static bool step_reads(const Wiring *wiring, const NodeStep *step) {
    const ModelNode *node = step->node;
    for (int i = 0; !step->folded && i < node->input_count; i++) {
        int value = step->operands[i];
        if (value != NO_VALUE && wiring->wires.items[value].is_alias && !operator_writes(node->op, i))
            return true;
    }
    return false;
}

/* A step's height is the most reads and writes on any path that starts with it. Returns the greatest. */
static int find_heights(const Wiring *wiring, int *heights) {
    int greatest = 0;
    for (int i = wiring->steps.count - 1; i >= 0; i--) {
        const NodeStep *step = &wiring->steps.items[i];
        heights[i] += step_writes(step) + step_reads(wiring, step);
        greatest = MAX(greatest, heights[i]);
        for (int j = 0; j < step->after_count; j++)
            heights[step->after[j]] = MAX(heights[step->after[j]], heights[i]);
    }
    return greatest;
}

/* A write goes in an odd round, the later the less waits for it; any other step in the first even round
 * after its inputs. */
static void find_rounds(const Wiring *wiring, const int *heights, int greatest, int *rounds) {
    for (int i = 0; i < wiring->steps.count; i++) {
        const NodeStep *step = &wiring->steps.items[i];
        if (step_writes(step)) {
            rounds[i] = 2 * (greatest - heights[i]) + 1;
            continue;
        }
        for (int j = 0; j < step->after_count; j++)
            rounds[i] = MAX(rounds[i], (int)round_up(rounds[step->after[j]], 2));
    }
}

bool order_reads_first(Context *cx, Wiring *wiring) {
    int count = wiring->steps.count;
    bool any_write = false;
    for (int i = 0; i < count; i++) any_write |= step_writes(&wiring->steps.items[i]);
    if (!any_write) return true;

    int *heights = NEW_ARRAY(cx, int, count), *rounds = NEW_ARRAY(cx, int, count);
    NodeStep *steps = context_copy(cx, wiring->steps.items, (size_t)count, sizeof(NodeStep));
    if (!heights || !rounds || !steps) return false;
    int greatest = find_heights(wiring, heights), round_count = 2 * greatest + 1;
    find_rounds(wiring, heights, greatest, rounds);

    int *starts = NEW_ARRAY(cx, int, round_count + 1);
    if (!starts) return false;
    for (int i = 0; i < count; i++) starts[rounds[i] + 1]++;
    for (int round = 0; round < round_count; round++) starts[round + 1] += starts[round];
    for (int i = 0; i < count; i++) wiring->steps.items[starts[rounds[i]]++] = steps[i];
    return true;
}
