"""Runs PyTorch's own operator samples through the backend, forward and backward, and compares with eager.

Dynamo is left out, which saves most of the time. A sample that PyTorch's own tracing fails on is not counted.
"""

import argparse
import random
import re
import sys
import warnings
from collections import Counter

import torch
from compiled import TOLERANCES, strides_of, tensors_in
from torch._dynamo.backends.debugging import aot_eager
from torch._guards import TracingContext, tracing
from torch._prims_common import suggest_memory_format
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.testing import assert_close
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_unflatten

from fusel.torch import backend

UNINITIALISED = re.compile(r"(new_)?empty.*|resize.*")


class Operator(torch.nn.Module):
    """A sample's call, as a function of its tensors alone."""

    def __init__(self, op, sample):
        super().__init__()
        self.op = op.op
        self.leaves, self.structure = tree_flatten((sample.input, sample.args, sample.kwargs))
        self.tensors = tensors_in(self.leaves)

    def forward(self, *tensors):
        given = iter(tensors)
        leaves = [next(given) if isinstance(x, torch.Tensor) else x for x in self.leaves]
        first, args, kwargs = tree_unflatten(leaves, self.structure)
        return tuple(tensors_in(self.op(first, *args, **kwargs)))


def copies(tensors, permuted):
    """If `permuted`, with the second axis innermost, or with a matrix by columns."""

    def copy(x):
        axis = 1 if x.dim() > 2 else 0
        if permuted and x.dim() > 1 and x.layout == torch.strided:
            return x.detach().movedim(axis, -1).clone(memory_format=torch.contiguous_format).movedim(-1, axis)
        return x.detach().clone()

    return [copy(x).detach().requires_grad_(x.requires_grad) for x in tensors]


def observe(function, inputs):
    torch.manual_seed(42)  # as the random operators' samples do, which tracing does not record
    outputs = list(function(*inputs))
    torch.manual_seed(0)
    roots, leaves = ([x for x in each if x.requires_grad] for each in (outputs, inputs))
    seeds = [torch.rand(y.shape).to(y.dtype) for y in roots]
    seeds = [x.contiguous(memory_format=suggest_memory_format(y)) for x, y in zip(seeds, roots, strict=True)]
    gradients = torch.autograd.grad(roots, leaves, seeds, materialize_grads=True) if roots else ()
    return {"result": outputs, "input": inputs, "gradient": gradients}


def differences(compile_with, operator, permuted, want):
    """What differs in values, and what in strides. None if the backend leaves all of it to PyTorch."""
    inputs = copies(operator.tensors, permuted)
    try:
        mode = FakeTensorMode(shape_env=ShapeEnv())
        with tracing(TracingContext(mode)):
            compiled = compile_with(operator, [mode.from_tensor(x, static_shapes=True) for x in inputs])
        got = observe(compiled, inputs)
    except Exception as error:
        return [f"{type(error).__name__}: {error}"], []
    if compiled == operator.forward:
        return None
    values, strides = [], []
    for role in want:
        for i, (a, b) in enumerate(zip(got[role], want[role], strict=True)):
            tolerance = (
                5 * TOLERANCES.get(b.dtype.to_real(), 0) if b.dtype.is_floating_point or b.is_complex() else 0
            )
            try:
                assert_close(a, b, rtol=tolerance, atol=tolerance, equal_nan=True)
            except AssertionError as error:
                values.append(f"{role} {i}: {error}")
            if b.layout == torch.strided and strides_of(a) != strides_of(b):
                strides.append(
                    f"{role} {i} of shape {list(b.shape)} has strides {a.stride()}, not {b.stride()}"
                )
    return values, strides


def in_float64(operator, permuted, want):
    """Eager's own rounding may be what differs, as in the gradient of a norm over one element."""
    inputs = [x.double() if x.is_floating_point() else x for x in copies(operator.tensors, permuted)]
    try:
        wide = observe(operator, inputs)
    except Exception:
        return want
    return {role: [a.to(b.dtype) for a, b in zip(wide[role], want[role], strict=True)] for role in want}


def judge(operator, permuted):
    """The verdict, and its reason."""
    try:
        want = observe(operator, copies(operator.tensors, permuted))
    except Exception:
        return "not run by eager", ""
    found = differences(backend, operator, permuted, want)
    if not found:
        return "with nothing to fuse", ""
    values, strides = found
    if values and not differences(backend, operator, permuted, in_float64(operator, permuted, want))[0]:
        return "nearer than eager to float64", values[0]
    if values and differences(aot_eager, operator, permuted, want)[0]:
        return "not traced rightly by PyTorch", values[0]
    return ("failed", (values + strides)[0]) if values or strides else ("agreed", "")


def samples(options):
    for op in op_db:
        if not options.only.search(op.full_name) or UNINITIALISED.fullmatch(op.name):
            continue
        for dtype in (getattr(torch, name) for name in options.dtypes.split(",")):
            if dtype not in op.supported_dtypes("cpu"):
                continue
            with_gradients = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
            listed = list(enumerate(op.sample_inputs("cpu", dtype, requires_grad=with_gradients)))
            if options.permuted:
                listed = [(i, x) for i, x in listed if any(y.dim() > 1 for y in Operator(op, x).tensors)]
            if options.most and len(listed) > options.most:
                listed = random.Random(f"{options.seed} {op.full_name}").sample(listed, options.most)
            for i, sample in listed:
                yield f"{op.full_name} {dtype} #{i}", Operator(op, sample)


def parse_options(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", type=re.compile, default="", help="operators whose name matches")
    parser.add_argument("--dtypes", default="float32,int64,bool")
    parser.add_argument("--most", type=int, help="samples of an operator in a dtype, chosen at random")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--permuted", action="store_true", help="give the operands in another layout")
    parser.add_argument("--verbose", action="store_true", help="also list what is not counted")
    warnings.simplefilter("ignore")
    return parser.parse_args()


def main():
    options, verdicts = parse_options(__doc__), Counter()
    for name, operator in samples(options):
        verdict, reason = judge(operator, options.permuted)
        verdicts[verdict] += 1
        if verdict == "failed" or (reason and options.verbose):
            print(f"{name} {verdict}: {' '.join(reason.split())[:300]}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    return bool(verdicts["failed"] or not verdicts["agreed"])


if __name__ == "__main__":
    sys.exit(main())
