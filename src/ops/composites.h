/* Composites: operators written once as primitives, and shared by the front ends.
 *
 * Like the constructors of graph.h they check shapes and dtypes, give NULL with the error set on failure,
 * and give NULL for a NULL operand unless it is called optional. An axis must be in range already: see
 * resolve_axis. Results have the dtype of `x` unless stated; half types stay wide inside and round once. */
#ifndef FUSEL_OPS_COMPOSITES_H
#define FUSEL_OPS_COMPOSITES_H

#include "graph/graph.h"

/* Axes and shapes */

/* `count` elements from `start` along one axis; op_slice_step takes them `step` apart. */
Node *op_slice(Graph *graph, Node *x, int axis, int64_t start, int64_t count);
Node *op_slice_step(Graph *graph, Node *x, int axis, int64_t start, int64_t step, int64_t count);
/* One element along the axis, which is dropped. */
Node *op_index(Graph *graph, Node *x, int axis, int64_t index);
/* `axes` are those of the result that are new, with extent 1. */
Node *op_expand(Graph *graph, Node *x, AxisSet axes);
/* Refuses an axis whose extent is not 1. */
Node *op_squeeze(Graph *graph, Node *x, AxisSet axes);
/* Merges the axes in [first, end) into one; if there are none, that is a new axis of 1. */
Node *op_flatten(Graph *graph, Node *x, int first, int end);
/* Splits one axis into `count` with these extents. */
Node *op_unflatten(Graph *graph, Node *x, int axis, const int64_t *dims, int count);
/* One of `dims` may be -1, and is inferred. */
Node *op_reshape(Graph *graph, Node *x, const int64_t *dims, int rank);
/* A transpose by a model's own list, which is checked and may count from the end. */
Node *op_permute(Graph *graph, Node *x, const int64_t *order, int count);
Node *op_move_axis(Graph *graph, Node *x, int from, int to);
Node *op_swap_axes(Graph *graph, Node *x, int a, int b);
Node *op_reverse(Graph *graph, Node *x, AxisSet axes);
/* A list as a tensor of this rank, with extent 1 on every other axis: a bias for a channel, say. */
Node *op_along(Graph *graph, Node *list, int axis, int rank);
/* `repeats` has an entry for each axis. */
Node *op_tile(Graph *graph, Node *x, const int64_t *repeats);
/* Fills `parts`. The sizes must add up to the extent; NULL means equal sizes. */
bool op_split(Graph *graph, Node *x, int axis, const int64_t *sizes, int count, Node **parts);
/* Joins parts of one shape along a new axis. */
Node *op_stack(Graph *graph, Node *const *parts, int count, int axis);

typedef enum PadMode { PAD_CONSTANT, PAD_REFLECT, PAD_SYMMETRIC, PAD_EDGE, PAD_WRAP } PadMode;

/* `before` and `after` have an entry for each axis; a negative one crops, before anything is added. `value`
 * is optional (zero), has one element, and is cast to x's dtype. Mirrors and wraps may exceed the extent. */
Node *op_pad(Graph *graph, Node *x, const int64_t *before, const int64_t *after, PadMode mode, Node *value);

/* The same along one axis. */
Node *op_pad_axis(Graph *graph, Node *x, int axis, int64_t before, int64_t after, PadMode mode, Node *value);

/* x is [batch, channels, spatial...]. With `channels_major` the depth splits as [channels, block...], as in
 * ONNX's CRD mode and pixel_shuffle; otherwise as [block..., channels], as in TensorFlow and DCR. */
Node *op_depth_to_space(Graph *graph, Node *x, int64_t block, bool channels_major);
Node *op_space_to_depth(Graph *graph, Node *x, int64_t block, bool channels_major);

/* Tensors from nothing */

