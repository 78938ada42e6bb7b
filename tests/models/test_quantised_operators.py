"""The quantised operators against ONNX Runtime, and their sums against NumPy's."""

import json

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from peer import RANDOM, assert_agrees, floats, on_fusel, on_onnxruntime, one_node

import fusel

BYTES = [(np.uint8, np.int8), (np.uint8, np.uint8), (np.int8, np.int8), (np.int8, np.uint8)]
TINY_FLOATS = ["8_e4m3fn", "8_e4m3fnuz", "8_e5m2", "8_e5m2fnuz", "6_e2m3fn", "6_e3m2fn", "4_e2m1fn"]


def codes(dtype, *shape):
    limits = np.iinfo(dtype)
    return RANDOM.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def scales(*shape):
    return RANDOM.uniform(0.01, 0.02, shape).astype(np.float32)


def tensor(dtype, *shape):
    return [codes(dtype, *shape), scales(), codes(dtype)]


def assert_codes_agree(op, inputs, **options):
    """Another order of the same float operations may round to the next code."""
    case = one_node(op, inputs, **options)
    (got,), (wanted,) = on_fusel(*case), on_onnxruntime(*case)
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    apart = np.abs(got.astype(int) - wanted)
    assert apart.max() <= 1 and apart.mean() < 0.05 and len(np.unique(wanted)) > 2


def with_weights(nodes, feeds, weights):
    inputs = [
        helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
        for k, v in feeds.items()
    ]
    stored = [numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()]
    graph = helper.make_graph(nodes, "quantised", inputs, [helper.make_empty_tensor_value_info("y")], stored)
    imports = [helper.make_opsetid("", 22), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=imports, ir_version=10).SerializeToString()


@pytest.mark.parametrize("engine", ["vm", "native"])
@pytest.mark.parametrize("name", TINY_FLOATS)
def test_tiny_floats_round_as_ml_dtypes_does(name, engine):
    dtype = np.dtype(getattr(ml_dtypes, "float" + name))
    every = np.arange(1 << int(name[0]), dtype=np.uint8).view(dtype)
    exact = np.sort(every.astype(np.float32))
    exact = exact[np.isfinite(exact)]
    halves = (exact[1:] + exact[:-1]) / 2
    x = np.concatenate(
        [
            exact,
            halves,
            np.nextafter(halves, np.float32(1e9)),
            np.nextafter(halves, np.float32(-1e9)),
            exact * 1.1,
        ]
    )
    for given, to in [(every, np.dtype(np.float32)), (x, dtype)]:
        model, feeds = one_node("Cast", [given], opset=28, to=helper.np_dtype_to_tensor_dtype(to), saturate=0)
        (got,) = fusel.load(model, engine=engine).run(feeds).values()
        assert got.dtype == to
        np.testing.assert_array_equal(got.astype(np.float32), given.astype(to).astype(np.float32))


@pytest.mark.parametrize(("a_type", "b_type"), BYTES)
@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(1, 600, 70), (37, 401, 33), (300, 64, 130), (5, 3, 2)]
)
def test_integer_matmul_is_exact(a_type, b_type, rows, depth, columns):
    a, b = codes(a_type, 2, rows, depth), codes(b_type, depth, columns)
    a[0], b[:, 0] = np.iinfo(a_type).max, np.iinfo(b_type).max  # pairs of these overflow an int16
    for a_zero, b_zero in [
        (None, None),
        (codes(a_type), codes(b_type)),
        (codes(a_type), codes(b_type, columns)),
    ]:
        wanted = (a.astype(int) - (0 if a_zero is None else a_zero)) @ (
            b.astype(int) - (0 if b_zero is None else b_zero)
        )
        np.testing.assert_array_equal(on_fusel(*one_node("MatMulInteger", [a, b, a_zero, b_zero]))[0], wanted)


