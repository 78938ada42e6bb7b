/* Slices, gathers and scatters. */
#include <inttypes.h>

#include "ops/onnx/onnx.h"

/* Going backwards from before the first element gives nothing by the slice rule, but ONNX clamps such a
 * start to the first element. */
static Node *clamped_starts(Lowering *lowering, const SliceOperands *operands, const Shape *shape) {
    Graph *graph = lowering->graph;
    Ints steps, axes;
    if (!read_ints(lowering, operands->strides, &steps) || !read_ints(lowering, operands->axes, &axes))
        return NULL;
    bool backwards = false;
    for (int i = 0; i < steps.count; i++) backwards |= steps.items[i] < 0;
    bool well_formed = steps.count <= shape->rank && steps.count == operands->begin->count &&
                       (!axes.present || axes.count == steps.count);
    if (!backwards || !well_formed) return operands->begin;
    int64_t lowest[MAX_RANK];
    for (int i = 0, axis; i < steps.count; i++) {
        if (!resolve_axis(lowering, axes.present ? axes.items[i] : i, shape->rank, &axis)) return NULL;
        lowest[i] = -shape->dims[axis];
    }
    return graph_binary(graph, PRIM_MAX, graph_cast(graph, operands->begin, FUSEL_INT64),
                        graph_ints(graph, FUSEL_INT64, lowest, steps.count));
}

static SliceOperands slice_operands(Lowering *lowering) {
    if (lowering->node->version < 10 && variant_of(lowering) != SLICE_ALWAYS_BY_INPUTS)
        return (SliceOperands){.begin = attribute_list(lowering, "starts"),
                               .end = attribute_list(lowering, "ends"),
                               .axes = attribute_list(lowering, "axes")};
    return (SliceOperands){.begin = optional_input(lowering, 1),
                           .end = optional_input(lowering, 2),
                           .axes = optional_input(lowering, 3),
                           .strides = optional_input(lowering, 4)};
}

Node *onnx_slice(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    SliceOperands operands = slice_operands(lowering);
    if (!REQUIRE(lowering, operands.begin && operands.end, "needs starts and ends")) return NULL;
    operands.begin = clamped_starts(lowering, &operands, &x->shape);
    ResolvedSlice slice;
    if (!operands.begin || !bind_slice(lowering->graph, &operands, &x->shape, &slice)) return NULL;
    return graph_slice(lowering->graph, x, &slice.dense);
}

Node *onnx_gather(Lowering *lowering) {
    Node *table = lowering->inputs[0];
    int axis;
    if (!onnx_axis(lowering, 0, table->shape.rank, &axis)) return NULL;
    return op_gather(lowering->graph, table, lowering->inputs[1], axis, 0, true);
}

Node *onnx_gather_elements(Lowering *lowering) {
    Node *table = lowering->inputs[0];
    int axis;
    if (!onnx_axis(lowering, 0, table->shape.rank, &axis)) return NULL;
    return op_gather_elements(lowering->graph, table, lowering->inputs[1], axis, true);
}

Node *onnx_gather_nd(Lowering *lowering) {
    Node *table = lowering->inputs[0], *indices = lowering->inputs[1];
    int64_t batch_rank = attribute_int(lowering, "batch_dims", 0);
    if (!REQUIRE(lowering, batch_rank >= 0 && batch_rank < MIN(table->shape.rank, indices->shape.rank),
                 "batch_dims is %" PRId64 ", but must be below the rank of both inputs", batch_rank))
        return NULL;
    return op_gather_nd(lowering->graph, table, indices, (int)batch_rank, true);
}

typedef Node *Scatter(Lowering *lowering, Node *base, Node *updates, Prim combine);

/* Of the element that was there and of all its updates. Integers round down. */
static Node *scatter_mean(Lowering *lowering, Scatter *scatter) {
    Graph *graph = lowering->graph;
    Node *base = lowering->inputs[0], *updates = lowering->inputs[2];
    if (!onnx_require_same_dtype(lowering, base, updates) ||
        !REQUIRE(lowering, base->dtype != FUSEL_BOOL, "bools have no mean"))
        return NULL;
    bool floats = dtype_is(base->dtype, KIND_FLOAT);
    DType wide = floats ? FUSEL_FLOAT64 : base->dtype == FUSEL_UINT64 ? FUSEL_UINT64 : FUSEL_INT64;
    Node *old = graph_cast(graph, base, wide), *added = graph_cast(graph, updates, wide);
    Node *counts = scatter(lowering, op_fill_like(graph, old, 1), op_fill_like(graph, added, 1), PRIM_ADD);
    return op_cast_like(graph,
                        graph_binary(graph, floats ? PRIM_DIV : PRIM_FLOOR_DIV,
                                     scatter(lowering, old, added, PRIM_ADD), counts),
                        base);
}

