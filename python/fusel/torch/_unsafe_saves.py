"""Keeps the backward pass from reading memory that may change without autograd's noticing."""

import torch
from torch import Tensor, fx
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import CheckpointPolicy

from fusel.torch._survey import Survey
from fusel.torch._table import example

aten = torch.ops.aten


def is_backward(node: fx.Node) -> bool:
    return "backward" in node.meta.get("partitioner_tag", "")


def _unwatched_storages(graph: fx.Graph, result_count: int, survey: Survey) -> set[fx.Node]:
    """Inputs that the forward pass writes, and what a result views: that gets its own version counter."""
    writes = graph.find_nodes(op="call_function", target=aten.copy_.default)
    results = tree_leaves(graph.output_node().args)[:result_count]
    bases = {survey.storage[x] for x in results if isinstance(x, fx.Node) and survey.storage[x] is not x}
    written = {survey.storage[x.all_input_nodes[0]] for x in writes if not is_backward(x)}
    return written | {base for base in bases if base.op != "placeholder"}


def _copy_of(node: fx.Node) -> fx.Node:
    later = node.next
    while later.op == "placeholder":
        later = later.next
    with node.graph.inserting_before(later), example(node).fake_mode:
        copy = node.graph.call_function(aten.clone.default, (node,))
        copy.meta.update(val=example(node).clone(), recompute=CheckpointPolicy.MUST_SAVE)
    return copy


def avoid_unsafe_saves(graph: fx.Graph, result_count: int, survey: Survey) -> None:
    """Nothing is recomputed from such memory, and the backward pass reads a copy of it."""
    unwatched = _unwatched_storages(graph, result_count, survey)
    for node in [x for x in graph.nodes if survey.storage.get(x) in unwatched and not is_backward(x)]:
        readers = [
            x for x in node.users if isinstance(example(x), (Tensor, tuple, list)) and x.op != "output"
        ]
        late = [x for x in readers if is_backward(x) and x.target is not aten.copy_.default]
        if late and isinstance(example(node), Tensor):
            copy = _copy_of(node)
            for reader in late:
                reader.replace_input_with(node, copy)
        for reader in readers:
            if not is_backward(reader) and survey.storage.get(reader) not in unwatched:
                reader.meta["recompute"] = CheckpointPolicy.MUST_SAVE
