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
        text = f"main ({types[0]}[3] x) => ({types[1]}[3] y) {{ y = Cast <to = {to}> (x) }}"
        onnx.save(onnx.parser.parse_model(HEAD + text), tmp_path / "m.onnx")
        command = [FUSEL, "run", "m.onnx", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    np.save(tmp_path / "x.npy", np.float32([-8, 0, 7]))
    run(["float", "int4"], onnx.TensorProto.INT4, "--input", "x=x.npy", "--output-dir", ".")
    assert "[-8, 0, 7]" in run(["int4", "int32"], onnx.TensorProto.INT32, "--input", "x=y.npy").stdout
    assert "no stated type" in run(["float", "int32"], onnx.TensorProto.INT32, "--input", "x=y.npy").stderr
