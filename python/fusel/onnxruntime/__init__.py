"""fusel behind the Python interface of ONNX Runtime's package for the CPU.

import fusel.onnxruntime as ort
outputs = ort.InferenceSession("model.onnx").run(None, {"x": x})
"""

import sys

from fusel.onnxruntime import capi
from fusel.onnxruntime._binding import IOBinding
from fusel.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_all_providers,
    get_available_providers,
    get_device,
)
from fusel.onnxruntime._session import InferenceSession, ModelMetadata, NodeArg
from fusel.onnxruntime._values import OrtValue

# That of the interface, since clients test it. fusel's own is fusel.__version__.
__version__ = "1.32.0"
__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]


def _do_nothing(*arguments: object, **keywords: object) -> None:
    """fusel logs nothing, sends nothing, and needs no library loaded for it."""


disable_telemetry_events = preload_dlls = _do_nothing
set_default_logger_severity = set_default_logger_verbosity = _do_nothing


def install() -> None:
    """Makes `import onnxruntime` give fusel's names, for the libraries that are imported afterwards.

    If ONNX Runtime is imported already, they replace its own, and it keeps its tools.
    """
    ours, errors = sys.modules[__name__], capi.onnxruntime_pybind11_state
    exceptions = [
        name for name, value in vars(errors).items() if getattr(value, "__module__", "") == errors.__name__
    ]
    for module, names in ((ours, __all__), (capi, []), (errors, exceptions)):
        theirs = sys.modules.setdefault(module.__name__.removeprefix("fusel."), module)
        vars(theirs).update({name: getattr(module, name) for name in names})
