/* TensorFlow's operators on values that can be worked out by hand, with every operand fed and then constant.
 */
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "base/shape.h"
#include "base/text.h"
#include "ops/operator.h"
#include "support/testing.h"
#include "support/text_model.h"

/* The node is called y, and its inputs a, b, c... A refusal has part of its message in place of outputs. */
typedef struct Case {
    const char *node;
    const char *inputs[6];
    const char *outputs[5];
} Case;

#define F23 "float32[2,3] 1 2 3 4 5 6"
#define I23 "int32[2,3] 1 2 3 4 5 6"
#define IMAGE "float32[1,3,3,1] 1 2 3 4 5 6 7 8 9"

static const Case cases[] = {
    {"Fill(a, b)", {"int64[2] 1 2", "int8[] 7"}, {"int8[1,2] 7 7"}},
    {"Range(a, b, c)", {"int32[] 10", "int32[] 0", "int32[] -4"}, {"int32[3] 10 6 2"}},
    {"Range(a, b, c)", {"float32[] 0", "float32[] 1", "float32[] 0.4"}, {"float32[3] 0 0.4 0.8"}},
    {"Range(a, b, c)",
     {"int64[] -9223372036854775808", "int64[] 1", "int64[] 4611686018427387904"},
     {"int64[3] -9223372036854775808 -4611686018427387904 0"}},
    {"OneHot(a, b, c, d) axis=0",
     {"int32[3] 1 -1 0", "int32[] 2", "int8[] 5", "int8[] 1"},
     {"int8[2,3] 1 1 5 5 1 1"}},
    {"GatherNd(a, b) bad_indices_policy='IGNORE'",
     {I23, "int32[4,2] 1 1 0 3 -1 4 1 2"},
     {"int32[4] 5 0 0 6"}},
    {"GatherNd(a, b) bad_indices_policy='IGNORE'", {"int8[0,2]", "int32[1,1] 0"}, {"int8[1,2] 0 0"}},
    {"TensorScatterAdd(a, b, c) bad_indices_policy='IGNORE'",
     {I23, "int32[3,2] 0 3 1 0 2 0", "int32[3] 10 20 30"},
     {"int32[2,3] 1 2 3 24 5 6"}},
    {"SqrtGrad(a, b)", {"float32[2] 0 2", "float32[2] 0 8"}, {"float32[2] 0 2"}},
    {"RsqrtGrad(a, b)", {"float32[2] inf 2", "float32[2] 0 1"}, {"float32[2] 0 -4"}},
    {"ReciprocalGrad(a, b)", {"float32[2] inf 2", "float32[2] 0 1"}, {"float32[2] 0 -4"}},
    {"Einsum(a) equation='ij->jij'", {"float32[1,2] 1 inf"}, {"float32[2,1,2] 1 0 0 inf"}},
    {"UnsortedSegmentSum(a, b, c)", {I23, "int32[2] -1 -1", "int32[] 0"}, {"int32[0,3]"}},
    {"Round(a)", {"float32[3] 0.5 1.5 -2.5"}, {"float32[3] 0 2 -2"}},
    {"LeakyRelu(a)", {"float32[2] -5 5"}, {"float32[2] -1 5"}},
    {"Selu(a)", {"float32[2] -inf 1"}, {"float32[2] -1.7580993 1.0507010"}},
    {"Cast(a) DstT=bfloat16", {"float32[1] 1.999"}, {"bfloat16[1] 2"}},
    {"Cast(a) DstT=bfloat16 Truncate=1",
     {"float32[4] 1.999 -3.0155 inf 0"},
     {"bfloat16[4] 1.9921875 -3 inf 0"}},
    {"Cast(a) DstT=float16 Truncate=1", {"float32[2] 65535 70000"}, {"float16[2] 65504 inf"}},
    {"FloorDiv(a, b)", {"int32[2] -7 7", "int32[] 2"}, {"int32[2] -4 3"}},
    {"FloorDiv(a, b)", {"float32[2] -7 7", "float32[] 2"}, {"float32[2] -4 3"}},
    {"TruncateDiv(a, b)", {"int32[2] -7 7", "int32[] 2"}, {"int32[2] -3 3"}},
    {"FloorMod(a, b)", {"int32[2] -7 7", "int32[2] 3 -3"}, {"int32[2] 2 -2"}},
    {"TruncateMod(a, b)", {"int32[2] -7 7", "int32[2] 3 -3"}, {"int32[2] -1 1"}},
    {"Pow(a, b)", {"int32[2] -2 5", "int32[2] 3 0"}, {"int32[2] -8 1"}},
    {"DivNoNan(a, b)", {"float32[3] 1 nan 6", "float32[3] 0 0 3"}, {"float32[3] 0 0 2"}},
    {"RightShift(a, b)", {"uint8[3] 200 200 200", "uint8[3] 1 7 99"}, {"uint8[3] 100 1 1"}},
    {"LeftShift(a, b)", {"int8[2] 1 1", "int8[2] -3 64"}, {"int8[2] 1 -128"}},
    {"GreaterEqual(a, b)", {"float32[3] 1 2 nan", "float32[] 2"}, {"bool[3] 0 1 0"}},
    {"NotEqual(a, b) incompatible_shape_error=0", {"int32[2] 1 2", "int32[3] 1 2 3"}, {"bool[] 1"}},
    {"AddN(a, b, b)", {"float16[1] 2048", "float16[1] 1"}, {"float16[1] 2050"}},
    {"BiasAdd(a, b) data_format='NCHW'",
     {"int32[1,2,2] 1 2 3 4", "int32[2] 10 20"},
     {"int32[1,2,2] 11 12 23 24"}},
    {"Select(a, b, c)", {"bool[2] 1 0", "int32[2,2] 1 2 3 4", "int32[2,2] 5 6 7 8"}, {"int32[2,2] 1 2 7 8"}},
    {"SelectV2(a, b, c)", {"bool[2] 1 0", "int32[2,2] 1 2 3 4", "int32[] 0"}, {"int32[2,2] 1 0 3 0"}},
    {"Bucketize(a) boundaries=1.0", {"float32[4] 0 1 2 nan"}, {"int32[4] 0 1 1 1"}},

    {"ReluGrad(a, b)", {"float32[3] 5 5 5", "float32[3] -1 0 1"}, {"float32[3] 0 0 5"}},
    {"LeakyReluGrad(a, b) alpha=0.5", {"float32[2] 4 4", "float32[2] 0 1"}, {"float32[2] 2 4"}},
    {"EluGrad(a, b)", {"float32[2] 4 4", "float32[2] -0.75 1"}, {"float32[2] 1 4"}},
    {"SigmoidGrad(a, b)", {"float32[] 0.25", "float32[] 16"}, {"float32[] 3"}},
    {"TanhGrad(a, b)", {"float32[] 0.5", "float32[] 4"}, {"float32[] 3"}},
    {"SqrtGrad(a, b)", {"float32[] 2", "float32[] 12"}, {"float32[] 3"}},
    {"RsqrtGrad(a, b)", {"float32[] 2", "float32[] 3"}, {"float32[] -12"}},
    {"BiasAddGrad(a)", {F23}, {"float32[3] 5 7 9"}},
    {"L2Loss(a)", {"float32[2] 3 4"}, {"float32[] 12.5"}},
    {"SoftmaxCrossEntropyWithLogits(a, b)",
     {"float32[1,2] 1000 1000", "float32[1,2] 1 0"},
     {"float32[1] 0.6931472", "float32[1,2] -0.5 0.5"}},
    {"SparseSoftmaxCrossEntropyWithLogits(a, b)",
     {"float32[1,3] 7 -inf 7", "int64[1] 2"},
     {"float32[1] 0.6931472", "float32[1,3] 0.5 0 -0.5"}},

    {"Sum(a, b) keep_dims=1", {I23, "int32[1] -1"}, {"int32[2,1] 6 15"}},
    {"Prod(a, b)", {I23, "int32[0]"}, {I23}},
    {"Max(a, b)", {"float32[0,1]", "int32[] 0"}, {"float32[1] -inf"}},
    {"Mean(a, b)", {I23, "int64[] 0"}, {"int32[3] 2 3 4"}},
    {"ArgMax(a, b) output_type=int32", {"float32[2,3] 1 9 9 7 0 7", "int32[] 1"}, {"int32[2] 1 0"}},
    {"Cumsum(a, b) exclusive=1 reverse=1", {I23, "int32[] 1"}, {"int32[2,3] 5 3 0 11 6 0"}},
    {"TopKV2(a, b)", {"int32[4] 3 9 3 1", "int32[] 3"}, {"int32[3] 9 3 3", "int32[3] 1 0 2"}},

    {"ShapeN(a, b) out_type=int64", {I23, "bool[] 1"}, {"int64[2] 2 3", "int64[0]"}},
    {"Size(a)", {I23}, {"int32[] 6"}},
    {"BroadcastGradientArgs(a, b)", {"int32[3] 2 1 1", "int32[2] 4 1"}, {"int32[2] 1 2", "int32[2] 0 2"}},
    {"BroadcastGradientArgs(a, a)", {"int32[2] 1 3"}, {"int32[0]", "int32[0]"}},
    {"ConcatOffset(a, b, c) N=2",
     {"int32[] -1", "int32[2] 2 3", "int32[2] 2 5"},
     {"int32[2] 0 0", "int32[2] 0 3"}},
    {"InvertPermutation(a)", {"int32[3] 2 0 1"}, {"int32[3] 1 2 0"}},
    {"Reshape(a, b)", {I23, "int32[2] -1 2"}, {"int32[3,2] 1 2 3 4 5 6"}},
    {"Reshape(a, b)", {"int8[0,2,3]", "int32[2] 0 -1"}, {"int8[0,6]"}},
    {"ExpandDims(a, b)", {I23, "int32[] -2"}, {"int32[2,1,3] 1 2 3 4 5 6"}},
    {"Squeeze(a) squeeze_dims=[-1]", {"int8[1,2,1] 1 2"}, {"int8[1,2] 1 2"}},
    {"Squeeze(a)", {"int8[1,2,1] 1 2"}, {"int8[2] 1 2"}},
    {"Transpose(a, b)", {I23, "int32[2] 1 0"}, {"int32[3,2] 1 4 2 5 3 6"}},
    {"Tile(a, b)", {"int8[1,2] 1 2", "int32[2] 2 2"}, {"int8[2,4] 1 2 1 2 1 2 1 2"}},
    {"Reverse(a, b)", {I23, "bool[2] 0 1"}, {"int32[2,3] 3 2 1 6 5 4"}},
    {"DepthToSpace(a) block_size=2", {"int8[1,1,1,8] 1 2 3 4 5 6 7 8"}, {"int8[1,2,2,2] 1 2 3 4 5 6 7 8"}},
    {"DepthToSpace(a) block_size=2 data_format='NCHW'",
     {"int8[1,8,1,1] 1 2 3 4 5 6 7 8"},
     {"int8[1,2,2,2] 1 3 5 7 2 4 6 8"}},
    {"SpaceToBatchND(a, b, c)", {I23, "int32[1] 2", "int32[1,2] 1 0"}, {"int32[4,2] 0 2 0 5 1 3 4 6"}},
    {"BatchToSpaceND(a, b, c)", {"int32[4,2] 0 2 0 5 1 3 4 6", "int32[1] 2", "int32[1,2] 1 0"}, {I23}},

    {"Concat(a, b, c)", {"int32[] 1", I23, "int32[2,1] 7 8"}, {"int32[2,4] 1 2 3 7 4 5 6 8"}},
    {"Pack(a, b) axis=-1", {"int8[2] 1 2", "int8[2] 3 4"}, {"int8[2,2] 1 3 2 4"}},
    {"Unpack(a) num=2", {I23}, {"int32[3] 1 2 3", "int32[3] 4 5 6"}},
    {"SplitV(a, b, c) num_split=2",
     {I23, "int64[2] -1 1", "int32[] 1"},
     {"int32[2,2] 1 2 4 5", "int32[2,1] 3 6"}},
    {"PadV2(a, b, c)", {"int8[2] 1 2", "int32[1,2] 1 2", "int8[] 9"}, {"int8[5] 9 1 2 9 9"}},
    {"MirrorPad(a, b) mode='REFLECT'", {"int8[3] 1 2 3", "int32[1,2] 2 1"}, {"int8[6] 3 2 1 2 3 2"}},
    {"MatrixBandPart(a, b, c)", {I23, "int64[] -1", "int64[] 0"}, {"int32[2,3] 1 0 0 4 5 0"}},

    {"GatherV2(a, b, c) batch_dims=1", {I23, "int64[2,2] 2 0 1 1", "int32[] 1"}, {"int32[2,2] 3 1 5 5"}},
    {"GatherNd(a, b)", {I23, "int32[2,2] 1 0 0 2"}, {"int32[2] 4 3"}},
    {"ScatterNd(a, b, c)", {"int32[3,1] 2 0 2", "int8[3] 1 2 4", "int32[1] 4"}, {"int8[4] 2 0 5 0"}},
    {"TensorScatterSub(a, b, c)", {I23, "int32[1,2] 1 1", "int32[1] 9"}, {"int32[2,3] 1 2 3 4 -4 6"}},
    {"UnsortedSegmentSum(a, b, c)",
     {"float32[4] 1 nan 2 4", "int32[4] 2 -1 0 2", "int32[] 3"},
     {"float32[3] 2 0 5"}},
    {"DynamicStitch(a, b, c, d)",
     {"int32[3] 0 1 2", "int32[] 1", "int8[3] 5 6 7", "int8[] 1"},
     {"int8[3] 5 1 7"}},
    {"Slice(a, b, c)", {I23, "int32[2] 1 1", "int32[2] 1 -1"}, {"int32[1,2] 5 6"}},

    {"MatMul(a, a) transpose_b=1", {F23}, {"float32[2,2] 14 32 32 77"}},
    {"BatchMatMulV3(a, b) adj_x=1 Tout=int32",
     {"int8[2,1,1] 100 -100", "int8[1,1] 100"},
     {"int32[2,1,1] 10000 -10000"}},
    {"Einsum(a, b) equation='ij,j->i'", {F23, "float32[3] 1 0 2"}, {"float32[2] 7 16"}},
    {"Conv2D(a, b) strides=[1,2,2,1] padding='SAME'",
     {IMAGE, "float32[2,2,1,1] 1 1 1 1"},
     {"float32[1,2,2,1] 12 9 15 9"}},
    {"Conv2D(a, b) strides=[1,1,1,1] dilations=[1,2,2,1] padding='VALID'",
     {IMAGE, "float32[2,2,1,1] 1 10 100 1000"},
     {"float32[1,1,1,1] 9731"}},
    {"Conv2D(a, b) strides=[1,1,1,1] padding='EXPLICIT' explicit_paddings=[0,0,0,0,0,0,1,0] "
     "data_format='NCHW'",
     {"float32[1,1,1,2] 1 2", "float32[1,2,1,1] 10 1"},
     {"float32[1,1,1,2] 1 12"}},
    {"Conv2D(a, b) strides=[1,1,1,1] padding='VALID'",
     {"int32[1,1,1,1] 16777217", "int32[1,1,1,1] 3"},
     {"int32[1,1,1,1] 50331651"}},
    {"DepthwiseConv2dNative(a, b) strides=[1,1,1,1] padding='VALID'",
     {"float32[1,1,1,2] 1 10", "float32[1,1,2,2] 1 2 3 4"},
     {"float32[1,1,1,4] 1 2 30 40"}},
    {"MaxPool(a) ksize=[1,2,2,1] strides=[1,1,1,1] padding='VALID'", {IMAGE}, {"float32[1,2,2,1] 5 6 8 9"}},
    {"AvgPool(a) ksize=[1,2,2,1] strides=[1,2,2,1] padding='SAME'",
     {IMAGE},
     {"float32[1,2,2,1] 3 4.5 7.5 9"}},
    {"FusedBatchNormV3(a, b, c, d, e) epsilon=0.0 exponential_avg_factor=0.5",
     {"float32[2,1,1,1] 1 5", "float32[1] 3", "float32[1] 10", "float32[1] 1", "float32[1] 2"},
     {"float32[2,1,1,1] 7 13", "float32[1] 2", "float32[1] 5", "float32[1] 3", "float32[1] 4"}},
    {"FusedBatchNorm(a, b, c, d, e) epsilon=1.0 is_training=0",
     {"float32[2,1,1,1] 1 5", "float32[1] 3", "float32[1] 10", "float32[1] 1", "float32[1] 3"},
     {"float32[2,1,1,1] 10 16"}},
    {"LRN(a) depth_radius=1 bias=0.0", {"float32[1,1,1,3] 3 4 0"}, {"float32[1,1,1,3] 0.6 0.8 0"}},
};

