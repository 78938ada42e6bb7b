"""Translations of reductions, and of the layers and losses that are built on them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from fusel.torch._table import are_fixed, example, on_cpu, translates
from fusel.torch._values import (
    Operand,
    Size,
    Value,
    as_value,
    count_over,
    filled,
    indices,
    quotient,
    shape_of,
    wide,
)

Dims = int | Sequence[int] | None


def axes_of(x: Value, dims: Dims) -> tuple[int, ...]:
    """No dims mean all, and a tensor of rank 0 accepts dim 0."""
    listed = (dims,) if isinstance(dims, int) else dims
    return tuple(dim % x.rank for dim in listed) if listed and x.rank else tuple(range(x.rank))


def _reducing(op: str) -> Callable[..., Value]:
    def build(out: Tensor, x: Value, dims: Dims = None, keep: bool = False, **_: object) -> Value:
        logical = "reduce_all" if op in ("reduce_all", "reduce_min", "reduce_prod") else "reduce_any"
        return x.cast(out.dtype).apply(
            logical if out.dtype == torch.bool else op, axes=axes_of(x, dims), keep_axes=keep
        )

    return build


def _testing(op: str) -> Callable[..., Value]:
    def build(out: Tensor, x: Value, dims: Dims = None, keep: bool = False) -> Value:
        axes = () if dims == [] else axes_of(x, dims)
        return x.cast(torch.bool).apply(op, axes=axes, keep_axes=keep)

    return build


def _locating(op: str) -> Callable[..., Value]:
    def build(out: Tensor, x: Value, dim: int | None = None, keep: bool = False) -> Value:
        if dim is None or x.rank == 0:
            return Value(op, torch.int64, x.reshape([-1])).reshape([1] * out.dim())
        return Value(op, torch.int64, x, axis=dim, keep_axes=keep)

    return build


def _extreme_and_place(which: str) -> Callable[..., tuple[Value, Value]]:
    extreme, place = _reducing(f"reduce_{which}"), _locating(f"arg{which}")
    return lambda outs, *args: (extreme(outs[0], *args), place(outs[1], *args))


def _is_of_numbers(node: torch.fx.Node) -> bool:
    return bool(example(node.args[0]).dtype != torch.bool)


translates("sum")(_reducing("reduce_sum"))
translates("prod")(_reducing("reduce_prod"))
translates("mean")(_reducing("mean"))
translates("all")(_testing("reduce_all"))
translates("any")(_testing("reduce_any"))
for _which in ("min", "max"):
    translates(f"a{_which} {_which}.default")(_reducing(f"reduce_{_which}"))
    translates(f"arg{_which}")(_locating(f"arg{_which}"))
    translates(f"{_which}.dim", accepts=_is_of_numbers)(_extreme_and_place(_which))


def _has_fixed_correction(node: torch.fx.Node) -> bool:
    return not isinstance(node.kwargs.get("correction"), torch.fx.Node)


@translates("var_mean.correction", accepts=_has_fixed_correction)
def var_mean(
    outs: object, x: Value, dims: Dims = None, correction: float | None = None, keepdim: bool = False
) -> tuple[Value, Value]:
    over: dict[str, Any] = {"axes": axes_of(x, dims), "keep_axes": keepdim}
    lost = 1.0 if correction is None else float(correction)
    return x.wide().apply("variance", correction=lost, **over), x.wide().apply("mean", **over)


@translates("var.correction", accepts=_has_fixed_correction)
def variance(*args: Any, **kwargs: Any) -> Value:
    return var_mean(*args, **kwargs)[0]


@translates("std.correction", accepts=_has_fixed_correction)
def deviation(*args: Any, **kwargs: Any) -> Value:
    return variance(*args, **kwargs).apply("sqrt")


def _is_usual_norm(node: torch.fx.Node) -> bool:
    return node.args[1:2] in ((), (1,), (2,), (torch.inf,)) and node.kwargs.keys() <= {"dtype"}


@translates("_foreach_norm", accepts=_is_usual_norm)
def norms(outs: list[Tensor], tensors: list[Value], order: float = 2, dtype: object = None) -> list[Value]:
    def norm(x: Value) -> Value:
        if order == 2:
            return (x * x).apply("reduce_sum").apply("sqrt")
        return x.apply("abs").apply("reduce_sum" if order == 1 else "reduce_max")

    return [norm(x.cast(out.dtype).wide()) for out, x in zip(outs, tensors, strict=True)]


# Scans and sorts

MOST_SCANNED = 1 << 14
MOST_SORTED = 64  # of each line: a heap is quick only for a few


def _scanning(op: str) -> Callable[..., Value]:
    return lambda out, x, dim, dtype=None: x.cast(out.dtype).apply(op, axis=dim) if x.rank else x


def _scans_quickly(node: torch.fx.Node) -> bool:
    """fusel's scan takes neighbouring lines together, which along the last axis have no neighbours."""
    x, dim = example(node), example(node.args[1])
    count = x.numel() if isinstance(x.numel(), int) else x.numel().node.hint
    return on_cpu(node) and (dim not in (-1, x.dim() - 1) or (count or 0) <= MOST_SCANNED)


