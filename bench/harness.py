"""What the comparisons share: a fair process for each contender, a clock, a check, a cache and a table."""

import argparse
import multiprocessing
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

import numpy as np

Result = TypeVar("Result")
Cell = float | str | None

THREADS = len(os.sched_getaffinity(0))
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fusel-bench"
# With these, glibc never returns memory to the system, so no warm call pays for page faults.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40), "MALLOC_ARENA_MAX": "1"}

# The peers would report their use, and chatter.
os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1", "TF_CPP_MIN_LOG_LEVEL": "3"}


def parser_for(
    description: str | None, cases: Iterable[str], contenders: Iterable[str], usual: list[str]
) -> Any:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=list(cases), default=list(cases))
    parser.add_argument("--contenders", nargs="+", choices=list(contenders), default=usual)
    return parser


def in_fresh_process(function: Callable[..., Result], *args: Any, keep_memory: bool = False) -> Result:
    """The process starts with empty caches, and no other contender's threads spin beside it."""
    with tempfile.TemporaryDirectory() as scratch:
        environment = dict.fromkeys(("TORCHINDUCTOR_CACHE_DIR", "FUSEL_CACHE_DIR", "TMPDIR"), scratch)
        environment |= {"PYTHONWARNINGS": "ignore", **(KEEP_FREED_MEMORY if keep_memory else {})}
        context = multiprocessing.get_context("spawn")
        with mock.patch.dict(os.environ, environment), ProcessPoolExecutor(1, context) as process:
            return process.submit(function, *args).result()


def cached(name: str, write: Callable[[Path], object]) -> Path:
    """The file or folder that `write` makes, unless an earlier run has."""
    if not (CACHE / name).exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as draft:
            write(Path(draft) / name)
            (Path(draft) / name).rename(CACHE / name)
    return CACHE / name


def require_vectorised_inductor() -> None:
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    if not pick_vec_isa():
        raise RuntimeError("Inductor would run without vector instructions, which is no fair comparison")


# Measuring


def seconds(action: Callable[[], object], repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        action()
    return (time.perf_counter() - start) / repeats


def warm_seconds(action: Callable[[], object], total: float = 0.15) -> float:
    """The median of rounds of at least 10 ms. There are three, or more to fill `total` seconds."""
    repeats = 1
    while min(seconds(action, repeats) for _ in range(2)) * repeats < 0.01:  # the first call may be cold
        repeats *= 2
    rounds, end = [], time.perf_counter() + total
    while len(rounds) < 3 or time.perf_counter() < end:
        rounds.append(seconds(action, repeats))
    return statistics.median(rounds)


def memory_mebibytes(field: str) -> float:
    """A field of /proc/self/status, such as VmHWM for the peak."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def check(label: str, got: Sequence[Any], wanted: Sequence[Any], tolerance: float = 1e-3) -> None:
    """No element may differ by more than `tolerance` times the largest that is wanted."""
    for mine, theirs in zip(map(np.asarray, got), map(np.asarray, wanted), strict=True):
        if mine.shape != theirs.shape:
            raise AssertionError(f"{label}: the shape is {mine.shape}, not {theirs.shape}")
        error = np.abs(mine - theirs).max() / np.abs(theirs).max()
        if not error <= tolerance:
            raise AssertionError(f"{label}: the result differs by {error:.1e} of its largest element")


# Reporting


def print_heading(title: str, *peers: str) -> None:
    """`peers` are the names of their packages."""
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [os.uname().machine]
    versions = "".join(f", {name} {version(name)}" for name in peers)
    print(f"## {title}\n\n{processor[0]}, {THREADS} threads{versions}.\n", flush=True)


def cell_text(cell: Cell) -> str:
    """Numbers get three figures, or all those before the point."""
    if cell is None or isinstance(cell, str):
        return cell or ""
    return f"{cell:,.{0 if cell >= 99.95 or isinstance(cell, int) else 1 if cell >= 9.995 else 2}f}"


def print_table(corner: str, columns: Iterable[str], rows: dict[str, list[Cell]]) -> None:
    """As Markdown."""
    columns = list(columns)
    print(f"| {corner} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for label, cells in rows.items():
        print(f"| {label} | {' | '.join(map(cell_text, cells))} |")
    print(flush=True)


def print_comparison(corner: str, figures: dict[str, dict[str, float]]) -> None:
    """`figures` go by case and then by contender, and less is better. Each of fusel's is also given as an
    advantage: the best rival's figure over its own."""
    contenders = list(next(iter(figures.values())))
    ours = [name for name in contenders if name.startswith("fusel")]
    rivals = [name for name in contenders if name not in ours]
    ours = ours if rivals else []
    advantages = {
        case: [min(row[rival] for rival in rivals) / row[name] for name in ours]
        for case, row in figures.items()
    }
    rows: dict[str, list[Cell]] = {case: [*row.values(), *advantages[case]] for case, row in figures.items()}
    means = map(statistics.geometric_mean, zip(*advantages.values(), strict=True))
    rows["**geometric mean**"] = [*(None for _ in contenders), *(f"**{mean:.2f}**" for mean in means)]
    best = rivals[0] if len(rivals) == 1 else "best rival"
    print_table(corner, [*contenders, *(f"{best} / {name}" for name in ours)], rows)
