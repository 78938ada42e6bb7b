"""Products and the layers around them against eager PyTorch, in one region; and what becomes of weights."""

import gc
import weakref
from itertools import accumulate

import pytest
import torch
import torch.nn.functional as F
from compiled import comparer, left_to_torch, randn, regions_in
from torch import nn
from torch.testing import assert_close

import fusel.torch


def image(*shape):
    return randn(*shape, grad=True)


def whole(function, *args, capsys, dynamic=False):
    comparer(function, dynamic=dynamic, log=True)(*args)
    log = capsys.readouterr().err
    assert (left_to_torch(log), regions_in(log)) == ([], 2)


def test_matmuls(capsys):
    def products(a, b, v):
        plain = a @ b, F.linear(a, b.T, v[:3]).relu(), a[0] @ v, v @ v, a @ a.mT
        return plain, torch.addmm(v[:3] * torch.nan, a[0], b, beta=0, alpha=2), v[:4].baddbmm(a, a.mT, beta=3)

    whole(products, image(2, 4, 5), image(5, 3), image(5), capsys=capsys)


@pytest.mark.parametrize("dynamic", [False, True])
def test_convolutions(dynamic, capsys):
    layers = nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1),
        nn.Conv2d(8, 6, (3, 2), stride=2, dilation=(1, 2), groups=2),
        nn.Conv2d(6, 12, 3, padding=2, groups=6, bias=False),
        nn.ConvTranspose2d(12, 4, 3, stride=2, padding=1, output_padding=1),
    )
    whole(lambda layers, x: layers(x) / 8, layers, image(2, 3, 9, 11), capsys=capsys, dynamic=dynamic)


def test_a_filters_gradient_is_summed_in_parts(capsys):
    whole(
        lambda x, w: F.conv2d(x, w, padding=1) / 4096, image(2, 2, 64, 48), image(3, 2, 3, 3), capsys=capsys
    )


def test_a_filter_with_more_channels_than_results(capsys):
    def narrowing(x, w, line, volume):
        planes = (
            F.conv2d(x, w, padding=(1, 4), dilation=(1, 2)),
            F.conv_transpose2d(x[:, :2], w, padding=(1, 2)),
        )
        return planes, F.conv1d(x[..., 0], line, padding=1), F.conv3d(x[..., None], volume, padding=(1, 0, 1))

    filters = image(2, 5, 3, 5), image(3, 5, 3), image(1, 5, 3, 1, 3)
    whole(narrowing, image(2, 5, 6, 7), *filters, capsys=capsys)


def test_a_block_saves_no_activation_and_is_cut_by_what_it_saves(capsys, monkeypatch):
    def block(x, w, scale):
        for activation in (F.relu, F.silu):
            x = F.conv2d(activation(F.batch_norm(x * 2, None, None, scale, training=True)), w, padding=1) / 64
        return x

    monkeypatch.setattr("fusel.torch._partition.LEAST_SHARE_BYTES", 1)
    saved, operands = [], (image(2, 16, 17, 18), image(16, 16, 3, 3), image(16))
    comparer(block, log=True)(*operands)
    assert capsys.readouterr().err.partition("backward graph")[0].count("  fusel: ") > 1
    compiled = torch.compile(block, backend="fusel")
    compiled(*operands)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t.shape) or t, lambda t: t):
        compiled(*operands)
    assert saved.count(operands[0].shape) == 2


def test_windows(capsys):
    def windows(x, w):
        x = F.group_norm(F.conv2d(x, w), 2)
        maxima = F.max_pool2d(x, 2), F.max_pool2d(x, 3, 2, 1, ceil_mode=True), F.max_pool2d(x, 4, 1)
        means = F.avg_pool2d(x, 3, 2, 1, count_include_pad=False), F.adaptive_avg_pool2d(x, (2, 3))
        larger = [F.interpolate(x, (9, 30), mode=mode) for mode in ("nearest", "bilinear", "bicubic")]
        return maxima, means, larger, [F.pad(x, (1, 2, 0, 3), mode) for mode in ("reflect", "replicate")]

    whole(windows, image(2, 3, 7, 8), image(4, 3, 1, 1), capsys=capsys)


@pytest.mark.parametrize("dynamic", [False, True])
def test_attention(dynamic, capsys):
    def attend(q, k, v, mask):
        grouped = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        return grouped, F.scaled_dot_product_attention(q[:, :2], k, v, mask, scale=0.3)

    mask = (randn(5, 7) > 0).index_fill(0, torch.tensor([2]), False)
    operands = image(3, 4, 5, 8), image(3, 2, 7, 8), image(3, 2, 7, 8), mask
    comparer(attend, dynamic=dynamic, log=True)(*operands)
    assert len(left_to_torch(capsys.readouterr().err)) == (2 if dynamic else 0)  # the gradients of long ones


def test_layers_with_symbolic_sizes(capsys):
    def layers(x, i):
        x = F.silu(F.group_norm(x, 2)).roll(-3, 2)
        return (
            F.max_pool2d(x, 2),
            F.pixel_shuffle(x, 2),
            x.index_put((i, i), x[i, i - 1] * 2, accumulate=True),
        )

    same = comparer(layers, dynamic=True, log=True)
    same(image(3, 4, 6, 7), torch.tensor([2, 0]))
    assert left_to_torch(capsys.readouterr().err) == []


