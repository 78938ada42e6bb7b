"""Translations of operators that read or write at indices."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._prims_common import is_contiguous_or_false
from torch.fx.experimental.symbolic_shapes import statically_known_true

from fusel.torch._elementwise import scaled
from fusel.torch._movement import part
from fusel.torch._table import Build, Kind, Test, are_fixed, example, on_cpu, translates
from fusel.torch._values import Operand, Size, Value, as_value, filled, literal, shape_of

# fusel stores the rows that it gathers before it adds them up, which PyTorch's own kernel does not.
MOST_ELEMENTS_IN_BAGS = 1 << 15


def _has_axes(node: fx.Node) -> bool:
    return all(x.dim() for x in map(example, node.args) if isinstance(x, Tensor))


def _writing(names: str, accepts: Test = _has_axes) -> Callable[[Build], Build]:
    return translates(names, Kind.COMPUTE, accepts, on_cpu)


def _scatter(op: str, x: Value, index: Value, new: Value, by: str | None, **attributes: Any) -> Value:
    if by and x.dtype == torch.bool:
        by = {"add": "max", "mul": "min"}.get(by, by)
    combining = {"accumulate": True, "by": by} if by else {}
    return Value(op, x.dtype, x, index, new.cast(x.dtype), **combining, **attributes)


# Whole slices


@translates("index_select", accepts=_has_axes)
def index_select(out: Tensor, x: Value, dim: int, index: Value) -> Value:
    return Value("gather", x.dtype, x, index, axis=dim)


@_writing("index_add")
def index_add(out: Tensor, x: Value, dim: int, index: Value, new: Value, alpha: Operand = 1) -> Value:
    return _scatter("scatter", x, index, scaled(new, alpha), "add", axis=dim)


@_writing("index_copy")
def index_copy(out: Tensor, x: Value, dim: int, index: Value, new: Value) -> Value:
    return _scatter("scatter", x, index, new, None, axis=dim)


@_writing("index_fill", lambda node: bool(example(node).dim() and example(node.args[2]).dim()))
def index_fill(out: Tensor, x: Value, dim: int, index: Value, number: Operand) -> Value:
    return _scatter("scatter", x, index, as_value(number, x.dtype), None, axis=dim, wrap=True)


# Single elements. An empty index may have any rank and dtype.


@translates("gather", accepts=_has_axes)
def gather(out: Tensor, x: Value, dim: int, index: Value, sparse_grad: bool = False) -> Value:
    return filled(out, 0) if 0 in index.shape else Value("gather_elements", x.dtype, x, index, axis=dim)


COMBINATIONS = {"add": "add", "sum": "add", "mean": "add", "multiply": "mul", "prod": "mul"}
COMBINATIONS |= {"amin": "min", "amax": "max"}


@_writing("scatter")
def scatter(out: Tensor, x: Value, dim: int, index: Value, new: Operand, reduce: str | None = None) -> Value:
    if 0 in index.shape:
        return x
    if not (isinstance(new, Value) and isinstance(new.example, Tensor)):
        new = as_value(new, x.dtype).broadcast(index.shape)
    return _scatter("scatter_elements", x, index, new, COMBINATIONS.get(reduce or ""), axis=dim)


_writing("scatter_add")(lambda out, x, dim, index, new: scatter(out, x, dim, index, new, "add"))


@_writing("scatter_reduce.two", lambda node: _has_axes(node) and example(node).is_floating_point())
def scatter_reduce(
    out: Tensor, x: Value, dim: int, index: Value, new: Value, reduce: str, include_self: bool = True
) -> Value:
    if not include_self:
        identity = {"add": 0, "mul": 1, "min": math.inf, "max": -math.inf}[COMBINATIONS[reduce]]
        x = scatter(out, x, dim, index, identity)
    total = scatter(out, x.wide(), dim, index, new, reduce)
    if reduce != "mean":
        return total
    counts = scatter(out, filled(out, include_self).wide(), dim, index, 1, "add")
    return total / counts.apply("max", 1)


# x[indices]


def _broadcast_shape(shapes: Sequence[Sequence[Size]]) -> list[Size]:
    rank = max(map(len, shapes))
    padded = ([1] * (rank - len(shape)) + list(shape) for shape in shapes)
    return [next((n for n in sizes if n != 1), 1) for sizes in zip(*padded, strict=True)]


class _Subscript:
    """Several indices as one, into the axes that they name made one."""

    def __init__(self, x: Value, by_axis: Sequence[Value | None]) -> None:
        named = {axis: index for axis, index in enumerate(by_axis) if index is not None}
        others = [axis for axis in range(x.rank) if axis not in named]
        self.axis = min(named) if max(named) - min(named) < len(named) else 0
        self._order = (*others[: self.axis], *named, *others[self.axis :])
        self._moved_shape = [x.shape[axis] for axis in self._order]
        before, after = self._moved_shape[: self.axis], self._moved_shape[self.axis + len(named) :]
        self.shape = [*before, *_broadcast_shape([index.shape for index in named.values()]), *after]
        joined = math.prod(x.shape[axis] for axis in named)
        self.table = x.apply("transpose", axes=self._order).reshape([*before, joined, *after])
        self.index = as_value(0, torch.int64)
        for axis, index in named.items():
            index = index.cast(torch.int64)
            wrapped = (index < 0).select(index + x.shape[axis], index)
            self.index = self.index * x.shape[axis] + wrapped.apply("check_index", x.shape[axis])

    def restored(self, table: Value) -> Value:
        back = tuple(map(self._order.index, range(len(self._order))))
        return table.reshape(self._moved_shape).apply("transpose", axes=back)


def _given_indices(node: fx.Node) -> list[Tensor]:
    return [example(index) for index in example(node.args[1]) if index is not None]


def _has_integer_indices(node: fx.Node) -> bool:
    given = _given_indices(node)
    return bool(given) and all(x.dtype in (torch.int32, torch.int64) for x in given)


def _pick_a_grid(named: dict[int, Value]) -> bool:
    """Whether the axes are neighbours, and each one's index runs along an axis of its own, in order."""
    count, first = len(named), min(named)
    return all(
        index.rank <= count
        and all(n == 1 or i == axis - first for i, n in enumerate(index.shape, count - index.rank))
        for axis, index in named.items()
    ) and (max(named) - first, max(index.rank for index in named.values())) == (count - 1, count)


