#include "fuse/formats.h"

#include <string.h>

#include "fuse/describe_product.h"
#include "graph/compose.h"
#include "graph/quantised.h"

/* That are read well from planes of their own. */
enum { FEW_CHANNELS = 7 };

static Factor factor_of(const Node *node) {
    if (node->prim != PRIM_VIEW) return (Factor){node, view_dense(&node->shape)};
    return (Factor){without_reshapes(node->inputs[0]), *node->view};
}

/* An operand of the factor's elementwise node, in the same shape. Views are looked through where they can be.
 */
static Factor operand_of(const Factor *factor, const Shape *shape, int input) {
    const Node *operand = factor->node->inputs[input];
    HeldView deeper;
    if (operand->prim != PRIM_VIEW ||
        !view_compose(&factor->view, shape, operand->view, &operand->shape, &deeper) ||
        deeper.view.term_count)
        return (Factor){without_reshapes(operand), factor->view};
    View view = {.offset = deeper.view.offset};
    memcpy(view.strides, deeper.view.strides, (size_t)shape->rank * sizeof *view.strides);
    return (Factor){without_reshapes(operand->inputs[0]), view};
}

/* A convolution reads an image by runs of channels, so one that is channels first is turned beforehand. */
static Factor factor_for_a(const Node *product) {
    const Node *a = product->inputs[0];
    Factor factor = factor_of(a);
    int last = a->shape.rank - 1;
    bool turned = product->prim == PRIM_CONVOLVE && a->shape.dims[last] > FEW_CHANNELS &&
                  factor.view.strides[last] != 1 && a->count <= factor.node->count;
    return turned ? (Factor){a, view_dense(&a->shape)} : factor;
}

static Factor factor_for_b(const Node *product) {
    const Node *b = product->inputs[1];
    Factor factor = factor_of(b);
    bool depthwise = product->prim == PRIM_CONVOLVE && b->shape.dims[b->shape.rank - 2] == 1;
    if (depthwise || factor.node->prim != PRIM_CAST || b->dtype != FUSEL_FLOAT32) return factor;
    const Node *narrow = factor.node->inputs[0];
    if (product_format_of(narrow->dtype) == PRODUCT_FORMAT_PLAIN) return factor;
    return operand_of(&factor, &b->shape, 0);
}

/* Bytes */

/* A zero must be the same for all the elements, or with `by_column` for each column's. */
static bool take_zero(const Node *input, Factor zero, bool by_column, Factor *factors, int *count,
                      ProductExtra *extra) {
    int last = input->shape.rank - 1;
    if (zero.node->prim == PRIM_CAST) zero = operand_of(&zero, &input->shape, 0);
    for (int axis = 0; axis <= last - by_column; axis++)
        if (zero.view.strides[axis] && input->shape.dims[axis] > 1) return false;
    *extra = (ProductExtra){*count, by_column ? zero.view.strides[last] : 0, dtype_size(zero.node->dtype)};
    factors[(*count)++] = zero;
    return true;
}

static bool find_bytes(const Node *node, Factor *factors, Product *product) {
    if (!is_centred_bytes(node->inputs[0]) || !is_centred_bytes(node->inputs[1])) return false;
    bool convolves = node->prim == PRIM_CONVOLVE, one_group = !convolves || node->convolution->groups == 1;
    ProductExtra zeros[2] = {{0}};
    for (int i = 0, count = 2; i < 2; i++) {
        const Node *input = node->inputs[i];
        Factor cast = factor_of(input);
        if (cast.node->prim == PRIM_SUB) {
            if (!take_zero(input, operand_of(&cast, &input->shape, 1), i && one_group, factors, &count,
                           &zeros[i]))
                return false;
            cast = operand_of(&cast, &input->shape, 0);
        }
        if (cast.node->prim != PRIM_CAST) return false;
        factors[i] = operand_of(&cast, &input->shape, 0);
        int last = input->shape.rank - 1;
        if (convolves && i == 0 && factors[0].view.strides[last] != 1 && cast.view.strides[last] == 1)
            factors[0] = (Factor){cast.node->inputs[0], cast.view}; /* turned beforehand */
    }
    *product = product_describe(node, &factors[0].view, &factors[1].view);
    if (product->method == PRODUCT_BY_DOTS) product->method = PRODUCT_BY_TILES;
    product->a_format = factors[0].node->dtype == FUSEL_INT8 ? PRODUCT_FORMAT_INT8 : PRODUCT_FORMAT_UINT8;
    product->b_format = factors[1].node->dtype == FUSEL_INT8 ? PRODUCT_FORMAT_INT8 : PRODUCT_FORMAT_UINT8;
    product->a_zero = zeros[0];
    product->b_zero = zeros[1];
    return product->method != PRODUCT_DEPTHWISE;
}

/* Nibbles: (float32(int32(bytes) >> {0, 4} & 15) - zeros) * scales, as [columns, blocks, bytes, 2] */

enum { NIBBLE_RANK = 4, LEAST_BLOCK_TERMS = 16, MOST_NIBBLE_DOT_ROWS = 4 };

static bool has_strides(const Factor *factor, const Shape *shape, const int64_t *strides) {
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] > 1 && factor->view.strides[axis] != strides[axis]) return false;
    return !factor->view.term_count;
}

static bool splits_bytes(const Factor *shifted, const Shape *shape) {
    Factor shifts = operand_of(shifted, shape, 1);
    return shifts.node->prim == PRIM_CONSTANT && shifts.node->count == 2 && shifts.view.offset == 0 &&
           has_strides(&shifts, shape, (int64_t[]){0, 0, 0, 1}) &&
           memcmp(shifts.node->constant.data, (int32_t[]){0, 4}, 2 * sizeof(int32_t)) == 0;
}

