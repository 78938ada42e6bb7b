"""Which tensors between regions are kept channels last, as convolutions have them inside one.

PyTorch's operators were traced with eager's strides, so this is only for tensors that none of them sees.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, fx

from fusel.torch._survey import Survey, parent_of
from fusel.torch._table import Kind, example
from fusel.torch._values import Size

aten = torch.ops.aten

CONVOLUTIONS = (aten.convolution.default, aten.convolution_backward.default)
ALIASES = (aten.alias.default, aten.detach.default)
SAVED_IN_ANY_LAYOUT = "fusel_saved_in_any_layout"  # a key of node.meta, in both graphs


def _rank(node: fx.Node) -> int:
    return example(node).dim() if isinstance(example(node), Tensor) else 0


def find_images(graph: fx.Graph, survey: Survey) -> set[fx.Node]:
    """The results of convolutions, and what is computed from them with the same axes."""
    images = {node for node in graph.find_nodes(op="placeholder") if node.meta.get(SAVED_IN_ANY_LAYOUT)}
    for node in graph.nodes:
        parent = parent_of(node)
        if _rank(node) < 3 or not (survey.kind(node) is Kind.COMPUTE or node.target in ALIASES):
            continue
        if parent.target in CONVOLUTIONS:
            is_image = parent is node or node.args[1] == 0
        else:
            is_image = any(x in images and _rank(x) == _rank(node) for x in parent.all_input_nodes)
        if is_image:
            images.add(node)
    return images


def mark_saved_images(forward: fx.Graph, backward: fx.Graph, result_count: int) -> None:
    """The forward graph returns its own results, and then what it saves."""
    if not forward.find_nodes(op="call_function", target=aten.convolution.default):
        return
    returned: Sequence[object] = forward.output_node().args[0]  # type: ignore[assignment]
    images = find_images(forward, Survey(forward)).intersection(returned[result_count:])
    saved = {node.name: node for node in images.difference(returned[:result_count])}
    survey = Survey(backward)
    for node in backward.find_nodes(op="placeholder"):
        readers = survey.readers[node]
        if node.name in saved and all(survey.kind(x) is Kind.COMPUTE or x.target in ALIASES for x in readers):
            node.meta[SAVED_IN_ANY_LAYOUT] = saved[node.name].meta[SAVED_IN_ANY_LAYOUT] = True


def channels_last_strides(shape: Sequence[Size]) -> tuple[Size, ...]:
    _, channels, *spatial = shape
    outer, *inner = (channels * math.prod(spatial[axis:]) for axis in range(len(spatial) + 1))
    return outer, 1, *inner
