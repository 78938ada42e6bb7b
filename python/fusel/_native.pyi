"""The C extension, built from python/native. Only the package itself uses it."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

_Names: TypeAlias = tuple[str, ...]
_Options: TypeAlias = tuple[tuple[str, str], ...]
_Type: TypeAlias = tuple[str | None, tuple[int | None, ...] | None]

INPUTS: int
OUTPUTS: int
VARIABLES: int
SIGNATURES: int
MAX_RANK: int
MAX_THREADS: int
VERSION: str
ONNX_DTYPES: dict[int, str]

def load(source: bytes, is_path: bool, options: _Options, /) -> Model: ...
def cast(array: NDArray[Any], dtype: np.dtype[Any], /) -> NDArray[Any]: ...
def view_dlpack(value: object, /) -> NDArray[Any]: ...

@final
class Model:
    def names(self, role: int, /) -> _Names: ...
    def describe(self, role: int, name: str, /) -> _Type: ...
    def declarations(self, role: int, /) -> list[tuple[str, str, bool, list[int | str | None] | None]]: ...
    def metadata(self) -> list[tuple[str, str, bool]]: ...
    def files(self) -> tuple[bytes | None, list[bytes], bool, list[str] | None]: ...
    def check_files(self) -> None: ...
    def signature(self, name: str, /) -> Model: ...
    def save(self, path: bytes, /) -> None: ...
    def get_variable(self, name: str, /) -> NDArray[Any]: ...
    def set_variable(self, name: str, value: object, /) -> None: ...

@final
class Profile:
    def __new__(cls, model: Model, /) -> Profile: ...
    def report(self, format: str, /) -> str: ...

@final
class Call:
    def __new__(
        cls,
        model: Model,
        feeds: _Names,
        fetches: _Names,
        targets: _Names,
        convert: Callable[[str, object], object],
        /,
    ) -> Call: ...
    def run(
        self,
        values: Mapping[str, object],
        out: dict[str, NDArray[Any]] | None,
        profile: Profile | None = None,
        stop: NDArray[np.int32] | None = None,
        /,
    ) -> dict[str, NDArray[Any]]: ...
    def explain(self, values: Mapping[str, object], types: dict[str, _Type], format: str, /) -> str: ...

@final
class Region:
    def __new__(
        cls,
        model: Model,
        feeds: _Names,
        fetches: _Names,
        targets: _Names,
        tensor_class: type,
        allocate: Callable[[int], object],
        /,
    ) -> Region: ...
    def __call__(self, threads: int, /, *inputs_then_outputs: object) -> None: ...

@final
class NeighbourFinder:
    def __new__(cls, tensor_class: type, written: tuple[int, ...], /) -> NeighbourFinder: ...
    def __call__(self, inputs: tuple[object, ...], /) -> list[tuple[int, int]]: ...

@final
class Builder:
    def input(self, name: str, type: _Type, /) -> None: ...
    def constant(self, name: str, value: NDArray[Any], /) -> None: ...
    def node(self, name: str, op: str, inputs: _Names, attributes: dict[str, Any], /) -> None: ...
    def finish(self, options: _Options, openmp_library: str, /) -> Model: ...
