"""examples/generate.py on a real merged decoder, beside ONNX Runtime."""

import itertools
import os
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
from test_models import BUILD, exported
from tokenizers import Tokenizer

import fusel

EXAMPLE = BUILD.parent / "examples" / "generate.py"
PROMPT = "The history of the city begins in the year 1850, when"


def export(path):
    older = {"PYTHONPATH": str(BUILD / "optimum")}
    command = [sys.executable, Path(__file__).with_name("export_with_optimum.py"), path.parent]
    subprocess.run(command, env=os.environ | older, check=True)
    for part in ["decoder_model.onnx", "decoder_with_past_model.onnx"]:
        path.with_name(part).unlink()


def test_the_tokens_are_onnxruntimes():
    folder = exported("distilgpt2-merged", export).parent
    path = folder / "decoder_model_merged.onnx"
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    peer = SimpleNamespace(
        inputs=fusel.load(path).inputs,
        run=lambda feeds: dict(
            zip(names, session.run(None, {k: np.asarray(v) for k, v in feeds.items()}), strict=True)
        ),
    )
    assert "use_cache_branch" in peer.inputs
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    prompt = tokenizer.encode(PROMPT).ids
    expected = list(itertools.islice(runpy.run_path(EXAMPLE)["generate"](peer, prompt), 24))
    assert len(set(expected)) > 8

    command = [sys.executable, EXAMPLE, folder, PROMPT, "--tokens", "24"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert printed == tokenizer.decode(prompt + expected) + "\n"
