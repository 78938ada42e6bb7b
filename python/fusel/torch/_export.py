"""A program from `torch.export` as a model of its own, which runs with no operator of PyTorch's."""

import re
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from typing import Any

import sympy
import torch
from torch import Tensor, fx
from torch._C import DispatchKey
from torch._export.utils import _get_decomp_for_cia
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils._pytree import keystr, tree_leaves_with_path, tree_unflatten
from torch.utils._sympy.printers import PythonPrinter

from fusel import _native
from fusel._errors import UnsupportedError
from fusel._model import Model
from fusel._source import Loaded, Options
from fusel.torch._decompositions import decompositions, keeping_whole
from fusel.torch._formulas import formula
from fusel.torch._freezing import Weights
from fusel.torch._log import place_of
from fusel.torch._partition import Region
from fusel.torch._region import Translator, add_node, needed
from fusel.torch._survey import Survey, parent_of
from fusel.torch._table import Kind, example, find
from fusel.torch._values import DTYPE_NAMES, FEED, WEIGHT, Size, Value, as_value, shape_of, size_of

aten = torch.ops.aten

STATE = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)
HINTS = (aten._assert_tensor_metadata.default, aten.sym_constrain_range_for_size.default)
MOST_NAMED = 12


def load_program(program: Any, options: Options) -> Model:
    conditions = getattr(program, "_guards_code", [])
    return _Loader(_in_known_operators(program), conditions).load(options)


def _in_known_operators(program: ExportedProgram) -> ExportedProgram:
    """A functional copy, in which what has no translation is broken up as far as PyTorch can."""
    with nullcontext() if program.range_constraints else keeping_whole():
        table = {
            op: parts
            for op, parts in torch.export.default_decompositions().items()
            if not find(op) or op.has_kernel_for_dispatch_key(DispatchKey.CompositeImplicitAutograd)
        }
        table |= {
            op: _get_decomp_for_cia(op) for op in (aten.upsample_bilinear2d.vec, aten.upsample_nearest2d.vec)
        }
        functional: ExportedProgram = program.run_decompositions(table | decompositions())
    return functional


def _sizes_of(node: fx.Node) -> tuple[Size, ...]:
    """An input that is an integer has that as its one size."""
    fake = example(node)
    return shape_of(fake) if isinstance(fake, Tensor) else (size_of(fake),)


def _named(name: str, value: Value) -> Value:
    value.name = name
    return value


