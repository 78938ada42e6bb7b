"""ONNX's larger operators beside ONNX Runtime, over more of their attributes than ONNX's own tests reach."""

from itertools import product

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator
from peer import RANDOM, assert_agrees, floats, on_fusel, on_onnxruntime, one_node

MAPPINGS = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
TARGETS = [
    [np.float32([1, 1, 2, 3]), None],
    [np.float32([1, 1, 0.6, 0.7]), None],
    [np.float32([1, 1, 1.5, 1.3]), None],
    [None, np.int64([2, 3, 15, 1])],
    [None, np.int64([2, 3, 3, 23])],
]


@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_resize_to_the_nearest(mapping, rounding):
    for target in TARGETS:
        inputs = [floats(2, 3, 5, 10), None, *target]
        assert_agrees("Resize", inputs, coordinate_transformation_mode=mapping, nearest_mode=rounding)


@pytest.mark.parametrize("mapping", [*MAPPINGS, "half_pixel_symmetric"])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_resize_by_interpolation(mapping, mode):
    for target, exclude in product(TARGETS, [0, 1] if mode == "cubic" else [0]):
        inputs = [floats(2, 3, 5, 10), None, *target]
        assert_agrees(
            "Resize", inputs, mode=mode, coordinate_transformation_mode=mapping, exclude_outside=exclude
        )


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_resize_with_antialiasing(mode):
    for target in TARGETS:
        assert_agrees(
            "Resize", [floats(2, 3, 5, 10), None, *target], mode=mode, antialias=1, exclude_outside=1
        )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_early_resizes(mode):
    x = floats(2, 3, 5, 10)
    assert_agrees("Upsample", [x], opset=7, mode=mode, scales=[1.0, 1.0, 1.5, 2.0])
    assert_agrees("Upsample", [x, np.float32([1, 1, 3, 1.3])], opset=9, mode=mode)
    assert_agrees("Resize", [x, np.float32([1, 1, 0.6, 1.3])], opset=10, mode=mode)
    crop = np.float32([0, 0, -0.2, 0.3, 1, 1, 0.9, 1.1])
    options = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}
    assert_agrees("Resize", [x, crop, np.float32([]), np.int64([2, 3, 4, 6])], opset=11, mode=mode, **options)


@pytest.mark.parametrize("seed", range(60))
def test_conv_transpose(seed):
    random = np.random.default_rng(seed)
    rank, groups = int(random.integers(1, 4)), int(random.choice([1, 1, 2, 4]))
    strides = random.integers(1, 5 if seed % 4 else 8, rank)
    sizes, dilations = random.integers(1, 6, rank), random.integers(1, 4, rank)
    if seed % 3 == 1:  # ONNX Runtime's result is too short where SAME would have to add zeros
        sizes = np.maximum(sizes, strides)
    x = floats(2, 4, *random.integers(4, 7, rank))
    padding = [
        {"pads": random.integers(0, 2, 2 * rank).tolist()},
        {"auto_pad": str(random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]))},
        {"output_shape": ((np.array(x.shape[2:]) - 1) * strides + (sizes - 1) * dilations - 2).tolist()},
    ][seed % 3]
    assert_agrees(
        "ConvTranspose",
        [x, floats(4, 3, *sizes), floats(3 * groups)],
        group=groups,
        strides=strides.tolist(),
        dilations=dilations.tolist(),
        output_padding=random.integers(0, strides).tolist(),
        **padding,
    )


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align", [0, 1])
def test_grid_sample(mode, padding, align):
    options = {"mode": mode, "padding_mode": padding, "align_corners": align}
    assert_agrees("GridSample", [floats(2, 3, 5, 4), 2 * floats(2, 6, 7, 2)], **options)
    if mode != "cubic":
        assert_agrees("GridSample", [floats(2, 3, 5, 4, 3), 2 * floats(2, 3, 4, 2, 3)], **options)


def test_deform_conv():
    inputs = [floats(2, 4, 7, 6), floats(6, 2, 3, 2), floats(2, 24, 4, 5), floats(6), floats(2, 12, 4, 5)]
    assert_agrees(
        "DeformConv", inputs, group=2, offset_group=2, strides=[2, 1], pads=[1, 1, 1, 0], dilations=[1, 2]
    )


