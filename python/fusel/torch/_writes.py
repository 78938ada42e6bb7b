"""Puts writes to parts of a tensor back in place, where they would otherwise copy all of it.

Tracing turns `x[i] = y` into an operator that gives a new x. A region makes that cheap, but only between
its own start and end. So where PyTorch works between the writes, they are left to it, in x's own memory.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch._prims_common import is_contiguous_or_false, is_non_overlapping_and_dense_or_false
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from fusel.torch._survey import Survey, parent_of
from fusel.torch._table import Kind, example
from fusel.torch._values import layout_of, size_of

aten = torch.ops.aten

# scatter(x, new, *where) is x with `new` in the place of view(x, *where).
VIEW_OF_SCATTER: dict[object, Any] = {
    aten.select_scatter.default: aten.select.int,
    aten.slice_scatter.default: aten.slice.Tensor,
    aten.diagonal_scatter.default: aten.diagonal.default,
}
IN_PLACE_FORMS: dict[object, Any] = {
    aten.index_put.default: aten.index_put_.default,
    aten.index_copy.default: aten.index_copy_.default,
    aten.index_add.default: aten.index_add_.default,
    aten.index_fill.int_Scalar: aten.index_fill_.int_Scalar,
    aten.index_fill.int_Tensor: aten.index_fill_.int_Tensor,
    aten.masked_scatter.default: aten.masked_scatter_.default,
    aten.scatter.src: aten.scatter_.src,
    aten.scatter.value: aten.scatter_.value,
    aten.scatter_add.default: aten.scatter_add_.default,
    aten.scatter_reduce.two: aten.scatter_reduce_.two,
}

Call = tuple[Callable[..., Any], Sequence[Any]]  # an operator, and its arguments after the first
WHOLE: Call = aten.alias.default, ()


def write_in_place(base: Tensor, holder: Tensor, write: Call, view: Call, **options: Any) -> Tensor:
    """Writes to a view of `holder`, which is a part of `base`."""
    write[0](view[0](holder, *view[1]), *write[1], **options)
    return base


@dataclass
class _Write:
    node: fx.Node  # gives the new version of its first argument
    innermost: fx.Node  # `x[i][j] = y` is one scatter inside another

    @property
    def base(self) -> fx.Node:
        return self.node.all_input_nodes[0]

    def rewrite(self) -> None:
        target, (holder, *others) = self.innermost.target, self.innermost.args
        if target in IN_PLACE_FORMS:
            write, view = (IN_PLACE_FORMS[target], tuple(others)), WHOLE
        else:
            write, view = (aten.copy_.default, (others[0],)), (VIEW_OF_SCATTER[target], tuple(others[1:]))
        arguments: Any = self.base, holder, write, view
        self.node.args, self.node.kwargs = arguments, self.innermost.kwargs
        self.node.target = write_in_place


def restore_writes(graph: fx.Graph, survey: Survey) -> bool:
    """Returns whether the graph changed."""
    finder = _Finder(graph, survey)
    chains = [chain for chain in finder.chains() if finder.needs_pytorch(chain)]
    for chain in chains:
        if store := finder.store_of(chain):
            store.replace_all_uses_with(store.all_input_nodes[1])
            graph.erase_node(store)
        for each in chain:
            old_inputs = each.node.all_input_nodes
            each.rewrite()
            _erase_unused(graph, old_inputs)
    return bool(chains)


def _erase_unused(graph: fx.Graph, nodes: list[fx.Node]) -> None:
    while nodes:
        node = nodes.pop()
        if not (node.users or node._erased or node.is_impure()):
            nodes += node.all_input_nodes
            graph.erase_node(node)


def _is_write(node: fx.Node) -> bool:
    return node.target in IN_PLACE_FORMS or (node.target in VIEW_OF_SCATTER and not node.kwargs)


def _scatters_plainly(node: fx.Node) -> bool:
    """Whether it overwrites whole slices along one axis, and so needs no other form of its base."""
    if node.target is aten.index_put.default:
        by_axis: Any = node.args[1]
        given = [example(index) for index in by_axis if index is not None]
        plain = len(given) == 1 and given[0].dtype != torch.bool and node.args[3:] in ((), (False,))
    else:
        plain = node.target is aten.index_copy.default
    return plain and example(node).dtype != torch.bool


def _place_of(x: Tensor) -> object:
    return layout_of(x), size_of(x.storage_offset())


def _same_count(a: Tensor, b: Tensor) -> bool:
    return size_of(a.numel()) == size_of(b.numel())


class _Finder:
    def __init__(self, graph: fx.Graph, survey: Survey) -> None:
        self._graph, self._survey = graph, survey
        self._torch_nodes_up_to: dict[fx.Node, int] = {}
        count = 0
        for node in graph.nodes:
            count += node in survey.left_out
            self._torch_nodes_up_to[node] = count

    def chains(self) -> list[list[_Write]]:
        """Runs of writes. Each is the last reader of the version that the one before made."""
        ending_at: dict[fx.Node, list[_Write]] = {}
        for node in self._graph.nodes:
            if _is_write(node) and self._may_overwrite(write := _Write(node, self._innermost(node))):
                ending_at[node] = ending_at.pop(self._survey.storage[write.base], [])
                ending_at[node].append(write)
        return [chain for chain in ending_at.values() if self._may_start(chain)]

    def needs_pytorch(self, chain: list[_Write]) -> bool:
        first, last = chain[0], chain[-1]
        return (
            self._torch_nodes_up_to[first.node] < self._torch_nodes_up_to[last.node]
            or parent_of(self._survey.storage[first.base]) in self._survey.left_out
            or not all(map(self._stays_in_place_in_a_region, chain))
        )

    def _stays_in_place_in_a_region(self, write: _Write) -> bool:
        """A scatter does only if it works on all of a row-major tensor, in that tensor's own dtype."""
        base = example(write.base)
        return write.innermost.target not in IN_PLACE_FORMS or (
            write.node is write.innermost
            and write.node in self._survey.translations
            and (self._survey.storage[write.base].op == "call_function" or _scatters_plainly(write.node))
            and is_contiguous_or_false(base)
        )

    def store_of(self, chain: list[_Write]) -> fx.Node | None:
        """The node that copies all of the last version to the input that holds the first."""
        first = self._survey.storage[chain[0].base]
        if all(_same_count(example(each.base), example(first)) for each in chain):
            for node in self._survey.readers[chain[-1].node]:
                is_store = node.target is aten.copy_.default and node.args[0] is first
                if is_store and layout_of(example(node.args[1])) == layout_of(example(first)):
                    return node
        return None

    def _innermost(self, node: fx.Node) -> fx.Node:
        while node.target in VIEW_OF_SCATTER:
            inner: Any = node.args[1]
            while len(inner.users) == 1 and self._survey.kind(inner) is Kind.VIEW:
                inner = inner.args[0]
            if not (len(inner.users) == 1 and _is_write(inner) and self._puts_back(node, inner)):
                break
            node = inner
        return node

    def _puts_back(self, scatter: fx.Node, inner: fx.Node) -> bool:
        """Whether the scatter puts the inner write's result just where that one's base was taken from."""
        (base, new, *where), old = scatter.args, inner.all_input_nodes[0]
        view = VIEW_OF_SCATTER[scatter.target]
        if new is inner and (old.target, old.args, old.kwargs) == (view, (base, *where), {}):
            return True
        storages = {self._survey.storage[x] for x in (old, scatter.all_input_nodes[0])}
        if len(storages) > 1 or not all(isinstance(n, int) for n in where):
            return False
        if free_unbacked_symbols(example(base)):
            return False
        part = view(example(base), *where)
        if new is inner:
            return _place_of(example(old)) == _place_of(part)
        return (
            _place_of(example(old)) == _place_of(example(inner))
            and _place_of(example(new)) == _place_of(part)
            and _same_count(example(old), part)
        )

    def _may_overwrite(self, write: _Write) -> bool:
        storage, base = self._survey.storage[write.base], write.base
        operands: list[fx.Node] = []
        fx.node.map_arg(write.innermost.args[1:], operands.append)
        later = (x for x in self._survey.readers[storage] if x > write.node)
        return (
            layout_of(example(base)) == layout_of(example(write.node))
            and (base.op == "placeholder" or is_non_overlapping_and_dense_or_false(example(base)))
            and all(self._survey.storage[x] is not storage for x in operands)
            and all(x.target is aten.copy_.default and x.args[0] is storage for x in later)
        )

    def _may_start(self, chain: list[_Write]) -> bool:
        """An input is written only if the graph would write it anyway, and no result then shares it."""
        if self._survey.storage[chain[0].base].op == "call_function":
            return True
        return bool(self.store_of(chain)) and self._survey.readers[chain[-1].node][-1].op != "output"
