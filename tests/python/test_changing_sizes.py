"""Encoders and rankers are cut so that a new size plans little, and gives the same bits whenever it comes."""

import numpy as np
import pytest
from graphs import graph, node, placeholder
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator
from test_growing_loops import WEIGHTS, numbers, parsed, plans_made

import fusel


def encoder_layer(n):
    return f"""q{n} = MatMul(h{n}, w{n}) k{n} = Transpose <perm = [0, 2, 1]> (q{n}) s{n} = MatMul(q{n}, k{n})
      p{n} = Softmax(s{n}) a{n} = MatMul(p{n}, q{n}) o{n} = MatMul(a{n}, w{n}) r{n} = Add(o{n}, h{n})
      h{n + 1} = Tanh(r{n})"""


def test_an_encoder_plans_the_attention_of_one_layer_for_each_shape():
    layers = " ".join(map(encoder_layer, range(3)))
    source = parsed(f"g (float[B,L,16] h0) => (float[] h3) <> {{ {layers} }}", **WEIGHTS)
    model, other = (fusel.load(source.SerializeToString()) for _ in range(2))
    shapes = [(batch, length) for batch in range(1, 7) for length in range(6, 19)]
    in_order = {shape: other.run({"h0": numbers(*shape, 16)})["h3"] for shape in shapes}
    for batch, length in np.random.default_rng(0).permutation(shapes):
        feeds = {"h0": numbers(batch, length, 16)}
        got = model.run(feeds)["h3"]
        assert_allclose(got, ReferenceEvaluator(source).run(None, feeds)[0], rtol=1e-3, atol=1e-4)
        assert_array_equal(got, in_order[batch, length])
    buckets = 32
    assert plans_made(model, feeds) <= len(shapes) + 4 * buckets
    assert "segment 6" in model.explain(feeds)
    assert "segment" not in model.explain({"h0": np.empty((70_000, 16, 16), np.float32)})


def test_a_ranker_plans_only_its_choice_for_each_count():
    source = parsed(
        """g (float[N,16] x) => (float[] best, int64[] which) <> {
      a = MatMul(x, w0) h = Tanh(a) b = MatMul(h, w1) scores = ReduceSum <keepdims = 0> (b, one)
      best, which = TopK(scores, five) }""",
        five=np.array([5]),
        **WEIGHTS,
    )
    model = fusel.load(source.SerializeToString())
    for count in range(129, 160):
        feeds = {"x": numbers(count, 16)}
        for got, wanted in zip(
            model.run(feeds).values(), ReferenceEvaluator(source).run(None, feeds), strict=True
        ):
            assert_allclose(got, wanted, rtol=1e-4)
    assert "live extent x (Placeholder): axis 0 has a capacity of 160" in model.explain(feeds)


def test_a_shared_plan_names_a_fault():
    open_rows = (placeholder(name, "INT32", [-1, -1, 4]) for name in "xe")
    model, x = fusel.load(graph(*open_rows, node("y", "Pow", "x", "e"))), np.full((5, 7, 4), 2, np.int32)
    assert (model.run({"x": x, "e": x})["y"] == 4).all()
    with pytest.raises(fusel.InvalidError, match=r"'y' \(Pow\).*exponent is negative"):
        model.run({"x": x, "e": -x})
