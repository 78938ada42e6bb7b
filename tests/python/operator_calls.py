"""Holds each translation to PyTorch's own kernel, on every call that PyTorch's operator samples make of it.

The samples run eagerly, forward and backward, and each call is repeated as a region of one operator. Nothing
is traced, so all of them take minutes.
"""

import math
import operator
import sys
from collections import Counter

import torch
from compiled import TOLERANCES, tensors_in
from operator_samples import copies, observe, parse_options, samples
from torch import fx
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map, tree_map_only

from fusel.torch._decompositions import decompositions
from fusel.torch._movement import uninitialised
from fusel.torch._partition import Region
from fusel.torch._region import RegionDraft
from fusel.torch._survey import Survey
from fusel.torch._table import Kind, example, find

aten = torch.ops.aten

# Only the first result of these is defined: the others are for PyTorch's own gradient, or tell which of equal
# elements were chosen.
ONE_DEFINED = (
    "_embedding_bag.default",
    "_embedding_bag_forward_only.default",
    "topk.default",
    "sort.default",
)


def through_fusel(op, args, kwargs, result):
    """None if this form of the operator has no translation."""
    graph = fx.Graph()

    def described(node, value):
        node.meta["val"] = value
        return node

    args, kwargs = tree_map_only(torch.Tensor, lambda x: described(graph.placeholder("x"), x), (args, kwargs))
    results = [call := described(graph.call_function(op, args, kwargs), result)]
    if not isinstance(result, torch.Tensor):
        listed = ((i, x) for i, x in enumerate(result) if x is not None)
        results = [described(graph.call_function(operator.getitem, (call, i)), x) for i, x in listed]
    survey = Survey(graph, at_any_cost=True)
    if call not in survey.translations:
        return None
    built = RegionDraft(Region(torch.device("cpu"), [call]), results, survey, {}).build((), {})
    outputs = [torch.empty_like(example(node)) for node in results]
    built.call(1, *map(example, built.feeds), *outputs)
    return outputs


def error_of(got, want):
    """In tolerances, which for a sum grow with the largest of the results."""
    if not want.is_floating_point():
        return 0 if got.equal(want) else math.inf
    same = (got == want) | (got.isnan() & want.isnan())
    size = want.double().nan_to_num(0, 0, 0).abs()
    allowed = TOLERANCES[got.dtype] * (1 + size + (size.max() if size.numel() else 0) / 16)
    errors = ((got.double() - want.double()).abs() / allowed).nan_to_num(math.inf).masked_fill(same, 0)
    return errors.max().item() if errors.numel() else 0


def worst_error(op, got, want):
    pairs = list(zip(got, tensors_in(want), strict=True))[: 1 if op.__name__ in ONE_DEFINED else None]
    return max((error_of(a, b) for a, b in pairs), default=0)


def in_float64(op, args, kwargs):
    def widened(x):
        if isinstance(x, torch.dtype):
            return torch.float64 if x.is_floating_point else x
        return x.double() if isinstance(x, torch.Tensor) and x.is_floating_point() else x

    args, kwargs = tree_map(widened, (args, kwargs))
    return op(*args, **kwargs)


def signature(x):
    if isinstance(x, (list, tuple)):
        return tuple(map(signature, x))
    return (x.dtype, x.shape, x.stride()) if isinstance(x, torch.Tensor) else repr(x)


class Repeater(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.sample, self.seen, self.verdicts, self.operators = "", set(), Counter(), set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        result = op(*args, **kwargs)
        translation, decomposition = find(op), decompositions().get(op)
        plain = all(
            x.layout == torch.strided and not (x._is_zerotensor() or x.is_conj())
            for x in tensors_in([args, list(kwargs.values()), result])
        )
        if "flash_attention" in op.__name__:  # this kernel ignores the last stride, and relies on its callers
            plain = all(x.stride(-1) == 1 for x in tensors_in(args[:4]))
        if not plain or not (translation or decomposition) or not tensors_in([result]):
            return result
        key = op, signature(args), signature(list(kwargs.items()))
        if key in self.seen:
            return result
        self.seen.add(key)
        if decomposition:
            with self:
                decomposition(*args, **kwargs)
        elif translation.kind is not Kind.ASSIGN and translation.build is not uninitialised:
            verdict, reason = self.judge(op, args, kwargs, result)
            self.verdicts[verdict] += 1
            if verdict == "failed":
                print(f"{self.sample}: {op}{key[1:]} {reason}"[:500], flush=True)
        return result

    def judge(self, op, args, kwargs, result):
        try:
            got = through_fusel(op, args, kwargs, result)
            if got is None:
                return "of a form with no translation", ""
            self.operators.add(op)
            if (error := worst_error(op, got, result)) <= 1:
                return "agreed", ""
            if worst_error(op, got, in_float64(op, args, kwargs)) <= 1:
                return "nearer than eager to float64", ""
            return "failed", f"is off by {error:.3g} tolerances"
        except Exception as error:
            return "failed", f"{type(error).__name__}: {error}"


def main():
    options, repeater = parse_options(__doc__), Repeater()
    for repeater.sample, sample in samples(options):
        inputs = copies(sample.tensors, options.permuted)
        try:
            with repeater:
                observe(sample, inputs)
        except Exception:
            repeater.verdicts["samples not run by eager"] += 1
    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in repeater.verdicts.most_common())
    print(f"calls of {len(repeater.operators)} operators: {verdicts}")
    return bool(repeater.verdicts["failed"] or not repeater.verdicts["agreed"])


if __name__ == "__main__":
    sys.exit(main())