@pytest.mark.parametrize("length", [1, 7, 64, 67, 134, 400, 4096, 4099, 30030])
def test_fourier_transforms_of_any_length(length):
    x = floats(2, length, 2)
    signal = x[..., 0] + 1j * x[..., 1]
    for inputs, options, wanted in [
        ([x], {}, np.fft.fft(signal)),
        ([x], {"inverse": 1}, np.fft.ifft(signal)),
        ([x[..., :1], np.int64(length + 3)], {"onesided": 1}, np.fft.rfft(signal.real, length + 3)),
        ([x, np.int64(length)], {"inverse": 1, "onesided": 1}, np.fft.irfft(signal, length)),
    ]:
        [got] = on_fusel(*one_node("DFT", inputs, **options))
        got = got @ [1, 1j][: got.shape[-1]]
        assert_allclose(got, wanted, atol=2e-6 * np.abs(wanted).max())


def test_stft():
    assert_agrees("STFT", [floats(2, 2000, 1), np.int64(160), floats(400)], tolerance=2e-3)


def test_grouped_matmul_of_many_rows():
    x, weights, choices = floats(40, 5), floats(4, 5, 3), RANDOM.integers(0, 4, (40, 2))
    [got] = on_fusel(*one_node("GroupedMatMul", [x, weights, choices], opset=29))
    assert_allclose(got, np.einsum("mk,mskn->msn", x, weights[choices]), atol=1e-5)


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("variant", ["plain", "ragged", "clipped", "activations", "other form"])
def test_recurrent_layers(op, gates, direction, variant):
    ways, states = 1 + (direction == "bidirectional"), 1 + (op == "LSTM")
    inputs = [floats(5, 3, 2), floats(ways, gates * 4, 2), floats(ways, gates * 4, 4)]
    options = {"hidden_size": 4, "direction": direction, "outputs": 1 + states}
    if variant != "plain":
        inputs += [floats(ways, gates * 8), np.int32([5, 2, 0]) if variant == "ragged" else None]
        inputs += [floats(ways, 3, 4) for _ in range(states)] + [floats(ways, 12)] * (op == "LSTM")
    if variant == "clipped":
        options["clip"] = 0.7
    if variant == "activations":
        count = {"RNN": 1, "GRU": 2, "LSTM": 3}[op]
        names = ["HardSigmoid", "Softsign", "Tanh"][:count] + ["ScaledTanh", "Tanh", "Softsign"][:count]
        options |= {"activations": names[: count * ways], "activation_alpha": [0.3, 0.9][:ways]}
        options["activation_beta"] = [0.4, 0.8][:ways]
    if variant == "other form":
        options |= {"RNN": {}, "GRU": {"linear_before_reset": 1}, "LSTM": {"input_forget": 1}}[op]
    assert_agrees(op, inputs, **options)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("opset", [10, 16])
def test_roi_align(mode, ratio, opset):
    corners = RANDOM.uniform(-4, 20, (6, 2, 2)).astype("f4")
    boxes = np.sort(corners, 1).reshape(6, 4)
    inputs = [floats(2, 3, 8, 9), boxes, RANDOM.integers(0, 2, 6)]
    mapping = {"coordinate_transformation_mode": "half_pixel" if opset == 16 else None}
    options = {
        "output_height": 2,
        "output_width": 3,
        "spatial_scale": 0.5,
        "sampling_ratio": ratio,
        **mapping,
    }
    if opset == 10:  # ONNX Runtime applies the later default here too
        wanted = on_onnxruntime(
            *one_node(
                "RoiAlign",
                inputs,
                16,
                mode=mode,
                **{**options, "coordinate_transformation_mode": "output_half_pixel"},
            )
        )
        assert_allclose(on_fusel(*one_node("RoiAlign", inputs, 10, mode=mode, **options)), wanted, atol=1e-4)
    else:
        assert_agrees("RoiAlign", inputs, opset=16, mode=mode, **options)


