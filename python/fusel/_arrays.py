"""Inputs that fusel cannot read as they are, made into arrays that it can."""

import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusel import _native
from fusel._errors import InvalidError, UnsupportedError

Strings = tuple[tuple[bytes | str, ...], tuple[int, ...]]  # the elements, and their shape


def numpy_dtype(name: str) -> np.dtype[Any]:
    """The floats that NumPy lacks come from ml_dtypes."""
    if name in np.sctypeDict:
        return np.dtype(name)
    try:
        return np.dtype(getattr(importlib.import_module("ml_dtypes"), name))  # type: ignore[no-any-return]
    except ImportError:
        raise UnsupportedError(f"NumPy has {name} only with the package ml_dtypes") from None


def _kind(dtype: np.dtype[Any]) -> str | None:
    if dtype.type.__module__ == "ml_dtypes":
        return "float" if "float" in dtype.name else "integer"
    return {"b": "bool", "i": "integer", "u": "integer", "f": "float"}.get(dtype.kind)


def is_on_gpu(value: object) -> bool:
    cuda, cuda_managed = 2, 13  # DLPack's numbers
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in (cuda, cuda_managed)


def _as_array(value: object) -> NDArray[Any]:
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        return _native.view_dlpack(value)
    return np.asarray(memoryview(value) if isinstance(value, bytes) else value)


def _list_strings(name: str, value: object) -> Strings:
    # An array of fixed width would lose the NULs at the end of a bytes object.
    array = value if isinstance(value, np.ndarray) else np.array(value, object)
    items = tuple(array.ravel().tolist())
    if strays := {kind for kind in set(map(type, items)) if not issubclass(kind, (bytes, str))}:
        raise InvalidError(f"'{name}' is string, but is given {strays.pop().__name__}")
    return items, array.shape


def _lost(given: NDArray[Any], converted: NDArray[Any]) -> NDArray[Any]:
    """The values that became others, beyond rounding. A tiny float may lack infinity and NaN."""
    changed = np.isfinite(converted) != np.isfinite(given)
    if converted.itemsize == 1:
        largest = float(importlib.import_module("ml_dtypes").finfo(converted.dtype).max)
        changed |= (np.abs(given.astype(float)) > largest) & ~(np.isinf(given) & np.isinf(converted))
    return np.extract(changed, given)


def convert(model: _native.Model, role: int, name: str, value: object) -> NDArray[Any] | Strings:
    """Gives `value` the dtype that the model declares for `name`, copying only if it must.

    As in the command, any float or integer type is converted if every value fits.
    Python's own numbers and lists have no dtype, so their integers also serve as floats.
    """
    if hasattr(value, "filled") and np.ma.is_masked(value):  # numpy.ma is slow to import
        raise InvalidError(f"'{name}' has masked elements; say what they hold with its filled()")
    declared, _ = model.describe(role, name)
    if declared == "string":
        return _list_strings(name, value.numpy() if hasattr(value, "numpy") else value)
    array = _as_array(value)
    wanted = numpy_dtype(declared) if declared else array.dtype.newbyteorder("=")
    given_kind, wanted_kind = _kind(array.dtype), _kind(wanted)
    if given_kind is None:
        raise InvalidError(f"'{name}' is given {array.dtype}, not booleans or real numbers")
    adaptable = isinstance(value, (int, list, tuple)) and (
        array.size == 0 or (given_kind, wanted_kind) == ("integer", "float")
    )
    if given_kind != wanted_kind and not adaptable:
        raise InvalidError(f"'{name}' is {declared}, but is given {array.dtype}")
    if wanted_kind == "integer" and array.size and not np.can_cast(array.dtype, wanted):
        limits = importlib.import_module(wanted.type.__module__).iinfo(wanted)
        for extreme in (int(array.min()), int(array.max())):
            if not limits.min <= extreme <= limits.max:
                raise InvalidError(f"'{name}' is {declared}, which cannot hold {extreme}")
    with np.errstate(over="ignore", invalid="ignore"):
        converted = _native.cast(array, wanted)
        if (
            wanted_kind == "float"
            and converted.dtype != array.dtype
            and (lost := _lost(array, converted)).size
        ):
            raise InvalidError(f"'{name}' is {declared}, which cannot hold {lost[0]}")
    return converted