class _Loader:
    def __init__(self, program: ExportedProgram, conditions: list[str]) -> None:
        self._program, self._conditions = program, conditions
        self._builder = _native.Builder()
        self._sources: dict[fx.Node, Value] = {}  # of the graph's inputs
        self._variables: dict[str, Value] = {}
        self._sizes: dict[fx.Node, list[Value]] = {}  # of the user's inputs, as a run has them
        self._symbols: dict[str, Value] = {}
        self._stored: dict[str, Any] = {**program.state_dict, **program.constants}
        specs = program.graph_signature.input_specs
        self._inputs = dict(zip(program.graph.find_nodes(op="placeholder"), specs, strict=True))

    def load(self, options: Options) -> Model:
        self._declare_inputs()
        self._declare_state()
        survey = self._survey()
        self._refuse_what_is_lacking(survey)
        members = [x for x in survey.translations if survey.kind(x) is not Kind.VIEW and parent_of(x) is x]
        region = Region(torch.device("cpu"), members)
        translator = Translator(region, survey, self._sources.__getitem__, self._size)
        results: dict[str, Value] = {}
        taken = {node.name for node in self._sizes} | self._variables.keys()
        for name, node in self._results():
            while name in taken or name in results:
                name += "_"
            results[name] = translator.output(node)
        effects = [translator.record(_check(holds), text) for text, holds in self._checks(translator)]
        effects += [translator.record(write, "write") for write in self._writes(translator)]
        reads = {x.inputs[0]: x for x in self._sources.values() if x.op == "cast" and x.name}
        for value in needed(translator.values, [*results.values(), *effects, *reads.values()]):
            read = reads.get(value.inputs[0]) if value.op == "assign" else None
            add_node(self._builder, value, [read] if read else [])
        for name, value in results.items():
            add_node(self._builder, _named(name, Value("cast", value.dtype, value)), effects)
            self._builder.output(name)
        model = Model(Loaded(self._builder.finish(options, None), options, {}, "it came from torch.export"))
        for name in self._variables:
            model.variables[name] = self._stored[name].detach().cpu()
        return model

    def _survey(self) -> Survey:
        symbols = {
            symbol for node in self._sizes for n in _sizes_of(node) for symbol in sympy.S(n).free_symbols
        }
        return Survey(self._program.graph, True, [x for x in symbols if x.name in self._symbols])

    def _declare_inputs(self) -> None:
        """An argument that export fixed, such as a flag, is no input."""
        for node, spec in self._inputs.items():
            fake = example(node)
            if spec.kind is not InputKind.USER_INPUT or not isinstance(fake, (Tensor, torch.SymInt)):
                continue
            dtype, shape = (fake.dtype, shape_of(fake)) if isinstance(fake, Tensor) else (torch.int64, ())
            known = tuple(size if isinstance(size, int) else None for size in shape)
            self._builder.input(node.name, (_dtype_name(node.name, dtype), known))
            fed = self._sources[node] = _named(node.name, Value(FEED, dtype))
            by_axis = [Value("shape", torch.int64, fed, axis=axis) for axis in range(len(shape))]
            self._sizes[node] = by_axis if isinstance(fake, Tensor) else [fed]
            for size, given in zip(_sizes_of(node), self._sizes[node], strict=True):
                if isinstance(size, sympy.Expr) and len(size.free_symbols) == 1:
                    (symbol,) = size.free_symbols
                    step = size.coeff(symbol)
                    if step.is_Integer and step and (offset := size - step * symbol).is_Integer:
                        self._symbols.setdefault(symbol.name, (given - offset).apply("floor_div", step))

    def _declare_state(self) -> None:
        written = {spec.target for spec in self._program.graph_signature.output_specs if spec.kind in STATE}
        weights = {}
        for node, spec in self._inputs.items():
            name, value = spec.target or "", self._stored.get(spec.target or "")
            if not isinstance(value, Tensor) or spec.kind is InputKind.USER_INPUT:
                continue
            if name not in written:
                weights[node] = value.cpu()
                continue
            self._builder.variable(name, (_dtype_name(name, value.dtype), tuple(value.shape)))
            self._variables[name] = _named(name, Value(FEED, value.dtype))
            self._sources[node] = Value("cast", value.dtype, self._variables[name])
        for node, value in Weights(self._program.graph, weights, self._survey()).constants(weights).items():
            self._sources[node] = Value(WEIGHT, value.dtype, source=value)

    def _refuse_what_is_lacking(self, survey: Survey) -> None:
        lacking: dict[str, str] = {}
        for node, reason in survey.left_out.items():
            if node.target not in HINTS and not _asserts_on_sizes(node, survey):
                place = f", at {where}" if (where := place_of(node)) else ""
                lacking.setdefault(str(node.target), f"{node.target} (node '{node.name}'{place}: {reason})")
        if lacking:
            more = f"; and {len(lacking) - MOST_NAMED} more" if len(lacking) > MOST_NAMED else ""
            raise UnsupportedError(
                f"the program needs {'; '.join(list(lacking.values())[:MOST_NAMED])}{more}"
            )

    def _size(self, expression: sympy.Basic) -> Value:
        return _work_out(str(PythonPrinter().doprint(expression)), self._symbols)

    def _outputs(self, *kinds: OutputKind) -> list[tuple[Any, Any]]:
        returned: Any = self._program.graph.output_node().args[0]
        specs = self._program.graph_signature.output_specs
        return [(spec, node) for spec, node in zip(specs, returned, strict=True) if spec.kind in kinds]

    def _results(self) -> Iterator[tuple[str, fx.Node]]:
        """Each is named for its place in what the module returns. An input that it writes is returned too."""
        returned = self._outputs(OutputKind.USER_OUTPUT, OutputKind.LOSS_OUTPUT)
        structure = tree_unflatten([node for _, node in returned], self._program.call_spec.out_spec)
        for path, node in tree_leaves_with_path(structure):
            if isinstance(node, fx.Node) and example(node) is not None:
                yield "_".join(["output", *re.findall(r"\w+", keystr(path))]), node
        for spec, node in self._outputs(OutputKind.USER_INPUT_MUTATION):
            yield f"new_{spec.target}", node

    def _writes(self, translator: Translator) -> Iterator[Value]:
        for spec, node in self._outputs(*STATE):
            yield self._variables[spec.target].apply("assign", translator.value_of(node))

    def _checks(self, translator: Translator) -> Iterator[tuple[str, Value]]:
        """What export assumed of the sizes, in words and as a bool."""
        for node, given_sizes in self._sizes.items():
            for axis, (size, given) in enumerate(zip(_sizes_of(node), given_sizes, strict=True)):
                if isinstance(size, int):
                    continue
                subject = f"axis {axis} of {node.name}" if isinstance(example(node), Tensor) else node.name
                yield f"{subject} must be {size}, as in the other inputs", given.test("equal", size)
                bounds = self._program.range_constraints.get(size)
                # Export takes a size to be at least 2, but then lets it be 0 or 1.
                if (
                    bounds
                    and isinstance(bounds.lower, sympy.Integer)
                    and bounds.lower > 2 * bool(given.op == "shape")
                ):
                    yield f"{subject} must be at least {bounds.lower}", given >= bounds.lower
                if bounds and isinstance(bounds.upper, sympy.Integer):
                    yield f"{subject} must be at most {bounds.upper}", given <= bounds.upper
        for node in self._program.graph.find_nodes(op="call_function", target=aten._assert_scalar.default):
            yield (
                f"it must hold that {example(node.args[0])}",
                as_value(translator.value_of(node.all_input_nodes[0]), torch.bool),
            )
        for size in _sizes_that_a_squeeze_keeps(self._program.graph):
            yield (
                f"{size} must not be 1, or it would be squeezed",
                as_value(size, torch.int64).test("equal", 1).apply("not"),
            )
        for text in self._conditions:
            if not re.search(r"\.(stride|storage_offset)\(", text):
                yield f"it must hold that {text}", _work_out(text, {"L": self._arguments()})

    def _arguments(self) -> Mapping[str, Any]:
        """As the conditions name them, with each tensor's sizes in its place."""
        given = (node for node, spec in self._inputs.items() if spec.kind is InputKind.USER_INPUT)
        flat = [
            self._sizes[x][0] if isinstance(example(x), torch.SymInt) else self._sizes.get(x) for x in given
        ]
        args, kwargs = tree_unflatten(flat, self._program.call_spec.in_spec)
        names = getattr(self._program.module_call_graph[0].signature, "forward_arg_names", None) or ()
        return {
            "flat_args": flat,
            "args": args,
            "kwargs": kwargs,
            **dict(zip(names, args, strict=False)),
            **kwargs,
        }


