"""Lets Optimum 1 be imported beside today's PyTorch. It needs optimum.txt's packages first on the path."""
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
