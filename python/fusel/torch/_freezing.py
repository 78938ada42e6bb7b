"""Weights that are promised not to change become constants, which fusel packs once."""

import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx

from fusel.torch._survey import Survey
from fusel.torch._table import example

aten = torch.ops.aten

BATCH_NORM = aten._native_batch_norm_legit_no_training.default
LOOKUPS = (aten.embedding.default, aten._embedding_bag.default, aten._embedding_bag_forward_only.default)


def is_worth_freezing(node: fx.Node, is_parameter: bool) -> bool:
    """A table would only be copied. Buffers often hold state, so only a batch norm's count as weights."""
    if is_parameter:
        return any(reader.target not in LOOKUPS for reader in node.users)
    return bool(node.users) and all(x.target is BATCH_NORM and x.args[0] is not node for x in node.users)


class _Fold(NamedTuple):
    """A batch norm that went into its convolution, whose bias is now fed in the place of the mean."""

    weight: fx.Node
    bias: fx.Node | None
    scale: fx.Node | None
    shift: fx.Node | None
    mean: fx.Node
    variance: fx.Node
    epsilon: float

    def apply(self, given: Mapping[Any, Tensor]) -> dict[fx.Node, Tensor]:
        weight = given[self.weight]
        factor = (given[self.variance] + self.epsilon).rsqrt() * given.get(self.scale, 1)
        bias = (given.get(self.bias, 0) - given[self.mean]) * factor + given.get(self.shift, 0)
        return {self.weight: weight * factor.view(-1, *[1] * (weight.dim() - 1)), self.mean: bias}


class Weights:
    """The frozen inputs of a graph. Making this changes the graph, which then needs `constants`."""

    def __init__(self, graph: fx.Graph, frozen: Collection[fx.Node], survey: Survey) -> None:
        norms = graph.find_nodes(op="call_function", target=BATCH_NORM)
        self._folds = [_fold(norm) for norm in norms if _can_fold(norm, frozen, survey)]

    def constants(self, values: Mapping[fx.Node, Tensor]) -> dict[fx.Node, Tensor]:
        given = {node: value.detach() for node, value in values.items()}
        return given | {node: value for fold in self._folds for node, value in fold.apply(given).items()}


def _can_fold(norm: fx.Node, frozen: Collection[fx.Node], survey: Survey) -> bool:
    convolution, scale, shift, mean, variance, _, epsilon = norm.args  # type: Any, Any, Any, Any, Any, Any, Any
    if convolution.target is not aten.convolution.default or convolution.args[6]:
        return False
    weight, bias = convolution.args[1:3]
    operands = [x for x in (weight, bias, scale, shift, mean, variance) if x is not None]
    return (
        convolution in survey.translations
        and isinstance(epsilon, float)
        and all(x in frozen and example(x).dtype in (torch.float32, torch.float64) for x in operands)
        and all(len(x.users) == 1 for x in (convolution, weight, mean))
        and all(result.args[1] == 0 or not result.users for result in norm.users)
    )


def _fold(norm: Any) -> _Fold:
    convolution, scale, shift, mean, variance, _, epsilon = norm.args
    fold = _Fold(convolution.args[1], convolution.args[2], scale, shift, mean, variance, epsilon)
    convolution.update_arg(2, mean)
    convolution.meta["val"] = example(norm)[0]
    for result in list(norm.users):
        result.replace_all_uses_with(convolution)
        norm.graph.erase_node(result)
    norm.graph.erase_node(norm)
    return fold


def for_each_owner(
    positions: Sequence[int], build: Callable[[Sequence[Any]], Callable[..., Any]], boxed: bool
) -> Callable[..., Any]:
    """Calls the function that `build` gives for the weights at these positions among the inputs.

    Dynamo runs one graph for all modules of one class, so each has its own, for as long as its weights live.
    """
    functions: dict[tuple[int, ...], tuple[Callable[..., Any], object]] = {}

    def find(inputs: Sequence[Any]) -> Callable[..., Any]:
        key = tuple([id(inputs[i]) for i in positions])
        if key not in functions:
            watchers = [weakref.ref(inputs[i], lambda _: functions.pop(key, None)) for i in positions]
            functions[key] = build(inputs), watchers
        return functions[key][0]

    def run(*arguments: Any) -> Any:
        return find(arguments[0] if boxed else arguments)(*arguments)

    run._boxed_call = boxed  # type: ignore[attr-defined]
    return run
