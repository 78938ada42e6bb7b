"""Translations of elementwise operators, their derivatives and their foreach forms."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx

from fusel.torch._table import TABLE, Build, Kind, example, translates
from fusel.torch._values import (
    Operand,
    Value,
    as_value,
    bools_in,
    bytes_of,
    filled,
    has_bytes,
    literal,
    shape_of,
    wide,
)


def has_axes(x: object) -> bool:
    return isinstance(x, Value) and isinstance(x.example, Tensor) and x.rank > 0


def promoted(x: Any, dtype: torch.dtype) -> Any:
    """As in PyTorch, a tensor is rounded to the common dtype first, and a number is not."""
    if has_axes(x):
        x = x.cast(dtype)
    return as_value(x, wide(dtype)) if isinstance(x, (Value, int, float)) else x


ELEMENTWISE: set[str] = set()  # the names given to `pointwise`


def is_elementwise(node: fx.Node) -> bool:
    return getattr(node.target, "_opname", "") in ELEMENTWISE or torch.Tag.pointwise in getattr(
        node.target, "tags", ()
    )


def pointwise(names: str) -> Callable[[Build], Build]:
    """For a function whose positional operands all take the dtype of the result, widened."""

    def register(function: Build) -> Build:
        ELEMENTWISE.update(names.split())

        @translates(names)
        def build(out: Tensor, *args: Any, **kwargs: Any) -> Any:
            return function(*(promoted(x, out.dtype) for x in args), **kwargs)

        return function

    return register


def rounded(x: Any, out: Tensor) -> Any:
    """Some of PyTorch's CPU kernels round a number to the common dtype too."""
    return promoted(as_value(x, out.dtype) if out.is_cpu else x, out.dtype)


def scaled(x: Value, factor: Operand) -> Value:
    return x if literal(factor) == 1 else x * factor


# Operators that fusel has as they are

SAME_NAME = """neg sqrt rsqrt reciprocal exp expm1 log log1p sigmoid tanh erf erfc sin cos tan asin
    acos atan sinh cosh asinh acosh atanh relu silu mish"""
RENAMED = {
    "bitwise_not": "not",
    "bitwise_and __and__": "and",
    "bitwise_or __or__": "or",
    "bitwise_xor __xor__": "xor",
    "bitwise_left_shift __lshift__": "shift_left",
    "bitwise_right_shift __rshift__": "shift_right",
    "floor_divide": "floor_div",
}


def _applying(op: str) -> Callable[..., Value]:
    return lambda x, *others: x.apply(op, *others)


def _rounding(op: str) -> Callable[[Value], Value]:
    return lambda x: x.apply(op) if x.dtype.is_floating_point else x


for _names, _op in {**{name: name for name in SAME_NAME.split()}, **RENAMED}.items():
    pointwise(_names)(_applying(_op))
for _op in ("floor", "ceil", "trunc", "round"):
    pointwise(f"{_op}.default")(_rounding(_op))


# Arithmetic