Node *op_fill(Graph *graph, DType dtype, const Shape *shape, double value);
/* The dtype and shape of x. */
Node *op_fill_like(Graph *graph, Node *x, double value);
/* Each element's own index along the axis. */
Node *op_indices(Graph *graph, DType dtype, const Shape *shape, int axis);
/* start + i * step for i below `count`; `start` and `step` are scalars of one dtype. */
Node *op_range(Graph *graph, Node *start, Node *step, int64_t count);
/* The bool [rows, columns] that is true where lowest <= column - row <= highest. Any bound will do:
 * INT64_MIN and INT64_MAX leave a side open. */
Node *op_band_mask(Graph *graph, int64_t rows, int64_t columns, int64_t lowest, int64_t highest);
/* x with zeros outside that band of its last two axes. */
Node *op_band(Graph *graph, Node *x, int64_t lowest, int64_t highest);
/* Adds an axis of `depth` that holds the scalar `on` at each index and `off` elsewhere. With `wrap`, negative
 * indices count from the end. An index out of range gives only `off`. */
Node *op_one_hot(Graph *graph, Node *indices, int64_t depth, int axis, bool wrap, Node *on, Node *off);

/* x, which readers then load and never compute: a hint, for a value whose axes would split their loops. */
Node *op_stored(Node *x);

/* Elementwise */

/* float16 and bfloat16 become float32; other dtypes stay. op_cast_like is the way back. */
Node *op_widen(Graph *graph, Node *x);
Node *op_cast_like(Graph *graph, Node *x, const Node *like);
/* A scalar of like's dtype. */
Node *op_constant_like(Graph *graph, const Node *like, double value);
/* `x prim value`, and `value prim x`, with the value in x's dtype. */
Node *op_with_scalar(Graph *graph, Prim prim, Node *x, double value);
Node *op_scalar_with(Graph *graph, Prim prim, double value, Node *x);

static inline Node *op_add(Graph *graph, Node *a, Node *b) {
    return graph_binary(graph, PRIM_ADD, a, b);
}

static inline Node *op_sub(Graph *graph, Node *a, Node *b) {
    return graph_binary(graph, PRIM_SUB, a, b);
}

static inline Node *op_mul(Graph *graph, Node *a, Node *b) {
    return graph_binary(graph, PRIM_MUL, a, b);
}

static inline Node *op_div(Graph *graph, Node *a, Node *b) {
    return graph_binary(graph, PRIM_DIV, a, b);
}

/* min(max(x, low), high); each bound is optional. */
Node *op_clip(Graph *graph, Node *x, Node *low, Node *high);
/* Python's `//`, for integers and floats. For TensorFlow's floats it is floor(a / b) instead. */
Node *op_floor_div(Graph *graph, Node *a, Node *b);

/* Functions of one element. Those marked `any` take integers too. */
typedef enum Activation {
    ACTIVATION_RELU,             /* any */
    ACTIVATION_RELU6,            /* any */
    ACTIVATION_LEAKY_RELU,       /* alpha * x below 0 */
    ACTIVATION_THRESHOLDED_RELU, /* x above alpha, else 0 */
    ACTIVATION_ELU,              /* alpha * expm1(x) below 0 */
    ACTIVATION_SELU,             /* beta * elu */
    ACTIVATION_CELU,             /* alpha * expm1(x / alpha) below 0 */
    ACTIVATION_GELU,
    ACTIVATION_GELU_TANH,
    ACTIVATION_SOFTPLUS,
    ACTIVATION_LOG_SIGMOID,
    ACTIVATION_SOFTSIGN,
    ACTIVATION_SILU,
    ACTIVATION_SWISH, /* x * sigmoid(alpha * x) */
    ACTIVATION_MISH,
    ACTIVATION_HARD_SIGMOID, /* alpha * x + beta, clipped to [0, 1] */
    ACTIVATION_HARD_SWISH,
    ACTIVATION_SHRINK,     /* any: x - beta above alpha, x + beta below -alpha, else 0 */
    ACTIVATION_SIGN,       /* any; NaN and both zeros stay */
    ACTIVATION_IS_NAN,     /* any; bool */
    ACTIVATION_IS_INF,     /* any; bool */
    ACTIVATION_IS_FINITE,  /* any; bool */
    ACTIVATION_RECIPROCAL, /* any */
    ACTIVATION_RSQRT,
    ACTIVATION_SQUARE, /* any */
} Activation;

