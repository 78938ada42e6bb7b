/* Regressors and classifiers: from features or a forest's sums to scores and labels. All of it is in float64,
 * in which the attributes hold the coefficients. */
#include <inttypes.h>
#include <math.h>

#include "ops/onnx/ml/ml.h"

typedef enum Transform { UNCHANGED, SOFTMAX, LOGISTIC, SOFTMAX_ZERO, PROBIT } Transform;

/* Scores that are zero stay zero. */
static Node *softmax_of_nonzero(Graph *graph, Node *scores) {
    const double tiny = 1e-7;
    Node *is_zero = op_with_scalar(graph, PRIM_LESS_EQUAL, graph_unary(graph, PRIM_ABS, scores), tiny);
    return op_softmax(graph, graph_select(graph, is_zero, op_constant_like(graph, scores, -INFINITY), scores),
                      AXIS(1));
}

/* The normal quantile by Winitzki's approximation, on which ONNX's reference and ONNX Runtime agree. */
static Node *probit(Graph *graph, Node *p) {
    const double a = 0.147;
    Node *logarithm = graph_unary(
        graph, PRIM_LOG,
        op_with_scalar(graph, PRIM_MUL, op_mul(graph, p, op_scalar_with(graph, PRIM_SUB, 1, p)), 4));
    Node *b =
        op_with_scalar(graph, PRIM_ADD, op_with_scalar(graph, PRIM_MUL, logarithm, 0.5), 2 / (M_PI * a));
    Node *root = graph_unary(
        graph, PRIM_SQRT, op_sub(graph, op_mul(graph, b, b), op_with_scalar(graph, PRIM_DIV, logarithm, a)));
    Node *size = graph_unary(graph, PRIM_SQRT, op_with_scalar(graph, PRIM_MUL, op_sub(graph, root, b), 2));
    return graph_select(graph, op_with_scalar(graph, PRIM_LESS, p, 0.5), graph_unary(graph, PRIM_NEG, size),
                        size);
}

static Node *transformed(Graph *graph, Node *scores, Transform transform) {
    switch (transform) {
    case UNCHANGED: break;
    case SOFTMAX: return op_softmax(graph, scores, AXIS(1));
    case LOGISTIC: return graph_unary(graph, PRIM_SIGMOID, scores);
    case SOFTMAX_ZERO: return softmax_of_nonzero(graph, scores);
    case PROBIT: return probit(graph, scores);
    }
    return scores;
}

static Transform named_transform(Lowering *lowering) {
    int choice =
        ONNX_CHOICE(lowering, "post_transform", "NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT");
    return choice < 0 ? UNCHANGED : (Transform)choice;
}

static Node *final_scores(Lowering *lowering, Node *scores) {
    return graph_cast(lowering->graph, transformed(lowering->graph, scores, named_transform(lowering)),
                      FUSEL_FLOAT32);
}

bool ml_check_regressor(Checking *checking) {
    checking->node->types[0] = (PartialType){.dtype = FUSEL_FLOAT32, .shape = unknown_dims(2)};
    return true;
}

/* Classes */

#define CLASS_LABELS "classlabels_ints", "classlabels_int64s", "classlabels_strings"

/* The labels are kept here, since strings must outlast every plan. */
bool ml_check_classifier(Checking *checking) {
    Tensor labels = ML_LIST(checking, CLASS_LABELS);
    checking->node->prepared = context_copy(checking->cx, &labels, 1, sizeof labels);
    checking->node->types[0] = (PartialType){.dtype = labels.dtype, .shape = unknown_dims(1)};
    checking->node->types[1] = (PartialType){.dtype = FUSEL_FLOAT32, .shape = unknown_dims(2)};
    return labels.dtype || check_fail(checking, "it has no class labels");
}

static int64_t class_count(const Lowering *lowering) {
    return ml_length(lowering->node->prepared);
}

/* The label of the class that ranks highest. */
static Node *chosen_labels(Lowering *lowering, Node *ranks) {
    Graph *graph = lowering->graph;
    (void)ML_LIST(lowering, CLASS_LABELS);
    if (!ranks || !REQUIRE(lowering, ranks->shape.dims[1] == class_count(lowering),
                           "it has %" PRId64 " scores for %" PRId64 " classes", ranks->shape.dims[1],
                           class_count(lowering)))
        return NULL;
    return op_gather(graph, graph_weight(graph, lowering->node->prepared),
                     op_arg_extreme(graph, PRIM_MAX, ranks, 1, false, false), 0, 0, false);
}