for _op in ("cumsum", "cumprod"):
    translates(_op, accepts=lambda node: example(node).dtype != torch.bool, pays=_scans_quickly)(
        _scanning(_op)
    )


def _has_lines(node: torch.fx.Node) -> bool:
    return bool(example(node.args[0]).dim()) and are_fixed(node.args[2:])


def _keeps_few(position: int) -> Callable[[torch.fx.Node], bool]:
    def pays(node: torch.fx.Node) -> bool:
        dim: Any = node.args[position] if len(node.args) > position else node.kwargs.get("dim", -1)
        kept = shape_of(example(node)[0])[dim]
        return on_cpu(node) and isinstance(kept, int) and kept <= MOST_SORTED

    return pays


@translates("topk", accepts=_has_lines, pays=_keeps_few(2))
def top_k(
    outs: object, x: Value, k: Operand, dim: int = -1, largest: bool = True, in_order: bool = True
) -> tuple[Value, Value]:
    places = Value("argsort", torch.int64, x, as_value(k, torch.int64), axis=dim, descending=largest)
    return Value("gather_elements", x.dtype, x, places, axis=dim), places


@translates("sort.default sort.stable", accepts=_has_lines, pays=_keeps_few(1))
def sort(outs: object, x: Value, dim: int = -1, descending: bool = False, stable: object = None) -> Any:
    return top_k(outs, x, x.shape[dim], dim, descending)


# Softmax


@translates("_softmax")
def softmax(out: Tensor, x: Value, dim: int, half_to_float: bool) -> Value:
    return x.wide().apply("softmax", axes=axes_of(x, dim))


@translates("_log_softmax")
def log_softmax(out: Tensor, x: Value, dim: int, half_to_float: bool) -> Value:
    return x.wide().apply("log_softmax", axes=axes_of(x, dim))


@translates("_safe_softmax")
def safe_softmax(out: Tensor, x: Value, dim: int, dtype: torch.dtype | None = None) -> Value:
    """A row that is masked throughout gives zeros."""
    axes, scores = axes_of(x, dim), x.cast(out.dtype).wide()
    masked = scores.apply("reduce_max", axes=axes, keep_axes=True).test("equal", -torch.inf)
    return masked.select(0, scores.apply("softmax", axes=axes))


@translates("_softmax_backward_data")
def softmax_backward(out: Tensor, grad: Value, y: Value, dim: int, dtype: torch.dtype) -> Value:
    return y.wide() * (grad.wide() - (grad.wide() * y).sum(axes_of(y, dim)))


@translates("_log_softmax_backward_data")
def log_softmax_backward(out: Tensor, grad: Value, y: Value, dim: int, dtype: torch.dtype) -> Value:
    return grad.wide() - y.wide().apply("exp") * grad.wide().sum(axes_of(y, dim))


