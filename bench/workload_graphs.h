/* The graphs that bench_workloads times: pieces of real models, then others with awkward sizes and types. */
#ifndef FUSEL_BENCH_WORKLOAD_GRAPHS_H
#define FUSEL_BENCH_WORKLOAD_GRAPHS_H

#include "ops/composites.h"

enum { MAX_WORKLOAD_SLOTS = 32 };

/* Its inputs are all made before its first output. Integer inputs index the rows of input 0. */
typedef struct Workload {
    Graph *graph;
    uint64_t random; /* from which sizes are drawn */
    int input_count;
    Node *inputs[MAX_WORKLOAD_SLOTS];
} Workload;

static Node *add_input(Workload *workload, DType dtype, Shape shape) {
    int slot = workload->input_count++;
    return workload->inputs[slot] = graph_input(workload->graph, slot, dtype, &shape);
}

static void add_output(Workload *workload, Node *node) {
    graph_output(workload->graph, node, workload->input_count + workload->graph->outputs.count);
}

#define WORKLOAD(name) static void name(Workload *w, Graph *g, int64_t n)
#define SHAPE(...) ((Shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})
#define TYPED_INPUT(dtype, ...) add_input(w, dtype, SHAPE(__VA_ARGS__))
#define INPUT(...) TYPED_INPUT(FUSEL_FLOAT32, __VA_ARGS__)
#define OUTPUT(node) add_output(w, node)

#define ADD(a, b) op_add(g, a, b)
#define SUB(a, b) op_sub(g, a, b)
#define MUL(a, b) op_mul(g, a, b)
#define DIV(a, b) op_div(g, a, b)
#define PLUS(x, value) op_with_scalar(g, PRIM_ADD, x, value)
#define TIMES(x, value) op_with_scalar(g, PRIM_MUL, x, value)
#define APPLY(id, x) graph_unary(g, PRIM_##id, x)
#define SUM(x, axes) graph_reduce(g, PRIM_ADD, x, axes, true)
#define MEAN(x, axes) op_mean(g, x, axes, true)

static Node *scaled_by_root_mean_square(Graph *g, Node *x, AxisSet axes) {
    return MUL(x, op_activate(g, ACTIVATION_RSQRT, PLUS(MEAN(MUL(x, x), axes), 1e-5), 0, 0));
}

static Node *standardized(Graph *g, Node *x, AxisSet axes) {
    return scaled_by_root_mean_square(g, SUB(x, MEAN(x, axes)), axes);
}

static Node *normalized_rows(Graph *g, Node *x) {
    return DIV(x, PLUS(SUM(x, AXIS(1)), 1e-20));
}

static void assign(Graph *g, Node *variable, struct SliceAxis columns, Node *value) {
    Slice slice = slice_whole(&variable->shape);
    slice.axes[1] = columns;
    graph_output(g, graph_update_slice(g, variable, &slice, value), variable->slot);
}

WORKLOAD(row_normalize) {
    OUTPUT(normalized_rows(g, INPUT(n, 1024)));
}

WORKLOAD(row_normalize_tail7) {
    OUTPUT(normalized_rows(g, INPUT(n * 146, 7)));
}

WORKLOAD(bias_gelu) {
    Node *h = ADD(INPUT(n, 1024), INPUT(1024));
    OUTPUT(MUL(TIMES(h, 0.5), PLUS(APPLY(ERF, TIMES(h, 0.7071067811865476)), 1)));
}

WORKLOAD(swiglu) {
    Node *gate = INPUT(n, 1024), *up = INPUT(n, 1024);
    OUTPUT(MUL(MUL(gate, APPLY(SIGMOID, gate)), up));
}

WORKLOAD(masked_softmax) {
    Node *scores = INPUT(n / 32, 64, 512), *mask = INPUT(n / 32, 1, 512);
    OUTPUT(op_softmax(g, ADD(TIMES(scores, 0.125), mask), AXIS(2)));
}

WORKLOAD(residual_layer_norm) {
    Node *h = ADD(INPUT(n, 1024), INPUT(n, 1024)), *gamma = INPUT(1024), *beta = INPUT(1024);
    OUTPUT(ADD(MUL(standardized(g, h, AXIS(1)), gamma), beta));
}

WORKLOAD(layer_norm_backward) {
    Node *dy = INPUT(n, 1024), *unit = INPUT(n, 1024), *scaled = MUL(dy, INPUT(1024)), *rstd = INPUT(n, 1);
    Node *centred = SUB(scaled, MEAN(scaled, AXIS(1)));
    OUTPUT(MUL(SUB(centred, MUL(unit, MEAN(MUL(scaled, unit), AXIS(1)))), rstd));
    OUTPUT(SUM(MUL(dy, unit), AXIS(0)));
    OUTPUT(SUM(dy, AXIS(0)));
}

