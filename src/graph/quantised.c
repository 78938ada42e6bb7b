#include "graph/quantised.h"

#include <math.h>

#include "graph/draft.h"

/* Longer sums might not fit an int32. */
enum { MOST_EXACT_TERMS = INT32_MAX / (UINT8_MAX * UINT8_MAX) };

static const Node *under_views(const Node *x) {
    while (x->prim == PRIM_VIEW) x = x->inputs[0];
    return x;
}

static bool is_in_range(const Node *zero, DType codes) {
    if (zero->prim == PRIM_CAST) return zero->inputs[0]->dtype == codes;
    if (zero->prim != PRIM_CONSTANT || zero->count > FOLD_LIMIT) return false;
    const int32_t *values = zero->constant.data, lowest = codes == FUSEL_INT8 ? INT8_MIN : 0;
    for (int64_t i = 0; i < zero->count; i++)
        if (values[i] < lowest || values[i] > lowest + UINT8_MAX) return false;
    return true;
}

bool is_centred_bytes(const Node *x) {
    x = under_views(x);
    const Node *cast = x->prim == PRIM_SUB ? under_views(x->inputs[0]) : x;
    if (cast->prim != PRIM_CAST || cast->dtype != FUSEL_INT32) return false;
    DType codes = cast->inputs[0]->dtype;
    return dtype_is_byte(codes) && (x == cast || is_in_range(under_views(x->inputs[1]), codes));
}

bool is_dequantised(const Node *x) {
    x = under_views(x);
    if (x->prim != PRIM_MUL || x->dtype != FUSEL_FLOAT32) return false;
    x = under_views(x->inputs[0]);
    return x->prim == PRIM_CAST && is_centred_bytes(x->inputs[0]);
}

/* Whether x is its base with a new last axis, or with `along_last` its base over and over. */
static bool repeats_base(const Node *x, bool along_last) {
    if (x->prim != PRIM_VIEW || x->view->offset || x->view->term_count) return false;
    int last = x->shape.rank - 1;
    int64_t counted = 1;
    for (int axis = last; axis >= 0; axis--) {
        bool moves = (axis == last) == along_last && x->shape.dims[axis] > 1;
        if (x->view->strides[axis] != (moves ? counted : 0)) return false;
        if (moves) counted *= x->shape.dims[axis];
    }
    return counted == x->inputs[0]->count;
}

Node *bytes_that_split_into(const Node *fields, int *bits) {
    if (fields->prim != PRIM_AND || fields->dtype != FUSEL_INT32 || fields->shape.rank == 0) return NULL;
    const Node *shifted = fields->inputs[0];
    int64_t count = fields->shape.dims[fields->shape.rank - 1];
    Scalar mask;
    *bits = count == 2 ? 4 : 2;
    if (count * *bits != 8 || shifted->prim != PRIM_SHIFT_RIGHT || !graph_splat(fields->inputs[1], &mask) ||
        mask.as_INT32 != (1 << *bits) - 1 || !repeats_base(shifted->inputs[0], false) ||
        !repeats_base(shifted->inputs[1], true))
        return NULL;
    const Node *wide = shifted->inputs[0]->inputs[0], *shifts = shifted->inputs[1]->inputs[0];
    if (wide->prim != PRIM_CAST || wide->inputs[0]->dtype != FUSEL_UINT8 || shifts->prim != PRIM_CONSTANT)
        return NULL;
    for (int i = 0; i < count; i++)
        if (((const int32_t *)shifts->constant.data)[i] != i * *bits) return NULL;
    return (Node *)without_reshapes(wide->inputs[0]);
}

/* An operand of the elementwise node under x, through the same views. */
static Node *operand_of(Graph *graph, Node *x, int input) {
    if (!x) return NULL;
    if (x->prim != PRIM_VIEW) return x->inputs[input];
    return graph_view(graph, operand_of(graph, x->inputs[0], input), &x->shape, x->view);
}

/* The same values, with the views moved onto the codes, so that what has to be rearranged is bytes. */
static Node *centred_last(Graph *graph, Node *x) {
    if (!x || !is_centred_bytes(x)) return x;
    if (under_views(x)->prim == PRIM_CAST) return graph_cast(graph, operand_of(graph, x, 0), FUSEL_INT32);
    return graph_binary(graph, PRIM_SUB, centred_last(graph, operand_of(graph, x, 0)),
                        operand_of(graph, x, 1));
}

/* The scale with extent 1 on these axes, or NULL if it may vary along them. */
static Node *same_along(Graph *graph, Node *scale, AxisSet axes) {
    if (!scale) return NULL;
    Slice slice = slice_whole(&scale->shape);
    FOR_EACH_AXIS (axis, axes) {
        if (slice.axes[axis].count > 1 && (scale->prim != PRIM_VIEW || scale->view->strides[axis]))
            return NULL;
        slice.axes[axis].count = 1;
    }
    return graph_slice(graph, scale, &slice);
}

Node *graph_rising_codes(Graph *graph, Node *x, Node **zero, Node **scale) {
    if (!x || !graph_folds(graph) || !is_dequantised(x) || x->count <= FOLD_LIMIT) return NULL;
    Scalar step;
    *scale = same_along(graph, operand_of(graph, x, 1), ALL_AXES(x->shape.rank));
    if (!*scale || !graph_splat(*scale, &step) || !(step.as_FLOAT32 > 0 && isfinite(step.as_FLOAT32)))
        return NULL;
    Node *centred = operand_of(graph, operand_of(graph, x, 0), 0);
    *zero = NULL;
    if (!centred || under_views(centred)->prim != PRIM_SUB) return operand_of(graph, centred, 0);
    *zero = same_along(graph, operand_of(graph, centred, 1), ALL_AXES(x->shape.rank));
    return *zero ? operand_of(graph, operand_of(graph, centred, 0), 0) : NULL;
}

