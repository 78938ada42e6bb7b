/* ONNX's operators: the functions that table.c names, and what they share. One function serves every
 * version of an operator, and asks for the node's opset only where the meaning changed. */
#ifndef FUSEL_OPS_ONNX_H
#define FUSEL_OPS_ONNX_H

#include "base/numbers.h"
#include "ops/composites.h"
#include "ops/operator.h"

/* elementwise.c */
Lower onnx_binary, onnx_greater, onnx_logical, onnx_pow, onnx_mod, onnx_bit_shift, onnx_variadic, onnx_mean,
    onnx_erf, onnx_activation, onnx_gelu, onnx_gelu_gate, onnx_swish_gate, onnx_prelu, onnx_is_inf, onnx_clip,
    onnx_cast, onnx_cast_like;

/* sources.c */
Lower onnx_constant, onnx_constant_of_shape, onnx_shape, onnx_size, onnx_range, onnx_eye_like, onnx_one_hot;

/* movement.c */
Lower onnx_reshape, onnx_flatten, onnx_squeeze, onnx_unsqueeze, onnx_transpose, onnx_expand, onnx_tile,
    onnx_concat, onnx_split, onnx_pad, onnx_center_crop_pad, onnx_depth_to_space, onnx_space_to_depth;

/* indexing.c */
enum { SLICE_ALWAYS_BY_INPUTS = 1 };
Lower onnx_slice, onnx_gather, onnx_gather_elements, onnx_gather_nd, onnx_scatter_elements, onnx_scatter_nd,
    onnx_tensor_scatter, onnx_reverse_sequence, onnx_trilu;
/* Reverses the first `lengths[b]` steps of each sequence b, and leaves the rest. */
Node *onnx_reverse_prefixes(Graph *graph, Node *x, Node *lengths, int time_axis, int batch_axis);

/* reductions.c */
typedef enum OnnxReduction {
    REDUCE_SUM,
    REDUCE_PRODUCT,
    REDUCE_MIN,
    REDUCE_MAX,
    REDUCE_MEAN,
    REDUCE_L1,
    REDUCE_L2,
    REDUCE_SUM_SQUARE,
    REDUCE_LOG_SUM,
    REDUCE_LOG_SUM_EXP,
} OnnxReduction;
Lower onnx_reduce, onnx_global_pool, onnx_arg_extreme, onnx_softmax, onnx_log_softmax, onnx_hardmax,
    onnx_top_k, onnx_cumulate, onnx_log_cum_sum_exp;

/* normalization.c */
Lower onnx_batch_norm, onnx_instance_norm, onnx_group_norm, onnx_layer_norm, onnx_rms_norm,
    onnx_lp_normalization, onnx_mean_variance_norm, onnx_lrn;
/* By the attributes "axis", "epsilon" and "stash_type". */
Node *onnx_normalize_last_axes(Lowering *lowering, Node *x, Normalization *norm);

/* windows.c */
Lower onnx_conv, onnx_causal_conv, onnx_max_pool, onnx_average_pool, onnx_lp_pool, onnx_global_lp_pool;
enum { EXPLICIT_PADS, SAME_UPPER, SAME_LOWER, VALID };
/* One of those, or -1 with the error set. */
int onnx_auto_pad(Lowering *lowering);
/* An absent list is `lowest` throughout. No entry is above INT32_MAX, so products of two do not overflow. */
bool onnx_per_axis(Lowering *lowering, const char *name, int count, int64_t lowest, int64_t *values);
bool onnx_require_pads_agree(Lowering *lowering, int64_t stated_before, int64_t stated_after, int64_t before,
                             int64_t after);
/* The ranks must suit a convolution, and the filter the attribute "kernel_shape". */
bool onnx_require_filter(Lowering *lowering, const Node *x, const Node *filter);
bool onnx_read_convolution(Lowering *lowering, const Node *x, const Node *filter, Convolution *convolution);
/* Adds an optional input, with a value for each channel, to a wide result. */
Node *onnx_add_bias(Lowering *lowering, Node *y, int input);

/* spreading.c */
Lower onnx_conv_transpose, onnx_col_to_image, onnx_max_unpool;

/* resize.c */
enum { RESIZE_UPSAMPLE = 1 };
Lower onnx_resize;

/* sampling.c */
Lower onnx_grid_sample, onnx_affine_grid, onnx_deform_conv;

/* signals.c */
enum { WINDOW_HANN, WINDOW_HAMMING, WINDOW_BLACKMAN };
Lower onnx_dft, onnx_stft, onnx_cosine_window, onnx_mel_weights;

