"""The package, apart from the PyTorch backend."""

import array
import json
import signal
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from graphs import graph, node, placeholder, squares, typed
from numpy.testing import assert_array_equal

import fusel

X = np.arange(12, dtype=np.float32).reshape(3, 4)


class OnlyDLPack:
    def __init__(self, values):
        self.__dlpack__ = values.__dlpack__


class OnlyOldDLPack:
    def __init__(self, values):
        self.__dlpack__ = lambda: values.__dlpack__()


def test_loads_from_bytes_and_paths(tmp_path):
    path = tmp_path / "squares.pbtxt"
    path.write_bytes(squares())
    for source in (squares(), bytearray(squares()), path, str(path)):
        assert_array_equal(fusel.load(source).run({"x": X})["y"], X * X + X, strict=True)


def test_loads_an_onnx_object():
    onnx = pytest.importorskip("onnx")
    text = '<ir_version: 8, opset_import: ["": 17]> g (float[N] x) => (float[N] y) { y = Neg(x) }'
    model = fusel.load(onnx.parser.parse_model(text))
    assert model.run({"x": X[0]})["y"].tolist() == [0, -1, -2, -3]


def test_describes_its_ends():
    model = fusel.load(squares("INT32", [-1, 4]))
    assert model.inputs == {"x": fusel.TensorType("int32", (None, 4))}
    assert list(model.outputs) == ["y"]
    assert fusel.load(squares()).inputs["x"].shape is None


def test_feeds_and_fetches_any_tensor():
    model = fusel.load(squares())
    assert list(model.run({"x": X}, fetch="square")) == ["square"]
    assert list(model.run({"x": X}, fetch=["y", "square"])) == ["y", "square"]
    assert_array_equal(model.run({"x": X, "square": -X})["y"], 0 * X)


def test_results_outlive_the_model_and_later_runs():
    model = fusel.load(squares())
    first = model.run({"x": X})["y"]
    model.run({"x": X + 1})
    del model
    first += 1
    assert_array_equal(first, X * X + X + 1)


def test_many_feeds():
    names = [f"x{i}" for i in range(40)]
    model = fusel.load(graph(*map(placeholder, names), node("y", "AddN", *names)))
    assert_array_equal(model.run(dict.fromkeys(names, X))["y"], 40 * X)


UNALIGNED = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1)
LAYOUTS = {
    "transposed": X.T,
    "reversed": X[::-1, ::-2],
    "broadcast": np.broadcast_to(X[0], (5, 4)),
    "empty": X[:0],
    "rank 0": X[1, 2, ...],
    "unaligned": UNALIGNED,
    "big-endian": X.astype(">f4"),
    "float64": X.astype(np.float64),
    "float16": X.astype(np.float16),
}


@pytest.mark.parametrize("x", LAYOUTS.values(), ids=LAYOUTS)
def test_takes_any_array(x):
    expected = (x * x + x).astype(np.float32)
    assert_array_equal(fusel.load(squares()).run({"x": x})["y"], expected, strict=True)


@pytest.mark.parametrize(
    "x", [[1, 2], (1.0, 2.0), array.array("f", [1, 2]), OnlyDLPack(np.array([1.0, 2.0]))], ids=type
)
def test_takes_what_is_like_an_array(x):
    assert fusel.load(squares()).run({"x": x})["y"].tolist() == [2, 6]


