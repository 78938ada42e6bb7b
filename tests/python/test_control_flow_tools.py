"""`explain` and `fusel compile` on calls that have segments."""

import ctypes
import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from test_control_flow import (
    COUNTED,
    GROWING,
    NESTED,
    X,
    assert_same,
    loaded,
    parsed,
    recurring,
    second_version,
)

import fusel

FUSEL = os.environ.get("FUSEL", Path(__file__).resolve().parents[2] / "build" / "fusel")


def test_explain_shows_segments_and_bodies():
    model = loaded(NESTED)
    report = json.loads(model.explain(shapes={"x": (6, 4), "n": ()}, format="json"))
    outline = [(entry["depth"], entry["kind"]) for entry in report["outline"]]
    assert outline[:5] == [(0, "loop"), (1, "loop"), (2, "segment"), (2, "branch"), (3, "case")]
    last_case = report["outline"][7]
    assert report["kernels"][last_case["first_kernel"]]["nodes"][-2:] == [
        "total/new/next/up",
        "total/new/next/grown",
    ]
    for form in ["text", "dot", "html"]:
        assert "    branch total/new/next (If)" in model.explain({"x": X, "n": 2}, format=form)


def test_what_follows_a_count_is_fused():
    report = json.loads(loaded(COUNTED).explain({"x": X, "n": 2}, fetch="y", format="json"))
    assert [entry["kind"] for entry in report["outline"]] == ["segment", "host operator", "segment"]
    assert {"picked", "y"} <= set(report["kernels"][-1]["nodes"])


def test_a_profile_lists_host_operators():
    assert re.search(r"% .*  at\n", loaded(COUNTED).profile({"x": X, "n": 2}))


def test_a_branch_on_a_flag_or_a_shape_is_one_plan():
    model = loaded("""g (bool flag, float[N,4] x) => (float[] z) <int64 many = {9}> {
      y = If(flag) <then_branch = t () => (float[] a) { a = Neg(x) }, else_branch = e ()
          => (float[] b) { b = Exp(x) }>
      size = Size(y)
      few = Less(size, many)
      z = If(few) <then_branch = t () => (float[] c) { c = Sin(y) }, else_branch = e ()
          => (float[] d) { d = Cos(y) }>
    }""")
    report = json.loads(model.explain({"flag": False, "x": X}, format="json"))
    assert "outline" not in report
    assert len(report["kernels"]) == 1
    assert_same(model.run({"flag": True, "x": X[:2]})["z"], np.sin(-X[:2]))


def compiled(source, folder, *options, **examples):
    (folder / "m").write_bytes(source)
    for name, value in examples.items():
        np.save(folder / f"{name}.npy", value)
        options += ("--input", f"{name}={folder / name}.npy")
    done = subprocess.run(
        [FUSEL, "compile", folder / "m", "--output-dir", folder, *options], capture_output=True, text=True
    )
    if done.returncode:
        raise fusel.UnsupportedError(done.stderr)
    subprocess.run(["cc", "-fsyntax-only", "-Wall", "-Wextra", "-Werror", folder / "model.c"], check=True)
    size = int(re.search(r"WORKSPACE_BYTES (\d+)", (folder / "model.h").read_text())[1])
    run = ctypes.CDLL(folder / "libmodel.so").model_run
    run.restype = ctypes.c_char_p
    workspace = np.full(size, 255, np.uint8)
    return lambda *arrays: run(*(ctypes.c_void_p(array.ctypes.data) for array in (*arrays, workspace)))


def test_loops_and_branches_compile(tmp_path):
    run = compiled(parsed(NESTED).SerializeToString(), tmp_path, "--shape", "x=6x4", n=np.array(5))
    total, rows, count = np.empty_like(X), np.empty((5, 1), np.float32), np.array(-1)
    for x, n in [(X, 5), (-X, 3), (X, 0)]:
        assert run(np.array(n), x, total, rows, count) is None
        assert_same([total, rows[:count]], list(loaded(NESTED).run({"x": x, "n": n}).values()))
    assert b"more rounds" in run(np.array(6), X, total, rows, count)


def test_a_loop_over_tensor_lists_compiles(tmp_path):
    source = second_version(recurring).as_graph_def().SerializeToString()
    run, y = compiled(source, tmp_path, "--shape", "x=6x4", "--fetch", "y"), np.empty_like(X)
    assert run(X, np.array(1, np.int32), y) is None
    assert_same(y, recurring(tf.constant(X), tf.constant(1)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [(GROWING, r"float32\[6,4\] at one time"), (COUNTED, "'at' .* on the host")],
    ids=["growing", "counted"],
)
def test_sizes_that_change_are_not_compiled(text, cause, tmp_path):
    with pytest.raises(fusel.UnsupportedError, match=cause):
        compiled(parsed(text).SerializeToString(), tmp_path, x=X, n=np.array(5))