@pytest.mark.parametrize(("x_type", "w_type"), BYTES)
@pytest.mark.parametrize(
    ("channels", "group", "size", "options"),
    [
        (3, 1, 7, {"pads": [3] * 4, "strides": [2, 2]}),
        (50, 1, 3, {"pads": [1, 0, 2, 1], "dilations": [1, 2]}),
        (36, 2, 3, {"pads": [1] * 4}),
        (18, 18, 3, {"pads": [1] * 4}),
        (20, 1, 1, {}),
    ],
)
def test_integer_convolution_is_exact(x_type, w_type, channels, group, size, options):
    x, w = codes(x_type, 2, channels, 17, 19), codes(w_type, 18, channels // group, size, size)
    x_zero, w_zero = codes(x_type), codes(w_type, 18)
    centred = [x.astype(float) - x_zero, w.astype(float) - w_zero.reshape(-1, 1, 1, 1)]
    (wanted,) = on_fusel(*one_node("Conv", centred, group=group, **options))
    (got,) = on_fusel(*one_node("ConvInteger", [x, w, x_zero, w_zero], group=group, **options))
    np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("engine", ["vm", "native"])
@pytest.mark.parametrize("op", ["Conv", "Gemm", "MatMul"])
@pytest.mark.parametrize("axis", [0, 1])
def test_dequantised_operands_give_the_float_product(op, axis, engine):
    x_shape, w_shape = ((1, 64, 9, 9), (64, 64, 3, 3)) if op == "Conv" else ((20, 160), (160, 160))
    direct = {"pads": [1] * 4, "strides": [1, 2]}  # Winograd's method has a wider bound, and its own tests
    options = {"Conv": direct, "Gemm": {"transB": 1}, "MatMul": {}}[op]
    x, w, each = codes(np.uint8, *x_shape), codes(np.int8, *w_shape), w_shape[axis]
    weights = {
        "xs": scales(),
        "xz": np.uint8(77),
        "w": w,
        "ws": scales(each),
        "wz": codes(np.int8, each) // 16,
    }
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "xs", "xz"], ["a"]),
        helper.make_node("DequantizeLinear", ["w", "ws", "wz"], ["b"], axis=axis),
        helper.make_node(op, ["a", "b"], ["y"], **options),
    ]
    along = [-1 if i == axis else 1 for i in range(w.ndim)]
    a, b = (
        (x - 77.0) * weights["xs"],
        (w.astype(float) - weights["wz"].reshape(along)) * weights["ws"].reshape(along),
    )
    got = fusel.load(with_weights(nodes, {"x": x}, weights), engine=engine).run({"x": x})["y"]
    np.testing.assert_allclose(got, on_fusel(*one_node(op, [a, b], **options))[0], 1e-5, 1e-4)


