"""Which tensors between regions are kept channels last, as convolutions have them inside one.

PyTorch's operators were traced with eager's strides, so this is only for tensors that none of them sees.
"""

import math
from collections.abc import Sequence

import torch
from torch import fx

from fusel.torch._survey import ALIASES, SAVED_IN_ANY_LAYOUT, Survey
from fusel.torch._table import Kind
from fusel.torch._values import Size

aten = torch.ops.aten


def mark_saved_images(
    forward: fx.Graph, backward: fx.Graph, result_count: int, forward_survey: Survey
) -> None:
    """The forward graph returns its own results, and then what it saves."""
    if not forward.find_nodes(op="call_function", target=aten.convolution.default):
        return
    returned: Sequence[object] = forward.output_node().args[0]  # type: ignore[assignment]
    images = forward_survey.images.intersection(returned[result_count:])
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
