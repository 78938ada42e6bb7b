"""Clients import ONNX Runtime's exceptions by this path."""

from fusel.onnxruntime.capi import onnxruntime_pybind11_state

__all__ = ["onnxruntime_pybind11_state"]
