"""Operators that work along one axis after another, where each result is a weighted sum of a few elements.

The gradient of one is another such, so it needs no scatter.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from fusel.torch._values import Value, constant

MOST_UNROLLED = 6


class Taps(NamedTuple):
    """result[targets[i]] += weights[i] * operand[sources[i]]. The arrays broadcast."""

    extent: int
    new_extent: int
    sources: NDArray[Any]
    targets: NDArray[Any]
    weights: Any


def _clamped(extent: int, new_extent: int, sources: NDArray[Any], weights: Any) -> Taps:
    return Taps(
        extent, new_extent, sources.clip(0, extent - 1).astype(np.int64), np.arange(new_extent), weights
    )


def _step(extent: int, new_extent: int, scale: float | None, real: Any) -> Any:
    """Places are worked out at PyTorch's own precision, or they would round to other elements."""
    return real(1 / scale) if scale else real(extent) / real(new_extent)


def nearest(extent: int, new_extent: int, scale: float | None, real: Any, shift: float = 0) -> Taps:
    places = (np.arange(new_extent) + shift) * float(_step(extent, new_extent, scale, np.float32))
    return _clamped(extent, new_extent, np.floor(places.astype(np.float32)), 1.0)


def nearest_to_centre(extent: int, new_extent: int, scale: float | None, real: Any) -> Taps:
    return nearest(extent, new_extent, scale, real, 0.5)


def _places(extent: int, new_extent: int, scale: float | None, real: Any, align_corners: bool) -> Any:
    counted = np.arange(new_extent, dtype=real)
    if align_corners:
        return counted * _step(extent - 1, max(new_extent - 1, 1), None, real)
    return (float(_step(extent, new_extent, scale, real)) * (counted.astype(np.float64) + 0.5) - 0.5).astype(
        real
    )


def linear(extent: int, new_extent: int, *settings: Any) -> Taps:
    places = _places(extent, new_extent, *settings).clip(0, extent - 1)
    sources = np.floor(places) + np.arange(2)[:, None]
    return _clamped(extent, new_extent, sources, 1 - abs(sources - places))


def cubic(extent: int, new_extent: int, *settings: Any) -> Taps:
    """Keys's kernel."""
    places, slope = _places(extent, new_extent, *settings), -0.75
    sources = np.floor(places) + np.arange(-1, 3)[:, None]
    x = abs(sources - places)
    near, far = ((slope + 2) * x - slope - 3) * x * x + 1, (((x - 5) * x + 8) * x - 4) * slope
    return _clamped(extent, new_extent, sources, np.where(x <= 1, near, far))


def _averages(extent: int, starts: NDArray[Any], ends: NDArray[Any], divisors: NDArray[Any]) -> Taps:
    sources = starts + np.arange((ends - starts).max())[:, None]
    return _clamped(extent, len(starts), sources, (sources < ends) / divisors)


def sliding(extent: int, count: int, size: int, stride: int, padding: int, count_padding: bool) -> Taps:
    padded = np.arange(count) * stride - padding + np.array([[0], [size]])
    starts, ends = padded.clip(0, extent)
    divisors = np.minimum(padded[1], extent + padding) - padded[0] if count_padding else ends - starts
    return _averages(extent, starts, ends, divisors)


def adaptive(extent: int, count: int) -> Taps:
    bounds = np.arange(count + 1) * extent
    starts, ends = bounds[:-1] // count, -(-bounds[1:] // count)
    return _averages(extent, starts, ends, ends - starts)


def _table(taps: Taps) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """The sources and weights as [taps, results], and which results have any.

    A result with too few repeats its last and shares that weight, since 0 would make a NaN of an infinity.
    """
    sources, targets, weights = np.broadcast_arrays(taps.sources, taps.targets, taps.weights)
    counts = weights != 0
    pairs, which = np.unique(targets[counts] * taps.extent + sources[counts], return_inverse=True)
    merged = np.bincount(which, weights[counts])
    lengths = np.bincount(pairs // taps.extent, minlength=taps.new_extent)
    ends, most = lengths.cumsum(), lengths.max()
    chosen = np.minimum(ends - lengths + np.arange(most)[:, None], ends - 1)
    shares = np.where(chosen == ends - 1, most - lengths + 1, 1)
    return pairs[chosen] % taps.extent, merged[chosen] / shares, lengths > 0


def _apply(x: Value, taps: Taps, later_axes: int) -> Value:
    def picked(sources: NDArray[Any]) -> Value:
        return Value("gather", x.dtype, x, constant(sources, torch.int64), axis=-1 - later_axes)

    def along(numbers: NDArray[Any], dtype: torch.dtype = x.dtype) -> Value:
        return constant(numbers.reshape(-1, *[1] * later_axes), dtype)

    sources, weights, reached = _table(taps)
    if len(sources) > MOST_UNROLLED:
        window = (len(sources), *[1] * later_axes)
        terms = picked(sources.T.ravel()) * along(weights.T * len(sources))
        total = terms.apply("average_pool", sizes=window, strides=window)
    else:
        rows = zip(sources, weights, strict=True)
        first, *others = (picked(row) if (by == 1).all() else picked(row) * along(by) for row, by in rows)
        total = sum(others, first)
    return total if reached.all() else along(reached, torch.bool).select(total, 0)


def forward(x: Value, by_axis: Sequence[Taps]) -> Value:
    """There are taps for each of the last axes."""
    x = x.wide()
    for later_axes, taps in enumerate(reversed(by_axis)):
        x = _apply(x, taps, later_axes)
    return x


def backward(grad: Value, by_axis: Sequence[Taps]) -> Value:
    grad = grad.wide()
    for i, taps in enumerate(by_axis):
        reverse = Taps(taps.new_extent, taps.extent, taps.targets, taps.sources, taps.weights)
        grad = _apply(grad, reverse, len(by_axis) - 1 - i)
    return grad
