"""Which operators tracing breaks into others, and which it keeps whole."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch._C import DispatchKey
from torch._decomp import get_decompositions

from fusel.torch import _random

aten = torch.ops.aten

# Operators that are too rare for a translation of their own, and that PyTorch can break into ones
# that have one. Tracing a decomposition costs about a millisecond for each of its parts.
DECOMPOSED = """
    _fused_rms_norm _fused_rms_norm_backward _prelu_kernel _prelu_kernel_backward
    binary_cross_entropy binary_cross_entropy_backward binary_cross_entropy_with_logits celu elu
    elu_backward glu glu_backward huber_loss huber_loss_backward linalg_vector_norm log_sigmoid_backward
    log_sigmoid_forward logsumexp mish_backward mse_loss mse_loss_backward nan_to_num smooth_l1_loss
    smooth_l1_loss_backward soft_margin_loss soft_margin_loss_backward softplus softplus_backward threshold
"""
# Given these whole, the partitioner would save their operands from the forward pass and not recompute them.
DECOMPOSED += "sigmoid_backward tanh_backward"

# Tracing would turn these into gathers, and their gradients into scatters: several times slower, and
# with other strides.
WHOLE = """
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d upsample_bicubic2d
    upsample_bilinear2d upsample_linear1d upsample_nearest1d upsample_nearest2d upsample_nearest3d
    upsample_trilinear3d
"""


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table = get_decompositions([getattr(aten, op) for op in DECOMPOSED.split() if hasattr(aten, op)])
    return {
        **table,
        aten.native_dropout.default: _random.dropout,
        aten.native_dropout_backward.default: _random.dropout_backward,
    }


@contextmanager
def keeping_whole() -> Iterator[None]:
    """Only for fixed sizes, since PyTorch cannot trace the whole operators with symbolic ones."""
    ops = [getattr(getattr(aten, name), form) for name in WHOLE.split() for form in ("default", "vec")]
    kernels = {op: dict(op.py_kernels) for op in ops}
    for op in ops:
        for key in (DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd):
            op.py_kernels.pop(key, None)
        op._dispatch_cache.clear()
    try:
        yield
    finally:
        for op in ops:
            op.py_kernels.update(kernels[op])
            op._dispatch_cache.clear()