static Node *scatter_reducing(Lowering *lowering, Scatter *scatter) {
    static const Prim numbers[] = {PRIM_NONE, PRIM_ADD, PRIM_MUL, PRIM_MAX, PRIM_MIN};
    static const Prim booleans[] = {PRIM_NONE, PRIM_OR, PRIM_AND, PRIM_OR, PRIM_AND};
    Node *base = lowering->inputs[0];
    int choice = ONNX_CHOICE(lowering, "reduction", "none", "add", "mul", "max", "min", "mean");
    if (choice < 0) return NULL;
    if (choice == COUNT_OF(numbers)) return scatter_mean(lowering, scatter);
    return scatter(lowering, base, lowering->inputs[2],
                   base->dtype == FUSEL_BOOL ? booleans[choice] : numbers[choice]);
}

static Node *scatter_elements(Lowering *lowering, Node *base, Node *updates, Prim combine) {
    int axis;
    if (!base || !onnx_axis(lowering, 0, base->shape.rank, &axis)) return NULL;
    return op_scatter_elements(lowering->graph, base, lowering->inputs[1], updates, axis, true, combine);
}

Node *onnx_scatter_elements(Lowering *lowering) {
    Node *indices = lowering->inputs[1], *updates = lowering->inputs[2];
    if (!shape_equal(&indices->shape, &updates->shape))
        return graph_fail(lowering->graph, FUSEL_INVALID, "its indices are %s, but its updates %s",
                          shape_text(&indices->shape).text, shape_text(&updates->shape).text);
    return scatter_reducing(lowering, scatter_elements);
}

static Node *scatter_nd(Lowering *lowering, Node *base, Node *updates, Prim combine) {
    return op_scatter_nd(lowering->graph, base, lowering->inputs[1], updates, true, combine);
}

Node *onnx_scatter_nd(Lowering *lowering) {
    return scatter_reducing(lowering, scatter_nd);
}

/* Writes rows into a cache, from a place of its own for each sample. */
Node *onnx_tensor_scatter(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *cache = lowering->inputs[0], *rows = lowering->inputs[1], *starts = optional_input(lowering, 2);
    bool circular = ONNX_CHOICE(lowering, "mode", "linear", "circular") > 0;
    int rank = cache->shape.rank, axis;
    if (!onnx_axis(lowering, -2, rank, &axis) || !REQUIRE(lowering, axis > 0, "its axis is the batch") ||
        !onnx_require_rank(lowering, 1, rank, rank) ||
        (starts && !onnx_require_shape(lowering, 2, &(Shape){1, {cache->shape.dims[0]}})))
        return NULL;
    Shape fitting = cache->shape;
    fitting.dims[axis] = MIN(rows->shape.dims[axis], cache->shape.dims[axis]);
    if (!onnx_require_shape(lowering, 1, &fitting)) return NULL;
    Node *places = op_along(graph, graph_iota(graph, FUSEL_INT64, fitting.dims[axis]), axis, rank);
    if (starts)
        places = op_add(graph, places, op_along(graph, graph_cast(graph, starts, FUSEL_INT64), 0, rank));
    if (circular) places = op_with_scalar(graph, PRIM_MOD, places, (double)cache->shape.dims[axis]);
    return graph_scatter(graph, cache, places, rows, axis, false, PRIM_NONE);
}

Node *onnx_reverse_prefixes(Graph *graph, Node *x, Node *lengths, int time_axis, int batch_axis) {
    if (!x) return NULL;
    int64_t steps = x->shape.dims[time_axis];
    Node *ends =
        op_along(graph, graph_check_indices(graph, lengths, steps + 1, false), batch_axis, x->shape.rank);
    Node *times = op_along(graph, graph_iota(graph, FUSEL_INT64, steps), time_axis, x->shape.rank);
    Node *mirrored = op_sub(graph, op_with_scalar(graph, PRIM_SUB, ends, 1), times);
    return graph_gather(graph, x,
                        graph_select(graph, graph_binary(graph, PRIM_LESS, times, ends), mirrored, times),
                        time_axis, false);
}

Node *onnx_reverse_sequence(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    int64_t time_axis = attribute_int(lowering, "time_axis", 0),
            batch_axis = attribute_int(lowering, "batch_axis", 1);
    if (!REQUIRE(lowering, (time_axis == 0 && batch_axis == 1) || (time_axis == 1 && batch_axis == 0),
                 "time and batch must be its first two axes") ||
        !onnx_require_rank(lowering, 0, 2, MAX_RANK) ||
        !onnx_require_shape(lowering, 1, &(Shape){1, {x->shape.dims[batch_axis]}}))
        return NULL;
    return onnx_reverse_prefixes(lowering->graph, x, lowering->inputs[1], (int)time_axis, (int)batch_axis);
}

Node *onnx_trilu(Lowering *lowering) {
    int64_t diagonal = 0;
    if (!onnx_require_rank(lowering, 0, 2, MAX_RANK)) return NULL;
    if (optional_input(lowering, 1) && !read_int(lowering, lowering->inputs[1], &diagonal)) return NULL;
    bool upper = attribute_int(lowering, "upper", 1);
    return op_band(lowering->graph, lowering->inputs[0], upper ? diagonal : INT64_MIN,
                   upper ? INT64_MAX : diagonal);
}
