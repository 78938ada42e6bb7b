"""The language that translations are written in: expressions over the builder's operators."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import sympy
import torch
from torch.utils._sympy.functions import FloorDiv

DTYPE_NAMES = {
    getattr(torch, name): name
    for name in (
        *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
        *("float16", "bfloat16", "float32", "float64"),
    )
}

# PyTorch wraps a float into these, where fusel's cast would saturate.
WRAPPING_DTYPES = (torch.int8, torch.uint8, torch.int16, torch.uint16, torch.uint32)

# Sizes are plain expressions, never SymInts: comparing those would add guards to the graph.
Size: TypeAlias = "int | sympy.Expr"
Operand: TypeAlias = "Value | float | sympy.Expr"

# The ops of values that are not nodes of the builder. Their `source` is...
FEED = "<feed>"  # an FX node, or an expression of the graph's symbols
LITERAL = "<literal>"  # a Python number, or a NumPy array
WEIGHT = "<weight>"  # a real tensor
RESULT = "<result>"  # which result of inputs[0] they are

BYTES = "<bytes>"  # the source of a cast that reads a fed tensor of bools


class Value:
    """One tensor inside a region."""

    __slots__ = ("attributes", "dtype", "example", "inputs", "is_image", "name", "op", "source")

    def __init__(
        self, op: str, dtype: torch.dtype, *inputs: Value | None, source: Any = None, **attributes: Any
    ) -> None:
        self.op, self.dtype, self.inputs, self.attributes = op, dtype, inputs, attributes
        self.source = source
        self.name = ""
        self.example: Any = None  # for an argument of a translation: its fake tensor, or a number
        self.is_image = False  # for such an argument: whether it lies channels last

    @property
    def shape(self) -> tuple[Size, ...]:
        return shape_of(self.example)

    @property
    def rank(self) -> int:
        return int(self.example.dim())

    def cast(self, dtype: torch.dtype) -> Value:
        if dtype in WRAPPING_DTYPES and self.dtype.is_floating_point:
            return self.cast(torch.int64).cast(dtype)
        return self if dtype == self.dtype else Value("cast", dtype, self)

    def wide(self) -> Value:
        return self.cast(wide(self.dtype))

    def apply(self, op: str, *others: Operand, **attributes: Any) -> Value:
        """An operator whose other operands and result have this value's dtype."""
        operands = (as_value(other, self.dtype) for other in others)
        return Value(op, self.dtype, self, *operands, **attributes)

    def test(self, op: str, *others: Operand) -> Value:
        return Value(op, torch.bool, self, *(as_value(other, self.dtype) for other in others))

    def select(self, if_true: Operand, if_false: Operand) -> Value:
        """Chooses by this mask. The first operand that is a Value gives the dtype."""
        dtype = next(x.dtype for x in (if_true, if_false) if isinstance(x, Value))
        return Value("select", dtype, self, as_value(if_true, dtype), as_value(if_false, dtype))

    def result(self, index: int, dtype: torch.dtype) -> Value:
        return Value(RESULT, dtype, self, source=index)

    def reshape(self, shape: Iterable[Size]) -> Value:
        return with_shape("reshape", self.dtype, (self,), shape)

    def broadcast(self, shape: Iterable[Size]) -> Value:
        return with_shape("broadcast", self.dtype, (self,), shape)

    def sum(self, axes: tuple[int, ...], keep: bool = True) -> Value:
        return self.apply("reduce_sum", axes=axes, keep_axes=keep)

    def __neg__(self) -> Value:
        return self.apply("neg")

    def __add__(self, other: Operand) -> Value:
        return self.apply("or" if self.dtype == torch.bool else "add", other)

    def __mul__(self, other: Operand) -> Value:
        return self.apply("and" if self.dtype == torch.bool else "mul", other)

    def __sub__(self, other: Operand) -> Value:
        return self.apply("sub", other)

    def __rsub__(self, other: Operand) -> Value:
        return as_value(other, self.dtype) - self

    def __truediv__(self, other: Operand) -> Value:
        return self.apply("div", other)

    def __lt__(self, other: Operand) -> Value:
        return self.test("less", other)

    def __le__(self, other: Operand) -> Value:
        return self.test("less_equal", other)

    def __gt__(self, other: Operand) -> Value:
        return as_value(other, self.dtype) < self

    def __ge__(self, other: Operand) -> Value:
        return as_value(other, self.dtype) <= self


def wide(dtype: torch.dtype) -> torch.dtype:
    """The dtype that PyTorch computes in."""
    return torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype


def number_dtype(number: object) -> torch.dtype:
    if isinstance(number, (bool, torch.SymBool)):
        return torch.bool
    return torch.float64 if isinstance(number, (float, torch.SymFloat)) else torch.int64


def as_value(x: Operand, dtype: torch.dtype) -> Value:
    if isinstance(x, sympy.Integer):
        x = int(x)
    if isinstance(x, sympy.Expr):
        x = Value(FEED, torch.int64, source=x)
    elif not isinstance(x, Value):
        huge = isinstance(x, int) and x > torch.iinfo(torch.int64).max
        x = Value(LITERAL, torch.uint64 if huge else number_dtype(x), source=x)
    return x.cast(dtype)


def constant(numbers: Any, dtype: torch.dtype) -> Value:
    """From a NumPy array."""
    return Value(LITERAL, dtype, source=numbers)


def bools_in(raw: Value) -> Value:
    """Any byte but 0 is true, as in a `view(torch.bool)`."""
    return Value("cast", torch.bool, raw, source=BYTES)


def has_bytes(x: Value) -> bool:
    return x.op == "cast" and x.dtype == torch.bool and x.source == BYTES


def bytes_of(x: Value) -> Value:
    raw = x.inputs[0] if has_bytes(x) else None
    return raw or x.cast(torch.bool).cast(torch.uint8)


def literal(x: object) -> float | None:
    """The number that an operand is known to be."""
    while isinstance(x, Value) and x.op == "cast":
        x = x.inputs[0]
    if isinstance(x, Value):
        x = x.source if x.op == LITERAL else None
    return x if isinstance(x, (int, float)) else None


def size_of(size: int | torch.SymInt) -> Size:
    if isinstance(size, int):
        return size
    expression = size.node.expr
    return int(expression) if expression.is_number else expression


def shape_of(tensor: torch.Tensor) -> tuple[Size, ...]:
    return tuple(map(size_of, tensor.shape))


def layout_of(tensor: torch.Tensor) -> object:
    return tensor.dtype, tensor.device, [size_of(n) for n in (*tensor.shape, *tensor.stride())]


def quotient(a: Size, b: Size) -> Size:
    """`a // b`, in a form that PyTorch can print."""
    return a // b if isinstance(a, int) and isinstance(b, int) else FloorDiv(a, b)


def count_over(x: Value, axes: Iterable[int]) -> Size:
    shape = x.shape
    return math.prod(shape[axis] for axis in axes)


def with_shape(
    op: str, dtype: torch.dtype, inputs: Sequence[Value], shape: Iterable[Size], **attributes: Any
) -> Value:
    shape = tuple(shape)
    if all(isinstance(size, int) for size in shape):
        return Value(op, dtype, *inputs, shape=shape, **attributes)
    sizes = (as_value(size, torch.int64) for size in shape)
    return Value(op, dtype, *inputs, *sizes, **attributes)


def filled(like: torch.Tensor, number: Operand) -> Value:
    return as_value(number, like.dtype).broadcast(shape_of(like))


def indices(shape: Iterable[Size], axis: int) -> Value:
    """Each element's own index along the axis."""
    return with_shape("iota", torch.int64, (), shape, axis=axis)
