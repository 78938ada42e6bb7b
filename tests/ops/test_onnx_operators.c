/* ONNX's operators on values that can be worked out by hand, with every operand fed and then constant. */
#include <string.h>

#include "base/numbers.h"
#include "support/onnx_writer.h"
#include "support/testing.h"

/* The inputs are called a, b, c... and the outputs y, z, w, v. */
typedef struct Case {
    int opset;
    const char *nodes;
    const char *inputs[8];
    const char *outputs[5];
} Case;

typedef struct Refusal {
    int opset;
    const char *nodes;
    const char *inputs[8];
    const char *message;
} Refusal;

static fusel_status run(const Case *c, bool fed) {
    Bytes graph = onnx_write_nodes(c->nodes);
    for (int i = 0; c->inputs[i]; i++) {
        const char name[] = {(char)('a' + i), '\0'};
        graph = JOIN(graph, fed ? onnx_write_input(name, c->inputs[i])
                                : onnx_write_initialiser(onnx_write_tensor(name, c->inputs[i])));
    }
    for (int i = 0; c->outputs[i]; i++) graph = JOIN(graph, onnx_write_output((char[]){"yzwv"[i], '\0'}));
    Bytes bytes = onnx_write_model(c->opset, graph);
    fusel_model *model = NULL;
    fusel_status status = fusel_load_bytes(bytes.data, bytes.size, NULL, &model);
    if (status == FUSEL_OK) status = onnx_run(model, fed ? c->inputs : (const char *[]){NULL}, c->outputs);
    fusel_model_free(model);
    return status;
}

static void gives_its_outputs(void **state) {
    for (int fed = 0; fed < 2; fed++)
        if (run(*state, fed) != FUSEL_OK) fail_msg("%s", fusel_error());
}

static void assert_refused(const Refusal *refusal, fusel_status status) {
    Case c = {refusal->opset, refusal->nodes, {0}, {"bool[0]"}};
    memcpy(c.inputs, refusal->inputs, sizeof c.inputs);
    for (int fed = 0; fed < 2; fed++) {
        assert_int_equal(run(&c, fed), status);
        assert_contains(fusel_error(), refusal->message);
    }
}

static void is_invalid(void **state) {
    assert_refused(*state, FUSEL_INVALID);
}

static void is_unsupported(void **state) {
    assert_refused(*state, FUSEL_UNSUPPORTED);
}

#define SIX "float32[2,3] 1 2 3 4 5 6"
#define FIVE "int32[5] 0 1 2 3 4"
#define SIGNS "float32[3] -2 0 2"
#define IMAGE "float32[1,1,3,3] 1 2 3 4 5 6 7 8 9"
#define LINE "float32[1,1,5] 1 2 3 4 5"
#define ONE "float32[1] 1"
#define ZERO "float32[1] 0"
#define LN3 "1.0986123"
/* Two queries that score every key alike, so that each result is the mean of the values it may see. */
#define EVEN_ATTENTION "float32[1,1,2,1] 0 0", "float32[1,1,3,1] 1 2 3", "float32[1,1,3,1] 3 6 12"
/* One query whose scores are 0 and ln 3. */
#define TWO_KEYS "float32[1,1,1,1] 1", "float32[1,1,2,1] 0 " LN3, "float32[1,1,2,1] 4 8"

#define STUMP                                                                                          \
    "nodes_treeids=[0,0,0] nodes_nodeids=[0,1,2] nodes_featureids=[0,0,0] nodes_values=[2.0,0.0,0.0] " \
    "nodes_modes=['BRANCH_LEQ','LEAF','LEAF'] nodes_falsenodeids=[2,0,0]"