#define SELU_ALPHA 1.6732632423543772848170429916717
#define SELU_SCALE 1.0507009873554804934193349852946

/* `alpha` and `beta` matter only where named above. */
Node *op_activate(Graph *graph, Activation activation, Node *x, double alpha, double beta);

/* Reductions */

/* How many elements each result of a reduction takes in. */
int64_t op_reduced_count(const Node *x, AxisSet axes);
/* On integers it truncates, and is 0 over nothing. */
Node *op_mean(Graph *graph, Node *x, AxisSet axes, bool keep_axes);
/* The squares about the mean, over max(count - correction, 0). */
Node *op_variance(Graph *graph, Node *x, AxisSet axes, bool keep_axes, double correction);
/* (sum |x|^p)^(1/p), for any p above 0 or infinite. Integers other than for p = 1 go through float64. */
Node *op_norm(Graph *graph, Node *x, AxisSet axes, bool keep_axes, double p);
Node *op_softmax(Graph *graph, Node *x, AxisSet axes);
Node *op_log_softmax(Graph *graph, Node *x, AxisSet axes);
Node *op_log_sum_exp(Graph *graph, Node *x, AxisSet axes, bool keep_axes);

/* Layer, batch, group, instance and RMS norm: (x - mean) / sqrt(variance + epsilon) * scale + bias. */
typedef struct Normalization {
    AxisSet axes;
    double epsilon;
    bool about_zero;    /* RMS norm: no mean is taken */
    Node *scale, *bias; /* optional; they broadcast against x, and may be of any float dtype */
    /* Given, like `scale`, for batch norm's inference. Otherwise set: wide, with the axes kept. */
    Node *mean, *variance;
    Node *inverse_deviation; /* set: 1 / sqrt(variance + epsilon), wide */
} Normalization;

Node *op_normalize(Graph *graph, Node *x, Normalization *normalization);
/* x / (bias + alpha * sum of squares)^beta, summing from `before` elements back to `after` ahead. */
Node *op_local_response_norm(Graph *graph, Node *x, int axis, int64_t before, int64_t after, double bias,
                             double alpha, double beta);

/* Argmax (PRIM_MAX) or argmin (PRIM_MIN), as int64: the first of equals, or the last. NaN beats all. */
Node *op_arg_extreme(Graph *graph, Prim combine, Node *x, int axis, bool keep_axis, bool last);
/* The values in order, and in `*indices` their int64 places; of equals the first comes first. */
Node *op_top_k(Graph *graph, Node *x, int axis, int64_t k, bool largest, Node **indices);
/* log(cumulative sum of exp(x)), which neither overflows nor loses an early small term. */
Node *op_log_cumulative_sum_exp(Graph *graph, Node *x, int axis);
/* Cumulative sum, product and so on. An exclusive one starts from the identity. */
Node *op_cumulate(Graph *graph, Prim combine, Node *x, int axis, bool exclusive, bool backward);

/* Gathers and scatters. Indices are of any integer type; with `wrap` negative ones count from the end, and
 * any other out of range is an error. `combine` is add, mul, min, max, or PRIM_NONE to overwrite. */

/* The result has the shape of the indices, which may be smaller than the table on the other axes. */
Node *op_gather_elements(Graph *graph, Node *table, Node *indices, int axis, bool wrap);
/* The result is table[:axis] + indices[batch_rank:] + table[axis + 1:]; the batch axes lead in both. */
Node *op_gather(Graph *graph, Node *table, Node *indices, int axis, int batch_rank, bool wrap);
/* The last axis of the indices holds coordinates: the result is indices[:-1] + the rest of the table. */
Node *op_gather_nd(Graph *graph, Node *table, Node *indices, int batch_rank, bool wrap);
/* `updates` has the shape that the gather of the same name gives. For op_scatter_elements it may be larger,
 * and the excess is ignored; for the other two it may be a scalar. */
