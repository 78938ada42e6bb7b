"""InferenceSession. Most tests run on ONNX Runtime too, which shows that they ask for its behaviour."""

import importlib
import json
import pickle
import queue
import subprocess
import sys
import threading

import numpy as np
import onnx
import onnxruntime
import pytest
from graphs import squares
from numpy.testing import assert_array_equal

import fusel


def onnx_model(text, opset=18):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "other": 1]> {text}')


MODEL = onnx_model("""
    shifted (float[batch, 3] x, float[3] shift, int64[?] ids) => (float[batch, width] y, int64[?] twice)
    <float[3] shift = {1, 2, 3}> { inner = Add(x, shift)  y = Neg(inner)  twice = Add(ids, ids) }""")
CONTAINERS = onnx_model("""
    containers (seq(float[n]) rows, optional(double[2]) maybe, string[n, 1] words, bool flag)
    => (seq(float[n]) same, bool given, string[n, 1] echo, float16 number) {
        same = Identity(rows)  given = OptionalHasElement(maybe)  echo = Identity(words)
        number = Cast<to = 10>(flag)
    }""")
DECODER = onnx_model("""
    decoder (float[2, old, 3] past, float[2, 1, 3] new) => (float[2, all, 3] present)
    { present = Concat<axis = 1>(past, new) }""")
X = np.arange(6, dtype=np.float32).reshape(2, 3)
Y = -(X + np.float32([1, 2, 3]))
FEEDS = {"x": X, "ids": np.array([4, 5])}


@pytest.fixture(params=["fusel.onnxruntime", "onnxruntime"])
def ort(request):
    onnxruntime.set_default_logger_severity(4)
    return importlib.import_module(request.param)


@pytest.fixture
def errors(ort):
    return importlib.import_module(f"{ort.__name__}.capi.onnxruntime_pybind11_state")


@pytest.fixture
def session(ort):
    return ort.InferenceSession(MODEL.SerializeToString(), providers=["CPUExecutionProvider"])


def assert_same(got, wanted):
    assert type(got) is list
    for array, values in zip(got, wanted, strict=True):
        assert_array_equal(array, values, strict=True)


def description(session):
    lists = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    meta = session.get_modelmeta()
    fields = [name for name in dir(onnxruntime.ModelMetadata) if not name.startswith("_")]
    return (
        [[(arg.name, arg.type, arg.shape) for arg in args] for args in lists],
        {name: getattr(meta, name) for name in fields},
        session.get_providers(),
        session.get_provider_options(),
    )


def annotated():
    model = onnx.ModelProto.FromString(MODEL.SerializeToString())
    model.producer_name, model.domain, model.doc_string, model.model_version = "maker", "org.x", "Süß", 7
    model.graph.doc_string = "a graph"
    onnx.helper.set_model_props(model, {"names": "{0: 'cat'}", "domain": "custom", "odd": "a\0b", "none": ""})
    return model


def undeclared():
    model = onnx_model("g (float[2, 3] x) => (y, z, z) { y = Neg(x)  z = Shape(x) }")
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return model


@pytest.mark.parametrize("model", [MODEL, CONTAINERS, annotated(), undeclared()])
def test_a_model_is_described_as_onnx_runtime_describes_it(model):
    source = model.SerializeToString()
    assert description(fusel.InferenceSession(source)) == description(onnxruntime.InferenceSession(source))


def test_outputs_come_in_the_order_asked_for(session):
    twice = np.array([8, 10])
    assert_same(session.run(None, FEEDS), [Y, twice])
    assert_same(session.run([], dict(reversed(FEEDS.items()))), [Y, twice])
    assert_same(session.run(output_names=["twice", "y", "twice"], input_feed=FEEDS), [twice, Y, twice])
    assert_same(session.run(["y"], {**FEEDS, "shift": X[0]}), [-(X + X[0])])
    assert_same(session.run(None, {"x": X.astype(int).tolist(), "ids": [4.0, 5.0]}), [Y, twice])
    assert_same(session.run(["y"], {**FEEDS, "x": np.asfortranarray(X)}), [Y])


def test_sequences_optionals_and_strings(ort):
    session = ort.InferenceSession(CONTAINERS.SerializeToString())
    feeds = {"rows": list(X), "words": np.array([["é"], [np.nan]], object), "flag": np.array(True)}
    same, given, echo, number = session.run(None, feeds)
    assert_same(same, X)
    assert (bool(given), echo.tolist(), echo.dtype, number.dtype) == (False, [["é"], ["nan"]], object, "f2")
    given, echo = session.run(["given", "echo"], {**feeds, "maybe": np.ones(2), "words": np.array([["a"]])})
    assert (bool(given), echo.tolist()) == (True, [["a"]])


