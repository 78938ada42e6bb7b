"""One region, translated and built into a fusel model that serves every size."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import sympy
import torch
from torch import Tensor, fx

from fusel import _native
from fusel._source import Options
from fusel.torch._partition import Region
from fusel.torch._survey import Survey, parent_of
from fusel.torch._table import Kind, example
from fusel.torch._values import (
    DTYPE_NAMES,
    FEED,
    LITERAL,
    RESULT,
    WEIGHT,
    Value,
    as_value,
    bools_in,
    number_dtype,
    shape_of,
)

Feed: TypeAlias = fx.Node | sympy.Basic


class BuiltRegion(NamedTuple):
    call: _native.Region
    model: _native.Model
    feeds: list[Feed]  # what the call takes before its outputs
    outputs: Sequence[fx.Node]
    reused: Mapping[fx.Node, fx.Node]  # further outputs, each with the feed that it is written over


class Translator:
    """Turns a region's nodes into Values, listed in `values` each after its inputs.

    `source` gives the Value for a tensor that comes from outside the region, and `size` for a formula of
    the graph's symbols, unless those are fed.
    """

    def __init__(
        self,
        region: Region,
        survey: Survey,
        source: Callable[[fx.Node], Value],
        size: Callable[[sympy.Basic], Value] | None = None,
    ) -> None:
        self._source, self._size = source, size
        self.values: list[Value] = []
        self._survey = survey
        self._members = set(region.nodes)
        self._known: dict[fx.Node, Any] = {}
        for node in sorted(self._with_views(region.nodes)):
            self.value_of(node)

    def _with_views(self, nodes: Sequence[fx.Node]) -> set[fx.Node]:
        """A chain of views may be too long to follow by recursion."""
        found, pending = set(nodes), list(nodes)
        while pending:
            for source in pending.pop().all_input_nodes:
                if source not in found and self._survey.kind(source) is Kind.VIEW:
                    found.add(source)
                    pending.append(source)
        return found

    def value_of(self, node: fx.Node) -> Any:
        if not isinstance(example(node), (Tensor, list, tuple)):
            return self._number(node)
        if node not in self._known:
            self._known[node] = self._translate(node)
        return self._known[node]

    def output(self, node: fx.Node) -> Value:
        """A tensor of its own, even if the node only copies another."""
        value = self.value_of(node)
        value = value if isinstance(value, Value) else as_value(value, number_dtype(value))
        return self.record(Value("cast", value.dtype, value), node.name)

    def _number(self, node: fx.Node) -> Any:
        number = example(node)
        formula = self._survey.formulas.get(node)
        if number is None or isinstance(formula, sympy.Integer):
            return number if formula is None else int(formula)
        value = Value(FEED, number_dtype(number), source=node if formula is None else formula)
        value.example = {torch.bool: True, torch.int64: 1, torch.float64: 1.0}[value.dtype]
        return value

    def _translate(self, node: fx.Node) -> Any:
        parent, fake = parent_of(node), example(node)
        if parent not in self._members and self._survey.kind(node) not in (Kind.VIEW, Kind.CONSTANT):
            return self._finish(self._source(node), node)
        if parent is not node:
            return self._finish(self.value_of(parent)[node.args[1]], node)
        args, kwargs = fx.node.map_arg((node.args, node.kwargs), self.value_of)  # type: Any, Any
        translation = self._survey.translations[node]
        built = translation.build(
            fake, *args, **kwargs, **{k: read(node) for k, read in translation.reads.items()}
        )
        return self._finish(built, node) if isinstance(fake, Tensor) else built

    def _finish(self, value: Value, node: fx.Node) -> Value:
        value = value.cast(example(node).dtype)
        value.example, value.is_image = example(node), node in self._survey.images
        return self.record(value, node.name)

    def record(self, value: Value, origin: str) -> Value:
        if not value.name:
            if self._size and value.op == FEED:
                value.op, value.inputs = "cast", (self._size(value.source),)
            for operand in filter(None, value.inputs):
                self.record(operand, origin)
            if value.op == RESULT and value.inputs[0]:
                value.name = f"{value.inputs[0].name}:{value.source}"
            else:
                value.name = f"{origin}.{len(self.values)}"
            self.values.append(value)
        return value


def needed(values: Sequence[Value], roots: Sequence[Value]) -> list[Value]:
    live: set[Value | None] = set(roots)
    for value in reversed(values):
        if value in live:
            live.update(value.inputs)
    return [value for value in values if value in live]


def _add_feeds(builder: _native.Builder, values: Sequence[Value]) -> dict[Feed, str]:
    """A size that some fed tensor has is read from its shape, and needs no feed of its own."""
    feeds: dict[Feed, str] = {}
    axis_with_size: dict[object, tuple[str, int]] = {}
    fed = [value for value in values if value.op == FEED]
    for value in sorted(fed, key=lambda each: not isinstance(each.source, fx.Node)):
        if value.source in feeds:
            value.name = feeds[value.source]
        elif value.source in axis_with_size:
            tensor, axis = axis_with_size[value.source]
            builder.node(value.name, "shape", (tensor,), {"axis": axis})
        else:
            fake = example(value.source)
            shape = shape_of(fake) if isinstance(fake, Tensor) else ()
            known = tuple(size if isinstance(size, int) else None for size in shape)
            builder.input(value.name, (DTYPE_NAMES[value.dtype], known))
            feeds[value.source] = value.name
            for axis, size in enumerate(shape):
                axis_with_size.setdefault(size, (value.name, axis))
    return feeds


def add_node(builder: _native.Builder, value: Value, after: Sequence[Value] = ()) -> None:
    if value.op == LITERAL:
        builder.constant(value.name, np.array(value.source, DTYPE_NAMES[value.dtype]))
    elif value.op == WEIGHT:
        builder.constant(value.name, value.source)
    elif value.op not in (FEED, RESULT):
        inputs = tuple(operand.name if operand else "" for operand in value.inputs)
        attributes = {"dtype": DTYPE_NAMES[value.dtype]} if value.op == "cast" else value.attributes
        builder.node(value.name, value.op, (*inputs, *(f"^{x.name}" for x in after)), attributes)


def _fed_unless_among(constants: Mapping[fx.Node, Tensor], node: fx.Node) -> Value:
    dtype = example(node).dtype
    if node in constants:
        return Value(WEIGHT, dtype, source=constants[node])
    return (
        bools_in(Value(FEED, torch.uint8, source=node))
        if dtype == torch.bool
        else Value(FEED, dtype, source=node)
    )


class RegionDraft:
    """A region that is translated, so that its feeds are known before it is settled where its outputs go."""

    def __init__(
        self, region: Region, outputs: Sequence[fx.Node], survey: Survey, constants: Mapping[fx.Node, Tensor]
    ) -> None:
        translator = Translator(region, survey, partial(_fed_unless_among, constants))
        self.outputs = {node: translator.output(node) for node in outputs}
        self._writes = [
            translator.value_of(node) for node in region.nodes if survey.kind(node) is Kind.ASSIGN
        ]
        self._builder, self._device = _native.Builder(), region.device
        values = needed(translator.values, [*self.outputs.values(), *self._writes])
        self.feeds = _add_feeds(self._builder, values)
        for value in values:
            add_node(self._builder, value)

    def build(self, options: Options, reused: Mapping[fx.Node, fx.Node]) -> BuiltRegion:
        """`reused` has the feed that each of some outputs is written over."""
        targets = [value.name for value in self._writes]
        for output, feed in reused.items():
            name = self.outputs[output].name
            targets.append(f"{name}.reuse")
            self._builder.node(targets[-1], "assign", (self.feeds[feed], name), {})
        fetches = {node: value.name for node, value in self.outputs.items() if node not in reused}
        if self._device.type == "cuda":
            options = (*options, ("engine", "cuda"))
        model = self._builder.finish(options, torch._C.__file__)
        call = _native.Region(
            model,
            tuple(self.feeds.values()),
            tuple(fetches.values()),
            tuple(targets),
            Tensor,
            partial(torch.empty, dtype=torch.uint8, device=self._device),
        )
        return BuiltRegion(call, model, list(self.feeds), list(fetches), reused)