def _index_pays(node: fx.Node) -> bool:
    """Several indices may have the table copied, which is too much for a small part of it."""
    table, given = example(node.args[0]), _given_indices(node)
    axes = [axis for axis, index in enumerate(example(node.args[1])) if index is not None]
    joins_for_free = (
        axes[-1] - axes[0] < len(axes) and is_contiguous_or_false(table) and all(x.dim() <= 1 for x in given)
    )
    return (
        len(axes) == 1
        or joins_for_free
        or not statically_known_true(table.numel() > 8 * example(node).numel() + 2**16)
    )


@translates("index.Tensor _unsafe_index.Tensor", accepts=_has_integer_indices, pays=_index_pays)
def index(out: Tensor, x: Value, by_axis: list[Value | None]) -> Value:
    named = {axis: index for axis, index in enumerate(by_axis) if index is not None}
    if len(named) > 1 and not _pick_a_grid(named):
        subscript = _Subscript(x, by_axis)
        return Value("gather", x.dtype, subscript.table, subscript.index, axis=subscript.axis)
    for axis, each in reversed(named.items()):
        listed = each.reshape([math.prod(each.shape)]) if len(named) > 1 else each
        x = Value("gather", x.dtype, x, listed, axis=axis, wrap=True)
    return x


def _fills_by_a_mask(node: fx.Node) -> bool:
    given = _given_indices(node)
    return len(given) == 1 and given[0].dtype == torch.bool and example(node.args[2]).dim() == 0


@_writing("index_put _unsafe_index_put", lambda node: _has_integer_indices(node) or _fills_by_a_mask(node))
def index_put(
    out: Tensor, x: Value, by_axis: list[Value | None], new: Value, accumulate: bool = False
) -> Value:
    axis, first = next((axis, index) for axis, index in enumerate(by_axis) if index is not None)
    if first.dtype == torch.bool:
        mask = first.reshape([*first.shape, *[1] * (x.rank - axis - first.rank)])
        return mask.select(x + new if accumulate else new.cast(x.dtype), x)
    subscript = _Subscript(x, by_axis)
    new = new.reshape(new.shape[max(new.rank - len(subscript.shape), 0) :]).broadcast(subscript.shape)
    by = "add" if accumulate else None
    return subscript.restored(
        _scatter("scatter", subscript.table, subscript.index, new, by, axis=subscript.axis)
    )


# Embeddings


@translates("embedding")
def embedding(out: Tensor, table: Value, ids: Value, *for_backward: object) -> Value:
    return Value("gather", table.dtype, table, ids)


@translates("embedding_dense_backward", accepts=lambda node: not node.args[4])
def embedding_backward(
    out: Tensor, grad: Value, ids: Value, rows: object, padding: Operand, _: bool
) -> Value:
    return _table_gradient(out, _without_padding(grad.wide(), ids, padding), ids)


def _without_padding(rows: Value, ids: Value, padding: Operand) -> Value:
    if literal(padding) == -1:
        return rows
    return ids.test("equal", padding).reshape([*ids.shape, 1]).select(0, rows)


def _table_gradient(out: Tensor, rows: Value, ids: Value) -> Value:
    return _scatter("scatter", filled(out, 0).wide(), ids, rows, "add")


SUM_MODE, MEAN_MODE = 0, 1


def _bag_of_each(ids: Value, offsets: Value) -> Value:
    """The first offset must be 0, and none may be past the end."""
    count, zero = ids.shape[0], as_value(0, torch.int64)
    starts = _scatter("scatter", zero.broadcast([count + 1]), offsets, as_value(1, torch.int64), "add")
    first = part(offsets, None, 0, 0, 1).cast(torch.int64).apply("check_index", 1)
    return part(starts, None, 0, 0, count).apply("cumsum") + (first - 1)