@pytest.mark.parametrize(
    ("names", "changes", "blamed"),
    [
        (None, {"x": X.astype(np.float64)}, r"tensor\(double\)"),
        (None, {"ids": np.int32([1])}, r"tensor\(int32\)"),
        (None, {"x": X[0]}, "x"),
        (None, {"x": X.T}, "x"),
        (None, {"unknown": X}, "unknown"),
        (None, {"inner": X}, "inner"),
        (["inner"], {}, "inner"),
        (["x"], {}, "x"),
    ],
)
def test_a_wrong_run_is_an_invalid_argument(session, errors, names, changes, blamed):
    with pytest.raises(errors.InvalidArgument, match=blamed):
        session.run(names, FEEDS | changes)


def test_other_wrong_runs(session):
    with pytest.raises(ValueError, match="ids"):
        session.run(["y"], {"x": X})
    with pytest.raises(RuntimeError):
        session.run(None, {**FEEDS, "ids": 4})
    with pytest.raises(TypeError):
        session.run("y", FEEDS)


def test_wrong_models(ort, errors, tmp_path):
    with pytest.raises(errors.NoSuchFile, match=r"absent\.onnx"):
        ort.InferenceSession(tmp_path / "absent.onnx")
    for contents in (b"no model", squares()):
        with pytest.raises(errors.InvalidProtobuf):
            ort.InferenceSession(contents)
    with pytest.raises(TypeError):
        ort.InferenceSession(MODEL)
    with pytest.raises((errors.Fail, errors.NotImplemented), match="Mystery"):
        ort.InferenceSession(
            onnx_model("g (float x) => (float y) { y = other.Mystery(x) }").SerializeToString()
        )


def test_options(ort, tmp_path):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.enable_profiling = 1, True
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.profile_file_prefix = str(tmp_path / "times")
    options.add_free_dimension_override_by_name("batch", 2)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        providers = [("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"]
        session = ort.InferenceSession(MODEL.SerializeToString(), options, providers)
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert session.get_inputs()[0].shape == [2, 3]
    assert session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning") == "0"
    session.run(None, FEEDS)
    path = session.end_profiling()
    assert [str(file) for file in tmp_path.glob("times_*.json")] == [path]
    with open(path) as file:
        assert any(event["cat"] == "Node" and event["dur"] >= 0 for event in json.load(file))


def test_the_options_have_all_of_onnx_runtimes_fields():
    for theirs, ours in (
        (onnxruntime.SessionOptions(), fusel.SessionOptions()),
        (onnxruntime.RunOptions(), fusel.RunOptions()),
    ):
        for name in dir(theirs):
            if not name.startswith("_") and not callable(value := getattr(theirs, name)):
                assert getattr(ours, name) == getattr(value, "value", value), name


def test_threads_reach_the_model(tmp_path):
    onnx.save(onnx_model("g (float[n] x) => (float[n] y) { y = Exp(x) }"), tmp_path / "exp.onnx")
    program = """if True:
        import fusel, numpy, os
        options = fusel.SessionOptions()
        options.intra_op_num_threads = 5
        before = len(os.listdir("/proc/self/task"))
        fusel.InferenceSession("exp.onnx", options).run(None, {"x": numpy.zeros(1 << 22, "f")})
        assert len(os.listdir("/proc/self/task")) == before + 4
    """
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_terminate_stops_a_run(ort, errors):
    endless = onnx_model("""g (int64 rounds, float x) => (float y) {
        y = Loop(rounds, "", x) <body = b (int64 i, bool on, float v) => (bool still, float w)
            { still = Identity(on)  w = Sin(v) }>
    }""")
    session, options = ort.InferenceSession(endless.SerializeToString()), ort.RunOptions()
    threading.Timer(0.02, setattr, (options, "terminate", True)).start()
    for rounds in (1 << 60, 1):
        with pytest.raises(errors.Fail, match="terminate"):
            session.run(None, {"rounds": np.array(rounds), "x": np.ones((), np.float32)}, options)
    options.terminate = False
    assert session.run(None, {"rounds": np.array(0), "x": np.ones((), np.float32)}, options) == [1]


def test_run_async(ort):
    options, reports = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(MODEL.SerializeToString(), options)
    session.run_async(["y"], FEEDS, lambda *report: reports.put(report), "mine")
    results, user_data, error = reports.get(timeout=60)
    assert_same(results, [Y])
    assert (user_data, error) == ("mine", "")


def test_binding_reads_and_writes_the_callers_memory(ort, session):
    x, y = X.copy(), np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_cpu_input("ids", FEEDS["ids"])
    with pytest.raises(RuntimeError, match="output"):
        session.run_with_iobinding(binding)
    binding.bind_output("twice")
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    copies = binding.copy_outputs_to_cpu()
    x += 1
    session.run_with_iobinding(binding)
    assert_same([*copies, y], [np.array([8, 10]), Y, Y - 1])
    value = binding.get_outputs()[1]
    assert (value.shape(), value.data_type(), value.element_type()) == ([2, 3], "tensor(float)", 1)
    assert (value.data_ptr(), value.device_name()) == (y.ctypes.data, "cpu")

    given = ort.OrtValue.ortvalue_from_numpy(x)
    result = ort.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32)
    binding.clear_binding_outputs()
    binding.bind_ortvalue_input("x", given)
    binding.bind_ortvalue_output("y", result)
    given.update_inplace(X)
    session.run_with_iobinding(binding)
    assert_same([result.numpy(), x], [Y, X])
    assert_same(session.run(["y"], {**FEEDS, "x": given}), [Y])

    with pytest.raises(RuntimeError, match="unknown"):
        binding.bind_cpu_input("unknown", X)
    binding.bind_cpu_input("x", X.astype(np.float64))
    with pytest.raises(RuntimeError, match="double"):
        session.run_with_iobinding(binding)


