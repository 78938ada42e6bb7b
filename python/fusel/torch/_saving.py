"""Splits a traced graph into its forward and backward passes, with less to save than eager has.

PyTorch's partitioner makes the choice. These rewrites give it cheaper ones to choose from.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, cast

import torch
from torch import Tensor, fx
from torch._functorch import config as aot_config
from torch._functorch.partitioners import min_cut_rematerialization_partition

from fusel.torch import _random
from fusel.torch._elementwise import is_elementwise
from fusel.torch._layouts import mark_saved_images
from fusel.torch._reductions import renormalize
from fusel.torch._reuse import mark_only_saved
from fusel.torch._survey import Survey, parent_of
from fusel.torch._table import Kind, are_fixed, example, translates
from fusel.torch._unsafe_saves import avoid_unsafe_saves, is_backward
from fusel.torch._values import shape_of

aten = torch.ops.aten

# The position of a norm's scale, which its bias follows. Its results 1 and 2 are its statistics.
NORMS: dict[object, int] = {
    aten.native_layer_norm.default: 2,
    aten.native_group_norm.default: 1,
    aten._native_batch_norm_legit_functional.default: 1,
    aten._native_batch_norm_legit.no_stats: 1,
}
MAX_POOL_GRADIENTS: dict[object, int] = {
    aten.max_pool2d_with_indices_backward.default: 2,
    aten.max_pool3d_with_indices_backward.default: 3,
}
# These need only the shape of their second operand.
MEASURING_GRADIENTS = """
    _adaptive_avg_pool2d _adaptive_avg_pool3d adaptive_max_pool2d adaptive_max_pool3d avg_pool2d avg_pool3d
    max_pool2d_with_indices max_pool3d_with_indices reflection_pad1d reflection_pad2d reflection_pad3d
    replication_pad1d replication_pad2d replication_pad3d
"""


def _renormalize(x: Tensor, mean: Any, inverse_deviation: Any, *others: Any) -> Any:
    """For whatever runs a backward graph without fusel, as compiled autograd may."""
    scale, bias, norm = others
    if norm != "native_layer_norm":
        repeats = x.shape[1] // mean.shape[-1]
        per_channel = (
            *(each.repeat_interleave(repeats, -1) for each in (mean, inverse_deviation)),
            scale,
            bias,
        )
        spread = (..., *[None] * (x.dim() - 2))
        mean, inverse_deviation, scale, bias = (
            each if each is None else each[spread] for each in per_channel
        )
    y = (x - mean) * inverse_deviation * (1 if scale is None else scale)
    return (y if bias is None else y + bias).to(x.dtype)


_library = torch.library.Library("fusel", "FRAGMENT")
_library.define(
    "renormalize(Tensor x, Tensor mean, Tensor inverse_deviation, Tensor? scale, Tensor? bias, str norm)"
    " -> Tensor"
)
_library.impl("renormalize", _renormalize, "CompositeImplicitAutograd")
translates("fusel::renormalize")(renormalize)


def split_passes(joint: fx.GraphModule, *args: Any, **kwargs: Any) -> tuple[fx.GraphModule, fx.GraphModule]:
    measuring = {getattr(aten, f"{name}_backward").default for name in MEASURING_GRADIENTS.split()}
    for node in joint.graph.find_nodes(op="call_function", target=aten.detach.default):
        if _is_only_for_saving(node):
            node.target = aten.alias.default
    survey = Survey(joint.graph)
    _share_repeats(joint.graph, survey)
    for node in (x for x in survey.translations if not x._erased):
        if node.target in NORMS:
            _recompute_result(node, survey)
        if node.target in MAX_POOL_GRADIENTS and is_backward(node):
            _narrow_places(node)
        if node.target in measuring and is_backward(node):
            _blank_operand(node)
    avoid_unsafe_saves(joint.graph, kwargs["num_fwd_outputs"], survey)
    _random.pin_draws(joint.graph)
    with aot_config.patch(cse=False, recompute_views=True):
        forward, backward = min_cut_rematerialization_partition(joint, *args, **kwargs)
    _random.describe_repeated_draws(backward.graph)
    forward_survey = Survey(forward.graph)
    for mark in (mark_saved_images, mark_only_saved):
        mark(forward.graph, backward.graph, kwargs["num_fwd_outputs"], forward_survey)
    return forward, backward


def _is_only_for_saving(detach: fx.Node) -> bool:
    """Autograd detaches a result that it saves. The partitioner recomputes an alias, but not that."""
    return all(reader.op != "output" for reader in detach.users)


def _insert(op: Any, args: Sequence[Any], value: Tensor, before: fx.Node, **kwargs: Any) -> fx.Node:
    with before.graph.inserting_before(before):
        node = before.graph.call_function(op, tuple(args), kwargs)
    node.meta.update(val=value, partitioner_tag="must_be_in_backward")
    return node


def _share_repeats(graph: fx.Graph, survey: Survey) -> None:
    """So that what every layer computes alike, such as a mask, is saved once.

    PyTorch's own pass for this takes a second, to import Inductor.
    """
    returned = {parent_of(survey.storage[node]) for node in graph.output_node().all_input_nodes}
    first_with: dict[object, fx.Node] = {}
    for node, translation in survey.translations.items():
        if translation.kind is Kind.ASSIGN:
            first_with.clear()
        elif isinstance(example(node), Tensor) and survey.storage[node] not in returned:
            tags = node.meta.get("partitioner_tag"), node.meta.get("recompute"), node.meta.get("ac_graph_id")
            first = first_with.setdefault((node.target, repr((node.args, node.kwargs)), tags), node)
            if first is not node:
                node.replace_all_uses_with(first)
                graph.erase_node(node)


def _recompute_result(norm: fx.Node, survey: Survey) -> None:
    """Where only an activation reads a norm's result, the backward pass works out both again from what the
    norm's own gradient needs."""
    results = {result.args[1]: result for result in norm.users}
    if not results.keys() >= {0, 1, 2} or is_backward(norm):
        return
    if example(results[1]).dtype not in (torch.float32, torch.float64) or 0 in shape_of(example(results[1])):
        return  # the statistics are rounded, or are not given
    y, position, name = results[0], NORMS[norm.target], getattr(norm.target, "_opname", "")
    if not all(map(is_elementwise, y.users)):
        return
    operands = norm.args[0], results[1], results[2], *norm.args[position : position + 2], name

    def again(reader: fx.Node) -> fx.Node:
        return _insert(torch.ops.fusel.renormalize.default, operands, example(y), reader)

    for user in list(y.users):
        if is_backward(user):
            user.replace_input_with(y, again(user))
        elif user in survey.translations and user.all_input_nodes == [y] and user.args[0] is y:
            for alias, reader in _cheap_backward_readers(user):
                args = again(reader), *user.args[1:]
                reader.replace_input_with(
                    alias, _insert(user.target, args, example(user), reader, **user.kwargs)
                )


