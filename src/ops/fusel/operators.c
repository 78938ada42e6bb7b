/* The builder's own operators: fusel's primitives and composites by name. docs/builder.md is their manual. */
#include <string.h>

#include "ops/composites.h"
#include "ops/fusel/views.h"
#include "ops/fusel/windows.h"

/* Elementwise */

static Node *lower_arithmetic(Lowering *lowering) {
    Prim prim = (Prim)variant_of(lowering);
    if (prim == PRIM_FLOOR_DIV)
        return op_floor_div(lowering->graph, lowering->inputs[0], lowering->inputs[1]);
    return prim_info[prim].arity == 1 ? lower_unary(lowering) : lower_binary(lowering);
}

static bool check_arithmetic(Checking *checking) {
    bool compares = prim_info[checking->node->op->variant].traits & TRAIT_YIELDS_BOOL;
    return compares ? check_comparison(checking) : check_broadcast(checking);
}

static Node *lower_cast(Lowering *lowering) {
    DType dtype = attribute_dtype(lowering, "dtype", FUSEL_NO_DTYPE);
    if (!dtype) return graph_fail(lowering->graph, FUSEL_INVALID, "needs the attribute 'dtype'");
    return graph_cast(lowering->graph, lowering->inputs[0], dtype);
}

static bool check_cast(Checking *checking) {
    checking->node->types[0] = (PartialType){attribute_dtype(checking, "dtype", FUSEL_NO_DTYPE),
                                             .shape = input_type(checking, 0)->shape};
    return true;
}

static Node *lower_activation(Lowering *lowering) {
    Activation activation = (Activation)variant_of(lowering);
    double alpha = activation == ACTIVATION_LEAKY_RELU ? 0.01 : 1;
    if (activation == ACTIVATION_LEAKY_RELU || activation == ACTIVATION_ELU)
        alpha = attribute_float(lowering, "alpha", alpha);
    return op_activate(lowering->graph, activation, lowering->inputs[0], alpha, 0);
}

/* Reductions */

enum { STATISTIC_MEAN = PRIM_COUNT, STATISTIC_VARIANCE, STATISTIC_SOFTMAX, STATISTIC_LOG_SOFTMAX };

static Node *lower_over_axes(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0];
    AxisSet axes;
    if (!axes_or_all(lowering, &axes)) return NULL;
    bool keep = variant_of(lowering) < STATISTIC_SOFTMAX && attribute_int(lowering, "keep_axes", 0);
    switch (variant_of(lowering)) {
    case STATISTIC_MEAN: return op_mean(graph, x, axes, keep);
    case STATISTIC_VARIANCE:
        return op_variance(graph, x, axes, keep, attribute_float(lowering, "correction", 0));
    case STATISTIC_SOFTMAX: return op_softmax(graph, x, axes);
    case STATISTIC_LOG_SOFTMAX: return op_log_softmax(graph, x, axes);
    default: return graph_reduce(graph, (Prim)variant_of(lowering), x, axes, keep);
    }
}

static Node *lower_arg_extreme(Lowering *lowering) {
    int axis;
    if (!axis_or_first(lowering, &axis)) return NULL;
    return op_arg_extreme(lowering->graph, (Prim)variant_of(lowering), lowering->inputs[0], axis,
                          attribute_int(lowering, "keep_axes", 0), false);
}

static Node *lower_scan(Lowering *lowering) {
    int axis;
    if (!axis_or_first(lowering, &axis)) return NULL;
    return graph_scan(lowering->graph, (Prim)variant_of(lowering), lowering->inputs[0], axis, false);
}

static Node *lower_argsort(Lowering *lowering) {
    Node *x = lowering->inputs[0], *kept = optional_input(lowering, 1);
    int axis;
    if (!axis_or_first(lowering, &axis)) return NULL;
    int64_t count = x->shape.dims[axis];
    if (kept && !read_int(lowering, kept, &count)) return NULL;
    return graph_argsort(lowering->graph, x, axis, attribute_int(lowering, "descending", 0), count);
}