@pytest.mark.parametrize("wrap", [np.asarray, memoryview, OnlyDLPack, OnlyOldDLPack])
def test_does_not_copy_a_strided_input(wrap):
    x = np.ones((1000, 1000), np.float32)[::2].T
    model = fusel.load(squares())
    tracemalloc.start()
    y = model.run({"x": wrap(x)})["y"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 10
    assert_array_equal(y, 2 * x)


def test_keeps_no_reference_to_an_input():
    model, x = fusel.load(squares(shape=[3, 4])), X.copy()
    before = sys.getrefcount(x)
    model.run({"x": x})
    model.run({"x": OnlyDLPack(x)})
    with pytest.raises(fusel.InvalidError):
        model.run({"x": x[1:]})
    assert sys.getrefcount(x) == before


def test_bfloat16():
    x = X.astype(pytest.importorskip("ml_dtypes").bfloat16)
    assert_array_equal(fusel.load(squares("BFLOAT16")).run({"x": x})["y"], x * x + x, strict=True)


def test_converts_integers_only_if_they_fit():
    model = fusel.load(squares("INT8"))
    assert_array_equal(model.run({"x": np.array([3], np.uint64)})["y"], np.int8([12]), strict=True)
    with pytest.raises(fusel.InvalidError, match="cannot hold 128"):
        model.run({"x": np.array([3, 128])})


@pytest.mark.parametrize("x", [np.array([1]), np.array([True]), np.array([1j]), "text", None], ids=repr)
def test_refuses_another_kind_of_number(x):
    with pytest.raises(fusel.InvalidError, match="'x'"):
        fusel.load(squares()).run({"x": x})


def test_each_kind_of_error_has_its_exception(tmp_path):
    with pytest.raises(fusel.InvalidError, match="absent"):
        fusel.load(tmp_path / "absent.pb")
    with pytest.raises(fusel.InvalidError, match="'x'"):
        fusel.load(squares()).run({})
    with pytest.raises(fusel.UnsupportedError, match="Unique"):
        fusel.load(graph(placeholder("x"), node("y", "Unique", "x"))).run({"x": X})
    with pytest.raises(ValueError, match="abacus"):
        fusel.load(squares(), engine="abacus")
    with pytest.raises(TypeError, match="int"):
        fusel.load(7)


def test_variables_last_between_runs():
    total = typed("total", "VariableV2", "FLOAT", [4])
    model = fusel.load(graph(total, placeholder("x"), node("add", "AssignAdd", "total", "x")))
    assert list(model.variables) == ["total"]
    model.variables["total"] = [1, 1, 1, 1]
    before = model.variables["total"]
    for row in X:
        assert model.run({"x": row}, targets="add") == {}
    assert model.variables["total"].tolist() == [13, 16, 19, 22]
    assert before.tolist() == [1, 1, 1, 1]
    with pytest.raises(KeyError):
        model.variables["x"]


def test_explains_from_data_or_from_shapes():
    model = fusel.load(squares())
    assert model.explain({"x": X}) == model.explain(shapes={"x": X.shape})
    assert len(json.loads(model.explain({"x": X}, format="json"))["kernels"]) == 1
    unfused = fusel.load(squares(), disable_passes="fuse")
    assert len(json.loads(unfused.explain({"x": X}, format="json"))["kernels"]) == 2


def test_many_threads_share_a_model():
    model = fusel.load(squares())

    def is_right(size):
        x = np.arange(size, dtype=np.float32) % 100
        return np.array_equal(model.run({"x": x})["y"], x * x + x)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, [1, 7, 300, 100_000] * 50))


# A sum over 10^12 elements. The second thread can only speak if the run has released the GIL.
ENDLESS = """
import signal, threading, numpy as np, fusel
from graphs import *
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
model = fusel.load(graph(placeholder("a"), placeholder("b"), placeholder("axes", "INT32"),
                         node("sum", "AddV2", "a", "b"), node("tanh", "Tanh", "sum"),
                         node("y", "Sum", "tanh", "axes")))
def run(size):
    x = np.ones(size, np.float32)
    return model.run({"a": x[:, None], "b": x, "axes": [0, 1]})["y"]
run(1), run(1)
threading.Timer(0.2, print, ["running"], {"flush": True}).start()
try:
    run(10**6)
except KeyboardInterrupt:
    print("interrupted", run(1) > 0)
"""


def test_ctrl_c_stops_a_run_that_has_released_the_gil():
    command = [sys.executable, "-c", ENDLESS]
    with subprocess.Popen(command, cwd=Path(__file__).parent, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "running\n"
            time.sleep(0.05)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=30)[0] == "interrupted True\n"
        finally:
            child.kill()
