"""Products in whole models: what they hold in memory, and weights that have been given back."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import fusel


def load(text, engine="vm", precision="float32", **weights):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 23]>' + text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, name) for name, v in weights.items())
    return fusel.load(model.SerializeToString(), engine=engine, precision=precision)


def floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def workspace(model, feeds):
    return json.loads(model.explain(feeds, format="json"))["workspace_bytes"]


ATTENTION = (
    "main (float[1,4,L,8] q, float[1,2,L,8] k, float[1,2,L,8] v, bool[1,1,1,L] open) => (float[1,4,L,8] y)"
)
LOOSE = """{
    zero = Constant <value = int64 {0}> ()
    one = Constant <value = int64 {1}> ()
    axis = Constant <value = int64[1] {1}> ()
    low = Constant <value = float {-1e9}> ()
    lengths = Shape <start = 2, end = 3> (q)
    length = Squeeze(lengths)
    keys = Range(zero, length, one)
    queries = Unsqueeze(keys, axis)
    past = LessOrEqual(keys, queries)
    allowed = And(past, open)
    all_k = Concat <axis = 1> (k, k)
    all_v = Concat <axis = 1> (v, v)
    turned = Transpose <perm = [0, 1, 3, 2]> (all_k)
    scores = MatMul(q, turned)
    masked = Where(allowed, scores, low)
    weights = Softmax(masked)
    y = MatMul(weights, all_v)
}"""


@pytest.mark.parametrize(
    "body",
    [
        "{ y = Attention <is_causal = 1> (q, k, v) }",
        "{ y = Attention <is_causal = 1> (q, k, v, open) }",
        LOOSE,
    ],
)
def test_attention_needs_memory_in_proportion_to_the_length(body):
    length = 16384
    keys = floats(1, 2, length, 8)
    feeds = {"q": floats(1, 4, length, 8), "k": keys, "v": keys, "open": np.ones((1, 1, 1, length), bool)}
    assert workspace(load(ATTENTION + body), feeds) < 400 * length


def test_causal_attention_over_a_long_sequence_is_right():
    length = 2100
    q, k, v = floats(1, 4, length, 8), floats(1, 2, length, 8), floats(1, 2, length, 8)[..., ::-1]
    model = load(ATTENTION + "{ y = Attention <is_causal = 1> (q, k, v) }")
    y = model.run({"q": q, "k": k, "v": v, "open": np.ones((1, 1, 1, length), bool)})["y"]
    for row in (0, 47, 48, 1000, length - 1):
        weights = np.exp(k[0, 1, : row + 1] @ q[0, 3, row] / 8**0.5)
        np.testing.assert_allclose(y[0, 3, row], weights @ v[0, 1, : row + 1] / weights.sum(), atol=1e-5)


def test_a_half_weight_is_not_widened_in_memory():
    w = floats(256, 128).astype(np.float16)
    model = load("main (float[2,256] x) => (float[2,128] y) { f = Cast <to = 1> (w) y = MatMul(x, f) }", w=w)
    feeds = {"x": floats(2, 256)}
    np.testing.assert_allclose(model.run(feeds)["y"], feeds["x"] @ w.astype(np.float32), atol=1e-4)
    assert "factor              float16" in model.explain(feeds)


@pytest.mark.parametrize("also", ["y", "where"])
def test_a_weight_can_be_fetched_after_it_was_packed(also):
    w = floats(256, 128)
    text = (
        "main (float[2,256] x) => (float[2,128] y, int64[2,N] where) { y = MatMul(x, w) where = NonZero(y) }"
    )
    model, feeds = load(text, w=w), {"x": floats(2, 256)}
    y = model.run(feeds, ["y"])["y"]
    np.testing.assert_array_equal(model.run(feeds, [also, "w"])["w"], w)
    np.testing.assert_array_equal(model.run(feeds, ["y"])["y"], y)


def dequantised_product(a, b, a_scale, b_scale):
    text = """g (int8[1,K] a) => (float[1,N] y) {
        left = DequantizeLinear(a, a_scale)
        right = DequantizeLinear(b, b_scale)
        y = MatMul(left, right)
    }"""
    return load(text, b=b, a_scale=np.float32(a_scale), b_scale=np.float32(b_scale)).run({"a": a})["y"]


@pytest.mark.parametrize("scale", [0.015, 0.016, 0.9])
def test_dequantised_bytes_are_summed_exactly_at_any_scale(scale):
    a, b = (np.random.default_rng(0).integers(-128, 128, shape, "i1") for shape in [(1, 4096), (4096, 64)])
    wanted = (a.astype("i8") @ b).astype("f4") * (np.float32(0.5) * np.float32(scale))
    np.testing.assert_array_equal(dequantised_product(a, b, 0.5, scale), wanted)


def test_scales_that_overflow_together_make_no_nan():
    assert not dequantised_product(np.zeros((1, 64), "i1"), np.ones((64, 64), "i1"), 1e20, 1e20).any()


@pytest.mark.parametrize("engine", ["vm", "native"])
def test_only_the_precision_option_rounds_factors(engine):
    text = "main (float[50,70] x) => (float[50,50] y) { y = MatMul(x, w) }"
    x, w = floats(50, 70), floats(70, 50)
    bfloat16 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
    rounded = x.astype(bfloat16).astype(float) @ w.astype(bfloat16).astype(float)
    full = load(text, engine, w=w).run({"x": x})["y"]
    np.testing.assert_allclose(full, x.astype(float) @ w, atol=1e-4)
    asked = load(text, engine, "bfloat16", w=w).run({"x": x})["y"]
    if "amx_bf16" in Path("/proc/cpuinfo").read_text() and "FUSEL_ISA" not in os.environ:
        np.testing.assert_allclose(asked, rounded, atol=1e-4)
    else:
        assert np.array_equal(asked, full) or np.allclose(asked, rounded, atol=1e-4)
    with pytest.raises(ValueError, match="float32 or bfloat16"):
        load(text, engine, "float16", w=w)


@pytest.mark.parametrize(("transposed", "columns"), [(True, 256), (False, 256)])
def test_a_small_part_of_a_weight_is_read_after_the_whole_was_given_back(transposed, columns):
    """One row multiplies the whole weight. Many split the product, since they repeat the user's part."""
    text = f"""main (float[1,127] user, float[B,1] item) => (float[B,{columns}] y) {{
        rows = Shape(item)  repeated = Expand(user, rows)  joined = Concat <axis = 1> (repeated, item)
        y = Gemm <transB = {int(transposed)}> (joined, w)
    }}"""
    w = floats(128, columns)
    model = load(text, w=np.ascontiguousarray(w.T) if transposed else w)
    for rows in (1, 32):
        user, item = floats(1, 127), floats(rows, 1)
        y = model.run({"user": user, "item": item})["y"]
        np.testing.assert_allclose(y, user @ w[:127] + item @ w[127:], atol=1e-4)