def _sum_into_bags(rows: Value, bags: Value, offsets: Value, shape: Sequence[Size]) -> Value:
    """What lies past a last offset that only ends a bag is left out."""
    zeros = as_value(0, rows.dtype).broadcast([offsets.shape[0], *shape[1:]])
    return part(_scatter("scatter", zeros, bags, rows, "add"), None, 0, 0, shape[0])


def _is_plain_bag(mode: int, node: fx.Node, *flags: int) -> bool:
    """`mode` and `flags` are positions among the arguments."""
    args = [*node.args, *[0] * 9]
    tensors = (x for x in map(example, node.args[:3]) if isinstance(x, Tensor))
    return (
        args[mode] in (SUM_MODE, MEAN_MODE)
        and not any(args[flag] for flag in flags)
        and all(0 not in shape_of(x) for x in tensors)
        and example(node.args[1]).dim() == 1
    )


def _bag_length(node: fx.Node) -> int | None:
    """If all the bags have one, as when the ids came as a matrix."""
    offsets: Any = node.args[2]
    if offsets.target is not torch.ops.aten.arange.start_step or not are_fixed(offsets.args[::2]):
        return None
    start, _, step = (*offsets.args, 1)[:3]
    counts = (shape_of(example(x))[0] for x in (node.args[1], offsets))
    return step if start == 0 and next(counts) == step * next(counts) else None


def _bags_are_quick(node: fx.Node) -> bool:
    table, ids = (shape_of(example(x)) for x in node.args[:2])
    elements = ids[0] * table[1]
    return on_cpu(node) and (
        bool(_bag_length(node)) or (isinstance(elements, int) and elements <= MOST_ELEMENTS_IN_BAGS)
    )


@translates(
    "_embedding_bag _embedding_bag_forward_only",
    accepts=lambda node: _is_plain_bag(4, node, 3, 5),
    pays=_bags_are_quick,
    reads={"length": _bag_length},
)
def embedding_bag(
    outs: list[Tensor], table: Value, ids: Value, offsets: Value, *settings: Any, length: int | None
) -> list[Value]:
    defaults: Any = False, SUM_MODE, False, None, False, -1
    _, mode, _, weights, ends_last_bag, padding = settings + defaults[len(settings) :]
    bags, shape = _bag_of_each(ids, offsets), shape_of(outs[0])

    def summed(terms: Value, width: Size) -> Value:
        if length and not ends_last_bag:
            return terms.reshape([shape[0], length, width]).sum((1,), False)
        return _sum_into_bags(terms, bags, offsets, [shape[0], width])

    rows = embedding(outs[0], table, ids).wide()
    rows = rows if weights is None else rows * weights.reshape([ids.shape[0], 1])
    total = summed(_without_padding(rows, ids, padding), shape[1])
    ones = as_value(1, torch.int64).broadcast([ids.shape[0], 1])
    sizes = summed(_without_padding(ones, ids, padding), 1)
    sizes_given = part(filled(outs[2], 0), sizes.reshape([shape[0]]), 0, 0, shape[0])
    return [
        total / sizes.apply("max", 1) if mode == MEAN_MODE else total,
        part(bags, None, 0, 0, shape_of(outs[1])[0]),
        sizes_given,
        filled(outs[3], 0),
    ]


def _by_id(per_bag: Value, bags: Value, count: Size) -> Value:
    """Zeros for an id that is in no bag."""
    rows = Value("gather", per_bag.dtype, per_bag, bags.apply("min", count - 1))
    return (bags < count).reshape([-1, 1]).select(rows, 0)


@_writing("_embedding_bag_backward", lambda node: _is_plain_bag(8, node, 7, 9))
def embedding_bag_backward(out: Tensor, grad: Value, ids: Value, offsets: Value, *others: Any) -> Value:
    sizes, mode, weights, padding = others[1], others[5], others[7], (*others, -1)[8]
    count, grad = grad.shape[0], grad.wide()
    if mode == MEAN_MODE:
        grad = grad / part(sizes, None, 0, 0, count).apply("max", 1).reshape([count, 1])
    rows = _by_id(grad, _bag_of_each(ids, offsets), count)
    rows = rows if weights is None else rows * weights.reshape([ids.shape[0], 1])
    return _table_gradient(out, _without_padding(rows, ids, padding), ids)


@_writing("_embedding_bag_per_sample_weights_backward", lambda node: 0 not in shape_of(example(node)))
def embedding_bag_weights_backward(
    out: Tensor, grad: Value, table: Value, ids: Value, offsets: Value, *others: Any
) -> Value:
    _, _, padding = (*others, -1)[:3]
    terms = _by_id(grad.wide(), _bag_of_each(ids, offsets), grad.shape[0]) * embedding(out, table, ids)
    return _without_padding(terms, ids, padding).sum((1,), False)
