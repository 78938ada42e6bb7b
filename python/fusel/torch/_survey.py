"""A first walk over an ATen graph: what fusel can translate, and what aliases what."""

import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import sympy
import torch
from torch import Tensor, fx
from torch._prims_common import is_non_overlapping_and_dense_or_false
from torch._subclasses import FakeTensor

from fusel import _native
from fusel.torch import _indexing, _products, _reductions, _windows  # noqa: F401 (they fill the table)
from fusel.torch._table import Kind, Translation, example, find
from fusel.torch._values import DTYPE_NAMES, shape_of, size_of

aten = torch.ops.aten

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)

# These may read a tensor's storage outside its elements, which a region does not reproduce.
STORAGE_READERS = ("as_strided", "as_strided_scatter", "as_strided_copy")

CONVOLUTIONS = (aten.convolution.default, aten.convolution_backward.default)
ALIASES = (aten.alias.default, aten.detach.default)
SAVED_IN_ANY_LAYOUT = "fusel_saved_in_any_layout"  # a key of node.meta, in the forward and backward graphs


def tensors_of(node: fx.Node) -> list[Tensor]:
    value = example(node)
    return [x for x in (value if isinstance(value, (list, tuple)) else [value]) if isinstance(x, Tensor)]


def parent_of(node: fx.Node) -> fx.Node:
    """For one of an operator's several results, that operator; for any other node, itself."""
    return node.all_input_nodes[0] if node.target is operator.getitem else node


def results_of(node: fx.Node) -> list[fx.Node]:
    """The inverse of `parent_of`."""
    return [node] if isinstance(example(node), Tensor) else list(node.users)


