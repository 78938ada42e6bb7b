"""The table of translations, by the name of the ATen operator."""

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import fx


class Kind(enum.Enum):
    COMPUTE = enum.auto()  # belongs to one region
    VIEW = enum.auto()  # repeated in each region that reads it, and by PyTorch if that needs it
    CONSTANT = enum.auto()  # reads no tensor, so it is repeated in each region that reads it
    ASSIGN = enum.auto()  # writes to an input of the graph


Test = Callable[[fx.Node], bool]


@dataclass(frozen=True)
class Translation:
    """`build(out, *args, **kwargs)` gets the fake result and the operator's own arguments.

    Tensors and symbolic numbers arrive as Values. It returns a Value, or one for each result,
    which is then cast to the result's dtype.
    """

    build: Callable[..., Any]
    kind: Kind
    accepts: Test | None  # for an operator with forms that it lacks
    pays: Test | None  # for one whose own kernel in PyTorch is sometimes the faster
    reads: Mapping[str, Callable[[fx.Node], Any]]  # further keywords for `build`, taken from the graph


TABLE: dict[str, Translation] = {}

Build = TypeVar("Build", bound=Callable[..., Any])


def translates(
    names: str,
    kind: Kind = Kind.COMPUTE,
    accepts: Test | None = None,
    pays: Test | None = None,
    reads: Mapping[str, Callable[[fx.Node], Any]] | None = None,
) -> Callable[[Build], Build]:
    """Each name is an overload, as in "max.dim", or stands for all overloads, as "add" does."""

    def register(build: Build) -> Build:
        TABLE.update(dict.fromkeys(names.split(), Translation(build, kind, accepts, pays, reads or {})))
        return build

    return register


def find(target: object) -> Translation | None:
    if not isinstance(target, torch._ops.OpOverload):
        return None
    name = f"{target.namespace}::{target.__name__}".removeprefix("aten::")
    found = TABLE.get(name) or TABLE.get(name.partition(".")[0])
    mutates = target._schema.is_mutable
    return found if found and mutates == (found.kind is Kind.ASSIGN) else None


def example(argument: Any) -> Any:
    """What tracing saw for an argument of a node."""
    return argument.meta.get("val") if isinstance(argument, fx.Node) else argument


def are_fixed(arguments: Any) -> bool:
    """Whether these arguments of a node are all known when it is traced."""
    nodes: list[fx.Node] = []
    fx.node.map_arg(arguments, nodes.append)
    return not nodes


def on_cpu(node: fx.Node) -> bool:
    return bool(example(node.all_input_nodes[0]).is_cpu)
