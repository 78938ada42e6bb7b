"""What it takes for a compiled graph to draw eager's random numbers. PyTorch makes every draw."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import torch._inductor.config
from torch import Tensor, fx
from torch._functorch import config as aot_config
from torch._functorch.partitioners import must_recompute
from torch._guards import detect_fake_mode
from torch._prims.rng_prims import run_with_rng_state
from torch._prims_common import is_contiguous_or_false

from fusel.torch._table import example

aten = torch.ops.aten


@contextmanager
def keeping_every_draw() -> Iterator[None]:
    """A draw moves the generator on, so it is never dead code.

    The pass for graphs that hold their own backward pass refuses a draw in a checkpoint, even in inference.
    """
    name = "remat_using_tags_for_fwd_loss_bwd_graph"
    may_hold_backward = getattr(torch._dynamo.config, "trace_autograd_ops", False)
    passes = {name: False} if hasattr(aot_config, name) and not may_hold_backward else {}
    with torch._inductor.config.patch(fallback_random=True), aot_config.patch(passes):
        yield


def pin_draws(joint: fx.Graph) -> None:
    """A draw stays in its own pass, unless a checkpoint repeats it."""
    for node in joint.nodes:
        if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()) and not must_recompute(node):
            in_backward = "backward" in node.meta.get("partitioner_tag", "")
            node.meta["partitioner_tag"] = "must_be_in_backward" if in_backward else "must_be_in_forward"


def describe_repeated_draws(backward: fx.Graph) -> None:
    """The partitioner does not say what such a node gives."""
    for node in backward.find_nodes(op="call_function", target=run_with_rng_state):
        arguments: Any = fx.node.map_arg((node.args, node.kwargs), example)
        (state, draw, *args), kwargs = arguments
        with detect_fake_mode([state]) or state.fake_mode:
            node.meta["val"] = draw(*args, **kwargs)


def _draw(like: Tensor, operator: str, numbers: Sequence[Any]) -> Tensor:
    blank = like.new_empty_strided(like.shape, like.stride())
    drawn: Tensor = getattr(blank, operator)(*numbers)
    return drawn.clone()


_library = torch.library.Library("fusel", "FRAGMENT")
_library.define(
    "draw(Tensor like, str operator, Scalar[] numbers) -> Tensor", tags=(torch.Tag.nondeterministic_seeded,)
)
_library.impl("draw", _draw, "CompositeExplicitAutograd")
torch.library.register_fake("fusel::draw", lambda like, operator, numbers: torch.empty_like(like))

FILLS = (
    "bernoulli_",
    "cauchy_",
    "exponential_",
    "geometric_",
    "log_normal_",
    "normal_",
    "random_",
    "uniform_",
)


def depends_on_layout(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Tracing would make such a draw on a row-major tensor, and its numbers would land elsewhere."""
    return (
        getattr(op, "_opname", None) in FILLS
        and not is_contiguous_or_false(args[0])
        and not any(x is None or isinstance(x, Tensor) for x in args[1:])
        and not kwargs
    )


def draw_like(x: Tensor, operator: str, *numbers: Any) -> Any:
    """What `x.operator(*numbers)` would write."""
    return torch.ops.fusel.draw.default(x, operator, numbers)


def dropout(x: Tensor, p: float, train: bool | None) -> Any:
    """As eager has it on the CPU. Only the draw then stays with PyTorch."""
    if not (x.is_cpu and x.is_floating_point() and train and 0 < p < 1):
        return NotImplemented
    blank = torch.empty_like(x, dtype=torch.bool)
    plain = is_contiguous_or_false(blank)
    mask = aten.bernoulli.p(blank, 1 - p) if plain else draw_like(blank, "bernoulli_", 1 - p)
    return x * (mask.to(x.dtype) / (1 - p)), mask


def dropout_backward(grad: Tensor, mask: Tensor, scale: float) -> Any:
    return grad * (mask.to(grad.dtype) * scale) if grad.is_cpu else NotImplemented
