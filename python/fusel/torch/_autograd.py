"""A forward and a backward program as one node of autograd's.

AOTAutograd's own node serves every case, and so costs more than a small graph's kernels take.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx
from torch._C._dynamo.eval_frame import _FrameAction, _FrameExecStrategy, set_code_exec_strategy
from torch._dynamo import compiled_autograd
from torch._functorch._aot_autograd.descriptors import PlainAOTOutput, TangentAOTInput
from torch._functorch._aot_autograd.schemas import OutputType, ViewAndMutationMeta

from fusel.torch._partition import Region
from fusel.torch._program import Program
from fusel.torch._table import Kind, example
from fusel.torch._writer import boxed_function, plain_function

MOST_NODES = 200  # beyond which the saving is lost among the kernels
NO_DOUBLE_BACKWARD = "torch.compile with fusel does not support double backward"
NEW_RESULTS = (OutputType.non_alias, OutputType.unsafe_view_alias)


def _returned(program: Program) -> Any:
    return program.module.graph.output_node().args[0]


def _tangent_of(node: fx.Node) -> int | None:
    """Which result this input of the backward graph is the gradient of."""
    match node.meta.get("desc"):
        case TangentAOTInput(output=PlainAOTOutput(idx=index)):
            return int(index)
    return None


def _has_only_regions(program: Program) -> bool:
    return all(isinstance(step, Region) for step in program.partition.steps[:-1])


def may_join(forward: Program, facts: ViewAndMutationMeta) -> bool:
    """As far as can be told without the backward program."""
    return (
        len(forward.module.graph.nodes) <= MOST_NODES
        and _has_only_regions(forward)
        and all(isinstance(example(node), Tensor) for node in _returned(forward))
        and all(x.output_type in NEW_RESULTS for x in facts.output_info)
        and not any(x.requires_grad and x.mutates_data for x in facts.input_info)
        and not getattr(facts, "num_tensors_saved_with_no_vc_check", 0)
        and not getattr(facts, "disable_saved_tensors_hooks", False)
        and not (torch._dynamo.config.compiled_autograd or compiled_autograd.compiled_autograd_enabled)
    )


def can_join(forward: Program, backward: Program, facts: ViewAndMutationMeta) -> bool:
    """Whether the backward program takes what is saved and then gradients, whatever their strides."""
    inputs, saved = (
        backward.module.graph.find_nodes(op="placeholder"),
        _returned(forward)[facts.num_outputs :],
    )
    tangents, survey = inputs[len(saved) :], backward.survey
    gradients = zip(_returned(backward), facts.input_info, strict=True)
    return (
        _has_only_regions(backward)
        and [node.name for node in inputs[: len(saved)]] == [node.name for node in saved]
        and None not in map(_tangent_of, tangents)
        and all(survey.kind(node) is not Kind.ASSIGN for node in survey.translations)
        and all(
            not use.requires_grad if x is None else x.op == "placeholder" or survey.storage[x] not in tangents
            for x, use in gradients
        )
    )


class _NoSecondDerivative(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, compute: Callable[[], Any], *sources: Tensor) -> Any:
        return tuple(compute())

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        raise RuntimeError(NO_DOUBLE_BACKWARD)


def _sources_of(context: Any, operands: Sequence[Tensor]) -> list[Tensor]:
    """Tensors that lead to all inputs. Autograd would skip a refusal that does not, and give zeros."""
    makers = [maker for maker, _ in context.next_functions if maker]
    leaves = [maker.variable for maker in makers if hasattr(maker, "variable")]
    reached = {x.grad_fn for x in operands}
    if context not in reached and not all(hasattr(maker, "variable") or maker in reached for maker in makers):
        raise RuntimeError(NO_DOUBLE_BACKWARD)
    return [*operands, *leaves]


@contextmanager
def refusing_every_double_backward() -> Iterator[None]:
    """For the nodes that AOTAutograd defines meanwhile, whose refusals lead only to what they saved."""

    def refuse(original: Any, context: Any, compute: Any, operands: list[Any]) -> Any:
        return original(
            context, compute, _sources_of(context, [x for x in operands if isinstance(x, Tensor)])
        )

    older = set(torch.autograd.Function.__subclasses__())
    yield
    for kind in set(torch.autograd.Function.__subclasses__()) - older:
        if original := getattr(kind, "_double_backward", None):
            kind._double_backward = staticmethod(partial(refuse, original))  # type: ignore[attr-defined]


def join(forward: Program, backward: Program, count: int, written: Sequence[int]) -> Callable[..., Any]:
    """The forward program gives `count` results, and then what it saves."""
    run_forward, run_backward = plain_function(forward, written), boxed_function(backward)
    tangents = [
        i for i in map(_tangent_of, backward.module.graph.find_nodes(op="placeholder")) if i is not None
    ]
    constants = [i for i in range(count) if i not in tangents]
    # A saved view would keep its base alive, and if that is a result, this node and so itself. A result that
    # is a view could not be changed in place.
    views = {i for i, node in enumerate(_returned(forward)) if forward.survey.storage[node] is not node}
    in_order = tangents == list(range(count))

    def run_pass(context: Any, *gradients: Tensor) -> Any:
        operands = [*context.saved_tensors, *(gradients if in_order else [gradients[i] for i in tangents])]
        context.maybe_clear_saved_tensors()
        if not torch.is_grad_enabled():
            return tuple(run_backward(operands))
        return _NoSecondDerivative.apply(partial(run_backward, operands), *_sources_of(context, operands))

    class Fusel(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, *inputs: Tensor) -> Any:
            tensors = run_forward(*inputs)
            if views:
                tensors = [x.detach() if i in views else x for i, x in enumerate(tensors)]
            context.save_for_backward(*tensors[count:])
            if constants:
                context.mark_non_differentiable(*[tensors[i] for i in constants])
            return tuple(tensors[:count])

        backward = staticmethod(run_pass)  # type: ignore[assignment]

    # PyTorch's own ways to reach `backward`, and to hide it from Dynamo, each cost as much as a small kernel.
    Fusel._backward_cls.apply = run_pass  # type: ignore[attr-defined]
    set_code_exec_strategy(run_pass.__code__, _FrameExecStrategy(_FrameAction.SKIP, _FrameAction.SKIP))
    function: Callable[..., Any] = Fusel.apply
    return function