WORKLOAD(rms_norm_bf16) {
    Node *x = TYPED_INPUT(FUSEL_BFLOAT16, n / 2, 4096), *weight = TYPED_INPUT(FUSEL_BFLOAT16, 4096);
    OUTPUT(MUL(op_cast_like(g, scaled_by_root_mean_square(g, op_widen(g, x), AXIS(1)), x), weight));
}

WORKLOAD(adam) {
    Node *weights = INPUT(n * 512), *gradient = INPUT(n * 512);
    Node *m = ADD(TIMES(INPUT(n * 512), 0.9), TIMES(gradient, 0.1));
    Node *v = ADD(TIMES(INPUT(n * 512), 0.999), MUL(TIMES(gradient, 0.001), gradient));
    OUTPUT(SUB(weights, DIV(TIMES(m, 1e-3), PLUS(APPLY(SQRT, v), 1e-8))));
    OUTPUT(m);
    OUTPUT(v);
}

WORKLOAD(rope) {
    Node *x = INPUT(n / 4, 32, 128), *cosines = INPUT(n / 4, 1, 128), *sines = INPUT(n / 4, 1, 128);
    Node *halves[] = {APPLY(NEG, op_slice(g, x, 2, 64, 64)), op_slice(g, x, 2, 0, 64)};
    OUTPUT(ADD(MUL(x, cosines), MUL(graph_concat(g, halves, 2, 2), sines)));
}

WORKLOAD(batch_norm_train) {
    Node *x = INPUT(n * 4, 256), *gamma = INPUT(256), *beta = INPUT(256);
    OUTPUT(ADD(MUL(standardized(g, x, AXIS(0)), gamma), beta));
}

WORKLOAD(mean_squared_error) {
    Node *error = SUB(INPUT(n, 1024), INPUT(n, 1024));
    OUTPUT(MEAN(MEAN(MUL(error, error), AXIS(1)), AXIS(0)));
}

WORKLOAD(transpose_add) {
    Node *a = INPUT(n, 1024), *b = INPUT(1024, n);
    OUTPUT(ADD(a, op_swap_axes(g, b, 0, 1)));
}

WORKLOAD(embedding_bag) {
    Node *table = INPUT(n * 16, 64), *ids = TYPED_INPUT(FUSEL_INT64, n, 20);
    OUTPUT(APPLY(TANH, SUM(op_gather(g, table, ids, 0, 0, true), AXIS(1))));
}

WORKLOAD(feature_concat) {
    Node *parts[26];
    for (int i = 0; i < 26; i++) {
        Node *feature = INPUT(n * 4, 4 + i % 13);
        parts[i] = MUL(APPLY(SIGMOID, feature), feature);
    }
    OUTPUT(graph_concat(g, parts, 26, 1));
}

WORKLOAD(fm_interaction) {
    Node *e = INPUT(n * 2, 39, 10), *total = SUM(e, AXIS(1));
    OUTPUT(TIMES(SUM(SUB(MUL(total, total), SUM(MUL(e, e), AXIS(1))), AXIS(2)), 0.5));
}

WORKLOAD(assign_rows) {
    Node *cache = INPUT(n, 20, 128);
    assign(g, cache, (struct SliceAxis){1, 2, 8, -1}, INPUT(n, 8, 128));
}

WORKLOAD(assign_narrow) {
    Node *table = INPUT(n * 64, 12);
    assign(g, table, (struct SliceAxis){3, 1, 5, -1}, INPUT(n * 64, 5));
}

WORKLOAD(odd_layer_norm_771) {
    Node *x = INPUT(n * 4 / 3, 771), *gamma = INPUT(771), *beta = INPUT(771);
    OUTPUT(ADD(MUL(standardized(g, x, AXIS(1)), gamma), beta));
}

WORKLOAD(odd_softmax_3) {
    OUTPUT(op_softmax(g, INPUT(n * 341, 3), AXIS(1)));
}

WORKLOAD(odd_softmax_77) {
    OUTPUT(op_softmax(g, INPUT(n * 13, 77), AXIS(1)));
}

WORKLOAD(odd_log_softmax_50257) {
    OUTPUT(op_log_softmax(g, INPUT(n / 48 + 1, 50257), AXIS(1)));
}

