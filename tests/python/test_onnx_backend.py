"""The `onnx.backend` interface. `make test-models` puts ONNX's own tests through it."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import fusel
from fusel import onnx_backend

MODEL = onnx.parser.parse_model("""
<ir_version: 10, opset_import: ["": 18]>
main (float[N] a, float[N] b) => (float[N] difference, float[N] total) {
  difference = Sub(a, b)
  total = Add(a, b)
}""")
A, B = np.float32([5, 7]), np.float32([1, 2])


def test_inputs_and_outputs_go_by_place_or_by_name():
    prepared = onnx_backend.prepare(MODEL, threads=1)
    assert_array_equal(prepared.run([A, B]), [[4, 5], [6, 9]])
    assert_array_equal(prepared.run({"b": A, "a": B})["difference"], [-4, -5])
    with pytest.raises(fusel.InvalidError, match="1 inputs"):
        prepared.run(A)


def test_one_node():
    node = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert_array_equal(onnx_backend.run_node(node, [A, np.float32(6)], opset_version=13).y, [5, 6])


def test_devices():
    assert onnx_backend.supports_device("CPU")
    assert not onnx_backend.supports_device("TPU")
