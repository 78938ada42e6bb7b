"""Translations of matmuls, convolutions and attention, and of their gradients."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, fx

from fusel.torch._elementwise import scaled
from fusel.torch._table import Build, Kind, Test, are_fixed, example, translates
from fusel.torch._values import (
    Operand,
    Size,
    Value,
    as_value,
    indices,
    literal,
    quotient,
    shape_of,
    with_shape,
)

# Attention's gradient holds all the weights in memory, which PyTorch's own kernel never does.
MOST_KEYS_IN_A_GRADIENT = 128
# PyTorch's kernel takes 512 keys at a time. So its scores stay in the cache, and it skips the hidden ones.
LONGEST_ATTENTION, LONGEST_CAUSAL_ATTENTION = 1024, 512
# Groups of so many channels fill PyTorch's vectors, and only half of the panels of a filter's gradient.
NARROW_GROUP = 8

Factor = Value | float | None


@cache
def _has_instructions_for(dtype: torch.dtype) -> bool:
    """Whether PyTorch multiplies at this width, where fusel would widen."""
    query = {torch.bfloat16: "_is_mkldnn_bf16_supported", torch.float16: "_is_mkldnn_fp16_supported"}
    return (
        dtype in query and torch.backends.mkldnn.is_available() and getattr(torch.ops.mkldnn, query[dtype])()
    )


def _is_faster_here(node: fx.Node) -> bool:
    operand = example(node.args[0])
    return operand.is_cpu and not _has_instructions_for(operand.dtype)


def _product(
    names: str, accepts: Test | None = None, pays: Test = _is_faster_here
) -> Callable[[Build], Build]:
    return translates(names, Kind.COMPUTE, accepts, pays)


def _times(a: Value, b: Value) -> Value:
    return a.wide().apply("matmul", b)


def _turned(x: Value, rank: int) -> Value:
    return x.apply("transpose", axes=(*range(rank - 2), rank - 1, rank - 2))


@_product("mm.default bmm.default mv dot")
def matmul(out: Tensor, a: Value, b: Value) -> Value:
    return _times(a, b)


@_product("addmm.default baddbmm.default addmv")
def add_matmul(out: Tensor, base: Value, a: Value, b: Value, beta: Operand = 1, alpha: Operand = 1) -> Value:
    """As in BLAS, a factor of 0 keeps out even a NaN."""
    product = as_value(0, out.dtype).wide() if literal(alpha) == 0 else scaled(_times(a, b), alpha)
    total = product if literal(beta) == 0 else product + scaled(base.wide(), beta)
    return total.broadcast(shape_of(out))


# Convolutions


def per_axis(numbers: Sequence[int] | int, rank: int) -> tuple[int, ...]:
    """One number stands for all the spatial axes."""
    listed = (numbers,) if isinstance(numbers, int) else tuple(numbers)
    return listed * rank if len(listed) == 1 else listed


def _geometry(x: Value, stride: Any, padding: Any, dilation: Any, groups: int) -> dict[str, Any]:
    named = {"strides": stride, "padding": padding, "dilations": dilation}
    return {key: per_axis(numbers, x.rank - 2) for key, numbers in named.items()} | {"groups": groups}


def _is_plain_convolution(first_setting: int) -> Test:
    def accepts(node: fx.Node) -> bool:
        settings: Any = node.args[first_setting : first_setting + 6]
        stride, padding, _, transposed, extra, _ = settings
        x, weight = (example(node.args[i + bool(first_setting > 3)]) for i in (0, 1))
        rank = x.dim() - 2
        return (
            are_fixed(settings)
            and x.is_floating_point()
            and x.dim() == weight.dim()
            and 0 not in (*shape_of(x)[1:], *shape_of(weight))
            and min(padding) >= 0
            and not (transposed and any(map(int.__ge__, per_axis(extra, rank), per_axis(stride, rank))))
        )

    return accepts


def _has_no_narrow_groups(gradient: fx.Node) -> bool:
    channels = shape_of(example(gradient.args[2]))[1]
    return _is_faster_here(gradient) and bool(gradient.args[9] == 1 or channels != NARROW_GROUP)


def _shaped(op: str, a: Value, b: Value, shape: Sequence[Size], geometry: dict[str, Any]) -> Value:
    return with_shape(op, a.wide().dtype, (a.wide(), b.wide()), shape, **geometry)


@_product("convolution.default", _is_plain_convolution(3))
def convolution(out: Tensor, x: Value, weight: Value, bias: Value | None, *settings: Any) -> Value:
    stride, padding, dilation, transposed, _, groups = settings
    geometry = _geometry(x, stride, padding, dilation, groups)
    if transposed:
        y = _shaped("convolve_transposed", x, weight, shape_of(out), geometry)
    else:
        y = x.wide().apply("convolve", weight, **geometry)
    return y if bias is None else y + bias.reshape([-1] + [1] * (x.rank - 2))


@_product("convolution_backward.default", _is_plain_convolution(4), _has_no_narrow_groups)
def convolution_backward(
    outs: object, grad: Value, x: Value, weight: Value, bias_shape: object, *settings: Any
) -> tuple[Value, Value, Value]:
    stride, padding, dilation, transposed, _, groups, _wanted = settings
    geometry = _geometry(x, stride, padding, dilation, groups)
    if transposed:
        x_grad = grad.wide().apply("convolve", weight, **geometry)
    else:
        x_grad = _shaped("convolve_transposed", grad, weight, x.shape, geometry)
    image, result = (grad, x) if transposed else (x, grad)
    weight_grad = _shaped("filter_gradient", image, result, weight.shape, geometry)
    return x_grad, weight_grad, grad.wide().sum((0, *range(2, x.rank)), False)


# Attention


class _Heads:
    """Tensors of [batch, heads, rows, columns], where a head of the keys may serve several of the queries."""

    def __init__(self, query: Value, key: Value) -> None:
        self._batch, self._heads, self._rows, _ = query.shape
        self._groups = key.shape[1]

    def times(self, x: Value, shared: Value, transposed: bool = False) -> Value:
        if self._groups == self._heads:
            return _times(x, _turned(shared, 4) if transposed else shared)
        shared = shared.reshape([self._batch, self._groups, 1, *shared.shape[2:]])
        product = _times(self._grouped(x), _turned(shared, 5) if transposed else shared)
        return product.reshape([self._batch, self._heads, self._rows, -1])

    def gathered(self, weights: Value, x: Value) -> Value:
        """For each key, the sum over all its queries."""
        if self._groups == self._heads:
            return _times(_turned(weights, 4), x)
        return _times(_turned(self._grouped(weights), 5), self._grouped(x)).apply("stored").sum((2,), False)

    def _grouped(self, x: Value) -> Value:
        return x.reshape([self._batch, self._groups, quotient(self._heads, self._groups), self._rows, -1])


def _scale(query: Value, scale: Factor) -> Operand:
    return as_value(query.shape[3], torch.float64).apply("rsqrt") if scale is None else scale


def _scores(query: Value, key: Value, causal: bool, mask: Value | None, scale: Factor) -> Value:
    scores = _Heads(query, key).times(query, key, transposed=True) * _scale(query, scale)
    if mask is not None:
        scores = scores + mask
    if causal:
        scores = (indices([key.shape[2]], 0) <= indices([query.shape[2], 1], 0)).select(scores, -torch.inf)
    return scores


def _is_not_empty(node: fx.Node) -> bool:
    return all(0 not in shape_of(example(x)) for x in node.args[:3])


def _is_short(node: fx.Node) -> bool:
    """For lengths that change, the traced call stands for the others."""
    lengths = (example(x).shape[2] for x in node.args[:2])
    least = min(n if isinstance(n, int) else n.node.hint or 0 for n in lengths)
    is_causal = node.args[4] if len(node.args) > 4 else node.kwargs.get("is_causal")
    return _is_faster_here(node) and least <= (LONGEST_CAUSAL_ATTENTION if is_causal else LONGEST_ATTENTION)


def _has_few_keys(node: fx.Node) -> bool:
    keys = shape_of(example(node.args[2]))[2]
    return _is_faster_here(node) and isinstance(keys, int) and keys <= MOST_KEYS_IN_A_GRADIENT


@_product("_scaled_dot_product_flash_attention_for_cpu", _is_not_empty, _is_short)
def attention(
    outs: list[Tensor],
    query: Value,
    key: Value,
    value: Value,
    dropout: float = 0,
    is_causal: bool = False,
    attn_mask: Value | None = None,
    scale: Factor = None,
) -> tuple[Value, Value]:
    """PyTorch has this kernel only with no dropout. A query with no key left gives zeros."""
    scores = _scores(query, key, is_causal, attn_mask, scale)
    peak = scores.apply("reduce_max", axes=(3,), keep_axes=True)
    peak = peak.test("equal", -torch.inf).select(0, peak)
    terms = (scores - peak).apply("exp")
    total = terms.sum((3,)).apply("max", 1)
    result = _Heads(query, key).times(terms * total.apply("reciprocal"), value)
    return result, (peak + total.apply("log")).reshape(shape_of(outs[1]))


@_product("_scaled_dot_product_flash_attention_for_cpu_backward", _is_not_empty, _has_few_keys)
def attention_backward(
    outs: object,
    grad: Value,
    query: Value,
    key: Value,
    value: Value,
    *saved: Any,
    attn_mask: Value | None = None,
    scale: Factor = None,
) -> tuple[Value, Value, Value]:
    result, log_total, _dropout, is_causal = saved
    heads = _Heads(query, key)
    scores = _scores(query, key, is_causal, attn_mask, scale)
    weights = (scores - log_total.reshape([*log_total.shape, 1])).apply("exp")
    expected = (grad.wide() * result).sum((3,))
    slopes = weights * (heads.times(grad, value, transposed=True) - expected) * _scale(query, scale)
    return heads.times(slopes, key), heads.gathered(slopes, query), heads.gathered(weights, grad)
