"""Translations of operators that make, view, join or reorder elements."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, fx
from torch._prims_common import is_contiguous_or_false

from fusel.torch._table import Kind, are_fixed, example, translates
from fusel.torch._values import (
    Operand,
    Value,
    as_value,
    bools_in,
    bytes_of,
    filled,
    has_bytes,
    indices,
    literal,
    shape_of,
    size_of,
)

# Tensors from nothing


@translates("zeros zeros_like new_zeros zero", Kind.CONSTANT)
def zeros(out: Tensor, *args: object, **options: object) -> Value:
    return filled(out, 0)


@translates("empty empty_like empty_permuted empty_strided new_empty new_empty_strided", Kind.CONSTANT)
def uninitialised(out: Tensor, *args: object, **options: object) -> Value:
    """Zeros inside a region. For anything else the memory is only allocated."""
    return filled(out, 0)


@translates("ones ones_like new_ones", Kind.CONSTANT)
def ones(out: Tensor, *args: object, **options: object) -> Value:
    return filled(out, 1)


@translates("full full_like new_full scalar_tensor", Kind.CONSTANT)
def full(out: Tensor, *args: Any, **options: object) -> Value:
    return filled(out, args[-1])


@translates("arange", Kind.CONSTANT)
def arange(out: Tensor, *bounds: Operand, **options: object) -> Value:
    start = bounds[0] if len(bounds) > 1 else 0
    step = bounds[2] if len(bounds) > 2 else 1
    exact = torch.float64 if out.dtype.is_floating_point else torch.int64
    counted = indices(shape_of(out), 0)
    return counted if (literal(start), literal(step)) == (0, 1) else counted.cast(exact) * step + start


# Views

translates("alias detach", Kind.VIEW)(lambda out, x: x)


def _only_reshapes(node: fx.Node) -> bool:
    """Both tensors are row-major, and start and end at the same place."""
    old, new = example(node.args[0]), example(node)
    same_start = len(node.args) < 4 and not node.kwargs
    same_count = size_of(old.numel()) == size_of(new.numel())
    return same_start and same_count and is_contiguous_or_false(old) and is_contiguous_or_false(new)


@translates("as_strided", Kind.VIEW, _only_reshapes)
@translates("view.default _unsafe_view _reshape_alias squeeze unsqueeze", Kind.VIEW)
def reshape(out: Tensor, x: Value, *args: object) -> Value:
    return x.reshape(shape_of(out))


@translates("expand", Kind.VIEW)
def expand(out: Tensor, x: Value, *args: object, **options: object) -> Value:
    return x.broadcast(shape_of(out))


@translates("permute", Kind.VIEW)
def permute(out: Tensor, x: Value, order: Sequence[int]) -> Value:
    return x.apply("transpose", axes=tuple(order))


@translates("transpose.int t", Kind.VIEW)
def transpose(out: Tensor, x: Value, a: int = 0, b: int = -1) -> Value:
    order = list(range(x.rank))
    if order:
        order[a], order[b] = order[b], order[a]
    return permute(out, x, order)


def part(
    x: Value, new: Value | None, axis: int, begin: Any, end: Any, step: int = 1, index: bool = False
) -> Value:
    """A slice of x, or else x with `new` in its place. Bounds that change are fed on each run."""
    if has_bytes(x):  # so that a write to a part of an input touches no more
        return bools_in(part(bytes_of(x), new and bytes_of(new), axis, begin, end, step, index))
    begin = 0 if begin is None else begin
    end = torch.iinfo(torch.int64).max if end is None else end
    bounds = (as_value(begin, torch.int64), None if index else as_value(end, torch.int64))
    op, inputs = ("slice", (x,)) if new is None else ("update_slice", (x, new.cast(x.dtype)))
    return Value(op, x.dtype, *inputs, *bounds, axes=(axis,), steps=(step,), drop_axes=index)


def _step_is_fixed(position: int) -> Any:
    return lambda node: len(node.args) <= position or isinstance(node.args[position], int)


@translates("slice.Tensor", Kind.VIEW, _step_is_fixed(4))
def slice_(out: Tensor, x: Value, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Value:
    return part(x, None, dim, start, end, step)


@translates("select.int", Kind.VIEW)
def select(out: Tensor, x: Value, dim: int, index: Operand) -> Value:
    return part(x, None, dim, index, None, index=True)


@translates("split split_with_sizes unsafe_split unsafe_split_with_sizes", Kind.VIEW)
def split(outs: list[Tensor], x: Value, sizes: object, dim: int = 0) -> list[Value]:
    ends = list(accumulate(shape_of(out)[dim] for out in outs))
    return [part(x, None, dim, begin, end) for begin, end in zip([0, *ends], ends, strict=False)]


@translates("unbind.int", Kind.VIEW)
def unbind(outs: list[Tensor], x: Value, dim: int = 0) -> list[Value]:
    return [select(out, x, dim, i) for i, out in enumerate(outs)]


# Writing into part of a tensor


@translates("slice_scatter", accepts=_step_is_fixed(5))
def slice_scatter(
    out: Tensor, x: Value, new: Value, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Value:
    return part(x, new, dim, start, end, step)


@translates("select_scatter")
def select_scatter(out: Tensor, x: Value, new: Value, dim: int, index: Operand) -> Value:
    return part(x, new, dim, index, None, index=True)


@translates("slice_backward", accepts=_step_is_fixed(5))
def slice_backward(out: Tensor, grad: Value, sizes: object, *where: Any) -> Value:
    return slice_scatter(out, filled(out, 0), grad, *where)


@translates("select_backward")
def select_backward(out: Tensor, grad: Value, sizes: object, dim: int, index: Operand) -> Value:
    return select_scatter(out, filled(out, 0), grad, dim, index)


@translates("tril")
def lower_triangle(out: Tensor, x: Value, diagonal: Operand = 0) -> Value:
    return (_diagonals(x) <= diagonal).select(x, 0)


@translates("triu")
def upper_triangle(out: Tensor, x: Value, diagonal: Operand = 0) -> Value:
    return (_diagonals(x) >= diagonal).select(x, 0)


def _diagonals(x: Value) -> Value:
    rows, columns = x.shape[-2:]
    return indices([columns], 0) - indices([rows, 1], 0)


# Joining and reordering


def concat(parts: Sequence[Value], axis: int, dtype: torch.dtype) -> Value:
    return Value("concat", dtype, *(each.cast(dtype) for each in parts), axis=axis)


@translates("cat")
def cat(out: Tensor, parts: list[Value], dim: int = 0) -> Value:
    """An empty list may stand among parts of any rank."""
    parts = [each for each in parts if each.shape != (0,)]
    return concat(parts, dim, out.dtype) if parts else filled(out, 0)


@translates("stack")
def stack(out: Tensor, parts: list[Value], dim: int = 0) -> Value:
    layer = list(shape_of(out))
    layer[dim] = 1
    return concat([each.reshape(layer) for each in parts], dim, out.dtype)


def _amounts_are_fixed(node: fx.Node) -> bool:
    return all(isinstance(amount, int) for amount in example(node.args[1]))


@translates("constant_pad_nd", accepts=_amounts_are_fixed)
def pad(out: Tensor, x: Value, amounts: list[int], number: Operand = 0) -> Value:
    shape, fill = list(x.shape), as_value(number, x.dtype)
    for i, sides in enumerate(zip(amounts[::2], amounts[1::2], strict=True)):
        axis = len(shape) - 1 - i
        before, after = (fill.broadcast([*shape[:axis], max(n, 0), *shape[axis + 1 :]]) for n in sides)
        cropped = part(x, None, axis, max(-sides[0], 0), sides[1] if sides[1] < 0 else None)
        x = concat([before, cropped, after], axis, x.dtype)
        shape[axis] += sum(sides)
    return x


@translates("repeat")
def repeat(out: Tensor, x: Value, repeats: list[Any]) -> Value:
    shape, full_shape = [1] * (out.dim() - x.rank) + list(x.shape), shape_of(out)
    for axis, times in enumerate(repeats):
        if literal(times) != 1:
            before, after = shape[:axis], shape[axis:]
            shape[axis] = full_shape[axis]
            x = x.reshape([*before, 1, *after]).broadcast([*before, times, *after]).reshape(shape)
    return x.reshape(full_shape)


@translates("flip")
def flip(out: Tensor, x: Value, dims: list[int]) -> Value:
    return x.apply("reverse", axes=tuple(dims)) if x.rank else x


def _has_fixed_shifts(node: fx.Node) -> bool:
    extents = shape_of(example(node))
    return len(node.args) > 2 and bool(node.args[2]) and are_fixed(node.args[1]) and 0 not in extents


@translates("roll", accepts=_has_fixed_shifts)
def roll(out: Tensor, x: Value, shifts: list[int], dims: list[int]) -> Value:
    for shift, dim in zip(shifts, dims, strict=True):
        cut = as_value(-shift, torch.int64).apply("mod", shape_of(out)[dim])
        x = concat([part(x, None, dim, cut, None), part(x, None, dim, 0, cut)], dim, x.dtype)
    return x


def _reorder_pixels(x: Value, split: Sequence[Any], order: Sequence[int], out: Tensor) -> Value:
    parts = x.reshape([math.prod(x.shape[:-3]), *split])
    return parts.apply("transpose", axes=tuple(order)).reshape(shape_of(out))


@translates("pixel_shuffle")
def pixel_shuffle(out: Tensor, x: Value, factor: int) -> Value:
    return _reorder_pixels(x, [shape_of(out)[-3], factor, factor, *x.shape[-2:]], (0, 1, 4, 2, 5, 3), out)


@translates("pixel_unshuffle")
def pixel_unshuffle(out: Tensor, x: Value, factor: int) -> Value:
    height, width = shape_of(out)[-2:]
    return _reorder_pixels(x, [x.shape[-3], height, factor, width, factor], (0, 1, 3, 5, 2, 4), out)
