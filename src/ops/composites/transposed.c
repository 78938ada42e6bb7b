/* Transposed convolution. Each phase of the output, its places modulo the strides, is a plain convolution
 * with some of the filter's taps, so no product has a zero that was put between the input's elements. */
#include "ops/composites/checks.h"

Node *op_overlap_add(Graph *graph, Node *x, int axis, int64_t stride, int64_t dilation, int64_t before,
                     int64_t extent) {
    if (!has_axis(graph, x, axis + 1)) return NULL;
    int64_t size = x->shape.dims[axis], count = x->shape.dims[axis + 1];
    int64_t span = MAX(MIN(extent_product(count - 1, stride), MAX_ELEMENTS) +
                           MIN(extent_product(size - 1, dilation), MAX_ELEMENTS) + 1,
                       0);
    Node *taps = op_with_scalar(graph, PRIM_MUL, graph_iota(graph, FUSEL_INT64, size), (double)dilation);
    Node *starts = op_with_scalar(graph, PRIM_MUL, graph_iota(graph, FUSEL_INT64, count), (double)stride);
    Shape whole = x->shape;
    whole.dims[axis] = span;
    whole.dims[axis + 1] = 1;
    Node *zeros = op_squeeze(graph, op_fill(graph, x->dtype, &whole, 0), AXIS(axis + 1));
    Node *sums = op_scatter(graph, zeros, op_add(graph, op_expand(graph, taps, AXIS(1)), starts), x, axis,
                            false, PRIM_ADD);
    return op_pad_axis(graph, sums, axis, -before, extent + before - span, PAD_CONSTANT, NULL);
}

typedef struct Transposed {
    Graph *graph;
    const Convolution *convolution;
    int spatial;
    int64_t batch, filters, extents[MAX_SPATIAL_RANK]; /* of the result */
} Transposed;

/* The convolution that gives one phase, settled axis by axis. No filter means that no tap reaches it. */
typedef struct OutputPhase {
    Node *x, *filter;
    Convolution convolution;
} OutputPhase;

static OutputPhase narrowed_to(const Transposed *transposed, OutputPhase phase, int i, int64_t residue) {
    Graph *graph = transposed->graph;
    if (!phase.filter || !phase.x) return phase;
    int64_t stride = transposed->convolution->strides[i], dilation = transposed->convolution->dilations[i];
    int64_t size = phase.filter->shape.dims[2 + i], shift = transposed->convolution->pad_before[i] + residue;
    int64_t step = stride / common_divisor(stride, dilation), first = 0;
    while (first < step && (first * dilation - shift) % stride != 0) first++;
    if (first >= MIN(step, size)) return (OutputPhase){0};
    int64_t taps = ceil_div(size - first, step), last = first + (taps - 1) * step,
            spacing = step * dilation / stride;
    int64_t extent = phase.x->shape.dims[2 + i], before = (last * dilation - shift) / stride;
    int64_t after = ceil_div(transposed->extents[i], stride) + (taps - 1) * spacing - before - extent;
    if (extent + MIN(before, 0) + MIN(after, 0) <= 0) return (OutputPhase){0};
    phase.x = op_pad_axis(graph, phase.x, 2 + i, MIN(before, 0), MIN(after, 0), PAD_CONSTANT, NULL);
    phase.filter = op_slice_step(graph, phase.filter, 2 + i, last, -step, taps);
    phase.convolution.strides[i] = 1;
    phase.convolution.dilations[i] = spacing;
    phase.convolution.pad_before[i] = MAX(before, 0);
    phase.convolution.pad_after[i] = MAX(after, 0);
    return phase;
}

/* Channels last. */
static Node *one_phase(const Transposed *transposed, OutputPhase phase, DType dtype) {
    Graph *graph = transposed->graph;
    int spatial = transposed->spatial;
    if (phase.filter)
        return op_move_axis(graph, graph_convolve(graph, phase.x, phase.filter, &phase.convolution), 1,
                            spatial + 1);
    Shape shape = {spatial + 2, {transposed->batch}};
    for (int i = 0; i < spatial; i++)
        shape.dims[1 + i] = ceil_div(transposed->extents[i], transposed->convolution->strides[i]);
    shape.dims[spatial + 1] = transposed->filters;
    return op_fill(graph, dtype, &shape, 0);
}

enum { MOST_PHASES = 32 };