// clang-format off
static const Case cases[] = {
    /* Elementwise */
    {6, "y = Add(a, b) broadcast=1 axis=0", {SIX, "float32[2] 10 20"}, {"float32[2,3] 11 12 13 24 25 26"}},
    {6, "y = Sub(a, b) broadcast=1", {SIX, "float32[3] 1 2 3"}, {"float32[2,3] 0 0 0 3 3 3"}},
    {1, "y = Greater(a, b) broadcast=1 axis=0", {SIX, "float32[2] 2 4"}, {"bool[2,3] 0 0 1 0 1 1"}},
    {16, "y = GreaterOrEqual(a, b)", {"float32[3] 1 2 nan", "float32[] 2"}, {"bool[3] 0 1 0"}},
    {14, "y = Div(a, b)", {"int8[2] -7 7", "int8[] 2"}, {"int8[2] -3 3"}},
    {13, "y = Mod(a, b); z = Mod(a, b) fmod=1", {"int32[2] -7 7", "int32[2] 3 -3"},
     {"int32[2] 2 -2", "int32[2] -1 1"}},
    {15, "y = Pow(a, b)", {"int32[2] 9 2", "float32[2] 0.5 3"}, {"int32[2] 3 8"}},
    {15, "y = Pow(a, b)", {"float32[] -1", "int64[] 16777217"}, {"float32[] -1"}},
    {11, "y = BitShift(a, b) direction='LEFT'", {"uint8[2] 3 129", "uint8[] 1"}, {"uint8[2] 6 2"}},
    {7, "y = Xor(a, b); z = Not(a)", {"bool[2] 0 1", "bool[] 1"}, {"bool[2] 1 0", "bool[2] 1 0"}},
    {13, "y = Sum(a, b, b)", {"float16[1] 2048", "float16[1] 1"}, {"float16[1] 2050"}},
    {13, "y = Mean(a, b); z = Max(a, b)", {SIGNS, ONE}, {"float32[3] -0.5 0.5 1.5", "float32[3] 1 1 2"}},
    {13, "y = Erf(a)", {"int32[2] 1 9"}, {"int32[2] 0 1"}},
    {16, "y = LeakyRelu(a); z = HardSigmoid(a)", {SIGNS}, {"float32[3] -0.02 0 2", "float32[3] 0.1 0.5 0.9"}},
    {6, "y = Selu(a) alpha=2.0 gamma=3.0", {"float32[2] -" LN3 " 1"}, {"float32[2] -4 3"}},
    {9, "y = Shrink(a) lambd=1.0 bias=0.5", {SIGNS}, {"float32[3] -1.5 0 1.5"}},
    {20, "y = Gelu(a); z = Gelu(a) approximate='tanh'", {ONE},
     {"float32[1] 0.8413447", "float32[1] 0.8411920"}},
    {6, "y = PRelu(a, b)", {"float32[1,2,2] -1 -1 -1 1", "float32[2] 2 3"}, {"float32[1,2,2] -2 -2 -3 1"}},
    {9, "y = PRelu(a, b)", {"float32[1,2,2] -1 -1 -1 1", "float32[2] 2 3"}, {"float32[1,2,2] -2 -3 -2 1"}},
    {10, "y = IsInf(a) detect_positive=0", {"float32[3] inf -inf nan"}, {"bool[3] 0 1 0"}},
    {6, "y = Clip(a) min=-1.0", {SIGNS}, {"float32[3] -1 0 2"}},
    {13, "y = Clip(a, , b); z = Clip(a, c, b)", {SIGNS, "float32[] 1", "float32[] 5"},
     {"float32[3] -2 0 1", "float32[3] 1 1 1"}},
    {1, "y = Cast(a) to='INT32'", {"float32[2] -1.9 1.9"}, {"int32[2] -1 1"}},
    {15, "y = CastLike(a, b)", {SIGNS, "bool[0]"}, {"bool[3] 1 0 1"}},
    {7, "y, z = Dropout(a)", {SIGNS}, {SIGNS, "float32[3] 1 1 1"}},
    {13, "y, z = Dropout(a, b, c)", {SIGNS, "float32[] 0", "bool[] 1"}, {SIGNS, "bool[3] 1 1 1"}},

    {1, "y = Relu(a) consumed_inputs=[0]", {SIGNS}, {"float32[3] 0 0 2"}},
    {13, "y, z, , = Split(a) axis=1", {SIX}, {"float32[2,1] 1 4", "float32[2,1] 2 5"}},

    /* Sources */
    {13, "y = Constant() value_floats=[0.5,2.0]; z = Constant() value_int=7; "
         "w = Constant() value_ints=[]", {0},
     {"float32[2] 0.5 2", "int64[] 7", "int64[0]"}},
    {9, "y = ConstantOfShape(a) value=<int8[1] 7>; z = ConstantOfShape(a)", {"int64[2] 1 2"},
     {"int8[1,2] 7 7", "float32[1,2] 0 0"}},
    {15, "y = Shape(a) start=-1 end=9; z = Shape(a) start=2 end=1; w = Size(a)", {SIX},
     {"int64[1] 3", "int64[0]", "int64[] 6"}},
    {11, "y = Range(a, b, c); z = Range(b, a, c)", {"int32[] 7", "int32[] 0", "int32[] -3"},
     {"int32[3] 7 4 1", "int32[0]"}},
    {11, "y = Range(a, b, c)",
     {"int64[] -6000000000000000000", "int64[] 6000000000000000000", "int64[] 6000000000000000000"},
     {"int64[2] -6000000000000000000 0"}},
    {11, "y = Range(a, b, c)", {"float32[] 1", "float32[] 2.1", "float32[] 0.5"}, {"float32[3] 1 1.5 2"}},
    {9, "y = EyeLike(a) k=1 dtype=6", {SIX}, {"int32[2,3] 0 1 0 0 0 1"}},
    {11, "y = OneHot(a, b, c) axis=0", {"float32[3] 0 -1 2", "float32[] 2", "int8[2] 4 9"},
     {"int8[2,3] 9 4 4 4 9 4"}},
    {9, "y = OneHot(a, b, c)", {"int64[1] -1", "int64[1] 2", "int8[2] 4 9"}, {"int8[1,2] 4 4"}},

    /* Movement */
    {13, "y = Reshape(a, b)", {SIX, "int64[3] 0 -1 1"}, {"float32[2,3,1] 1 2 3 4 5 6"}},
    {14, "y = Reshape(a, b) allowzero=1", {"float32[2,0]", "int64[2] 0 7"}, {"float32[0,7]"}},
    {1, "y = Reshape(a) shape=[6]", {SIX}, {"float32[6] 1 2 3 4 5 6"}},
    {13, "y = Flatten(a) axis=2; z = Flatten(a) axis=-2", {SIX},
     {"float32[6,1] 1 2 3 4 5 6", "float32[1,6] 1 2 3 4 5 6"}},
    {11, "y = Squeeze(a); z = Squeeze(a) axes=[-2]", {LINE},
     {"float32[5] 1 2 3 4 5", "float32[1,5] 1 2 3 4 5"}},
    {13, "y = Unsqueeze(a, b)", {SIGNS, "int64[2] -1 0"}, {"float32[1,3,1] -2 0 2"}},
    {13, "y = Transpose(a)", {SIX}, {"float32[3,2] 1 4 2 5 3 6"}},
    {13, "y = Expand(a, b)", {SIGNS, "int64[2] 2 1"}, {"float32[2,3] -2 0 2 -2 0 2"}},
    {13, "y = Tile(a, b)", {"int8[2,1] 1 2", "int64[2] 2 2"}, {"int8[4,2] 1 1 2 2 1 1 2 2"}},
    {1, "y = Tile(a, b, c)", {"float32[2,1] 1 2", "float32[] 2", "float32[] 1"}, {"float32[2,2] 1 1 2 2"}},
    {1, "y = Concat(a, a)", {"float32[2,1] 1 2"}, {"float32[2,2] 1 1 2 2"}},
    {18, "y, z, w = Split(a) num_outputs=3", {FIVE}, {"int32[2] 0 1", "int32[2] 2 3", "int32[1] 4"}},
    {13, "y, z = Split(a, b)", {FIVE, "int64[2] 0 5"}, {"int32[0]", FIVE}},
    {2, "y, z = Split(a) axis=1 split=[2,1]", {SIX}, {"float32[2,2] 1 2 4 5", "float32[2,1] 3 6"}},
    {1, "y = Pad(a) paddings=[1,0] value=7.0", {SIGNS}, {"float32[4] 7 -2 0 2"}},
    {19, "y = Pad(a, b, , c) mode='wrap'", {SIX, "int64[2] 1 0", "int64[1] -1"},
     {"float32[2,4] 3 1 2 3 6 4 5 6"}},
    {11, "y = Pad(a, b) mode='reflect'; z = Pad(a, b) mode='edge'", {FIVE, "int64[2] -2 2"},
     {"int32[5] 2 3 4 3 2", "int32[5] 2 3 4 4 4"}},
    {13, "y = DepthToSpace(a) blocksize=2; z = DepthToSpace(a) blocksize=2 mode='CRD'; "
         "w = SpaceToDepth(y) blocksize=2",
     {"int8[1,8,1,1] 0 1 2 3 4 5 6 7"},
     {"int8[1,2,2,2] 0 2 4 6 1 3 5 7", "int8[1,2,2,2] 0 1 2 3 4 5 6 7", "int8[1,8,1,1] 0 1 2 3 4 5 6 7"}},

    /* Indexing */
    {1, "y = Slice(a) starts=[1] ends=[99] axes=[1]", {SIX}, {"float32[2,2] 2 3 5 6"}},
    {13, "y = Slice(a, b, c, , d)", {FIVE, "int32[1] -1", "int32[1] -99", "int32[1] -2"}, {"int32[3] 4 2 0"}},
    {13, "y = Slice(a, b, b, , c)", {FIVE, "int64[1] -99", "int64[1] -1"}, {"int32[1] 0"}},
    {13, "y = Gather(a, b) axis=1", {SIX, "int32[1,2] -1 0"}, {"float32[2,1,2] 3 1 6 4"}},
    {13, "y = GatherElements(a, b)", {SIX, "int64[1,2] 1 0"}, {"float32[1,2] 4 2"}},
    {13, "y = GatherND(a, b) batch_dims=1", {SIX, "int64[2,1] 2 -3"}, {"float32[2] 3 4"}},
    {9, "y = Scatter(a, b, c)", {FIVE, "int64[1] -1", "int32[1] 9"}, {"int32[5] 0 1 2 3 9"}},
    {18, "y = ScatterElements(a, b, c) reduction='mul'", {FIVE, "int64[2] 2 2", "int32[2] 3 5"},
     {"int32[5] 0 1 30 3 4"}},
    {18, "y = ScatterND(a, b, c) reduction='max'", {SIX, "int64[1,1] 1", "float32[1,3] 5 5 5"},
     {"float32[2,3] 1 2 3 5 5 6"}},
    {14, "y = Trilu(a, b); z = Trilu(a) upper=0", {SIX, "int64[] 1"},
     {"float32[2,3] 0 2 3 0 0 6", "float32[2,3] 1 0 0 4 5 0"}},

    /* Reductions */
    {11, "y = ReduceSum(a) axes=[-1] keepdims=0; z = ReduceProd(a)", {SIX},
     {"float32[2] 6 15", "float32[1,1] 720"}},
    {18, "y = ReduceSumSquare(a, b) noop_with_empty_axes=1; z = ReduceL1(a, b)", {SIGNS, "int64[0]"},
     {"float32[3] 4 0 4", "float32[1] 4"}},
    {20, "y = ReduceMax(a); z = ReduceMin(a); w = ReduceMax(b)", {"bool[2] 0 1", "float32[0]"},
     {"bool[1] 1", "bool[1] 0", "float32[1] -inf"}},
    {13, "y = ReduceL2(a); z = ReduceMean(a); w = ReduceLogSum(a)", {"int32[2] 3 4"},
     {"int32[1] 5", "int32[1] 3", "int32[1] 1"}},
    {13, "y = ReduceLogSumExp(a)", {"float32[3] 1000 1000 1000"}, {"float32[1] 1001.0986"}},
    {1, "y = GlobalAveragePool(a); z = GlobalMaxPool(a)", {IMAGE},
     {"float32[1,1,1,1] 5", "float32[1,1,1,1] 9"}},
    {13, "y = ArgMax(a) select_last_index=1; z = ArgMin(a) keepdims=0", {"int8[4] 2 1 2 1"},
     {"int64[1] 2", "int64[] 1"}},
    {11, "y = Softmax(a); z = Hardmax(a)", {"float32[1,2,2] 0 0 " LN3 " 0"},
     {"float32[1,2,2] 0.1666667 0.1666667 0.5 0.1666667", "float32[1,2,2] 0 0 1 0"}},
    {13, "y = Softmax(a) axis=1; z = Hardmax(a) axis=1", {"float32[1,2,2] 0 0 " LN3 " 0"},
     {"float32[1,2,2] 0.25 0.5 0.75 0.5", "float32[1,2,2] 0 1 1 0"}},
    {1, "y, z = TopK(a) k=2", {"float32[4] 1 3 2 3"}, {"float32[2] 3 3", "int64[2] 1 3"}},
    {11, "y, z = TopK(a, b) largest=0 axis=0", {SIX, "int64[1] 1"},
     {"float32[1,3] 1 2 3", "int64[1,3] 0 0 0"}},
    {14, "y = CumSum(a, b) exclusive=1 reverse=1", {FIVE, "int32[] -1"}, {"int32[5] 10 9 7 4 0"}},

    /* Normalisation */
    {15, "y = BatchNormalization(a, b, c, c, d) epsilon=1.0", {SIGNS, "float32[1] 4", ONE, "float32[1] 3"},
     {"float32[3] -5 -1 3"}},
    {15, "y, z, w = BatchNormalization(a, b, c, c, b) training_mode=1 momentum=0.75 epsilon=0.0",
     {"float32[2,1] 2 6", ONE, ZERO}, {"float32[2,1] -1 1", "float32[1] 1", "float32[1] 1.75"}},
    {7, "y = BatchNormalization(a, b, c, c, b) spatial=0 epsilon=0.0",
     {"float32[1,1,2] 1 3", "float32[1,2] 1 4", "float32[1,2] 0 1"},
     {"float32[1,1,2] 1 5"}},
    {6, "y = InstanceNormalization(a, b, b) epsilon=0.0", {"float32[1,2,2] 0 2 5 1", "float32[2] 1 10"},
     {"float32[1,2,2] 0 2 20 0"}},
    {18, "y = GroupNormalization(a, b, b) num_groups=2 epsilon=0.0",
     {"float32[1,4] 0 2 5 1", "float32[2] 1 10"}, {"float32[1,4] 0 2 20 0"}},
    {21, "y = GroupNormalization(a, b, b) num_groups=2 epsilon=0.0",
     {"float32[1,4] 0 2 1 5", "float32[4] 1 2 3 4"}, {"float32[1,4] 0 4 0 8"}},
    {17, "y, z, w = LayerNormalization(a, b) epsilon=0.0", {"float16[1,2] 1 5", "float16[2] 2 3"},
     {"float16[1,2] -2 3", "float32[1,1] 3", "float32[1,1] 0.5"}},
    {23, "y = RMSNormalization(a, b) epsilon=0.0", {"float16[2] 1 7", "float32[2] 1 2"},
     {"float32[2] 0.2 2.8"}},
    {22, "y = LpNormalization(a); z = LpNormalization(a) p=1 axis=0", {"float32[2,2] 3 -4 0 0"},
     {"float32[2,2] 0.6 -0.8 0 0", "float32[2,2] 1 -1 0 0"}},
    {13, "y = MeanVarianceNormalization(a)", {"float32[1,2,1,2] 1 5 7 7"}, {"float32[1,2,1,2] -1 1 0 0"}},
    {13, "y = LRN(a) size=2 alpha=2.0 beta=1.0 bias=0.0", {"float32[1,2,1] 1 2"}, {"float32[1,2,1] 0.2 0.5"}},

    /* Windows */
    {11, "y = Conv(a, b, c) strides=[2,2] pads=[1,0,0,1]", {IMAGE, "float32[1,1,2,2] 1 1 1 1", ONE},
     {"float32[1,1,2,2] 4 4 25 16"}},
    {11, "y = Conv(a, b) auto_pad='SAME_UPPER'; z = Conv(a, b) auto_pad='SAME_LOWER'; "
         "w = Conv(a, b) dilations=[3]",
     {LINE, "float32[1,1,2] 1 10"},
     {"float32[1,1,5] 21 32 43 54 5", "float32[1,1,5] 10 21 32 43 54", "float32[1,1,2] 41 52"}},
    {11, "y = Conv(a, b) group=2", {"float32[1,2,1] 2 3", "float32[2,1,1] 10 100"},
     {"float32[1,2,1] 20 300"}},
    {12, "y, z = MaxPool(a) kernel_shape=[2,2]; unused, w = MaxPool(a) kernel_shape=[2,2] storage_order=1",
     {"int8[1,2,2,3] 0 0 9 8 0 0 0 7 0 0 0 0"},
     {"int8[1,2,1,2] 8 9 7 7", "int64[1,2,1,2] 3 2 7 7", "int64[1,2,1,2] 1 4 8 8"}},
    {19, "y = AveragePool(a) kernel_shape=[3] strides=[2] pads=[1,0] ceil_mode=1; "
         "z = AveragePool(a) kernel_shape=[3] strides=[2] pads=[1,0] ceil_mode=1 count_include_pad=1",
     {LINE}, {"float32[1,1,3] 1.5 3 4.5", "float32[1,1,3] 1 3 4.5"}},
    {1, "y = LpPool(a) kernel_shape=[2] p=0.5", {"float32[1,1,2] 4 -9"}, {"float32[1,1,1] 25"}},

    /* Products and losses */
    {13, "y = MatMul(a, b)", {SIX, SIGNS}, {"float32[2] 4 4"}},
    {13, "y = Gemm(a, a, b) transB=1 alpha=0.5 beta=2.0", {SIX, "float32[2,1] 1 0"},
     {"float32[2,2] 9 18 16 38.5"}},
    {13, "y = Gemm(a, a, b) transA=1 beta=0.0", {"float32[2,1] 1 2", "float32[] nan"}, {"float32[1,1] 5"}},
    {13, "y = Gemm(a, a) alpha=0.5", {"int32[1,1] 4"}, {"int32[1,1] 8"}},
    {12, "y = Einsum(a, b) equation='ij, j'", {SIX, SIGNS}, {"float32[2] 4 4"}},
    {13, "y = NegativeLogLikelihoodLoss(a, b, c); z = NegativeLogLikelihoodLoss(a, b) reduction='none'",
     {SIX, "int64[2] 2 0", "float32[3] 1 2 3"}, {"float32[] -3.25", "float32[2] -3 -4"}},
    {13, "y, z = SoftmaxCrossEntropyLoss(a, b) ignore_index=-100",
     {"float32[2,3] 1 1 1 -inf 0 -inf", "int32[2] 1 -100"},
     {"float32[] " LN3, "float32[2,3] -" LN3 " -" LN3 " -" LN3 " -inf 0 -inf"}},

    /* Spreading, resizing and sampling */
    {11, "y = ConvTranspose(a, b, c) strides=[2] pads=[1,0] output_padding=[1]",
     {"float32[1,1,2] 1 10", "float32[1,1,3] 1 2 3", ONE}, {"float32[1,1,5] 3 14 21 31 1"}},
    {11, "y = ConvTranspose(a, b) strides=[40] pads=[39,0]", {"float32[1,1,2] 1 10", "float32[1,1,2] 1 2"},
     {"float32[1,1,3] 0 10 20"}},
    {18, "y = Col2Im(a, b, c)", {"float32[1,2,2] 1 2 10 20", "int64[1] 3", "int64[1] 2"}, {"float32[1,1,3] 1 12 20"}},
    {11, "y = MaxUnpool(a, b) kernel_shape=[2] strides=[2]", {"float32[1,1,2] 5 7", "int64[1,1,2] 1 2"},
     {"float32[1,1,4] 0 5 7 0"}},
    {13, "y = Resize(a, , b); z = Resize(a, , b) mode='linear'", {"float32[2] 0 4", "float32[1] 2"},
     {"float32[4] 0 0 4 4", "float32[4] 0 1 3 4"}},
    {13, "y = Resize(a, , , b) mode='linear' coordinate_transformation_mode='align_corners'",
     {"uint8[2] 0 5", "int64[1] 4"}, {"uint8[4] 0 2 3 5"}},
    {18, "y = Resize(a, , b) mode='linear' antialias=1", {"float32[4] 0 8 16 24", "float32[1] 0.5"}, {"float32[2] 5 19"}},
    {10, "y = Resize(a, b)", {FIVE, "float32[1] 0.6"}, {"int32[3] 0 2 4"}},
    {20, "y = GridSample(a, b); z = GridSample(a, b) padding_mode='border'",
     {"float32[1,1,2] 2 inf", "float32[1,2,1] -1 -9"}, {"float32[1,1,2] 1 0", "float32[1,1,2] 2 2"}},
    {20, "y = AffineGrid(a, b) align_corners=1", {"float32[1,2,3] 2 0 1 0 3 0", "int64[4] 1 1 1 2"},
     {"float32[1,1,2,2] -1 -3 3 -3"}},
    {19, "y = DeformConv(a, b, c)", {"float32[1,1,2] 2 4", "float32[1,1,1] 10", "float32[1,1,2] 0.5 0.5"},
     {"float32[1,1,2] 30 20"}},
    {18, "y = CenterCropPad(a, b)", {SIX, "int64[2] 3 2"}, {"float32[3,2] 1 2 4 5 0 0"}},
    {10, "y = ReverseSequence(a, b) time_axis=1 batch_axis=0", {SIX, "int64[2] 2 3"}, {"float32[2,3] 2 1 3 6 5 4"}},
    {24, "y = TensorScatter(a, b, c) axis=1 mode='circular'", {SIX, "float32[2,2] 7 8 9 0", "int64[2] 0 2"},
     {"float32[2,3] 7 8 3 0 5 9"}},
    {29, "y = ScatterND(a, b, c) reduction='mean'", {FIVE, "int64[2,1] 1 1", "int32[2] -4 -1"}, {"int32[5] 0 -2 2 3 4"}},
    {29, "y, z = CausalConvWithState(a, b) dilation=2", {LINE, "float32[1,1,2] 10 1"},
     {"float32[1,1,5] 1 2 13 24 35", "float32[1,1,2] 4 5"}},

    {29, "y = Pack(a) bits=3; z = Unpack(y, b) bits=3", {"uint8[8] 0 1 2 3 4 5 6 7", "int64[] 8"}, {"uint8[3] 136 198 250", "uint8[8] 0 1 2 3 4 5 6 7"}},
    {29, "y = Pack(a) radix=3 group_size=5 output_type=12; z = Unpack(y, b) radix=3 group_size=5", {"uint8[7] 0 1 2 0 1 1 2", "int64[] 7"}, {"uint32[1] 1894", "uint8[7] 0 1 2 0 1 1 2"}},
    {26, "y = ai.onnx.preview.FlexAttention(a, b, c) scale=2.0", {TWO_KEYS}, {"float32[1,1,1,1] 7.6"}},

    /* Signals and tiny logarithms */
    {20, "y = DFT(a) onesided=1; z = DFT(y) onesided=1 inverse=1", {"float32[4,1] 1 2 3 4"},
     {"float32[3,2] 10 0 -2 2 -2 0", "float32[4,1] 1 2 3 4"}},
    {17, "y = STFT(a, b, , b)", {"float32[1,5,1] 1 2 3 5 9", "int64[] 2"}, {"float32[1,2,2,2] 3 0 -1 0 8 0 -2 0"}},
    {17, "y = HannWindow(a); z = BlackmanWindow(a) periodic=0", {"int64[] 3"}, {"float32[3] 0 0.75 0.75", "float32[3] 0 1 0"}},
    {29, "y = LogCumSumExp(a)", {"float32[4] -inf -200 -200 300"}, {"float32[4] -inf -200 -199.30685 300"}},
    {13, "p = LogSoftmax(a); y = Div(p, b)", {"float32[2] 0 -30", "float32[2] -9.357623e-14 -30"}, {"float32[2] 1 1"}},

    /* Loops over a sequence. With weights of zero, every gate is a half. */
    {14, "y, z = RNN(a, b, b, , c) hidden_size=1 activations=['Relu','Relu'] direction='bidirectional'",
     {"float32[3,1,1] 1 10 100", "float32[2,1,1] 1 2", "int32[1] 2"}, {"float32[3,2,1,1] 1 42 11 20 0 0", "float32[2,1,1] 11 42"}},
    {14, "y = GRU(a, b, b, , , c) layout=1", {"float32[1,2,1] 1 1", "float32[1,3,1] 0 0 0", "float32[1,1,1] 8"}, {"float32[1,2,1,1] 4 2"}},
    {14, ", y, z = LSTM(a, b, b, , , , c)", {"float32[2,1,1] 1 1", "float32[1,4,1] 0 0 0 0", "float32[1,1,1] 4"},
     {"float32[1,1,1] 0.3807971", "float32[1,1,1] 1"}},
    {14, "y, z = RNN(a, b, b, , , b)", {"float32[0,1,1]", "float32[1,1,1] 3"}, {"float32[0,1,1,1]", "float32[1,1,1] 3"}},
    {27, "y, z = LinearAttention(a, a, b) q_num_heads=1 kv_num_heads=1 update_rule='linear'",
     {"float32[1,2,1] 1 2", "float32[1,2,1] 3 5"}, {"float32[1,2,1] 3 26", "float32[1,1,1,1] 13"}},

    /* On the host */
    {22, "y = Det(a)", {"float32[2,2,2] 0 2 3 4 1 2 2 4"}, {"float32[2] -6 0"}},
    {26, "y = BitCast(a) to=6", {"float32[2] 1 -0"}, {"int32[2] 1065353216 -2147483648"}},
    {16, "y = RoiAlign(a, b, c) output_width=2", {IMAGE, "float32[1,4] 0 0 2 3", "int64[1] 0"}, {"float32[1,1,1,2] 4 5"}},
    {22, "y = MaxRoiPool(a, b) pooled_shape=[1,2]", {IMAGE, "float32[1,5] 0 0 0 1 1"}, {"float32[1,1,1,2] 4 5"}},
    {9, "y = TfIdfVectorizer(a) mode='TF' min_gram_length=1 max_gram_length=2 max_skip_count=1 "
        "pool_int64s=[1,1,3,3,1] ngram_counts=[0,1] ngram_indexes=[2,0,1]", {FIVE}, {"float32[3] 1 0 1"}},

    /* Classical models */
    {13, "y, z = ai.onnx.ml.TreeEnsembleClassifier(a) " STUMP " nodes_truenodeids=[1,0,0] classlabels_int64s=[7,9] class_treeids=[0,0] "
         "class_nodeids=[1,2] class_ids=[0,0] class_weights=[0.25,1.0]", {"float32[3,1] 2 3 nan"},
     {"int64[3] 7 9 9", "float32[3,2] 0.75 0.25 0 1 0 1"}},
    {13, "y, z = ai.onnx.ml.LinearClassifier(a) coefficients=[1.0,0.0] intercepts=[0.0] classlabels_ints=[4,5] "
         "post_transform='LOGISTIC'", {"float32[1,2] " LN3 " 9"}, {"int64[1] 5", "float32[1,2] 0.25 0.75"}},
    {13, "y = ai.onnx.ml.LabelEncoder(a) keys_floats=[0.0,2.0] values_int64s=[5,6]; "
         "z = ai.onnx.ml.OneHotEncoder(a) cats_int64s=[2,-2]", {"float32[3] -2 -0 2"}, {"int64[3] -1 5 6", "float32[3,2] 0 1 0 0 1 0"}},

    /* What optimisers write */
    {13, "y = com.microsoft.FusedConv(a, b, , c) activation='Clip' activation_params=[0.0,6.0]",
     {LINE, "float32[1,1,1] 3", "float32[1] -4"}, {"float32[1,1,5] 0 2 5 6 6"}},
    {13, "y, , , z = com.microsoft.SkipLayerNormalization(a, a, b)", {"float32[1,2] 1 3", "float32[2] 2 3"},
     {"float32[1,2] -2 3", "float32[1,2] 2 6"}},
    {13, "y = com.microsoft.MultiHeadAttention(a, a, b, , c) num_heads=1",
     {"float32[1,3,1] 0 0 0", "float32[1,3,1] 3 6 12", "int32[1] 2"}, {"float32[1,3,1] 4.5 4.5 4.5"}},
    {13, "y, z = com.microsoft.GroupQueryAttention(a, , , b, b, c, d) num_heads=1 kv_num_heads=1",
     {"float32[1,1,3] 0 5 8", "float32[1,1,3,1] 2 nan nan", "int32[1] 1", "int32[] 2"},
     {"float32[1,1,1] 5", "float32[1,1,3,1] 2 5 nan"}},

    /* Attention */
    {23, "y = Attention(a, b, c); z = Attention(a, b, c) scale=2.0", {TWO_KEYS},
     {"float32[1,1,1,1] 7", "float32[1,1,1,1] 7.6"}},
    {23, "y = Attention(a, b, c) is_causal=1 softcap=1.0", {EVEN_ATTENTION}, {"float32[1,1,2,1] 3 4.5"}},
    {24, "y = Attention(a, b, c, d)", {EVEN_ATTENTION, "bool[2,2] 0 0 1 1"}, {"float32[1,1,2,1] 0 4.5"}},
    {24, "y = Attention(a, b, c, , , , d) is_causal=1", {EVEN_ATTENTION, "int64[1] 3"},
     {"float32[1,1,2,1] 4.5 7"}},
    {25, "y = Attention(a, b, c) left_window_size=0 right_window_size=1", {EVEN_ATTENTION},
     {"float32[1,1,2,1] 4.5 9"}},
    {23, "y, z, w = Attention(a, a, d, , b, c) is_causal=1", {EVEN_ATTENTION, "float32[1,1,2,1] 3 1"},
     {"float32[1,1,2,1] 6 5", "float32[1,1,5,1] 1 2 3 0 0", "float32[1,1,5,1] 3 6 12 3 1"}},
    {23, "y = Attention(a, b, b) q_num_heads=4 kv_num_heads=2",
     {"float32[1,1,4] 0 0 0 0", "float32[1,1,2] 5 7"}, {"float32[1,1,4] 5 5 7 7"}},
    {24, "p, q, r, y = Attention(a, b, c, d) softcap=1.0 qk_matmul_output_mode=2",
     {TWO_KEYS, "float32[2] 1 0"}, {"float32[1,1,1,2] 1 0.8"}},
    {23, "p, q, r, y = Attention(a, b, c, d) softcap=1.0 qk_matmul_output_mode=1",
     {TWO_KEYS, "float32[2] 1 0"}, {"float32[1,1,1,2] 0 0.8"}},
    {23, "y = Attention(a, b, c, d)", {EVEN_ATTENTION, "float32[2,1] 0 0"}, {"float32[1,1,2,1] 7 7"}},
    {24, "y = Attention(a, b, c, d)", {EVEN_ATTENTION, "float32[2,1] 0 0"}, {"float32[1,1,2,1] 3 3"}},
    {23, "y = RotaryEmbedding(a, b, c, d); z = RotaryEmbedding(a, b, c, d) interleaved=1",
     {"float32[1,1,1,4] 1 2 3 4", "float32[2,2] 9 9 0 1", "float32[2,2] 9 9 1 0", "int64[1,1] 1"},
     {"float32[1,1,1,4] -3 2 1 4", "float32[1,1,1,4] -2 1 3 4"}},
    {23, "y = RotaryEmbedding(a, b, c) num_heads=2 rotary_embedding_dim=2",
     {"float32[1,1,6] 1 2 3 4 5 6", "float32[1,1,1] 0", "float32[1,1,1] 1"},
     {"float32[1,1,6] -2 1 3 -5 4 6"}},
};