/* One score for two classes is the second's. The first gets its opposite: `total` less that score. */
static Node *for_both_classes(Graph *graph, Node *scores, double total) {
    return graph_concat(graph, (Node *[]){op_scalar_with(graph, PRIM_SUB, total, scores), scores}, 2, 1);
}

/* Linear models and support vector machines */

static Node *features(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    if (!onnx_require_rank(lowering, 0, 1, 2)) return NULL;
    return graph_cast(lowering->graph, x->shape.rank == 1 ? op_expand(lowering->graph, x, AXIS(0)) : x,
                      FUSEL_FLOAT64);
}

/* An attribute as the rows of a matrix. */
static Node *matrix_of(Lowering *lowering, const char *name, int64_t width) {
    Node *list = onnx_float_list(lowering, name);
    if (!REQUIRE(lowering, list && width > 0 && list->count % width == 0, "'%s' must have rows of %" PRId64,
                 name, width))
        return NULL;
    return graph_reshape(lowering->graph, list, &(Shape){2, {list->count / width, width}});
}

static Node *dot_rows(Lowering *lowering, Node *x, const char *name) {
    return x ? graph_matmul(lowering->graph, x,
                            op_swap_axes(lowering->graph, matrix_of(lowering, name, x->shape.dims[1]), 0, 1))
             : NULL;
}

static Node *shifted(Lowering *lowering, Node *scores, Node *shifts) {
    if (!scores || !shifts) return scores;
    return onnx_require_fits(lowering, shifts, &scores->shape) ? op_add(lowering->graph, scores, shifts)
                                                               : NULL;
}

static Node *linear_scores(Lowering *lowering, Node *x, const char *shifts) {
    Node *products = dot_rows(lowering, x, "coefficients");
    return shifted(lowering, products, onnx_float_list(lowering, shifts));
}

Node *ml_linear_regressor(Lowering *lowering) {
    Node *scores = linear_scores(lowering, features(lowering), "intercepts");
    if (!scores || !REQUIRE(lowering, attribute_int(lowering, "targets", 1) == scores->shape.dims[1],
                            "its coefficients do not fit its targets"))
        return NULL;
    return final_scores(lowering, scores);
}

Node *ml_linear_classifier(Lowering *lowering) {
    Node *scores = linear_scores(lowering, features(lowering), "intercepts");
    ignore_attribute(lowering, "multi_class"); /* it tells how the model was trained */
    if (scores && scores->shape.dims[1] == 1 && class_count(lowering) == 2)
        scores = for_both_classes(lowering->graph, scores, 0);
    lowering->outputs[1] = final_scores(lowering, scores);
    return chosen_labels(lowering, scores);
}

/* [samples, support vectors]; or with none of those, the features themselves. */
static Node *kernel_values(Lowering *lowering, int64_t vector_count) {
    enum { LINEAR, POLYNOMIAL, RADIAL, SIGMOID };
    Graph *graph = lowering->graph;
    int kernel = ONNX_CHOICE(lowering, "kernel_type", "LINEAR", "POLY", "RBF", "SIGMOID");
    Parameters given = onnx_parameters(lowering, "kernel_params");
    double gamma = given.count > 0 ? given.items[0] : 0, shift = given.count > 1 ? given.items[1] : 0,
           degree = given.count > 2 ? given.items[2] : 0;
    Node *x = features(lowering);
    if (!x || (!onnx_float_list(lowering, "support_vectors") && vector_count == 0)) return x;
    Node *vectors = matrix_of(lowering, "support_vectors", x->shape.dims[1]);
    if (!vectors || !REQUIRE(lowering, vectors->shape.dims[0] == vector_count,
                             "it needs %" PRId64 " support vectors", vector_count))
        return NULL;
    if (kernel == RADIAL) {
        Node *apart = op_sub(graph, op_expand(graph, x, AXIS(1)), vectors);
        return graph_unary(
            graph, PRIM_EXP,
            op_with_scalar(graph, PRIM_MUL,
                           graph_reduce(graph, PRIM_ADD, op_mul(graph, apart, apart), AXIS(2), false),
                           -gamma));
    }
    Node *products = dot_rows(lowering, x, "support_vectors");
    if (kernel == LINEAR) return products;
    products = op_with_scalar(graph, PRIM_ADD, op_with_scalar(graph, PRIM_MUL, products, gamma), shift);
    return kernel == SIGMOID ? graph_unary(graph, PRIM_TANH, products)
                             : op_with_scalar(graph, PRIM_POW, products, degree);
}

