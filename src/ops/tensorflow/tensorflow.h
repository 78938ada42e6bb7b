/* The functions behind the rows of table.c, by the file that holds them. */
#ifndef FUSEL_OPS_TENSORFLOW_H
#define FUSEL_OPS_TENSORFLOW_H

#include "base/numbers.h"
#include "ops/composites.h"
#include "ops/operator.h"

/* sources.c */
Lower tf_constant, tf_nothing, tf_fill, tf_fill_like, tf_range, tf_one_hot;
Check tf_check_constant, tf_check_declared, tf_check_fill, tf_check_range, tf_check_one_hot;

/* elementwise.c */
Lower tf_activation, tf_leaky_relu, tf_round, tf_logical, tf_bitwise, tf_swapped, tf_equality, tf_add_n,
    tf_bias_add, tf_divide_rounding, tf_no_nan, tf_unless_x_is_zero, tf_atan2, tf_pow, tf_squared_difference,
    tf_shift, tf_select, tf_clip, tf_bucketize, tf_cast;
Check tf_check_cast, tf_check_equality, tf_check_select, tf_check_bucketize;

/* gamma.c. The variant says whether it is the derivative. */
Lower tf_gamma;

/* gradients.c */
typedef enum Gradient {
    GRADIENT_RELU, /* these take the gradient first */
    GRADIENT_RELU6,
    GRADIENT_LEAKY_RELU,
    GRADIENT_ELU,
    GRADIENT_SELU,
    GRADIENT_SOFTPLUS,
    GRADIENT_SIGMOID, /* these take it second */
    GRADIENT_TANH,
    GRADIENT_SQRT,
    GRADIENT_RSQRT,
    GRADIENT_RECIPROCAL,
} Gradient;
Lower tf_gradient, tf_bias_add_grad, tf_cross_entropy, tf_sparse_cross_entropy;
Check tf_check_cross_entropy;

/* reductions.c */
Lower tf_reduce, tf_mean, tf_euclidean_norm, tf_arg_extreme, tf_cumulate, tf_l2_loss, tf_softmax,
    tf_log_softmax, tf_top_k, tf_in_top_k, tf_log_cumulative_sum_exp;
Check tf_check_in_top_k, tf_check_reduce, tf_check_arg_extreme, tf_check_l2_loss, tf_check_top_k;

/* shapes.c */
Lower tf_shape, tf_size, tf_rank, tf_broadcast_args, tf_broadcast_gradient_args, tf_concat_offset,
    tf_invert_permutation;
Check tf_check_shape, tf_check_size;

/* views.c */
Lower tf_check_numerics, tf_ensure_shape, tf_reshape, tf_expand_dims, tf_squeeze, tf_transpose,
    tf_broadcast_to, tf_tile, tf_reverse, tf_reverse_v2, tf_depth_to_space, tf_space_to_depth,
    tf_space_to_batch, tf_batch_to_space;
Check tf_check_reshape, tf_check_expand_dims, tf_check_squeeze, tf_check_transpose;
/* The shape that a list input holds, as far as it is known at load. */
Shape tf_listed_shape(Checking *checking, int input);
/* Changes a partial shape. An axis out of range leaves nothing known. */
void tf_insert_dim(Shape *shape, int64_t axis, int64_t dim);
void tf_remove_dim(Shape *shape, int64_t axis);

/* joins.c */
enum { AXIS_LAST, AXIS_FIRST }; /* which input of a concat is its axis */
Lower tf_concat, tf_pack, tf_unpack, tf_split, tf_split_v, tf_pad, tf_mirror_pad, tf_band_part;
Check tf_check_concat, tf_check_pack, tf_check_unpack, tf_check_split;
/* Reads [rank, 2] amounts, none of them negative. */
bool tf_read_paddings(Lowering *lowering, Node *paddings, int rank, int64_t *before, int64_t *after);

/* indexing.c */
Lower tf_gather, tf_gather_nd, tf_scatter_nd, tf_scatter_nd_into, tf_scatter, tf_segment_reduce,
    tf_dynamic_stitch;
Check tf_check_gather, tf_check_scatter_nd;

/* slices.c */
Lower tf_slice, tf_strided_slice, tf_strided_slice_grad, tf_slice_assign;
Check tf_check_slice;

/* slice_family.c */
Check tf_check_strided_slice, tf_check_strided_slice_grad, tf_check_slice_assign;

/* variables.c */
Lower tf_is_initialized, tf_assign, tf_assign_combined;
Check tf_check_is_initialized, tf_check_assign;

/* products.c */
Lower tf_matmul, tf_product_of_steps, tf_batch_matmul, tf_einsum;
Check tf_check_matmul;

/* windows.c */
Lower tf_convolve, tf_convolve_transposed, tf_filter_gradient, tf_depthwise_convolve, tf_max_pool,
    tf_max_pool_gradient, tf_average_pool;

/* norms.c */
Lower tf_batch_norm, tf_local_response_norm;
Check tf_check_batch_norm;

/* hints.c */
bool tf_is_hint(const Lowering *lowering, const Attribute *attribute);

/* operands.c. A refusal calls the operand `what`. */
bool tf_expect_rank(Lowering *lowering, const Node *x, int rank, const char *what);
bool tf_expect_like(Lowering *lowering, const Node *x, const Node *like, const char *what);
/* The attribute "N", if it is there, must be the length of the list among the inputs. */
bool tf_expect_list_length(Lowering *lowering, int length);
/* From "data_format": axis 1 or the last, of a tensor of rank 2 or more. */
bool tf_channel_axis(Lowering *lowering, const Node *x, int *axis);

/* diagonals.c */
Lower tf_matrix_of_diagonal, tf_matrix_diagonal, tf_matrix_set_diagonal, tf_tensor_of_diagonal,
    tf_tensor_diagonal, tf_roll, tf_reverse_sequence;

#endif
