/* The reach is computed by the graph itself, in each run, so a mask may come from anywhere.
 *
 * The operators between the scores and their softmax never turn a greater score into a smaller one. Applied
 * to a ceiling and a floor in place of the scores, they show the keys whose weight is zero whatever the
 * scores between those two. That needs only the mask, so heads and layers share it. A row may use it if the
 * sizes of its query and of the keys hold its scores between the two, and the values are finite. */
#include "graph/masked_keys.h"

#include <math.h>

#include "graph/attention_weights.h"
#include "graph/draft.h"

enum {
    LEAST_QUERIES = 128, /* that pay for a pass over the keys and the values */
    LEAST_KEYS = 256,
    KEY_BLOCK = 32,
    LONGEST_PATH = 12,
    DEEPEST_MASK = 3,
};

static const double SCORE_CEILING = 4096;  /* a mask of -10,000 still hides a key */
static const double VANISHING = -128;      /* its exponential is 0 */
static const double ROUNDING_SLACK = 1.02; /* also for factors that are rounded to bfloat16 */
static const double LEAST_BOUND = 1e-30;   /* covers the rounding of subnormal terms */

/* From the softmax's operand down to the matmul that makes the scores. */
typedef struct ScorePath {
    int length;
    Node *nodes[LONGEST_PATH + 1];
} ScorePath;

static bool only_regroups_rows(const Node *node) {
    return without_reshapes(node) != node && node_row_length(node) == node_row_length(node->inputs[0]);
}

static bool is_same_for_all_keys(const Node *node) {
    return node->prim == PRIM_VIEW && !node->view->strides[node->shape.rank - 1];
}

static bool changes_float_width(const Node *node) {
    return node->prim == PRIM_CAST && dtype_is(node->dtype, KIND_FLOAT) && dtype_size(node->dtype) > 1 &&
           dtype_is(node->inputs[0]->dtype, KIND_FLOAT);
}

/* Whether the weights are a softmax, or one with more zeros. */
static bool find_weights(Graph *graph, Node *node, Softmax *softmax) {
    for (int i = 0; i <= LONGEST_PATH; i++) {
        if (find_softmax(graph, node, softmax)) return true;
        if (only_regroups_rows(node) || changes_float_width(node))
            node = node->inputs[0];
        else if (node->prim == PRIM_SELECT && graph_splat_number(node->inputs[2]) == 0)
            node = node->inputs[1];
        else if (node->prim == PRIM_SELECT && graph_splat_number(node->inputs[1]) == 0)
            node = node->inputs[2];
        else
            return false;
    }
    return false;
}

/* Whether reading it twice more takes no more memory. One number for each row may come from the
 * scores themselves. */
static bool is_cheap_mask(const Node *node, int depth) {
    if (!node->input_count) return true;
    if (node->prim == PRIM_VIEW && node->count > node->inputs[0]->count)
        return depth || !isnan(graph_splat_number(node)) || !is_same_for_all_keys(node);
    bool is_cheap = depth < DEEPEST_MASK && (node->prim == PRIM_VIEW || prim_is_elementwise(node->prim));
    for (int i = 0; is_cheap && i < node->input_count; i++)
        is_cheap = is_cheap_mask(node->inputs[i], depth + 1);
    return is_cheap;
}

/* Attention gives zeros to a row of the mask that shows no key. Looking for one reads all of the row, which
 * the kernel of the scores is not to do. */
static void search_mask_apart(Node *weights) {
    while (only_regroups_rows(weights)) weights = weights->inputs[0];
    if (weights->prim != PRIM_SELECT || !is_same_for_all_keys(weights->inputs[0])) return;
    Node *shows_any = weights->inputs[0]->inputs[0];
    if (shows_any->prim == PRIM_NOT_EQUAL && shows_any->inputs[0]->prim == PRIM_REDUCE &&
        is_cheap_mask(shows_any->inputs[0]->inputs[0], 0))
        shows_any->is_unfused = true;
}

static bool applies_mask(const Node *node) {
    return node->prim == PRIM_ADD || node->prim == PRIM_MAX || node->prim == PRIM_SELECT;
}

/* Whether the node never falls as this input rises. */
static bool rises_with(const Node *node, int input) {
    if (node->prim == PRIM_MUL) return graph_splat_number(node->inputs[1 - input]) > 0;
    if (node->prim == PRIM_DIV) return input == 0 && graph_splat_number(node->inputs[1]) > 0;
    if (!applies_mask(node))
        return only_regroups_rows(node) || changes_float_width(node) || node->prim == PRIM_TANH;
    for (int i = 0; i < node->input_count; i++)
        if (i != input && !is_cheap_mask(node->inputs[i], 0)) return false;
    return node->inputs[input]->dtype == node->dtype;
}