def _sizes_that_a_squeeze_keeps(graph: fx.Graph) -> set[sympy.Expr]:
    """Export takes an open size to be at least 2, and leaves no guard that says so."""
    sizes = set()
    for node in graph.nodes:
        if getattr(node.target, "overloadpacket", None) is aten.squeeze and (
            shape := shape_of(example(node.args[0]))
        ):
            axes: Any = node.args[1] if len(node.args) > 1 else range(len(shape))
            sizes |= {shape[axis] for axis in ([axes] if isinstance(axes, int) else axes)}
    return {size for size in sizes if not isinstance(size, int)}


def _check(holds: Value) -> Value:
    """A fault names its node, so the caller names this for the condition."""
    return holds.apply("not").cast(torch.int64).apply("check_index", 1)


def _dtype_name(name: str, dtype: torch.dtype) -> str:
    if dtype not in DTYPE_NAMES:
        raise UnsupportedError(f"'{name}' is {dtype}, which fusel lacks")
    return DTYPE_NAMES[dtype]


def _asserts_on_sizes(node: fx.Node, survey: Survey) -> bool:
    return node.target is aten._assert_scalar.default and node.args[0] in survey.formulas


def _work_out(text: str, names: Mapping[str, Any]) -> Value:
    try:
        return formula(text, names)
    except ValueError:
        raise UnsupportedError(
            f"the program needs the value of {text}, which fusel cannot work out"
        ) from None