def test_sums_that_the_model_scales_are_quantised_by_division():
    x, w = np.arange(256, dtype=np.uint8)[:, None], np.arange(128, dtype=np.int8)[None]
    nodes = [
        helper.make_node("MatMulInteger", ["x", "w"], ["sums"]),
        helper.make_node("Cast", ["sums"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Mul", ["floats", "half"], ["scaled"]),
        helper.make_node("QuantizeLinear", ["scaled", "step"], ["y"]),
    ]
    scaled, step = np.float32(x.astype(int) @ w) / 2, np.float32(7)
    wanted = np.rint(scaled / step).clip(0, 255)
    assert (wanted != np.rint(scaled * (1 / step)).clip(0, 255)).any()
    model = with_weights(nodes, {"x": x}, {"w": w, "half": np.float32(0.5), "step": step})
    np.testing.assert_array_equal(fusel.load(model).run({"x": x})["y"], wanted)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", [None, "packed", "float"])
@pytest.mark.parametrize(
    ("rows", "depth", "block"), [(1, 96, 32), (3, 150, 16), (2, 512, 256), (9, 832, 64), (1, 64, 64)]
)
def test_matmul_in_blocks(bits, zeros, rows, depth, block):
    columns, blocks = 71, -(-depth // block)
    stored, by = codes(np.uint8, columns, blocks, block * bits // 8), scales(columns, blocks)
    given = {
        "packed": codes(np.uint8, columns, -(-blocks * bits // 8)),
        "float": floats(columns, blocks),
        None: None,
    }[zeros]

    def fields(x):
        return (x[..., None] >> np.arange(0, 8, bits) & (1 << bits) - 1).reshape(*x.shape[:-1], -1)

    zero = (
        fields(given)[:, :blocks]
        if zeros == "packed"
        else np.array(1 << bits - 1)
        if given is None
        else given
    )
    w = ((fields(stored) - zero[..., None]) * by[..., None].astype(float)).reshape(columns, -1)[:, :depth]
    x, bias = floats(rows, depth), floats(columns)
    x[1:2, 5] = np.inf
    case = one_node(
        "com.microsoft.MatMulNBits",
        [x, stored, by, given, None, bias],
        K=depth,
        N=columns,
        bits=bits,
        block_size=block,
    )
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(on_fusel(*case)[0], x @ w.T + bias, 1e-4, 1e-4)


def test_matmul_in_blocks_agrees():
    inputs = [floats(2, 3, 96), codes(np.uint8, 10, 3, 16), scales(10, 3), codes(np.uint8, 10, 2)]
    assert_agrees("com.microsoft.MatMulNBits", inputs, K=96, N=10, bits=4, block_size=32)


@pytest.mark.parametrize("engine", ["vm", "native"])
@pytest.mark.parametrize(("block", "has_zeros"), [(16, False), (32, True), (128, False)])
def test_accuracy_level_4_rounds_rows_to_bytes(block, has_zeros, engine):
    depth, blocks = 640, 640 // block
    x, weights = floats(2, 7, depth), {"w": codes(np.uint8, 50, blocks, block // 2), "s": scales(50, blocks)}
    x[0, 1], x[1, 2, 3] = 0, np.nan
    if has_zeros:
        weights["z"] = codes(np.uint8, 50, blocks // 2)

    def result(x, level):
        options = {"K": depth, "N": 50, "block_size": block, "accuracy_level": level}
        node = helper.make_node("MatMulNBits", ["x", *weights], ["y"], domain="com.microsoft", **options)
        return fusel.load(with_weights([node], {"x": x}, weights), engine=engine).run({"x": x})["y"]

    parts = x.reshape(-1, block)
    steps = np.abs(parts).max(1, keepdims=True) / np.float32(127)
    rounded = np.round(parts / np.where(steps == 0, 1, steps)) * steps
    wanted = result(rounded.reshape(x.shape), 0)
    for some in np.s_[:], np.s_[:1, :1], np.s_[:, 1:3]:
        np.testing.assert_allclose(result(x[some], 4), wanted[some], 1e-4, 1e-4)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int4", "uint4", "int2", "uint2", "float4_e2m1fn"])
@pytest.mark.parametrize(("axis", "block"), [(0, 32), (0, 48), (1, 0), (0, 0), (1, 16)])
@pytest.mark.parametrize("transposed", [False, True])
def test_weights_that_alone_are_quantised(dtype, axis, block, transposed):
    """They are read, packed and given back by one call, and then fetched whole by another."""
    dtype, shape = np.dtype(getattr(ml_dtypes, dtype, dtype)), [512, 272]
    is_float = "float" in dtype.name
    each = [-(-n // block) if i == axis else n for i, n in enumerate(shape)] if block else [shape[axis]]
    weights = {"w": codes(np.uint8, *shape).astype(dtype), "s": scales(*each)}
    weights |= (
        {"w": (2 * floats(*shape)).astype(dtype)} if is_float else {"z": codes(np.uint8, *each).astype(dtype)}
    )

    def spread(x):
        x = x.astype(float)
        return x.repeat(block, axis)[: shape[0], : shape[1]] if block else np.expand_dims(x, 1 - axis)

    b = (weights["w"].astype(float) - (0 if is_float else spread(weights["z"]))) * spread(weights["s"])
    nodes = [
        helper.make_node("DequantizeLinear", list(weights), ["b"], axis=axis, block_size=block),
        helper.make_node("Gemm", ["x", "b"], ["y"], transB=transposed),
    ]
    for rows in (1, 11):
        x = floats(rows, shape[transposed])
        model = fusel.load(with_weights(nodes, {"x": x}, weights))
        np.testing.assert_allclose(model.run({"x": x})["y"], x @ (b.T if transposed else b), 1e-4, 1e-3)
    assert model.run({}, "w")["w"].tobytes() == weights["w"].tobytes()
    if not is_float and block != 48 and (axis if block else 1 - axis) == transposed:
        assert json.loads(model.explain({"x": x}, format="json"))["workspace_bytes"] < b.size / 8


@pytest.mark.parametrize("dtype", [np.int8, ml_dtypes.int4])
def test_a_weight_with_one_scale_is_not_widened(dtype):
    x, weights = floats(2, 128), {"w": codes(np.int8, 128, 96).astype(dtype), "s": np.float32(0.25)}
    nodes = [
        helper.make_node("DequantizeLinear", ["w", "s"], ["b"]),
        helper.make_node("MatMul", ["x", "b"], ["y"]),
    ]
    model = fusel.load(with_weights(nodes, {"x": x}, weights))
    np.testing.assert_allclose(model.run({"x": x})["y"], x @ weights["w"].astype(float) / 4, 1e-4, 1e-3)
    assert json.loads(model.explain({"x": x}, format="json"))["workspace_bytes"] == 0


@pytest.mark.parametrize("direction", ["forward", "bidirectional"])
@pytest.mark.parametrize("per_column", [False, True])
def test_quantised_lstm(direction, per_column):
    ways, hidden = 1 + (direction == "bidirectional"), 20
    each = (ways, 4 * hidden) if per_column else (ways,)
    w, r = codes(np.int8, ways, 9, 4 * hidden) // 2, codes(np.int8, ways, hidden, 4 * hidden) // 2
    by = [scales(*each) / 2, np.zeros(each, np.int8), scales(*each) / 2, np.zeros(each, np.int8)]
    inputs = [floats(5, 3, 9), w, r, floats(ways, 8 * hidden), None, floats(ways, 3, hidden), None, None, *by]
    options = {"hidden_size": hidden, "direction": direction, "outputs": 3}
    assert_agrees("com.microsoft.DynamicQuantizeLSTM", inputs, 5e-3, **options)


def test_g_idx_names_the_block_of_each_term():
    x, stored, by, groups = (
        floats(2, 96),
        codes(np.uint8, 10, 3, 16),
        scales(10, 3),
        RANDOM.integers(0, 3, 96),
    )
    w = (np.stack([stored & 15, stored >> 4], -1).reshape(10, 96) - 8.0) * by[:, groups]
    case = one_node("com.microsoft.MatMulNBits", [x, stored, by, None, groups], K=96, N=10, block_size=32)
    np.testing.assert_allclose(on_fusel(*case)[0], x @ w.T, 1e-4, 1e-4)


@pytest.mark.parametrize(
    ("dtype", "bits", "gather_axis", "quantize_axis"),
    [
        (np.uint8, 4, 0, 1),
        (np.uint8, 8, 0, 1),
        (ml_dtypes.int4, 4, 0, 1),
        (ml_dtypes.uint4, 4, 0, 0),
        (ml_dtypes.int4, 4, 1, 0),
    ],
)
@pytest.mark.parametrize("has_zeros", [False, True])
def test_gather_in_blocks(dtype, bits, gather_axis, quantize_axis, has_zeros):
    fields = 8 // bits if dtype == np.uint8 else 1
    blocks = [6 if axis == quantize_axis else 96 for axis in range(2)]
    weights = {"data": codes(np.uint8, 96, 96 // fields).astype(dtype), "scales": scales(*blocks)}
    if has_zeros:
        weights["zeros"] = codes(np.uint8, blocks[0], -(-blocks[1] // fields)).astype(dtype)
    options = {"bits": bits, "block_size": 16, "gather_axis": gather_axis, "quantize_axis": quantize_axis}
    node = helper.make_node(
        "GatherBlockQuantized", ["data", "x", *list(weights)[1:]], ["y"], domain="com.microsoft", **options
    )
    feeds = {"x": np.array([[0, 95, -1], [17, -96, 96]])}
    model = with_weights([node], feeds, weights)
    np.testing.assert_allclose(on_fusel(model, feeds)[0], on_onnxruntime(model, feeds)[0], 1e-6, strict=True)


def test_products_with_float_results():
    b, by, zeros, bias = codes(np.uint8, 40, 24), scales(24), codes(np.uint8, 24), floats(24)
    a = codes(np.uint8, 3, 5, 40)
    assert_agrees("com.microsoft.DynamicQuantizeMatMul", [floats(3, 5, 40), b, by, zeros, bias])
    assert_agrees("com.microsoft.MatMulIntegerToFloat", [a, b, scales(), by, codes(np.uint8), zeros, bias])
    gemm = [*tensor(np.uint8, 40, 5), b.T, by, zeros, codes(np.int16, 24).astype(np.int32)]
    assert_agrees("com.microsoft.QGemm", gemm, transA=1, transB=1, alpha=0.5)
    assert_codes_agree("com.microsoft.QGemm", [*gemm, np.float32(1), np.uint8(128)], transA=1, transB=1)
    attention = [a, b, bias, scales(), by / 8, np.int32([5, 3, 4]), codes(np.uint8), zeros]
    assert_agrees("com.microsoft.QAttention", attention, num_heads=2)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_linear_family(dtype):
    x, y, to = tensor(dtype, 2, 6, 8, 8), tensor(dtype, 2, 6, 8, 8), [np.float32(0.03), dtype(100)]
    fine = [np.float32(1 / 256), dtype(np.iinfo(dtype).min)]
    for name, inputs, options in [
        ("Add", x + y + to, {}),
        ("Mul", x + y + to, {}),
        ("Where", [floats(2, 6, 8, 8) > 0, *x, *y, *to], {}),
        ("Concat", to + x + y, {"axis": 1}),
        ("Sigmoid", x + fine, {}),
        ("LeakyRelu", x + to, {"alpha": 0.2}),
        ("AveragePool", x + x[1:], {"kernel_shape": [3, 3], "channels_last": 1}),
        ("GlobalAveragePool", x + x[1:], {"channels_last": 0}),
    ]:
        assert_codes_agree("com.microsoft.QLinear" + name, inputs, **options)


@pytest.mark.parametrize("opset", [1, 13])
def test_linear_softmax(opset):
    weights = {"xs": np.float32(0.05), "xz": np.uint8(9), "ys": np.float32(1 / 256), "yz": np.uint8(0)}
    node = helper.make_node(
        "QLinearSoftmax", ["x", *weights], ["y"], domain="com.microsoft", axis=1, opset=opset
    )
    feeds = {"x": codes(np.uint8, 5, 6, 4)}
    model = with_weights([node], feeds, weights)
    np.testing.assert_allclose(on_fusel(model, feeds)[0].astype(int), on_onnxruntime(model, feeds)[0], 0, 1)


def test_linear_convolution_with_channels_last():
    weights = [codes(np.uint8, 8, 6, 3, 3), scales(8), np.full(8, 120, np.uint8)]
    inputs = [
        *tensor(np.uint8, 2, 9, 9, 6),
        *weights,
        np.float32(0.5),
        np.uint8(128),
        codes(np.int16, 8).astype(np.int32),
    ]
    assert_codes_agree("com.microsoft.QLinearConv", inputs, channels_last=1, pads=[1] * 4)


def test_a_scale_of_the_wrong_shape_is_named():
    with pytest.raises(fusel.InvalidError, match="a scale or zero point is"):
        on_fusel(
            *one_node(
                "QuantizeLinear", [floats(4, 6), scales(4, 2)], block_size=2, output_dtype=TensorProto.INT4
            )
        )
