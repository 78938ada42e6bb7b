"""Gives traced results the strides that PyTorch's own kernels give.

Tracing takes a result's layout from a model of the operator, which is often wrong for operands that are
not row-major. Strides decide whether a later view works, and which element gets which random number.
"""

import warnings
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import is_contiguous_or_false
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map

from fusel.torch._random import depends_on_layout, draw_like

aten = torch.ops.aten

Order = tuple[int, ...]  # the axes, outermost first

# These are modelled rightly, and would take long to try.
PRODUCTS = ("mm", "bmm", "addmm", "baddbmm", "linear", "matmul", "conv", "_scaled_dot_product")
# These derivatives mask a gradient in place, but with a row-major copy while they are traced.
MASK_IN_PLACE = ("Clamp", "Fmax", "Fmin", "Maximum", "Minimum")


class EagerStrides(TorchDispatchMode):
    """Runs each such operator once for real, on blank operands of the same layouts."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._orders: dict[str, list[Order | None]] = {}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if FunctionalTensor in types and depends_on_layout(op, args, kwargs):
            return aten.copy_.default(args[0], draw_like(args[0], op._opname, *args[1:]))
        result = op(*args, **(kwargs or {}))
        if op is aten.masked_fill.Scalar and _is_in_place_for_eager():
            return _laid_out(result, _order(args[0])) if _has_hints(result) else result
        if not (types and _makes_new_tensors(op) and _is_worth_trying((args, kwargs), result)):
            return result
        arguments = args, kwargs or {}
        key = repr((op, tree_map(_signature, arguments)))
        if key not in self._orders:
            self._orders[key] = _real_orders(op, arguments)
        orders = iter(self._orders[key])
        return tree_map(lambda x: _laid_out(x, next(orders, None)), result)


def _is_in_place_for_eager() -> bool:
    derivative = torch._C._current_autograd_node()
    return derivative is not None and derivative.name().startswith(MASK_IN_PLACE)


def _makes_new_tensors(op: Any) -> bool:
    return (
        isinstance(op, torch._ops.OpOverload)
        and op.namespace == "aten"
        and not op._opname.startswith((*PRODUCTS, "_unsafe_view", "unsafe_"))
        and not any(each.alias_info for each in op._schema.returns)
        and torch.Tag.nondeterministic_seeded not in op.tags
    )


def _is_worth_trying(arguments: Any, result: Any) -> bool:
    operands, results = ([x for x in tree_leaves(y) if isinstance(x, Tensor)] for y in (arguments, result))
    return (
        all(
            type(x) is FunctionalTensor and x.is_cpu and x.layout == torch.strided for x in operands + results
        )
        and any(x.dim() > 1 for x in results)
        and not all(map(is_contiguous_or_false, operands))
        and all(map(_has_hints, operands + results))
    )


def _hint(number: Any) -> Any:
    """What a symbolic number is in the traced call: None if it depends on data."""
    return number.node.hint if isinstance(number, (torch.SymInt, torch.SymFloat, torch.SymBool)) else number


def _hints(numbers: Any) -> list[Any]:
    return list(map(_hint, numbers))


def _has_hints(x: Tensor) -> bool:
    return None not in _hints(x.shape) + _hints(x.stride())


def _signature(x: Any) -> Any:
    return (x.dtype, _hints(x.shape), _hints(x.stride())) if isinstance(x, Tensor) else _hint(x)


def _blank(x: Any) -> Any:
    """Zeros, which are valid indices."""
    if not isinstance(x, Tensor):
        return _hint(x)
    blank = torch.empty_strided(_hints(x.shape), _hints(x.stride()), dtype=x.dtype, device="cpu")
    blank.untyped_storage().fill_(0)  # type: ignore[attr-defined]
    return blank


def _real_orders(op: Any, arguments: Any) -> list[Order | None]:
    with (
        _disable_current_modes(),
        torch._C._ExcludeDispatchKeyGuard(_FUNCTIONALIZE),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        args, kwargs = tree_map(_blank, arguments)
        try:
            results = tree_leaves(op(*args, **kwargs))
        except (
            RuntimeError,
            IndexError,
            ValueError,
            TypeError,
        ):
            return []  # as for a singular matrix: the model stands
        return [_order(x) if isinstance(x, Tensor) and x.layout == torch.strided else None for x in results]


_FUNCTIONALIZE = torch._C.DispatchKeySet(torch._C.DispatchKey.Functionalize)


def _order(x: Tensor) -> Order:
    sizes, strides = _hints(x.shape), _hints(x.stride())
    return tuple(sorted(range(x.dim()), key=lambda axis: (-strides[axis], sizes[axis] == 1)))


def _laid_out(x: Any, order: Order | None) -> Any:
    if not isinstance(x, Tensor) or order is None or len(order) != x.dim() or 0 in (sizes := _hints(x.shape)):
        return x
    if [axis for axis in _order(x) if sizes[axis] > 1] == [axis for axis in order if sizes[axis] > 1]:
        return x
    return aten.copy.default(aten.empty_permuted.default(x.shape, order, dtype=x.dtype, device=x.device), x)