@pytest.mark.parametrize("norm", [nn.LayerNorm(5), nn.GroupNorm(2, 4), nn.BatchNorm1d(4)])
def test_a_norm_is_computed_again_for_its_activation(norm, capsys):
    comparer(lambda norm, x: F.silu(norm(x)), log=True)(norm, image(3, 4, 5))
    assert "renormalize" in capsys.readouterr().err


def test_compiled_autograd_can_compute_a_norm_again():
    def step(x):
        torch.compile(lambda x: F.silu(F.group_norm(x, 2)), backend="fusel")(x).sum().backward()

    x = image(3, 4, 5)
    (want,) = torch.autograd.grad(F.silu(F.group_norm(x, 2)).sum(), x)
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
        step(x)
    assert_close(x.grad, want)


def test_writes_at_indices_scans_and_sorts(capsys):
    def indexed(x, new, i):
        rows = (
            x.index_add(0, i, new, alpha=2),
            x.index_put((i,), new, accumulate=True),
            x[i, i - 4],
            x[i[:, None], i],
        )
        bags = (
            F.embedding_bag(i, x, i[:2] * 0, mode="sum", per_sample_weights=new[:, 0]),
            F.embedding_bag(i[None], x),
        )
        return (
            rows,
            bags,
            x.scatter_add(1, i[None], new.T[:1]),
            x.cumsum(1),
            x.topk(2),
            x.sort(0, descending=True),
        )

    whole(indexed, image(5, 4), image(3, 4), torch.tensor([3, 0, 3]), capsys=capsys)


def test_the_gradient_of_long_attention_stays_with_torch(capsys):
    comparer(lambda x: F.scaled_dot_product_attention(x, x, x), log=True)(image(1, 1, 300, 4))
    log = capsys.readouterr().err
    assert left_to_torch(log) == ["aten._scaled_dot_product_flash_attention_for_cpu_backward.default"]
    assert "PyTorch's own kernel is faster" in log


@pytest.mark.parametrize("causal", [False, True])
def test_causal_attention_stays_with_torch_from_a_shorter_length(causal, capsys):
    comparer(lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=causal) + 1, log=True)(
        randn(1, 1, 600, 4)
    )
    assert len(left_to_torch(capsys.readouterr().err)) == causal


def test_dropout_draws_before_the_region_that_uses_it(capsys):
    comparer(lambda x, w: F.dropout((x @ w).relu(), 0.3) + x, log=True)(randn(4, 4), randn(4, 4))
    log = capsys.readouterr().err
    assert (left_to_torch(log), regions_in(log)) == (["aten.bernoulli.p"], 1)


def test_a_backward_pass_lets_go_of_what_was_saved():
    def peak(function):
        function(x).sum().backward()
        layers.zero_grad()
        with torch.profiler.profile(profile_memory=True) as profile:
            function(x).sum().backward()
        changes = [each for each in profile.profiler.kineto_results.events() if each.name() == "[memory]"]
        return max(accumulate(each.nbytes() for each in sorted(changes, key=lambda each: each.start_ns())))

    layers = nn.Sequential(
        *(layer for _ in range(4) for layer in (nn.Linear(16, 16), nn.LayerNorm(16), nn.GELU()))
    )
    x = randn(1 << 16, 16)
    assert peak(torch.compile(layers, backend="fusel")) < 0.9 * peak(layers)


def test_the_kernels_of_a_region_can_be_profiled():
    compiled, x = torch.compile(lambda x: (x @ x).relu(), backend="fusel"), randn(8, 8)
    name, _, kernel = fusel.torch.profile(lambda: compiled(x), runs=3).splitlines()
    assert name == "fusel::mm_relu"
    assert kernel.split()[2] == "3" and "relu" in kernel


# Weights


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.head = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Linear(36, 200)
        for tensor in (*self.norm.parameters(), self.norm.running_mean, self.norm.running_var):
            nn.init.uniform_(tensor, 0.5, 2)
        self.register_buffer("offset", torch.zeros(200))
        self.eval()

    def forward(self, x):
        return self.head(self.norm(self.conv(x)).relu().flatten(1)) + self.offset


@torch.no_grad()
def test_a_change_to_a_weight_is_seen_by_the_next_call():
    net, x = Net(), randn(2, 3, 5, 5)
    compiled = torch.compile(net, backend="fusel")
    changes = (
        lambda: None,
        lambda: net.load_state_dict(Net().state_dict()),
        lambda: net.head.weight.data.mul_(2),
        lambda: net.conv.weight.detach().numpy().fill(0.25),
        lambda: setattr(net.head.weight, "data", randn(200, 36)),
    )
    for change in changes:
        change()
        assert_close(compiled(x), net(x))


@torch.no_grad()
def test_frozen_weights_belong_to_their_own_module(capsys):
    run = torch.compile(lambda net, x: net(x), backend="fusel", options={"freezing": True, "log": True})
    nets, x = [Net(), Net()], randn(2, 3, 5, 5)
    for net in nets * 2:
        net.offset += 1
        assert_close(run(net, x), net(x))
    log = capsys.readouterr().err
    assert regions_in(log) == 1 and "convolution, relu" in log
    before = run(net, x)
    net.head.weight.zero_()
    assert_close(run(net, x), before)
    memory = weakref.ref(net.head.weight.untyped_storage())
    del net, nets
    gc.collect()
    assert memory() is None


def test_freezing_leaves_training_alone():
    comparer(lambda net, x: net(x), freezing=True)(Net().train(), randn(2, 3, 5, 5))
