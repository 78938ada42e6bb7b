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
    if (lowering->node->version < 10)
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

static bool scatter_combine(Lowering *lowering, Prim *combine) {
    static const Prim numbers[] = {PRIM_NONE, PRIM_ADD, PRIM_MUL, PRIM_MAX, PRIM_MIN};
    static const Prim booleans[] = {PRIM_NONE, PRIM_OR, PRIM_AND, PRIM_OR, PRIM_AND};
    int choice = ONNX_CHOICE(lowering, "reduction", "none", "add", "mul", "max", "min", "mean");
    if (choice < 0) return false;
    if (choice == COUNT_OF(numbers))
        return graph_fail(lowering->graph, FUSEL_UNSUPPORTED, "the reduction 'mean' is not supported");
    *combine = lowering->inputs[0]->dtype == FUSEL_BOOL ? booleans[choice] : numbers[choice];
    return true;
}

Node *onnx_scatter_elements(Lowering *lowering) {
    Node *base = lowering->inputs[0], *indices = lowering->inputs[1], *updates = lowering->inputs[2];
    int axis;
    Prim combine = PRIM_NONE;
    if (!shape_equal(&indices->shape, &updates->shape))
        return graph_fail(lowering->graph, FUSEL_INVALID, "its indices are %s, but its updates %s",
                          shape_text(&indices->shape).text, shape_text(&updates->shape).text);
    if (!onnx_axis(lowering, 0, base->shape.rank, &axis) || !scatter_combine(lowering, &combine)) return NULL;
    return op_scatter_elements(lowering->graph, base, indices, updates, axis, true, combine);
}

Node *onnx_scatter_nd(Lowering *lowering) {
    Node **inputs = lowering->inputs;
    Prim combine = PRIM_NONE;
    if (!scatter_combine(lowering, &combine)) return NULL;
    return op_scatter_nd(lowering->graph, inputs[0], inputs[1], inputs[2], true, combine);
}

Node *onnx_trilu(Lowering *lowering) {
    int64_t diagonal = 0;
    if (!onnx_require_rank(lowering, 0, 2, MAX_RANK)) return NULL;
    if (optional_input(lowering, 1) && !read_int(lowering, lowering->inputs[1], &diagonal)) return NULL;
    bool upper = attribute_int(lowering, "upper", 1);
    return op_band(lowering->graph, lowering->inputs[0], upper ? diagonal : INT64_MIN,
                   upper ? INT64_MAX : diagonal);
}