static const Refusal invalid[] = {
    {13, "y = ai.onnx.ml.TreeEnsembleRegressor(a) " STUMP " nodes_truenodeids=[0,0,0]", {ONE}, "circle"},
    {13, "y = ai.onnx.ml.TreeEnsembleRegressor(a) " STUMP " nodes_truenodeids=[9,0,0]", {ONE}, "no such feature or child"},
    {14, "y = LSTM(a, a, a)", {"float32[1,1,1] 1"}, "input 1 is [1,1,1], but must be [1,4,1]"},
    {14, "y = RNN(a, a, a, , b)", {"float32[1,1,1] 1", "int32[1] 2"}, "out of range"},
    {13, "y = Softmax(a) axis=0 axis=1", {SIX}, "attribute 'axis' is given twice"},
    {13, "y = Constant() axis=1", {0}, "exactly one attribute, its value"},
    {11, "y = MaxPool(a) kernel_shape=[2] auto_pad='VALID' pads=[1,0]", {LINE}, "contradict"},
    {23, "y = Attention(a, b, c, d)", {EVEN_ATTENTION, "bool[2,2] 0 0 1 1"}, "not broadcast"},
    {14, "y = Add(a, b)", {SIX, "float32[2] 1 2"}, "node 'y' (Add)"},
    {13, "y = Sum(a, b)", {ONE, "float16[1] 1"}, "float32 and float16"},
    {7, "y = And(a, a)", {FIVE}, "takes bool"},
    {13, "y = Cast(a)", {ONE}, "needs the attribute 'to'"},
    {20, "y = Gelu(a) approximate='fast'", {ONE}, "'fast' is not a valid approximate"},
    {16, "y = PRelu(a, b)", {ONE, SIGNS}, "[3] does not broadcast to [1]"},
    {13, "y = Constant()", {0}, "exactly one attribute"},
    {11, "y = Range(a, a, a)", {"int64[] 0"}, "its delta is 0"},
    {11, "y = Range(a, b, a)", {"float32[] 1", "float32[] inf"}, "would have inf elements"},
    {13, "y = Reshape(a, b)", {SIGNS, "int64[2] 3 0"}, "no axis 1 to copy"},
    {13, "y = Unsqueeze(a, b)", {SIGNS, "int64[2] 2 -1"}, "twice"},
    {13, "y = Concat(a, , a) axis=0", {SIGNS}, "input 1"},
    {13, "y, z = Split(a)", {FIVE}, "node 'y' (Split)"},
    {13, "y = Pad(a, b)", {SIX, "int64[2] 1 1"}, "has 2 pads for 2 axes"},
    {13, "y = Slice(a, b, b, b, b)", {FIVE, "int64[1] 0"}, "node 'y' (Slice)"},
    {13, "y = Gather(a, b)", {FIVE, "int64[1] 5"}, "out of range"},
    {13, "y = ScatterElements(a, b, a)", {FIVE, "int64[1] 0"}, "its indices are [1], but its updates [5]"},
    {15, "y = BatchNormalization(a, b, b, b, b)", {SIX, ONE}, "has 1 values, but needs 3"},
    {12, "y = MaxPool(a) kernel_shape=[2] strides=[0]", {LINE}, "'strides' holds 0"},
    {11, "y = Conv(a, a) kernel_shape=[3]", {LINE}, "'kernel_shape' is not that of the weights"},
    {13, "y = NegativeLogLikelihoodLoss(a, b)", {SIX, "int64[2] 0 -1"}, "out of range"},
    {23, "y = Attention(a, a, a)", {LINE}, "q_num_heads"},
};