# Layer norm and batch norm


def _normalize(
    x: Value, axes: tuple[int, ...], scale: Value | None, bias: Value | None, epsilon: float
) -> tuple[Value, Value, Value, Value]:
    """The result, the mean, the variance and the inverse deviation."""
    y = Value("normalize", x.dtype, x, scale, bias, axes=axes, epsilon=float(epsilon))
    return y, y.result(1, wide(x.dtype)), y.result(2, wide(x.dtype)), y.result(3, wide(x.dtype))


def _last_axes(x: Value, count: int) -> tuple[int, ...]:
    return tuple(range(x.rank - count, x.rank))


@translates("native_layer_norm")
def layer_norm(
    outs: object, x: Value, shape: list[int], scale: Value | None, bias: Value | None, epsilon: float
) -> tuple[Value, Value, Value]:
    y, mean, _, inverse_deviation = _normalize(x, _last_axes(x, len(shape)), scale, bias, epsilon)
    return y, mean, inverse_deviation


@translates("native_layer_norm_backward")
def layer_norm_backward(
    outs: object,
    grad: Value,
    x: Value,
    shape: list[int],
    mean: Value,
    inverse_deviation: Value,
    scale: Value | None,
    bias: Value | None,
    wanted: list[bool],
) -> tuple[Value, Value, Value]:
    row, others = _last_axes(x, len(shape)), tuple(range(x.rank - len(shape)))
    count, grad = count_over(x, row), grad.wide()
    normal = (x.wide() - mean) * inverse_deviation
    scaled = grad if scale is None else grad * scale
    centred = scaled - scaled.sum(row) / count - normal * ((scaled * normal).sum(row) / count)
    return centred * inverse_deviation, (grad * normal).sum(others, False), grad.sum(others, False)


def _all_but_channels(x: Value) -> tuple[int, ...]:
    return (0, *range(2, x.rank))


def _by_channel(x: Value, per_channel: Value) -> Value:
    return per_channel.reshape([x.shape[1]] + [1] * (x.rank - 2)).cast(wide(x.dtype))


def _batch_statistics(x: Value, scale: Value | None, bias: Value | None, epsilon: float) -> tuple[Value, ...]:
    scale, bias = (None if each is None else _by_channel(x, each) for each in (scale, bias))
    y, *statistics = _normalize(x, _all_but_channels(x), scale, bias, epsilon)
    return y, *(each.reshape([x.shape[1]]) for each in statistics)


@translates("_native_batch_norm_legit.no_stats")
def batch_norm_untracked(
    outs: object, x: Value, scale: Value | None, bias: Value | None, *settings: Any
) -> tuple[Value, ...]:
    _training, _momentum, epsilon = settings
    y, mean, _, inverse_deviation = _batch_statistics(x, scale, bias, epsilon)
    return y, mean, inverse_deviation


@translates("_native_batch_norm_legit_functional")
def batch_norm_tracked(
    outs: list[Tensor], x: Value, scale: Value | None, bias: Value | None, *state: Any
) -> tuple[Value, ...]:
    running_mean, running_variance, training, momentum, epsilon = state
    if not training:
        results = batch_norm_inference(
            outs, x, scale, bias, running_mean, running_variance, momentum, epsilon
        )
        return *results, running_mean, running_variance
    y, mean, variance, inverse_deviation = _batch_statistics(x, scale, bias, epsilon)
    count = count_over(x, _all_but_channels(x))

    def tracked(new: Value, old: Value) -> Any:
        return new * momentum + old.wide() * (1 - momentum)

    unbiased = variance * count / (count - 1)
    return y, mean, inverse_deviation, tracked(mean, running_mean), tracked(unbiased, running_variance)


