"""Loading and running models."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, NoReturn

from numpy.typing import NDArray

from fusel import _native, _tensorflow
from fusel._arrays import convert, is_on_gpu
from fusel._maps import Call, prepare_call
from fusel._source import Loaded, Options

Names = str | Iterable[str]

_NOTHING: Mapping[str, Any] = MappingProxyType({})
CALLS_KEPT = 256


class TensorType(NamedTuple):
    """What is known of a tensor before a run; None stands for what only a run decides."""

    dtype: str | None
    shape: tuple[int | None, ...] | None


def _names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _types(model: _native.Model, role: int, names: Iterable[str]) -> Mapping[str, TensorType]:
    return MappingProxyType({name: TensorType(*model.describe(role, name)) for name in names})


def _prepare(
    model: _native.Model, feeds: tuple[str, ...], fetches: tuple[str, ...], targets: tuple[str, ...]
) -> Call:
    return prepare_call(model, feeds, fetches, targets, partial(convert, model, _native.INPUTS))


class Variables(Mapping[str, NDArray[Any]]):
    """A model's variables by name. Reading one gives a copy, and assigning copies a value in."""

    def __init__(self, model: _native.Model) -> None:
        self._model = model
        self._names = dict.fromkeys(model.names(_native.VARIABLES))

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self:
            raise KeyError(name)
        return self._model.get_variable(name)

    def __setitem__(self, name: str, value: object) -> None:
        if name not in self:
            raise KeyError(name)
        if not is_on_gpu(value):
            value = convert(self._model, _native.VARIABLES, name, value)
        self._model.set_variable(name, value)


class Model:
    """A model from `load`. Many threads may run it at once, and it can be pickled.

    `inputs` and `outputs` map names to their types, and `variables` names to their values.
    """

    def __init__(
        self,
        loaded: Loaded,
        signature: str | None = None,
        inputs: tuple[str, ...] = (),
        outputs: tuple[str, ...] = (),
    ) -> None:
        self._loaded, self._signature_name = loaded, signature
        self._model = model = loaded.model if signature is None else loaded.model.signature(signature)
        self._outputs = outputs or model.names(_native.OUTPUTS)
        self._call = lru_cache(CALLS_KEPT)(partial(_prepare, model))
        self.inputs = _types(model, _native.INPUTS, inputs or model.names(_native.INPUTS))
        self.outputs = _types(model, _native.OUTPUTS, self._outputs)
        self.variables = Variables(model)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._loaded, self._signature_name, tuple(self.inputs), self._outputs)

    def __repr__(self) -> str:
        return f"<fusel.Model from {list(self.inputs)} to {list(self.outputs)}>"

    def _fetches(self, fetch: Names | None, targets: Names) -> tuple[str, ...]:
        if fetch is not None:
            return _names(fetch)
        return () if targets else self._outputs

    @cached_property
    def signatures(self) -> Mapping[str, "Model"]:
        """The model as each of its signatures shows it. They all share its variables."""
        names = self._model.names(_native.SIGNATURES)
        return MappingProxyType({name: Model(self._loaded, name) for name in names})

    def _signature(self, name: str) -> "Model":
        return self.signatures.get(name) or Model(self._loaded, name)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the variables as a TensorFlow checkpoint, and replaces an older one atomically.

        `path` is the checkpoint's prefix, or the folder of the SavedModel to update.
        """
        self._model.save(os.fsencode(path))

    def run(
        self,
        feeds: Mapping[str, object] = _NOTHING,
        fetch: Names | None = None,
        targets: Names = (),
        *,
        out: Mapping[str, NDArray[Any]] | None = None,
        signature: str | None = None,
    ) -> dict[str, NDArray[Any]]:
        """Computes the tensors named in `fetch`, or with no `targets` either, the model's outputs.

        `feeds` maps names to arrays, which are read where they are. `targets` are nodes that are
        run but not returned, such as assignments. A result named in `out` is written into that
        array, which must have its dtype and shape. `signature` runs another of `signatures`.
        """
        if signature is not None:
            return self._signature(signature).run(feeds, fetch, targets, out=out)
        fetches = self._fetches(fetch, targets)
        if out is not None:
            out = dict(out)
            if strays := out.keys() - fetches:
                raise ValueError(f"out has {sorted(strays)}, but the run gives {list(fetches)}")
        return self._call(tuple(feeds), fetches, _names(targets) if targets else ()).run(feeds, out)

    def profile(
        self,
        feeds: Mapping[str, object] = _NOTHING,
        fetch: Names | None = None,
        targets: Names = (),
        *,
        runs: int = 10,
        format: Literal["text", "trace", "html"] = "text",
    ) -> str:
        """Runs the model `runs` times, and gives each kernel's time, GB/s, GFLOPS and source nodes."""
        call = self._call(tuple(feeds), self._fetches(fetch, targets), _names(targets))
        profile = _native.Profile(self._model)
        for _ in range(runs):
            call.run(feeds, None, profile)
        return profile.report(format)

    def explain(
        self,
        feeds: Mapping[str, object] = _NOTHING,
        fetch: Names | None = None,
        targets: Names = (),
        *,
        shapes: Mapping[str, Sequence[int]] = _NOTHING,
        format: Literal["text", "json", "dot", "html"] = "text",
    ) -> str:
        """Describes the plan that `run` would follow. An input may be in `shapes`, with no data."""
        types: dict[str, Any] = {
            name: (self._model.describe(_native.INPUTS, name)[0], tuple(shape))
            for name, shape in shapes.items()
        }
        fetches = self._fetches(fetch, targets)
        call = self._call((*feeds, *types), fetches, _names(targets))
        return call.explain(feeds, types, format)


