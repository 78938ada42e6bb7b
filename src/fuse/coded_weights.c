/* Finds a matmul by (codes - zeros) * scales, whichever operators and views made it. An operand is followed
 * through them as [matrices, lines, blocks, terms of a block], where a line is a column of `b` or a row of
 * `a`. */
#include "fuse/coded_weights.h"

#include "base/numbers.h"
#include "fuse/describe_product.h"
#include "graph/compose.h"
#include "graph/quantised.h"

enum { MATRICES, LINES, BLOCKS, TERMS, CODED_RANK };
enum { LEAST_BLOCK_TERMS = 16, MOST_DOT_ROWS = 4, WORD_BITS = 32 };

/* Numbers as memory holds them. Until `take`, the view counts numbers, also those that share a byte. */
typedef struct StoredNumbers {
    Factor factor;
    int bits, kind;
} StoredNumbers;

typedef struct CodedOperand {
    Shape shape;
    StoredNumbers codes, scales, zeros; /* the last may have no node */
} CodedOperand;

static bool keeps_values(const Node *node) {
    if (node->prim != PRIM_CAST) return false;
    DType from = node->inputs[0]->dtype;
    if (dtype_is_byte(from)) return node->dtype == FUSEL_INT32 || node->dtype == FUSEL_FLOAT32;
    return node->dtype == FUSEL_FLOAT32 &&
           (from == FUSEL_INT32 || from == FUSEL_FLOAT16 || from == FUSEL_BFLOAT16);
}

static int kind_of(DType dtype) {
    if (dtype == FUSEL_BFLOAT16) return PRODUCT_BFLOATS;
    return dtype_is(dtype, KIND_FLOAT)    ? PRODUCT_FLOATS
           : dtype_is(dtype, KIND_SIGNED) ? PRODUCT_SIGNED
                                          : PRODUCT_UNSIGNED;
}

static StoredNumbers stored_as(Factor factor, const Shape *shape) {
    while (keeps_values(factor.node)) factor = factor_operand(&factor, shape, 0);
    Factor split = factor;
    DType tiny = split.node->prim == PRIM_CAST ? split.node->inputs[0]->dtype : FUSEL_INT32;
    bool is_tiny = dtype_is_tiny(tiny) && dtype_is(tiny, KIND_INTEGER);
    if (is_tiny) split = factor_operand(&split, shape, 0);
    if (is_tiny && split.node->prim == PRIM_CAST) split = factor_operand(&split, shape, 0);
    int bits;
    const Node *bytes = bytes_that_split_into(split.node, &bits);
    if (bytes && (!is_tiny || bits == dtype_bits(tiny)))
        return (StoredNumbers){{bytes, split.view}, bits, is_tiny ? kind_of(tiny) : PRODUCT_UNSIGNED};
    return (StoredNumbers){factor, 8 * dtype_size(factor.node->dtype), kind_of(factor.node->dtype)};
}

static bool starts_on_a_byte(const StoredNumbers *numbers) {
    const View *view = &numbers->factor.view;
    return view->offset * numbers->bits % 8 == 0 && !view->strides[MATRICES] && !view->term_count;
}

static bool suits_blocks(const StoredNumbers *values) {
    const int64_t *strides = values->factor.view.strides;
    int64_t lesser = MIN(strides[LINES], strides[BLOCKS]);
    return !values->factor.node ||
           (starts_on_a_byte(values) && !strides[TERMS] && (lesser == 0 || lesser == 1));
}

/* `whole` reads the operand in `found->shape`. */
static bool decodes_blocks(Factor whole, CodedOperand *found) {
    const Shape *shape = &found->shape;
    whole = factor_through_views(whole, shape);
    if (whole.node->prim != PRIM_MUL) return false;
    found->scales = stored_as(factor_operand(&whole, shape, 1), shape);
    if (!suits_blocks(&found->scales)) return false;
    Factor codes = factor_operand(&whole, shape, 0);
    if (keeps_values(codes.node)) codes = factor_operand(&codes, shape, 0);
    found->zeros = (StoredNumbers){0};
    if (codes.node->prim == PRIM_SUB) {
        found->zeros = stored_as(factor_operand(&codes, shape, 1), shape);
        codes = factor_operand(&codes, shape, 0);
    }
    found->codes = stored_as(codes, shape);
    const int64_t *strides = found->codes.factor.view.strides;
    return found->codes.bits <= 8 && starts_on_a_byte(&found->codes) && suits_blocks(&found->zeros) &&
           (shape->dims[BLOCKS] == 1 || strides[BLOCKS] == shape->dims[TERMS] * strides[TERMS]);
}

