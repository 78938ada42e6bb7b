#include "fuse/formats.h"

#include <string.h>

#include "fuse/coded_weights.h"
#include "fuse/describe_product.h"
#include "graph/compose.h"
#include "graph/quantised.h"

/* That are read well from planes of their own. */
enum { FEW_CHANNELS = 7 };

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
    bool depthwise = product->prim == PRIM_CONVOLVE && b->shape.dims[b->shape.rank - 2] == 1;
    return depthwise ? factor_of(b) : factor_of_halves(b);
}

/* A zero must be the same for all the elements, or with `by_column` for each column's. */
static bool take_zero(const Node *input, Factor zero, bool by_column, Factor *factors, int *count,
                      ProductExtra *extra) {
    int last = input->shape.rank - 1;
    if (zero.node->prim == PRIM_CAST) zero = factor_operand(&zero, &input->shape, 0);
    for (int axis = 0; axis <= last - by_column; axis++)
        if (zero.view.strides[axis] && input->shape.dims[axis] > 1) return false;
    *extra = (ProductExtra){*count, by_column ? zero.view.strides[last] : 0,
                            .bits = 8 * (int64_t)dtype_size(zero.node->dtype)};
    factors[(*count)++] = zero;
    return true;
}

static bool find_bytes(const Node *node, Factor *factors, Product *product) {
    if (!is_centred_bytes(node->inputs[0]) || !is_centred_bytes(node->inputs[1])) return false;
    bool convolves = node->prim == PRIM_CONVOLVE,
         by_column = !convolves || node->convolution->groups == 1 || is_plain_depthwise(node);
    ProductExtra zeros[2] = {{0}};
    for (int i = 0, count = 2; i < 2; i++) {
        const Node *input = node->inputs[i];
        Factor cast = factor_of(input);
        if (cast.node->prim == PRIM_SUB) {
            if (!take_zero(input, factor_operand(&cast, &input->shape, 1), i && by_column, factors, &count,
                           &zeros[i]))
                return false;
            cast = factor_operand(&cast, &input->shape, 0);
        }
        if (cast.node->prim != PRIM_CAST) return false;
        factors[i] = factor_operand(&cast, &input->shape, 0);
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
    return product->method != PRODUCT_DEPTHWISE || (is_plain_depthwise(node) && product->a_depth_stride == 1);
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
    if (find_bytes(node, factors, &product) || find_coded_weight(node, factors, &product) ||
        find_windows(node, factors, &product))
        return product;
    factors[0] = factor_for_a(node);
    factors[1] = factor_for_b(node);
    product = product_describe(node, &factors[0].view, &factors[1].view);
    product.b_format = product_format_of(factors[1].node->dtype);
    return product;
}