def make_options(
    engine: str | None = None,
    threads: int | None = None,
    memory_limit: int | None = None,
    disable_passes: Names = (),
    weights: str | None = None,
    signature: str | None = None,
    precision: str | None = None,
) -> Options:
    single = {
        "engine": engine,
        "threads": threads,
        "memory-limit": memory_limit,
        "weights": weights,
        "signature": signature,
        "precision": precision,
    }
    return (
        *((key, str(value)) for key, value in single.items() if value is not None),
        *(("disable-pass", name) for name in _names(disable_passes)),
    )


def _load_function(function: object, options: Options) -> Model:
    saved = _tensorflow.save_function(function)
    loaded = Loaded.from_bytes(saved.graph, options)
    model = Model(loaded, None, saved.inputs, saved.outputs)
    for name, value in saved.variables.items():
        # One that fusel cannot hold is held against only the calls that need it.
        if loaded.model.describe(_native.VARIABLES, name)[0] not in (None, "string"):
            model.variables[name] = value
    return model


def load(
    source: object,
    *,
    engine: str | None = None,
    threads: int | None = None,
    memory_limit: int | None = None,
    disable_passes: Names = (),
    weights: Literal["copy", "map"] = "copy",
    signature: str | None = None,
    precision: Literal["float32", "bfloat16"] = "float32",
    **unknown: NoReturn,
) -> Model:
    """Loads a model from a path, from bytes, or from an object of TensorFlow, ONNX or PyTorch.

    A path leads to a SavedModel's folder, a GraphDef, a MetaGraphDef or an ONNX model. An object
    is one of their messages, a concrete `tf.function`, or a program from `torch.export`.
    `signature` chooses among a SavedModel's.
    `precision="bfloat16"` lets a processor that has the instructions round the factors of products.
    """
    if unknown:
        known = ", ".join(load.__kwdefaults__ or ())
        raise TypeError(f"load has no option '{min(unknown)}'; its options are {known}")
    options = make_options(engine, threads, memory_limit, disable_passes, weights, signature, precision)
    if isinstance(source, (bytes, bytearray, memoryview)):
        return Model(Loaded.from_bytes(bytes(source), options))
    if isinstance(source, (str, os.PathLike)):
        return Model(Loaded.from_path(os.fsencode(source), options))
    if hasattr(source, "SerializeToString"):
        return Model(Loaded.from_bytes(source.SerializeToString(), options))
    if hasattr(source, "structured_outputs"):
        return _load_function(source, options)
    if hasattr(source, "graph_signature"):
        from fusel.torch._export import load_program

        return load_program(source, options)
    hint = ": call its get_concrete_function()" * hasattr(source, "get_concrete_function")
    raise TypeError(f"cannot load a model from a {type(source).__name__}{hint}")
