"""A model as ONNX Runtime's InferenceSession shows it."""

import json
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from numpy.typing import NDArray

from fusel import _native
from fusel._errors import InvalidError, UnsupportedError
from fusel._maps import Call, prepare_call
from fusel._model import CALLS_KEPT, Model, load
from fusel.onnxruntime._binding import IOBinding
from fusel.onnxruntime._options import CPU_PROVIDER, Providers, RunOptions, SessionOptions, check_providers
from fusel.onnxruntime._values import OrtValue, convert_strictly, tensor_type
from fusel.onnxruntime.capi import onnxruntime_pybind11_state as errors

_NO_VERSION = 2**63 - 1  # what ONNX Runtime gives for a model that has none
_TUNING_KEYWORDS = {"disabled_optimizers", "enable_fallback", "read_config_from_model"}
_Names = tuple[str, ...]


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. Each axis of its shape is a size, a name or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _load(source: object, threads: int, keywords: dict[str, Any]) -> Model:
    if not isinstance(source, (str, os.PathLike, bytes)):
        raise TypeError(f"a session takes a path or bytes, not {type(source).__name__}")
    if not isinstance(source, bytes) and not os.path.exists(source):
        raise errors.NoSuchFile(f"{os.fsdecode(source)}: there is no such file")
    keywords = {key: value for key, value in keywords.items() if key not in _TUNING_KEYWORDS}
    if threads > 0:
        keywords.setdefault("threads", min(threads, _native.MAX_THREADS))
    try:
        model = load(source, **keywords)
    except InvalidError as error:
        raise errors.InvalidGraph(*error.args) from None
    except UnsupportedError as error:
        raise errors.NotImplemented(*error.args) from None
    if not model._model.metadata():
        raise errors.InvalidProtobuf("the model is TensorFlow's, not ONNX: give it to fusel.load")
    return model


def _prepare(model: _native.Model, feeds: _Names, fetches: _Names) -> Call:
    return prepare_call(model, feeds, fetches, (), partial(convert_strictly, model))


