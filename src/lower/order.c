/* Orders the steps of a call that writes: each read as early as its edges allow, each write as late. */
#include "base/numbers.h"
#include "lower/driver.h"

/* A step's height is the most reads and writes on any path that starts with it. Returns the greatest. */
static int find_heights(const Wiring *wiring, int *heights) {
    int greatest = 0;
    for (int i = wiring->steps.count - 1; i >= 0; i--) {
        const NodeStep *step = &wiring->steps.items[i];
        heights[i] += step->writes + step->reads;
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
        if (step->writes) {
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
    for (int i = 0; i < count; i++) any_write |= wiring->steps.items[i].writes;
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
    int *places = heights;
    for (int i = 0; i < count; i++) {
        places[i] = starts[rounds[i]]++;
        for (int j = 0; j < steps[i].after_count; j++) steps[i].after[j] = places[steps[i].after[j]];
        wiring->steps.items[places[i]] = steps[i];
    }
    return true;
}

bool chain_steps(Context *cx, Wiring *wiring) {
    Context scratch = {.error = cx->error};
    Map owners = {0};
    NodeStep *steps = wiring->steps.items;
    bool ok = true;
    wiring->first_step = NO_STEP;
    for (int i = wiring->steps.count - 1; ok && i >= 0; i--) {
        const ModelNode *node = steps[i].node;
        NodeStep *owner = node->within ? map_get(&owners, &node->within->owner, sizeof node) : NULL;
        int *first = owner ? &owner->firsts[node->within - owner->node->subgraphs] : &wiring->first_step;
        steps[i].owner = owner ? (int)(owner - steps) : NO_STEP;
        steps[i].next = *first;
        *first = i;
        if (!node->subgraph_count) continue;
        steps[i].firsts = NEW_ARRAY(cx, int, node->subgraph_count);
        ok = steps[i].firsts && map_put(&scratch, &owners, &steps[i].node, sizeof node, &steps[i]);
        for (int k = 0; ok && k < node->subgraph_count; k++) steps[i].firsts[k] = NO_STEP;
    }
    context_release(&scratch);
    return ok;
}