@pytest.mark.parametrize("channel", [0, -1])
def test_a_depthwise_filter_of_bytes_has_one_zero_point_that_is_not_0(channel):
    text = """main (uint8[1,7,7,512] x) => (int32[1,512,5,5] y) {
        image = Transpose <perm = [0, 3, 1, 2]> (x)  y = ConvInteger <group = 512> (image, w, , zeros) }"""
    random, zeros = np.random.default_rng(0), np.zeros(512, np.int8)
    x, w = (
        random.integers(0, 256, (1, 7, 7, 512), np.uint8),
        random.integers(-128, 128, (512, 1, 3, 3), np.int8),
    )
    zeros[channel] = 3
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(int), (3, 3), (1, 2))
    want = np.einsum("nyxcij,cij->ncyx", windows, w[:, 0].astype(int) - zeros[:, None, None])
    np.testing.assert_array_equal(load(text, w=w, zeros=zeros).run({"x": x})["y"], want)


def test_a_tiny_weight_of_a_softmax_counts_in_a_product():
    text = (
        "main (float[4,4] x, float[4,4] v) => (float[4,4] y) { p = Softmax(x)  q = MatMul(p, v)  y = Log(q) }"
    )
    x = np.tile(np.float32([0, -82, -87, -30]), (4, 1))
    np.testing.assert_allclose(load(text).run({"x": x, "v": np.eye(4, dtype="f")})["y"], x, atol=1e-4)
