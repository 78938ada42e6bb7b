"""The options of a session and of a run, and the providers."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NoReturn

import numpy as np

from fusel.onnxruntime.capi import onnxruntime_pybind11_state as errors

CPU_PROVIDER = "CPUExecutionProvider"
Providers = Sequence[str | tuple[str, dict[Any, Any]]]


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


get_all_providers = get_available_providers


def get_device() -> str:
    return "CPU"


def check_providers(providers: Providers | None) -> None:
    """Any other falls back on the CPU with a warning, as in ONNX Runtime's package for the CPU."""
    names = [provider if isinstance(provider, str) else provider[0] for provider in providers or ()]
    if missing := [name for name in names if name != CPU_PROVIDER]:
        warnings.warn(f"fusel lacks the providers {missing}, and uses {CPU_PROVIDER}", stacklevel=3)


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"no entry of the configuration has the key {key!r}")
    return entries[key]


@dataclass(slots=True, eq=False)
class SessionOptions:
    """Those that only tune ONNX Runtime are kept, and change nothing."""

    intra_op_num_threads: int = 0
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""  # a session warns that it writes none
    _axis_sizes: dict[str, int] = field(default_factory=dict, repr=False)
    # Without effect:
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """The session reports this size for the axis, and still takes any."""
        self._axis_sizes[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """fusel plans for the sizes of each run, so it needs none."""

    def register_custom_ops_library(self, path: str) -> NoReturn:
        raise errors.NotImplemented("fusel cannot load ONNX Runtime's custom operators")

    def add_initializer(self, *arguments: object) -> NoReturn:
        raise errors.NotImplemented("fusel takes weights from the model's own files alone")

    add_external_initializers = add_external_initializers_from_files_in_memory = add_initializer


class RunOptions:
    """Setting `terminate`, on any thread, stops the runs that were given these options."""

    def __init__(self) -> None:
        self.log_severity_level, self.log_verbosity_level, self.logid = -1, 0, ""
        self.only_execute_path_to_fetches = False  # fusel never runs more
        self._entries: dict[str, str] = {}
        self._stop = np.zeros((), np.int32)

    @property
    def terminate(self) -> bool:
        return bool(self._stop)

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._stop[()] = bool(value)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)