static bool find_path(Node *node, int depth, ScorePath *path) {
    path->nodes[path->length = depth] = node;
    if (node->prim == PRIM_MATMUL) return node->dtype == FUSEL_FLOAT32;
    for (int i = 0; depth < LONGEST_PATH && i < node->input_count; i++)
        if (rises_with(node, i) && find_path(node->inputs[i], depth + 1, path)) return true;
    return false;
}

/* x with the rows of another node, but its own length of them. */
static Node *with_rows_of(Graph *graph, Node *x, const Node *other) {
    if (!x) return NULL;
    Shape shape = other->shape;
    shape.dims[shape.rank - 1] = node_row_length(x);
    return graph_reshape(graph, x, &shape);
}

/* What node `last` of the path would be, were node `first` x. */
static Node *follow(Graph *graph, const ScorePath *path, int first, int last, Node *x) {
    for (int at = first - 1; x && at >= last; at--) {
        const Node *node = path->nodes[at];
        Node *inputs[3] = {0};
        for (int i = 0; i < node->input_count; i++) {
            Scalar splat;
            inputs[i] = node->inputs[i] == path->nodes[at + 1] ? x : node->inputs[i];
            if (inputs[i] != x && graph_splat(inputs[i], &splat))
                inputs[i] = graph_scalar(graph, inputs[i]->dtype, splat);
        }
        x = node->prim == PRIM_VIEW     ? with_rows_of(graph, x, node)
            : node->prim == PRIM_CAST   ? graph_cast(graph, x, node->dtype)
            : node->prim == PRIM_TANH   ? graph_unary(graph, PRIM_TANH, x)
            : node->prim == PRIM_SELECT ? graph_select(graph, inputs[0], inputs[1], inputs[2])
                                        : graph_binary(graph, node->prim, inputs[0], inputs[1]);
    }
    return x;
}

/* Without the repeats along any but its last `kept` axes. */
static Node *unrepeated(Graph *graph, Node *x, int kept) {
    if (!x || x->prim != PRIM_VIEW) return x;
    Slice slice = slice_whole(&x->shape);
    for (int axis = 0; axis < slice.rank - kept; axis++)
        if (!x->view->strides[axis]) slice.axes[axis].count = 1;
    return graph_slice(graph, x, &slice);
}

static Node *with_number(Graph *graph, Prim prim, Node *x, double number) {
    return x ? graph_binary(graph, prim, x, graph_float(graph, x->dtype, number)) : NULL;
}

/* The softmax's operand, if all scaled scores were this one. */
static Node *masked_score(Graph *graph, const ScorePath *path, int scaled, double score) {
    const Node *scores = path->nodes[scaled];
    Node *all = graph_filled(graph, scores->dtype, &scores->shape, scalar_from_double(scores->dtype, score));
    return unrepeated(graph, follow(graph, path, scaled, 0, all), 1);
}

static Node *reach_of_mask(Graph *graph, Node *highest, Node *lowest) {
    AxisSet keys = AXIS(highest->shape.rank - 1);
    Node *peak = graph_reduce(graph, PRIM_MAX, lowest, keys, true);
    /* An infinite peak becomes NaN, which hides nothing. */
    peak = graph_binary(graph, PRIM_ADD, peak, graph_binary(graph, PRIM_SUB, peak, peak));
    Node *is_hidden = with_number(graph, PRIM_LESS, graph_binary(graph, PRIM_SUB, highest, peak), VANISHING);
    Node *shown = graph_select(graph, is_hidden, graph_int(graph, FUSEL_INT32, 0),
                               graph_iota(graph, FUSEL_INT32, node_row_length(highest)));
    Node *block = with_number(graph, PRIM_DIV, graph_reduce(graph, PRIM_MAX, shown, keys, true), KEY_BLOCK);
    return with_number(graph, PRIM_MUL, with_number(graph, PRIM_ADD, block, 1), KEY_BLOCK);
}

static Node *largest_in_each_matrix(Graph *graph, Node *x) {
    int rank = x->shape.rank;
    Node *sizes = graph_unary(graph, PRIM_ABS, unrepeated(graph, x, 2));
    return graph_reduce(graph, PRIM_MAX, sizes, axes_between(rank - 2, rank), true);
}

/* For each row. A score is at most the sum of its query's magnitudes times the largest in any key. A sum over
 * the keys would bound it closer, but would keep a cache from growing in place: see growth.h. */