static Node *lower_normalize(Lowering *lowering) {
    Normalization normalization = {
        .epsilon = attribute_float(lowering, "epsilon", 0),
        .scale = optional_input(lowering, 1),
        .bias = optional_input(lowering, 2),
    };
    if (!axes_or_all(lowering, &normalization.axes)) return NULL;
    Node *normalized = op_normalize(lowering->graph, lowering->inputs[0], &normalization);
    lowering->outputs[1] = normalization.mean;
    lowering->outputs[2] = normalization.variance;
    lowering->outputs[3] = normalization.inverse_deviation;
    return normalized;
}

/* Gathers and scatters */

enum { WHOLE_SLICES, SINGLE_ELEMENTS };

static Node *lower_gather(Lowering *lowering) {
    Node *table = lowering->inputs[0], *indices = lowering->inputs[1];
    int axis;
    if (!axis_or_first(lowering, &axis)) return NULL;
    bool wrap = attribute_int(lowering, "wrap", 0);
    return variant_of(lowering) == SINGLE_ELEMENTS
               ? op_gather_elements(lowering->graph, table, indices, axis, wrap)
               : op_gather(lowering->graph, table, indices, axis, 0, wrap);
}

static bool read_combine(Lowering *lowering, Prim *combine) {
    static const Prim known[] = {PRIM_ADD, PRIM_MUL, PRIM_MIN, PRIM_MAX};
    *combine = PRIM_NONE;
    if (!attribute_int(lowering, "accumulate", 0)) return true;
    const char *name = attribute_string(lowering, "by", "add");
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (strcmp(name, prim_info[known[i]].name) == 0) *combine = known[i];
    return *combine || lower_fail(lowering, "cannot accumulate by '%.100s'", name);
}

static Node *lower_scatter(Lowering *lowering) {
    Node *base = lowering->inputs[0], *indices = lowering->inputs[1], *updates = lowering->inputs[2];
    int axis;
    Prim combine;
    if (!axis_or_first(lowering, &axis) || !read_combine(lowering, &combine)) return NULL;
    bool wrap = attribute_int(lowering, "wrap", 0);
    return variant_of(lowering) == SINGLE_ELEMENTS
               ? op_scatter_elements(lowering->graph, base, indices, updates, axis, wrap, combine)
               : op_scatter(lowering->graph, base, indices, updates, axis, wrap, combine);
}

/* The rest */

static Node *lower_stored(Lowering *lowering) {
    return op_stored(lowering->inputs[0]);
}

static Node *lower_assign(Lowering *lowering) {
    Node *target = lowering->inputs[0], *value = lowering->inputs[1];
    if (target && target->dtype != value->dtype)
        return graph_fail(lowering->graph, FUSEL_INVALID, "cannot assign %s to %s", dtype_name(value->dtype),
                          dtype_name(target->dtype));
    return lowering->updates[0] = target ? graph_broadcast(lowering->graph, value, &target->shape) : value;
}

#define ROW(text, least, most, lowered_by, checked_by, ...)                                              \
    {                                                                                                    \
        .name = text, .min_inputs = least, .max_inputs = most, .lower = lowered_by, .check = checked_by, \
        __VA_ARGS__                                                                                      \
    }
