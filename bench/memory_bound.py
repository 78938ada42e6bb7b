"""Memory-bound kernels in fusel beside PyTorch, XLA, ONNX Runtime and a plain copy. `make bench` runs this.

Every result is checked against eager PyTorch's. The copy moves as many bytes as a case reads and writes.
"""

import argparse
import io
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from chart import bar_chart
from harness import in_fresh_process, print_row, require_vectorised_inductor, seconds, warm_seconds
from memory_bound_cases import CASES, Case, Indices

Run = Callable[[], Any]
Start = Callable[[], Run]  # all that a user waits for before the first run

SIZES = {"64 MiB tensors": 2**24, "256 KiB tensors": 2**16}


class Timing(NamedTuple):
    warm: float
    first: float


Timings = dict[str, dict[str, Timing]]  # by contender, then by case


# The contenders


def eager(case: Case, inputs: list[torch.Tensor]) -> Start:
    return lambda: partial(case.function, torch, *inputs)


def compiled(backend: str, case: Case, inputs: list[torch.Tensor]) -> Start:
    if backend == "inductor":
        require_vectorised_inductor()
    return lambda: partial(torch.compile(case.function, backend=backend, fullgraph=True), torch, *inputs)


def xla(case: Case, inputs: list[torch.Tensor]) -> Start:
    import jax

    arrays = [jax.numpy.array(x.numpy()) for x in inputs]
    function = jax.jit(partial(case.function, jax.numpy))
    return lambda: lambda: jax.block_until_ready(function(*arrays))


def exported(case: Case, inputs: list[torch.Tensor]) -> tuple[bytes, dict[str, Any]]:
    class Module(torch.nn.Module):
        def forward(self, *args: torch.Tensor) -> Any:
            return case.function(torch, *args)

    feeds, file = {f"input{i}": x.numpy() for i, x in enumerate(inputs)}, io.BytesIO()
    torch.onnx.export(Module(), tuple(inputs), file, input_names=list(feeds), dynamo=False)
    return file.getvalue(), feeds


def onnxruntime(case: Case, inputs: list[torch.Tensor]) -> Start:
    from onnxruntime import InferenceSession, SessionOptions

    (model, feeds), options = exported(case, inputs), SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return lambda: partial(InferenceSession(model, options).run, None, feeds)


def fusel_engine(engine: str, case: Case, inputs: list[torch.Tensor]) -> Start:
    import fusel

    model, feeds = exported(case, inputs)
    return lambda: partial(fusel.load(model, engine=engine, threads=torch.get_num_threads()).run, feeds)


RIVALS = {"eager": eager, "Inductor": partial(compiled, "inductor"), "XLA": xla, "ONNX Runtime": onnxruntime}
OURS = {
    "fusel torch": partial(compiled, "fusel"),
    "fusel vm": partial(fusel_engine, "vm"),
    "fusel native": partial(fusel_engine, "native"),
}
CONTENDERS: dict[str, Callable[[Case, list[torch.Tensor]], Start]] = {**RIVALS, **OURS}


# Measuring


def make_inputs(case: Case, size: int) -> list[torch.Tensor]:
    torch.manual_seed(0)
    shapes = case.inputs(size)
    return [
        torch.randint(shapes[0][0], x.shape) if isinstance(x, Indices) else torch.randn(x) for x in shapes
    ]


def arrays_in(result: Any) -> list[Any]:
    parts = result.values() if isinstance(result, dict) else result
    return [np.asarray(x) for x in (parts if isinstance(result, (dict, list, tuple)) else [result])]


def time_case(contender: str, name: str, size: int) -> Timing:
    case = CASES[name]
    inputs = make_inputs(case, size)
    expected = arrays_in(case.function(torch, *inputs))
    if contender == "copy":
        source = torch.ones(sum(x.nbytes for x in (*inputs, *expected)) // 8)
        return Timing(warm_seconds(partial(torch.empty_like(source).copy_, source)), 0)
    start, runs = CONTENDERS[contender](case, inputs), []
    first = seconds(lambda: runs.append(start())) + seconds(runs[0])
    for got, want in zip(arrays_in(runs[0]()), expected, strict=True):
        np.testing.assert_allclose(got, want, 1e-3, 1e-3 * want.std(), err_msg=f"{contender}: {name}")
    return Timing(warm_seconds(runs[0]), first)


def time_cases(contender: str, names: list[str], size: int) -> dict[str, Timing]:
    return {name: time_case(contender, name, size) for name in names}


# Reporting


def speed_over(timings: Timings, contender: str, others: list[str]) -> list[float]:
    """For each case, how many times faster it is than the best of the others."""
    mine = timings[contender]
    return [min(timings[other][name].warm for other in others) / mine[name].warm for name in mine]


def report(title: str, timings: Timings) -> None:
    print_row(f"{title}, µs", timings)
    for name in timings["copy"]:
        print_row(name, (each[name].warm * 1e6 for each in timings.values()))
    firsts = (statistics.median(timing.first for timing in each.values()) for each in timings.values())
    print_row("first result, median ms", (first * 1e3 or None for first in firsts))
    rivals = [name for name in timings if name in RIVALS]
    for label, others, summary in (
        ("speed / copy, geomean", ["copy"], statistics.geometric_mean),
        ("speed / best rival, geomean", rivals, statistics.geometric_mean),
        ("speed / best rival, worst", rivals, min),
    ):
        if others:
            print_row(label, (summary(speed_over(timings, name, others)) for name in timings), digits=2)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--chart", type=Path, help="an SVG file to draw")
    arguments = parser.parse_args()

    panels = {}
    for title, size in SIZES.items():
        everyone = ["copy", *arguments.contenders]
        timings = {name: in_fresh_process(time_cases, name, arguments.cases, size) for name in everyone}
        report(title, timings)
        panels[title] = {
            name: statistics.geometric_mean(speed_over(timings, name, ["copy"]))
            for name in arguments.contenders
        }
    if arguments.chart:
        caption = (
            f"Speed as a share of a plain copy's: geometric mean of {len(arguments.cases)} "
            f"memory-bound kernels, {torch.get_num_threads()} threads"
        )
        arguments.chart.write_text(bar_chart(caption, panels, highlighted=set(OURS)))


if __name__ == "__main__":
    main()
