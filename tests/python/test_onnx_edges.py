"""What NumPy has no plain array for, at the edge of an ONNX model: maps, and the tiny dtypes in files."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import fusel

FUSEL = os.environ.get("FUSEL", Path(__file__).resolve().parents[2] / "build" / "fusel")
HEAD = '<ir_version: 10, opset_import: ["": 23, "ai.onnx.ml": 3]>'


def save(text, folder):
    onnx.save(onnx.parser.parse_model(HEAD + text), folder / "m.onnx")
    return folder / "m.onnx"


def command(folder, *arguments):
    return subprocess.run([FUSEL, *arguments], cwd=folder, capture_output=True, text=True, check=False)


def test_maps_are_dicts():
    text = """main (map(string, float) x) => (seq(map(int64, float)) y) {
        row = ai.onnx.ml.DictVectorizer <string_vocabulary = ["a", "b:c"]> (x)
        negated = Neg(row)
        y = ai.onnx.ml.ZipMap <classlabels_int64s = [7, -1]> (negated)
    }"""
    model = fusel.load(onnx.parser.parse_model(HEAD + text))
    assert model.run({"x": {"b:c": 2, "other": 5}})["y"] == [{7: 0, -1: -2}]
    assert model.run({"x": [{"a": 0.5}, {}]})["y"] == [{7: -0.5, -1: 0}, {7: 0, -1: 0}]
    assert model.run({"x": []})["y"] == []
    with pytest.raises(fusel.InvalidError, match="keys of 'x'"):
        model.run({"x": {1: 2.0}})


def test_the_command_reads_a_tiny_dtype_back(tmp_path):
    def run(types, to, *arguments):
        save(f"main ({types[0]}[3] x) => ({types[1]}[3] y) {{ y = Cast <to = {to}> (x) }}", tmp_path)
        return command(tmp_path, "run", "m.onnx", *arguments)

    np.save(tmp_path / "x.npy", np.float32([-8, 0, 7]))
    run(["float", "int4"], onnx.TensorProto.INT4, "--input", "x=x.npy", "--output-dir", ".")
    assert "[-8, 0, 7]" in run(["int4", "int32"], onnx.TensorProto.INT32, "--input", "x=y.npy").stdout
    assert "no stated type" in run(["float", "int32"], onnx.TensorProto.INT32, "--input", "x=y.npy").stderr


@pytest.mark.parametrize(
    ("dtype", "held", "lost"),
    [
        ("float8e4m3fn", [448, np.nan], [1000, np.inf]),
        ("float8e5m2", [-np.inf, np.nan], [1e6]),
        ("float4e2m1", [-6, 0.5], [100, -np.inf, np.nan]),
    ],
)
def test_a_tiny_float_takes_only_what_it_can_hold(dtype, held, lost, tmp_path):
    model = fusel.load(save(f"main ({dtype}[N] x) => (float[N] y) {{ y = Cast <to = 1> (x) }}", tmp_path))
    np.testing.assert_array_equal(model.run({"x": np.float32(held)})["y"], held)
    for values in (held, *([value] for value in lost)):
        np.save(tmp_path / "x.npy", np.float32(values))
        errors = command(tmp_path, "run", "m.onnx", "--input", "x=x.npy").stderr
        assert ("does not fit" in errors) == (values is not held)
    for value in lost:
        with pytest.raises(fusel.InvalidError, match="cannot hold"):
            model.run({"x": np.float32([value])})


def test_the_command_times_a_model_that_gives_strings(tmp_path):
    save("main (int64[2] x) => (string[2] y) { y = Cast <to = 8> (x) }", tmp_path)
    assert command(tmp_path, "bench", "m.onnx").returncode == 0


def test_a_failed_save_leaves_no_outputs(tmp_path):
    save("main () => (float[1] y) { y = Constant <value = float[1] {1}> () }", tmp_path)
    assert command(tmp_path, "run", "m.onnx", "--output-dir", "out", "--save", "m.onnx/x").returncode > 0
    assert not list((tmp_path / "out").iterdir())


def test_a_sequence_takes_no_masked_array(tmp_path):
    model = fusel.load(save("main (seq(double[N]) x) => (seq(double[N]) y) { y = Identity(x) }", tmp_path))
    with pytest.raises(TypeError, match="masked"):
        model.run({"x": [np.ma.array([1.0, 2.0], mask=[0, 1])]})


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize(("padding", "want"), [("border", 1), ("reflection", 1), ("zeros", 0)])
def test_grid_sample_far_outside(tmp_path, mode, padding, want):
    text = f"""main (float[1,1,4,4] x, float[1,1,N,2] grid) => (float[1,1,1,N] y) {{
        y = GridSample <mode = "{mode}", padding_mode = "{padding}"> (x, grid) }}"""
    grid = np.float32([[[[far, 0] for far in (9, 2e7, -1e9, 1e30)]]])
    y = fusel.load(save(text, tmp_path)).run({"x": np.ones((1, 1, 4, 4), "f"), "grid": grid})["y"]
    np.testing.assert_allclose(y, want, atol=1e-6)


def test_a_divisor_is_checked_where_overlapping_slices_do_not_read(tmp_path):
    text = """main (int32[600] a, int32[600] b) => (int32[300] y)
        <int64[1] zero = {0}, int64[1] one = {1}, int64[1] end = {300}, int64[1] past = {301}> {
        q = Div(a, b)  first = Slice(q, zero, end)  second = Slice(q, one, past)  y = Add(first, second) }"""
    with pytest.raises(fusel.InvalidError, match="division by zero"):
        fusel.load(save(text, tmp_path)).run({"a": np.ones(600, "i"), "b": np.int32([1] * 599 + [0])})
