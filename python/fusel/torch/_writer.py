"""Writes a Program as one straight Python function, which calls regions and PyTorch in turn."""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import sympy
import torch
from torch import Tensor, fx
from torch._C._dynamo.guards import _empty_strided_cpu  # type: ignore[attr-defined]
from torch.autograd import profiler
from torch.utils._sympy.printers import PythonPrinter

from fusel.torch._layouts import channels_last_strides
from fusel.torch._partition import Region
from fusel.torch._profile import RECORDINGS, call_profiled
from fusel.torch._program import Program
from fusel.torch._reuse import unshared
from fusel.torch._survey import parent_of
from fusel.torch._table import Kind, example
from fusel.torch._values import Size, shape_of, size_of


def boxed_function(program: Program) -> Callable[..., Any]:
    """For AOTAutograd: it takes its arguments in one list, which it empties."""
    function = _Writer(program).function(boxed=True)
    function._boxed_call = True  # type: ignore[attr-defined]
    return function


def plain_function(program: Program, written: Sequence[int]) -> Callable[..., Any]:
    """For Dynamo, in AOTAutograd's place: so it tells autograd itself which inputs it writes to."""
    return _Writer(program).function(boxed=False, written=written)


def _as_stored(gradient: Any) -> Any:
    """Dynamo traces again for an input with a lazy sign or conjugate, but nothing does for a gradient."""
    if not isinstance(gradient, Tensor):
        return gradient
    if gradient.is_sparse:
        return gradient.to_dense()
    if gradient._is_zerotensor():  # which has no memory
        return torch.zeros(gradient.shape, dtype=gradient.dtype, device=gradient.device)
    return gradient.resolve_conj().resolve_neg() if gradient.is_neg() or gradient.is_conj() else gradient


def _name_of(region: Region) -> str:
    """Such as "fusel::add_relu"."""
    most_named = 6
    operators = dict.fromkeys(getattr(node.target, "_opname", "").strip("_") for node in sorted(region.nodes))
    return "fusel::" + "_".join(list(operators)[:most_named])


def _listed(items: Any) -> str:
    return ", ".join(map(str, items))


