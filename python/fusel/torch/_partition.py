"""Splits a graph, in one walk, into regions for fusel and the nodes that stay with PyTorch.

Nodes that fusel can translate wait in connected groups. A group is placed only when its result is
needed, so that it takes in as much as it can; it then joins a region that already has its data in
hand if there is one, and otherwise starts a new one. PyTorch's nodes keep their order.
"""

from collections import defaultdict
from dataclasses import dataclass, field

import torch
from torch import fx

from fusel.torch._survey import Survey, parent_of, tensors_of
from fusel.torch._table import Kind, example
from fusel.torch._values import size_of

aten = torch.ops.aten

# PyTorch's own operators that would copy a whole input to change a part of it.
IN_PLACE_FORMS: dict[object, object] = {
    aten.index_put.default: aten.index_put_.default,
    aten.index_copy.default: aten.index_copy_.default,
    aten.index_add.default: aten.index_add_.default,
    aten.scatter.src: aten.scatter_.src,
    aten.scatter_add.default: aten.scatter_add_.default,
}


@dataclass(eq=False)
class Region:
    device: torch.device
    nodes: list[fx.Node] = field(default_factory=list)


class Partition:
    def __init__(self, graph: fx.Graph, survey: Survey) -> None:
        self.steps: list[Region | fx.Node] = []
        self.kept_in: dict[fx.Node, fx.Node] = {}  # results that stay in the input they are written to
        self.in_place: set[fx.Node] = set()  # PyTorch's nodes that run in their in-place form

        self._survey = survey
        self._sources: dict[fx.Node, list[fx.Node]] = {}  # what a node reads, seen through views
        self._waiting: dict[fx.Node, Region] = {}
        self._step_of: dict[fx.Node, int] = {}
        self._last_region_with: dict[fx.Node, int] = {}
        self._readers: dict[fx.Node, list[fx.Node]] = defaultdict(list)  # by the storage they read
        self._barrier = -1  # no group may be placed before this step
        results = graph.output_node().all_input_nodes
        self._returned = {survey.storage[node] for node in results}
        self._urgent = {parent_of(node) for node in self._returned}
        for node in graph.nodes:
            if node.op in ("call_function", "output") and node not in survey.formulas:
                self._visit(node)

    def _visit(self, node: fx.Node) -> None:
        kind = self._survey.kind(node)
        self._sources[node] = [] if kind is Kind.CONSTANT else self._find_sources(node)
        if kind is Kind.VIEW or (kind and parent_of(node) is not node):
            return
        for source in self._sources[node]:
            self._readers[self._survey.storage[source]].append(node)
        if kind is None:
            self._add_torch_node(node)
        elif kind is Kind.ASSIGN:
            self._add_assignment(node)
        else:
            self._add_to_group(node)
            if node in self._urgent:  # waiting would only keep its operands alive
                self._place(node)

    def _find_sources(self, node: fx.Node) -> list[fx.Node]:
        sources: list[fx.Node] = []
        for source in node.all_input_nodes:
            kind = self._survey.kind(source)
            if kind is Kind.VIEW:
                sources += self._sources[source]
            elif source not in self._survey.formulas:
                sources.append(parent_of(source) if kind else source)
        return sources

    def _data_sources(self, node: fx.Node) -> list[fx.Node]:
        return [x for x in self._sources[node] if self._survey.kind(x) is not Kind.CONSTANT]

    def _add_torch_node(self, node: fx.Node) -> None:
        mutates = isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable
        for source in list(self._waiting) if mutates else self._sources[node]:
            self._place(source)
        self._step_of[node] = len(self.steps)
        self.steps.append(node)
        if mutates:
            self._barrier = len(self.steps)

    def _add_to_group(self, node: fx.Node) -> None:
        group = self._waiting[node] = Region(tensors_of(node)[0].device, [node])
        for source in self._data_sources(node):
            other = self._waiting.get(source, group)
            if other.device != group.device:
                self._place(source)
            elif other is not group:
                smaller, group = sorted((other, group), key=lambda each: len(each.nodes))
                group.nodes += smaller.nodes
                self._waiting.update(dict.fromkeys(smaller.nodes, group))

    def _place(self, node: fx.Node, earliest: int = -1) -> None:
        """Gives the node's group its step, unless it has one."""
        group = self._waiting.get(node)
        if group is None:
            return
        sources = [x for member in group.nodes for x in self._data_sources(member)]
        earliest = max(earliest, self._barrier, *(self._step_of.get(x, -1) for x in sources))
        with_data = max((self._last_region_with.get(x, -1) for x in sources), default=-1)
        for step in (with_data, len(self.steps) - 1):
            region = self.steps[step] if step >= max(earliest, 0) else None
            if isinstance(region, Region) and region.device == group.device:
                region.nodes += group.nodes
                break
        else:
            step = len(self.steps)
            self.steps.append(group)
        for member in group.nodes:
            del self._waiting[member]
            self._step_of[member] = step
        self._last_region_with.update(dict.fromkeys((*group.nodes, *sources), step))

    def _add_assignment(self, node: fx.Node) -> None:
        """The write comes after every read of the old contents, or in the same region."""
        target, value = node.all_input_nodes[0], node.all_input_nodes[-1]
        readers = [reader for reader in self._readers[target] if reader is not node]
        for reader in (*readers, *self._data_sources(node)):
            self._place(reader)
        last_read = max((self._step_of[reader] for reader in readers), default=-1)
        self.kept_in[node] = target
        may_stay = value not in self._returned and value not in self.kept_in and _alike(value, target)
        if may_stay and self._can_run_in_place(value, target, last_read):
            self.in_place.add(value)
            self._step_of[node] = self._step_of[value]
            return
        self._add_to_group(node)
        self._place(node, earliest=last_read)
        made_here = self._step_of.get(parent_of(value)) == self._step_of[node]
        if may_stay and made_here and self._survey.kind(value) is Kind.COMPUTE:
            self.kept_in[value] = target
        self._step_of[target] = self._step_of[node] + 1  # a later read must see the new contents

    def _can_run_in_place(self, value: fx.Node, target: fx.Node, last_read: int) -> bool:
        return (
            value.target in IN_PLACE_FORMS
            and value.args[0] is target
            and self._step_of[value] == last_read
            and all(self._survey.storage[x] is not target for x in value.all_input_nodes[1:])
        )


def _alike(a: fx.Node, b: fx.Node) -> bool:
    def layout(tensor: torch.Tensor) -> object:
        return tensor.dtype, tensor.device, [size_of(n) for n in (*tensor.shape, *tensor.stride())]

    return layout(example(a)) == layout(example(b))