/* random.c */
extern const Prelude onnx_draw, onnx_draw_in_training;
Lower onnx_random_uniform, onnx_random_normal, onnx_bernoulli, onnx_multinomial, onnx_dropout;

/* packing.c */
Lower onnx_pack, onnx_unpack;

/* withdrawn.c */
Lower onnx_named_activation, onnx_scale, onnx_image_scaler, onnx_crop;

/* training.c */
Lower onnx_adagrad, onnx_adam, onnx_momentum;

/* products.c */
Lower onnx_gemm, onnx_grouped_matmul, onnx_einsum;

/* attention.c */
Lower onnx_attention, onnx_flex_scores, onnx_flex_attention, onnx_rotary_embedding;
/* An input as [batch, heads, sequence, head size]. One of rank 3 is split by the attribute's count of heads.
 */
Node *onnx_heads(Lowering *lowering, int input, const char *attribute);
/* The way back, to the dtype and form of the first input. */
Node *onnx_like_first_input(Lowering *lowering, Node *y);
/* Keys or values after those of the optional past. */
Node *onnx_after_past(Lowering *lowering, Node *past, Node *fresh);

/* named_activations.c */
typedef struct Parameters {
    const double *items;
    int count;
} Parameters;
/* Applies an activation that an attribute names. It takes its first and second parameter, if it has them,
 * from the front of these lists, which may be the same one. Where a list is used up, the default counts. */
Node *onnx_activate_by_name(Lowering *lowering, const char *name, Node *x, Parameters *alphas,
                            Parameters *betas);
Parameters onnx_parameters(Lowering *lowering, const char *attribute);

/* losses.c */
Lower onnx_likelihood_loss, onnx_cross_entropy_loss;

/* checks.c */
Check onnx_check_binary, onnx_check_comparison, onnx_check_cast, onnx_check_cast_like, onnx_check_shape,
    onnx_check_reshape, onnx_check_unsqueeze, onnx_check_transpose, onnx_check_concat, onnx_check_gather,
    onnx_check_reduce, onnx_check_arg_extreme, onnx_check_matmul;

/* arguments.c. Those that give a bool are false, with the error set, on failure. */

/* Refuses the node as invalid unless the condition holds. */
#define REQUIRE(lowering, condition, ...) ((condition) || (lower_fail(lowering, __VA_ARGS__), false))
bool onnx_require_attribute(Lowering *lowering, const char *name);
/* Refuses, as unsupported, any other value of an integer attribute. */
bool onnx_require_default(Lowering *lowering, const char *name, int64_t only);
bool onnx_require_same_dtype(Lowering *lowering, const Node *a, const Node *b);
/* Input `input` must be present, with a rank in this range. */
bool onnx_require_rank(Lowering *lowering, int input, int lowest, int highest);
/* Input `input` must be present, in this shape. */
bool onnx_require_shape(Lowering *lowering, int input, const Shape *shape);
/* The operand must broadcast to the shape without changing it. An absent one passes. */
bool onnx_require_fits(Lowering *lowering, const Node *operand, const Shape *shape);
/* The attribute "axis". */
bool onnx_axis(Lowering *lowering, int64_t fallback, int rank, int *axis);
/* A list that was an attribute in early opsets and is an input in later ones. */
bool onnx_list(Lowering *lowering, const char *attribute, int input, Ints *list);
/* A list of floats as a float64 node; NULL, with no error, if it is absent or empty. */
Node *onnx_float_list(Lowering *lowering, const char *name);
/* The values of a list that must have `count`, on which shapes may depend. */
bool onnx_read_floats(Lowering *lowering, Node *list, int count, const char *what, double *values);
/* The place of a string attribute's value among the choices, which end with NULL. An absent attribute
 * gives 0; any other value gives -1, with the error set. */
int onnx_choice(Lowering *lowering, const char *name, const char *const *choices);
#define ONNX_CHOICE(lowering, name, ...) onnx_choice(lowering, name, (const char *const[]){__VA_ARGS__, NULL})
/* One element of any rank as a scalar. NULL stays NULL. */
Node *onnx_scalar(Graph *graph, Node *x);
/* In a type that has the functions of real numbers: half types are widened, and integers become float64. */
Node *onnx_real(Graph *graph, Node *x);
/* In the precision of the attribute "stash_type", which is a floor: no data is narrowed to it. */
Node *onnx_stashed(Lowering *lowering, Node *x);

#endif