Node *op_scatter_elements(Graph *graph, Node *base, Node *indices, Node *updates, int axis, bool wrap,
                          Prim combine);
Node *op_scatter(Graph *graph, Node *base, Node *indices, Node *updates, int axis, bool wrap, Prim combine);
Node *op_scatter_nd(Graph *graph, Node *base, Node *indices, Node *updates, bool wrap, Prim combine);
/* Coordinates that are out of range are no error here: they read zeros, and write nothing. */
Node *op_gather_nd_or_zero(Graph *graph, Node *table, Node *indices);
Node *op_scatter_nd_or_skip(Graph *graph, Node *base, Node *indices, Node *updates, Prim combine);

/* Windows */

/* The padding with which ceil(extent / stride) windows fit. The odd element goes after, or `odd_before`. */
void op_same_padding(int64_t extent, int64_t size, int64_t stride, int64_t dilation, bool odd_before,
                     int64_t *before, int64_t *after);

/* A window slides along `rank` neighbouring axes from `first_axis`: 2 for NCHW, 1 for NHWC. */
enum { MAX_WINDOW_RANK = 5 };
typedef struct Window {
    int first_axis, rank;
    int64_t sizes[MAX_WINDOW_RANK], strides[MAX_WINDOW_RANK], dilations[MAX_WINDOW_RANK];
    int64_t pad_before[MAX_WINDOW_RANK], pad_after[MAX_WINDOW_RANK];
    bool ceil_mode; /* a last window may overhang, unless it would start in the padding after */
} Window;

/* `indices` is optional: each maximum's int64 place, counted row-major over the window's axes of x alone. */
Node *op_max_pool(Graph *graph, Node *x, const Window *window, Node **indices);
/* With `count_padding` the divisor takes in the padding, though never ceil mode's overhang. */
Node *op_average_pool(Graph *graph, Node *x, const Window *window, bool count_padding);
Node *op_norm_pool(Graph *graph, Node *x, const Window *window, double p);
/* Adds up blocks that overlap. Element (k, i) of x's axes `axis` and `axis` + 1 goes to place
 * i * stride + k * dilation - before of one axis of this extent, or nowhere. */
Node *op_overlap_add(Graph *graph, Node *x, int axis, int64_t stride, int64_t dilation, int64_t before,
                     int64_t extent);
/* The transpose of a convolution, whose pads now crop and may be negative. x is [batch, channels, spatial...]
 * and the filter [channels, filters / groups, spatial...]. */
Node *op_convolve_transposed(Graph *graph, Node *x, Node *filter, const Convolution *convolution);
/* The gradient of graph_convolve's filter, which has this shape, from that of its result. */
Node *op_filter_gradient(Graph *graph, Node *x, Node *gradient, const Shape *filter,
                         const Convolution *convolution);
/* The gradient of op_max_pool's input, which has this shape. The window slides along the last axes. */
Node *op_max_pool_gradient(Graph *graph, Node *gradient, Node *places, const Shape *shape,
                           const Window *window);

/* Sampling between elements */

typedef enum Interpolation { INTERPOLATE_NEAREST, INTERPOLATE_LINEAR, INTERPOLATE_CUBIC } Interpolation;

typedef struct Sampling {
    Interpolation interpolation; /* the nearest of two is the even one */
    double cubic_slope;          /* the kernel's slope at a distance of 1: often -0.75 */
    double stretch;              /* above 1 it widens the kernel, against aliasing */
    PadMode outside;             /* what lies past the edges: PAD_CONSTANT is zeros. Not PAD_WRAP */
    bool only_inside;            /* the weights of the elements inside are scaled to add up to 1 */
} Sampling;