static Node *scores_are_moderate(Graph *graph, const ScorePath *path, int scaled) {
    const Node *scores = path->nodes[path->length];
    Node *queries = graph_reduce(graph, PRIM_ADD, graph_unary(graph, PRIM_ABS, scores->inputs[0]),
                                 AXIS(scores->shape.rank - 1), true);
    Node *bound = graph_binary(graph, PRIM_MUL, queries, largest_in_each_matrix(graph, scores->inputs[1]));
    bound = with_number(graph, PRIM_MUL, with_number(graph, PRIM_ADD, bound, LEAST_BOUND), ROUNDING_SLACK);
    Node *is_finite =
        with_rows_of(graph, with_number(graph, PRIM_LESS, bound, INFINITY), path->nodes[scaled]);
    Node *is_low = with_number(graph, PRIM_LESS, follow(graph, path, path->length, scaled, bound),
                               SCORE_CEILING / ROUNDING_SLACK);
    return graph_binary(graph, PRIM_AND, is_finite, is_low);
}

/* A weight that only products read is held in no form that another operator could. */
static bool has_constant_factor(const Node *matmul) {
    return without_views_or_casts(matmul->inputs[0])->prim == PRIM_CONSTANT ||
           without_views_or_casts(matmul->inputs[1])->prim == PRIM_CONSTANT;
}

/* The node of the path that the first mask is applied to, or 0. A cap after that is not followed. */
static int find_scaled_scores(const ScorePath *path) {
    int scaled = path->length;
    while (scaled > 0 && !applies_mask(path->nodes[scaled - 1])) scaled--;
    for (int at = 0; at < scaled; at++)
        if (path->nodes[at]->prim == PRIM_TANH) return 0;
    return scaled;
}

/* NULL, with no error, where it would not pay. */
static Node *reach_of(Graph *graph, const Node *matmul, Node *scores) {
    ScorePath path;
    while (only_regroups_rows(scores)) scores = scores->inputs[0];
    int scaled = find_path(scores, 0, &path) ? find_scaled_scores(&path) : 0;
    if (!scaled || has_constant_factor(matmul) || has_constant_factor(path.nodes[path.length])) return NULL;
    Node *highest = masked_score(graph, &path, scaled, SCORE_CEILING);
    Node *lowest = masked_score(graph, &path, scaled, -SCORE_CEILING);
    if (!highest || !lowest) return NULL;
    const int64_t *matrix = &matmul->inputs[0]->shape.dims[matmul->shape.rank - 2];
    bool is_for_each_head = highest->count == scores->count && scores->count > matrix[0] * matrix[1];
    if (is_for_each_head || is_same_for_all_keys(highest)) return NULL;
    Shape rows = scores->shape;
    rows.dims[rows.rank - 1] = 1;
    Node *reach = graph_broadcast(graph, reach_of_mask(graph, highest, lowest), &rows);
    Node *holds = graph_binary(
        graph, PRIM_AND, with_rows_of(graph, scores_are_moderate(graph, &path, scaled), matmul),
        with_number(graph, PRIM_LESS, largest_in_each_matrix(graph, matmul->inputs[1]), INFINITY));
    return graph_select(graph, holds, with_rows_of(graph, reach, matmul),
                        graph_int(graph, FUSEL_INT32, matrix[1]));
}

Node *with_reach(Graph *graph, Node *matmul) {
    if (!matmul || matmul->prim != PRIM_MATMUL || !pass_enabled(graph->disabled, PASS_SKIP_MASKED_KEYS))
        return matmul;
    Node *weights = matmul->inputs[0];
    int64_t queries = weights->shape.dims[weights->shape.rank - 2], keys = node_row_length(weights);
    Softmax softmax;
    if (queries < LEAST_QUERIES || keys < LEAST_KEYS || keys > INT32_MAX - KEY_BLOCK ||
        !find_weights(graph, weights, &softmax))
        return matmul;
    Node *reach = reach_of(graph, matmul, softmax.scores);
    if (!reach) return context_ok(graph->cx) ? matmul : NULL;
    search_mask_apart(weights);
    reach->is_unfused = true;
    Node draft = {.prim = PRIM_MATMUL, .dtype = matmul->dtype, .shape = matmul->shape, .input_count = 3};
    draft.softmax = softmax.peak->softmax = softmax.sum->softmax = softmax.peak->id;
    draft.inputs = (Node *[]){weights, matmul->inputs[1], reach};
    return graph_finish(graph, &draft);
}