/* Gives the bytes, the scales and the zeros. */
static bool decodes_nibbles(const Node *decoded, Factor *found) {
    enum { SCALED, CENTRED, CONVERTED, MASKED, SHIFTED, WIDENED, STEPS };
    static const Prim prims[STEPS] = {PRIM_MUL, PRIM_SUB, PRIM_CAST, PRIM_AND, PRIM_SHIFT_RIGHT, PRIM_CAST};
    const Shape *shape = &decoded->shape;
    if (shape->rank != NIBBLE_RANK || shape->dims[NIBBLE_RANK - 1] != 2) return false;
    Factor steps[STEPS + 1] = {{decoded, view_dense(shape)}};
    for (int i = 0; i < STEPS; i++) {
        if (steps[i].node->prim != prims[i] ||
            steps[i].node->dtype != (i < MASKED ? FUSEL_FLOAT32 : FUSEL_INT32))
            return false;
        steps[i + 1] = operand_of(&steps[i], shape, 0);
    }
    found[0] = steps[STEPS];
    found[1] = operand_of(&steps[SCALED], shape, 1);
    found[2] = operand_of(&steps[CENTRED], shape, 1);
    int64_t blocks = shape->dims[1], bytes = shape->dims[2], by_block[NIBBLE_RANK] = {blocks, 1};
    Scalar mask;
    return graph_splat(steps[MASKED].node->inputs[1], &mask) && mask.as_INT32 == 15 &&
           splits_bytes(&steps[SHIFTED], shape) && found[0].node->dtype == FUSEL_UINT8 &&
           has_strides(&found[0], shape, (int64_t[]){blocks * bytes, bytes, 1, 0}) &&
           has_strides(&found[1], shape, by_block) &&
           (has_strides(&found[2], shape, by_block) ||
            has_strides(&found[2], shape, (int64_t[NIBBLE_RANK]){0}));
}

static bool find_nibbles(const Node *node, Factor *factors, Product *product) {
    const Shape *shape = &node->inputs[1]->shape;
    Factor b = factor_of(node->inputs[1]);
    if (node->prim != PRIM_MATMUL || !decodes_nibbles(b.node, factors + 1)) return false;
    int64_t blocks = b.node->shape.dims[1], block = 2 * b.node->shape.dims[2], transposed[MAX_RANK] = {0};
    transposed[shape->rank - 2] = 1;
    transposed[shape->rank - 1] = blocks * block;
    if (block < LEAST_BLOCK_TERMS || (block & (block - 1)) ||
        shape->dims[shape->rank - 2] != blocks * block || b.view.offset ||
        !has_strides(&b, shape, transposed))
        return false;
    factors[0] = factor_of(node->inputs[0]);
    *product = product_describe(node, &factors[0].view, &b.view);
    product->method = product->rows <= MOST_NIBBLE_DOT_ROWS ? PRODUCT_BY_DOTS : PRODUCT_BY_TILES;
    product->b_format = PRODUCT_FORMAT_NIBBLES;
    product->b_column_stride = product->depth / 2;
    product->block_terms = block;
    product->b_scale = (ProductExtra){2, blocks, sizeof(float)};
    bool many_zeros = !has_strides(&factors[3], &b.node->shape, (int64_t[NIBBLE_RANK]){0});
    product->b_zero = (ProductExtra){3, many_zeros ? blocks : 0, sizeof(float)};
    return true;
}

/* A matmul whose rows lie side by side, and whose terms run over several axes of a view, as those of a
 * filter's gradient do. It is described as a filter with one place, so that the view needs no copy. */
static bool find_windows(const Node *node, Factor *factors, Product *product) {
    const Node *a = node->inputs[0], *windows = without_reshapes(a);
    int first = a->shape.rank - 1, last = windows->shape.rank - 1;
    if (node->prim != PRIM_MATMUL || windows->prim != PRIM_VIEW || last <= first ||
        last - first > PRODUCT_SPATIAL_RANK || windows->view->strides[first - 1] != 1 ||
        memcmp(a->shape.dims, windows->shape.dims, (size_t)first * sizeof *a->shape.dims) != 0)
        return false;
    factors[0] = factor_of(windows);
    factors[1] = factor_of(node->inputs[1]);
    *product = product_describe(node, &factors[0].view, &factors[1].view);
    product->method = PRODUCT_OF_PATCHES;
    product->a_depth_stride = windows->view->strides[last];
    int64_t b_stride = product->depth_axes[PRODUCT_SPATIAL_RANK].b_stride;
    for (int dim = last, axis = PRODUCT_SPATIAL_RANK; dim >= first;
         b_stride *= windows->shape.dims[dim--], axis--) {
        product->depth_axes[axis].extent = windows->shape.dims[dim];
        product->depth_axes[axis].b_stride = b_stride;
        if (dim == last) continue;
        product->spatial[axis].extent = windows->shape.dims[dim];
        product->spatial[axis].a_stride = windows->view->strides[dim];
        product->spatial[axis].step = product->spatial[axis].dilation = 1;
    }
    return true;
}

Product product_find_factors(const Node *node, Factor factors[MOST_PRODUCT_OPERANDS]) {
    Product product;
    if (find_bytes(node, factors, &product) || find_nibbles(node, factors, &product) ||
        find_windows(node, factors, &product))
        return product;
    factors[0] = factor_for_a(node);
    factors[1] = factor_for_b(node);
    product = product_describe(node, &factors[0].view, &factors[1].view);
    product.b_format = product_format_of(factors[1].node->dtype);
    return product;
}