/* A whole column as one block, or else the longest blocks that there are. */
static bool find_coded_b(const Node *b, CodedOperand *found) {
    const Node *source = b;
    while (source->prim == PRIM_VIEW) source = source->inputs[0];
    int64_t columns = b->shape.dims[b->shape.rank - 1], depth = b->shape.dims[b->shape.rank - 2];
    if (source->prim != PRIM_MUL || b->dtype != FUSEL_FLOAT32 || !b->count) return false;
    for (int64_t block = depth; block >= LEAST_BLOCK_TERMS;
         block = block & (block - 1) ? block & -block : block / 2) {
        found->shape = (Shape){CODED_RANK, {b->count / (depth * columns), columns, depth / block, block}};
        View view = {.strides = {depth * columns, 1, block * columns, columns}};
        for (int axis = 0; axis < CODED_RANK; axis++) view.strides[axis] *= found->shape.dims[axis] > 1;
        if (decodes_blocks((Factor){b, view}, found)) return true;
    }
    return false;
}

/* Codes that run across the columns are turned once, so they must be a weight. */
static bool loops_read_codes(const CodedOperand *b) {
    const Node *node = b->codes.factor.node;
    const int64_t *strides = b->codes.factor.view.strides;
    if (b->shape.dims[BLOCKS] * b->shape.dims[TERMS] * b->codes.bits % WORD_BITS) return false;
    if (strides[TERMS] == 1) return strides[LINES] * b->codes.bits % 8 == 0;
    return strides[LINES] == 1 && strides[TERMS] > 0 && node->prim == PRIM_CONSTANT && node->constant.lasting;
}

static bool is_number(const StoredNumbers *numbers, double number) {
    Scalar value;
    const Node *node = numbers->factor.node;
    return node && graph_splat(node, &value) && numbers->bits >= 8 &&
           scalar_to_double(node->dtype, value) == number;
}

/* Bytes about 128 in the blocks of `b`, whose codes less their zeros are whole numbers of 5 bits. */
static bool find_coded_a(const Node *a, const CodedOperand *b, CodedOperand *found) {
    int64_t blocks = b->shape.dims[BLOCKS], block = b->shape.dims[TERMS];
    bool small_zeros = is_number(&b->zeros, 8) || (b->zeros.bits == 4 && b->zeros.kind == PRODUCT_UNSIGNED);
    if (b->codes.bits != 4 || b->codes.kind != PRODUCT_UNSIGNED || !small_zeros || (block & (block - 1)))
        return false;
    found->shape = (Shape){CODED_RANK, {1, a->count / (blocks * block), blocks, block}};
    if (!decodes_blocks((Factor){a, view_dense(&found->shape)}, found)) return false;
    const Factor *scales = &found->scales.factor;
    return found->codes.factor.node->dtype == FUSEL_UINT8 && found->codes.bits == 8 &&
           view_is_dense(&found->codes.factor.view, &found->shape) && is_number(&found->zeros, 128) &&
           scales->node->dtype == FUSEL_FLOAT32 && (blocks == 1 || scales->view.strides[BLOCKS] == 1);
}

static Factor in_elements(const StoredNumbers *numbers) {
    Factor factor = numbers->factor;
    if (numbers->bits < 8) factor.view.offset /= 8 / numbers->bits;
    return factor;
}

static ProductExtra take(const StoredNumbers *values, Factor *factors, const Product *product) {
    if (!values->factor.node) return (ProductExtra){0};
    int operand = product_factor_count(product);
    factors[operand] = in_elements(values);
    const int64_t *strides = values->factor.view.strides;
    return (ProductExtra){operand, strides[LINES], strides[BLOCKS], values->bits, values->kind};
}

bool find_coded_weight(const Node *node, Factor *factors, Product *product) {
    CodedOperand a, b;
    if (node->prim != PRIM_MATMUL || !find_coded_b(node->inputs[1], &b) || !loops_read_codes(&b))
        return false;
    bool both = find_coded_a(node->inputs[0], &b, &a);
    factors[0] = both ? in_elements(&a.codes) : factor_of(node->inputs[0]);
    factors[1] = in_elements(&b.codes);
    View a_view = both ? view_dense(&node->inputs[0]->shape) : factors[0].view, b_view = {0};
    b_view.strides[node->shape.rank - 2] = b.codes.factor.view.strides[TERMS];
    b_view.strides[node->shape.rank - 1] = b.codes.factor.view.strides[LINES];
    *product = product_describe(node, &a_view, &b_view);
    product->method = product->rows <= MOST_DOT_ROWS ? PRODUCT_BY_DOTS : PRODUCT_BY_TILES;
    product->b_format = PRODUCT_FORMAT_BLOCKS;
    product->b_bits = b.codes.bits;
    product->b_kind = b.codes.kind;
    for (product->block_terms = LEAST_BLOCK_TERMS; product->block_terms < b.shape.dims[TERMS];)
        product->block_terms *= 2;
    product->b_scale = take(&b.scales, factors, product);
    product->b_zero = take(&b.zeros, factors, product);
    if (both) product->a_format = PRODUCT_FORMAT_BLOCKS, product->a_scale = take(&a.scales, factors, product);
    return true;
}
