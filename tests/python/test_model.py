"""The package, apart from the PyTorch backend."""

import array
import ctypes.util
import gc
import json
import mmap
import os
import signal
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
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


@pytest.mark.parametrize(
    ("dtype", "x"),
    [("HALF", np.float32([np.inf, -65520])), ("HALF", [1, 70000]), ("HALF", 1e5), ("FLOAT", [np.nan, 1e39])],
)
def test_refuses_a_finite_number_that_the_float_type_cannot_hold(dtype, x):
    model = fusel.load(graph(placeholder("x", dtype), typed("v", "VariableV2", dtype, None)))
    with pytest.raises(fusel.InvalidError, match=r"'x' is float.., which cannot hold -?\d"):
        model.run({"x": x}, "x")
    with pytest.raises(fusel.InvalidError, match="cannot hold"):
        model.variables["v"] = x
    edges = [65504, -np.inf, np.nan]
    assert_array_equal(model.run({"x": edges}, "x")["x"], edges)


def test_reads_what_an_array_means_and_not_its_bytes():
    model = fusel.load(graph(placeholder("x", "BOOL"), node("y", "LogicalNot", "x")))
    assert model.run({"x": np.uint8([0, 1, 2, 255]).view(bool)})["y"].tobytes() == b"\1\0\0\0"
    with pytest.raises(fusel.InvalidError, match="masked"):
        fusel.load(squares()).run({"x": np.ma.masked_less(X, 1)})


@pytest.mark.parametrize("dtype", ["FLOAT", "DOUBLE"])
def test_reads_a_lazy_sign(dtype):
    x = pytest.importorskip("torch").tensor([1 + 2j, 3 + 4j], device="cpu").conj().imag
    model = fusel.load(graph(placeholder("x", dtype), typed("v", "VariableV2", dtype, None)))
    model.variables["v"] = x
    assert model.run({"x": x}, "x")["x"].tolist() == model.variables["v"].tolist() == [-2, -4]


def test_a_conversion_keeps_subnormals_that_the_host_flushes():
    torch = pytest.importorskip("torch")
    model = fusel.load(squares())
    torch.set_flush_denormal(True)
    try:
        y = model.run({"x": [2.0**-149]})["y"]
    finally:
        torch.set_flush_denormal(False)
    assert y.view(np.uint32).tolist() == [1]


def test_writes_into_given_arrays():
    model, y, x = fusel.load(squares()), np.zeros((4, 3), np.float32).T, X.copy()
    results = model.run({"x": X}, ["square", "y"], out={"y": y})
    assert results["y"] is y
    assert_array_equal(y, results["square"] + X)
    assert_array_equal(model.run({"x": x}, out={"y": x})["y"], y)
    for out, error, message in [
        ({"z": y}, ValueError, "'z'"),
        ({"y": y[1:]}, fusel.InvalidError, "cannot take"),
        ({"y": y.astype(float)}, fusel.InvalidError, "cannot take"),
        ({"y": np.broadcast_to(y, y.shape)}, ValueError, "read-only"),
        ({"y": [0]}, TypeError, "list"),
    ]:
        with pytest.raises(error, match=message):
            model.run({"x": X}, out=out)


def save_weights(path, weight, name="g", listed=False, **options):
    tensor = onnx.numpy_helper.from_array(weight, "y")
    if listed:
        tensor = onnx.helper.make_tensor("y", tensor.data_type, weight.shape, weight)
    y = onnx.helper.make_tensor_value_info("y", tensor.data_type, weight.shape)
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph([], name, [], [y], [tensor])), path, **options)


EXTERNAL = {"save_as_external_data": True, "location": "data", "size_threshold": 0}
# The length of a name decides whether the weights that follow it are aligned.
STORAGES = [{"name": "g" * length} for length in range(1, 5)] + [EXTERNAL, {"listed": True}]


def resident_bytes():
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


