"""What the comparisons share: a fair process for each contender, a clock, and a table."""

import multiprocessing
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

Result = TypeVar("Result")

# With these, glibc never returns memory to the system, so no warm call pays for page faults.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40), "MALLOC_ARENA_MAX": "1"}


def in_fresh_process(function: Callable[..., Result], *args: Any, keep_memory: bool = True) -> Result:
    """The process starts with empty caches, and no other contender's threads spin beside it."""
    with tempfile.TemporaryDirectory() as scratch:
        environment = dict.fromkeys(("TORCHINDUCTOR_CACHE_DIR", "FUSEL_CACHE_DIR", "TMPDIR"), scratch)
        environment |= {"PYTHONWARNINGS": "ignore", **(KEEP_FREED_MEMORY if keep_memory else {})}
        context = multiprocessing.get_context("spawn")
        with mock.patch.dict(os.environ, environment), ProcessPoolExecutor(1, context) as process:
            return process.submit(function, *args).result()


def require_vectorised_inductor() -> None:
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    if not pick_vec_isa():
        raise RuntimeError("Inductor would run without vector instructions, which is no fair comparison")


def seconds(action: Callable[[], object], repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        action()
    return (time.perf_counter() - start) / repeats


def warm_seconds(action: Callable[[], object], rounds: int = 11) -> float:
    """The median over rounds of about 15 ms, or of one call each if that is longer."""
    seconds(action, 2)
    repeats = max(1, round(0.015 / seconds(action, 2)))
    return statistics.median(seconds(action, repeats) for _ in range(rounds))


def memory_mebibytes(field: str) -> float:
    """A field of /proc/self/status, such as VmHWM for the peak."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def print_row(label: str, cells: Iterable[float | str | None], digits: int = 1) -> None:
    texts = ("-" if x is None else x if isinstance(x, str) else f"{x:.{digits}f}" for x in cells)
    print(f"{label:32}" + "".join(f"{text:>14}" for text in texts), flush=True)