#define ARITHMETIC(id, text, arity, kinds, traits) \
    ROW(text, arity, arity, lower_arithmetic, check_arithmetic, .variant = PRIM_##id),
#define ACTIVATION(text, id) ROW(text, 1, 1, lower_activation, check_same, .variant = ACTIVATION_##id)
#define PREDICATE(text, id) ROW(text, 1, 1, lower_activation, check_predicate, .variant = ACTIVATION_##id)
#define REDUCTION(text, id) ROW(text, 1, 1, lower_over_axes, check_same_dtype, .variant = id)

static const Operator rows[] = {
    ARITHMETIC_PRIMITIVES(ARITHMETIC) /* one row for each */
    ROW("cast", 1, 1, lower_cast, check_cast, ),
    ROW("select", 3, 3, lower_select, check_select, ),

    ACTIVATION("relu", RELU),
    ACTIVATION("leaky_relu", LEAKY_RELU),
    ACTIVATION("elu", ELU),
    ACTIVATION("gelu", GELU),
    ACTIVATION("gelu_tanh", GELU_TANH),
    ACTIVATION("silu", SILU),
    ACTIVATION("softplus", SOFTPLUS),
    ACTIVATION("log_sigmoid", LOG_SIGMOID),
    ACTIVATION("mish", MISH),
    ACTIVATION("sign", SIGN),
    ACTIVATION("reciprocal", RECIPROCAL),
    ACTIVATION("rsqrt", RSQRT),
    PREDICATE("is_nan", IS_NAN),
    PREDICATE("is_inf", IS_INF),
    PREDICATE("is_finite", IS_FINITE),

    REDUCTION("reduce_sum", PRIM_ADD),
    REDUCTION("reduce_prod", PRIM_MUL),
    REDUCTION("reduce_min", PRIM_MIN),
    REDUCTION("reduce_max", PRIM_MAX),
    REDUCTION("reduce_all", PRIM_AND),
    REDUCTION("reduce_any", PRIM_OR),
    REDUCTION("mean", STATISTIC_MEAN),
    REDUCTION("variance", STATISTIC_VARIANCE),
    ROW("softmax", 1, 1, lower_over_axes, check_same, .variant = STATISTIC_SOFTMAX),
    ROW("log_softmax", 1, 1, lower_over_axes, check_same, .variant = STATISTIC_LOG_SOFTMAX),
    ROW("normalize", 1, 3, lower_normalize, check_same, .outputs = 4),
    ROW("argmin", 1, 1, lower_arg_extreme, NULL, .variant = PRIM_MIN),
    ROW("argmax", 1, 1, lower_arg_extreme, NULL, .variant = PRIM_MAX),
    ROW("cumsum", 1, 1, lower_scan, check_same, .variant = PRIM_ADD),
    ROW("cumprod", 1, 1, lower_scan, check_same, .variant = PRIM_MUL),
    ROW("argsort", 1, 2, lower_argsort, NULL, ),

    ROW("shape", 1, 1, builder_shape, NULL, ),
    ROW("iota", 0, ANY_NUMBER, builder_iota, NULL, .flags = OP_OPTIONAL_LIST),
    ROW("reshape", 1, ANY_NUMBER, builder_reshape, check_same_dtype, .flags = OP_OPTIONAL_LIST),
    ROW("broadcast", 1, ANY_NUMBER, builder_broadcast, check_same_dtype, .flags = OP_OPTIONAL_LIST),
    ROW("transpose", 1, 1, builder_transpose, check_same_rank, ),
    ROW("reverse", 1, 1, builder_reverse, check_same, ),
    ROW("concat", 1, ANY_NUMBER, builder_concat, check_same_rank, .flags = OP_EXTENDS),
    ROW("slice", 1, 3, builder_slice, check_same_dtype, ),
    ROW("update_slice", 2, 4, builder_update_slice, check_same, ),

    ROW("gather", 2, 2, lower_gather, check_same_dtype, .variant = WHOLE_SLICES),
    ROW("gather_elements", 2, 2, lower_gather, check_same_rank, .variant = SINGLE_ELEMENTS),
    ROW("scatter", 3, 3, lower_scatter, check_same, .variant = WHOLE_SLICES),
    ROW("scatter_elements", 3, 3, lower_scatter, check_same, .variant = SINGLE_ELEMENTS),
    ROW("matmul", 2, 2, lower_matmul, check_same_dtype, ),
    ROW("convolve", 2, 2, builder_convolve, check_same_rank, ),
    ROW("convolve_transposed", 2, ANY_NUMBER, builder_convolve_transposed, check_same_rank, ),
    ROW("filter_gradient", 2, ANY_NUMBER, builder_filter_gradient, check_same_rank, ),
    ROW("max_pool", 1, 1, builder_max_pool, check_same_rank, .outputs = 2),
    ROW("max_pool_gradient", 2, ANY_NUMBER, builder_max_pool_gradient, check_same_rank, ),
    ROW("average_pool", 1, 1, builder_average_pool, check_same_rank, ),
    ROW("stored", 1, 1, lower_stored, check_same, ),
    ROW("assign", 2, 2, lower_assign, check_same_dtype, .flags = OP_ACCEPTS_UNSET, .writes = 1),
};

const OperatorTable fusel_operators = {.rows = rows, .count = sizeof rows / sizeof *rows};
