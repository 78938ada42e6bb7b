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
from torch._functorch._aot_autograd.schemas import OutputAliasInfo, OutputType, ViewAndMutationMeta
from torch._guards import TracingContext

from fusel._model import make_options
from fusel._source import Options
from fusel.torch import _random
from fusel.torch._autograd import NEW_RESULTS, can_join, join, may_join, refusing_every_double_backward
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

OPTIONS = ("freezing", "log", "engine", "precision", "disable_passes", "memory_limit")


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    **for_other_backends: object,
) -> Callable[..., Any]:
    """Compiles one graph from Dynamo. A `mode` is accepted and ignored.

    The options are "engine", "precision", "disable_passes" and "memory_limit", as in `fusel.load`,
    "freezing" and "log".
    """
    settings = dict(options or {})
    log, freezing = (bool(settings.pop(name, False)) for name in ("log", "freezing"))
    if unknown := settings.keys() - OPTIONS:
        raise ValueError(f"fusel has no options {sorted(unknown)}; it has {', '.join(OPTIONS)}")
    compiler = _Compiler(make_options(**settings), log, freezing, example_inputs)
    trace = aot_autograd(
        fw_compiler=compiler.compile_forward,
        bw_compiler=compiler.compile_backward,
        inference_compiler=compiler.compile_inference,
        partition_fn=compiler.split,
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )
    # An incoming gradient is copied unless it has the layout expected of it. Expect a standard one.
    with (
        aot_config.patch(guess_tangent_strides_as_outputs=False),
        _random.keeping_every_draw(),
        nullcontext() if _has_open_sizes(module.graph, example_inputs) else keeping_whole(),
        EagerStrides(),
        refusing_every_double_backward(),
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


def _has_open_sizes(graph: fx.Graph, example_inputs: Sequence[Any]) -> bool:
    """They come from the inputs, or from counts of data."""
    return any(isinstance(x, torch.SymInt) for x in example_inputs) or any(
        node.meta.get("unbacked_bindings") for node in graph.nodes
    )


def _facts() -> ViewAndMutationMeta | None:
    context = TracingContext.try_get()
    return context.fw_metadata if context else None


def _is_built_in(node: fx.Node) -> bool:
    return (
        node.target in (operator.getitem, write_in_place) or getattr(node.target, "namespace", "") == "aten"
    )


def _is_given_as_it_is(program: Program, node: object, use: OutputAliasInfo) -> bool:
    """Whether a result is new, or is the very input that the graph has written."""
    if not isinstance(node, fx.Node):
        return True
    if use.output_type is OutputType.is_input:
        return node.target is torch.ops.aten.copy_.default and not use.requires_grad
    return use.output_type in NEW_RESULTS and program.survey.storage[node].op == "call_function"


class _Compiler:
    def __init__(self, options: Options, log: bool, freezing: bool, example_inputs: Sequence[Any]) -> None:
        self._options, self._log, self._freezing = options, log, freezing
        self._input_types = [type(x) for x in example_inputs]
        self.direct: Callable[..., Any] | None = None  # stands in for AOTAutograd's wrappers
        self.written: list[int] = []  # inputs that must be apart from the others
        self.reason_to_decline = ""
        self._backward: fx.GraphModule
        self._logged: set[str] = set()
        # Dynamo guards all that this depends on.
        self._no_mode_applies = not torch._C._is_any_autocast_enabled() and not (
            torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in example_inputs)
        )

    def split(self, *args: Any, **kwargs: Any) -> tuple[fx.GraphModule, fx.GraphModule]:
        forward, self._backward = split_passes(*args, **kwargs)
        return forward, self._backward

    def compile_forward(self, module: fx.GraphModule, inputs: object) -> Callable[..., Any]:
        program = self._program("forward", module)
        facts = self._examine(program)
        if facts and self._is_plain(module.graph, facts) and program.regions and may_join(program, facts):
            backward = self._program("backward", self._backward)
            if can_join(program, backward, facts):
                written = facts.mutated_graph_handled_indices_seen_by_autograd
                self.direct = join(program, backward, facts.num_outputs, written)
        return boxed_function(program)

    def compile_backward(self, module: fx.GraphModule, inputs: object) -> Callable[..., Any]:
        return boxed_function(self._program("backward", module))

    def compile_inference(self, module: fx.GraphModule, inputs: object) -> Callable[..., Any]:
        frozen = self._find_frozen(module.graph, facts) if self._freezing and (facts := _facts()) else {}
        weights = Weights(module.graph, frozen, Survey(module.graph)) if frozen else None
        program = self._program("inference", module)
        facts = self._examine(program)
        direct = facts and self._needs_no_wrappers(program, facts)
        written = facts.mutated_graph_handled_indices_seen_by_autograd if facts else []
        write = partial(plain_function, written=written) if direct else boxed_function

        def freeze(inputs: Sequence[Any]) -> Callable[..., Any]:
            constants = weights.constants({node: inputs[i] for node, i in frozen.items()}) if weights else {}
            return write(Program(module, self._options, constants))

        function = for_each_owner(list(frozen.values()), freeze, not direct) if frozen else write(program)
        if direct:
            self.direct = function
        return function

    def _program(self, role: str, module: fx.GraphModule) -> Program:
        """A backward graph may be asked for twice, and is logged once."""
        program = Program(module, self._options, {})
        if self._log and role not in self._logged:
            self._logged.add(role)
            print(f"fusel: {role} graph\n{describe(program)}", file=sys.stderr)
        return program

    def _examine(self, program: Program) -> ViewAndMutationMeta | None:
        facts = _facts()
        if facts:
            self._note_writes(program.module.graph, facts)
        if facts and not program.regions:
            self.reason_to_decline = "it has nothing to fuse"
        return facts

    def _find_frozen(self, graph: fx.Graph, facts: ViewAndMutationMeta) -> dict[fx.Node, int]:
        """With the position of each among the graph's inputs."""
        frozen = {}
        for i, node in enumerate(graph.find_nodes(op="placeholder")):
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

    def _is_plain(self, graph: fx.Graph, facts: ViewAndMutationMeta) -> bool:
        """Whether the graph takes and gives just what Dynamo's does."""
        origins = [node.meta.get("desc") for node in graph.find_nodes(op="placeholder")]
        return (
            all(each in (torch.Tensor, torch.nn.Parameter, torch.SymInt, int) for each in self._input_types)
            and origins == [PlainAOTInput(i) for i in range(len(self._input_types))]
            and not (facts.num_intermediate_bases or facts.tokens)
            and not (facts.num_mutated_inp_runtime_indices or facts.dynamic_outputs)
            and facts.grad_enabled_mutation is None
        )

    def _needs_no_wrappers(self, program: Program, facts: ViewAndMutationMeta) -> bool:
        """Whether it is plain, and free of autograd and autocast.

        AOTAutograd's wrappers then only cost time, as much as a small kernel takes.
        """
        graph = program.module.graph
        returned: Any = graph.output_node().args[0]
        return (
            self._is_plain(graph, facts)
            and all(
                isinstance(step, Region) or (self._no_mode_applies and _is_built_in(step))
                for step in program.partition.steps[:-1]
            )
            and all(map(partial(_is_given_as_it_is, program), returned, facts.output_info))
        )