class _Writer:
    """Only names made up here and integers enter the source; all else is reached through its globals."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._survey = program.survey
        self._globals: dict[str, Any] = {"math": math, "torch": torch, "profiler": profiler}
        self._names: dict[fx.Node, str] = {}
        self._lines: list[str] = []
        self._last_line_with: dict[str, int] = {}
        self._symbols: set[sympy.Symbol] = set()

    def function(self, boxed: bool, written: Sequence[int] = ()) -> Callable[..., Any]:
        placeholders = self._program.module.graph.find_nodes(op="placeholder")
        inputs = _listed(map(self._define, placeholders))
        self._lines.append(f"threads = {self._global(torch.get_num_threads)}()")
        self._lines.append(f"profiling = profiler._is_profiler_enabled or {self._global(RECORDINGS)}")
        for name in (self._text(node) for node in placeholders if node.name.startswith("tangents")):
            self._lines.append(f"{name} = {self._global(_as_stored)}({name})")
        if written:
            tensors = self._text(tuple(placeholders[i] for i in written))
            self._lines.append(f"{self._global(torch._C._increment_version)}({tensors})")
        for step in self._program.partition.steps:
            if isinstance(step, fx.Node):
                self._call_torch(step)
                continue
            self._allocate(self._program.unfilled[step])
            if step in self._program.regions:
                self._call_region(step)
        unpack = [f"[{inputs}] = args", "args.clear()"] if boxed else []
        body = [*unpack, *self._read_symbols(), *self._lines_that_free()]
        source = "\n    ".join([f"def fused_graph({'args' if boxed else inputs}):", *body])
        exec(compile(source, "<fusel>", "exec"), self._globals)
        function: Callable[..., Any] = self._globals.pop("fused_graph")
        return function

    def _read_symbols(self) -> list[str]:
        places = {symbol: self._survey.symbols[symbol] for symbol in self._symbols}
        return [f"{symbol} = {self._names[node]}{query}" for symbol, (node, query) in places.items()]

    def _lines_that_free(self) -> list[str]:
        """Each tensor is dropped after its last use."""
        dying = defaultdict(list)
        for name, line in self._last_line_with.items():
            dying[line].append(name)
        return [
            f"{line}; del {_listed(dying[i])}" if dying[i] else line
            for i, line in enumerate(self._lines[:-1])
        ] + self._lines[-1:]

    def _call_region(self, region: Region) -> None:
        call, model, feeds, outputs, reused = self._program.regions[region]
        for saved in (feed for feed in reused.values() if feed.op == "placeholder"):
            name, strides = self._text(saved), self._text(self._strides(saved))
            self._lines.append(f"{name} = {name}.data; {name} = {self._global(unshared)}({name}, {strides})")
        self._allocate(outputs)
        profiled = partial(call_profiled, _name_of(region), model, call)
        callee = f"({self._global(profiled)} if profiling else {self._global(call)})"
        self._lines.append(f"{callee}(threads, {_listed(map(self._text, [*feeds, *outputs]))})")
        for output, feed in reused.items():
            self._lines.append(f"{self._define(output)} = {self._text(feed)}")

    def _allocate(self, nodes: Sequence[fx.Node]) -> None:
        for node in nodes:
            self._lines.append(f"{self._define(node)} = {self._allocation(node)}")

    def _strides(self, node: fx.Node) -> tuple[Size, ...]:
        if node in self._program.channels_last:
            return channels_last_strides(shape_of(example(node)))
        return tuple(map(size_of, example(node).stride()))

    def _allocation(self, node: fx.Node) -> str:
        fake = example(node)
        layout = _listed(map(self._text, (shape_of(fake), self._strides(node))))
        dtype = self._global(fake.dtype)
        if fake.is_cpu:
            return f"{self._global(_empty_strided_cpu)}({layout}, {dtype})"
        return f"torch.empty_strided({layout}, dtype={dtype}, device={self._global(fake.device)})"

    def _call_torch(self, node: fx.Node) -> None:
        for view in self._missing_views(node):
            self._write_call(view)
        self._write_call(node)

    def _write_call(self, node: fx.Node) -> None:
        if node.op == "output":
            self._lines.append(f"return {self._text(node.args[0])}")
            return
        target = node.target
        callee = self._global(target._op if type(target) is torch._ops.OpOverload else target)
        arguments = [self._text(x) for x in node.args]
        if node.kwargs:
            arguments.append(f"**{self._text(node.kwargs)}")
        self._lines.append(f"{self._define(node)} = {callee}({_listed(arguments)})")

    def _missing_views(self, node: fx.Node) -> list[fx.Node]:
        missing, pending = set(), [node]
        while pending:
            for source in pending.pop().all_input_nodes:
                if self._survey.kind(source) is Kind.VIEW and not (
                    source in self._names or source in missing
                ):
                    missing.add(source)
                    pending.append(source)
        return sorted(missing)

    def _define(self, node: fx.Node) -> str:
        name = self._names[node] = f"value{len(self._names)}"
        self._last_line_with[name] = len(self._lines)
        return name

    def _global(self, value: object) -> str:
        name = f"global{len(self._globals)}"
        self._globals[name] = value
        return name

    def _text(self, value: Any) -> str:
        if isinstance(value, fx.Node):
            return self._node_text(value)
        if isinstance(value, sympy.Basic):
            self._symbols |= value.free_symbols
            return str(PythonPrinter().doprint(value))
        if isinstance(value, (list, tuple)):
            items = "".join(f"{self._text(item)}, " for item in value)
            return f"[{items}]" if isinstance(value, list) else f"({items})"
        if isinstance(value, dict):
            return f"{{{_listed(f'{self._text(k)}: {self._text(v)}' for k, v in value.items())}}}"
        return repr(value) if value is None or type(value) in (int, bool) else self._global(value)

    def _node_text(self, node: fx.Node) -> str:
        node = self._program.partition.kept_in.get(node, node)
        if node in self._survey.formulas:
            return self._text(self._survey.formulas[node])
        if node.op == "get_attr":
            return self._global(operator.attrgetter(str(node.target))(self._program.module))
        if node not in self._names and parent_of(node) is not node and example(node) is None:
            return "None"
        self._last_line_with[self._names[node]] = len(self._lines)
        return self._names[node]