def _adding(combine: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    return lambda out, a, b, alpha=1: combine(rounded(a, out), scaled(rounded(b, out), rounded(alpha, out)))


translates("add")(_adding(operator.add))
translates("sub")(_adding(operator.sub))
translates("rsub")(lambda out, a, b, alpha=1: TABLE["sub"].build(out, b, a, alpha))
translates("mul")(lambda out, a, b: rounded(a, out) * promoted(b, out.dtype))
pointwise("prims::fma")(lambda a, b, x: a * b + x)  # what Dynamo makes of addcmul_
pointwise("addcmul")(lambda x, a, b, value=1: x + scaled(a, value) * b)
pointwise("addcdiv")(lambda x, a, b, value=1: x + scaled(a, value) / b)
pointwise("abs")(lambda x: x.apply("abs") if x.dtype.is_signed else x)
pointwise("sign sgn")(lambda x: x if x.dtype == torch.bool else (x > 0).cast(x.dtype) - (x < 0))
pointwise("exp2")(lambda x: as_value(2, x.dtype).apply("pow", x))
# log2 and log10 stay with PyTorch: a quotient of logarithms is not whole at every power of the base.
# These two round a number to half precision on every device.
translates("remainder")(lambda out, a, b: as_value(a, out.dtype).apply("mod", b))
translates("fmod")(lambda out, a, b: as_value(a, out.dtype).apply("rem", b))


@translates("div true_divide")
def divide(out: Tensor, a: Operand, b: Operand, rounding_mode: str | None = None) -> Value:
    """PyTorch rounds a half-precision quotient of two tensors before it truncates it."""
    dividend: Value = rounded(a, out)
    quotient = dividend.apply("floor_div" if rounding_mode == "floor" else "div", promoted(b, out.dtype))
    if rounding_mode != "trunc" or not out.dtype.is_floating_point:
        return quotient
    return (quotient.cast(out.dtype) if has_axes(b) else quotient).apply("trunc")


CHEAP_POWERS: dict[float | None, Callable[[Value], Value]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: lambda x: x.apply("sqrt"),
    -0.5: lambda x: x.apply("rsqrt"),
    -1: lambda x: x.apply("reciprocal"),
    -2: lambda x: (x * x).apply("reciprocal"),
}


@translates("pow")
def power(out: Tensor, base: Operand, exponent: Operand) -> Value:
    """PyTorch has the same special cases, which differ from pow at -0 and -inf."""
    x: Value = rounded(base, out)
    cheap = CHEAP_POWERS.get(literal(exponent))
    if not cheap or not x.dtype.is_floating_point:
        return x.apply("pow", rounded(exponent, out))
    return cheap(x.cast(out.dtype) if out.dtype == torch.bfloat16 else x)  # bfloat16 rounds each product


@pointwise("maximum max.other")
def maximum(a: Value, b: Operand) -> Value:
    return a + b if a.dtype == torch.bool else a.apply("max", b)


@pointwise("minimum min.other")
def minimum(a: Value, b: Operand) -> Value:
    return a * b if a.dtype == torch.bool else a.apply("min", b)


def _bound(x: Any, dtype: torch.dtype) -> Any:
    """A number that is beyond an integer dtype does not wrap."""
    is_number = x is not None and not isinstance(getattr(x, "example", None), Tensor)
    if is_number and not dtype.is_floating_point and dtype not in (torch.bool, torch.int64, torch.uint64):
        x = as_value(x, torch.int64).apply("max", torch.iinfo(dtype).min).apply("min", torch.iinfo(dtype).max)
    return promoted(x, dtype)


ELEMENTWISE.update(("clamp", "clamp_min", "clamp_max", "hardtanh"))


@translates("clamp clamp_min")
def clamp(out: Tensor, x: Value, low: Any = None, high: Any = None) -> Value:
    x = promoted(x, out.dtype)
    x = x if low is None else maximum(x, _bound(low, out.dtype))
    return x if high is None else minimum(x, _bound(high, out.dtype))


translates("clamp_max")(lambda out, x, high: clamp(out, x, None, high))
translates("hardtanh")(lambda out, x, low=-1, high=1: clamp(out, x, low, high))


@pointwise("lerp")
def lerp(start: Value, end: Value, weight: Value) -> Value:
    """Measured from the nearer end, so that weights of 0 and 1 are exact."""
    from_start, from_end = start + weight * (end - start), end - (end - start) * (1 - weight)
    known = literal(weight)
    if known is None:
        return (weight.apply("abs") < 0.5).select(from_start, from_end)
    return from_start if abs(known) < 0.5 else from_end


# Comparisons and masks


def _comparing(compare: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    def build(out: Tensor, a: Value, b: Operand) -> Value:
        common = torch.result_type(a.example, b.example if isinstance(b, Value) else b)
        return compare(a.cast(common), as_value(b, common))

    return build


def _logical(op: str) -> Callable[..., Value]:
    return lambda out, x, *others: x.cast(torch.bool).apply(op, *others)


for _op in ("lt", "le", "gt", "ge"):
    translates(_op)(_comparing(getattr(operator, _op)))
for _op in ("not", "and", "or", "xor"):
    translates(f"logical_{_op}")(_logical(_op))
translates("eq")(_comparing(lambda a, b: a.test("equal", b)))
translates("ne")(_comparing(lambda a, b: a.test("not_equal", b)))
translates("isnan")(lambda out, x: x.test("is_nan"))
translates("isinf")(lambda out, x: x.test("is_inf"))
translates("isposinf")(lambda out, x: x.test("is_inf") * (x > 0))
translates("isneginf")(lambda out, x: x.test("is_inf") * (x < 0))
translates("where.self")(lambda out, mask, a, b: mask.cast(torch.bool).select(a.cast(out.dtype), b))
translates("masked_fill")(lambda out, x, mask, fill: mask.select(as_value(fill, x.dtype), x))


# Copies


@translates("clone _to_copy lift_fresh_copy prims::convert_element_type")
def convert(out: Tensor, x: Value, *dtype: object, **options: object) -> Value:
    return x.cast(out.dtype)


@translates("copy")
def copy(out: Tensor, old: Value, new: Value, non_blocking: bool = False) -> Value:
    return new.cast(out.dtype).broadcast(shape_of(out))


@translates("copy_", Kind.ASSIGN, accepts=lambda node: node.all_input_nodes[0].op == "placeholder")
def assign(out: Tensor, target: Value, new: Value, non_blocking: bool = False) -> Value:
    if has_bytes(target):
        return bools_in(bytes_of(target).apply("assign", bytes_of(new)))
    return target.apply("assign", new)


translates("fill")(lambda out, old, number: filled(out, number))


# Activations


@pointwise("gelu")
def gelu(x: Value, approximate: str = "none") -> Value:
    return x.apply("gelu_tanh" if approximate == "tanh" else "gelu")


@pointwise("gelu_backward")
def gelu_backward(grad: Value, x: Value, approximate: str = "none") -> Value:
    if approximate != "tanh":
        density = (x * x * -0.5).apply("exp") * (1 / math.sqrt(2 * math.pi))
        return grad * (((x * math.sqrt(0.5)).apply("erf") + 1) * 0.5 + x * density)
    scale, cubic, square = math.sqrt(2 / math.pi), 0.044715, x * x
    tanh = (x * (square * (scale * cubic) + scale)).apply("tanh")
    inner_slope = square * (3 * scale * cubic) + scale
    return grad * ((tanh + 1 + x * (1 - tanh * tanh) * inner_slope) * 0.5)


@pointwise("silu_backward")
def silu_backward(grad: Value, x: Value) -> Value:
    sigmoid = x.apply("sigmoid")
    return grad * sigmoid * (x * (1 - sigmoid) + 1)


@pointwise("hardsigmoid")
def hard_sigmoid(x: Value) -> Value:
    return (x + 3).apply("max", 0).apply("min", 6) * (1 / 6)


@pointwise("hardswish_backward")
def hard_swish_backward(grad: Value, x: Value) -> Value:
    return (x <= -3).select(0, (x < 3).select(grad * (x * (1 / 3) + 0.5), grad))


pointwise("hardsigmoid_backward")(lambda grad, x: ((x > -3) * (x < 3)).select(grad * (1 / 6), 0))
pointwise("hardswish")(lambda x: x * hard_sigmoid(x))
pointwise("hardtanh_backward")(lambda grad, x, low, high: ((x <= low) + (x >= high)).select(0, grad))
pointwise("leaky_relu")(lambda x, slope=0.01: (x > 0).select(x, x * slope))
pointwise("leaky_relu_backward")(lambda grad, x, slope, is_result: (x > 0).select(grad, grad * slope))
pointwise("xlogy")(lambda x, y: (x.test("equal", 0) * y.test("equal", y)).select(0, x * y.apply("log")))
pointwise("threshold_backward")(lambda grad, x, threshold: (x <= threshold).select(0, grad))
pointwise("native_dropout_backward")(lambda grad, mask, scale: grad * mask * scale)


# The foreach forms, of which optimisers are made


def _for_each(build: Callable[..., Value]) -> Callable[..., list[Value]]:
    def build_all(outs: list[Tensor], *args: Any, **kwargs: Any) -> list[Value]:
        return [
            build(out, *(x[i] if isinstance(x, list) else x for x in args), **kwargs)
            for i, out in enumerate(outs)
        ]

    return build_all


def _has_no_packed_scalars(node: fx.Node) -> bool:
    return all(x.dim() == 0 for x in map(example, node.args) if isinstance(x, Tensor))


FOREACH = """add sub mul div pow addcmul addcdiv lerp maximum minimum clamp_min clamp_max neg abs
    sign sqrt rsqrt reciprocal exp log sigmoid tanh copy"""
for _op in FOREACH.split():
    translates(f"_foreach_{_op}", accepts=_has_no_packed_scalars)(_for_each(TABLE[_op].build))