def step_by_run(session, past, new):
    feeds = {"past": past.numpy(), "new": new}
    return fusel.OrtValue(session.run(None, feeds if new[0, 0, 0] % 2 else dict(reversed(feeds.items())))[0])


def step_by_values(session, past, new):
    return session.run_with_ort_values(None, {"past": past, "new": fusel.OrtValue.ortvalue_from_numpy(new)})[
        0
    ]


def step_by_binding(session, past, new):
    binding = session.io_binding()
    binding.bind_ortvalue_input("past", past)
    binding.bind_cpu_input("new", new)
    binding.bind_output("present")
    session.run_with_iobinding(binding)
    return binding.get_outputs()[0]


@pytest.mark.parametrize("step", [step_by_run, step_by_values, step_by_binding])
def test_a_cache_grows_in_place(step):
    session = fusel.InferenceSession(DECODER.SerializeToString())
    past, moves = fusel.OrtValue.ortvalue_from_numpy(np.zeros((2, 0, 3), np.float32)), 0
    for token in range(200):
        present = step(session, past, np.full((2, 1, 3), token, np.float32))
        moves += not np.shares_memory(present.numpy(), past.numpy())
        past = present
    assert moves <= 6
    binding = session.io_binding()  # an address promises memory without gaps
    binding.bind_input("past", "cpu", 0, np.float32, past.shape(), past.data_ptr())
    binding.bind_cpu_input("new", np.full((2, 1, 3), 200, np.float32))
    binding.bind_output("present")
    session.run_with_iobinding(binding)
    assert_array_equal(
        binding.copy_outputs_to_cpu()[0], np.broadcast_to(np.arange(201)[:, None], (2, 201, 3))
    )


def test_updating_a_grown_value_changes_no_other():
    text = """grow (float[old] past, float[1] new) => (float[all] present)
    { present = Concat<axis = 0>(past, new) }"""
    session = fusel.InferenceSession(onnx_model(text).SerializeToString())
    values = [fusel.OrtValue.ortvalue_from_numpy(np.zeros(1, np.float32))]
    for _ in range(4):
        values.append(step_by_values(session, values[-1], np.zeros(1, np.float32)))
    values[-1].update_inplace(np.ones(5, np.float32))
    assert [value.numpy().sum() for value in values] == [0, 0, 0, 0, 5]


def test_what_fusel_cannot_honour_is_not_dropped():
    options = fusel.SessionOptions()
    with pytest.raises(fusel.UnsupportedError):
        options.add_initializer("shift", fusel.OrtValue.ortvalue_from_numpy(X[0]))
    with pytest.raises(fusel.UnsupportedError):
        fusel.OrtValue.ortvalue_from_numpy(X, "cuda")
    options.optimized_model_filepath = "optimised.onnx"
    with pytest.warns(UserWarning, match="optimised.onnx"):
        session = fusel.InferenceSession(MODEL.SerializeToString(), options)
    with pytest.raises(fusel.InvalidError, match="cannot hold"):
        session.run(None, {**FEEDS, "ids": [1.5]})
    with pytest.raises(ValueError, match="the engines are"):
        fusel.InferenceSession(MODEL.SerializeToString(), engine="steam")
    with pytest.raises(TypeError, match="its options are engine, threads"):
        fusel.InferenceSession(MODEL.SerializeToString(), thread=1)


def test_a_session_can_be_pickled():
    session = fusel.InferenceSession(annotated().SerializeToString())
    copy = pickle.loads(pickle.dumps(session))
    assert description(copy) == description(session)
    assert_same(copy.run(["y"], FEEDS), [Y])


@pytest.mark.parametrize("before", ["", "import onnxruntime"])
def test_install_takes_the_names(before):
    program = f"""if True:
        {before}
        import fusel.onnxruntime
        fusel.onnxruntime.install()
        import onnxruntime
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
        assert onnxruntime.InferenceSession is fusel.InferenceSession
        assert issubclass(InvalidArgument, fusel.Error)
        assert hasattr(onnxruntime, "SparseTensor") == {bool(before)}
    """
    subprocess.run([sys.executable, "-c", program], check=True)
