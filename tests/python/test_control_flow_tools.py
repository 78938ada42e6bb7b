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
    return lambda *arguments: run(*(getattr(it, "ctypes", it) for it in (*arguments, workspace)))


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


def test_each_size_of_a_range_has_its_own_tensor_lists(tmp_path):
    def fill(x, n):
        def step(i, total, up, down):
            return i + 1, total + x[0], up.write(i, total), down.write(i, -total)

        count = 16 - tf.shape(x)[0]
        lists = [tf.TensorArray(tf.float32, count, element_shape=[4]) for _ in range(2)]
        _, _, up, down = tf.while_loop(lambda i, *_: i < count, step, (0, x[0], *lists))
        return up.stack() - down.stack()

    source = second_version(fill).as_graph_def().SerializeToString()
    run = compiled(source, tmp_path, "--shape", "x=1..6x4", "--fetch", "y")
    for rows in (1, 5, 6):
        y = np.empty((16 - rows, 4), np.float32)
        assert run(X, y, ctypes.c_int64(rows)) is None
        assert_same(y, fill(tf.constant(X[:rows]), 0))


def test_a_list_that_a_branch_shares_is_not_compiled(tmp_path):
    def share(x, n):
        old = tf.TensorArray(tf.float32, 2, element_shape=[4]).write(0, x[0]).write(1, x[1])
        new = tf.cond(n > 0, lambda: old, lambda: old).write(0, x[2]).stack()
        return new + old.read(tf.cast(new[1, 0] * 0, tf.int32))

    source = second_version(share).as_graph_def().SerializeToString()
    with pytest.raises(fusel.UnsupportedError, match="needed elsewhere"):
        compiled(source, tmp_path, "--shape", "x=6x4", "--fetch", "y")


WORDS = """g (float[N,4] x, int64 n) => (string[1] y) {
  any = Cast <to = 9> (n)
  y = If(any) <then_branch = t () => (string[1] a) { a = Constant <value = string[1] {"yes"}> () },
               else_branch = e () => (string[1] b) { b = Constant <value = string[1] {"no"}> () }>
}"""


@pytest.mark.parametrize(
    ("text", "cause"),
    [(GROWING, r"float32\[6,4\] at one time"), (COUNTED, "'at' .* on the host"), (WORDS, "a' .* numbers")],
    ids=["growing", "counted", "words"],
)
def test_changing_sizes_and_strings_are_not_compiled(text, cause, tmp_path):
    with pytest.raises(fusel.UnsupportedError, match=cause):
        compiled(parsed(text).SerializeToString(), tmp_path, x=X, n=np.array(5))
