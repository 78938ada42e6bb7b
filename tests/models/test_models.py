"""Whole ONNX models through the fusel command, beside ONNX Runtime. `make test-models` runs these.

The weights come from Hugging Face by name. Exported models are kept in build/models.
"""

import ctypes
import os
import re
import subprocess
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download

BUILD = Path(__file__).resolve().parents[2] / "build"
FUSEL = os.environ.get("FUSEL", BUILD / "fusel")


def assert_agrees_with_onnxruntime(model, inputs, tolerance, folder):
    command = [FUSEL, "run", model, "--output-dir", folder / "results"]
    for name, value in inputs.items():
        np.save(folder / f"{name}.npy", value)
        command += ["--input", f"{name}={folder / name}.npy"]
    subprocess.run(command, check=True)

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    for output, expected in zip(session.get_outputs(), session.run(None, inputs), strict=True):
        actual = np.load(folder / "results" / f"{output.name}.npy")
        print(f"{output.name}: largest difference {np.abs(actual - expected).max():.1e}")
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, strict=True)


def padded_tokens(batch, length, vocabulary):
    """Random tokens. Every row but the first ends in padding."""
    random = np.random.default_rng(batch * 1000 + length)
    lengths = np.append(length, random.integers(1, length + 1, batch - 1))
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    return {
        "input_ids": random.integers(0, vocabulary, (batch, length)) * mask,
        "attention_mask": mask,
    }


def exported(name, export):
    """The path of the model, which `export(path)` writes unless an earlier run has."""
    folder = BUILD / "models" / f"{name}-torch{version('torch')}-transformers{version('transformers')}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=folder.parent))
        export(draft / "model.onnx")
        draft.rename(folder)
    return folder / "model.onnx"


def export_gpt2(path):
    import torch
    from transformers import GPT2LMHeadModel

    class Logits(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = GPT2LMHeadModel.from_pretrained("openai-community/gpt2")

        def forward(self, input_ids, attention_mask):
            return self.model(input_ids, attention_mask=attention_mask, use_cache=False).logits

    example = {name: torch.from_numpy(value) for name, value in padded_tokens(2, 9, 50257).items()}
    torch.onnx.export(
        Logits().eval(),
        tuple(example.values()),
        path,
        output_names=["logits"],
        dynamic_shapes={name: {0: "batch", 1: "length"} for name in example},
    )


def export_resnet18(path):
    """The architecture with seeded random weights."""
    import torch
    from transformers import ResNetConfig, ResNetForImageClassification

    torch.manual_seed(18)
    config = ResNetConfig(
        layer_type="basic",
        depths=[2, 2, 2, 2],
        hidden_sizes=[64, 128, 256, 512],
        num_labels=1000,
    )
    model = ResNetForImageClassification(config)
    example = torch.randn(2, 3, 224, 224)
    model(example)  # in training mode, so that the batch norms get statistics other than 0 and 1
    torch.onnx.export(
        model.eval(),
        (example,),
        path,
        output_names=["logits"],
        dynamic_shapes=[{0: "batch"}],
    )


@pytest.mark.parametrize("batch", [1, 8])
@pytest.mark.parametrize("length", [1, 7, 32, 129])
def test_minilm(batch, length, tmp_path):
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    inputs = padded_tokens(batch, length, 30522)
    inputs["token_type_ids"] = inputs["attention_mask"] * (np.arange(length) > length // 2)
    assert_agrees_with_onnxruntime(model, inputs, 1e-4, tmp_path)


def test_minilm_as_the_transformers_optimiser_writes_it(tmp_path):
    from onnxruntime.transformers import optimizer

    source = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    optimised = optimizer.optimize_model(source, "bert", num_heads=12, hidden_size=384, opt_level=0)
    assert optimised.get_fused_operator_statistics()["Attention"] == 6
    optimised.save_model_to_file(str(tmp_path / "model.onnx"))
    inputs = padded_tokens(3, 20, 30522)
    inputs["token_type_ids"] = np.zeros_like(inputs["input_ids"])
    assert_agrees_with_onnxruntime(tmp_path / "model.onnx", inputs, 1e-4, tmp_path)


@pytest.mark.parametrize(("batch", "length"), [(1, 5), (2, 33)])
def test_gpt2(batch, length, tmp_path):
    model = exported("gpt2", export_gpt2)
    assert_agrees_with_onnxruntime(model, padded_tokens(batch, length, 50257), 1e-3, tmp_path)


@pytest.mark.parametrize("batch", [1, 3])
def test_resnet18(batch, tmp_path):
    model = exported("resnet18", export_resnet18)
    images = np.random.default_rng(batch).standard_normal((batch, 3, 224, 224), np.float32)
    assert_agrees_with_onnxruntime(model, {"pixel_values": images}, 1e-3, tmp_path)


def test_minilm_compiles_to_the_same_result(tmp_path):
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    inputs = padded_tokens(2, 32, 30522)
    inputs["token_type_ids"] = np.zeros_like(inputs["input_ids"])
    options = [model, "--output-dir", tmp_path]
    for name, value in inputs.items():
        np.save(tmp_path / f"{name}.npy", value)
        options += ["--input", f"{name}={tmp_path / name}.npy"]
    subprocess.run([FUSEL, "run", *options], check=True)
    subprocess.run([FUSEL, "compile", *options], check=True)

    expected = np.load(tmp_path / "last_hidden_state.npy")
    actual = np.zeros_like(expected)
    size = re.search(r"WORKSPACE_BYTES (\d+)", (tmp_path / "model.h").read_text())
    arrays = [*inputs.values(), actual, np.empty(int(size[1]), np.uint8)]
    run = ctypes.CDLL(tmp_path / "libmodel.so").model_run
    run.restype = ctypes.c_char_p
    assert run(*(ctypes.c_void_p(array.ctypes.data) for array in arrays)) is None
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5)