static const Case refusals[] = {
    {"UnsortedSegmentSum(a, b, c)", {I23, "int32[2] -1 0", "int32[] 0"}, {"out of range"}},
    {"AddN(a, a) N=3", {I23}, {"attribute 'N' is 3"}},
    {"Sum(a, b) Tidx=int64", {F23, "int32[] 0"}, {"attribute 'Tidx' is int64, and no operand is"}},
    {"GatherNd(a, b) bad_indices_policy='ERROR'", {I23, "int32[1] 2"}, {"out of range"}},
    {"Add(a, b)", {I23, "int32[2] 1 2"}, {"do not broadcast"}},
    {"Add(a)", {I23}, {"takes 2 inputs, has 1"}},
    {"Div(a, b)", {I23, "int32[] 0"}, {"division by zero"}},
    {"Pow(a, b)", {I23, "int32[] -1"}, {"node 'y' (Pow): an integer's exponent is negative"}},
    {"CheckNumerics(a)", {"float32[2] 1 inf"}, {"node 'y' (CheckNumerics)"}},
    {"Range(a, b, c)", {"int32[] 3", "int32[] 0", "int32[] 1"}, {"leads away from the limit"}},
    {"Select(a, b, b)", {"bool[3] 1 0 1", I23}, {"a condition of shape [3]"}},
    {"Sum(a, b)", {I23, "int32[] 2"}, {"axis 2 is out of range for rank 2"}},
    {"Sum(a, b)", {I23, "int32[2] 1 -1"}, {"axis 1 is named twice"}},
    {"Sum(a, b) keep_dims='yes'", {I23, "int32[] 0"}, {"attribute 'keep_dims' is a string"}},
    {"TopKV2(a, b)", {I23, "int32[] 4"}, {"cannot take the top 4"}},
    {"InvertPermutation(a)", {"int32[2] 1 1"}, {"repeated"}},
    {"Pad(a, b)", {"int8[1] 1", "int32[1,2] -1 0"}, {"out of range"}},
    {"Gather(a, b)", {I23, "int32[1] -1"}, {"out of range"}},
    {"UnsortedSegmentSum(a, a, b)", {"int32[2] 0 2", "int32[] 2"}, {"out of range"}},
    {"SparseSoftmaxCrossEntropyWithLogits(a, b)", {F23, "int32[2] 0 3"}, {"out of range"}},
    {"Slice(a, b, c)", {I23, "int32[2] 0 2", "int32[2] 1 2"}, {"must begin from 0 to 1"}},
    {"MaxPool(a) ksize=[2,2] strides=[1,1,1,1] padding='VALID'", {IMAGE}, {"'ksize' must have 4 entries"}},
    {"Conv2D(a, b) strides=[2,1,1,1] padding='VALID'", {IMAGE, "float32[1,1,1,1] 1"}, {"cannot stride"}},
};

