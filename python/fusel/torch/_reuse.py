"""Lets a region write a result over an operand that nothing needs afterwards.

That lowers the peak of a backward pass, and its stores find their lines in the cache.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import torch
from torch import Tensor, fx
from torch._C._dynamo.guards import _empty_strided_cpu  # type: ignore[attr-defined]
from torch._prims_common import is_non_overlapping_and_dense_or_false

from fusel.torch._elementwise import is_elementwise
from fusel.torch._partition import Region
from fusel.torch._survey import Survey, parent_of
from fusel.torch._table import Kind, example
from fusel.torch._values import layout_of

LEAST_REUSED_BYTES = 256 << 10
ONLY_SAVED = (
    "fusel_only_saved"  # a key of node.meta: the forward pass made this input, for the backward alone
)

# Like elementwise operators, these last read an element where they write one.
NORMS = (
    "renormalize",
    "native_layer_norm_backward",
    "native_batch_norm_backward",
    "native_group_norm_backward",
)


def mark_only_saved(forward: fx.Graph, backward: fx.Graph, result_count: int, survey: Survey) -> None:
    returned: Sequence[object] = forward.output_node().args[0]  # type: ignore[assignment]
    sharers = Counter(survey.storage[node] for node in returned if isinstance(node, fx.Node))
    saved = {
        node.name
        for node in returned[result_count:]
        if isinstance(node, fx.Node)
        and sharers[survey.storage[node]] == 1
        and survey.kind(survey.storage[node]) is Kind.COMPUTE
    }
    for node in backward.find_nodes(op="placeholder"):
        node.meta[ONLY_SAVED] = node.name in saved


def _holders(tensor: Tensor) -> int:
    """Tensors count in C++, but all who hold the storage itself share one Python object."""
    storage = tensor.untyped_storage()
    return int(torch._C._storage_Use_Count(storage._cdata)) + sys.getrefcount(storage)


ONE_HOLDER = _holders(_empty_strided_cpu((1,), (1,), torch.float32))


def unshared(alias: Tensor, strides: tuple[int, ...]) -> Tensor:
    """The memory of a saved tensor, or a copy if a hook or a retained graph still has it."""
    as_allocated = alias.stride() == strides and not alias.storage_offset()
    if as_allocated and _holders(alias) == ONE_HOLDER and alias.untyped_storage().resizable():
        return alias
    return alias.new_empty_strided(alias.shape, strides).copy_(alias)


class Reuse:
    """fusel would copy an operand that is still to be read, so a poor choice costs only time."""

    def __init__(self, survey: Survey, channels_last: Collection[fx.Node], kept: Collection[fx.Node]) -> None:
        """`kept` are results that lie in an input."""
        self._survey, self._channels_last, self._kept = survey, channels_last, kept
        self._members: set[fx.Node] = set()
        self._done: set[fx.Node] = set()

    def choose(
        self, region: Region, feeds: Sequence[object], outputs: Sequence[fx.Node]
    ) -> dict[fx.Node, fx.Node]:
        """For some of the outputs, the feed whose memory it takes. Regions must come in their order."""
        self._members = set(region.nodes)
        self._done |= self._members
        spare = defaultdict(list)
        for node in feeds:
            if isinstance(node, fx.Node) and self._dies_here(node):
                spare[self._layout(node)].append(node)
        chosen = {}
        for output in outputs:
            candidates = spare[self._layout(output)] if spare else []
            needs = self._needed_for(output) if candidates else set()
            if fitting := [x for x in candidates if self._may_hold(x, parent_of(output), needs)]:
                chosen[output] = max(fitting, key=lambda x: self._readers(x)[-1])
                candidates.remove(chosen[output])
        return chosen

    def _layout(self, node: fx.Node) -> str:
        return repr((layout_of(example(node)), node in self._channels_last))

    def _readers(self, node: fx.Node) -> list[fx.Node]:
        return [x for x in self._survey.readers[node] if self._survey.kind(x) is not Kind.VIEW]

    def _dies_here(self, node: fx.Node) -> bool:
        fake, kind = example(node), self._survey.kind
        return (
            (kind(node) is Kind.COMPUTE or node.meta.get(ONLY_SAVED, False))
            and _is_large_and_dense(fake)
            and node not in self._kept
            and all(x in self._done for x in self._readers(node))
        )

    def _needed_for(self, output: fx.Node) -> set[fx.Node]:
        found, pending = set(), [output]
        while pending:
            node = pending.pop()
            if node not in found and (
                parent_of(node) in self._members or self._survey.kind(node) is Kind.VIEW
            ):
                found.add(node)
                pending += node.all_input_nodes
        return found

    def _may_hold(self, operand: fx.Node, maker: fx.Node, needs: set[fx.Node]) -> bool:
        def reads_in_step(reader: fx.Node) -> bool:
            by_element = is_elementwise(reader) or getattr(reader.target, "_opname", "") in NORMS
            return by_element and operand in reader.all_input_nodes

        readers = [x for x in self._readers(operand) if x in self._members]
        return all(x <= maker and (x not in needs or reads_in_step(x)) for x in readers)


def _is_large_and_dense(fake: object) -> bool:
    return (
        isinstance(fake, Tensor)
        and fake.is_cpu
        and fake.is_floating_point()
        and all(isinstance(n, int) for n in (*fake.shape, *fake.stride()))
        and fake.numel() * fake.element_size() >= LEAST_REUSED_BYTES
        and is_non_overlapping_and_dense_or_false(fake)
    )
