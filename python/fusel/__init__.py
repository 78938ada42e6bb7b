"""fusel runs tensor graphs with their memory-bound operators fused into few kernels.

model = fusel.load("model.onnx")
outputs = model.run({"x": x})
step = torch.compile(step, backend="fusel")
"""

from fusel._errors import Error, InvalidError, UnsupportedError
from fusel._model import Model, TensorType, load
from fusel._native import VERSION

__version__ = VERSION
__all__ = ["Error", "InvalidError", "Model", "TensorType", "UnsupportedError", "load"]