WORKLOAD(odd_channel_norm) {
    Node *x = INPUT(n / 16, 21, 27, 29), *gamma = INPUT(21, 1, 1);
    OUTPUT(
        op_activate(g, ACTIVATION_RELU, MUL(standardized(g, x, AXIS(0) | AXIS(2) | AXIS(3)), gamma), 0, 0));
}

WORKLOAD(odd_group_norm) {
    OUTPUT(standardized(g, INPUT(n / 32, 250, 32, 4), AXIS(1) | AXIS(3)));
}

WORKLOAD(odd_middle_sum_4x4) {
    OUTPUT(SUM(INPUT(n * 64, 4, 4), AXIS(1)));
}

WORKLOAD(odd_upsample) {
    OUTPUT(graph_broadcast(g, INPUT(n, 1, 100, 1, 3), &SHAPE(n, 2, 100, 2, 3)));
}

WORKLOAD(odd_any_7) {
    Node *nonzero = op_with_scalar(g, PRIM_NOT_EQUAL, INPUT(n * 146, 7), 0);
    OUTPUT(graph_reduce(g, PRIM_OR, nonzero, AXIS(1), false));
}

WORKLOAD(odd_column_sum_5) {
    OUTPUT(SUM(INPUT(n * 205, 5), AXIS(0)));
}

WORKLOAD(odd_dropout_f16) {
    Node *x = TYPED_INPUT(FUSEL_FLOAT16, n, 1999), *keep = TYPED_INPUT(FUSEL_BOOL, n, 1999);
    OUTPUT(graph_select(g, keep, TIMES(x, 1.25), op_constant_like(g, x, 0)));
}

WORKLOAD(odd_swap_heads) {
    Node *x = INPUT(n / 32, 41, 10, 80), *bias = INPUT(10, 80);
    OUTPUT(op_swap_axes(g, ADD(x, bias), 1, 2));
}

WORKLOAD(odd_channels_last) {
    OUTPUT(op_move_axis(g, TIMES(INPUT(n / 32, 3, 10923), 0.5), 1, 2));
}

WORKLOAD(odd_argmax_1000) {
    OUTPUT(op_arg_extreme(g, PRIM_MAX, INPUT(n, 1000), 1, false, false));
}

WORKLOAD(odd_dot_with_transpose) {
    Node *a = INPUT(n, 1000), *b = INPUT(1000, n);
    OUTPUT(SUM(MUL(a, op_swap_axes(g, b, 0, 1)), AXIS(1)));
}

WORKLOAD(odd_instance_norm) {
    OUTPUT(standardized(g, INPUT(n / 32, 400, 80), AXIS(1)));
}

WORKLOAD(odd_softmax_middle) {
    OUTPUT(op_softmax(g, INPUT(n / 4, 21, 197), AXIS(1)));
}

WORKLOAD(odd_softmax_151936) {
    OUTPUT(op_softmax(g, INPUT(n / 150 + 1, 151936), AXIS(1)));
}

WORKLOAD(odd_normalize_f64) {
    OUTPUT(normalized_rows(g, TYPED_INPUT(FUSEL_FLOAT64, n, 500)));
}

typedef struct WorkloadKind {
    const char *name;
    void (*build)(Workload *workload, Graph *graph, int64_t rows);
} WorkloadKind;

#define KIND(name) \
    { #name, name }
static const WorkloadKind workload_kinds[] = {
    KIND(row_normalize),
    KIND(row_normalize_tail7),
    KIND(bias_gelu),
    KIND(swiglu),
    KIND(masked_softmax),
    KIND(residual_layer_norm),
    KIND(layer_norm_backward),
    KIND(rms_norm_bf16),
    KIND(adam),
    KIND(rope),
    KIND(batch_norm_train),
    KIND(mean_squared_error),
    KIND(transpose_add),
    KIND(embedding_bag),
    KIND(feature_concat),
    KIND(fm_interaction),
    KIND(assign_rows),
    KIND(assign_narrow),
    KIND(odd_layer_norm_771),
    KIND(odd_softmax_3),
    KIND(odd_softmax_77),
    KIND(odd_log_softmax_50257),
    KIND(odd_channel_norm),
    KIND(odd_group_norm),
    KIND(odd_middle_sum_4x4),
    KIND(odd_upsample),
    KIND(odd_any_7),
    KIND(odd_column_sum_5),
    KIND(odd_dropout_f16),
    KIND(odd_swap_heads),
    KIND(odd_channels_last),
    KIND(odd_argmax_1000),
    KIND(odd_dot_with_transpose),
    KIND(odd_instance_norm),
    KIND(odd_softmax_middle),
    KIND(odd_softmax_151936),
    KIND(odd_normalize_f64),
};

#endif
