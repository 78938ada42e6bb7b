"""ONNX's maps as dicts. The library has them as tensors, whose columns the metadata name."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fusel import _native
from fusel._errors import InvalidError

_Names = tuple[str, ...]
_Keys = dict[str, list[Any]]
_KEY_TYPES: dict[str, Callable[[str], object]] = {"map_key.int64": int, "map_key.string": str}


def _keys_by_name(model: _native.Model) -> _Keys:
    keys: _Keys = {}
    for label, text, is_custom in model.metadata():
        kind, _, name = label.partition(":")
        if not is_custom and kind in _KEY_TYPES:
            keys.setdefault(name, []).append(_KEY_TYPES[kind](text))
    return keys


class MapCall:
    """A call of which some feeds are a dict or a list of them, or some results a list of dicts."""

    def __init__(self, model: _native.Model, call: _native.Call, feeds: _Keys, fetches: _Keys) -> None:
        self._call, self._feeds, self._fetches = call, feeds, fetches
        self._dtypes = {name: model.describe(_native.INPUTS, name)[0] for name in feeds}

    def _rows(self, name: str, value: object) -> object:
        """An array is taken to be the rows already."""
        maps = [value] if isinstance(value, Mapping) else value
        if not isinstance(maps, (list, tuple)) or not all(isinstance(one, Mapping) for one in maps):
            return value
        keys, is_text = self._feeds[name], self._dtypes[name] == "string"
        if any(isinstance(key, str) != isinstance(keys[0], str) for one in maps for key in one):
            raise InvalidError(f"the keys of '{name}' must be like {keys[0]!r}")
        rows = [[one.get(key, "" if is_text else 0) for key in keys] for one in maps]
        return rows or np.empty((0, len(keys)), object if is_text else self._dtypes[name])

    def _flattened(self, feeds: Mapping[str, object]) -> dict[str, object]:
        return {name: self._rows(name, it) if name in self._feeds else it for name, it in feeds.items()}

    def run(self, feeds: Mapping[str, object], *arguments: Any) -> dict[str, Any]:
        results: dict[str, Any] = self._call.run(self._flattened(feeds), *arguments)
        for name, keys in self._fetches.items():
            results[name] = [dict(zip(keys, row, strict=True)) for row in results[name].tolist()]
        return results

    def explain(self, feeds: Mapping[str, object], *arguments: Any) -> str:
        return self._call.explain(self._flattened(feeds), *arguments)


Call = _native.Call | MapCall


def prepare_call(
    model: _native.Model,
    feeds: _Names,
    fetches: _Names,
    targets: _Names,
    convert: Callable[[str, object], object],
) -> Call:
    call = _native.Call(model, feeds, fetches, targets, convert)
    keys = _keys_by_name(model)
    fed = {name: keys[name] for name in feeds if name in keys and name in model.names(_native.INPUTS)}
    fetched = {name: keys[name] for name in fetches if name in keys}
    return MapCall(model, call, fed, fetched) if fed or fetched else call
