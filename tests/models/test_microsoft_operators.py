"""The com.microsoft operators beside ONNX Runtime, which defines them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from peer import RANDOM, assert_agrees, floats, on_fusel, on_onnxruntime, one_node


def agrees(op, *inputs, **options):
    assert_agrees(f"com.microsoft.{op}", inputs, **options)


def test_activations():
    x, bias = floats(2, 3, 8), floats(8)
    agrees("Gelu", x)
    agrees("BiasGelu", x, bias)
    agrees("FastGelu", x)
    agrees("FastGelu", x, bias)
    agrees("QuickGelu", x)
    agrees("QuickGelu", x, alpha=1.0)


def test_fused_products():
    agrees("FusedMatMul", floats(2, 4, 3), floats(5, 4), transA=1, transB=1, alpha=0.5)
    agrees("FusedMatMul", floats(4, 2, 6, 3), floats(5, 2, 6, 3), transBatchA=1, transBatchB=1, transB=1)
    agrees("FusedGemm", floats(3, 4), floats(4, 5), floats(5), activation="LeakyRelu", activation_alpha=0.3)
    x, weights, bias = floats(1, 4, 5, 5), floats(6, 4, 3, 3), floats(6)
    agrees("FusedConv", x, weights, bias, floats(1, 6, 3, 3), activation="Relu")
    agrees("FusedConv", x, weights, activation="Clip", activation_params=[-1.0, 2.0])
    agrees("FusedConv", x, weights, bias, activation="HardSigmoid", activation_params=[0.1, 0.4])


def test_norms():
    x, skip, scale, shift, bias = floats(2, 3, 8), floats(2, 3, 8), floats(8), floats(8), floats(8)
    assert_agrees("SimplifiedLayerNormalization", [x, scale], epsilon=0.1, outputs=2)
    for op, inputs in [
        ("SkipLayerNormalization", [x, skip[:1], scale, shift, bias]),
        ("SkipSimplifiedLayerNormalization", [x, skip, scale, bias]),
    ]:
        case = one_node(f"com.microsoft.{op}", inputs, outputs=4, epsilon=0.1)
        assert_allclose(on_fusel(*case)[::3], on_onnxruntime(*case)[::3], atol=1e-5)


def test_embedding_and_its_norm():
    words, segments = RANDOM.integers(0, 9, (2, 4), np.int32), RANDOM.integers(0, 2, (2, 4), np.int32)
    tables, norm = [floats(9, 8), floats(9, 8)], [floats(8), floats(8)]
    mask = np.int32([[1, 1, 1, 0], [1, 1, 0, 0]])
    agrees("EmbedLayerNormalization", words, segments, *tables, floats(2, 8), *norm, mask, outputs=3)
    agrees("EmbedLayerNormalization", words, None, *tables, None, *norm, None, words[:1], outputs=2)


MASKS = [None, np.int32([5, 3]), np.int32([[1, 1, 0, 1, 1], [1, 0, 1, 1, 0]]), np.int32(floats(2, 3, 5) > -1)]


@pytest.mark.parametrize("mask", [*MASKS, np.int32([5, 4, 0, 1])])
@pytest.mark.parametrize("causal", [0, 1])
def test_attention(mask, causal):
    options = {"num_heads": 2, "unidirectional": causal}
    projection = [floats(6, 24), floats(24)]
    agrees("Attention", floats(2, 3, 6), *projection, mask, floats(2, 2, 2, 2, 4), outputs=2, **options)
    if mask is None or mask.ndim < 3:
        inputs = [floats(2, 5, 6), *projection, mask, None, floats(1, 2, 5, 5)]
        agrees("Attention", *inputs, qkv_hidden_sizes=[6, 6, 12], scale=0.3, **options)


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("causal", [0, 1])
def test_multi_head_attention(mask, causal):
    query, key, value, bias = floats(2, 3, 8), floats(2, 3, 8), floats(2, 3, 8), floats(24)
    past = [floats(2, 2, 2, 4), floats(2, 2, 2, 4)]
    inputs = [query, key, value, bias, mask, floats(2, 1, 3, 5), *past]
    agrees("MultiHeadAttention", *inputs, num_heads=2, unidirectional=causal, outputs=3)
    if not causal:
        agrees("MultiHeadAttention", query, floats(2, 5, 8), floats(2, 5, 12), floats(28), mask, num_heads=2)
        agrees("MultiHeadAttention", query, floats(2, 2, 5, 4), floats(2, 2, 5, 4), bias, mask, num_heads=2)


def test_packed_heads_give_what_separate_ones_give():
    packed = floats(2, 3, 2, 3, 4)
    query, key, value = (packed[:, :, :, part].reshape(2, 3, 8) for part in range(3))
    op = "com.microsoft.MultiHeadAttention"
    wanted = on_onnxruntime(*one_node(op, [query, key, value], num_heads=2))
    for inputs in [[packed], [query, packed[:, :, :, 1:]]]:
        assert_allclose(on_fusel(*one_node(op, inputs, num_heads=2)), wanted, atol=1e-5)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    tables, positions = [floats(9, 4), floats(9, 4)], RANDOM.integers(0, 9, (2, 3))
    agrees("RotaryEmbedding", floats(2, 3, 16), np.int64([2]), *tables, interleaved=interleaved)
    agrees("RotaryEmbedding", floats(2, 2, 3, 8), positions, *tables, interleaved=interleaved)
    options = {"num_heads": 2, "rotary_embedding_dim": 8, "interleaved": interleaved}
    agrees("RotaryEmbedding", floats(2, 3, 24), positions, *tables, **options)


@pytest.mark.parametrize(
    ("tokens", "held", "lengths"),
    [
        (4, 0, [4, 4]),
        (4, 0, [4, 2]),
        (1, 5, [6, 6]),
        (1, 5, [6, 3]),
        (3, 5, [8]),
        (1, 9, [6, 3]),
        (4, 9, [4, 4]),
    ],
)
@pytest.mark.parametrize(
    "variant", ["plain", "packed", "rotary", "positions", "window", "sinks", "smooth", "bias"]
)
def test_group_query_attention(tokens, held, lengths, variant):
    batch, longest = len(lengths), max(lengths)
    parts = [floats(batch, tokens, 64), floats(batch, tokens, 32), floats(batch, tokens, 32)]
    past = [floats(batch, 2, held, 16), floats(batch, 2, held, 16)]
    for sample, length in enumerate(lengths):
        past[0][sample, :, length:] = past[1][sample, :, length:] = np.nan
    tables = [floats(12, 8), floats(12, 8)]
    more, options = {
        "plain": ([], {"scale": 0.2, "softcap": 2.0}),
        "packed": ([], {}),
        "rotary": (tables, {"do_rotary": 1, "rotary_interleaved": 1}),
        "positions": ([*tables, RANDOM.integers(0, 7, (batch, tokens))], {"do_rotary": 1}),
        "window": ([], {"local_window_size": 2}),
        "sinks": ([None] * 4 + [floats(4)], {}),
        "smooth": ([], {"smooth_softmax": 1}),
        "bias": ([None] * 3 + [floats(batch, 1, tokens, longest)], {}),
    }[variant]
    if variant == "packed":
        parts = [np.concatenate(parts, -1), None, None]
    inputs = [*parts, *past, np.int32(lengths) - 1, np.int32(longest), *more]
    case = one_node(
        "com.microsoft.GroupQueryAttention", inputs, outputs=3, num_heads=4, kv_num_heads=2, **options
    )
    for got, wanted in zip(on_fusel(*case), on_onnxruntime(*case), strict=True):
        assert got.shape == wanted.shape
        for sample, length in enumerate(lengths):  # what lies past a sample's length is not defined
            assert_allclose(got[sample, ..., :length, :], wanted[sample, ..., :length, :], atol=1e-4)


def test_forerunners_of_standard_operators():
    agrees("GatherND", floats(3, 4), np.int32([[2], [0]]))
    agrees("GridSample", floats(1, 2, 3, 4), floats(1, 3, 3, 2), mode="bilinear")
    agrees("Trilu", floats(3, 4), np.int64(1), upper=0)
