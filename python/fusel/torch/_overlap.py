"""Dynamo reuses a graph whatever memory its inputs share, but a traced graph that writes to one is right
only while that one is apart from the rest. So each call checks."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from torch import Tensor

from fusel import _native

Layout = tuple[int, tuple[int, ...], tuple[int, ...]]  # bytes in an element, shape, strides


def guarded(compiled: Callable[..., Any], eager: Callable[..., Any], written: Sequence[int]) -> Any:
    """`compiled`, but `eager` for a call in which a written input shares an element with another."""
    find_neighbours = _native.NeighbourFinder(Tensor, tuple(written))

    def run(*inputs: Any) -> Any:
        pairs = find_neighbours(inputs)
        if pairs and any(_overlap(inputs[a], inputs[b]) for a, b in pairs):
            return eager(*inputs)
        return compiled(*inputs)

    return run


def _overlap(a: Tensor, b: Tensor) -> bool:
    first, second = ((x.element_size(), tuple(x.shape), x.stride()) for x in (a, b))
    return _layouts_overlap(first, second, b.data_ptr() - a.data_ptr())


@lru_cache(maxsize=4096)
def _layouts_overlap(first: Layout, second: Layout, distance: int) -> bool:
    """NumPy decides from the addresses alone, so these can be made up."""
    start = 1 + max(-distance, 0)
    a, b = np.asarray(_Addresses(start, first)), np.asarray(_Addresses(start + distance, second))
    return bool(np.may_share_memory(a, b, max_work=100_000))  # type: ignore[arg-type]


class _Addresses:
    def __init__(self, start: int, layout: Layout) -> None:
        size, shape, strides = layout
        self.__array_interface__ = {
            "version": 3,
            "data": (start, True),
            "typestr": f"|V{size}",
            "shape": shape,
            "strides": tuple(size * stride for stride in strides),
        }
