/* Graphs for bench_workloads whose inner sizes are drawn from a seed, so that no size can be tuned for. */
#ifndef FUSEL_BENCH_DRAWN_GRAPHS_H
#define FUSEL_BENCH_DRAWN_GRAPHS_H

#include <math.h>

#include "base/numbers.h"
#include "workload_graphs.h"

/* Evenly on a logarithmic scale. */
static int64_t drawn(Workload *w, double low, double high) {
    for (int round = 0; round < 3; round++)
        w->random = (w->random ^ w->random >> 29) * 6364136223846793005U + 1442695040888963407U;
    return llround(low * pow(high / low, (double)(w->random >> 40) / (1 << 24)));
}

/* How many items of that many elements make as much as `n` rows of 1,024. */
static int64_t items(int64_t n, int64_t elements) {
    return MAX(n * 1024 / elements, 1);
}

#define SLICE(x, axis, start, count) op_slice(g, x, axis, start, count)

WORKLOAD(drawn_lstm_cell) {
    int64_t width = drawn(w, 40, 700), rows = items(n, 4 * width);
    Node *all = INPUT(rows, 4 * width), *cell = INPUT(rows, width), *gates[4];
    for (int i = 0; i < 4; i++)
        gates[i] = graph_unary(g, i == 2 ? PRIM_TANH : PRIM_SIGMOID, SLICE(all, 1, i * width, width));
    cell = ADD(MUL(gates[1], cell), MUL(gates[0], gates[2]));
    OUTPUT(MUL(gates[3], APPLY(TANH, cell)));
    OUTPUT(cell);
}

WORKLOAD(drawn_attention_pool) {
    int64_t length = drawn(w, 12, 120), width = drawn(w, 12, 100), batch = items(n, length * width);
    Node *keys = INPUT(batch, length, width), *query = INPUT(batch, 1, width);
    Node *weights = APPLY(EXP, TIMES(SUM(MUL(keys, query), AXIS(2)), 0.01));
    OUTPUT(DIV(SUM(MUL(keys, weights), AXIS(1)), SUM(weights, AXIS(1))));
}

WORKLOAD(drawn_logistic_loss) {
    int64_t width = drawn(w, 3, 60);
    Node *p = APPLY(SIGMOID, INPUT(items(n, width), width)), *labels = INPUT(items(n, width), width);
    Node *one = op_constant_like(g, p, 1);
    OUTPUT(MEAN(ADD(MUL(labels, APPLY(LOG, p)), MUL(SUB(one, labels), APPLY(LOG, SUB(one, p)))), AXIS(0)));
}

WORKLOAD(drawn_stencil) {
    int64_t width = drawn(w, 300, 3000), height = items(n, width);
    Node *image = INPUT(height, width);
#define SHIFTED(down, right) SLICE(SLICE(image, 0, down, height - 2), 1, right, width - 2)
    OUTPUT(TIMES(ADD(ADD(ADD(SHIFTED(0, 1), SHIFTED(2, 1)), SHIFTED(1, 0)), SHIFTED(1, 2)), 0.25));
}

WORKLOAD(drawn_group_norm) {
    int64_t width = drawn(w, 4, 40);
    Node *x = INPUT(items(n, width * 196 * 8), 196, 8, width), *gamma = INPUT(8, width);
    Node *centred = SUB(x, MEAN(MEAN(x, AXIS(3)), AXIS(1)));
    Node *variance = MEAN(MEAN(MUL(centred, centred), AXIS(3)), AXIS(1));
    OUTPUT(MUL(MUL(centred, op_activate(g, ACTIVATION_RSQRT, PLUS(variance, 1e-5), 0, 0)), gamma));
}

WORKLOAD(drawn_rotate_pairs) {
    int64_t pairs = drawn(w, 16, 64);
    Node *x = INPUT(items(n, 64 * pairs), 32, pairs, 2), *even = SLICE(x, 3, 0, 1), *odd = SLICE(x, 3, 1, 1);
    Node *cosines = INPUT(32, pairs, 1), *sines = INPUT(32, pairs, 1);
    Node *parts[] = {SUB(MUL(even, cosines), MUL(odd, sines)), ADD(MUL(even, sines), MUL(odd, cosines))};
    OUTPUT(graph_concat(g, parts, 2, 3));
}

WORKLOAD(drawn_box_areas) {
    Node *boxes = INPUT(items(n, 4), 4);
#define EDGE(i) op_index(g, boxes, 1, i)
    OUTPUT(MUL(SUB(EDGE(2), EDGE(0)), SUB(EDGE(3), EDGE(1))));
}

WORKLOAD(drawn_channels_first) {
    int64_t side = drawn(w, 50, 300);
    Node *image = INPUT(items(n, 3 * side * side), side, side, 3), *mean = INPUT(3);
    OUTPUT(TIMES(graph_reshape(g, op_move_axis(g, SUB(image, mean), 3, 1), &SHAPE(image->count)), 0.5));
}

WORKLOAD(drawn_best_class) {
    int64_t classes = drawn(w, 10, 1000);
    Node *logits = INPUT(items(n, classes), classes), *prior = INPUT(classes);
    OUTPUT(graph_cast(g, op_arg_extreme(g, PRIM_MAX, ADD(logits, prior), 1, false, false), FUSEL_INT32));
}

WORKLOAD(drawn_short_rows) {
    int64_t width = drawn(w, 17, 127);
    OUTPUT(normalized_rows(g, INPUT(items(n, width), width)));
}

WORKLOAD(drawn_long_softmax) {
    int64_t width = 3 * drawn(w, 50000, 60000);
    Node *scores = INPUT(items(n, width), width), *mask = INPUT(width);
    OUTPUT(op_softmax(g, ADD(TIMES(scores, 0.125), mask), AXIS(1)));
}

WORKLOAD(drawn_batch_norm) {
    int64_t channels = drawn(w, 20, 600);
    Node *x = INPUT(items(n, channels), channels), *gamma = INPUT(channels), *beta = INPUT(channels);
    OUTPUT(ADD(MUL(standardized(g, x, AXIS(0)), gamma), beta));
}

WORKLOAD(drawn_rms_norm_bf16) {
    int64_t width = drawn(w, 500, 5000);
    Node *x = TYPED_INPUT(FUSEL_BFLOAT16, items(2 * n, width), width);
    Node *weight = TYPED_INPUT(FUSEL_BFLOAT16, width);
    OUTPUT(MUL(op_cast_like(g, scaled_by_root_mean_square(g, op_widen(g, x), AXIS(1)), x), weight));
}

WORKLOAD(drawn_embedding_bag) {
    int64_t width = drawn(w, 8, 128);
    Node *table = INPUT(items(n, width), width), *ids = TYPED_INPUT(FUSEL_INT64, items(n, width) / 16, 20);
    OUTPUT(APPLY(TANH, SUM(op_gather(g, table, ids, 0, 0, true), AXIS(1))));
}

static const WorkloadKind drawn_kinds[] = {
    KIND(drawn_lstm_cell),     KIND(drawn_attention_pool), KIND(drawn_logistic_loss),
    KIND(drawn_stencil),       KIND(drawn_group_norm),     KIND(drawn_rotate_pairs),
    KIND(drawn_box_areas),     KIND(drawn_channels_first), KIND(drawn_best_class),
    KIND(drawn_short_rows),    KIND(drawn_long_softmax),   KIND(drawn_batch_norm),
    KIND(drawn_rms_norm_bf16), KIND(drawn_embedding_bag),
};

#endif
