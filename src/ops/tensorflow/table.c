/* TensorFlow's operators. Adding one is adding a row. */
#include "ops/control.h"
#include "ops/tensorflow/on_host.h"
#include "ops/tensorflow/slice_family.h"
#include "ops/tensorflow/tensorflow.h"

/* After the check come the variant and any other field of Operator. */
#define ROW(text, least, most, lowered_by, ...) \
    { .name = text, .min_inputs = least, .max_inputs = most, .lower = lowered_by, .check = __VA_ARGS__ }

#define UNARY(name, prim) ROW(name, 1, 1, lower_unary, check_same, PRIM_##prim)
#define BINARY(name, prim) ROW(name, 2, 2, lower_binary, check_broadcast, PRIM_##prim)
#define ACTIVATION(name, id) ROW(name, 1, 1, tf_activation, check_same, ACTIVATION_##id)
#define GRADIENT(name, id) ROW(name, 2, 2, tf_gradient, check_same, GRADIENT_##id)
#define REDUCTION(name, prim) ROW(name, 2, 2, tf_reduce, tf_check_reduce, PRIM_##prim, .flags = OP_BULK)

/* A write to a reference variable yields that variable; one through a resource handle yields nothing. */
#define WRITES_REFERENCE(inputs) .flags = OP_RETURNS_TARGET, .writes = inputs
#define WRITES_RESOURCE(inputs) .outputs = NO_OUTPUTS, .writes = inputs
#define WRITERS(reference, resource, count, lower, variant, written)                     \
    ROW(reference, count, count, lower, check_same, variant, WRITES_REFERENCE(written)), \
        ROW(resource, count, count, lower, NULL, variant, WRITES_RESOURCE(written))
#define OPTIMISERS(how, count, lower, written)                                                \
    ROW("Apply" how, count, count, lower, check_same, .flags = OP_RETURNS_TARGET | OP_TRAINS, \
        .writes = written),                                                                   \
        ROW("ResourceApply" how, count, count, lower, NULL, .flags = OP_TRAINS, WRITES_RESOURCE(written))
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