def test_max_roi_pool():
    boxes = np.float32([[0, 1, 2, 11, 13], [1, -3, 0, 4, 30], [1, 40, 40, 50, 50]])
    assert_agrees("MaxRoiPool", [floats(2, 3, 8, 9), boxes], opset=21, pooled_shape=[2, 3], spatial_scale=0.5)


def test_det():
    assert_agrees("Det", [floats(2, 3, 6, 6)])


@pytest.mark.parametrize(("radix", "size"), [(2, 1), (8, 1), (3, 5), (3, 39), (5, 3), (256, 7), (16, 3)])
@pytest.mark.parametrize("word", [onnx.TensorProto.UINT8, onnx.TensorProto.UINT32])
def test_packing(radix, size, word):
    codes = RANDOM.integers(0, radix, (83, 2), np.uint8)
    options = {"opset": 29, "axis": 0, "radix": radix, "group_size": size}
    model, feeds = one_node("Pack", [codes], output_type=word, **options)
    [words] = on_fusel(model, feeds)
    assert_array_equal(words, ReferenceEvaluator(model).run(None, feeds)[0], strict=True)
    assert_array_equal(on_fusel(*one_node("Unpack", [words, np.int64(83)], **options))[0], codes, strict=True)


def test_withdrawn_operators():
    x = floats(2, 3, 5, 6)
    for op in ["Affine", "ParametricSoftplus", "ScaledTanh"]:
        assert_agrees(op, [x], opset=8, alpha=0.5, beta=3.0)
    assert_agrees("Scale", [x], opset=8, scale=0.5)
    assert_agrees("ImageScaler", [x], opset=8, scale=0.5, bias=[1.0, 2.0, 3.0])
    assert_agrees("Crop", [x], opset=8, border=[1, 2, 3, 0])
    assert_agrees("Crop", [x], opset=8, border=[1, 2, 0, 0], scale=[2, 3])
    assert_agrees("DynamicSlice", [x, np.int64([1]), np.int64([-1]), np.int64([3])], opset=9)


@pytest.mark.parametrize("places", [(5,), (4, 3), (1, 1), (2, 3, 2)])
@pytest.mark.parametrize("groups", [1, 2, 3, 4, 6])
def test_norms_of_groups_after_a_convolution(places, groups):
    """Four groups split the six channels, which only the reshaped form allows."""
    weights = {"w": floats(6, 2, *[1] * len(places)), "b": floats(6) + 30}
    weights |= {"s": floats(groups), "t": floats(groups), "rows": np.int64([2, groups, -1])}
    node = onnx.helper.make_node
    forms = []
    if 6 * np.prod(places) % groups == 0:
        reshape = node("Reshape", ["c", "rows"], ["r"])
        forms.append((21, [reshape, node("InstanceNormalization", ["r", "s", "t"], ["y"])]))
    if groups == 6:
        forms.append((21, [node("InstanceNormalization", ["c", "s", "t"], ["y"])]))
    if 6 % groups == 0:
        forms.append((18, [node("GroupNormalization", ["c", "s", "t"], ["y"], num_groups=groups)]))
        forms.append((21, [node("GroupNormalization", ["c", "b", "b"], ["y"], num_groups=groups)]))
    feeds = {"x": floats(2, 2, *places)}
    for opset, nodes in forms:
        graph = onnx.helper.make_graph(
            [node("Conv", ["x", "w", "b"], ["c"]), *nodes],
            "norm",
            [onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, feeds["x"].shape)],
            [onnx.helper.make_empty_tensor_value_info(name) for name in "cy"],
            [onnx.numpy_helper.from_array(value, name) for name, value in weights.items()],
        )
        imports = [onnx.helper.make_opsetid("", opset)]
        model = onnx.helper.make_model(graph, opset_imports=imports, ir_version=10)
        image, got = on_fusel(model.SerializeToString(), feeds)
        rows = np.float64(image).reshape(2, groups, -1)
        rows = (rows - rows.mean(2, keepdims=True)) / np.sqrt(rows.var(2, keepdims=True) + 1e-5)
        scale, bias = (weights[name][:, None] for name in nodes[-1].input[1:])
        wanted = rows.reshape(2, len(scale), -1) * scale + bias
        assert_allclose(got.reshape(wanted.shape), wanted, atol=1e-4 * np.abs(wanted).max())
