"""Puts writes to parts of a tensor back in place, where they would otherwise copy all of it.

Tracing turns `x[i] = y` into an operator that gives a new x. A region makes that cheap, but only between
its own start and end. So where PyTorch works between the writes, they are left to it, in x's own memory.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch._prims_common import is_non_overlapping_and_dense_or_false

from fusel.torch._survey import Survey, parent_of
from fusel.torch._table import example
from fusel.torch._values import layout_of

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


def write_in_place(base: Tensor, views: Sequence[Call], write: Call, **options: Any) -> Tensor:
    part = base
    for view, where in views:
        part = view(part, *where)
    write[0](part, *write[1], **options)
    return base


@dataclass
class _Write:
    node: fx.Node  # gives the new version of its first argument
    views: list[Call]
    write: Call
    options: dict[str, Any]

    @property
    def base(self) -> fx.Node:
        return self.node.all_input_nodes[0]

    def operands(self) -> list[fx.Node]:
        found: list[fx.Node] = []
        fx.node.map_arg(self.write[1], found.append)
        return found


def restore_writes(graph: fx.Graph, survey: Survey) -> bool:
    """Returns whether the graph changed."""
    finder = _Finder(graph, survey)
    chains = [chain for chain in finder.chains() if finder.needs_pytorch(chain)]
    for chain in chains:
        if store := finder.store_of(chain):
            store.replace_all_uses_with(chain[-1].node)
            graph.erase_node(store)
        for each in chain:
            old_inputs = each.node.all_input_nodes
            each.node.target, each.node.kwargs = write_in_place, each.options
            each.node.args = each.base, tuple(each.views), each.write
            _erase_unused(graph, old_inputs)
    return bool(chains)


def _erase_unused(graph: fx.Graph, nodes: list[fx.Node]) -> None:
    while nodes:
        node = nodes.pop()
        if not (node.users or node._erased or node.is_impure()):
            nodes += node.all_input_nodes
            graph.erase_node(node)


def _is_view_for(part: Any, scatter: fx.Node) -> bool:
    """Whether the scatter writes just where this view reads."""
    return (
        isinstance(part, fx.Node)
        and part.target is VIEW_OF_SCATTER[scatter.target]
        and (part.args, part.kwargs) == ((scatter.args[0], *scatter.args[2:]), {})
    )


def _as_write(node: fx.Node) -> _Write | None:
    """`x[i][j] = y` is one scatter inside another."""
    views: list[Call] = []
    inner: Any = node
    while inner.target in VIEW_OF_SCATTER and not inner.kwargs:
        views.append((VIEW_OF_SCATTER[inner.target], inner.args[2:]))
        scatter, inner = inner, inner.args[1]
        if len(inner.users) > 1 or not inner.args or not _is_view_for(inner.args[0], scatter):
            break
    else:
        if inner.target in IN_PLACE_FORMS:
            return _Write(node, views, (IN_PLACE_FORMS[inner.target], inner.args[1:]), dict(inner.kwargs))
    return _Write(node, views, (aten.copy_.default, (inner,)), {}) if views else None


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
            if (write := _as_write(node)) and self._may_overwrite(write):
                ending_at[node] = ending_at.pop(write.base, [])
                ending_at[node].append(write)
        return [chain for chain in ending_at.values() if self._may_start(chain)]

    def needs_pytorch(self, chain: list[_Write]) -> bool:
        first, last = chain[0], chain[-1]
        return (
            self._torch_nodes_up_to[first.node] < self._torch_nodes_up_to[last.node]
            or parent_of(self._survey.storage[first.base]) in self._survey.left_out
            or any(each.write[0] is not aten.copy_.default for each in chain)
        )

    def store_of(self, chain: list[_Write]) -> fx.Node | None:
        """The node that copies the last version to the input that the first one is."""
        ends = chain[0].base, chain[-1].node
        return next((x for x in ends[1].users if x.target is aten.copy_.default and x.args == ends), None)

    def _may_overwrite(self, write: _Write) -> bool:
        storage, base = self._survey.storage[write.base], write.base
        later = (x for x in self._survey.readers[storage] if x > write.node)
        return (
            layout_of(example(base)) == layout_of(example(write.node))
            and (base.op == "placeholder" or is_non_overlapping_and_dense_or_false(example(base)))
            and all(self._survey.storage[x] is not storage for x in write.operands())
            and all(x.target is aten.copy_.default and x.args[0] is base for x in later)
        )

    def _may_start(self, chain: list[_Write]) -> bool:
        """An input is written only if the graph would write it anyway, and no result then shares it."""
        if self._survey.storage[chain[0].base].op == "call_function":
            return True
        return bool(self.store_of(chain)) and self._survey.readers[chain[-1].node][-1].op != "output"
