"""Splits a graph, in one walk, into regions for fusel and the nodes that stay with PyTorch.

Nodes that fusel can translate wait in connected groups. A group is placed only when its result is
needed or its operands pile up, so that it takes in as much as it can; it then joins a region that
already has its data in hand if there is one, and otherwise starts a new one. PyTorch's nodes keep
their order.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import torch
from torch import fx

from fusel.torch._survey import Survey, parent_of, results_of, tensors_of
from fusel.torch._table import Kind, example
from fusel.torch._values import layout_of
from fusel.torch._writes import write_in_place

# A group stops waiting once it alone keeps alive more than so many times the memory of its results,
HOARDING_FACTOR = 3
HOARDING_BYTES = 1 << 20  # and at least this much.

# A region holds all its operands and results from its start to its end. So each pass of training is cut into
# about so many, with equal shares of what is saved, unless a share is less than so much. It is cut before a
# product, which reads from memory anyway.
FORWARD_REGIONS, BACKWARD_REGIONS = 4, 8
LEAST_SHARE_BYTES = 4 << 20
PRODUCTS = ("mm", "addmm", "bmm", "convolution", "convolution_backward")


@dataclass(eq=False)
class Region:
    device: torch.device
    nodes: list[fx.Node] = field(default_factory=list)


class Partition:
    def __init__(self, graph: fx.Graph, survey: Survey) -> None:
        self.steps: list[Region | fx.Node] = []
        self.kept_in: dict[fx.Node, fx.Node] = {}  # results that stay in the input they are written to

        self._survey = survey
        self._sources: dict[fx.Node, list[fx.Node]] = {}  # what a node reads, seen through views
        self._waiting: dict[fx.Node, Region] = {}
        self._step_of: dict[fx.Node, int] = {}
        self._last_region_with: dict[fx.Node, int] = {}
        self._readers: dict[fx.Node, list[fx.Node]] = defaultdict(list)  # by the storage they read
        self._grown: dict[fx.Node, None] = {}  # what has joined a group since PyTorch's last node
        self._barrier = -1  # no group may be placed before this step
        results = graph.output_node().all_input_nodes
        self._returned = {survey.storage[node] for node in results}
        self._urgent = {parent_of(node) for node in self._returned}
        cuts = _cuts_for_memory(graph, survey)
        for node in graph.nodes:
            if node in cuts:
                self._end_regions()
            if node.op in ("call_function", "output") and node not in survey.formulas:
                self._visit(node)

    def _end_regions(self) -> None:
        for node in list(self._waiting):
            self._place(node)
        self._barrier = len(self.steps)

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
        if node.target is write_in_place:
            for reader in self._readers[self._survey.storage[node.all_input_nodes[0]]]:
                self._place(reader)
        self._place_hoarders(node)
        self._step_of[node] = len(self.steps)
        self.steps.append(node)
        if mutates:
            self._barrier = len(self.steps)

    def _place_hoarders(self, now: fx.Node) -> None:
        """Otherwise a running sum of PyTorch's results would hold all its terms until the end."""

        def is_read_later(node: fx.Node) -> bool:
            return any(reader >= now for reader in self._survey.readers[node][-1:])

        for group in dict.fromkeys(self._waiting[node] for node in self._grown if node in self._waiting):
            owners = {self._survey.storage[x] for member in group.nodes for x in self._data_sources(member)}
            made = (x for x in owners if x.op == "call_function" and parent_of(x) not in self._waiting)
            held = sum(_bytes_of(x) for x in made if not is_read_later(x))
            results = (x for node in group.nodes for x in results_of(node) if is_read_later(x))
            if held >= HOARDING_BYTES and held > HOARDING_FACTOR * sum(map(_bytes_of, results)):
                self._place(group.nodes[0])
        self._grown.clear()

    def _add_to_group(self, node: fx.Node) -> None:
        self._grown[node] = None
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
        alike = layout_of(example(value)) == layout_of(example(target))
        may_stay = alike and value not in self._returned and value not in self.kept_in
        self._add_to_group(node)
        self._place(node, earliest=last_read)
        made_here = self._step_of.get(parent_of(value)) == self._step_of[node]
        if may_stay and made_here and self._survey.kind(value) is Kind.COMPUTE:
            self.kept_in[value] = target
        self._step_of[target] = self._step_of[node] + 1  # a later read must see the new contents


def _saved_bytes(graph: fx.Graph, survey: Survey) -> tuple[Counter[fx.Node], int]:
    """What each node saves, or is the last to read of that; and how many regions should share it."""
    inputs, by_node = graph.find_nodes(op="placeholder"), Counter[fx.Node]()
    if any(node.name.startswith("tangents") for node in inputs):
        for node in inputs:
            if survey.readers[node] and not node.name.startswith("primals"):
                by_node[survey.readers[node][-1]] += _bytes_of(node, as_traced=True)
        return by_node, BACKWARD_REGIONS
    if any(node.name.startswith("primals") for node in inputs):
        for node in {survey.storage[x] for x in graph.output_node().all_input_nodes}.difference(inputs):
            by_node[node] = _bytes_of(node, as_traced=True)
    return by_node, FORWARD_REGIONS


def _cuts_for_memory(graph: fx.Graph, survey: Survey) -> set[fx.Node]:
    saved, regions = _saved_bytes(graph, survey)
    enough = max(saved.total() // regions, LEAST_SHARE_BYTES)
    cuts, held = set(), 0
    for node in graph.nodes:
        if held >= enough and node in survey.translations and getattr(node.target, "_opname", "") in PRODUCTS:
            cuts.add(node)
            held = 0
        held += saved[node]
    return cuts


def _bytes_of(node: fx.Node, as_traced: bool = False) -> int:
    """A size that may change counts as large, unless the traced call is to stand for the others."""

    def extent(size: int | torch.SymInt) -> int:
        return size if isinstance(size, int) else int((as_traced and size.node.hint) or HOARDING_BYTES)

    return sum(x.element_size() * math.prod(map(extent, x.shape)) for x in tensors_of(node))