Node *ml_svm_regressor(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *scores =
        linear_scores(lowering, kernel_values(lowering, attribute_int(lowering, "n_supports", 0)), "rho");
    if (attribute_int(lowering, "one_class", 0))
        scores = graph_select(graph, op_scalar_with(graph, PRIM_LESS, 0, scores),
                              op_constant_like(graph, scores, 1), op_constant_like(graph, scores, -1));
    return final_scores(lowering, scores);
}

/* [samples, classes, classes - 1]: what each class's vectors add to its contest with each of the others. */
static Node *contest_parts(Lowering *lowering, Ints counts) {
    Graph *graph = lowering->graph;
    int64_t total = 0;
    for (int i = 0; i < counts.count; i++) total += CLAMP(counts.items[i], 0, INT32_MAX);
    Node *kernels = kernel_values(lowering, total),
         *weights = op_swap_axes(graph, matrix_of(lowering, "coefficients", total), 0, 1);
    Node **parts = NEW_ARRAY(lowering->cx, Node *, counts.count),
         **rows = NEW_ARRAY(lowering->cx, Node *, counts.count);
    if (!weights || !parts || !rows ||
        !REQUIRE(lowering, weights->shape.dims[1] == counts.count - 1,
                 "its coefficients do not fit its classes") ||
        !op_split(graph, kernels, 1, counts.items, counts.count, parts) ||
        !op_split(graph, weights, 0, counts.items, counts.count, rows))
        return NULL;
    for (int i = 0; i < counts.count; i++) parts[i] = graph_matmul(graph, parts[i], rows[i]);
    return op_stack(graph, parts, counts.count, 1);
}

/* Each pair of classes (i, j), with i < j, has a score, and i wins if it is above 0. Sets the votes. */
static Node *contests(Lowering *lowering, Ints counts, Node **votes) {
    Graph *graph = lowering->graph;
    Node *parts = op_flatten(graph, contest_parts(lowering, counts), 1, 3);
    int64_t classes = counts.count, pairs = classes * (classes - 1) / 2;
    int64_t *firsts = parts ? NEW_ARRAY(lowering->cx, int64_t, 2 * pairs) : NULL;
    if (!firsts) return NULL;
    for (int64_t i = 0, pair = 0; i < classes; i++)
        for (int64_t j = i + 1; j < classes; j++, pair++) {
            firsts[pair] = i;
            firsts[pairs + pair] = j;
        }
    Node *first = graph_constant(graph, FUSEL_INT64, &(Shape){1, {pairs}}, firsts),
         *second = graph_constant(graph, FUSEL_INT64, &(Shape){1, {pairs}}, firsts + pairs);
    Node *own = op_add(graph, op_with_scalar(graph, PRIM_MUL, first, (double)(classes - 1)),
                       op_with_scalar(graph, PRIM_SUB, second, 1));
    Node *other = op_add(graph, op_with_scalar(graph, PRIM_MUL, second, (double)(classes - 1)), first);
    Node *scores =
        op_add(graph, op_gather(graph, parts, own, 1, 0, false), op_gather(graph, parts, other, 1, 0, false));
    scores = shifted(lowering, scores, onnx_float_list(lowering, "rho"));
    Node *winners = graph_select(graph, op_scalar_with(graph, PRIM_LESS, 0, scores), first, second);
    Node *marks = op_one_hot(graph, winners, classes, 2, false, graph_int(graph, FUSEL_INT32, 1),
                             graph_int(graph, FUSEL_INT32, 0));
    *votes = graph_reduce(graph, PRIM_ADD, marks, AXIS(1), false);
    return scores;
}

