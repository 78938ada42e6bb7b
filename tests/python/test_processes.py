"""A model goes to other processes, in a pickle or by fork."""

import copy
import multiprocessing
import os
import pickle
import resource
import shutil
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import graph, node, placeholder, squares, typed
from numpy.testing import assert_allclose, assert_array_equal

import fusel

WEIGHT = np.arange(300 * 400, dtype=np.float32).reshape(300, 400) % 7
X = np.ones((2, 300), np.float32)


def save_product(folder, weight=WEIGHT, **how):
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 18]>
        product (float[n, 300] x) => (float[n, 400] y) { y = MatMul(x, w) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    (folder / "weights").mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx", **how)
    return folder / "model.onnx"


def repickled(model):
    return pickle.loads(pickle.dumps(model))


def counter(**options):
    variable = typed("count", "VariableV2", "INT32", [])
    unset = typed("unset", "VariableV2", "FLOAT", [2])
    step = node("step", "AssignAdd", "count", "by")
    model = fusel.load(graph(variable, unset, placeholder("by", "INT32", []), step), **options)
    model.variables["count"] = 0
    return model


def count(model, by):
    return model.run({"by": by}, fetch="step")["step"]


@pytest.mark.parametrize("weights", ["copy", "map"])
@pytest.mark.parametrize("how", [{}, {"save_as_external_data": True, "location": "weights/all"}])
def test_a_pickle_needs_no_files(tmp_path, monkeypatch, weights, how):
    save_product(tmp_path / "folder", **how)
    monkeypatch.chdir(tmp_path)
    model = fusel.load("folder/model.onnx", weights=weights)
    assert_array_equal(model.run({"x": X})["y"], X @ WEIGHT)
    monkeypatch.chdir("/")
    shutil.rmtree(tmp_path / "folder")
    assert len(pickle.dumps(model)) < 1.1 * WEIGHT.nbytes
    assert_array_equal(repickled(repickled(model)).run({"x": X})["y"], X @ WEIGHT)


def test_a_pickle_never_takes_newer_weights(tmp_path):
    path = save_product(tmp_path)
    replaced = fusel.load(path)
    os.replace(save_product(tmp_path / "new", WEIGHT + 1), path)
    assert_array_equal(repickled(replaced).run({"x": X})["y"], X @ WEIGHT)
    os.utime(path, (0, 0))
    rewritten = fusel.load(path)
    save_product(tmp_path, WEIGHT + 2)
    with pytest.raises(fusel.InvalidError, match=r"model\.onnx has been rewritten"):
        pickle.dumps(rewritten)


def test_models_leave_most_descriptors_free(tmp_path):
    (tmp_path / "squares.pbtxt").write_bytes(squares())
    limits, in_use = resource.getrlimit(resource.RLIMIT_NOFILE), len(os.listdir("/proc/self/fd"))
    resource.setrlimit(resource.RLIMIT_NOFILE, (4 * in_use + 40, limits[1]))
    try:
        models = [fusel.load(tmp_path / "squares.pbtxt") for _ in range(4 * in_use + 50)]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert repickled(models[-1]).run({"x": [2]})["y"] == 6
    del models
    assert len(os.listdir("/proc/self/fd")) <= in_use


def test_a_model_from_a_pipe_runs_but_has_no_pickle():
    reader, writer = os.pipe()
    os.write(writer, squares())
    os.close(writer)
    model = fusel.load(f"/dev/fd/{reader}")
    os.close(reader)
    assert model.run({"x": [2]})["y"] == 6
    with pytest.raises(fusel.InvalidError, match="not a plain file"):
        pickle.dumps(model)


def test_a_pickle_has_the_options_and_its_own_variables():
    model = counter()
    count(model, 5)
    for other in (repickled(model), copy.deepcopy(model)):
        assert count(other, 1) == 6
        with pytest.raises(fusel.InvalidError, match="no value"):
            other.variables["unset"]
    assert model.variables["count"] == 5
    with pytest.raises(MemoryError):
        repickled(fusel.load(squares(), memory_limit=100)).run({"x": X})


def test_a_stored_pickle_loads():
    """The file holds the first form of a pickle. If the form changes, add a file, and keep this one."""
    model, session = pickle.loads(
        (Path(__file__).parent / "stored" / "counter_and_session.pickle").read_bytes()
    )
    assert count(model, 1) == 6
    assert session.get_session_options().intra_op_num_threads == 1
    assert_array_equal(session.run(None, {"x": np.float32([1, 2])})[0], [3, 8])


def test_a_pickle_does_not_drop_what_a_table_has_learnt():
    table = node("table", "MutableHashTableV2", key_dtype="type: DT_INT64", value_dtype="type: DT_INT64")
    model = fusel.load(
        graph(table, placeholder("x", "INT64"), node("learn", "LookupTableInsertV2", "table", "x", "x"))
    )
    with pytest.raises(fusel.UnsupportedError, match="SavedModel"):
        pickle.dumps(model)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("engine", ["vm", "native"])
def test_fork_while_another_thread_runs_and_plans(tmp_path, engine):
    """On native, the new ranks keep the compiler at work too."""
    product, stateful = fusel.load(save_product(tmp_path), engine=engine), counter(engine=engine)
    plain, done = fusel.load(squares(), engine=engine), threading.Event()

    def work(number):
        x = np.arange(2 * number + 4, dtype=np.float32).reshape(2, -1)
        assert_allclose(plain.run({"x": x.T if number % 2 else x})["y"].sum(), (x * x + x).sum(), 1e-5)
        rows = np.ones((number % 40 + 1, 300), np.float32)
        assert_array_equal(product.run({"x": rows})["y"][-1], WEIGHT.sum(0))
        assert count(stateful, 2) % 2 == 0

    def keep_working():
        for number in range(10**9):
            if done.is_set():
                break
            work(number % 1000)

    work(0)
    thread = threading.Thread(target=keep_working)
    thread.start()
    try:
        for number in range(4):
            child = multiprocessing.get_context("fork").Process(
                target=work, args=(2000 + number,), daemon=True
            )
            child.start()
            child.join(60)
            assert child.exitcode == 0
    finally:
        done.set()
        thread.join()
