/* Decision trees in the form in which they are walked. forest.c walks them, and trees.c reads them from a
 * node. */
#ifndef FUSEL_OPS_ONNX_ML_FOREST_H
#define FUSEL_OPS_ONNX_ML_FOREST_H

#include "ops/onnx/ml/ml.h"

enum { IF_OUTSIDE, IF_INSIDE, IF_MISSING, OUTCOMES };

/* Every comparison asks whether a feature lies in [low, high]. A leaf leads to itself. */
typedef struct TreeNode {
    double low, high;
    int32_t feature, next[OUTCOMES];
} TreeNode;

typedef struct Vote {
    int32_t node, target;
    double weight;
} Vote;

/* In the order of TreeEnsemble's numbers. */
typedef enum Aggregate { AGGREGATE_AVERAGE, AGGREGATE_SUM, AGGREGATE_MIN, AGGREGATE_MAX } Aggregate;

typedef struct Forest {
    LIST(TreeNode) nodes;
    LIST(int32_t) roots;
    LIST(Vote) votes;
    Aggregate aggregate;
    int64_t target_count;
    /* Set by forest_finish: */
    int64_t feature_count;
    int32_t *first_votes; /* by node, and one more */
} Forest;

/* For a forest whose numbers of nodes are in range. Refuses a cycle, and sorts the votes by node. */
bool forest_finish(Checking *checking, Forest *forest);
/* For a node whose `prepared` is a Forest. */
HostRun forest_run;

#endif
