"""fusel runs tensor graphs with their memory-bound operators fused into few kernels.

model = fusel.load("model.onnx")
outputs = model.run({"x": x})
session = fusel.InferenceSession("model.onnx")  # in the place of ONNX Runtime's
step = torch.compile(step, backend="fusel")
"""

import importlib
from typing import TYPE_CHECKING

from fusel._errors import Error, InvalidError, UnsupportedError
from fusel._model import Model, TensorType, load
from fusel._native import VERSION

__version__ = VERSION
__all__ = ["Error", "InvalidError", "Model", "TensorType", "UnsupportedError", "load"]

if TYPE_CHECKING:
    from fusel.onnxruntime import *  # noqa: F403
else:

    def __getattr__(name):
        """The names of ONNX Runtime are imported when one is first used, which takes milliseconds."""
        if not name.startswith("_"):
            interface = importlib.import_module("fusel.onnxruntime")
            if name in (*interface.__all__, "capi"):
                return getattr(interface, name)
            if name == "onnxruntime":
                return interface
        raise AttributeError(f"module 'fusel' has no attribute {name!r}")
