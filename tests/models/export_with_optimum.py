"""Exports distilgpt2 as Optimum's merged decoder, which has an If around two decoders.

Only Optimum 1 writes that form. It needs the older packages of optimum.txt first on the path.
"""
# ruff: noqa: E402

import functools
import os
import sys

os.environ["USE_TF"] = "0"
sys.modules["kernels"] = None  # transformers would use it, and it needs a newer huggingface_hub

import torch
from torch.onnx._internal.torchscript_exporter import symbolic_opset14

# Optimum 1 looks for the older exporter where it used to be.
sys.modules["torch.onnx.symbolic_opset14"] = symbolic_opset14
torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)

from optimum.exporters.onnx import main_export

main_export(
    "distilbert/distilgpt2",
    sys.argv[1],
    task="text-generation-with-past",
    legacy=True,
    do_validation=False,
)
