"""Recommenders as SavedModels, in fusel beside TensorFlow. `make bench-recommenders` runs this.

Each contender loads the folder in a fresh process, and answers the same requests, whose sizes vary. It is
given them as its own tensors. Every answer of fusel's is checked against TensorFlow's.
"""

import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import (
    THREADS,
    cached,
    check,
    in_fresh_process,
    memory_mebibytes,
    parser_for,
    print_comparison,
    print_heading,
)
from recommender_cases import CASES, Request

Serve = Callable[[Request], Any]
Runtime = tuple[Callable[[Path], Serve], Callable[[Any], Any]]  # how it loads, and how it makes a tensor
REQUESTS = 300
FIGURES = ["median request, ms", "99th percentile, ms", "load to first answer, ms", "peak memory, MiB"]


def import_tensorflow() -> Runtime:
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"  # on by default on Intel's, and slower when sizes change
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(THREADS)

    def load(folder: Path) -> Serve:
        model = tf.saved_model.load(str(folder))
        return lambda request: model.signatures["serving_default"](**request)["result"].numpy()

    return load, tf.constant


def import_fusel(engine: str) -> Runtime:
    import fusel

    def load(folder: Path) -> Serve:
        model = fusel.load(folder, engine=engine, threads=THREADS)
        return lambda request: model.run(request)["result"]

    return load, np.asarray


CONTENDERS: dict[str, Callable[[], Runtime]] = {
    "TensorFlow": import_tensorflow,
    "fusel": partial(import_fusel, "vm"),
    "fusel native": partial(import_fusel, "native"),
}


def saved(name: str) -> Path:
    def write(folder: Path) -> None:
        import recommender_exports

        recommender_exports.save(name, folder)

    return cached(name, write)


def measure(contender: str, name: str, folder: Path) -> tuple[list[float], list[Any]]:
    (load, as_tensor), random = CONTENDERS[contender](), np.random.default_rng(0)
    requests = [
        {key: as_tensor(value) for key, value in CASES[name].request(random).items()} for _ in range(REQUESTS)
    ]
    answers, moments = [], [time.perf_counter()]
    serve = load(folder)
    for request in requests:
        answers.append(serve(request))
        moments.append(time.perf_counter())
    first, *later = np.diff(moments) * 1e3
    return [*np.percentile(later, [50, 99]), first, memory_mebibytes("VmHWM")], answers


def main() -> None:
    parser = parser_for(__doc__, CASES, list(CONTENDERS)[1:], usual=["fusel"])
    parser.add_argument("--prepare", action="store_true", help="only export the models")
    arguments = parser.parse_args()
    folders = {name: saved(name) for name in arguments.cases}
    if arguments.prepare:
        return

    print_heading("Recommenders", "tensorflow-cpu")
    tables: dict[str, dict[str, dict[str, float]]] = {figure: {} for figure in FIGURES}
    for name, folder in folders.items():
        answers = {}
        for contender in ["TensorFlow", *arguments.contenders]:
            figures, answers[contender] = in_fresh_process(measure, contender, name, folder)
            check(f"{contender}: {name}", answers[contender], answers["TensorFlow"])
            for table, figure in zip(tables.values(), figures, strict=True):
                table.setdefault(CASES[name].title, {})[contender] = figure
    for figure, table in tables.items():
        print_comparison(figure, table)


if __name__ == "__main__":
    main()