@pytest.mark.parametrize("storage", STORAGES, ids=str)
def test_owns_its_weights_and_holds_them_once(tmp_path, storage):
    path, weight = tmp_path / "m.onnx", np.arange(1 << 22, dtype=np.float32)
    save_weights(path, weight, **storage)
    models = []
    for source in [path] if storage is EXTERNAL else [path.read_bytes(), path]:
        before = resident_bytes()
        models.append(fusel.load(source))
        assert 0.8 < (resident_bytes() - before) / weight.nbytes < 1.5
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    for model in models:
        assert_array_equal(model.run()["y"], weight)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_weight_in_a_function_is_the_same_for_each_call_wherever_it_lies(dtype):
    weight = np.arange(1 << 17).astype(np.uint8).astype(dtype)
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18, "my": 1]>
        g () => (a, b) { a = my.F() b = my.F() }
        <domain: "my", opset_import: ["": 18]> F () => (w) { w = Constant<value = float {0}>() }""")
    model.functions[0].node[0].attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(weight))
    for shift in range(1, 9):
        model.producer_name = "p" * shift
        assert_array_equal(list(fusel.load(model).run().values()), [weight, weight])


@pytest.mark.parametrize("weights", ["copy", "map"])
def test_maps_weights_only_when_asked(tmp_path, weights):
    save_weights(tmp_path / "m.onnx", np.ones(1 << 17, np.float32), **EXTERNAL)
    model = fusel.load(tmp_path / "m.onnx", weights=weights)
    assert (str(tmp_path / "data") in Path("/proc/self/maps").read_text()) == (weights == "map")
    assert model.run()["y"].sum() == 1 << 17


def test_names_an_lfs_pointer_in_place_of_weights(tmp_path):
    save_weights(tmp_path / "m.onnx", X[0], **EXTERNAL)
    (tmp_path / "data").write_text("version https://git-lfs.github.com/spec/v1\nsize 16\n")
    with pytest.raises(fusel.InvalidError, match="'data' is a Git LFS pointer"):
        fusel.load(tmp_path / "m.onnx")


@pytest.mark.parametrize("x", [np.array([1]), np.array([True]), np.array([1j]), "text", None], ids=repr)
def test_refuses_another_kind_of_number(x):
    with pytest.raises(fusel.InvalidError, match="'x'"):
        fusel.load(squares()).run({"x": x})


def test_each_kind_of_error_has_its_exception(tmp_path):
    with pytest.raises(fusel.InvalidError, match="absent"):
        fusel.load(tmp_path / "absent.pb")
    with pytest.raises(fusel.InvalidError, match="'x'"):
        fusel.load(squares()).run({})
    with pytest.raises(fusel.UnsupportedError, match="Cholesky"):
        fusel.load(graph(placeholder("x"), node("y", "Cholesky", "x"))).run({"x": X})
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


# Brief runs, then a long one with inputs of the same size.
# The second thread can only speak if the run has released the GIL.
ENDLESS = """
import signal, threading, numpy as np, fusel
from graphs import *
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
model = fusel.load(graph(*(placeholder(name, "INT64") for name in ("start", "end", "step")),
                         node("all", "Range", "start", "end", "step"), node("squares", "Square", "all"),
                         node("y", "Max", "squares", "start")))
def run(size):
    return model.run({"start": 0, "end": size, "step": 1})["y"]
for _ in range(20):
    run(2)
signal.signal(signal.SIGINT, signal.default_int_handler)  # as asyncio.run does when it ends
threading.Timer(0.2, print, ["running"], {"flush": True}).start()
try:
    run(10**12)
except KeyboardInterrupt:
    print("interrupted", run(4))
"""


def test_ctrl_c_stops_a_run_that_has_released_the_gil():
    command = [sys.executable, "-c", ENDLESS]
    with subprocess.Popen(command, cwd=Path(__file__).parent, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "running\n"
            time.sleep(0.05)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=30)[0] == "interrupted 9\n"
        finally:
            child.kill()


BOUND = """
import ctypes, os, sys, numpy as np, fusel
from graphs import squares
ctypes.CDLL(sys.argv[1])
assert len(os.sched_getaffinity(0)) == 1
before = set(os.listdir("/proc/self/task"))
fusel.load(squares(), threads=2).run({"x": np.ones(1 << 22, np.float32)})
(helper,) = set(os.listdir("/proc/self/task")) - before
print(sorted(os.sched_getaffinity(int(helper))))
"""


def test_openmp_binds_only_its_own_threads():
    openmp, processors = ctypes.util.find_library("gomp"), sorted(os.sched_getaffinity(0))
    if not openmp or len(processors) < 2:
        pytest.skip("needs libgomp and two processors")
    command, environment = [sys.executable, "-c", BOUND, openmp], os.environ | {"OMP_PROC_BIND": "true"}
    printed = subprocess.check_output(command, cwd=Path(__file__).parent, env=environment, text=True)
    assert printed == f"{processors}\n"


def test_a_call_of_a_function_is_refused_for_an_attribute_that_the_function_lacks():
    def load(attributes):
        text = f"""<ir_version: 10, opset_import: ["": 18, "own": 1]>
        g (float[1] x) => (float[1] y) {{ y = own.leak<{attributes}>(x) }}
        <domain: "own", opset_import: ["": 18]>
        leak<slope, unused>(x) => (y) {{ y = LeakyRelu<alpha: float = @slope>(x) }}"""
        return fusel.load(onnx.parser.parse_model(text))

    assert load("slope = 0.5, unused = 1").run({"x": [-2.0]})["y"].tolist() == [-1]
    with pytest.raises(fusel.InvalidError, match="no attribute 'slop'"):
        load("slop = 0.5")