class Survey:
    def __init__(
        self, graph: fx.Graph, at_any_cost: bool = False, solved: Iterable[sympy.Symbol] = ()
    ) -> None:
        """`at_any_cost` takes even what PyTorch's own kernels do faster.

        `solved` are symbols that the caller can work out, though no input has them as a size.
        """
        self._at_any_cost = at_any_cost
        self.symbols: dict[sympy.Symbol, tuple[fx.Node, str]] = {}  # an input, and how to ask it
        self.formulas: dict[fx.Node, sympy.Basic] = {}  # numbers that follow from those symbols
        self.translations: dict[fx.Node, Translation] = {}
        self.left_out: dict[fx.Node, str] = {}  # with the reason
        self.storage: dict[fx.Node, fx.Node] = {}  # the node whose memory a node's result is in
        self.readers: dict[fx.Node, list[fx.Node]] = defaultdict(list)  # of each storage, in order
        self.images: set[fx.Node] = set()  # tensors that regions have channels last
        for node in graph.find_nodes(op="placeholder"):
            for size, query in _sizes_in(example(node)):
                if size.node.expr.is_symbol:
                    self.symbols.setdefault(size.node.expr, (node, query))
        self._known_symbols = {*self.symbols, *solved}
        for node in graph.nodes:
            self.storage[node] = node
            if node.op == "call_function":
                self._visit(node)
            if _rank(node) > 2 and self._is_image(node):
                self.images.add(node)
            for source in node.all_input_nodes if node not in self.formulas else ():
                self.readers[self.storage[source]].append(node)

    def kind(self, node: fx.Node) -> Kind | None:
        """None if PyTorch makes the node."""
        translation = self.translations.get(parent_of(node))
        return translation.kind if translation else None

    def _visit(self, node: fx.Node) -> None:
        value = example(node)
        if isinstance(value, SYMBOLIC) and self._is_known(value):
            self.formulas[node] = value.node.expr
            return
        translation = find(node.target)
        if self._is_alias(node, translation):
            self.storage[node] = self.storage[node.all_input_nodes[0]]
        if node.target is operator.getitem:
            return
        obstacle = self._obstacle(node, translation) if translation else "it has no translation"
        if obstacle:
            self.left_out[node] = obstacle
        elif translation:
            self.translations[node] = translation
        if obstacle and getattr(node.target, "_opname", None) in STORAGE_READERS:
            self._keep_storage_whole(self.storage[node.all_input_nodes[0]])

    def _is_image(self, node: fx.Node) -> bool:
        """It comes channels last, or from a convolution, or is computed from such with the same axes."""
        parent, fake = parent_of(node), example(node)
        if self.kind(node) is None:
            strided = fake.layout == torch.strided and not fake.is_nested
            is_turned = strided and size_of(fake.stride(1)) == 1 and shape_of(fake)[1] != 1
            return bool(is_turned) or SAVED_IN_ANY_LAYOUT in node.meta
        if parent.target in CONVOLUTIONS:
            return parent is node or bool(node.args[1] == 0)
        keeps_axes = self.kind(node) is Kind.COMPUTE or node.target in ALIASES
        return keeps_axes and any(x in self.images and _rank(x) == fake.dim() for x in parent.all_input_nodes)

    def _is_alias(self, node: fx.Node, translation: Translation | None) -> bool:
        if node.target is operator.getitem:
            return self.storage[parent_of(node)] is not parent_of(node)
        return getattr(node.target, "is_view", False) or bool(translation and translation.kind is Kind.VIEW)

    def _keep_storage_whole(self, owner: fx.Node) -> None:
        tensor = example(owner)
        offset = tensor.storage_offset()
        whole = isinstance(offset, int) and offset == 0 and is_non_overlapping_and_dense_or_false(tensor)
        if not whole and parent_of(owner) in self.translations:
            del self.translations[parent_of(owner)]
            self.left_out[parent_of(owner)] = "its storage is read beyond its elements"

    def _is_known(self, number: Any) -> bool:
        return bool(number.node.expr.free_symbols <= self._known_symbols)

    def _obstacle(self, node: fx.Node, translation: Translation) -> str | None:
        results = tensors_of(node)
        operands = [tensor for source in node.all_input_nodes for tensor in tensors_of(source)]
        if not results:
            return "it gives no tensor"
        for tensor in (*results, *operands):
            if obstacle := self._tensor_obstacle(tensor):
                return obstacle
        device = results[0].device
        if any(x.device != device for x in results) or any(
            x.device != device and (x.dim() or not x.is_cpu) for x in operands
        ):
            return "it moves data between devices"
        numbers = (x for x in map(example, node.all_input_nodes) if isinstance(x, SYMBOLIC))
        is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
        if not is_pointwise and not all(map(self._is_known, numbers)):
            return "a number depends on data"
        if node.kwargs.get("pin_memory"):
            return "it pins memory"
        if _has_complex_numbers(node) or (translation.accepts and not translation.accepts(node)):
            return "this form of it has no translation"
        if translation.pays and not (self._at_any_cost or translation.pays(node)):
            return "PyTorch's own kernel is faster"
        return None

    def _tensor_obstacle(self, tensor: Tensor) -> str | None:
        if tensor.dtype not in DTYPE_NAMES:
            return f"fusel has no {tensor.dtype}"
        if tensor.device.type not in ("cpu", "cuda") or (tensor.is_cuda and torch.version.hip):
            return f"fusel does not run on {tensor.device}"
        if type(tensor) not in (FakeTensor, Tensor) or tensor.layout != torch.strided or tensor.is_neg():
            return "a tensor is not a plain strided one"
        if tensor.dim() >= _native.MAX_RANK:  # a translation may add an axis
            return "a tensor has too many axes"
        if not all(isinstance(n, int) or self._is_known(n) for n in (*tensor.shape, *tensor.stride())):
            return "a size depends on data"
        return None


def _rank(node: fx.Node) -> int:
    return example(node).dim() if isinstance(example(node), Tensor) else 0


def _has_complex_numbers(node: fx.Node) -> bool:
    return any(isinstance(x, complex) for x in (*node.args, *node.kwargs.values()))


def _sizes_in(value: object) -> Iterator[tuple[Any, str]]:
    """The symbolic numbers in an input, each with the suffix that reads it from the real one."""
    if isinstance(value, SYMBOLIC):
        yield value, ""
    elif isinstance(value, Tensor) and value.layout == torch.strided and not value.is_nested:
        for method, numbers in (("size", value.shape), ("stride", value.stride())):
            for axis, number in enumerate(numbers):
                if isinstance(number, torch.SymInt):
                    yield number, f".{method}({axis})"
