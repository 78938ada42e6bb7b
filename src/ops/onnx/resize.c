/* Resize and Upsample. Each axis is resampled on its own, at places that are worked out in float64. */
#include <inttypes.h>
#include <math.h>

#include "graph/draft.h"
#include "ops/onnx/onnx.h"

typedef enum Mapping {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL,
    CROP
} Mapping;
typedef enum Rounding { PREFER_FLOOR, PREFER_CEIL, ROUND_DOWN, ROUND_UP, TOWARDS_SMALLER_GRID } Rounding;
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

/* The scale is a fraction, so that a place which is whole comes out whole. */
typedef struct ResizedAxis {
    int axis;
    int64_t from, to;
    double numerator, denominator;
    double start, end; /* of the crop, from 0 to 1 */
} ResizedAxis;

typedef struct Resize {
    Sampling sampling;
    Mapping mapping;
    Rounding rounding;
    bool antialias, scale_is_rounded;
    double filling; /* outside the crop */
    int count;
    ResizedAxis axes[MAX_RANK];
} Resize;

/* Arguments */

static bool read_modes(Lowering *lowering, Resize *resize) {
    int mode = ONNX_CHOICE(lowering, "mode", "nearest", "linear", "cubic", "bilinear");
    *resize =
        (Resize){.sampling = {mode > INTERPOLATE_CUBIC ? INTERPOLATE_LINEAR : (Interpolation)MAX(mode, 0),
                              .outside = PAD_EDGE},
                 .mapping = ASYMMETRIC,
                 .rounding = TOWARDS_SMALLER_GRID};
    if (lowering->node->version < 11 || variant_of(lowering) == RESIZE_UPSAMPLE) return mode >= 0;
    resize->mapping = ONNX_CHOICE(lowering, "coordinate_transformation_mode", "half_pixel",
                                  "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                                  "tf_half_pixel_for_nn", "tf_crop_and_resize");
    resize->rounding =
        ONNX_CHOICE(lowering, "nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil");
    resize->sampling.cubic_slope = attribute_float(lowering, "cubic_coeff_a", -0.75);
    resize->sampling.only_inside = attribute_int(lowering, "exclude_outside", 0);
    resize->antialias = attribute_int(lowering, "antialias", 0) && mode != INTERPOLATE_NEAREST;
    resize->filling = attribute_float(lowering, "extrapolation_value", 0);
    return context_ok(lowering->cx);
}

static bool list_axes(Lowering *lowering, Resize *resize) {
    const Shape *shape = &lowering->inputs[0]->shape;
    Ints listed = attribute_ints(lowering, "axes");
    AxisSet distinct;
    if (!resolve_axes(lowering, listed, shape->rank, &distinct)) return false;
    resize->count = listed.count ? listed.count : shape->rank;
    for (int i = 0; i < resize->count; i++) {
        int axis = listed.count ? (int)(listed.items[i] + shape->rank) % shape->rank : i;
        resize->axes[i] = (ResizedAxis){.axis = axis, .from = shape->dims[axis], .end = 1};
    }
    return true;
}

/* An empty list stands for none. */
static Node *given_list(Lowering *lowering, int input) {
    Node *list = optional_input(lowering, input);
    return list && list->count > 0 ? list : NULL;
}

static Node *given_scales(Lowering *lowering) {
    int version = lowering->node->version;
    if (variant_of(lowering) != RESIZE_UPSAMPLE) return given_list(lowering, version < 11 ? 1 : 2);
    if (version >= 9) return given_list(lowering, 1);
    if (version >= 7) return onnx_float_list(lowering, "scales");
    double scales[] = {1, 1, attribute_float(lowering, "height_scale", 0),
                       attribute_float(lowering, "width_scale", 0)};
    return graph_constant(lowering->graph, FUSEL_FLOAT64, &(Shape){1, {COUNT_OF(scales)}}, scales);
}

/* It is a float32, like a scale, so that 0.7 of 10 is 7. */
static double unrounded_size(const ResizedAxis *axis) {
    double size = (double)axis->from * axis->numerator / axis->denominator;
    return size < 0x1p24 ? (float)size : size;
}

static bool apply_scales(Lowering *lowering, Node *list, Resize *resize) {
    double scales[MAX_RANK];
    if (!onnx_read_floats(lowering, list, resize->count, "scales", scales)) return false;
    for (int i = 0; i < resize->count; i++) {
        ResizedAxis *axis = &resize->axes[i];
        axis->numerator = scales[i];
        axis->denominator = 1;
        double size = scales[i] > 0 ? unrounded_size(axis) : 0;
        if (!REQUIRE(lowering, scales[i] > 0 && size <= (double)MAX_ELEMENTS, "a scale is %g", scales[i]))
            return false;
        axis->to = (int64_t)size;
    }
    resize->scale_is_rounded = true;
    return true;
}

static bool apply_sizes(Lowering *lowering, Node *list, int policy, Resize *resize) {
    Shape sizes;
    if (!read_shape(lowering, list, &sizes) ||
        !REQUIRE(lowering, sizes.rank == resize->count, "has %d sizes for %d axes", sizes.rank,
                 resize->count))
        return false;
    ResizedAxis *axes = resize->axes, chosen = {0};
    for (int i = 0; i < resize->count; i++) {
        if (!REQUIRE(lowering, axes[i].from > 0 || sizes.dims[i] == 0, "axis %d is empty", axes[i].axis))
            return false;
        axes[i].to = sizes.dims[i];
        axes[i].numerator = (double)sizes.dims[i];
        axes[i].denominator = (double)MAX(axes[i].from, 1);
        bool larger = axes[i].numerator * chosen.denominator > chosen.numerator * axes[i].denominator;
        if (i == 0 || larger == (policy == NOT_SMALLER)) chosen = axes[i];
    }
    for (int i = 0; policy != STRETCH && i < resize->count; i++) {
        axes[i].numerator = chosen.numerator;
        axes[i].denominator = chosen.denominator;
        axes[i].to = (int64_t)fmin((double)axes[i].from * chosen.numerator / chosen.denominator + 0.5,
                                   2.0 * MAX_ELEMENTS);
    }
    return true;
}

static bool read_geometry(Lowering *lowering, Resize *resize) {
    bool has_crop = lowering->node->version >= 11 && variant_of(lowering) != RESIZE_UPSAMPLE;
    Node *crop = has_crop ? given_list(lowering, 1) : NULL,
         *sizes = has_crop ? given_list(lowering, 3) : NULL;
    Node *scales = given_scales(lowering);
    int policy = ONNX_CHOICE(lowering, "keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller");
    if (policy < 0 || !list_axes(lowering, resize) ||
        !REQUIRE(lowering, !scales != !sizes, "needs either scales or sizes") ||
        !(scales ? apply_scales(lowering, scales, resize) : apply_sizes(lowering, sizes, policy, resize)))
        return false;
    if (resize->mapping != CROP || !crop) return true;
    double bounds[2 * MAX_RANK];
    if (!onnx_read_floats(lowering, crop, 2 * resize->count, "roi", bounds)) return false;
    for (int i = 0; i < resize->count; i++) {
        resize->axes[i].start = bounds[i];
        resize->axes[i].end = bounds[resize->count + i];
    }
    return true;
}

/* Places */

/* Element i of the result lies at (i + lead) * rise / run + shift in the input. */
typedef struct CoordinateRule {
    double lead, rise, run, shift;
} CoordinateRule;

static CoordinateRule find_placing(Mapping mapping, const ResizedAxis *axis) {
    double last = (double)(axis->from - 1), steps = (double)(axis->to - 1);
    CoordinateRule centres = {0.5, axis->denominator, axis->numerator, -0.5}, first = {.run = 1};
    switch (mapping) {
    case HALF_PIXEL: break;
    case HALF_PIXEL_SYMMETRIC:
        if (axis->to > 0)
            centres.shift += (double)axis->from * (1 - (double)axis->to / unrounded_size(axis)) / 2;
        break;
    case PYTORCH_HALF_PIXEL: return steps > 0 ? centres : first;
    case ALIGN_CORNERS: return steps > 0 ? (CoordinateRule){0, last, steps, 0} : first;
    case ASYMMETRIC: return (CoordinateRule){0, centres.rise, centres.run, 0};
    case TF_HALF_PIXEL: return (CoordinateRule){0.5, centres.rise, centres.run, 0};
    case CROP:
        if (steps > 0)
            return (CoordinateRule){0, (axis->end - axis->start) * last, steps, axis->start * last};
        return (CoordinateRule){.run = 1, .shift = (axis->start + axis->end) * last / 2};
    }
    return centres;
}

static Node *find_places(Graph *graph, const Resize *resize, const ResizedAxis *axis) {
    CoordinateRule placing = find_placing(resize->mapping, axis);
    Node *places = op_with_scalar(graph, PRIM_ADD, graph_iota(graph, FUSEL_FLOAT64, axis->to), placing.lead);
    places =
        op_with_scalar(graph, PRIM_DIV, op_with_scalar(graph, PRIM_MUL, places, placing.rise), placing.run);
    /* A float32 scale is a little off, which must not tip a tie. */
    bool may_tip = resize->scale_is_rounded && resize->sampling.interpolation == INTERPOLATE_NEAREST;
    if (may_tip && axis->from < 1 << 20)
        places = graph_cast(graph, graph_cast(graph, places, FUSEL_FLOAT32), FUSEL_FLOAT64);
    return op_with_scalar(graph, PRIM_ADD, places, placing.shift);
}

static Rounding rounding_for(const Resize *resize, const ResizedAxis *axis) {
    if (resize->rounding != TOWARDS_SMALLER_GRID) return resize->rounding;
    return axis->numerator < axis->denominator ? ROUND_UP : ROUND_DOWN;
}

static Node *rounded(Graph *graph, Node *places, Rounding rounding) {
    double bias = rounding == PREFER_FLOOR ? -0.5 : rounding == PREFER_CEIL ? 0.5 : 0;
    Prim prim = rounding == PREFER_FLOOR || rounding == ROUND_UP ? PRIM_CEIL : PRIM_FLOOR;
    return graph_unary(graph, prim, op_with_scalar(graph, PRIM_ADD, places, bias));
}

/* Whether the nearest places only repeat each element, which needs no gather. */
static bool only_repeats(const Resize *resize, const ResizedAxis *axis) {
    if (axis->from == 0 || axis->to % axis->from != 0 ||
        (double)axis->to * axis->denominator != (double)axis->from * axis->numerator)
        return false;
    Rounding rounding = rounding_for(resize, axis);
    if (resize->mapping == ASYMMETRIC || resize->mapping == TF_HALF_PIXEL) return rounding == ROUND_DOWN;
    return resize->mapping <= PYTORCH_HALF_PIXEL && rounding <= PREFER_CEIL;
}

static bool keeps_axis(const Resize *resize, const ResizedAxis *axis) {
    CoordinateRule placing = find_placing(resize->mapping, axis);
    return axis->from == axis->to && axis->numerator == axis->denominator &&
           (resize->mapping != CROP || (placing.rise == placing.run && placing.shift == 0) ||
            axis->from == 1);
}

/* `along` is where the axis lies in x. */
static Node *resize_axis(Graph *graph, Node *x, int along, const Resize *resize, const ResizedAxis *axis) {
    if (!x || keeps_axis(resize, axis)) return x;
    Sampling sampling = resize->sampling;
    bool nearest = sampling.interpolation == INTERPOLATE_NEAREST;
    if (nearest && only_repeats(resize, axis)) {
        Node *spread = op_expand(graph, x, AXIS(along + 1));
        if (!spread) return NULL;
        Shape shape = spread->shape;
        shape.dims[along + 1] = axis->to / axis->from;
        return op_flatten(graph, graph_broadcast(graph, spread, &shape), along, along + 2);
    }
    if (resize->antialias && axis->to > 0) sampling.stretch = axis->denominator / axis->numerator;
    Node *places = find_places(graph, resize, axis);
    return op_resample(graph, x, along, nearest ? rounded(graph, places, rounding_for(resize, axis)) : places,
                       &sampling);
}

static Node *filled_outside(Graph *graph, Node *y, const Resize *resize, const ResizedAxis *axis) {
    if (!y || keeps_axis(resize, axis)) return y;
    Node *places = op_along(graph, find_places(graph, resize, axis), axis->axis, y->shape.rank);
    Node *outside = graph_binary(graph, PRIM_OR, op_with_scalar(graph, PRIM_LESS, places, 0),
                                 op_scalar_with(graph, PRIM_LESS, (double)(axis->from - 1), places));
    return graph_select(graph, outside, op_constant_like(graph, y, resize->filling), y);
}

Node *onnx_resize(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    Resize resize;
    if (!read_modes(lowering, &resize) || !read_geometry(lowering, &resize)) return NULL;
    bool blends = resize.sampling.interpolation != INTERPOLATE_NEAREST,
         integers = !dtype_is(x->dtype, KIND_FLOAT);
    /* After a convolution the channels lie last, and whole rows of them are gathered. */
    bool turns = turns_channels_first(x, x->shape.rank);
    int last = x->shape.rank - 1;
    Node *y = blends ? onnx_real(graph, x) : x;
    if (turns) y = op_move_axis(graph, y, 1, last);
    for (int i = resize.count - 1; i >= 0; i--) {
        int axis = resize.axes[i].axis, along = !turns || axis == 0 ? axis : axis == 1 ? last : axis - 1;
        y = resize_axis(graph, y, along, &resize, &resize.axes[i]);
    }
    if (turns) y = op_move_axis(graph, y, last, 1);
    for (int i = 0; resize.mapping == CROP && i < resize.count; i++)
        y = filled_outside(graph, y, &resize, &resize.axes[i]);
    return op_cast_like(graph, blends && integers ? graph_unary(graph, PRIM_ROUND, y) : y, x);
}
