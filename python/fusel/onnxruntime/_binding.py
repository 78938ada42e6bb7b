"""Inputs and outputs that are given before a run, and whose memory may be the caller's."""

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fusel.onnxruntime._values import OrtValue, check_device, element_dtype
from fusel.onnxruntime.capi import onnxruntime_pybind11_state as errors

if TYPE_CHECKING:
    from fusel.onnxruntime._session import InferenceSession


def _value_at(address: int, element_type: int | DTypeLike, shape: Sequence[int]) -> OrtValue:
    dtype = element_dtype(element_type)
    size = math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or dtype.hasobject or (size and not address):
        raise errors.InvalidArgument(f"cannot bind {dtype} {list(shape)} at the address {address:#x}")
    memory = (ctypes.c_char * size).from_address(address) if size else bytearray()
    return OrtValue(np.frombuffer(memoryview(memory), dtype).reshape(shape))


class IOBinding:
    """For `InferenceSession.run_with_iobinding`. What is bound by its address must outlive the runs."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        self._outputs: dict[str, OrtValue | None] = {}  # None for one that each run allocates
        self._results: dict[str, OrtValue] = {}

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._session._check_names((name,), ())
        self._inputs[name] = ortvalue

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self.bind_ortvalue_input(name, OrtValue(arr_on_cpu))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: int | DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        check_device(device_type)
        self.bind_ortvalue_input(name, _value_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue | None) -> None:
        self._session._check_names((), (name,))
        self._outputs[name] = ortvalue
        self._results.pop(name, None)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: int | DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        check_device(device_type)
        if buffer_ptr is None:
            self.bind_ortvalue_output(name, None)
        elif element_type is None or shape is None:
            raise ValueError("an output that is bound to an address needs its element_type and shape")
        else:
            self.bind_ortvalue_output(name, _value_at(buffer_ptr, element_type, shape))

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were first bound."""
        return [bound or self._results.get(name) or OrtValue(None) for name, bound in self._outputs.items()]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [None if output._value is None else output._value.copy() for output in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Nothing is ever pending on the CPU."""

    synchronize_outputs = synchronize_inputs