/* What was inferred at load must fit the result. */
static void assert_described(fusel_model *model, int output, const char *result) {
    char name[16];
    snprintf(name, sizeof name, "y:%d", output);
    fusel_tensor type, actual = text_tensor(result);
    assert_int_equal(fusel_model_describe(model, name, &type), FUSEL_OK);
    assert_true(type.dtype == FUSEL_NO_DTYPE || type.dtype == actual.dtype);
    assert_true(type.rank == FUSEL_UNKNOWN || type.rank == actual.rank);
    for (int axis = 0; axis < type.rank; axis++)
        assert_true(type.shape[axis] == FUSEL_UNKNOWN || type.shape[axis] == actual.shape[axis]);
}

static fusel_status run(const Case *c, bool fed, bool compare) {
    Error error = {0};
    Context cx = {.error = &error};
    Text nodes = {.cx = &cx}, feeds = {.cx = &cx}, expected = {.cx = &cx};
    text_print(&nodes, "y = %s", c->node);
    for (int i = 0; c->inputs[i]; i++) {
        text_print(&nodes, "; %c = %s %s", 'a' + i, fed ? "input" : "const", c->inputs[i]);
        text_print(&feeds, "%c = %s; ", 'a' + i, c->inputs[i]);
    }
    fusel_model *model = text_model(nodes.data, NULL);
    for (int i = 0; compare && i < COUNT_OF(c->outputs) && c->outputs[i]; i++) {
        assert_described(model, i, c->outputs[i]);
        text_print(&expected, "y:%d = %s; ", i, c->outputs[i]);
    }
    fusel_status status = text_run(model, fed ? feeds.data : "", compare ? expected.data : "y");
    context_release(&cx);
    return status;
}

