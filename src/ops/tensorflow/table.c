/* TensorFlow's operators. Adding one is adding a row. */
#include "import/tensorflow/links.h"
#include "ops/control.h"
#include "ops/tensorflow/features/features.h"
#include "ops/tensorflow/on_host.h"
#include "ops/tensorflow/optimisers.h"
#include "ops/tensorflow/random.h"
#include "ops/tensorflow/slice_family.h"
#include "ops/tensorflow/tensorflow.h"

/* After the check come the variant and any other field of Operator. */
#define ROW(text, least, most, lowered_by, ...) \
    { .name = text, .min_inputs = least, .max_inputs = most, .lower = lowered_by, .check = __VA_ARGS__ }

#define UNARY(name, prim) \
    ROW(name, 1, 1, lower_unary, check_same, PRIM_##prim, .flags = OP_HOSTED_IF_NARROW, .run = host_unary)
#define BINARY(name, prim) ROW(name, 2, 2, lower_binary, check_broadcast, PRIM_##prim, .run = host_binary)
#define ACTIVATION(name, id) ROW(name, 1, 1, tf_activation, check_same, ACTIVATION_##id)
#define GRADIENT(name, id) ROW(name, 2, 2, tf_gradient, check_same, GRADIENT_##id)
#define REDUCTION(name, prim) \
    ROW(name, 2, 2, tf_reduce, tf_check_reduce, PRIM_##prim, .flags = OP_BULK, .run = tf_host_reduce)

/* A write to a reference variable yields that variable; one through a resource handle yields nothing. */
#define WRITES_REFERENCE(inputs) .flags = OP_RETURNS_TARGET, .writes = inputs
#define WRITES_RESOURCE(inputs) .outputs = NO_OUTPUTS, .writes = inputs
#define WRITERS(reference, resource, count, lower, variant, written)                     \
    ROW(reference, count, count, lower, check_same, variant, WRITES_REFERENCE(written)), \
        ROW(resource, count, count, lower, NULL, variant, WRITES_RESOURCE(written))
#define OPTIMISERS(how, count, rule, written)                                                   \
    ROW("Apply" how, count, count, tf_apply, check_same, RULE_##rule,                           \
        .flags = OP_RETURNS_TARGET | OP_TRAINS, .writes = written),                             \
        ROW("ResourceApply" how, count, count, tf_apply, NULL, RULE_##rule, .flags = OP_TRAINS, \
            WRITES_RESOURCE(written))
#define WITH_SPARSE(how, count, rule, written)                                              \
    OPTIMISERS(how, count, rule, written),                                                  \
        HOST_ROW("SparseApply" how, count + 1, tf_apply_to_rows, check_same, RULE_##rule,   \
                 .flags = OP_RETURNS_TARGET | OP_TRAINS, .writes = written),                \
        HOST_ROW("ResourceSparseApply" how, count + 1, tf_apply_to_rows, NULL, RULE_##rule, \
                 .flags = OP_TRAINS, WRITES_RESOURCE(written))
#define SCATTERS(how, prim) WRITERS("Scatter" how, "ResourceScatter" how, 3, tf_scatter, PRIM_##prim, 1)
#define ND_SCATTERS(how, prim)                                                                \
    WRITERS("ScatterNd" how, "ResourceScatterNd" how, 3, tf_scatter_nd_into, PRIM_##prim, 1), \
        ROW("TensorScatter" how, 3, 3, tf_scatter_nd_into, check_same, PRIM_##prim)

#define HOST_ROW(text, count, function, ...) \
    { .name = text, .min_inputs = count, .max_inputs = count, .run = function, .check = __VA_ARGS__ }
#define LIST_ROW(text, count, function, ...) \
    HOST_ROW(text, count, function, __VA_ARGS__, .flags = OP_TAKES_CONTAINERS)
#define ARRAY_ROW(text, count, function, ...) \
    LIST_ROW(text, count, function, __VA_ARGS__, .variant = OF_ARRAY)
#define HOST_LIST_ROW(text, least, function, ...) \
    { .name = text, .min_inputs = least, .max_inputs = ANY_NUMBER, .run = function, .check = __VA_ARGS__ }
#define TABLE_ROWS(text, ...) HOST_ROW(text, __VA_ARGS__), HOST_ROW(text "V2", __VA_ARGS__)
#define FILLS_TABLE .flags = OP_FILLS_TABLE, .outputs = NO_OUTPUTS
#define CHANGES_TABLE .flags = OP_CHANGES_TABLE, .outputs = NO_OUTPUTS
#define SPARSE_SEGMENTS(how, variant)                                                                       \
    HOST_ROW("SparseSegment" how, 3, tf_sparse_segment, tf_gives_like_rows, variant),                       \
        HOST_ROW("SparseSegment" how "WithNumSegments", 4, tf_sparse_segment, tf_gives_like_rows, variant), \
        HOST_ROW("SparseSegment" how "Grad", 4, tf_sparse_segment_grad, tf_gives_like_rows, variant),       \
        HOST_ROW("SparseSegment" how "GradV2", 4, tf_sparse_segment_grad, tf_gives_segment_grad, variant,   \
                 .outputs = 2)
#define DRAWS(how, count, kind)                                                                  \
    ROW("Stateless" how, count, count, tf_draw, tf_check_draw, FROM_SEED + kind, .reads = 0x1),  \
        ROW("Stateless" how "V2", count + 2, count + 2, tf_draw, tf_check_draw, FROM_KEY + kind, \
            .reads = 0x1)

static const Operator rows[] = {
    /* Sources */
    ROW(OP_INPUT, 0, 1, lower_identity, tf_check_declared, .flags = OP_FED),
    ROW("PlaceholderV2", 0, 0, lower_identity, tf_check_declared, .flags = OP_FED),
    ROW("PlaceholderWithDefault", 1, 1, lower_identity, tf_check_declared, .flags = OP_FED),
    ROW(OP_CONSTANT, 0, 0, tf_constant, tf_check_constant),
    ROW("Fill", 2, 2, tf_fill, tf_check_fill, .reads = 0x1, .run = tf_host_fill),
    ROW("ZerosLike", 1, 1, tf_fill_like, check_same, 0, .run = host_zeros_like),
    ROW("OnesLike", 1, 1, tf_fill_like, check_same, 1),
    ROW("Range", 3, 3, tf_range, tf_check_range, .reads = 0x7, .run = tf_host_range),
    ROW("OneHot", 4, 4, tf_one_hot, tf_check_one_hot, .reads = 0x2, .flags = OP_HOSTED_IF_NARROW,
        .run = tf_host_one_hot),

    /* Passing values on */
    ROW("NoOp", 0, 0, tf_nothing, NULL, .outputs = NO_OUTPUTS),
    ROW("Identity", 1, 1, lower_identity, check_same, .flags = OP_FORWARDS),
    ROW("RefIdentity", 1, 1, lower_identity, check_same, .flags = OP_FORWARDS),
    ROW("IdentityN", 1, ANY_NUMBER, lower_identity, check_identity, .flags = OP_FORWARDS,
        .outputs = OUTPUT_PER_INPUT),
    ROW("StopGradient", 1, 1, lower_identity, check_same, .flags = OP_FORWARDS),
    ROW("PreventGradient", 1, 1, lower_identity, check_same, .flags = OP_FORWARDS),
    ROW("GuaranteeConst", 1, 1, lower_identity, check_same),
    ROW("Snapshot", 1, 1, lower_identity, check_same),
    ROW("EnsureShape", 1, 1, tf_ensure_shape, check_same),
    ROW("CheckNumerics", 1, 1, tf_check_numerics, check_same),

    /* Functions of one element */
    UNARY("Abs", ABS),
    UNARY("Neg", NEG),
    UNARY("Floor", FLOOR),
    UNARY("Ceil", CEIL),
    UNARY("Rint", ROUND),
    ROW("Round", 1, 1, tf_round, check_same, PRIM_ROUND),
    UNARY("Sqrt", SQRT),
    UNARY("Exp", EXP),
    UNARY("Expm1", EXPM1),
    UNARY("Log", LOG),
    UNARY("Log1p", LOG1P),
    UNARY("Sigmoid", SIGMOID),
    UNARY("Erf", ERF),
    UNARY("Erfc", ERFC),
    UNARY("Sin", SIN),
    UNARY("Cos", COS),
    UNARY("Tan", TAN),
    UNARY("Asin", ASIN),
    UNARY("Acos", ACOS),
    UNARY("Atan", ATAN),
    UNARY("Sinh", SINH),
    UNARY("Cosh", COSH),
    UNARY("Tanh", TANH),
    UNARY("Asinh", ASINH),
    UNARY("Acosh", ACOSH),
    UNARY("Atanh", ATANH),
    ROW("Lgamma", 1, 1, tf_gamma, check_same, false),
    ROW("Digamma", 1, 1, tf_gamma, check_same, true),
    ROW("LogicalNot", 1, 1, tf_logical, check_same, PRIM_NOT),
    ROW("Invert", 1, 1, tf_bitwise, check_same, PRIM_NOT),
    ACTIVATION("Sign", SIGN),
    ACTIVATION("Square", SQUARE),
    ACTIVATION("Rsqrt", RSQRT),
    ACTIVATION("Reciprocal", RECIPROCAL),
    ACTIVATION("Inv", RECIPROCAL),
    ACTIVATION("Relu", RELU),
    ACTIVATION("Relu6", RELU6),
    ACTIVATION("Elu", ELU),
    ACTIVATION("Selu", SELU),
    ACTIVATION("Softplus", SOFTPLUS),
    ACTIVATION("Softsign", SOFTSIGN),
    ROW("LeakyRelu", 1, 1, tf_leaky_relu, check_same),
    ROW("IsNan", 1, 1, tf_activation, check_predicate, ACTIVATION_IS_NAN),
    ROW("IsInf", 1, 1, tf_activation, check_predicate, ACTIVATION_IS_INF),
    ROW("IsFinite", 1, 1, tf_activation, check_predicate, ACTIVATION_IS_FINITE),
    ROW("Cast", 1, 1, tf_cast, tf_check_cast, .run = tf_host_cast),
    ROW("Bucketize", 1, 1, tf_bucketize, tf_check_bucketize, .flags = OP_HOSTED_IF_NARROW,
        .run = tf_host_bucketize),

    /* Functions of several */
    BINARY("Add", ADD),
    BINARY("AddV2", ADD),
    BINARY("Sub", SUB),
    BINARY("Mul", MUL),
    BINARY("Div", DIV),
    BINARY("RealDiv", DIV),
    BINARY("Mod", REM),
    BINARY("TruncateMod", REM),
    BINARY("FloorMod", MOD),
    BINARY("Minimum", MIN),
    BINARY("Maximum", MAX),
    ROW("LogicalAnd", 2, 2, tf_logical, check_broadcast, PRIM_AND, .run = host_binary),
    ROW("LogicalOr", 2, 2, tf_logical, check_broadcast, PRIM_OR, .run = host_binary),
    ROW("BitwiseAnd", 2, 2, tf_bitwise, check_broadcast, PRIM_AND),
    ROW("BitwiseOr", 2, 2, tf_bitwise, check_broadcast, PRIM_OR),
    ROW("BitwiseXor", 2, 2, tf_bitwise, check_broadcast, PRIM_XOR),
    ROW("Pow", 2, 2, tf_pow, check_broadcast, PRIM_POW),
    ROW("LeftShift", 2, 2, tf_shift, check_broadcast, PRIM_SHIFT_LEFT),
    ROW("RightShift", 2, 2, tf_shift, check_broadcast, PRIM_SHIFT_RIGHT),
    ROW("FloorDiv", 2, 2, tf_divide_rounding, check_broadcast, PRIM_FLOOR, .run = tf_host_floor_divide),
    ROW("TruncateDiv", 2, 2, tf_divide_rounding, check_broadcast, PRIM_TRUNC),
    ROW("DivNoNan", 2, 2, tf_no_nan, check_broadcast, PRIM_DIV),
    ROW("MulNoNan", 2, 2, tf_no_nan, check_broadcast, PRIM_MUL),
    ROW("Xdivy", 2, 2, tf_unless_x_is_zero, check_broadcast, PRIM_DIV),
    ROW("Xlogy", 2, 2, tf_unless_x_is_zero, check_broadcast, PRIM_LOG),
    ROW("Xlog1py", 2, 2, tf_unless_x_is_zero, check_broadcast, PRIM_LOG1P),
    ROW("Atan2", 2, 2, tf_atan2, check_broadcast),
    ROW("SquaredDifference", 2, 2, tf_squared_difference, check_broadcast),
    ROW("AddN", 1, ANY_NUMBER, tf_add_n, check_same),
    ROW("BiasAdd", 2, 2, tf_bias_add, check_same),
    ROW("BiasAddV1", 2, 2, tf_bias_add, check_same),
    ROW("Equal", 2, 2, tf_equality, tf_check_equality, PRIM_EQUAL, .run = tf_host_equality),
    ROW("NotEqual", 2, 2, tf_equality, tf_check_equality, PRIM_NOT_EQUAL, .run = tf_host_equality),
    ROW("Less", 2, 2, lower_binary, check_comparison, PRIM_LESS, .run = host_binary),
    ROW("LessEqual", 2, 2, lower_binary, check_comparison, PRIM_LESS_EQUAL, .run = host_binary),
    ROW("Greater", 2, 2, tf_swapped, check_comparison, PRIM_LESS, .run = host_binary_swapped),
    ROW("GreaterEqual", 2, 2, tf_swapped, check_comparison, PRIM_LESS_EQUAL, .run = host_binary_swapped),
    ROW("Select", 3, 3, tf_select, tf_check_select, .run = host_select_rows),
    ROW("SelectV2", 3, 3, lower_select, check_select, .run = host_select),
    ROW("ClipByValue", 3, 3, tf_clip, check_broadcast),

    /* Gradients and losses */
    GRADIENT("ReluGrad", RELU),
    GRADIENT("Relu6Grad", RELU6),
    GRADIENT("LeakyReluGrad", LEAKY_RELU),
    GRADIENT("EluGrad", ELU),
    GRADIENT("SeluGrad", SELU),
    GRADIENT("SoftplusGrad", SOFTPLUS),
    GRADIENT("SigmoidGrad", SIGMOID),
    GRADIENT("TanhGrad", TANH),
    GRADIENT("SqrtGrad", SQRT),
    GRADIENT("RsqrtGrad", RSQRT),
    GRADIENT("ReciprocalGrad", RECIPROCAL),
    GRADIENT("InvGrad", RECIPROCAL),
    ROW("BiasAddGrad", 1, 1, tf_bias_add_grad, check_same_dtype),
    ROW("L2Loss", 1, 1, tf_l2_loss, tf_check_l2_loss),
    ROW("SoftmaxCrossEntropyWithLogits", 2, 2, tf_cross_entropy, tf_check_cross_entropy, .outputs = 2),
    ROW("SparseSoftmaxCrossEntropyWithLogits", 2, 2, tf_sparse_cross_entropy, tf_check_cross_entropy,
        .outputs = 2),

    /* Reductions */
    REDUCTION("Sum", ADD),
    REDUCTION("Prod", MUL),
    REDUCTION("Min", MIN),
    REDUCTION("Max", MAX),
    REDUCTION("All", AND),
    REDUCTION("Any", OR),
    ROW("Mean", 2, 2, tf_mean, tf_check_reduce, .flags = OP_BULK),
    ROW("EuclideanNorm", 2, 2, tf_euclidean_norm, tf_check_reduce, .flags = OP_BULK),
    ROW("ArgMin", 2, 2, tf_arg_extreme, tf_check_arg_extreme, PRIM_MIN, .flags = OP_BULK),
    ROW("ArgMax", 2, 2, tf_arg_extreme, tf_check_arg_extreme, PRIM_MAX, .flags = OP_BULK),
    ROW("Cumsum", 2, 2, tf_cumulate, check_same, PRIM_ADD, .flags = OP_BULK),
    ROW("Cumprod", 2, 2, tf_cumulate, check_same, PRIM_MUL, .flags = OP_BULK),
    ROW("CumulativeLogsumexp", 2, 2, tf_log_cumulative_sum_exp, check_same, .flags = OP_BULK),
    ROW("InTopK", 2, 2, tf_in_top_k, tf_check_in_top_k, .flags = OP_BULK),
    ROW("InTopKV2", 3, 3, tf_in_top_k, tf_check_in_top_k, .flags = OP_BULK),
    ROW("Softmax", 1, 1, tf_softmax, check_same, .flags = OP_BULK),
    ROW("LogSoftmax", 1, 1, tf_log_softmax, check_same, .flags = OP_BULK),
    ROW("TopK", 1, 1, tf_top_k, tf_check_top_k, .outputs = 2, .flags = OP_BULK),
    ROW("TopKV2", 2, 2, tf_top_k, tf_check_top_k, .outputs = 2, .flags = OP_BULK, .reads = 0x2),

    /* Shapes */
    ROW("Shape", 1, 1, tf_shape, tf_check_shape, .flags = OP_MEASURES, .run = tf_host_shape),
    ROW("ShapeN", 1, ANY_NUMBER, tf_shape, tf_check_shape, .outputs = OUTPUT_PER_INPUT, .flags = OP_MEASURES),
    ROW("VariableShape", 1, 1, tf_shape, tf_check_shape, .flags = OP_MEASURES),
    ROW("Size", 1, 1, tf_size, tf_check_size, .flags = OP_MEASURES, .run = tf_host_size),
    ROW("Rank", 1, 1, tf_rank, tf_check_size, .flags = OP_MEASURES),
    ROW("BroadcastArgs", 2, 2, tf_broadcast_args, check_same_rank),
    ROW("BroadcastGradientArgs", 2, 2, tf_broadcast_gradient_args, check_same_rank, .outputs = 2),
    ROW("ConcatOffset", 2, ANY_NUMBER, tf_concat_offset, NULL, .outputs_attribute = "N"),
    ROW("InvertPermutation", 1, 1, tf_invert_permutation, check_same),

    /* Rearranging */
    ROW("Reshape", 2, 2, tf_reshape, tf_check_reshape, .reads = 0x2, .run = tf_host_reshape),
    ROW("ExpandDims", 2, 2, tf_expand_dims, tf_check_expand_dims, .run = tf_host_expand_dims),
    ROW("Squeeze", 1, 1, tf_squeeze, tf_check_squeeze, .run = tf_host_squeeze),
    ROW("Transpose", 2, 2, tf_transpose, tf_check_transpose, .flags = OP_HOSTED_IF_WHOLE,
        .run = tf_host_transpose),
    ROW("BroadcastTo", 2, 2, tf_broadcast_to, tf_check_reshape, .reads = 0x2),
    ROW("Tile", 2, 2, tf_tile, check_same_rank, .reads = 0x2, .run = tf_host_tile),
    ROW("Reverse", 2, 2, tf_reverse, check_same),
    ROW("ReverseV2", 2, 2, tf_reverse_v2, check_same),
    ROW("DepthToSpace", 1, 1, tf_depth_to_space, check_same_rank),
    ROW("SpaceToDepth", 1, 1, tf_space_to_depth, check_same_rank),
    ROW("SpaceToBatchND", 3, 3, tf_space_to_batch, check_same_rank),
    ROW("BatchToSpaceND", 3, 3, tf_batch_to_space, check_same_rank),

    /* Joining, splitting and padding */
    ROW("Concat", 2, ANY_NUMBER, tf_concat, tf_check_concat, AXIS_FIRST, .flags = OP_EXTENDS),
    ROW("ConcatV2", 2, ANY_NUMBER, tf_concat, tf_check_concat, AXIS_LAST, .flags = OP_EXTENDS,
        .run = tf_host_concat),
    ROW("Pack", 1, ANY_NUMBER, tf_pack, tf_check_pack, .run = tf_host_pack),
    ROW("Unpack", 1, 1, tf_unpack, tf_check_unpack, .outputs_attribute = "num", .run = tf_host_unpack),
    ROW("Split", 2, 2, tf_split, tf_check_split, .outputs_attribute = "num_split"),
    ROW("SplitV", 3, 3, tf_split_v, tf_check_split, .outputs_attribute = "num_split", .reads = 0x2),
    ROW("Pad", 2, 2, tf_pad, check_same_rank, .reads = 0x2),
    ROW("PadV2", 3, 3, tf_pad, check_same_rank, .reads = 0x2),
    ROW("MirrorPad", 2, 2, tf_mirror_pad, check_same_rank),
    ROW("MatrixDiagV3", 5, 5, tf_matrix_of_diagonal, check_same_dtype, .reads = 0xe),
    ROW("MatrixDiagPartV3", 3, 3, tf_matrix_diagonal, check_same_dtype, .reads = 0x2),
    ROW("MatrixSetDiagV3", 3, 3, tf_matrix_set_diagonal, check_same, .reads = 0x4),
    ROW("Diag", 1, 1, tf_tensor_of_diagonal, check_same_dtype),
    ROW("DiagPart", 1, 1, tf_tensor_diagonal, check_same_dtype),
    ROW("Roll", 3, 3, tf_roll, check_same, .reads = 0x6),
    ROW("ReverseSequence", 2, 2, tf_reverse_sequence, check_same),
    ROW("MatrixBandPart", 3, 3, tf_band_part, check_same),

    /* Gathers and scatters */
    ROW("Gather", 2, 2, tf_gather, tf_check_gather, .flags = OP_FOLLOWS_HOST, .run = tf_host_gather),
    ROW("GatherV2", 3, 3, tf_gather, tf_check_gather, .flags = OP_FOLLOWS_HOST, .run = tf_host_gather),
    ROW("ResourceGather", 2, 2, tf_gather, tf_check_gather, .flags = OP_FOLLOWS_HOST, .run = tf_host_gather),
    ROW("GatherNd", 2, 2, tf_gather_nd, check_same_dtype, .flags = OP_FOLLOWS_HOST, .run = tf_host_gather_nd),
    ROW("ResourceGatherNd", 2, 2, tf_gather_nd, check_same_dtype),
    ROW("ScatterNd", 3, 3, tf_scatter_nd, tf_check_scatter_nd, PRIM_ADD, .flags = OP_BULK, .reads = 0x4),
    SCATTERS("Update", NONE),
    SCATTERS("Add", ADD),
    SCATTERS("Sub", SUB),
    SCATTERS("Mul", MUL),
    SCATTERS("Min", MIN),
    SCATTERS("Max", MAX),
    ND_SCATTERS("Update", NONE),
    ND_SCATTERS("Add", ADD),
    ND_SCATTERS("Sub", SUB),
    ND_SCATTERS("Min", MIN),
    ND_SCATTERS("Max", MAX),
    ROW("UnsortedSegmentSum", 3, 3, tf_segment_reduce, check_same_dtype, PRIM_ADD,
        .flags = OP_FOLLOWS_HOST | OP_BULK, .reads = 0x4, .run = tf_host_unsorted_segment),
    ROW("UnsortedSegmentMin", 3, 3, tf_segment_reduce, check_same_dtype, PRIM_MIN, .reads = 0x4),
    ROW("UnsortedSegmentMax", 3, 3, tf_segment_reduce, check_same_dtype, PRIM_MAX, .reads = 0x4),
    ROW("UnsortedSegmentProd", 3, 3, tf_segment_reduce, check_same_dtype, PRIM_MUL, .reads = 0x4),
    ROW("DynamicStitch", 2, ANY_NUMBER, tf_dynamic_stitch, NULL, .flags = OP_FOLLOWS_HOST,
        .run = tf_host_dynamic_stitch),
    ROW("ParallelDynamicStitch", 2, ANY_NUMBER, tf_dynamic_stitch, NULL, .flags = OP_FOLLOWS_HOST,
        .run = tf_host_dynamic_stitch),

    /* Slices */
    ROW("Slice", 3, 3, tf_slice, tf_check_slice, .reads = 0x6, .run = tf_host_slice),
    ROW("StridedSlice", 4, 4, tf_strided_slice, tf_check_strided_slice, SLICE_READ, .reads = 0xe,
        .run = tf_host_strided_slice),
    ROW("StridedSliceGrad", 5, 5, tf_strided_slice_grad, tf_check_strided_slice_grad, SLICE_GRADIENT),
    ROW("TensorStridedSliceUpdate", 5, 5, tf_slice_assign, tf_check_slice_assign, SLICE_UPDATE, .reads = 0xe),
    ROW("StridedSliceAssign", 5, 5, tf_slice_assign, tf_check_slice_assign, SLICE_ASSIGN, WRITES_REFERENCE(1),
        .reads = 0xe),
    ROW("ResourceStridedSliceAssign", 5, 5, tf_slice_assign, tf_check_slice_assign, SLICE_ASSIGN_RESOURCE,
        WRITES_RESOURCE(1), .reads = 0xe),
    ROW("StridedSliceAssignV2", 5, 6, tf_slice_assign, tf_check_slice_assign, SLICE_ASSIGN_V2,
        WRITES_REFERENCE(1)),
    ROW("StridedSliceAssignD", 2, 2, tf_slice_assign, tf_check_slice_assign, SLICE_ASSIGN_D,
        WRITES_REFERENCE(1)),

    /* Variables and optimisers */
    ROW("Variable", 0, 0, NULL, tf_check_declared, .flags = OP_VARIABLE),
    ROW("VariableV2", 0, 0, NULL, tf_check_declared, .flags = OP_VARIABLE),
    ROW("VarHandleOp", 0, 0, NULL, tf_check_declared, .flags = OP_VARIABLE),
    HOST_ROW(OP_STORED_STRINGS, 0, tf_stored_strings, tf_check_stored_strings, .flags = OP_HOUSEKEEPING),
    ROW("ReadVariableOp", 1, 1, lower_identity, check_same),
    ROW("DisableCopyOnRead", 1, 1, tf_nothing, NULL, .flags = OP_ACCEPTS_UNSET, .outputs = NO_OUTPUTS),
    ROW("VarIsInitializedOp", 1, 1, tf_is_initialized, tf_check_is_initialized,
        .flags = OP_ACCEPTS_UNSET | OP_HOUSEKEEPING),
    ROW("IsVariableInitialized", 1, 1, tf_is_initialized, tf_check_is_initialized,
        .flags = OP_ACCEPTS_UNSET | OP_HOUSEKEEPING),
    ROW("Assign", 2, 2, tf_assign, tf_check_assign, true, .flags = OP_RETURNS_TARGET | OP_ACCEPTS_UNSET,
        .writes = 1),
    ROW("AssignVariableOp", 2, 2, tf_assign, NULL, false, .flags = OP_ACCEPTS_UNSET, WRITES_RESOURCE(1)),
    WRITERS("AssignAdd", "AssignAddVariableOp", 2, tf_assign_combined, PRIM_ADD, 1),
    WRITERS("AssignSub", "AssignSubVariableOp", 2, tf_assign_combined, PRIM_SUB, 1),
    OPTIMISERS("GradientDescent", 3, DESCENT, 0x1),
    OPTIMISERS("Adam", 10, ADAM, 0x7),
    OPTIMISERS("AdamWithAmsgrad", 11, AMSGRAD, 0xf),
    OPTIMISERS("AdaMax", 9, ADAMAX, 0x7),
    WITH_SPARSE("Momentum", 5, MOMENTUM, 0x3),
    WITH_SPARSE("KerasMomentum", 5, KERAS_MOMENTUM, 0x3),
    WITH_SPARSE("Adagrad", 4, ADAGRAD, 0x3),
    WITH_SPARSE("AdagradV2", 5, ADAGRAD_V2, 0x3),
    WITH_SPARSE("Adadelta", 7, ADADELTA, 0x7),
    WITH_SPARSE("RMSProp", 8, RMS_PROP, 0x7),
    WITH_SPARSE("CenteredRMSProp", 9, CENTRED_RMS_PROP, 0xf),
    WITH_SPARSE("Ftrl", 8, FTRL, 0x7),
    WITH_SPARSE("FtrlV2", 9, FTRL, 0x7),
    WITH_SPARSE("ProximalGradientDescent", 5, PROXIMAL_DESCENT, 0x1),
    WITH_SPARSE("ProximalAdagrad", 6, PROXIMAL_ADAGRAD, 0x3),

    /* Random numbers */
    ROW("RandomUniform", 1, 1, tf_draw, tf_check_draw, FROM_STREAM + DRAW_UNIFORM, .reads = 0x1,
        .prelude = &tf_stream),
    ROW("RandomStandardNormal", 1, 1, tf_draw, tf_check_draw, FROM_STREAM + DRAW_NORMAL, .reads = 0x1,
        .prelude = &tf_stream),
    ROW("TruncatedNormal", 1, 1, tf_draw, tf_check_draw, FROM_STREAM + DRAW_TRUNCATED, .reads = 0x1,
        .prelude = &tf_stream),
    ROW("RandomUniformInt", 3, 3, tf_draw, tf_check_draw, FROM_STREAM + DRAW_BOUNDED, .reads = 0x1,
        .prelude = &tf_stream),
    DRAWS("RandomUniform", 2, DRAW_UNIFORM),
    DRAWS("RandomNormal", 2, DRAW_NORMAL),
    DRAWS("TruncatedNormal", 2, DRAW_TRUNCATED),
    DRAWS("RandomUniformInt", 4, DRAW_BOUNDED),
    DRAWS("RandomUniformFullInt", 2, DRAW_BITS),
    ROW("StatelessRandomGetKeyCounter", 1, 1, tf_key_and_counter, tf_check_key_and_counter, .outputs = 2),
    ROW("StatelessRandomGetKeyCounterAlg", 1, 1, tf_key_and_counter, tf_check_key_and_counter, .outputs = 3),
    ROW("StatelessRandomGetAlg", 0, 0, tf_random_algorithm, NULL),
    HOST_ROW("RandomShuffle", 1, tf_shuffle, check_same, .prelude = &tf_stream),
    HOST_ROW("UniformCandidateSampler", 1, tf_sample_candidates, tf_gives_candidates, false, .outputs = 3,
             .prelude = &tf_stream),
    HOST_ROW("LogUniformCandidateSampler", 1, tf_sample_candidates, tf_gives_candidates, true, .outputs = 3,
             .prelude = &tf_stream),
    HOST_ROW("ComputeAccidentalHits", 2, tf_accidental_hits, tf_gives_hits, .outputs = 3),
    HOST_ROW("Bitcast", 1, tf_bitcast, tf_check_bitcast),
    ROW("RngReadAndSkip", 3, 3, tf_read_and_skip, check_same, .writes = 1),

    /* Segments, partitions and bins */
    HOST_ROW("SegmentSum", 2, tf_segment, tf_gives_like_rows, PRIM_ADD),
    HOST_ROW("SegmentProd", 2, tf_segment, tf_gives_like_rows, PRIM_MUL),
    HOST_ROW("SegmentMin", 2, tf_segment, tf_gives_like_rows, PRIM_MIN),
    HOST_ROW("SegmentMax", 2, tf_segment, tf_gives_like_rows, PRIM_MAX),
    HOST_ROW("SegmentMean", 2, tf_segment, tf_gives_like_rows, SEGMENT_MEAN),
    SPARSE_SEGMENTS("Sum", PRIM_ADD),
    SPARSE_SEGMENTS("Mean", SEGMENT_MEAN),
    SPARSE_SEGMENTS("SqrtN", SEGMENT_SQRT_N),
    HOST_ROW("DynamicPartition", 2, tf_dynamic_partition, tf_gives_parts,
             .outputs_attribute = "num_partitions"),
    HOST_ROW("Bincount", 3, tf_dense_bincount, tf_gives_of_third, false),
    HOST_ROW("DenseBincount", 3, tf_dense_bincount, tf_gives_of_third, true),
    HOST_ROW("RaggedBincount", 4, tf_ragged_bincount, tf_gives_of_fourth),
    HOST_ROW("SparseBincount", 5, tf_sparse_bincount, tf_gives_of_fifth),
    HOST_ROW("HistogramFixedWidth", 3, tf_histogram, tf_check_histogram),

    /* Sparse and ragged tensors */
    HOST_ROW("SparseReshape", 3, tf_sparse_reshape, tf_gives_sparse_reshape, .outputs = 2),
    HOST_ROW("SparseFillEmptyRows", 4, tf_sparse_fill_empty_rows, tf_gives_filled_sparse, .outputs = 4),
    HOST_ROW("SparseFillEmptyRowsGrad", 2, tf_fill_empty_rows_grad, tf_gives_filled_grad, .outputs = 2),
    HOST_ROW("SparseToDense", 4, tf_sparse_to_dense, tf_gives_of_third),
    HOST_ROW("SparseReorder", 3, tf_sparse_reorder, tf_gives_sparse, .outputs = 2),
    HOST_ROW("SparseSlice", 5, tf_sparse_slice, tf_gives_sparse, .outputs = 3),
    HOST_LIST_ROW("SparseConcat", 3, tf_sparse_concat, tf_check_sparse_concat, .outputs = 3),
    HOST_ROW("SparseTensorDenseMatMul", 4, tf_sparse_matmul, tf_gives_of_second),
    HOST_ROW("SparseDenseCwiseAdd", 4, tf_sparse_with_dense, tf_gives_of_second, PRIM_ADD),
    HOST_ROW("SparseDenseCwiseMul", 4, tf_sparse_with_dense, tf_gives_of_second, PRIM_MUL),
    HOST_ROW("SparseDenseCwiseDiv", 4, tf_sparse_with_dense, tf_gives_of_second, PRIM_DIV),
    HOST_ROW("SparseTensorDenseAdd", 4, tf_sparse_add_to_dense, tf_gives_of_second),
    HOST_ROW("SparseAdd", 7, tf_sparse_with_sparse, tf_gives_sparse, PRIM_ADD, .outputs = 3),
    HOST_ROW("SparseReduceSum", 4, tf_sparse_reduce, tf_gives_of_second, PRIM_ADD),
    HOST_ROW("SparseReduceMax", 4, tf_sparse_reduce, tf_gives_of_second, PRIM_MAX),
    HOST_ROW("DenseCountSparseOutput", 2, tf_count_sparsely, tf_gives_sparse, .outputs = 3),
    HOST_ROW("SparseReduceSumSparse", 4, tf_sparse_reduce_sparsely, tf_gives_sparse, PRIM_ADD, .outputs = 3),
    HOST_ROW("SparseReduceMaxSparse", 4, tf_sparse_reduce_sparsely, tf_gives_sparse, PRIM_MAX, .outputs = 3),
    HOST_ROW("SparseSparseMaximum", 6, tf_sparse_with_sparse, tf_gives_sparse, PRIM_MAX, .outputs = 2),
    HOST_ROW("SparseSparseMinimum", 6, tf_sparse_with_sparse, tf_gives_sparse, PRIM_MIN, .outputs = 2),
    HOST_ROW("SparseSoftmax", 3, tf_sparse_softmax, tf_gives_values),
    HOST_ROW("SparseSplit", 4, tf_sparse_split, tf_check_sparse_split),
    HOST_ROW("DenseToDenseSetOperation", 2, tf_set_operation, tf_gives_set_of_first, 0, .outputs = 3),
    HOST_ROW("DenseToSparseSetOperation", 4, tf_set_operation, tf_gives_set_of_first, 2, .outputs = 3),
    HOST_ROW("SparseToSparseSetOperation", 6, tf_set_operation, tf_gives_sparse, 3, .outputs = 3),
    HOST_ROW("SetSize", 3, tf_set_size, tf_gives_set_sizes),
    HOST_ROW("LowerBound", 2, tf_search_sorted, tf_check_search_sorted, PRIM_LESS),
    HOST_ROW("UpperBound", 2, tf_search_sorted, tf_check_search_sorted, PRIM_LESS_EQUAL),
    HOST_ROW("RaggedFillEmptyRows", 4, tf_ragged_fill_empty_rows, tf_gives_filled_ragged, .outputs = 4),
    HOST_ROW("RaggedFillEmptyRowsGrad", 2, tf_fill_empty_rows_grad, tf_gives_filled_grad, .outputs = 2),
    HOST_ROW("RaggedRange", 3, tf_ragged_range, tf_check_ragged_range, .outputs = 2),
    HOST_LIST_ROW("RaggedGather", 3, tf_ragged_gather, tf_check_ragged_gather),
    HOST_LIST_ROW("RaggedTensorToTensor", 4, tf_ragged_to_tensor, tf_gives_of_second),
    HOST_LIST_ROW("RaggedTensorToSparse", 2, tf_ragged_to_sparse, tf_check_ragged_to_sparse, .outputs = 3),

    /* Examples, hashes and tables */
    HOST_LIST_ROW("ParseExample", 2, tf_parse_example, tf_check_parse_example, PARSE_V1),
    HOST_LIST_ROW("ParseExampleV2", 5, tf_parse_example, tf_check_parse_example, PARSE_V2),
    HOST_LIST_ROW("ParseSingleExample", 1, tf_parse_example, tf_check_parse_example, PARSE_SINGLE),
    HOST_LIST_ROW("ParseSequenceExampleV2", 9, tf_parse_example, tf_check_parse_example, PARSE_SEQUENCE),
    HOST_LIST_ROW("DecodeCSV", 2, tf_decode_csv, tf_check_decode_csv),
    HOST_ROW("DecodeRaw", 1, tf_decode_raw, tf_check_decode_raw),
    HOST_ROW("EncodeBase64", 1, tf_encode_base64, tf_gives_to_strings),
    HOST_ROW("DecodeBase64", 1, tf_decode_base64, tf_gives_to_strings),
    HOST_ROW("StringToHashBucket", 1, tf_hash_bucket, tf_gives_to_ids, HASH_OLD),
    HOST_ROW("StringToHashBucketFast", 1, tf_hash_bucket, tf_gives_to_ids, HASH_FAST),
    HOST_ROW("StringToHashBucketStrong", 1, tf_hash_bucket, tf_gives_to_ids, HASH_STRONG),
    HOST_ROW("Fingerprint", 2, tf_fingerprint, tf_check_fingerprint),
    HOST_LIST_ROW("SparseCross", 1, tf_sparse_cross, tf_check_cross, CROSS_V1, .outputs = 3),
    HOST_LIST_ROW("SparseCrossV2", 2, tf_sparse_cross, tf_check_cross, CROSS_JOINED, .outputs = 3),
    HOST_LIST_ROW("SparseCrossHashed", 4, tf_sparse_cross, tf_check_cross, CROSS_HASHED, .outputs = 3),
    HOST_LIST_ROW("RaggedCross", 1, tf_ragged_cross, tf_check_cross, .outputs = 2),
    TABLE_ROWS("HashTable", 0, tf_table, tf_check_table, false, .flags = OP_HOUSEKEEPING),
    TABLE_ROWS("MutableHashTable", 0, tf_table, tf_check_table, true, .flags = OP_HOUSEKEEPING),
    TABLE_ROWS("MutableHashTableOfTensors", 0, tf_table, tf_check_table, true, .flags = OP_HOUSEKEEPING),
    HOST_ROW("MutableDenseHashTableV2", 2, tf_table, tf_check_table, true, .flags = OP_HOUSEKEEPING),
    TABLE_ROWS("InitializeTable", 3, tf_table_fill, tf_check_table_use, FILLS_TABLE),
    TABLE_ROWS("InitializeTableFromTextFile", 2, tf_table_from_file, tf_check_table_use, FILLS_TABLE),
    TABLE_ROWS("LookupTableImport", 3, tf_table_fill, tf_check_table_use, FILLS_TABLE),
    TABLE_ROWS("LookupTableFind", 3, tf_table_find, tf_check_table_use),
    TABLE_ROWS("LookupTableInsert", 3, tf_table_change, tf_check_table_use, CHANGES_TABLE),
    HOST_ROW("LookupTableRemoveV2", 2, tf_table_change, tf_check_table_use, CHANGES_TABLE),
    TABLE_ROWS("LookupTableExport", 1, tf_table_export, tf_check_table_use, .outputs = 2,
               .flags = OP_HOUSEKEEPING),
    TABLE_ROWS("LookupTableSize", 1, tf_table_size, tf_check_table_use),

    /* Strings */
    HOST_ROW("AsString", 1, tf_as_string, tf_gives_to_strings),
    HOST_ROW("StringToNumber", 1, tf_string_to_number, tf_check_string_to_number),
    HOST_ROW("StringLower", 1, tf_change_case, tf_gives_to_strings, false),
    HOST_ROW("StringUpper", 1, tf_change_case, tf_gives_to_strings, true),
    HOST_ROW("StringStrip", 1, tf_string_strip, tf_gives_to_strings),
    HOST_ROW("StringLength", 1, tf_string_length, tf_gives_to_lengths),
    HOST_ROW("Substr", 3, tf_substr, tf_gives_joined),
    HOST_LIST_ROW("StringJoin", 1, tf_string_join, tf_gives_joined),
    HOST_LIST_ROW("StringFormat", 0, tf_string_format, tf_gives_joined),
    HOST_ROW("ReduceJoin", 2, tf_reduce_join, tf_gives_joined),
    HOST_ROW("RegexReplace", 3, tf_regex_replace, tf_check_regex, false),
    HOST_ROW("StaticRegexReplace", 1, tf_regex_replace, tf_check_regex, false),
    HOST_ROW("RegexFullMatch", 2, tf_regex_full_match, tf_check_regex, true),
    HOST_ROW("StaticRegexFullMatch", 1, tf_regex_full_match, tf_check_regex, true),
    HOST_ROW("StringSplit", 2, tf_string_split, tf_gives_split, .outputs = 3),
    HOST_ROW("StringSplitV2", 2, tf_string_split_v2, tf_gives_split, .outputs = 3),
    HOST_ROW("StringNGrams", 2, tf_string_n_grams, tf_gives_n_grams, .outputs = 2),
    HOST_ROW("UnicodeDecode", 1, tf_unicode_decode, tf_check_unicode_decode, .outputs = 2),
    HOST_ROW("UnicodeDecodeWithOffsets", 1, tf_unicode_decode, tf_check_unicode_decode, .outputs = 3),
    HOST_ROW("UnicodeEncode", 2, tf_unicode_encode, tf_gives_list_of_strings),
    HOST_LIST_ROW("Assert", 1, tf_assert, NULL, .outputs = NO_OUTPUTS),

    /* Control flow. The importer turns version 1's into the same. */
    BRANCH_ROW("If", BRANCH_ON_TENSOR),
    BRANCH_ROW("StatelessIf", BRANCH_ON_TENSOR),
    BRANCH_ROW("Case", BRANCH_ON_INDEX),
    BRANCH_ROW("StatelessCase", BRANCH_ON_INDEX),
    LOOP_ROW("While", LOOP_OVER_ROWS),
    LOOP_ROW("StatelessWhile", LOOP_OVER_ROWS),

    /* Counts from data */
    HOST_ROW("Where", 1, tf_where, tf_check_where),
    HOST_ROW("Unique", 1, tf_unique, tf_check_unique, .outputs = 2),
    HOST_ROW("UniqueV2", 2, tf_unique, tf_check_unique, .outputs = 2),
    HOST_ROW("UniqueWithCounts", 1, tf_unique, tf_check_unique, .outputs = 3),
    HOST_ROW("UniqueWithCountsV2", 2, tf_unique, tf_check_unique, .outputs = 3),
    HOST_ROW("ListDiff", 2, tf_list_difference, tf_check_unique, .outputs = 2),
    HOST_ROW("NonMaxSuppressionV2", 4, tf_non_max_suppression, tf_check_non_max_suppression),
    HOST_ROW("NonMaxSuppressionV3", 5, tf_non_max_suppression, tf_check_non_max_suppression),
    HOST_ROW("NonMaxSuppressionV4", 5, tf_non_max_suppression, tf_check_non_max_suppression, .outputs = 2),

    /* Tensor lists, tensor arrays and optionals */
    LIST_ROW("EmptyTensorList", 2, tf_list_empty, tf_check_list),
    LIST_ROW("TensorListReserve", 2, tf_list_reserve, tf_check_list),
    LIST_ROW("TensorListFromTensor", 2, tf_list_from_tensor, tf_check_list),
    LIST_ROW("TensorListScatter", 3, tf_list_scatter_new, tf_check_list),
    LIST_ROW("TensorListScatterV2", 4, tf_list_scatter_new, tf_check_list),
    LIST_ROW("TensorListSplit", 3, tf_list_split, tf_check_list),
    LIST_ROW("TensorListLength", 1, tf_list_length, tf_check_list_length),
    LIST_ROW("TensorListElementShape", 1, tf_list_element_shape, NULL),
    LIST_ROW("TensorListGetItem", 3, tf_list_get, tf_check_list_contents),
    LIST_ROW("TensorListStack", 2, tf_list_stack, tf_check_list_contents),
    LIST_ROW("TensorListGather", 3, tf_list_gather, tf_check_list_contents),
    LIST_ROW("TensorListConcatV2", 3, tf_list_concat, tf_check_list_contents, .outputs = 2),
    LIST_ROW("TensorListSetItem", 3, tf_list_set, tf_check_list),
    LIST_ROW("TensorListPushBack", 2, tf_list_push, tf_check_list),
    LIST_ROW("TensorListPopBack", 2, tf_list_pop, tf_check_list_pop, .outputs = 2),
    LIST_ROW("TensorListResize", 2, tf_list_resize, check_same),
    LIST_ROW("TensorListScatterIntoExistingList", 3, tf_list_scatter, tf_check_list),
    ARRAY_ROW("TensorArrayV3", 1, tf_array_new, tf_check_array_new, .outputs = 2),
    ARRAY_ROW("TensorArraySizeV3", 2, tf_list_length, tf_check_list_length),
    ARRAY_ROW("TensorArrayReadV3", 3, tf_list_get, tf_check_list_contents),
    ARRAY_ROW("TensorArrayGatherV3", 3, tf_list_gather, tf_check_list_contents),
    ARRAY_ROW("TensorArrayConcatV3", 2, tf_list_concat, tf_check_list_contents, .outputs = 2),
    ARRAY_ROW("TensorArrayWriteV3", 4, tf_list_set, tf_check_list),
    ARRAY_ROW("TensorArrayScatterV3", 4, tf_list_scatter, tf_check_list),
    ARRAY_ROW("TensorArrayCloseV3", 1, tf_array_close, NULL, .outputs = NO_OUTPUTS),
    LIST_ROW("ZerosLike" OF_VARIANTS, 1, tf_zeros_like_variant, tf_check_variant),
    HOST_LIST_ROW("AddN" OF_VARIANTS, 1, tf_add_variants, tf_check_variant, .flags = OP_TAKES_CONTAINERS),
    LIST_ROW("Shape" OF_VARIANTS, 1, tf_shape_of_variants, NULL),
    HOST_LIST_ROW("RaggedTensorToVariant", 1, tf_ragged_to_variant, tf_check_ragged_to_variant),
    LIST_ROW("RaggedTensorFromVariant", 1, tf_ragged_from_variant, tf_check_ragged_from_variant),
    LIST_ROW("OptionalFromValue", 1, tf_optional_of, tf_check_optional),
    LIST_ROW("OptionalNone", 0, tf_optional_none, tf_check_optional),
    LIST_ROW("OptionalHasValue", 1, tf_optional_has_value, NULL),
    LIST_ROW("OptionalGetValue", 1, tf_optional_value, NULL),

    /* Layers. The variant of a convolution or a pool is its number of spatial axes. */
    ROW("MatMul", 2, 2, tf_matmul, tf_check_matmul, .flags = OP_BULK),
    ROW("BatchMatMul", 2, 2, tf_batch_matmul, tf_check_matmul, .flags = OP_BULK),
    ROW("BatchMatMulV2", 2, 2, tf_batch_matmul, tf_check_matmul, .flags = OP_BULK),
    ROW("BatchMatMulV3", 2, 2, tf_batch_matmul, tf_check_matmul, .flags = OP_BULK),
    ROW("Einsum", 1, ANY_NUMBER, tf_einsum, check_same_dtype, .flags = OP_BULK),
    ROW("Conv2D", 2, 2, tf_convolve, check_same_rank, 2, .flags = OP_BULK),
    ROW("Conv2DBackpropInput", 3, 3, tf_convolve_transposed, tf_gives_of_second, 2, .flags = OP_BULK,
        .reads = 0x1),
    ROW("Conv2DBackpropFilter", 3, 3, tf_filter_gradient, check_same_rank, 2, .flags = OP_BULK, .reads = 0x2),
    ROW("Conv3D", 2, 2, tf_convolve, check_same_rank, 3, .flags = OP_BULK),
    ROW("DepthwiseConv2dNative", 2, 2, tf_depthwise_convolve, check_same_rank, 2, .flags = OP_BULK),
    ROW("MaxPool", 1, 1, tf_max_pool, check_same_rank, 2, .flags = OP_BULK),
    ROW("MaxPoolV2", 3, 3, tf_max_pool, check_same_rank, 2, .reads = 0x6),
    ROW("MaxPoolGrad", 3, 3, tf_max_pool_gradient, check_same, 2, .flags = OP_BULK),
    ROW("MaxPool3D", 1, 1, tf_max_pool, check_same_rank, 3),
    ROW("AvgPool", 1, 1, tf_average_pool, check_same_rank, 2, .flags = OP_BULK),
    ROW("AvgPool3D", 1, 1, tf_average_pool, check_same_rank, 3),
    ROW("FusedBatchNorm", 5, 5, tf_batch_norm, tf_check_batch_norm, .outputs = 5),
    ROW("FusedBatchNormV2", 5, 5, tf_batch_norm, tf_check_batch_norm, .outputs = 5),
    ROW("FusedBatchNormV3", 5, 5, tf_batch_norm, tf_check_batch_norm, .outputs = 6),
    ROW("LRN", 1, 1, tf_local_response_norm, check_same),
};

const OperatorTable tensorflow_operators = {rows, COUNT_OF(rows), tf_is_hint};