def _cheap_backward_readers(node: fx.Node) -> Iterator[tuple[fx.Node, fx.Node]]:
    """Those that can compute it as they go, each with the alias of it that it reads."""
    for reader in list(node.users):
        if reader.target is aten.alias.default:
            yield from _cheap_backward_readers(reader)
        elif is_backward(reader) and (is_elementwise(reader) or _pads(reader, node)):
            yield node, reader


def _pads(gradient: fx.Node, image: fx.Node) -> bool:
    """Whether it is a convolution's gradient, and starts by making a padded copy of this image."""
    if gradient.target is not aten.convolution_backward.default:
        return False
    _, x, weight, _, _, padding, _, transposed, *_ = cast(Any, gradient.args)
    filters, channels = shape_of(example(weight))[:2]
    widens = (
        are_fixed(padding) and isinstance(filters, int) and isinstance(channels, int) and filters >= channels
    )
    return x is image and widens and any(padding) and not transposed


def _narrow_places(gradient: fx.Node) -> None:
    places: Any = gradient.args[-1]
    count = math.prod(example(gradient).shape[-MAX_POOL_GRADIENTS[gradient.target] :])
    if not isinstance(count, int) or count > torch.iinfo(torch.int32).max:
        return
    dtype = torch.int16 if count <= torch.iinfo(torch.int16).max else torch.int32
    wide = example(places)
    with wide.fake_mode:
        narrow = _insert(aten._to_copy.default, [places], wide.to(dtype), places.next, dtype=dtype)
    narrow.meta["partitioner_tag"] = places.meta.get("partitioner_tag", "")
    gradient.replace_input_with(
        places, _insert(aten._to_copy.default, [narrow], wide, gradient, dtype=wide.dtype)
    )


def _blank_operand(gradient: fx.Node) -> None:
    fake = example(gradient.args[1])
    if all(isinstance(n, int) for n in (*fake.shape, *fake.stride())):
        layout = list(fake.shape), list(fake.stride())
        blank = _insert(
            aten.empty_strided.default, layout, fake, gradient, dtype=fake.dtype, device=fake.device
        )
        gradient.update_arg(1, blank)
