/* QuantizeLinear and DequantizeLinear, for a whole tensor, along an axis or in blocks. */
#include <inttypes.h>

#include "graph/quantised.h"
#include "ops/onnx/quantised/quantised.h"

/* A scale or zero in the form that broadcasts against the first input. An absent one stays NULL. */
static Node *spread(Lowering *lowering, Node *values) {
    Graph *graph = lowering->graph;
    const Shape *shape = &lowering->inputs[0]->shape;
    int64_t block = attribute_int(lowering, "block_size", 0);
    int axis;
    ignore_attribute(lowering, "axis");
    if (!values || !REQUIRE(lowering, block >= 0, "'block_size' is %" PRId64, block)) return NULL;
    if (values->count == 1 && (!block || values->shape.rank == 0)) return onnx_scalar(graph, values);
    if (!onnx_axis(lowering, shape->rank == 1 ? 0 : 1, shape->rank, &axis)) return NULL;
    Shape needed = block ? *shape : (Shape){1, {shape->dims[axis]}};
    if (block && needed.dims[axis]) needed.dims[axis] = (needed.dims[axis] - 1) / block + 1;
    if (!REQUIRE(lowering, shape_equal(&values->shape, &needed),
                 "a scale or zero point is %s, but %s needs %s", shape_text(&values->shape).text,
                 shape_text(shape).text, shape_text(&needed).text))
        return NULL;
    return block ? op_repeat_blocks(graph, values, axis, block, shape->dims[axis])
                 : op_along(graph, values, axis, shape->rank);
}

static bool read_quantisation(Lowering *lowering, Quantisation *by) {
    *by = onnx_quantisation(lowering, 1);
    by->scale = spread(lowering, by->scale);
    by->zero = spread(lowering, by->zero);
    return context_ok(lowering->cx);
}

/* An attribute of 0 is one that is not set. */
static DType stated_dtype(NodeReader reader, const char *name, DType fallback) {
    const Attribute *attribute = node_take_attribute(reader, name);
    bool unset =
        attribute && attribute->kind == ATTRIBUTE_INTS && attribute->count == 1 && !attribute->ints[0];
    return unset ? fallback : node_dtype(reader, name, fallback);
}

static bool holds_codes(Lowering *lowering, DType dtype, int most_bytes) {
    bool fits = dtype_is(dtype, KIND_INTEGER) ? dtype_size(dtype) <= most_bytes && dtype != FUSEL_UINT32
                                              : dtype_is_tiny(dtype) && dtype != FUSEL_FLOAT8_E8M0FNU;
    return REQUIRE(lowering, fits, "%s is not a quantised type", dtype_name(dtype));
}

Node *onnx_quantise(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Quantisation by;
    if (!read_quantisation(lowering, &by)) return NULL;
    DType dtype = stated_dtype(READER(lowering), "output_dtype", by.zero ? by.zero->dtype : FUSEL_UINT8);
    DType precision = stated_dtype(READER(lowering), "precision", by.scale->dtype);
    if (!holds_codes(lowering, dtype, 2) || !REQUIRE(lowering, !by.zero || by.zero->dtype == dtype,
                                                     "'output_dtype' is not that of the zero point"))
        return NULL;
    if (dtype_is_tiny(precision) || !dtype_is(precision, KIND_FLOAT))
        precision = dtype_is_tiny(precision) ? FUSEL_FLOAT32 : FUSEL_FLOAT64;
    Node *x = graph_cast(graph, lowering->inputs[0], precision),
         *scale = graph_cast(graph, by.scale, precision);
    bool saturate = attribute_int(lowering, "saturate", 1);
    Node *codes = graph_original_codes(graph, x, scale, by.zero, dtype);
    return codes ? codes : op_encode(graph, graph_count_steps(graph, x, scale), by.zero, dtype, saturate);
}

Node *onnx_dequantise(Lowering *lowering) {
    Node *codes = lowering->inputs[0];
    Quantisation by;
    if (!read_quantisation(lowering, &by) || !holds_codes(lowering, codes->dtype, 4) ||
        !onnx_require_same_dtype(lowering, codes, by.zero))
        return NULL;
    return graph_cast(lowering->graph, op_dequantise(lowering->graph, codes, by),
                      stated_dtype(READER(lowering), "output_dtype", by.scale->dtype));
}

Node *onnx_quantise_by_range(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    if (!REQUIRE(lowering, x->dtype == FUSEL_FLOAT32, "its input is %s, not float32", dtype_name(x->dtype)))
        return NULL;
    Quantisation by;
    Node *codes = op_quantise_by_range(lowering->graph, x, &by);
    lowering->outputs[1] = by.scale;
    lowering->outputs[2] = by.zero;
    return codes;
}

Node *onnx_unpack_initialiser(Lowering *lowering) {
    const Attribute *shape = attribute_of_kind(lowering, "shape", ATTRIBUTE_SHAPES);
    return op_unpack(lowering->graph, lowering->inputs[0], attribute_dtype(lowering, "dtype", FUSEL_NO_DTYPE),
                     shape->shapes);
}

static bool check_converted(Checking *checking, DType dtype) {
    checking->node->types[0] = (PartialType){dtype, .shape = input_type(checking, 0)->shape};
    return true;
}

bool onnx_check_quantise(Checking *checking) {
    bool has_zero = checking->node->input_count > 2 && checking->node->inputs[2].node;
    return check_converted(checking, stated_dtype(READER(checking), "output_dtype",
                                                  has_zero ? input_type(checking, 2)->dtype : FUSEL_UINT8));
}

bool onnx_check_dequantise(Checking *checking) {
    return check_converted(checking,
                           stated_dtype(READER(checking), "output_dtype", input_type(checking, 1)->dtype));
}

bool onnx_check_quantise_by_range(Checking *checking) {
    checking->node->types[1] = (PartialType){.dtype = FUSEL_FLOAT32};
    checking->node->types[2] = (PartialType){.dtype = FUSEL_UINT8};
    return check_converted(checking, FUSEL_UINT8);
}