@translates("_native_batch_norm_legit_no_training")
def batch_norm_inference(
    outs: list[Tensor], x: Value, scale: Value | None, bias: Value | None, *state: Any
) -> tuple[Value, ...]:
    mean, variance, _momentum, epsilon = state
    inverse_deviation = (variance.wide() + epsilon).apply("rsqrt")
    factor = inverse_deviation if scale is None else inverse_deviation * scale
    y = (x.wide() - _by_channel(x, mean)) * _by_channel(x, factor)
    y = y if bias is None else y + _by_channel(x, bias)
    if outs[1].shape == (0,):  # on the CPU, nothing is saved
        return y, filled(outs[1], 0), filled(outs[2], 0)
    return y, mean, inverse_deviation


@translates("native_batch_norm_backward")
def batch_norm_backward(
    outs: object, grad: Value, x: Value, scale: Value | None, *state: Any
) -> tuple[Value, Value, Value]:
    running_mean, running_variance, mean, inverse_deviation, training, epsilon, _wanted = state
    if not training:
        mean, inverse_deviation = running_mean, (running_variance.wide() + epsilon).apply("rsqrt")
    axes, grad = _all_but_channels(x), grad.wide()
    count = count_over(x, axes)
    normal = (x.wide() - _by_channel(x, mean)) * _by_channel(x, inverse_deviation)
    scale_grad, bias_grad = (grad * normal).sum(axes), grad.sum(axes)
    centred = grad - bias_grad / count - normal * (scale_grad / count) if training else grad
    factor = inverse_deviation if scale is None else inverse_deviation.wide() * scale
    channels = [x.shape[1]]
    return centred * _by_channel(x, factor), scale_grad.reshape(channels), bias_grad.reshape(channels)


# Group norm. Its sums are first taken for each channel, so that it suits any order of the axes.


class _Groups:
    def __init__(self, x: Value, groups: Size) -> None:
        self._x = x
        batch, channels = x.shape[:2]
        self._spatial = tuple(range(2, x.rank))
        self._split = [batch, groups, quotient(channels, groups)]
        self._by_channel = [batch, channels, *[1] * len(self._spatial)]
        self._count = count_over(x, self._spatial) * self._split[2]

    def apart(self, per_channel: Value) -> Value:
        """A loop over an image must not be split by groups, since its vectors run along the channels."""
        return per_channel.apply("stored") if self._x.is_image else per_channel

    def sums(self, terms: Value) -> Value:
        """For each channel of each sample."""
        return self.apart(terms.sum(self._spatial))

    def mean(self, sums: Value) -> Value:
        """For each group."""
        return sums.reshape(self._split).sum((2,), False) / self._count

    def spread(self, by_group: Value, factor: Value | None = None) -> Value:
        """For each channel, times a factor that may be one for each."""
        repeated = (
            by_group.wide().reshape([*self._split[:2], 1]).broadcast(self._split).reshape(self._by_channel)
        )
        return self.apart(repeated if factor is None else repeated * _by_channel(self._x, factor))

    def normalized(
        self, mean: Value, inverse_deviation: Value, scale: Value | None, bias: Value | None
    ) -> Value:
        y = (self._x.wide() - self.spread(mean)) * self.spread(inverse_deviation, scale)
        return y if bias is None else y + _by_channel(self._x, bias)


def _has_fixed_groups(position: int) -> Callable[[torch.fx.Node], bool]:
    return lambda node: are_fixed(node.args[position]) and example(node.args[0]).dim() > 1


@translates("native_group_norm", accepts=_has_fixed_groups(6))
def group_norm(outs: object, x: Value, scale: Value | None, bias: Value | None, *settings: Any) -> Any:
    *_, count, epsilon = settings
    groups = _Groups(x, count)
    mean = groups.mean(groups.sums(x.wide()))
    centred = x.wide() - groups.spread(mean)
    inverse_deviation = (groups.mean(groups.sums(centred * centred)) + epsilon).apply("rsqrt")
    return groups.normalized(mean, inverse_deviation, scale, bias), mean, inverse_deviation


