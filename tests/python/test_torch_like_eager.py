"""What a caller can see beyond values: random numbers, strides, shared memory and how tensors are stored."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from compiled import comparer, left_to_torch, randn
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint


def channels_last(*shape):
    return randn(*shape).contiguous(memory_format=torch.channels_last)


# Random numbers. A comparer starts both runs from one seed, and compares the generator afterwards.


def noisy(x):
    kept = x.new_empty(len(x), 1).bernoulli_(0.75)
    return (F.dropout(x, 0.25) + torch.randn_like(x)).sin() * kept + F.gumbel_softmax(x)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_checkpoint_repeats_its_draws(dynamic):
    same = comparer(lambda x: F.dropout(checkpoint(noisy, x, use_reentrant=False)), dynamic=dynamic)
    same(randn(6, 8, grad=True))


@pytest.mark.parametrize("grad", [False, True])
def test_unused_draws_move_the_generator_once(grad):
    def wasteful(x):
        torch.rand(3), F.dropout(x), torch.empty(5).normal_(), x.new_empty(4).uniform_()
        checkpoint(lambda x: (torch.rand_like(x), x.sin())[1], x, use_reentrant=False)
        return x.sin() * torch.rand_like(x), torch.rand(2) - torch.rand(2)

    comparer(wasteful)(randn(4, 5, grad=grad))


def test_draws_follow_eagers_layout():
    def draws(x):
        filled = (
            x.clone().bernoulli_(0.5),
            x.clone().normal_(),
            x.clone().uniform_(),
            x.clone().exponential_(),
        )
        part = x.clone()
        part[:, ::2].normal_(), part[:, 1::2].bernoulli_(x[:, 1::2].sigmoid())
        return filled, part, F.dropout(F.group_norm(x, 2)), F.dropout(x.mT), torch.randn_like(F.logsigmoid(x))

    comparer(draws)(channels_last(2, 4, 3, 5))


# Strides


@pytest.mark.parametrize("dynamic", [False, True])
def test_results_and_gradients_have_eagers_strides(dynamic):
    def layers(norm, image, sequence):
        kept = F.group_norm(image, 2), F.pad(image, (1, 1, 1, 1)), F.logsigmoid(image), image.roll(1, 2)
        return kept, norm(sequence), F.softplus(sequence), sequence.softmax(1)

    image, sequence = channels_last(2, 4, 3, 5), randn(2, 5, 4).mT
    comparer(layers, dynamic=dynamic)(nn.BatchNorm1d(4), image.requires_grad_(), sequence.requires_grad_())


def test_upsampling_and_bounds_give_gradients_eagers_strides():
    def function(a, b, c):
        grown = F.interpolate(a, scale_factor=2), F.interpolate(b, size=(5, 7), mode="bilinear")
        return [x.relu() for x in grown], c.maximum(c.detach().sin())

    comparer(function)(*(channels_last(2, 4, 3, 5).requires_grad_() for _ in range(3)))


# Half precision


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_arithmetic_rounds_as_eagers(dtype):
    def arithmetic(x, y, scalar):
        numbers = x + 0.1, 0.1 - x, x - 0.3, x * 0.1, x / 0.3, 0.3 / x, x // 0.3, x**2, x**3, x**-2
        scalars = x + scalar, x * scalar, scalar * x, scalar / x, x / scalar
        return numbers, scalars, (x * y + x).float(), x.add(y, alpha=0.3), F.dropout(x, 0.1)

    comparer(arithmetic, exact=True)(randn(1280, dtype=dtype), randn(1280, dtype=dtype), torch.tensor(0.7))


# Inputs that share memory


def write_then_read(a, b, weight):
    a.add_(1)
    a[2:] *= b[:-2].clone()
    return (a + b) * weight


@pytest.mark.parametrize("grad", [False, True])
@pytest.mark.parametrize("starts", [(20, 3, 0, 40), (3, 5, 20)], ids=["apart first", "overlapping first"])
def test_inputs_may_overlap_on_any_call(starts, grad):
    same, weight = comparer(write_then_read), randn(10, grad=grad)
    for start in starts:
        memory = randn(50)
        same(memory[:10], memory[start : start + 10], weight)


def test_inputs_may_overlap_with_no_storage_in_common():
    compiled, results = torch.compile(write_then_read, backend="fusel"), []
    compiled(randn(10), randn(10), 2)
    for function in (write_then_read, compiled):
        memory = np.arange(13, dtype=np.float32)
        results.append(function(torch.from_numpy(memory[:10]), torch.from_numpy(memory[3:]), 2))
    assert_close(*results)


def test_interleaved_inputs_do_not_count_as_overlapping():
    compiled, pairs = torch.compile(write_then_read, backend="fusel"), randn(10, 2)
    compiled(randn(10, 2)[:, 0], randn(10, 2)[:, 1], 2)
    want = write_then_read(*pairs.clone().unbind(1), 2)
    with torch.profiler.profile() as profile:
        got = compiled(*pairs.unbind(1), 2)
    assert_close(got, want)
    assert "aten::add_" not in [event.name for event in profile.events()]


# Tensors whose memory is not their value


def lazily_negated(x):
    return torch._neg_view(-x)


def test_a_lazy_sign_on_any_call():
    def function(x, y):
        y.add_(1)
        return x * 2 + y, x[1:].exp(), x @ y

    compiled = torch.compile(function, backend="fusel", fullgraph=True)
    x, y, plain = randn(5), randn(5), torch.clone
    for first, second in ((plain, plain), (lazily_negated, plain), (plain, lazily_negated)):
        want, got = y.clone(), second(y)
        assert_close(compiled(first(x), got), function(x, want))
        assert_close(got, want)


def test_a_lazy_conjugate_on_any_call():
    def function(z):
        return z.imag * 2, z.conj().imag + 1, (z * z).real.exp()

    compiled, z = torch.compile(function, backend="fusel", fullgraph=True), randn(5, dtype=torch.complex64)
    for given in (z, z.conj()):
        assert_close(compiled(given), function(given))


@pytest.mark.parametrize(
    ("function", "make_gradient"),
    [
        (torch.sin, lambda: lazily_negated(randn(5))),
        (torch.sin, lambda: torch._efficientzerotensor(5)),
        (lambda x: torch.complex(x.sin(), x * 2), lambda: randn(5, dtype=torch.complex64).conj()),
    ],
    ids=["sign", "zeros", "conjugate"],
)
def test_a_lazy_gradient(function, make_gradient):
    x, gradient, compiled = (
        randn(5, grad=True),
        make_gradient(),
        torch.compile(lambda x: function(x), backend="fusel"),
    )
    for given in (torch.ones(5, dtype=gradient.dtype), gradient):
        got, want = (torch.autograd.grad(each(x), x, given)[0].clone() for each in (compiled, function))
        assert_close(got, torch.zeros(5) + want)


@pytest.mark.parametrize("engine", ["vm", "native"])
def test_any_byte_but_zero_is_true(engine):
    def function(p, q, raw, x):
        q[1:3] = ~p[1:3]
        return ~p, p & q, p ^ q, p == q, p.sum(), p * x, p.all(), x.where(p, 0), raw.view(torch.bool).int()

    def results(function, as_bools):
        raw = torch.tensor([0, 1, 2, 128, 255, 4] * 7, dtype=torch.uint8)
        p, q = as_bools(raw.clone()), as_bools(raw.roll(1))
        return [y.double() for y in (*function(p, q, raw, torch.arange(42.0)), q)]

    compiled = torch.compile(function, backend="fusel", options={"engine": engine})
    assert_close(results(compiled, lambda raw: raw.view(torch.bool)), results(function, torch.Tensor.bool))


# What the backward pass may read


@pytest.mark.parametrize("between_regions", [lambda x: x, torch.special.i0])
def test_a_gradient_sees_a_buffer_as_it_was_before_the_write(between_regions):
    def normalise(x, variance, scale):
        y = x / (variance.abs() + 1).sqrt() * scale.clone() + between_regions(x.detach())
        variance.lerp_(x.detach().square().mean(0) * 100, 0.5), scale.add_(7)
        return y

    comparer(normalise)(randn(2, 3, grad=True), randn(3), randn(3))


@pytest.mark.parametrize("between_regions", [lambda x: x, torch.special.i0])
def test_a_result_that_is_a_view_may_be_changed_in_place(between_regions):
    def layer(x, w):
        y = x @ w
        return y.view(-1), (y * 2).sin() + between_regions(x)

    x, w, gradients = randn(2, 2), randn(2, 2, grad=True), []
    for function in (layer, torch.compile(layer, backend="fusel")):
        flat, z = function(x, w)
        gradients += torch.autograd.grad(flat.add_(1).sum() + z.sum(), w)
    assert_close(*gradients)


@pytest.mark.parametrize("between_regions", [lambda x: x, torch.special.i0])
def test_a_second_derivative_is_refused_and_not_zero(between_regions):
    w, x = randn(3, 3), randn(2, 3, grad=True)
    compiled = torch.compile(lambda x: (x @ w).tanh().sum() * between_regions(w).sum(), backend="fusel")

    def penalty_gradient(x):
        (slope,) = torch.autograd.grad(compiled(x), x, create_graph=True)
        torch.autograd.grad((slope * x).sum(), x)

    for derivative in (
        lambda: penalty_gradient(x),
        lambda: penalty_gradient(x * 2),
        lambda: torch.autograd.functional.hessian(compiled, x),
        lambda: torch.autograd.functional.jvp(compiled, x, x),
    ):
        with pytest.raises(RuntimeError, match="double backward"):
            derivative()


def test_a_sparse_gradient_comes_in():
    x = randn(3, 2, grad=True)
    table = torch.compile(lambda x: x * 2, backend="fusel")(x)
    F.embedding(torch.tensor([1]), table, sparse=True).sum().backward()
    assert x.grad.tolist() == [[0, 0], [2, 2], [0, 0]]


# Edges of single operators


def test_a_bound_beyond_an_integer_dtype_does_not_wrap():
    def clamps(x, n):
        return x.clamp(min=-1), x.clamp_max(n), F.hardtanh(x.char(), -200, 200), x.int().clamp(1, 2**31)

    same = comparer(clamps, dynamic=True)
    for n in (256, 50):
        same(torch.tensor([0, 44, 200], dtype=torch.uint8), n)


def test_a_batch_that_is_counted_from_data_is_upsampled():
    upsample = comparer(lambda x, mask: F.interpolate(x[mask] * 2, scale_factor=2.0).sum())
    upsample(randn(3, 2, 4, 4), torch.tensor([True, False, True]))


def test_a_small_part_of_a_table_is_left_to_torch_if_fusel_would_copy_the_table(capsys):
    comparer(lambda x, i: (x[i, :, i] + 1, x[i, i] + 1), log=True)(randn(64, 64, 64), torch.tensor([1, 5]))
    assert left_to_torch(capsys.readouterr().err) == ["aten.index.Tensor"]