static const Operator rows[] = {
    /* Sources */
    ROW(OP_INPUT, 0, 1, lower_identity, tf_check_declared, .flags = OP_FED),
    ROW("PlaceholderV2", 0, 0, lower_identity, tf_check_declared, .flags = OP_FED),
    ROW("PlaceholderWithDefault", 1, 1, lower_identity, tf_check_declared, .flags = OP_FED),
    ROW(OP_CONSTANT, 0, 0, tf_constant, tf_check_constant),
    ROW("Fill", 2, 2, tf_fill, tf_check_fill, .reads = 0x1),
    ROW("ZerosLike", 1, 1, tf_fill_like, check_same, 0),
    ROW("OnesLike", 1, 1, tf_fill_like, check_same, 1),
    ROW("Range", 3, 3, tf_range, tf_check_range, .reads = 0x7),
    ROW("OneHot", 4, 4, tf_one_hot, tf_check_one_hot, .reads = 0x2),

    /* Passing values on */
    ROW("NoOp", 0, 0, tf_nothing, NULL, .outputs = NO_OUTPUTS),
    ROW("Identity", 1, 1, lower_identity, check_same, .flags = OP_FORWARDS),
    ROW("RefIdentity", 1, 1, lower_identity, check_same, .flags = OP_FORWARDS),
    ROW("IdentityN", 1, ANY_NUMBER, lower_identity, check_identity, .flags = OP_FORWARDS,
        .outputs = OUTPUT_PER_INPUT),
    ROW("StopGradient", 1, 1, lower_identity, check_same, .flags = OP_FORWARDS),
    ROW("PreventGradient", 1, 1, lower_identity, check_same, .flags = OP_FORWARDS),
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
    ROW("Cast", 1, 1, tf_cast, tf_check_cast),
    ROW("Bucketize", 1, 1, tf_bucketize, tf_check_bucketize),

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
    ROW("LogicalAnd", 2, 2, tf_logical, check_broadcast, PRIM_AND),
    ROW("LogicalOr", 2, 2, tf_logical, check_broadcast, PRIM_OR),
    ROW("BitwiseAnd", 2, 2, tf_bitwise, check_broadcast, PRIM_AND),
    ROW("BitwiseOr", 2, 2, tf_bitwise, check_broadcast, PRIM_OR),
    ROW("BitwiseXor", 2, 2, tf_bitwise, check_broadcast, PRIM_XOR),
    ROW("Pow", 2, 2, tf_pow, check_broadcast, PRIM_POW),
    ROW("LeftShift", 2, 2, tf_shift, check_broadcast, PRIM_SHIFT_LEFT),
    ROW("RightShift", 2, 2, tf_shift, check_broadcast, PRIM_SHIFT_RIGHT),
    ROW("FloorDiv", 2, 2, tf_divide_rounding, check_broadcast, PRIM_FLOOR),
    ROW("TruncateDiv", 2, 2, tf_divide_rounding, check_broadcast, PRIM_TRUNC),
    ROW("DivNoNan", 2, 2, tf_no_nan, check_broadcast, PRIM_DIV),
    ROW("MulNoNan", 2, 2, tf_no_nan, check_broadcast, PRIM_MUL),
    ROW("SquaredDifference", 2, 2, tf_squared_difference, check_broadcast),
    ROW("AddN", 1, ANY_NUMBER, tf_add_n, check_same),
    ROW("BiasAdd", 2, 2, tf_bias_add, check_same),
    ROW("BiasAddV1", 2, 2, tf_bias_add, check_same),
    ROW("Equal", 2, 2, tf_equality, tf_check_equality, PRIM_EQUAL),
    ROW("NotEqual", 2, 2, tf_equality, tf_check_equality, PRIM_NOT_EQUAL),
    ROW("Less", 2, 2, lower_binary, check_comparison, PRIM_LESS),
    ROW("LessEqual", 2, 2, lower_binary, check_comparison, PRIM_LESS_EQUAL),
    ROW("Greater", 2, 2, tf_swapped, check_comparison, PRIM_LESS),
    ROW("GreaterEqual", 2, 2, tf_swapped, check_comparison, PRIM_LESS_EQUAL),
    ROW("Select", 3, 3, tf_select, tf_check_select),
    ROW("SelectV2", 3, 3, lower_select, check_select),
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
    ROW("Softmax", 1, 1, tf_softmax, check_same, .flags = OP_BULK),
    ROW("LogSoftmax", 1, 1, tf_log_softmax, check_same, .flags = OP_BULK),
    ROW("TopK", 1, 1, tf_top_k, tf_check_top_k, .outputs = 2, .flags = OP_BULK),
    ROW("TopKV2", 2, 2, tf_top_k, tf_check_top_k, .outputs = 2, .flags = OP_BULK, .reads = 0x2),

    /* Shapes */
    ROW("Shape", 1, 1, tf_shape, tf_check_shape, .flags = OP_MEASURES),
    ROW("ShapeN", 1, ANY_NUMBER, tf_shape, tf_check_shape, .outputs = OUTPUT_PER_INPUT, .flags = OP_MEASURES),
    ROW("VariableShape", 1, 1, tf_shape, tf_check_shape, .flags = OP_MEASURES),
    ROW("Size", 1, 1, tf_size, tf_check_size, .flags = OP_MEASURES),
    ROW("Rank", 1, 1, tf_rank, tf_check_size, .flags = OP_MEASURES),
    ROW("BroadcastArgs", 2, 2, tf_broadcast_args, check_same_rank),
    ROW("BroadcastGradientArgs", 2, 2, tf_broadcast_gradient_args, check_same_rank, .outputs = 2),
    ROW("ConcatOffset", 2, ANY_NUMBER, tf_concat_offset, NULL, .outputs_attribute = "N"),
    ROW("InvertPermutation", 1, 1, tf_invert_permutation, check_same),

    /* Rearranging */
    ROW("Reshape", 2, 2, tf_reshape, tf_check_reshape, .reads = 0x2),
    ROW("ExpandDims", 2, 2, tf_expand_dims, tf_check_expand_dims),
    ROW("Squeeze", 1, 1, tf_squeeze, tf_check_squeeze),
    ROW("Transpose", 2, 2, tf_transpose, tf_check_transpose),
    ROW("BroadcastTo", 2, 2, tf_broadcast_to, tf_check_reshape, .reads = 0x2),
    ROW("Tile", 2, 2, tf_tile, check_same_rank, .reads = 0x2),
    ROW("Reverse", 2, 2, tf_reverse, check_same),
    ROW("ReverseV2", 2, 2, tf_reverse_v2, check_same),
    ROW("DepthToSpace", 1, 1, tf_depth_to_space, check_same_rank),
    ROW("SpaceToDepth", 1, 1, tf_space_to_depth, check_same_rank),
    ROW("SpaceToBatchND", 3, 3, tf_space_to_batch, check_same_rank),
    ROW("BatchToSpaceND", 3, 3, tf_batch_to_space, check_same_rank),

    /* Joining, splitting and padding */
    ROW("Concat", 2, ANY_NUMBER, tf_concat, tf_check_concat, AXIS_FIRST),
    ROW("ConcatV2", 2, ANY_NUMBER, tf_concat, tf_check_concat, AXIS_LAST),
    ROW("Pack", 1, ANY_NUMBER, tf_pack, tf_check_pack),
    ROW("Unpack", 1, 1, tf_unpack, tf_check_unpack, .outputs_attribute = "num"),
    ROW("Split", 2, 2, tf_split, tf_check_split, .outputs_attribute = "num_split"),
    ROW("SplitV", 3, 3, tf_split_v, tf_check_split, .outputs_attribute = "num_split", .reads = 0x2),
    ROW("Pad", 2, 2, tf_pad, check_same_rank, .reads = 0x2),
    ROW("PadV2", 3, 3, tf_pad, check_same_rank, .reads = 0x2),
    ROW("MirrorPad", 2, 2, tf_mirror_pad, check_same_rank),
    ROW("MatrixBandPart", 3, 3, tf_band_part, check_same),

    /* Gathers and scatters */
    ROW("Gather", 2, 2, tf_gather, tf_check_gather),
    ROW("GatherV2", 3, 3, tf_gather, tf_check_gather),
    ROW("ResourceGather", 2, 2, tf_gather, tf_check_gather),
    ROW("GatherNd", 2, 2, tf_gather_nd, check_same_dtype),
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
    ROW("UnsortedSegmentSum", 3, 3, tf_segment_reduce, check_same_dtype, PRIM_ADD, .flags = OP_BULK,
        .reads = 0x4),
    ROW("UnsortedSegmentProd", 3, 3, tf_segment_reduce, check_same_dtype, PRIM_MUL, .reads = 0x4),
    ROW("DynamicStitch", 2, ANY_NUMBER, tf_dynamic_stitch, NULL),
    ROW("ParallelDynamicStitch", 2, ANY_NUMBER, tf_dynamic_stitch, NULL),

    /* Slices */
    ROW("Slice", 3, 3, tf_slice, tf_check_slice, .reads = 0x6),
    ROW("StridedSlice", 4, 4, tf_strided_slice, tf_check_strided_slice, SLICE_READ, .reads = 0xe),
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
    OPTIMISERS("GradientDescent", 3, tf_gradient_descent, 0x1),
    OPTIMISERS("Momentum", 5, tf_momentum, 0x3),
    OPTIMISERS("Adam", 10, tf_adam, 0x7),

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
    ROW("Conv3D", 2, 2, tf_convolve, check_same_rank, 3, .flags = OP_BULK),
    ROW("DepthwiseConv2dNative", 2, 2, tf_depthwise_convolve, check_same_rank, 2, .flags = OP_BULK),
    ROW("MaxPool", 1, 1, tf_max_pool, check_same_rank, 2, .flags = OP_BULK),
    ROW("MaxPoolV2", 3, 3, tf_max_pool, check_same_rank, 2),
    ROW("MaxPool3D", 1, 1, tf_max_pool, check_same_rank, 3),
    ROW("AvgPool", 1, 1, tf_average_pool, check_same_rank, 2, .flags = OP_BULK),
    ROW("AvgPool3D", 1, 1, tf_average_pool, check_same_rank, 3),
    ROW("FusedBatchNorm", 5, 5, tf_batch_norm, tf_check_batch_norm, .outputs = 5),
    ROW("FusedBatchNormV2", 5, 5, tf_batch_norm, tf_check_batch_norm, .outputs = 5),
    ROW("FusedBatchNormV3", 5, 5, tf_batch_norm, tf_check_batch_norm, .outputs = 6),
    ROW("LRN", 1, 1, tf_local_response_norm, check_same),
};

const OperatorTable tensorflow_operators = {rows, COUNT_OF(rows), tf_is_hint};
