/* Weights of a few bits, with a scale for each block of them. */
#include <inttypes.h>

#include "ops/onnx/quantised/quantised.h"

static bool read_bits(Lowering *lowering, int *bits) {
    int64_t stated = attribute_int(lowering, "bits", 4);
    *bits = (int)stated;
    return stated == 2 || stated == 4 || stated == 8 ||
           graph_fail(lowering->graph, FUSEL_UNSUPPORTED, "'bits' is %" PRId64 ", not 2, 4 or 8", stated);
}

static bool is_block_size(Lowering *lowering, int64_t block) {
    return REQUIRE(lowering, block >= 16 && block <= INT32_MAX && !(block & (block - 1)),
                   "'block_size' is %" PRId64 ", not a power of two from 16 on", block);
}

/* The fields of the bytes along the last axis. */
static Node *unpacked(Graph *graph, Node *bytes, int bits) {
    if (!bytes) return NULL;
    return op_flatten(graph, op_split_bytes(graph, bytes, bits), bytes->shape.rank - 1,
                      bytes->shape.rank + 1);
}

enum { INT8_ACCURACY = 4 };

typedef struct BlockedMatrix {
    int64_t columns, depth, block, blocks;
    int bits;
    bool may_round_to_bytes; /* the first input */
} BlockedMatrix;

static bool read_matrix(Lowering *lowering, BlockedMatrix *b) {
    const Shape *a = &lowering->inputs[0]->shape;
    b->columns = attribute_int(lowering, "N", -1);
    b->depth = attribute_int(lowering, "K", -1);
    b->block = attribute_int(lowering, "block_size", 0);
    b->may_round_to_bytes = attribute_int(lowering, "accuracy_level", 0) == INT8_ACCURACY;
    if (!read_bits(lowering, &b->bits) || !is_block_size(lowering, b->block) ||
        !onnx_require_default(lowering, "weight_prepacked", 0) ||
        !onnx_require_rank(lowering, 0, 1, MAX_RANK) ||
        !REQUIRE(lowering, b->columns >= 0 && b->depth == a->dims[a->rank - 1],
                 "'K' and 'N' do not suit an input of %s", shape_text(a).text))
        return false;
    b->blocks = ceil_div(b->depth, b->block);
    return REQUIRE(lowering, lowering->inputs[1]->dtype == FUSEL_UINT8, "its weights must be uint8");
}

/* As float32 [columns, blocks], or a scalar. */
static Node *zeros_of(Graph *graph, const BlockedMatrix *b, Node *zeros) {
    if (!zeros) return graph_float(graph, FUSEL_FLOAT32, 1 << (b->bits - 1));
    if (zeros->dtype == FUSEL_UINT8) {
        zeros = graph_reshape(graph, zeros, &(Shape){2, {b->columns, ceil_div(b->blocks * b->bits, 8)}});
        zeros = op_slice(graph, unpacked(graph, zeros, b->bits), 1, 0, b->blocks);
    }
    return graph_cast(graph, graph_reshape(graph, zeros, &(Shape){2, {b->columns, b->blocks}}),
                      FUSEL_FLOAT32);
}

/* The codes are [columns, blocks, bytes, fields]. `groups` is optional, and names the block of each term. */
static Node *for_each_code(Graph *graph, Node *values, const Node *codes, Node *groups) {
    if (!values || !codes || values->shape.rank == 0) return codes ? values : NULL;
    if (!groups) return op_expand(graph, values, AXIS(2) | AXIS(3));
    int64_t lacking = codes->count / codes->shape.dims[0] - groups->count;
    groups = op_pad_axis(graph, op_flatten(graph, groups, 0, groups->shape.rank), 0, 0, lacking, PAD_CONSTANT,
                         NULL);
    return graph_reshape(graph, op_gather(graph, values, groups, 1, 0, false), &codes->shape);
}

/* [columns, depth], where the depth is whole blocks. */
static Node *decoded(Graph *graph, const BlockedMatrix *b, Node *bytes, Quantisation by, Node *groups) {
    Shape packed = {3, {b->columns, b->blocks, b->block * b->bits / 8}};
    Node *codes = op_split_bytes(graph, graph_reshape(graph, bytes, &packed), b->bits);
    Node *scales = graph_cast(graph, graph_reshape(graph, by.scale, &(Shape){2, {b->columns, b->blocks}}),
                              FUSEL_FLOAT32);
    Node *centred = op_sub(graph, graph_cast(graph, codes, FUSEL_FLOAT32),
                           for_each_code(graph, zeros_of(graph, b, by.zero), codes, groups));
    return op_flatten(graph, op_mul(graph, centred, for_each_code(graph, scales, codes, groups)), 1, 4);
}

Node *microsoft_matmul_blocks(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], *bytes = lowering->inputs[1];
    Node *groups = optional_input(lowering, 4), *bias = optional_input(lowering, 5), *y;
    Quantisation by = onnx_quantisation(lowering, 2);
    BlockedMatrix b;
    if (!read_matrix(lowering, &b) || !onnx_require_same_dtype(lowering, x, by.scale) ||
        (bias && !onnx_require_shape(lowering, 5, &(Shape){1, {b.columns}})) ||
        !REQUIRE(lowering, !groups || !bytes->count || groups->count >= b.depth,
                 "'g_idx' is shorter than 'K'"))
        return NULL;
    int last = x->shape.rank - 1;
    if (bytes->count == 0) { /* a projection that is left out */
        Shape shape = x->shape;
        shape.dims[last] = b.columns;
        y = op_fill(graph, FUSEL_FLOAT32, &shape, 0);
    } else {
        Node *a =
            op_pad_axis(graph, op_widen(graph, x), last, 0, b.blocks * b.block - b.depth, PAD_CONSTANT, NULL);
        if (b.may_round_to_bytes && b.bits == 4 && !groups && (!by.zero || by.zero->dtype == FUSEL_UINT8))
            a = op_round_blocks(graph, a, b.block);
        y = op_matmul(graph, a, op_swap_axes(graph, decoded(graph, &b, bytes, by, groups), 0, 1));
    }
    return op_cast_like(graph, bias ? op_add(graph, y, op_widen(graph, bias)) : y, x);
}

