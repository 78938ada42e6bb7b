"""Translations of pools, upsampling and padding from the edges, and of their gradients."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx

from fusel.torch import _taps
from fusel.torch._movement import concat, part
from fusel.torch._products import per_axis
from fusel.torch._table import Kind, are_fixed, example, on_cpu, translates
from fusel.torch._values import Value, shape_of, wide, with_shape


def _register(name: str, build: Callable[..., Any], accepts: Callable[[fx.Node], bool]) -> None:
    translates(f"{name}.default", Kind.COMPUTE, accepts, on_cpu)(build)


def _extents(x: Any, rank: int) -> Any:
    return shape_of(x.example if isinstance(x, Value) else x)[-rank:]


def _has_fixed_extents(rank: int, node: fx.Node) -> bool:
    """Of its first operand and its first result, which are floats."""
    result = example(node)
    tensors = example(node.args[0]), result if isinstance(result, Tensor) else result[0]
    return tensors[0].is_floating_point() and all(
        isinstance(n, int) for x in tensors for n in _extents(x, rank)
    )


def _has_fixed_settings(node: fx.Node) -> bool:
    settings = [x for x in node.args if not isinstance(example(x), Tensor)]
    return are_fixed(settings) and not node.kwargs


# Pools


def _window(
    rank: int, size: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1, ceil_mode: bool = False
) -> dict[str, Any]:
    named = {"sizes": size, "strides": stride or size, "padding": padding, "dilations": dilation}
    return {key: per_axis(numbers, rank) for key, numbers in named.items()} | {"ceil_mode": ceil_mode}


def max_pool(rank: int, outs: object, x: Value, *settings: Any) -> tuple[Value, Value]:
    maxima = x.apply("max_pool", **_window(rank, *settings))
    return maxima, maxima.result(1, torch.int64)


def max_pool_backward(rank: int, out: Tensor, grad: Value, x: Value, *settings: Any) -> Value:
    *window, places = settings
    return with_shape(
        "max_pool_gradient", grad.dtype, (grad, places), shape_of(out), **_window(rank, *window)
    )


def _average_window(
    rank: int,
    size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_padding: bool = True,
    divisor: None = None,
) -> dict[str, Any]:
    return _window(rank, size, stride, padding, 1, ceil_mode) | {"count_padding": count_padding}


def average_pool(rank: int, out: Tensor, x: Value, *settings: Any) -> Value:
    return x.apply("average_pool", **_average_window(rank, *settings))


def average_pool_backward(rank: int, out: Tensor, grad: Value, x: Value, *settings: Any) -> Value:
    window = _average_window(rank, *settings)
    sliding = partial(_taps.sliding, count_padding=window["count_padding"])
    geometry = (window[name] for name in ("sizes", "strides", "padding"))
    return _taps.backward(grad, list(map(sliding, _extents(out, rank), _extents(grad, rank), *geometry)))


def _is_plain_average(divisor_position: int, node: fx.Node) -> bool:
    plain = node.args[divisor_position:] in ((), (None,)) and example(node).is_floating_point()
    return plain and _has_fixed_settings(node)


def _adaptive_taps(rank: int, large: Any, small: Any) -> list[_taps.Taps]:
    return list(map(_taps.adaptive, _extents(large, rank), _extents(small, rank)))


def _even_sizes(rank: int, large: Any, small: Any) -> list[int] | None:
    """Of an adaptive pool's windows, if they are all alike."""
    pairs = list(zip(_extents(large, rank), _extents(small, rank), strict=True))
    return [a // b for a, b in pairs] if all(a and b and a % b == 0 for a, b in pairs) else None


def adaptive_average_pool(rank: int, out: Tensor, x: Value, size: object) -> Value:
    if sizes := _even_sizes(rank, x, out):
        return average_pool(rank, out, x, sizes)
    return _taps.forward(x, _adaptive_taps(rank, x, out))


def adaptive_average_pool_backward(rank: int, out: Tensor, grad: Value, x: Value) -> Value:
    return _taps.backward(grad, _adaptive_taps(rank, out, grad))


def adaptive_max_pool(rank: int, outs: list[Tensor], x: Value, size: object) -> tuple[Value, Value]:
    return max_pool(rank, outs, x, _even_sizes(rank, x, outs[0]))


def adaptive_max_pool_backward(rank: int, out: Tensor, grad: Value, x: Value, places: Value) -> Value:
    return max_pool_backward(rank, out, grad, x, _even_sizes(rank, out, grad), places)


def _register_pools(rank: int) -> None:
    def has_elements(node: fx.Node) -> bool:
        tensors = example(node.args[0]), example(node)
        return _has_fixed_extents(rank, node) and all(0 not in _extents(x, rank) for x in tensors)

    def is_even(node: fx.Node) -> bool:
        ends = example(node.args[0]), example(node)
        large, small = ends[::-1] if isinstance(ends[1], Tensor) else (ends[0], ends[1][0])
        return _has_fixed_extents(rank, node) and bool(_even_sizes(rank, large, small))

    pools = {
        "max_pool{}d_with_indices": (max_pool, _has_fixed_settings),
        "max_pool{}d_with_indices_backward": (max_pool_backward, _has_fixed_settings),
        "avg_pool{}d": (average_pool, partial(_is_plain_average, 6)),
        "avg_pool{}d_backward": (
            average_pool_backward,
            lambda x: _is_plain_average(7, x) and has_elements(x),
        ),
        "_adaptive_avg_pool{}d": (adaptive_average_pool, has_elements),
        "_adaptive_avg_pool{}d_backward": (adaptive_average_pool_backward, has_elements),
        "adaptive_max_pool{}d": (adaptive_max_pool, is_even),
        "adaptive_max_pool{}d_backward": (adaptive_max_pool_backward, is_even),
    }  # type: dict[str, tuple[Any, Any]]
    for name, (build, accepts) in pools.items():
        _register(name.format(rank), partial(build, rank), accepts)


_register_pools(2)
_register_pools(3)


# Upsampling


def _register_upsampling(name: str, rank: int, method: Callable[..., _taps.Taps]) -> None:
    aligns = method in (_taps.linear, _taps.cubic)

    def scales_in(settings: Sequence[Any]) -> list[Any]:
        return [*settings[aligns:], *[None] * rank][:rank]

    def find_taps(small: Any, large: Any, settings: Sequence[Any]) -> list[_taps.Taps]:
        real = np.float64 if wide(small.dtype) == torch.float64 else np.float32
        by_axis = zip(_extents(small, rank), _extents(large, rank), scales_in(settings), strict=True)
        return [method(*each, real, *settings[:aligns]) for each in by_axis]

    def accepts(is_gradient: bool, node: fx.Node) -> bool:
        """Whatever scale it is given, PyTorch copies or doubles an axis in some layouts but not in all."""
        settings = node.args[2 + is_gradient :]
        if node.kwargs or not (are_fixed(settings) and _has_fixed_extents(rank, node)):
            return False
        ends = [_extents(example(x), rank) for x in (node.args[0], node)][:: -1 if is_gradient else 1]
        by_axis = zip(*ends, scales_in(settings), strict=True)
        return all(
            not scale or new not in (old, 2 * old) or new == old * scale for old, new, scale in by_axis
        )

    def forward(out: Tensor, x: Value, size: object, *settings: Any) -> Value:
        return _taps.forward(x, find_taps(x, out, settings))

    def backward(out: Tensor, grad: Value, size: object, old_size: object, *settings: Any) -> Value:
        return _taps.backward(grad, find_taps(out, grad, settings))

    _register(f"{name}{rank}d", forward, partial(accepts, False))
    _register(f"{name}{rank}d_backward", backward, partial(accepts, True))


for _rank, _linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    _register_upsampling("upsample_nearest", _rank, _taps.nearest)
    _register_upsampling("_upsample_nearest_exact", _rank, _taps.nearest_to_centre)
    _register_upsampling(f"upsample_{_linear}", _rank, _taps.linear)
_register_upsampling("upsample_bicubic", 2, _taps.cubic)


# Padding from the edges


def _margins(amounts: Sequence[int]) -> list[tuple[int, int, int]]:
    """The axis, counted from the end, and what is added before and after."""
    pairs = enumerate(zip(amounts[::2], amounts[1::2], strict=True))
    return [(-1 - i, before, after) for i, (before, after) in pairs]


def _mirrored(x: Value, axis: int) -> Value:
    return x.apply("reverse", axes=(axis,))


def pad_from_edges(reflects: bool, out: Tensor, x: Value, amounts: Sequence[int]) -> Value:
    shape = list(x.shape)
    for axis, before, after in _margins(amounts):
        if reflects:
            ends = (1, 1 + before), (-1 - after, -1)
            first, last = (_mirrored(part(x, None, axis, *each), axis) for each in ends)
        else:
            first, last = (
                part(x, None, axis, *each).broadcast([*shape[:axis], count, *shape[axis:][1:]])
                for each, count in (((0, 1), before), ((-1, None), after))
            )
        x = concat([first, x, last], axis, x.dtype)
        shape[axis] += before + after
    return x


def pad_from_edges_backward(
    reflects: bool, out: Tensor, grad: Value, x: Value, amounts: Sequence[int]
) -> Value:
    grad = grad.wide()
    for axis, before, after in _margins(amounts):
        inner = part(grad, None, axis, before, -after or None)
        sides = (
            (before, (0, before), (1, 1 + before), (0, 1)),
            (after, (-after, None), (-1 - after, -1), (-1, None)),
        )
        for count, margin, mirror, edge in sides:
            if count:
                outer, place = part(grad, None, axis, *margin), mirror if reflects else edge
                folded = _mirrored(outer, axis) if reflects else outer.sum((axis,))
                inner = part(inner, part(inner, None, axis, *place) + folded, axis, *place)
        grad = inner
    return grad


def _only_adds(node: fx.Node) -> bool:
    amounts: Any = node.args[-1]
    return are_fixed(amounts) and min(amounts) >= 0


for _rank in (1, 2, 3):
    for _name, _reflects in (("reflection", True), ("replication", False)):
        _register(f"{_name}_pad{_rank}d", partial(pad_from_edges, _reflects), _only_adds)
        _register(f"{_name}_pad{_rank}d_backward", partial(pad_from_edges_backward, _reflects), _only_adds)
