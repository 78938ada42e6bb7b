"""The entry point: AOTAutograd makes functional ATen graphs, and each becomes a Program."""

import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch import config as aot_config
from torch._functorch._aot_autograd.descriptors import (
    ForwardTokenAOTInput,
    PlainAOTInput,
    SyntheticBaseAOTInput,
    ViewBaseAOTInput,
)
from torch._functorch._aot_autograd.schemas import ViewAndMutationMeta
from torch._guards import TracingContext

from fusel._model import make_options
from fusel._source import Options
from fusel.torch import _random
from fusel.torch._decompositions import decompositions, keeping_whole
from fusel.torch._freezing import Weights, for_each_owner, is_worth_freezing
from fusel.torch._log import describe
from fusel.torch._overlap import guarded
from fusel.torch._partition import Region
from fusel.torch._program import Program
from fusel.torch._saving import split_passes
from fusel.torch._strides import EagerStrides
from fusel.torch._survey import Survey
from fusel.torch._table import example
from fusel.torch._writer import boxed_function, plain_function
from fusel.torch._writes import write_in_place


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    **for_other_backends: object,
) -> Callable[..., Any]:
    """Compiles one graph from Dynamo. A `mode` is accepted and ignored.

    The options are "engine", "disable_passes" and "memory_limit", as in `fusel.load`, "freezing" and "log".
    """
    settings = dict(options or {})
    log, freezing = (bool(settings.pop(name, False)) for name in ("log", "freezing"))
    if unknown := settings.keys() - {"engine", "disable_passes", "memory_limit"}:
        raise ValueError(f"fusel has no options {sorted(unknown)}")
    compiler = _Compiler(make_options(**settings), log, freezing, example_inputs)
    trace = aot_autograd(
        fw_compiler=partial(compiler.compile, "forward"),
        bw_compiler=partial(compiler.compile, "backward"),
        inference_compiler=partial(compiler.compile, "inference"),
        partition_fn=split_passes,
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )
    # An incoming gradient is copied unless it has the layout expected of it. Expect a standard one.
    with (
        aot_config.patch(guess_tangent_strides_as_outputs=False),
        _random.keeping_every_draw(),
        nullcontext() if any(isinstance(x, torch.SymInt) for x in example_inputs) else keeping_whole(),
        EagerStrides(),
    ):
        wrapped: Callable[..., Any] = trace(module, example_inputs)
    if compiler.reason_to_decline:
        if log:
            print(
                f"fusel: PyTorch runs this graph as it is, since {compiler.reason_to_decline}",
                file=sys.stderr,
            )
        return module.forward
    compiled = compiler.direct or wrapped
    return guarded(compiled, module.forward, compiler.written) if compiler.written else compiled


def _is_built_in(node: fx.Node) -> bool:
    return (
        node.target in (operator.getitem, write_in_place) or getattr(node.target, "namespace", "") == "aten"
    )


class _Compiler:
    def __init__(self, options: Options, log: bool, freezing: bool, example_inputs: Sequence[Any]) -> None:
        self._options, self._log, self._freezing = options, log, freezing
        self._input_types = [type(x) for x in example_inputs]
        self.direct: Callable[..., Any] | None = None  # stands in for AOTAutograd's wrappers
        self.written: list[int] = []  # inputs that must be apart from the others
        self.reason_to_decline = ""
        # Dynamo guards all that this depends on.
        self._no_mode_applies = not torch._C._is_any_autocast_enabled() and not (
            torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in example_inputs)
        )

    def compile(self, role: str, module: fx.GraphModule, inputs: object) -> Callable[..., Any]:
        context = TracingContext.try_get()
        facts = context.fw_metadata if context and role != "backward" else None
        frozen = self._find_frozen(module.graph, facts) if facts and role == "inference" else {}
        weights = Weights(module.graph, frozen, Survey(module.graph)) if frozen else None
        program = Program(module, self._options, {})
        if self._log:
            print(f"fusel: {role} graph\n{describe(program)}", file=sys.stderr)
        if facts:
            self._note_writes(module.graph, facts)
        if facts and not program.regions:
            self.reason_to_decline = "it has nothing to fuse"
        direct = facts and role == "inference" and self._needs_no_wrappers(program, facts)
        written = facts.mutated_graph_handled_indices_seen_by_autograd if facts else []
        write = partial(plain_function, written=written) if direct else boxed_function

        def freeze(inputs: Sequence[Any]) -> Callable[..., Any]:
            constants = weights.constants({node: inputs[i] for node, i in frozen.items()}) if weights else {}
            return write(Program(module, self._options, constants))

        function = for_each_owner(list(frozen.values()), freeze, not direct) if frozen else write(program)
        if direct:
            self.direct = function
        return function

    def _find_frozen(self, graph: fx.Graph, facts: ViewAndMutationMeta) -> dict[fx.Node, int]:
        """With the position of each among the graph's inputs."""
        frozen = {}
        for i, node in enumerate(graph.find_nodes(op="placeholder") if self._freezing else ()):
            origin = node.meta.get("desc")
            if not isinstance(origin, PlainAOTInput) or facts.tokens or list in self._input_types:
                continue
            is_parameter = self._input_types[origin.idx] is torch.nn.Parameter
            if (
                (is_parameter or i in facts.static_input_indices)
                and not facts.input_info[i].mutates_data
                and example(node).is_cpu
                and is_worth_freezing(node, is_parameter)
            ):
                frozen[node] = i
        return frozen

    def _note_writes(self, graph: fx.Graph, facts: ViewAndMutationMeta) -> None:
        described = (node.meta.get("desc") for node in graph.find_nodes(op="placeholder"))
        origins = [each for each in described if not isinstance(each, ForwardTokenAOTInput)]
        if any(isinstance(x, (SyntheticBaseAOTInput, ViewBaseAOTInput)) for x in origins):
            self.reason_to_decline = "it writes to inputs that overlap"  # and the trace holds their offsets
        tensors = [each for each in self._input_types if issubclass(each, torch.Tensor)]
        if len(tensors) > 1 and list not in self._input_types:  # compiled autograd passes a list
            inputs = zip(origins, facts.input_info, strict=False)
            self.written = [x.idx for x, use in inputs if use.mutates_data and isinstance(x, PlainAOTInput)]

    def _needs_no_wrappers(self, program: Program, facts: ViewAndMutationMeta) -> bool:
        """Whether the graph takes and gives just what Dynamo's does, free of autograd and autocast.

        AOTAutograd's wrappers then only cost time, as much as a small kernel takes.
        """
        graph = program.module.graph
        origins = [node.meta.get("desc") for node in graph.find_nodes(op="placeholder")]
        owners = [program.survey.storage[node] for node in graph.output_node().all_input_nodes]
        return (
            all(each in (torch.Tensor, torch.nn.Parameter, torch.SymInt, int) for each in self._input_types)
            and origins == [PlainAOTInput(i) for i in range(len(self._input_types))]
            and all(
                isinstance(step, Region) or (self._no_mode_applies and _is_built_in(step))
                for step in program.partition.steps[:-1]
            )
            and all(owner.op == "call_function" for owner in owners)
            and not (facts.num_outputs_aliased or facts.num_intermediate_bases or facts.tokens)
            and not (facts.num_mutated_inp_runtime_indices or facts.dynamic_outputs)
            and facts.grad_enabled_mutation is None
        )
