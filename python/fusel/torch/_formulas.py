"""Python's arithmetic on sizes, as PyTorch prints it, turned into Values for a model to work out itself."""

import ast
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import torch

from fusel.torch._values import Value, as_value, number_dtype

BINARY = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "floor_div",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.And: "and",
    ast.Or: "or",
}
COMPARISONS = {ast.Eq: "equal", ast.NotEq: "not_equal", ast.Lt: "less", ast.LtE: "less_equal"}
MIRRORED = {ast.Gt: "less", ast.GtE: "less_equal"}


def _number(x: Any) -> Value:
    return x if isinstance(x, Value) else as_value(x, number_dtype(x))


def _alike(*operands: Any) -> list[Value]:
    values = list(map(_number, operands))
    dtype = reduce(torch.promote_types, (x.dtype for x in values))
    return [x.cast(dtype) for x in values]


def _combining(op: str) -> Callable[..., Value]:
    return lambda *operands: reduce(lambda a, b: a.apply(op, b), _alike(*operands))


def _real(x: Any) -> Value:
    return _number(x).cast(torch.float64)


def _rounding(op: str) -> Callable[[Any], Value]:
    return lambda x: _real(x).apply(op).cast(torch.int64)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: _combining(name) for name in ("min", "max")},
    **{name: _rounding(name) for name in ("floor", "ceil", "trunc", "round")},
    "abs": lambda x: _number(x).apply("abs"),
    "float": _real,
    "sqrt": lambda x: _real(x).apply("sqrt"),
}


def formula(text: str, names: Mapping[str, Any]) -> Value:
    """A name may stand for a container, and `x.size()` is `x` itself. Raises ValueError for anything unknown.

    The text may come from a file, so it is parsed and never run.
    """
    try:
        return _number(_evaluate(ast.parse(text, mode="eval").body, names))
    except (SyntaxError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(text) from error


def _evaluate(tree: ast.expr, names: Mapping[str, Any]) -> Any:
    operands = [_evaluate(x, names) for x in _operands(tree)]
    match tree:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return names[name]
        case ast.Subscript():
            return operands[0][operands[1]]
        case ast.Call(ast.Attribute(owner, "size"), []):
            return _evaluate(owner, names)
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)):
            return FUNCTIONS[name.removeprefix("_").removeprefix("sym_")](*operands)
        case ast.UnaryOp(ast.USub()):
            return -operands[0]
        case ast.UnaryOp(ast.Not()):
            return _number(operands[0]).apply("not")
        case ast.BinOp(op=ast.Div()):
            return _real(operands[0]) / operands[1]
        case ast.BinOp(op=op) | ast.BoolOp(op=op):
            return _combining(BINARY[type(op)])(*operands)
        case ast.Compare(ops=[op]):
            a, b = _alike(*operands)
            return b.test(MIRRORED[type(op)], a) if type(op) in MIRRORED else a.test(COMPARISONS[type(op)], b)
        case ast.IfExp():
            return _number(operands[0]).select(*_alike(*operands[1:]))
    raise TypeError(tree)


def _operands(tree: ast.expr) -> list[ast.expr]:
    children = tree.args if isinstance(tree, ast.Call) else ast.iter_child_nodes(tree)
    return [x for x in children if isinstance(x, ast.expr)]
