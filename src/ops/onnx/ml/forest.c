#include "ops/onnx/ml/forest.h"

#include <inttypes.h>
#include <math.h>

static bool is_leaf(const Forest *forest, int32_t number) {
    const int32_t *next = forest->nodes.items[number].next;
    return next[IF_OUTSIDE] == number && next[IF_INSIDE] == number;
}

/* Takes away the nodes that nothing leads to, until none are left, or only cycles. */
static bool has_no_cycle(Context *scratch, const Forest *forest) {
    int count = forest->nodes.count, listed = 0;
    int32_t *arrivals = NEW_ARRAY(scratch, int32_t, count), *free_nodes = NEW_ARRAY(scratch, int32_t, count);
    if (!arrivals || !free_nodes) return false;
    for (int i = 0; i < count; i++)
        for (int outcome = 0; outcome < OUTCOMES && !is_leaf(forest, i); outcome++)
            arrivals[forest->nodes.items[i].next[outcome]]++;
    for (int i = 0; i < count; i++)
        if (arrivals[i] == 0) free_nodes[listed++] = i;
    for (int i = 0; i < listed; i++)
        for (int outcome = 0; outcome < OUTCOMES && !is_leaf(forest, free_nodes[i]); outcome++) {
            int32_t next = forest->nodes.items[free_nodes[i]].next[outcome];
            if (--arrivals[next] == 0) free_nodes[listed++] = next;
        }
    return listed == count;
}

static bool sort_votes(Context *cx, Context *scratch, Forest *forest) {
    const Vote *votes =
        context_copy(scratch, forest->votes.items, (size_t)forest->votes.count, sizeof *votes);
    int32_t *firsts = forest->first_votes = NEW_ARRAY(cx, int32_t, forest->nodes.count + 2);
    if (!votes || !firsts) return false;
    for (int i = 0; i < forest->votes.count; i++) firsts[votes[i].node + 2]++;
    for (int i = 0; i < forest->nodes.count; i++) firsts[i + 2] += firsts[i + 1];
    for (int i = 0; i < forest->votes.count; i++) forest->votes.items[firsts[votes[i].node + 1]++] = votes[i];
    return true;
}

bool forest_finish(Checking *checking, Forest *forest) {
    Context scratch = {.error = checking->cx->error};
    for (int i = 0; i < forest->nodes.count; i++)
        forest->feature_count = MAX(forest->feature_count, forest->nodes.items[i].feature + INT64_C(1));
    bool ok = (has_no_cycle(&scratch, forest) || check_fail(checking, "a tree leads in a circle")) &&
              sort_votes(checking->cx, &scratch, forest);
    context_release(&scratch);
    return ok;
}

/* A block of samples goes through one tree after another, so that both stay in the cache. Several walks go
 * side by side, since each step waits for a load. */
enum { BLOCK_SAMPLES = 128, WALKS = 8, NANOSECONDS_FOR_A_WALK = 15 };

typedef struct Walks {
    const double *samples[WALKS];
    int32_t at[WALKS];
} Walks;

static void walk_to_leaves(const TreeNode *nodes, Walks *walks) {
    for (int32_t moved = 1; moved;) {
        moved = 0;
#pragma GCC unroll 8
        for (int i = 0; i < WALKS; i++) {
            const TreeNode *node = &nodes[walks->at[i]];
            double x = walks->samples[i][node->feature];
            int32_t next = node->next[((x >= node->low) & (x <= node->high)) + IF_MISSING * (x != x)];
            moved |= next ^ walks->at[i];
            walks->at[i] = next;
        }
    }
}

/* A minimum or a maximum starts as a NaN, which fmin and fmax pass over. */
static void cast_votes(const Forest *forest, int32_t leaf, double *scores) {
    const Vote *votes = forest->votes.items;
    for (int32_t i = forest->first_votes[leaf]; i < forest->first_votes[leaf + 1]; i++) {
        double *score = &scores[votes[i].target];
        if (forest->aggregate <= AGGREGATE_SUM)
            *score += votes[i].weight;
        else
            *score = forest->aggregate == AGGREGATE_MIN ? fmin(*score, votes[i].weight)
                                                        : fmax(*score, votes[i].weight);
    }
}

/* The walks are taken tree by tree, and within a tree sample by sample. */
static void score_block(const Forest *forest, const double *samples, int64_t width, int count,
                        double *scores) {
    for (int tree = 0, sample = 0; tree < forest->roots.count;) {
        Walks walks;
        int walked[WALKS], started = 0;
        for (int i = 0; i < WALKS; i++) {
            bool is_spare = tree == forest->roots.count;
            walked[i] = sample;
            walks.samples[i] = samples + sample * width;
            walks.at[i] = forest->roots.items[tree - is_spare];
            started += !is_spare;
            if (is_spare || ++sample < count) continue;
            sample = 0;
            tree++;
        }
        walk_to_leaves(forest->nodes.items, &walks);
        for (int i = 0; i < started; i++)
            cast_votes(forest, walks.at[i], scores + walked[i] * forest->target_count);
    }
}

typedef struct Scoring {
    const Hosting *hosting;
    const double *samples;
    int64_t width;
    double *scores;
} Scoring;

static void score_samples(void *argument, int64_t first, int64_t end) {
    const Scoring *scoring = argument;
    const Forest *forest = scoring->hosting->node->prepared;
    for (; first < end && !host_should_stop(scoring->hosting); first += BLOCK_SAMPLES)
        score_block(forest, scoring->samples + first * scoring->width, scoring->width,
                    (int)MIN(end - first, BLOCK_SAMPLES), scoring->scores + first * forest->target_count);
}

bool forest_run(Hosting *hosting) {
    const Forest *forest = hosting->node->prepared;
    const Tensor *x = hosting->inputs[0];
    if (x->shape.rank < 1 || x->shape.rank > 2 || !dtype_is(x->dtype, KIND_NUMBER) ||
        x->shape.dims[x->shape.rank - 1] < forest->feature_count)
        return host_fail(hosting, "its input is %s%s, but must have rows of %" PRId64 " numbers",
                         dtype_name(x->dtype), shape_text(&x->shape).text, forest->feature_count);
    int64_t count = x->shape.rank == 2 ? x->shape.dims[0] : 1, width = x->shape.dims[x->shape.rank - 1],
            targets = forest->target_count;
    const double *samples = host_elements_as(hosting, 0, FUSEL_FLOAT64);
    double *scores = samples ? host_output(hosting, 0, FUSEL_FLOAT64, &(Shape){2, {count, targets}}) : NULL;
    if (!scores) return false;
    bool adds = forest->aggregate <= AGGREGATE_SUM;
    for (int64_t i = 0; i < count * targets; i++) scores[i] = adds ? 0 : NAN;
    host_share(hosting, count, count * forest->roots.count * NANOSECONDS_FOR_A_WALK, score_samples,
               &(Scoring){hosting, samples, width, scores});
    if (host_interrupted(hosting)) return false;
    for (int64_t i = 0; forest->aggregate != AGGREGATE_SUM && i < count * targets; i++)
        scores[i] = adds ? scores[i] / MAX(forest->roots.count, 1) : isnan(scores[i]) ? 0 : scores[i];
    return context_ok(hosting->cx);
}