/* Rows are gathered as they are stored, and only those are decoded. */
typedef struct BlockedTable {
    int axis, blocked_axis, bits;
    int64_t block, extent; /* on the blocked axis */
    Node *indices;         /* in range */
} BlockedTable;

static Node *gather_codes(Graph *graph, const BlockedTable *table, Node *stored, Node *indices) {
    int last = stored->shape.rank - 1;
    Node *bytes = table->axis == last ? NULL : op_packed_rows(graph, stored);
    Node *rows = op_gather(graph, bytes ? bytes : stored, indices, table->axis, 0, false);
    if (bytes) return graph_cast(graph, unpacked(graph, rows, dtype_bits(stored->dtype)), stored->dtype);
    return stored->dtype == FUSEL_UINT8 && table->bits < 8 ? unpacked(graph, rows, table->bits) : rows;
}

/* Scales or zeros, for each gathered element. */
static Node *gather_blocks(Graph *graph, const BlockedTable *table, Node *values, const Shape *blocks) {
    Node *indices = table->indices;
    if (blocks->dims[table->axis] == 1)
        indices = op_fill_like(graph, indices, 0);
    else if (table->axis == table->blocked_axis)
        indices = op_with_scalar(graph, PRIM_DIV, indices, (double)table->block);
    if (!indices || !(values = gather_codes(graph, table, values, indices))) return NULL;
    int last = blocks->rank - 1, added = indices->shape.rank - 1;
    if (table->axis != last) values = op_slice(graph, values, last + added, 0, blocks->dims[last]);
    if (table->axis == table->blocked_axis) return values;
    return op_repeat_blocks(graph, values,
                            table->blocked_axis + (table->blocked_axis > table->axis ? added : 0),
                            table->block, table->extent);
}

static bool read_table(Lowering *lowering, const Node *zeros, BlockedTable *table) {
    const Node *data = lowering->inputs[0], *scales = lowering->inputs[2];
    int rank = data->shape.rank, last = rank - 1;
    if (!read_bits(lowering, &table->bits) || !onnx_require_rank(lowering, 2, rank, rank) ||
        !onnx_require_same_dtype(lowering, data, zeros) ||
        (zeros && !onnx_require_rank(lowering, 3, rank, rank)) ||
        !resolve_axis(lowering, attribute_int(lowering, "gather_axis", 0), rank, &table->axis) ||
        !resolve_axis(lowering, attribute_int(lowering, "quantize_axis", 1), rank, &table->blocked_axis))
        return false;
    int fields = data->dtype == FUSEL_UINT8 ? 8 / table->bits : 1;
    Shape blocks = data->shape;
    blocks.dims[last] *= fields;
    table->extent = blocks.dims[table->blocked_axis];
    table->block = attribute_int(lowering, "block_size", 128);
    bool is_float = dtype_is(data->dtype, KIND_FLOAT), whole = is_float && table->block == 0;
    if (whole) table->block = MAX(table->extent, 1);
    if ((!whole && !is_block_size(lowering, table->block)) ||
        !REQUIRE(lowering, fields == 1 || table->axis != last, "cannot gather along the axis that is packed"))
        return false;
    blocks.dims[table->blocked_axis] = ceil_div(table->extent, table->block);
    for (int axis = 0; is_float && axis < rank; axis++)
        if (axis != table->blocked_axis && scales->shape.dims[axis] == 1) blocks.dims[axis] = 1;
    if (!onnx_require_shape(lowering, 2, &blocks)) return false;
    blocks.dims[last] = ceil_div(blocks.dims[last], fields);
    return !zeros || onnx_require_shape(lowering, 3, &blocks);
}

/* An index out of range gives zeros. */
Node *microsoft_gather_blocks(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *data = lowering->inputs[0], *indices = graph_cast(graph, lowering->inputs[1], FUSEL_INT64);
    Quantisation stored = onnx_quantisation(lowering, 2);
    BlockedTable table;
    if (!indices || !read_table(lowering, stored.zero, &table)) return NULL;
    double rows = (double)data->shape.dims[table.axis];
    indices = graph_select(graph, op_with_scalar(graph, PRIM_LESS, indices, 0),
                           op_with_scalar(graph, PRIM_ADD, indices, rows), indices);
    table.indices = op_with_scalar(graph, PRIM_MAX, op_with_scalar(graph, PRIM_MIN, indices, rows - 1), 0);
    if (!table.indices) return NULL;
    Quantisation by = {gather_blocks(graph, &table, stored.scale, &stored.scale->shape), NULL};
    if (stored.zero)
        by.zero = gather_blocks(graph, &table, stored.zero, &stored.scale->shape);
    else if (data->dtype == FUSEL_UINT8)
        by.zero = graph_int(graph, FUSEL_INT32, 1 << (table.bits - 1));
    Node *y = op_dequantise(graph, gather_codes(graph, &table, data, table.indices), by);
    if (!y || !context_ok(lowering->cx)) return NULL;
    Node *found = op_expand(graph, graph_binary(graph, PRIM_EQUAL, indices, table.indices),
                            axes_between(indices->shape.rank, y->shape.rank - table.axis));
    return op_cast_like(graph, graph_select(graph, found, y, op_constant_like(graph, y, 0)), stored.scale);
}
