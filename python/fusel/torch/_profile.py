"""What a call of a region does while it is being profiled."""

from collections.abc import Callable
from typing import Any

from torch._C._profiler import _RecordFunctionFast

from fusel import _native

# For each `profile` in progress: the name and the times of each region that has run.
RECORDINGS: list[dict[_native.Model, tuple[str, _native.Profile]]] = []


def profile(action: Callable[[], object], runs: int = 10) -> str:
    """Calls `action` once and then `runs` times, and gives the time of each kernel of the regions it ran."""
    action()
    RECORDINGS.append({})
    try:
        for _ in range(runs):
            action()
    finally:
        regions = RECORDINGS.pop()
    return "\n".join(f"{name}\n{times.report('text')}" for name, times in regions.values())


def call_profiled(name: str, model: _native.Model, call: _native.Region, *operands: Any) -> None:
    for regions in RECORDINGS[-1:]:
        if model not in regions:
            regions[model] = name, _native.Profile(model)
        operands = (*operands, regions[model][1])
    with _RecordFunctionFast(name):
        call(*operands)
