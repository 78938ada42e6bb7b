"""Runs a function eagerly and compiled, and compares all that a caller can see."""

import copy

import torch
from torch._prims_common import suggest_memory_format
from torch.testing import assert_close

TOLERANCES = {torch.float64: 1e-10, torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def randn(*shape, dtype=torch.float32, grad=False):
    return torch.randn(shape, dtype=dtype, requires_grad=grad)


def tensors_in(value):
    if isinstance(value, torch.nn.Module):
        return [*value.parameters(), *value.buffers()]
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def observe(function, args):
    """The outputs, the inputs afterwards, the gradients, and where the generator has got to."""
    torch.manual_seed(1)
    outputs, inputs = tensors_in(function(*args)), tensors_in(args)
    roots, leaves = ([x for x in each if x.requires_grad] for each in (outputs, inputs))
    seeds = [torch.linspace(-1, 2, y.numel()).to(y.dtype).view(y.shape) for y in roots]
    seeds = [x.contiguous(memory_format=suggest_memory_format(y)) for x, y in zip(seeds, roots, strict=True)]
    gradients = torch.autograd.grad(roots, leaves, seeds, materialize_grads=True) if roots else ()
    return outputs + inputs, [*gradients, torch.rand(1)]


def strides_of(x):
    """Those that affect an address."""
    return [stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1 and x.numel()]


def layouts(tensors):
    """The strides that matter, and which tensors share memory."""
    storages = [x.untyped_storage().data_ptr() if x.numel() else -i for i, x in enumerate(tensors)]
    return list(map(strides_of, tensors)), [storages.index(each) for each in storages]


def comparer(function, exact=False, dynamic=False, **options):
    compiled = torch.compile(function, backend="fusel", fullgraph=True, dynamic=dynamic, options=options)

    def compare(*args):
        with torch.random.fork_rng():
            want, want_gradients = observe(function, copy.deepcopy(args))
            got, got_gradients = observe(compiled, args)
        for i, (a, b) in enumerate(zip([*got, *got_gradients], [*want, *want_gradients], strict=True)):
            tolerance = 0 if exact and i < len(got) else TOLERANCES.get(b.dtype, 0)
            assert_close(a, b, rtol=tolerance, atol=tolerance, equal_nan=True, msg=f"tensor {i}: {{}}".format)
        assert layouts(got) == layouts(want)
        assert list(map(strides_of, got_gradients)) == list(map(strides_of, want_gradients))

    return compare


def left_to_torch(log):
    """The operators that the log says stayed with PyTorch."""
    assert "  in all: " in log, "nothing was compiled"
    return [line.split(" = ")[1].split(":")[0] for line in log.splitlines() if line.startswith("  torch: ")]


def regions_in(log):
    assert "  in all: " in log, "nothing was compiled"
    return log.count("  fusel: ")