static const Refusal unsupported[] = {
    /* Nothing that a node has is dropped. */
    {13, "y = Clip(a) min=0.0", {SIGNS}, "attribute 'min' is not supported"},
    {10, "y = Clip(a, b)", {SIGNS, "float32[] 0"}, "input 1 is not supported"},
    {13, "y = ReduceMean(a) axis=1", {SIX}, "attribute 'axis' is not supported"},
    {18, "y = ReduceSum(a, b) axes=[0]", {SIX, "int64[1] 1"}, "attribute 'axes' is not supported"},
    {13, "y = Add(a, a) axis=0 broadcast=1", {"float32[0]"}, "attribute 'axis' is not supported"},
    {9, "y = Slice(a, b) starts=[0] ends=[1]", {SIX, "int64[1] 1"}, "input 1 is not supported"},
    {11, "y = Conv(a, a) ceil_mode=1", {LINE}, "attribute 'ceil_mode' is not supported"},
    {14, "y = RNN(a, a, a) input_forget=1", {"float32[1,1,1] 1"}, "attribute 'input_forget' is not supported"},
    {13, "y = RandomUniformLike(a) seed=1.0 mean=2.0", {ONE}, "attribute 'mean' is not supported"},
    {13, "y, z = Relu(a)", {ONE}, "output 1 is not supported"},
    {15, "y, z, w = BatchNormalization(a, a, a, a, a)", {ONE}, "output 1 is not supported"},

    {13, "y = Cast(a) to=14", {ONE}, "complex64"},
    {13, "p = Unheard(a); y = vendor.Fast(p)", {ONE}, "Unheard"},
    {13, "q = Unheard(a); y = vendor.Fast(q)", {ONE}, "vendor.Fast"},
    {99, "y = Relu(a)", {ONE}, "Relu of opset 99"},
    {11, "y = Conv(a, a)", {"float32[1,1,1,1,1,1] 1"}, "4 spatial axes"},
};
// clang-format on

#define TEST_OF(row, function)                                           \
    (struct CMUnitTest) {                                                \
        (row).nodes, function, NULL, onnx_writer_release, (void *)&(row) \
    }

int main(void) {
    struct CMUnitTest tests[COUNT_OF(cases) + COUNT_OF(invalid) + COUNT_OF(unsupported)], *next = tests;
    for (int i = 0; i < COUNT_OF(cases); i++) *next++ = TEST_OF(cases[i], gives_its_outputs);
    for (int i = 0; i < COUNT_OF(invalid); i++) *next++ = TEST_OF(invalid[i], is_invalid);
    for (int i = 0; i < COUNT_OF(unsupported); i++) *next++ = TEST_OF(unsupported[i], is_unsupported);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
