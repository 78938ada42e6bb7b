"""Whole ONNX models in fusel beside ONNX Runtime and OpenVINO. `make bench-models` runs this.

Each measurement has a fresh process. The contenders take turns, and the best turn of each stands. fusel's
results are checked against ONNX Runtime's. OpenVINO is held to float32, which the others compute in.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from chart import bar_chart
from harness import (
    THREADS,
    check,
    in_fresh_process,
    memory_mebibytes,
    parser_for,
    print_comparison,
    print_heading,
    warm_seconds,
)
from onnx_model_cases import CASES, Run

Load = Callable[[str], Run]
WARM, FIRST, MEMORY = "warm run, ms", "load to first result, ms", "peak memory, MiB"
REFERENCE = "ONNX Runtime"


def session_of(ort: Any, path: str, **keywords: str) -> Run:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = THREADS, 3
    return partial(ort.InferenceSession(path, options, ["CPUExecutionProvider"], **keywords).run, None)


def import_onnxruntime() -> Load:
    import onnxruntime

    return partial(session_of, onnxruntime)


def import_fusel(engine: str) -> Load:
    import fusel.onnxruntime

    return partial(session_of, fusel.onnxruntime, engine=engine)


def import_openvino() -> Load:
    import openvino

    def load(path: str) -> Run:
        settings = {"INFERENCE_NUM_THREADS": THREADS, "INFERENCE_PRECISION_HINT": "f32"}
        settings |= {"PERFORMANCE_HINT": "LATENCY", "ENABLE_HYPER_THREADING": True}  # or it may take fewer
        request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
        return lambda feeds: list(request.infer(feeds, share_inputs=True).values())

    return load


CONTENDERS: dict[str, Callable[[], Load]] = {
    REFERENCE: import_onnxruntime,
    "OpenVINO": import_openvino,
    "fusel": partial(import_fusel, "vm"),
    "fusel native": partial(import_fusel, "native"),
}


def measure(contender: str, name: str, path: Path) -> tuple[dict[str, float], Any]:
    load, work = CONTENDERS[contender](), CASES[name].make_work()
    start = time.perf_counter()
    run = load(str(path))
    result = work(run)
    first = time.perf_counter() - start
    warm = warm_seconds(partial(work, run), total=0.5)
    return {WARM: warm * 1e3, FIRST: first * 1e3, MEMORY: memory_mebibytes("VmHWM")}, result


def compare(name: str, contenders: list[str], turns: int) -> dict[str, list[dict[str, float]]]:
    """The figures of each contender's turns."""
    path = CASES[name].file()
    path.read_bytes()  # so that the first contender does not wait for the disk
    figures: dict[str, list[dict[str, float]]] = {contender: [] for contender in contenders}
    results = {}
    for contender in contenders * turns:
        measured, results[contender] = in_fresh_process(measure, contender, name, path)
        figures[contender].append(measured)
    wanted = (
        results[REFERENCE] if REFERENCE in results else in_fresh_process(measure, REFERENCE, name, path)[1]
    )
    for contender in contenders:
        if contender.startswith("fusel"):
            check(f"{contender}: {name}", [results[contender]], [wanted], CASES[name].tolerance)
    return figures


def main() -> None:
    parser = parser_for(__doc__, CASES, CONTENDERS, usual=[REFERENCE, "OpenVINO", "fusel"])
    parser.add_argument("--turns", type=int, default=2)
    parser.add_argument("--chart", type=Path, help="an SVG file to draw")
    parser.add_argument("--prepare", action="store_true", help="only download and export the models")
    arguments = parser.parse_args()
    if arguments.prepare:
        for name in arguments.cases:
            CASES[name].file()
        return

    print_heading("Whole ONNX models", "onnxruntime", "openvino")
    compared = {name: compare(name, arguments.contenders, arguments.turns) for name in arguments.cases}
    tables = {
        figure: {
            CASES[name].title: {each: min(turn[figure] for turn in turns) for each, turns in figures.items()}
            for name, figures in compared.items()
        }
        for figure in (WARM, FIRST, MEMORY)
    }
    for figure, table in tables.items():
        print_comparison(figure, table)
    if arguments.chart:
        caption = f"Whole ONNX models on {THREADS} threads. Shorter is better."
        arguments.chart.write_text(bar_chart(caption, {figure: tables[figure] for figure in (WARM, FIRST)}))


if __name__ == "__main__":
    main()
