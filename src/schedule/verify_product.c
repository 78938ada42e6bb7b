/* What holds of a product step. Its loops trust the description, so every number in it is held to the
 * buffers. */
#include "base/numbers.h"
#include "fuse/describe_product.h"
#include "schedule/verify.h"

/* The lowest and highest element that something reads. */
typedef struct Reach {
    int64_t low, high;
} Reach;

static void extend(Reach *reach, int64_t extent, int64_t stride) {
    *(stride < 0 ? &reach->low : &reach->high) += (extent - 1) * stride;
}

static bool stays_inside(const Step *factor, Reach reach) {
    const View *view = &factor->address.view;
    for (int i = 0; i < view->term_count; i++) {
        const PositionTerm *term = &view->terms[i];
        reach.low += MIN(term->scale * term->lowest, term->scale * term->highest);
        reach.high += MAX(term->scale * term->lowest, term->scale * term->highest);
    }
    return view->offset + reach.low >= 0 && view->offset + reach.high < factor->address.buffer->count;
}

static Reach reach_of_a(const Product *product) {
    Reach reach = {0};
    int64_t outer = product->rows;
    for (int axis = 0; axis < PRODUCT_SPATIAL_RANK; axis++) {
        extend(&reach, product->spatial[axis].extent, product->spatial[axis].a_stride);
        outer /= product->spatial[axis].places;
    }
    extend(&reach, outer, product->a_row_stride);
    extend(&reach, product_channels(product), product->a_depth_stride);
    for (int axis = 0; axis < product->batch_rank; axis++)
        extend(&reach, product->batch[axis].extent, product->batch[axis].a_stride);
    return reach;
}

static Reach in_bytes(Reach reach, int64_t bits) {
    return (Reach){-ceil_div(-reach.low * bits, 8), reach.high * bits / 8};
}

static Reach reach_of_b(const Product *product, bool packed) {
    Reach reach = {0, packed ? product_packed_elements(product) - 1 : 0};
    if (!packed) extend(&reach, product->columns, product->b_column_stride);
    for (int axis = 0; axis < PRODUCT_DEPTH_RANK && !packed; axis++)
        extend(&reach, product->depth_axes[axis].extent, product->depth_axes[axis].b_stride);
    if (!packed && product->b_format == PRODUCT_FORMAT_BLOCKS) reach = in_bytes(reach, product->b_bits);
    for (int axis = 0; axis < product->batch_rank; axis++)
        extend(&reach, product->batch[axis].extent, product->batch[axis].b_stride);
    return reach;
}

/* Whether the axes count through the elements of the result, each once, and keep to rows, columns or batch.
 */
static bool numbers_each_element(const Step *step) {
    const Product *product = step->product;
    int64_t counted = 1;
    for (AxisSet rest = step->span, before = 0; rest && rest != before;) {
        before = rest;
        FOR_EACH_AXIS (axis, before)
            if (step->address.view.strides[axis] == counted)
                counted *= step->extents[axis], rest &= ~AXIS(axis);
    }
    return step->address.view.offset == 0 && counted == step_count(step, MAX_AXES) &&
           counted == product_batch_count(product) * product->rows * product->columns &&
           axes_volume(step->extents, product_column_axes(step)) == product->c_row_stride &&
           axes_volume(step->extents, product_matrix_axes(step)) == product->rows * product->c_row_stride;
}

static const char *breach_of_a(const Step *step, AxisSet cut) {
    const Step *a = step->operands[0];
    const Product *product = step->product;
    if (a->kind == STEP_FACTOR) {
        if (product->a_is_tile || step->axes ||
            a->dtype != product_format_dtype(product->a_format, step->dtype))
            return "has its first operand's kind wrong";
        return stays_inside(a, reach_of_a(product)) ? NULL
                                                    : "reaches outside the buffer of its first operand";
    }
    if (!product->a_is_tile || product->a_format || product_reads_image(product) ||
        __builtin_popcount(step->axes) != 1)
        return "has its first operand's kind wrong";
    if ((step->axes & cut) || a->extents[first_axis(step->axes)] != product->depth)
        return "would see only part of its terms";
    return NULL;
}

static bool holds_extra(const Step *step, const ProductExtra *extra) {
    const Product *product = step->product;
    if (!extra->operand) return true;
    if (extra->operand < 2 || extra->operand >= step->operand_count) return false;
    const Step *factor = step->operands[extra->operand];
    Reach reach = {0};
    extend(&reach, extra == &product->a_scale ? product->rows : product->columns, extra->column_stride);
    if (product->block_terms)
        extend(&reach, ceil_div(product->depth, product->block_terms), extra->block_stride);
    return factor->kind == STEP_FACTOR && dtype_size(factor->dtype) == ceil_div(extra->bits, 8) &&
           stays_inside(factor, extra->bits < 8 ? in_bytes(reach, extra->bits) : reach);
}

static bool has_format_of_b(const Step *b, const Step *step) {
    int64_t format = step->product->b_format;
    return format == PRODUCT_FORMAT_BLOCKS ? dtype_is_byte(b->dtype)
                                           : b->dtype == product_format_dtype(format, step->dtype);
}

const char *product_breach(const Step *step, AxisSet cut) {
    const Product *product = step->product;
    if (cut & ~step->span) return "would be computed again by other tiles";
    if (!numbers_each_element(step)) return "does not make each of its elements once";
    bool has_reach = step->softmax != 0;
    if (step->operand_count != product_factor_count(product) + has_reach) return "lacks an operand";
    if (!holds_extra(step, &product->a_zero) || !holds_extra(step, &product->a_scale) ||
        !holds_extra(step, &product->b_zero) || !holds_extra(step, &product->b_scale))
        return "reaches outside the buffer of its zeros or scales";
    const Step *b = step->operands[1];
    if (b->kind != STEP_FACTOR || !has_format_of_b(b, step)) return "has its second operand's format wrong";
    if (!stays_inside(b, reach_of_b(product, product->b_is_packed)))
        return "reaches outside the buffer of its second operand";
    return breach_of_a(step, cut);
}
