"""Values and their types, as ONNX Runtime names and checks them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fusel import _native
from fusel._arrays import convert, numpy_dtype
from fusel.onnxruntime.capi import onnxruntime_pybind11_state as errors

_STRING = 8  # ONNX's number
_NUMBERS = {name: number for number, name in _native.ONNX_DTYPES.items()} | {"string": _STRING}
_IRREGULAR_NAMES = {"float32": "float", "float64": "double"}


def _dtype_name(array: NDArray[Any]) -> str:
    return "string" if array.dtype.kind in "OSTU" else str(array.dtype.name)


def tensor_type(dtype: str) -> str:
    return f"tensor({_IRREGULAR_NAMES.get(dtype, dtype.replace('_', ''))})"


def element_dtype(element_type: int | DTypeLike) -> np.dtype[Any]:
    """From ONNX's number for it, or anything that NumPy takes."""
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    if element_type not in _native.ONNX_DTYPES:
        raise errors.NotImplemented(f"ONNX's type {element_type} is not of booleans or real numbers")
    return numpy_dtype(_native.ONNX_DTYPES[element_type])


def check_device(device_type: str) -> None:
    if device_type != "cpu":
        raise errors.NotImplemented(f"a session's values are on the cpu, not on {device_type!r}")


def _from_list(name: str, values: list[Any], declared: str) -> NDArray[Any]:
    if declared == "string":
        return np.array(values, object)
    given = np.asarray(values)
    array = given.astype(numpy_dtype(declared))
    if array.dtype.kind in "iu" and not np.array_equal(array, given):
        raise errors.InvalidArgument(f"input '{name}' is {tensor_type(declared)}, which cannot hold its list")
    return array


def convert_strictly(model: _native.Model, name: str, value: object) -> object:
    """An array must have the declared dtype. A list, which has none, is given it."""
    declared = model.describe(_native.INPUTS, name)[0]
    if declared and isinstance(value, list):
        value = _from_list(name, value, declared)
    if not isinstance(value, np.ndarray):
        raise errors.InvalidArgument(f"input '{name}' must be an array or a list, not {type(value).__name__}")
    if declared and (given := _dtype_name(value)) != declared:
        raise errors.InvalidArgument(
            f"input '{name}' is {tensor_type(declared)}, but is given {tensor_type(given)}"
        )
    if value.dtype == object:  # a table's missing value is the text "nan"
        texts = [item if isinstance(item, (str, bytes)) else str(item) for item in value.flat]
        value = np.array(texts, object).reshape(value.shape)
    return convert(model, _native.INPUTS, name, value)


class OrtValue:
    """A NumPy array, or whatever else a run has given."""

    def __init__(self, value: Any, is_result: bool = False) -> None:
        self._value, self._is_result = value, is_result

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        check_device(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: NDArray[Any], /, onnx_element_type: int) -> "OrtValue":
        return cls(np.asarray(data, order="C").view(element_dtype(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: int | DTypeLike,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        check_device(device_type)
        return cls(np.zeros(shape, element_dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        array = np.from_dlpack(data)
        if not array.flags.c_contiguous:
            raise errors.InvalidArgument("a value must be row-major with no gaps")
        return cls(array)

    def _without_gaps(self) -> NDArray[Any]:
        """A result that grows in place shares memory that may have some, so it moves to be addressed."""
        array: NDArray[Any] = self._value
        if not array.flags.c_contiguous or (self._is_result and not array.flags.writeable):
            array = self._value = array.copy()
        return array

    def numpy(self) -> Any:
        return self._value

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._value, dtype) if copy else np.asarray(self._value, dtype)

    def __dlpack__(self, **keywords: Any) -> Any:
        return self._without_gaps().__dlpack__(**keywords)

    def __dlpack_device__(self) -> Any:
        return self._value.__dlpack_device__()

    def data_ptr(self) -> int:
        return self._without_gaps().ctypes.data

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        source, target = np.asarray(data), self._without_gaps()
        if (source.dtype, source.size) != (target.dtype, target.size):
            raise errors.InvalidArgument(
                f"{target.dtype} {target.shape} cannot be updated from {source.dtype} {source.shape}"
            )
        target[...] = source.reshape(target.shape)

    def shape(self) -> list[int]:
        return list(self._value.shape)

    def data_type(self) -> str:
        if self.is_tensor_sequence():
            return f"seq({OrtValue(self._value[0]).data_type() if self._value else ''})"
        return tensor_type(_dtype_name(self._value))

    def element_type(self) -> int:
        return _NUMBERS[_dtype_name(self._value)]

    def tensor_size_in_bytes(self) -> int:
        return int(self._value.nbytes)

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list)

    def is_sparse_tensor(self) -> bool:
        return False
