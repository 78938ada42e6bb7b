"""MiniLM in fusel beside ONNX Runtime, with the same threads. `make bench-models` runs this.

Each measurement has a fresh process, so that neither runtime's spinning threads or memory count against
the other. The two take turns, and the best round of each stands.
"""

import argparse
import multiprocessing
import os
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Feeds = dict[str, NDArray[np.int64]]
Runner = Callable[[Feeds], object]
Loader = Callable[[str, int], Runner]

WARM_RUNS = {(1, 32): 60, (8, 128): 7}
NEW_LENGTHS = range(17, 32)


def fusel_loader() -> Loader:
    import fusel

    return lambda path, threads: fusel.load(path, threads=threads).run


def onnxruntime_loader() -> Loader:
    import onnxruntime

    def load(path: str, threads: int) -> Runner:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        return lambda feeds: session.run(None, feeds)

    return load


def tokens(batch: int, length: int) -> Feeds:
    ids = np.random.default_rng(length).integers(0, 30522, (batch, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def milliseconds(run: Runner, feeds: Feeds) -> float:
    start = time.perf_counter()
    run(feeds)
    return (time.perf_counter() - start) * 1e3


def peak_mebibytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(import_loader: Callable[[], Loader], path: str, threads: int) -> dict[str, float]:
    load, first_feeds = import_loader(), tokens(1, 32)
    start = time.perf_counter()
    run = load(path, threads)
    run(first_feeds)
    figures = {"load to first result, ms": (time.perf_counter() - start) * 1e3}
    for (batch, length), count in WARM_RUNS.items():
        feeds = tokens(batch, length)
        figures[f"warm {batch}x{length}, ms"] = statistics.median(
            milliseconds(run, feeds) for _ in range(count)
        )
    figures["a new length adds, ms"] = statistics.median(
        milliseconds(run, feeds) - milliseconds(run, feeds) for feeds in (tokens(1, n) for n in NEW_LENGTHS)
    )
    figures["peak memory, MiB"] = peak_mebibytes()
    return figures


def main() -> None:
    from huggingface_hub import hf_hub_download

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")

    rounds: dict[Callable[[], Loader], list[dict[str, float]]] = {fusel_loader: [], onnxruntime_loader: []}
    for _ in range(arguments.rounds):
        for loader, results in rounds.items():
            with multiprocessing.get_context("spawn").Pool(1) as process:
                results.append(process.apply(measure, (loader, path, arguments.threads)))

    print(f"{f'MiniLM, threads: {arguments.threads}':26}{'fusel':>9}{'ONNX Runtime':>14}{'ratio':>8}")
    for figure in rounds[fusel_loader][0]:
        ours, theirs = (min(result[figure] for result in results) for results in rounds.values())
        ratio = "" if "adds" in figure else f"{ours / theirs:8.2f}"
        print(f"{figure:26}{ours:9.1f}{theirs:14.1f}{ratio}")


if __name__ == "__main__":
    main()
