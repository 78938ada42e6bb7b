"""fusel behind ONNX's standard interface for runtimes, `onnx.backend`.

outputs = fusel.onnx_backend.prepare(model).run([x])
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

import fusel

_ENGINES = {"CPU": None, "CUDA": "cuda", "CUDA:0": "cuda"}


class FuselRep(BackendRep):
    """A prepared model."""

    def __init__(self, model: fusel.Model, outputs: Sequence[str]) -> None:
        self._model = model
        self._outputs = tuple(outputs)  # a graph may list one twice
        self._results: Any = namedtupledict("Outputs", self._outputs)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a mapping, a list in the graph's order, or one array. Results go by place or by name."""
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, (list, tuple)) else [inputs]
            if len(listed) != len(self._model.inputs):
                raise fusel.InvalidError(f"{len(listed)} inputs were given for {list(self._model.inputs)}")
            inputs = dict(zip(self._model.inputs, listed, strict=True))
        results = self._model.run(inputs)
        outputs: tuple[Any, ...] = self._results(*(results[name] for name in self._outputs))
        return outputs


def _model_of(node: onnx.NodeProto, inputs: Mapping[str, Any], opset: int) -> onnx.ModelProto:
    declared = [
        onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(value.dtype), value.shape
        )
        for name, value in inputs.items()
    ]
    results = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
    graph = onnx.helper.make_graph([node], "node", declared, results)
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)])


class FuselBackend(Backend):
    """Keyword arguments of `fusel.load`, such as `engine` and `threads`, are passed on to it."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> FuselRep:
        if device not in _ENGINES:
            raise fusel.UnsupportedError(f"the device is {device!r}, and not one of {list(_ENGINES)}")
        for tolerance in ("rtol", "atol"):  # ONNX's test runner hands these to the backend too
            kwargs.pop(tolerance, None)
        loaded = fusel.load(model, **{"engine": _ENGINES[device], **kwargs})
        return FuselRep(loaded, [output.name for output in model.graph.output])

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node on a list of arrays, one for each input that it names."""
        names = [name for name in node.input if name]
        feeds = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True)}
        opset = kwargs.pop("opset_version", onnx.defs.onnx_opset_version())
        return cls.run_model(_model_of(node, feeds, opset), feeds, device, **kwargs)

    @classmethod
    @cache
    def supports_device(cls, device: str) -> bool:
        try:
            cls.run_node(onnx.helper.make_node("Neg", ["x"], ["y"]), [np.float32(1)], device)
        except fusel.Error:
            return False
        return True


is_compatible = FuselBackend.is_compatible
prepare = FuselBackend.prepare
run_model = FuselBackend.run_model
run_node = FuselBackend.run_node
supports_device = FuselBackend.supports_device