static void gives_its_outputs(void **state) {
    for (int fed = 0; fed < 2; fed++)
        if (run(*state, fed, true) != FUSEL_OK) fail_msg("%s", fusel_error());
}

static void is_refused(void **state) {
    const Case *refusal = *state;
    for (int fed = 0; fed < 2; fed++) {
        assert_int_equal(run(refusal, fed, false), FUSEL_INVALID);
        assert_contains(fusel_error(), refusal->outputs[0]);
    }
}

TEST(no_operator_has_two_rows) {
    const OperatorTable *table = &tensorflow_operators;
    for (int i = 0; i < table->count; i++)
        for (int j = 0; j < i; j++) assert_string_not_equal(table->rows[i].name, table->rows[j].name);
}

int main(void) {
    struct CMUnitTest tests[1 + COUNT_OF(cases) + COUNT_OF(refusals)] = {
        cmocka_unit_test(no_operator_has_two_rows)};
    struct CMUnitTest *next = tests + 1;
    for (const Case *c = cases; c < cases + COUNT_OF(cases); c++)
        *next++ = (struct CMUnitTest){c->node, gives_its_outputs, .initial_state = (void *)c};
    for (const Case *c = refusals; c < refusals + COUNT_OF(refusals); c++)
        *next++ = (struct CMUnitTest){c->node, is_refused, .initial_state = (void *)c};
    return cmocka_run_group_tests(tests, NULL, text_model_release);
}
