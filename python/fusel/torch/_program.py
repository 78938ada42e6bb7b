"""A partitioned graph as one straight Python function, which calls regions and PyTorch in turn."""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import sympy
import torch
from torch import Tensor, fx
from torch._C._dynamo.guards import _empty_strided_cpu  # type: ignore[attr-defined]
from torch.utils._sympy.printers import PythonPrinter

from fusel import _native
from fusel._model import Options
from fusel.torch._movement import uninitialised
from fusel.torch._partition import IN_PLACE_FORMS, Partition, Region
from fusel.torch._region import Feed, build_region
from fusel.torch._survey import Survey, parent_of
from fusel.torch._table import Kind, example
from fusel.torch._values import size_of

BuiltRegion = tuple[_native.Region, list[Feed], list[fx.Node]]  # with its inputs and outputs


class Program:
    def __init__(self, module: fx.GraphModule, options: Options) -> None:
        self.module = module
        self.survey = Survey(module.graph)
        self.partition = Partition(module.graph, self.survey)
        self.regions: dict[Region, BuiltRegion] = {}
        self.unfilled: dict[Region, list[fx.Node]] = {}  # results that are only allocated
        self._needed: set[fx.Node] = set()  # as real tensors
        for step in reversed(self.partition.steps):
            if isinstance(step, Region):
                self._build(step, options)
            else:
                self._need(*step.all_input_nodes)

    def _need(self, *nodes: Feed) -> None:
        for node in nodes:
            if isinstance(node, fx.Node) and node not in self._needed:
                self._needed.add(node)
                if self.survey.kind(node) is Kind.VIEW:
                    self._need(*node.all_input_nodes)

    def _build(self, region: Region, options: Options) -> None:
        made = (
            result
            for node in sorted(region.nodes)
            for result in ([node] if isinstance(example(node), Tensor) else node.users)
        )
        outputs = [
            node
            for node in made
            if node in self._needed and node not in self.partition.kept_in and example(node) is not None
        ]
        self.unfilled[region] = [node for node in outputs if self._is_uninitialised(node)]
        outputs = [node for node in outputs if not self._is_uninitialised(node)]
        if outputs or any(self.survey.kind(node) is Kind.ASSIGN for node in region.nodes):
            call, feeds = build_region(region, outputs, self.survey, options)
            self.regions[region] = call, feeds, outputs
            self._need(*feeds)

    def _is_uninitialised(self, node: fx.Node) -> bool:
        return self.survey.translations[parent_of(node)].build is uninitialised

    def boxed_function(self) -> Callable[..., Any]:
        """For AOTAutograd: it takes its arguments in one list, which it empties."""
        function = _Writer(self).function(boxed=True)
        function._boxed_call = True  # type: ignore[attr-defined]
        return function

    def plain_function(self, written: Sequence[int]) -> Callable[..., Any]:
        """For Dynamo, in AOTAutograd's place: so it tells autograd itself which inputs it writes to."""
        return _Writer(self).function(boxed=False, written=written)

    def describe(self) -> str:
        lines = []
        for step in self.partition.steps:
            if isinstance(step, Region) and step in self.regions:
                _, feeds, outputs = self.regions[step]
                lines.append(f"  fusel: ({_listed(feeds)}) -> ({_listed(outputs)})")
                lines.append(f"         {_listed(sorted(step.nodes))}")
            elif isinstance(step, fx.Node) and step in self.survey.left_out:
                lines.append(f"  torch: {step} = {step.target}: {self.survey.left_out[step]}")
        return "\n".join(lines)


def _listed(items: Any) -> str:
    return ", ".join(map(str, items))


class _Writer:
    """Only names made up here and integers enter the source; all else is reached through its globals."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._survey = program.survey
        self._globals: dict[str, Any] = {"math": math, "torch": torch}
        self._names: dict[fx.Node, str] = {}
        self._lines: list[str] = []
        self._last_line_with: dict[str, int] = {}
        self._symbols: set[sympy.Symbol] = set()

    def function(self, boxed: bool, written: Sequence[int] = ()) -> Callable[..., Any]:
        placeholders = self._program.module.graph.find_nodes(op="placeholder")
        inputs = _listed(map(self._define, placeholders))
        self._lines.append(f"threads = {self._global(torch.get_num_threads)}()")
        if written:
            tensors = self._text(tuple(placeholders[i] for i in written))
            self._lines.append(f"{self._global(torch._C._increment_version)}({tensors})")
        for step in self._program.partition.steps:
            if isinstance(step, fx.Node):
                self._call_torch(step)
                continue
            self._allocate(self._program.unfilled[step])
            if step in self._program.regions:
                self._call_region(*self._program.regions[step])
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

    def _call_region(self, call: _native.Region, feeds: list[Feed], outputs: list[fx.Node]) -> None:
        self._allocate(outputs)
        self._lines.append(f"{self._global(call)}(threads, {_listed(map(self._text, feeds + outputs))})")

    def _allocate(self, nodes: list[fx.Node]) -> None:
        for node in nodes:
            self._lines.append(f"{self._define(node)} = {self._allocation(example(node))}")

    def _allocation(self, fake: Tensor) -> str:
        layout = _listed(self._text(tuple(map(size_of, each))) for each in (fake.shape, fake.stride()))
        dtype = self._global(fake.dtype)
        if fake.is_cpu:
            return f"{self._global(_empty_strided_cpu)}({layout}, {dtype})"
        return f"torch.empty_strided({layout}, dtype={dtype}, device={self._global(fake.device)})"

    def _call_torch(self, node: fx.Node) -> None:
        for source in node.all_input_nodes:
            self._make_view(source)
        if node.op == "output":
            self._lines.append(f"return {self._text(node.args[0])}")
            return
        target = IN_PLACE_FORMS[node.target] if node in self._program.partition.in_place else node.target
        callee = self._global(target._op if type(target) is torch._ops.OpOverload else target)
        arguments = [self._text(x) for x in node.args]
        if node.kwargs:
            arguments.append(f"**{self._text(node.kwargs)}")
        self._lines.append(f"{self._define(node)} = {callee}({_listed(arguments)})")

    def _make_view(self, node: fx.Node) -> None:
        if self._survey.kind(node) is Kind.VIEW and node not in self._names:
            self._call_torch(node)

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