class InferenceSession:
    """Takes the place of onnxruntime.InferenceSession. Many threads may run it, and it can be pickled.

    Further keywords, such as `engine`, go to `fusel.load`.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        options = sess_options or SessionOptions()
        check_providers(providers)
        if options.optimized_model_filepath:
            warnings.warn(
                f"fusel writes no optimised model to {options.optimized_model_filepath}", stacklevel=2
            )
        model = _load(path_or_bytes, options.intra_op_num_threads, kwargs)
        path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self.__setstate__((model, options, path))

    def __getstate__(self) -> tuple[Model, SessionOptions, str | None]:
        return self._model, self._options, self._model_path

    def __setstate__(self, state: tuple[Model, SessionOptions, str | None]) -> None:
        self._model, self._options, self._model_path = state  # Optimum reads _model_path
        native = self._model._model
        inputs = native.declarations(_native.INPUTS)
        self._inputs = [self._node_arg(*input) for input in inputs if not input[2]]
        self._initializers = [self._node_arg(*input) for input in inputs if input[2]]
        self._outputs = [self._node_arg(*output) for output in native.declarations(_native.OUTPUTS)]
        self._input_names = dict.fromkeys(input.name for input in self._inputs + self._initializers)
        self._output_names = tuple(output.name for output in self._outputs)
        self._empty_optionals = {it.name: None for it in self._inputs if it.type.startswith("optional(")}
        self._prepared = lru_cache(CALLS_KEPT)(partial(_prepare, native))
        self._checked: dict[tuple[_Names, _Names], Call] = {}
        self._profile = _native.Profile(native) if self._options.enable_profiling else None
        self._profile_start = time.time_ns() if self._profile else 0
        try:  # a service should learn at its start that it cannot run its model
            self._call(tuple(input.name for input in self._inputs), self._output_names)
        except InvalidError as error:
            raise errors.InvalidGraph(*error.args) from None
        except UnsupportedError as error:
            raise errors.NotImplemented(*error.args) from None

    # What the model declares

    def _node_arg(self, name: str, type: str, _: bool, shape: list[int | str | None] | None) -> NodeArg:
        """What fusel has inferred fills the gaps in a declaration."""
        dtype, inferred = self._model._model.describe(_native.OUTPUTS, name)
        type = type or (tensor_type(dtype) if dtype else "")
        if "seq(" in type or "map(" in type:
            return NodeArg(name, type, [])
        axes: list[int | str | None] = [*(inferred or ())] if shape is None else shape
        sizes = getattr(self._options, "_axis_sizes", {})  # ONNX Runtime's own options will do too
        for axis, declared in enumerate(axes):
            found = inferred[axis] if inferred and len(inferred) == len(axes) else None
            if not isinstance(declared, int):
                axes[axis] = sizes.get(declared, declared) if found is None else found
        return NodeArg(name, type, axes)

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._initializers)

    def get_modelmeta(self) -> ModelMetadata:
        entries = self._model._model.metadata()
        fields = {key: value for key, value, is_custom in entries if not is_custom}
        return ModelMetadata(
            producer_name=fields["producer_name"],
            graph_name=fields["graph.name"],
            domain=fields["domain"],
            description=fields["doc_string"],
            graph_description=fields["graph.doc_string"],
            version=int(fields["model_version"] or _NO_VERSION),
            custom_metadata_map={key: value for key, value, is_custom in entries if is_custom},
        )

    # Running

    def _check_names(self, feeds: Iterable[str], fetches: Iterable[str]) -> None:
        for role, names, known in (
            ("input", feeds, self._input_names),
            ("output", fetches, self._output_names),
        ):
            if strays := set(names).difference(known):
                raise errors.InvalidArgument(f"there is no {role} {min(strays)!r}; there are {list(known)}")

    def _call(self, feeds: _Names, fetches: _Names) -> Call:
        """Feeds in any order share one call, and so its plans and its growing results."""
        if missing := [input.name for input in self._inputs if input.name not in feeds]:
            raise errors.InvalidArgument(f"the inputs {missing} are missing from the feed {list(feeds)}")
        self._check_names(feeds, fetches)
        in_order = tuple(name for name in self._input_names if name in feeds)
        call = self._prepared(in_order, tuple(dict.fromkeys(fetches)))
        if len(self._checked) >= CALLS_KEPT:
            self._checked.clear()
        self._checked[feeds, fetches] = call
        return call

    def _run(
        self,
        fetches: _Names,
        given: Mapping[str, object],
        options: RunOptions | None,
        out: dict[str, NDArray[Any]] | None = None,
    ) -> dict[str, Any]:
        feeds: dict[str, object] = {**self._empty_optionals}
        for name, value in given.items():
            feeds[name] = value._value if type(value) is OrtValue else value
        key = (tuple(feeds), fetches)
        stop = getattr(options, "_stop", None)
        try:
            if stop:
                raise KeyboardInterrupt
            return (self._checked.get(key) or self._call(*key)).run(feeds, out, self._profile, stop)
        except InvalidError as error:
            raise errors.InvalidArgument(*error.args) from None
        except UnsupportedError as error:
            raise errors.NotImplemented(*error.args) from None
        except KeyboardInterrupt:
            if stop:
                raise errors.Fail("the run was told to terminate") from None
            raise

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Gives the named outputs, or all of them, in their order."""
        if isinstance(output_names, str):
            raise TypeError("output_names is a list of names, or None")
        fetches = tuple(output_names) if output_names else self._output_names
        results = self._run(fetches, input_feed, run_options)
        return [results[name] for name in fetches]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        results = self.run(output_names, input_dict_ort_values, run_options)
        return [OrtValue(result, is_result=True) for result in results]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        callback: Callable[[list[Any], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls `callback(results, user_data, error)` on another thread, with "" for no error."""

        def run_and_report(feeds: dict[str, object]) -> None:
            try:
                results, message = self.run(output_names, feeds, run_options), ""
            except Exception as error:
                results, message = [], str(error) or repr(error)
            callback(results, user_data, message)

        threading.Thread(target=run_and_report, args=(dict(input_feed),)).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if not iobinding._outputs:
            raise errors.InvalidArgument("no output is bound")
        out = {name: value._value for name, value in iobinding._outputs.items() if value}
        results = self._run(tuple(iobinding._outputs), iobinding._inputs, run_options, out or None)
        iobinding._results = {name: OrtValue(result, is_result=True) for name, result in results.items()}

    # Options

    def end_profiling(self) -> str:
        """Writes each kernel of each run so far as an event of a Chrome trace, and gives the file's name."""
        profile, self._profile = self._profile, None
        if not profile:
            return ""
        events = [{"cat": "Node", **event} for event in json.loads(profile.report("trace"))["traceEvents"]]
        seconds, nanoseconds = divmod(self._profile_start, 10**9)
        moment = time.strftime("%Y-%m-%d_%H-%M-%S", time.localtime(seconds))
        path = f"{self._options.profile_file_prefix}_{moment}_{nanoseconds:09}.json"
        with open(path, "w") as file:
            json.dump(events, file)
        return path

    def get_profiling_start_time_ns(self) -> int:
        return self._profile_start

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU_PROVIDER: {}}

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[dict[Any, Any]] | None = None
    ) -> None:
        check_providers(providers)

    def disable_fallback(self) -> None:
        """With one provider there is none."""

    enable_fallback = disable_fallback