/* Whether a constant scale could make the product of two scales, or that times a sum, overflow or underflow.
 */
static bool is_extreme(const Node *scale) {
    scale = under_views(scale);
    for (int64_t i = 0; scale->prim == PRIM_CONSTANT && i < scale->count; i++) {
        float size = fabsf(((const float *)scale->constant.data)[i]);
        if (size != 0 && !(size >= 0x1p-60F && size <= 0x1p40F)) return true;
    }
    return false;
}

/* Whether x is what graph_finish_product makes, perhaps with a bias and within bounds. Sums that a model
 * scales by an operator of its own are defined bit for bit. */
static bool is_scaled_sums(const Node *x) {
    x = under_views(x);
    for (int i = 0; i < 3 && (x->prim == PRIM_ADD || x->prim == PRIM_MIN || x->prim == PRIM_MAX); i++) {
        if (!node_constant_source(x->inputs[1])) return false;
        x = under_views(x->inputs[0]);
    }
    const Origin *scaler = x->origin;
    if (x->prim != PRIM_MUL || (x = under_views(x->inputs[0]))->prim != PRIM_CAST) return false;
    x = under_views(x->inputs[0]);
    return x->dtype == FUSEL_INT32 && prim_is_product(x->prim) && x->origin == scaler;
}

static bool is_moderate_step(const Node *scale) {
    Scalar step;
    return scale->dtype == FUSEL_FLOAT32 && graph_splat(scale, &step) && step.as_FLOAT32 > 0 &&
           !is_extreme(scale);
}

Node *graph_count_steps(Graph *graph, Node *x, Node *scale) {
    if (!x || !scale) return NULL;
    if (!graph_folds(graph) || !is_moderate_step(scale) || !is_scaled_sums(x))
        return graph_binary(graph, PRIM_DIV, x, scale);
    return graph_binary(graph, PRIM_MUL, x,
                        graph_binary(graph, PRIM_DIV, graph_float(graph, FUSEL_FLOAT32, 1), scale));
}

/* An absent zero is 0; any other that is no constant equals nothing. */
static double known_number(const Node *x) {
    return x ? graph_splat_number(x) : 0;
}

Node *graph_original_codes(Graph *graph, Node *x, const Node *scale, const Node *zero, DType dtype) {
    Node *own_zero, *own_scale;
    if (!scale || scale->count != 1 || (zero && zero->count != 1) || !is_moderate_step(scale)) return NULL;
    Node *codes = graph_rising_codes(graph, x, &own_zero, &own_scale);
    return codes && codes->dtype == dtype && known_number(own_scale) == known_number(scale) &&
                   known_number(own_zero) == known_number(zero)
               ? codes
               : NULL;
}

bool is_plain_depthwise(const Node *convolution) {
    enum { LEAST_CHANNELS = 16 };
    const Shape *x = &convolution->inputs[0]->shape, *filter = &convolution->inputs[1]->shape;
    int64_t groups = convolution->convolution->groups;
    return groups >= LEAST_CHANNELS && x->dims[x->rank - 1] == groups &&
           filter->dims[filter->rank - 1] == groups;
}

static Node *finish_integers(Graph *graph, Node *draft) {
    if (draft->prim == PRIM_CONVOLVE) draft->inputs[0] = centred_last(graph, draft->inputs[0]);
    return draft->inputs[0] && draft->inputs[1] ? graph_finish(graph, draft) : NULL;
}

Node *graph_finish_product(Graph *graph, Node *draft) {
    Node *a = draft->inputs[0], *b = draft->inputs[1];
    if (!graph_folds(graph) || !is_dequantised(a) || !is_dequantised(b)) return finish_integers(graph, draft);
    int last = b->shape.rank - 1;
    bool convolves = draft->prim == PRIM_CONVOLVE;
    int64_t depth = convolves ? b->count / b->shape.dims[last] : b->shape.dims[last - 1];
    bool depthwise = convolves && draft->convolution->groups > 1 && b->shape.dims[last - 1] == 1;
    if (depth > MOST_EXACT_TERMS || (depthwise && !is_plain_depthwise(draft)))
        return graph_finish(graph, draft);
    Node *a_scale = same_along(graph, operand_of(graph, a, 1), axes_between(convolves ? 1 : last, last + 1));
    Node *b_scale = same_along(graph, operand_of(graph, b, 1), axes_between(convolves ? 0 : last - 1, last));
    Node *a_cast = operand_of(graph, a, 0), *b_cast = operand_of(graph, b, 0);
    /* A few elements of a constant are folded into one of their own. */
    if (!a_scale || !b_scale || !a_cast || !b_cast || under_views(a_cast)->prim != PRIM_CAST ||
        under_views(b_cast)->prim != PRIM_CAST || is_extreme(a_scale) || is_extreme(b_scale))
        return graph_finish(graph, draft);
    draft->dtype = FUSEL_INT32;
    draft->inputs[0] = operand_of(graph, a_cast, 0);
    draft->inputs[1] = operand_of(graph, b_cast, 0);
    return graph_binary(graph, PRIM_MUL, graph_cast(graph, finish_integers(graph, draft), FUSEL_FLOAT32),
                        graph_binary(graph, PRIM_MUL, a_scale, b_scale));
}
