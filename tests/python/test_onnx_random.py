"""ONNX's random operators: their distributions, and what a seed promises."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fusel

COUNT = 200_001


def load(body, inputs="", outputs="float[N] y", **options):
    text = f'<ir_version: 10, opset_import: ["": 22]> main ({inputs}) => ({outputs}) {{ {body} }}'
    return fusel.load(onnx.parser.parse_model(text), **options)


def test_a_seed_gives_the_same_draws_in_turn_on_any_number_of_threads():
    body = f"y = RandomNormal <shape = [{COUNT}], seed = 7.0> ()"
    one, many = (load(body, threads=threads) for threads in (1, 3))
    first, second = one.run()["y"], one.run()["y"]
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.02
    assert_array_equal(many.run()["y"], first)
    assert_array_equal(many.run()["y"], second)


def test_without_a_seed_no_two_draws_are_alike():
    body = (
        "a = RandomUniform <shape = [64]> () b = RandomUniform <shape = [64]> () y = Concat <axis = 0> (a, b)"
    )
    assert len({half.tobytes() for _ in range(2) for half in load(body).run()["y"].reshape(2, 64)}) == 4


def test_each_round_of_a_loop_draws_anew():
    body = """n = Constant <value = int64 {50}> ()
        y = Loop(n, "") <body = b (int64 i, bool c) => (bool d, float[1] r) {
            d = Identity(c) r = RandomUniform <shape = [1], seed = 1.0> () }>"""
    assert len(np.unique(load(body).run()["y"])) == 50


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_moments(dtype):
    kind = {"float16": "float16", "float32": "float", "float64": "double"}[dtype]
    body = """u = RandomUniformLike <low = 1.0, high = 4.0, seed = 1.0> (x)
        n = RandomNormalLike <mean = 1.0, scale = 2.0, seed = 2.0> (x)
        b = Bernoulli <seed = 3.0> (x)"""
    model = load(body, f"{kind}[N] x", f"{kind}[N] u, {kind}[N] n, {kind}[N] b")
    results = model.run({"x": np.full(COUNT, 0.25, dtype)}).values()
    assert {result.dtype.name for result in results} == {dtype}
    uniform, normal, coins = (result.astype("f8") for result in results)
    assert 1 <= uniform.min() < uniform.max() <= 4
    assert_allclose([uniform.mean(), uniform.var(), coins.mean()], [2.5, 0.75, 0.25], atol=0.01)
    assert_allclose([normal.mean(), normal.std(), np.mean(abs(normal - 1) < 2)], [1, 2, 0.6827], atol=0.02)


def test_multinomial():
    model = load(f"y = Multinomial <sample_size = {COUNT}, seed = 1.0> (x)", "float[1,4] x", "int32[1,N] y")
    classes = model.run({"x": np.float32([[np.log(3), -np.inf, 0, -np.inf]])})["y"]
    assert_allclose(np.bincount(classes[0]) / COUNT, [0.75, 0, 0.25], atol=0.01)


def test_dropout_in_training():
    model = load(
        "y, kept = Dropout <seed = 1> (x, ratio, training)",
        "float[N] x, float ratio, bool training",
        "float[N] y, bool[N] kept",
    )
    feeds = {"x": np.full(COUNT, 3, "f4"), "ratio": np.float32(0.25)}
    y, kept = model.run({**feeds, "training": True}).values()
    assert_allclose(kept.mean(), 0.75, atol=0.01)
    assert_allclose(y, 4 * kept)
    assert_array_equal(model.run({**feeds, "training": False})["y"], feeds["x"])
