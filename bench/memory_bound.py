"""Memory-bound kernels in fusel beside a plain copy, and beside its peers. `make bench-kernels` runs this.

Every result is checked against eager PyTorch's. The copy moves as many bytes as a case reads and writes.
"""

import io
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from harness import (
    THREADS,
    Cell,
    check,
    in_fresh_process,
    parser_for,
    print_heading,
    print_table,
    require_vectorised_inductor,
    warm_seconds,
)
from memory_bound_cases import CASES, Case, Indices

Run = Callable[[], Any]
Timings = dict[str, dict[str, float]]  # seconds, by contender and then by case

SIZES = {"64 MiB tensors, ms": (2**24, 1e3), "256 KiB tensors, µs": (2**16, 1e6)}  # elements, and the unit


# The contenders


def eager(case: Case, inputs: list[torch.Tensor]) -> Run:
    return partial(case.function, torch, *inputs)


def compiled(backend: str, case: Case, inputs: list[torch.Tensor]) -> Run:
    if backend == "inductor":
        require_vectorised_inductor()
    function = torch.compile(case.function, backend=backend, fullgraph=True, dynamic=False)
    return partial(function, torch, *inputs)


def xla(case: Case, inputs: list[torch.Tensor]) -> Run:
    import jax

    arrays = [jax.numpy.array(x.numpy()) for x in inputs]
    function = jax.jit(partial(case.function, jax.numpy))
    return lambda: jax.block_until_ready(function(*arrays))


def exported(case: Case, inputs: list[torch.Tensor]) -> tuple[bytes, dict[str, Any]]:
    class Module(torch.nn.Module):
        def forward(self, *args: torch.Tensor) -> Any:
            return case.function(torch, *args)

    feeds, file = {f"input{i}": x.numpy() for i, x in enumerate(inputs)}, io.BytesIO()
    torch.onnx.export(Module(), tuple(inputs), file, input_names=list(feeds), dynamo=False)
    return file.getvalue(), feeds


def onnxruntime(case: Case, inputs: list[torch.Tensor]) -> Run:
    from onnxruntime import InferenceSession, SessionOptions

    (model, feeds), options = exported(case, inputs), SessionOptions()
    options.intra_op_num_threads = THREADS
    return partial(InferenceSession(model, options).run, None, feeds)


def fusel_engine(engine: str, case: Case, inputs: list[torch.Tensor]) -> Run:
    import fusel

    model, feeds = exported(case, inputs)
    return partial(fusel.load(model, engine=engine, threads=THREADS).run, feeds)


RIVALS = {"eager": eager, "Inductor": partial(compiled, "inductor"), "XLA": xla, "ONNX Runtime": onnxruntime}
OURS = {
    "fusel torch": partial(compiled, "fusel"),
    "fusel": partial(fusel_engine, "vm"),
    "fusel native": partial(fusel_engine, "native"),
}
CONTENDERS: dict[str, Callable[[Case, list[torch.Tensor]], Run]] = {**RIVALS, **OURS}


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


def time_case(contender: str, name: str, size: int) -> float:
    case = CASES[name]
    inputs = make_inputs(case, size)
    expected = arrays_in(case.function(torch, *inputs))
    if contender == "copy":
        source = torch.ones(sum(x.nbytes for x in (*inputs, *expected)) // 8)
        return warm_seconds(partial(torch.empty_like(source).copy_, source))
    run = CONTENDERS[contender](case, inputs)
    check(f"{contender}: {name}", arrays_in(run()), expected, 1e-4)
    return warm_seconds(run)


def time_cases(contender: str, names: list[str]) -> dict[int, dict[str, float]]:
    torch.set_num_threads(THREADS)
    return {size: {name: time_case(contender, name, size) for name in names} for size, _ in SIZES.values()}


# Reporting


def speed_over(timings: Timings, contender: str, others: list[str]) -> list[float]:
    """For each case, how many times faster it is than the best of the others."""
    return [min(timings[other][name] for other in others) / mine for name, mine in timings[contender].items()]


def report(title: str, timings: Timings, unit: float) -> None:
    rows: dict[str, list[Cell]] = {
        name: [each[name] * unit for each in timings.values()] for name in timings["copy"]
    }
    rivals = [name for name in timings if name in RIVALS]
    for label, others, summary in (
        ("**speed / copy**, geometric mean", ["copy"], statistics.geometric_mean),
        ("**speed / best rival**, geometric mean", rivals, statistics.geometric_mean),
        ("speed / best rival, at worst", rivals, min),
    ):
        if others:
            rows[label] = [
                None if name in ("copy", *others) else summary(speed_over(timings, name, others))
                for name in timings
            ]
    print_table(title, timings, rows)


def main() -> None:
    arguments = parser_for(
        __doc__, CASES, CONTENDERS, usual=["ONNX Runtime", "fusel", "fusel native"]
    ).parse_args()
    print_heading("Memory-bound kernels", "onnxruntime", "torch")
    measured = {
        name: in_fresh_process(time_cases, name, arguments.cases, keep_memory=True)
        for name in ["copy", *arguments.contenders]
    }
    for title, (size, unit) in SIZES.items():
        report(title, {name: by_size[size] for name, by_size in measured.items()}, unit)


if __name__ == "__main__":
    main()