@translates("native_group_norm_backward.default", accepts=_has_fixed_groups(8))
def group_norm_backward(
    outs: object,
    grad: Value,
    x: Value,
    mean: Value,
    inverse_deviation: Value,
    scale: Value | None,
    *settings: Any,
) -> tuple[Value, Value, Value]:
    groups, grad = _Groups(x, settings[3]), grad.wide()
    centred, factor = x.wide() - groups.spread(mean), groups.spread(inverse_deviation)
    bias_grad, scale_grad = groups.sums(grad), groups.sums(grad * centred) * factor
    gain = groups.spread(inverse_deviation, scale)
    level = groups.spread(groups.mean(bias_grad * gain))
    slope = groups.spread(groups.mean(scale_grad * gain) * inverse_deviation)
    others = _all_but_channels(x)
    x_grad = grad * gain - level - centred * slope
    return x_grad, scale_grad.sum(others, False), bias_grad.sum(others, False)


def renormalize(out: Tensor, x: Value, mean: Value, inverse_deviation: Value, *others: Any) -> Value:
    """The result of a norm from its statistics, in the same steps as the norm itself took."""
    scale, bias, norm = others
    if norm == "native_group_norm":
        return _Groups(x, mean.shape[1]).normalized(mean, inverse_deviation, scale, bias)
    if norm != "native_layer_norm":
        per_channel = mean, inverse_deviation, scale, bias
        mean, inverse_deviation, scale, bias = (each and _by_channel(x, each) for each in per_channel)
    y = (x.wide() - mean) * inverse_deviation
    y = y if scale is None else y * scale
    return y if bias is None else y + bias


# The negative log likelihood

NO_REDUCTION, MEAN_REDUCTION = 0, 1


def _counted_labels(target: Value, ignored: Operand) -> tuple[Value, Value]:
    """Which targets count, and the targets with 0 in place of the others."""
    counted = target.cast(torch.int64).test("not_equal", ignored)
    return counted, counted.select(target.cast(torch.int64), 0)


def _class_weights(weight: Value | None, labels: Value, dtype: torch.dtype) -> Value:
    if weight is None:
        return as_value(1, dtype)
    return Value("gather", weight.dtype, weight, labels).cast(dtype)


def _is_batched(position: int) -> Callable[[torch.fx.Node], bool]:
    return lambda node: bool(example(node.args[position]).dim() >= 2)


def _for_all_classes(x: Value, per_target: Value) -> Value:
    return per_target.reshape([x.shape[0], 1, *x.shape[2:]])


@translates("nll_loss_forward nll_loss2d_forward", accepts=_is_batched(0))
def nll_loss(
    outs: list[Tensor], x: Value, target: Value, weight: Value | None, reduction: int, ignored: int
) -> tuple[Value, Value]:
    counted, labels = _counted_labels(target, ignored)
    picked = Value("gather_elements", x.dtype, x, _for_all_classes(x, labels), axis=1)
    weights = _class_weights(weight, labels, wide(x.dtype))
    losses = counted.select(-picked.reshape(target.shape).wide() * weights, 0)
    if reduction == NO_REDUCTION:
        return losses, filled(outs[1], 0)
    total, total_weight = losses.apply("reduce_sum"), counted.select(weights, 0).apply("reduce_sum")
    return total / total_weight if reduction == MEAN_REDUCTION else total, total_weight


@translates("nll_loss_backward nll_loss2d_backward", accepts=_is_batched(1))
def nll_loss_backward(
    out: Tensor, grad: Value, x: Value, target: Value, weight: Value | None, *settings: Any
) -> Value:
    reduction, ignored, total_weight = settings
    counted, labels = _counted_labels(target, ignored)
    grad = grad.wide() / total_weight if reduction == MEAN_REDUCTION else grad.wide()
    slopes = counted.select(-grad * _class_weights(weight, labels, grad.dtype), 0)
    is_target = indices(x.shape, 1).test("equal", _for_all_classes(x, labels))
    return is_target.select(_for_all_classes(x, slopes), 0)