/* The phases of the spatial axes from i on, woven together. */
static Node *woven(const Transposed *transposed, OutputPhase phase, int i,
                   DType dtype) { // NOLINT(misc-no-recursion)
    Graph *graph = transposed->graph;
    if (i == transposed->spatial) return one_phase(transposed, phase, dtype);
    Node *parts[MOST_PHASES];
    int count = (int)transposed->convolution->strides[i];
    for (int residue = 0; residue < count; residue++)
        parts[residue] = woven(transposed, narrowed_to(transposed, phase, i, residue), i + 1, dtype);
    return op_flatten(graph, op_stack(graph, parts, count, i + 2), i + 1, i + 3);
}

static Node *by_phases(const Transposed *transposed, Node *x, Node *filter) {
    Graph *graph = transposed->graph;
    int64_t groups = transposed->convolution->groups;
    Node *grouped = op_unflatten(graph, filter, 0, (int64_t[]){groups, filter->shape.dims[0] / groups}, 2);
    OutputPhase all = {x, op_flatten(graph, op_swap_axes(graph, grouped, 1, 2), 0, 2), {.groups = groups}};
    Node *y = woven(transposed, all, 0, x->dtype);
    for (int i = 0; i < transposed->spatial; i++) y = op_slice(graph, y, 1 + i, 0, transposed->extents[i]);
    return op_move_axis(graph, y, transposed->spatial + 1, 1);
}

/* For long strides: one product gives every element's whole block, and the blocks are then added up. */
static Node *by_blocks(const Transposed *transposed, Node *x, Node *filter) {
    Graph *graph = transposed->graph;
    const Convolution *convolution = transposed->convolution;
    int spatial = transposed->spatial;
    int64_t split[] = {convolution->groups, filter->shape.dims[0] / convolution->groups};
    Node *weights = op_unflatten(graph, op_flatten(graph, filter, 1, spatial + 2), 0, split, 2);
    Node *columns = op_unflatten(graph, op_flatten(graph, x, 2, spatial + 2), 1, split, 2);
    Shape shape = {2 + 2 * spatial, {transposed->batch, transposed->filters}};
    for (int i = 0; i < spatial; i++) {
        shape.dims[2 + i] = filter->shape.dims[2 + i];
        shape.dims[2 + spatial + i] = x->shape.dims[2 + i];
    }
    Node *y = graph_reshape(graph, graph_matmul(graph, op_swap_axes(graph, weights, 1, 2), columns), &shape);
    for (int i = 0; i < spatial; i++)
        y = op_overlap_add(graph, op_move_axis(graph, y, 2 + spatial, 3 + i), 2 + i, convolution->strides[i],
                           convolution->dilations[i], convolution->pad_before[i], transposed->extents[i]);
    return y;
}

Node *op_convolve_transposed(Graph *graph, Node *x, Node *filter, const Convolution *convolution) {
    if (!has_rank(graph, x, 3) || !filter) return NULL;
    if (x->shape.rank > 2 + MAX_SPATIAL_RANK || filter->shape.rank != x->shape.rank || filter->count == 0 ||
        filter->shape.dims[0] != x->shape.dims[1] || convolution->groups < 1 ||
        x->shape.dims[1] % convolution->groups != 0)
        return graph_fail(graph, FUSEL_INVALID,
                          "cannot convolve %s with a transposed filter %s in %" PRId64 " groups",
                          shape_text(&x->shape).text, shape_text(&filter->shape).text, convolution->groups);
    Transposed transposed = {graph, convolution, x->shape.rank - 2, x->shape.dims[0],
                             .filters = filter->shape.dims[1] * convolution->groups};
    for (int i = 0; i < transposed.spatial; i++) {
        int64_t steps =
            MIN(extent_product(x->shape.dims[2 + i] - 1, convolution->strides[i]), 2 * MAX_ELEMENTS);
        int64_t reach =
            MIN(extent_product(filter->shape.dims[2 + i] - 1, convolution->dilations[i]), 2 * MAX_ELEMENTS);
        transposed.extents[i] = steps + reach + 1 - convolution->pad_before[i] - convolution->pad_after[i];
        if (transposed.extents[i] < 0 || transposed.extents[i] > MAX_ELEMENTS)
            return graph_fail(graph, FUSEL_INVALID, "spatial axis %d would have %" PRId64 " elements", i,
                              transposed.extents[i]);
    }
    bool few_phases = axes_volume(convolution->strides, ALL_AXES(transposed.spatial)) <= MOST_PHASES;
    return few_phases ? by_phases(&transposed, x, filter) : by_blocks(&transposed, x, filter);
}