/* The chance that the first class of each pair wins. OP_COUPLE_PAIRS follows. */
static Node *chances(Lowering *lowering, Node *scores, Node *slopes) {
    Graph *graph = lowering->graph;
    const double least = 1e-7;
    Node *shifts = onnx_float_list(lowering, "prob_b");
    if (!scores ||
        !REQUIRE(lowering, shifts->count == slopes->count && slopes->count == scores->shape.dims[1],
                 "'prob_a' and 'prob_b' need an entry for each pair of classes"))
        return NULL;
    Node *logits = graph_unary(graph, PRIM_NEG, op_add(graph, op_mul(graph, scores, slopes), shifts));
    Node *wins = op_clip(graph, graph_unary(graph, PRIM_SIGMOID, logits),
                         op_constant_like(graph, scores, least), op_constant_like(graph, scores, 1 - least));
    return graph_cast(graph, wins, FUSEL_FLOAT32);
}

Node *ml_svm_classifier(Lowering *lowering) {
    Ints counts = attribute_ints(lowering, "vectors_per_class");
    Node *slopes = onnx_float_list(lowering, "prob_a");
    if (!REQUIRE(lowering, !slopes == !onnx_float_list(lowering, "prob_b"),
                 "it needs both 'prob_a' and 'prob_b'"))
        return NULL;
    if (slopes && (!counts.count || named_transform(lowering) != UNCHANGED))
        return graph_fail(lowering->graph, FUSEL_UNSUPPORTED,
                          "probabilities are supported only with support vectors, and no 'post_transform'");
    Node *ranks = NULL, *scores = counts.count ? contests(lowering, counts, &ranks)
                                               : linear_scores(lowering, kernel_values(lowering, 0), "rho");
    if (!slopes && scores && scores->shape.dims[1] == 1 && class_count(lowering) == 2)
        scores = for_both_classes(lowering->graph, scores, 0);
    lowering->outputs[1] = slopes ? chances(lowering, scores, slopes) : final_scores(lowering, scores);
    return chosen_labels(lowering, counts.count ? ranks : scores);
}

/* Forests */

Node *ml_tree_ensemble(Lowering *lowering) {
    int64_t transform = attribute_int(lowering, "post_transform", UNCHANGED);
    if (!REQUIRE(lowering, transform >= UNCHANGED && transform <= PROBIT, "'post_transform' is %" PRId64,
                 transform))
        return NULL;
    return op_cast_like(lowering->graph,
                        transformed(lowering->graph, prelude_result(lowering), (Transform)transform),
                        lowering->inputs[0]);
}

static Node *base_values(Lowering *lowering) {
    Tensor list = ML_LIST(lowering, "base_values_as_tensor", "base_values");
    if (!list.dtype ||
        !REQUIRE(lowering, dtype_is(list.dtype, KIND_NUMBER), "its base values are no numbers"))
        return NULL;
    return graph_cast(lowering->graph, graph_weight(lowering->graph, &list), FUSEL_FLOAT64);
}

Node *ml_tree_regressor(Lowering *lowering) {
    return final_scores(lowering, shifted(lowering, prelude_result(lowering), base_values(lowering)));
}

/* With two classes, the leaves may all vote for one id, and mean the second class. Their sum is a probability
 * if no weight is negative and no transform expects a margin. */
Node *ml_tree_classifier(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *scores = prelude_result(lowering), *base = base_values(lowering);
    Ints ids = attribute_ints(lowering, "class_ids");
    Tensor weights = ML_LIST(lowering, "class_weights_as_tensor", "class_weights");
    Transform transform = named_transform(lowering);
    bool one_id = class_count(lowering) == 2 && ids.count > 0,
         is_probability = transform == UNCHANGED || transform == PROBIT;
    for (int i = 0; one_id && i < ids.count; i++) {
        one_id = ids.items[i] == ids.items[0];
        is_probability &= ml_number(&weights, i) >= 0;
    }
    if (one_id) {
        Node *own_base = base ? op_slice(graph, base, 0, CLAMP(ids.items[0], 0, base->count - 1), 1) : NULL;
        scores = for_both_classes(
            graph, shifted(lowering, op_slice(graph, scores, 1, ids.items[0], 1), own_base), is_probability);
    } else {
        scores = shifted(lowering, scores, base);
    }
    lowering->outputs[1] = final_scores(lowering, scores);
    return chosen_labels(lowering, scores);
}