/* x at a list of places along one axis. Places are floats, and element i lies at i. */
Node *op_resample(Graph *graph, Node *x, int axis, Node *places, const Sampling *sampling);
/* x is [batch, channels, spatial...], and `places` has a [batch, points] for each spatial axis. The result is
 * [batch, channels, points]. */
Node *op_sample_points(Graph *graph, Node *x, Node *const *places, const Sampling *sampling);

/* Fourier transforms */

typedef struct ComplexPair {
    Node *real, *imaginary; /* the second is optional in an operand */
} ComplexPair;

/* Along the last axis, in n log n for any length. Neither direction is scaled. */
ComplexPair op_fourier(Graph *graph, ComplexPair x, bool inverse);

/* Random numbers, from Philox 4x32-10 as TensorFlow draws them. Each depends only on the key, the counter and
 * its own index, and so not on the threads. */

typedef struct RandomStream {
    Node *key, *counter; /* lists of 2 and of 4 integers of 32 bits, the lowest first */
} RandomStream;

/* A uint32 list: word i is word i % 4 of the block for counter + i / 4. */
Node *op_random_words(Graph *graph, RandomStream stream, int64_t count);
/* From 0 to below 1. */
Node *op_random_uniform(Graph *graph, RandomStream stream, DType dtype, const Shape *shape);
/* With mean 0 and variance 1. The result is wide. */
Node *op_random_normal(Graph *graph, RandomStream stream, DType dtype, const Shape *shape);
/* The same, but within two deviations. */
Node *op_random_truncated_normal(Graph *graph, RandomStream stream, DType dtype, const Shape *shape);

/* Attention. Its tensors are [batch, heads, sequence, head size]. */

enum { ATTENTION_BATCH, ATTENTION_HEADS, ATTENTION_SEQUENCE, ATTENTION_FEATURES };
enum { SCORES_SCALED, SCORES_CAPPED, SCORES_BIASED, SCORES_WEIGHED, SCORE_STEPS };

typedef struct Attention {
    Node *query, *key, *value; /* a head of the keys and values may serve a group of neighbouring queries' */
    double scale;
    double cap;               /* above 0, the scores become cap * tanh(scores / cap) */
    Node *bias;               /* optional, and wide; -inf masks a key. A query with no key left gives zeros */
    Node *sinks;              /* optional: for each head the score of one more key, whose value is zeros */
    bool precise;             /* the softmax is in float64 */
    Node *steps[SCORE_STEPS]; /* set */
} Attention;

/* The result is wide. */
Node *op_attend(Graph *graph, Attention *attention);
/* Each head of `shared` serves a group of neighbouring heads of `x`, without being repeated. */
Node *op_grouped_matmul(Graph *graph, Node *x, Node *shared);
/* Adds to the bias: `masked` where a key is not allowed. */
void op_mask_keys(Graph *graph, Attention *attention, Node *allowed, double masked);
/* Masks the keys that lie further from a query than this, where a bound is not negative. `first` is the first
 * query's place among the keys: an int64 scalar, or one for each sample. */
void op_mask_window(Graph *graph, Attention *attention, Node *first, int64_t most_behind, int64_t most_ahead);
/* From and to [batch, sequence, heads * head size]. */
Node *op_split_heads(Graph *graph, Node *x, int64_t heads);
Node *op_join_heads(Graph *graph, Node *x);
/* Turns pairs of the first features as points in the plane: two neighbours, or one from each half. The
 * cosines and sines are [batch or 1, sequence, pairs]. */
Node *op_rotate_pairs(Graph *graph, Node *x, Node *cosines, Node *sines, bool neighbours);

/* Products */

/* NumPy's: an operand of rank 1 is a row on the left and a column on the right. */
Node *op_matmul(Graph *graph, Node *a, Node *b);
/* With ellipses, repeated letters, broadcasting and an implicit output. */
Node *op_einsum(Graph *graph, const char *equation, Node *const *operands, int count);

#endif
