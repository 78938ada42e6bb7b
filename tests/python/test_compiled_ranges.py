"""`fusel compile` with ranges: the library is held to the package at every size."""

import ctypes
import itertools
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

import fusel

FUSEL = os.environ.get("FUSEL", Path(__file__).resolve().parents[2] / "build" / "fusel")

POOLED = """
(float[B,L,2] x, float[B,L] mask) => (float[B,L,2] placed, float[B,2] mean)
<int64 zero = {0}, int64 one = {1}, int64[1] last = {-1}> {
  shape = Shape(x)
  length = Gather(shape, one)
  counted = Range(zero, length, one)
  places = Cast<to = 1>(counted)
  weights = Mul(mask, places)
  column = Unsqueeze(weights, last)
  placed = Add(x, column)
  mean = ReduceMean<axes = [1], keepdims = 0>(placed)
}"""

PAIRS = "(float[N] x) => (float[M,2] y) <int64[2] shape = {-1, 2}> { y = Reshape(x, shape) }"

DOUBLED = """
(float[N] x, int64 n) => (float[N] y) <bool yes = {1}> {
  y = Loop(n, yes, x) <body = step (int64 i, bool going, float[N] old) => (bool again, float[N] new) {
    again = Identity(going)
    new = Add(old, old)
  }>
}"""


def command(folder, text, *shapes, verb="compile"):
    onnx.save(
        onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 17]> main ' + text), folder / "m.onnx"
    )
    words = [FUSEL, verb, "m.onnx", *(f"--shape={shape}" for shape in shapes)]
    words += ["--output-dir", "."] * (verb == "compile")
    return subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)


class Compiled:
    def __init__(self, folder, text, *shapes):
        assert command(folder, text, *shapes).stderr == ""
        self.model, self.header = fusel.load(folder / "m.onnx"), (folder / "model.h").read_text()
        self.library = ctypes.CDLL(folder / "libmodel.so")
        self.library.model_run.restype = ctypes.c_char_p
        self.workspace = np.empty(
            int(self.header.split("#define MODEL_WORKSPACE_BYTES ")[1].split()[0]), "u1"
        )

    def shape(self, tensor, sizes):
        shape = (ctypes.c_int64 * 16)()
        rank = self.library.model_shape(tensor, *map(ctypes.c_int64, sizes), shape)
        return None if rank < 0 else tuple(shape[:rank])

    def run(self, arrays, sizes):
        pointers = [ctypes.c_void_p(array.ctypes.data) for array in (*arrays, self.workspace)]
        return self.library.model_run(*pointers[:-1], *map(ctypes.c_int64, sizes), pointers[-1])

    def check(self, feeds, sizes):
        wanted = list(self.model.run(feeds).values())
        outputs = [np.empty(self.shape(len(feeds) + i, sizes), "f4") for i in range(len(wanted))]
        assert self.run([*feeds.values(), *outputs], sizes) is None
        for got, want in zip(outputs, wanted, strict=True):
            assert_allclose(got, want, rtol=1e-5, atol=1e-5, strict=True)


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def test_inputs_share_the_sizes_that_the_model_ties(tmp_path):
    compiled = Compiled(tmp_path, POOLED, "x=2..3x1..30x2", "mask=2..3x1..30")
    assert "float32[size0,size1]" in compiled.header
    assert "float32[2..3,1..30,2]" in compiled.header
    for sizes in itertools.product(range(2, 4), range(1, 31)):
        compiled.check({"x": floats(*sizes, 2), "mask": floats(*sizes)}, sizes)
    for sizes, name in [((1, 5), b"size0"), ((2, 31), b"size1"), ((2, -1), b"size1")]:
        assert name + b" is outside" in compiled.run([floats(200) for _ in range(4)], sizes)
        assert compiled.shape(0, sizes) is None


def test_sizes_that_the_model_refuses_are_refused(tmp_path):
    compiled = Compiled(tmp_path, PAIRS, "x=0..9")
    for size in range(0, 10, 2):
        compiled.check({"x": floats(size)}, [size])
        assert b"refuses" in compiled.run([floats(10), floats(10)], [size + 1])
    x = floats(12)
    assert b"overlaps" in compiled.run([x, x[5:]], [6])
    assert compiled.run([x, x[6:]], [6]) is None


def test_a_loop_takes_a_range(tmp_path):
    compiled = Compiled(tmp_path, DOUBLED, "x=1..40")
    for size in range(1, 41):
        compiled.check({"x": floats(size), "n": np.array(size % 4)}, [size])


@pytest.mark.parametrize(
    ("verb", "shape", "message"),
    [
        ("compile", "x=9..2", "write a shape as"),
        ("compile", "x=2..", "write a shape as"),
        ("compile", "x=1..100000", "more than 65536 combinations"),
        ("compile", "x=1..3x2", "declares"),
        ("explain", "x=2..4", "only the inputs of compile"),
    ],
)
def test_bad_ranges_are_refused(tmp_path, verb, shape, message):
    assert message in command(tmp_path, PAIRS, shape, verb=verb).stderr
    assert not (tmp_path / "model.h").exists()
