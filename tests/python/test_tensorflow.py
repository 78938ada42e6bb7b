"""TensorFlow's own objects as models. These are skipped where it is not installed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fusel

tf = pytest.importorskip("tensorflow")
X = np.linspace(-1, 1, 6, dtype=np.float32).reshape(2, 3)


class Scale(tf.Module):
    def __init__(self):
        self.weight = tf.Variable([1.0, 2.0, 3.0])

    @tf.function(input_signature=[tf.TensorSpec([None, 3], name="x")])
    def __call__(self, x):
        return {"total": tf.reduce_sum(x * self.weight, -1), "scaled": x * self.weight}


def check(model):
    assert list(model.inputs) == ["x"]
    results = model.run({"x": X})
    assert results.keys() == {"total", "scaled"}
    assert_allclose(results["scaled"], X * [1, 2, 3], rtol=1e-6)
    assert_allclose(results["total"], X @ [1, 2, 3], rtol=1e-6)


def test_concrete_function():
    scale = Scale()
    check(fusel.load(scale.__call__.get_concrete_function()))
    with pytest.raises(TypeError, match="get_concrete_function"):
        fusel.load(scale.__call__)


def test_saved_model(tmp_path):
    tf.saved_model.save(Scale(), str(tmp_path))
    check(fusel.load(tmp_path))


def test_graph_def():
    function = tf.function(lambda x: tf.tanh(x)).get_concrete_function(tf.TensorSpec(None, name="x"))
    [y] = fusel.load(function.graph.as_graph_def()).run({"x": X}).values()
    assert_allclose(y, np.tanh(X), rtol=1e-6)
