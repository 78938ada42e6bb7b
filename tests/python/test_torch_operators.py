"""Every translation against eager PyTorch, forward and backward, with none left to PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from compiled import comparer, left_to_torch, randn
from torch import nn

CASES = {}


def case(*makers):
    """Each maker gives one argument."""

    def register(function):
        CASES[function.__name__] = function, makers
        return function

    return register


def floats(*shape, dtype=torch.float32, grad=True):
    return lambda: randn(*shape, dtype=dtype, grad=grad)


def integers(low, high, *shape, dtype=torch.int64):
    return lambda: torch.randint(low, high, shape, dtype=dtype)


def specials():
    return torch.tensor([0.0, -0.0, 0.5, -1.5, 2.5, 200, -200, torch.inf, -torch.inf, torch.nan])


UNARY = """neg abs sign sqrt rsqrt reciprocal exp exp2 expm1 log log1p sigmoid tanh erf erfc
    sin cos tan asin acos atan sinh cosh asinh acosh atanh floor ceil trunc round relu isnan isinf
    nan_to_num"""


@case(specials)
def unary(x):
    return [getattr(torch, name)(x) for name in UNARY.split()], [
        x**p for p in (0, 1, 2, 3, 0.5, -0.5, -1, -2, 1.7)
    ]


@case(floats(5, 7), floats(7))
def arithmetic(a, b):
    sums = a.add(b, alpha=2), a.sub(b, alpha=0.5), 3 - a, a.addcmul(a, b, value=2), a.addcdiv(b, a * a + 1)
    bounds = a.maximum(b), a.minimum(b), a.clamp(-0.5, 0.5), a.clamp(min=b), a.clamp(max=0.1)
    return sums, bounds, a.lerp(b, 0.2), a.lerp(b, 0.9), a.lerp(b, a.sigmoid()), 2**a, a / (b.abs() + 1)


@case(floats(5, 7, grad=False), floats(7, grad=False))
def float_division(a, b):
    return a // b, a % b, a.fmod(b), a.div(b, rounding_mode="trunc"), a.div(0.3, rounding_mode="floor")


@case(integers(-99, 99, 5, 7), integers(1, 5, 7, dtype=torch.int32), integers(0, 256, 7, dtype=torch.uint8))
def integer_arithmetic(a, b, u):
    divisions = a // b, a % -b, a.fmod(b), a.div(b, rounding_mode="trunc"), a / b
    bits = a << b, a >> 2, a & b, a | 5, a ^ b, ~a
    return divisions, bits, a**2, a.sign(), a.floor(), u + u, u * 3, u.abs(), u.sign(), -u, a.float().byte()


@case(lambda: torch.tensor([[-300.5, -1, 0.5], [100, 200, 300]]))
def floats_wrap_into_narrow_integers(x):
    return x.byte(), x.char(), x.sum(0, dtype=torch.int8), x.byte().copy_(x + 1)


@case(floats(5, 7), integers(-1, 2, 7))
def masks(x, i):
    p, q = x > 0, i != 0
    comparisons = x < i, x <= 0.5, x >= i, i == 1, i > 0.5, p == q, p < q
    logic = p & q, p + q, p * q, ~p, x.logical_not(), i.logical_and(x), p.logical_or(i), p.logical_xor(q)
    return comparisons, logic, p.maximum(q), torch.where(p, x, i), x.masked_fill(q, -3), x.tril(1), x.triu()


ACTIVATIONS = [F.gelu, F.silu, F.mish, F.relu, F.relu6, F.leaky_relu, F.elu, F.softplus, F.hardswish, F.glu]
ACTIVATIONS += [F.hardsigmoid, F.logsigmoid, torch.tanh, torch.sigmoid]


@case(floats(5, 8), floats(8))
def activations(x, slope):
    return [each(x * 3) for each in ACTIVATIONS], F.gelu(x, approximate="tanh"), F.prelu(x, slope)


@case(floats(3, 4, 5))
def reductions(x):
    spread = x.var(), x.var(1, correction=0), x.std((0, 2), keepdim=True), torch.var_mean(x, -1)
    return (
        x.sum(),
        x.sum((0, -1)),
        x.mean(1, True),
        x.amax(1),
        x.amin(),
        spread,
        x.logsumexp(1),
        x.norm(dim=1),
    )


@case(floats(3, 4, 5, grad=False), floats(grad=False))
def searches(x, scalar):
    places = x.max(1), x.min(-1, keepdim=True), x.argmax(), x.argmin(0), x.argmax(keepdim=True), x.max()
    p = x > 0
    tests = p.any(), p.all(1), x.any(-1, True), p.sum(0), p.amax(0), x.prod(1), x.sum(0, dtype=torch.float64)
    return places, tests, scalar.sum(0), scalar.argmax(0), scalar.softmax(0)


@case(floats(3, 4, 5))
def softmaxes(x):
    hidden = x.masked_fill(torch.arange(4)[:, None] == 2, -torch.inf)
    return x.softmax(-1), x.softmax(0), x.log_softmax(1), torch.ops.aten._safe_softmax(hidden, -1)


@case(floats(3, 4, 5), floats(4, 5), floats(4))
def norms(x, w, c):
    layers = F.layer_norm(x, (4, 5), w, w), F.layer_norm(x, (5,)), F.rms_norm(x, (4, 5), w)
    return layers, F.group_norm(x, 2, c, c), F.batch_norm(x, None, None, c, c, training=True)


@case(lambda: nn.BatchNorm2d(4), lambda: nn.BatchNorm2d(4).eval(), floats(3, 4, 5, 2))
def batch_norms(training, frozen, x):
    return training(x * 2 + 1), frozen(x)


@case(floats(3, 4, dtype=torch.bfloat16, grad=False), lambda: torch.rand(4, dtype=torch.bfloat16))
def batch_norm_that_leaves_its_statistics(x, c):
    return torch._native_batch_norm_legit(x, c, c, c * 2, c + 1, False, 0.1, 1e-5)[0]


@case(floats(6, 5), integers(0, 5, 6), lambda: torch.rand(5))
def losses(x, labels, weight):
    weighted = F.cross_entropy(x, labels, weight, ignore_index=2)
    plain = [F.cross_entropy(x, labels, reduction=each) for each in ("none", "mean", "sum")]
    target = weight.expand(6, 5)
    return weighted, plain, F.mse_loss(x, target), F.binary_cross_entropy_with_logits(x, target)


@case(floats(4, 6, 5))
def views(x):
    moved = x.permute(2, 0, 1), x.transpose(0, -1), x[1].t(), x.view(-1, 5)[:, None].expand(-1, 3, -1)
    cut = x[1:, ::2, -3:], x[:, -1], x[2:2], *x.split([1, 5], 1), *x.chunk(2, 2), *x.unbind()
    return [each * 2 for each in (*moved, *cut, x.transpose(0, 1).reshape(8, 15))]


@case(floats(4, 5), floats(2, 5))
def joins(a, b):
    changed = a.clone()
    changed[1:3] = b
    changed[0, 1::2] = 7
    joined = torch.cat([a, b.double(), a.new_zeros(0)]), torch.stack([a, a * 2], -1)
    return changed, joined, F.pad(a, (1, 2, 0, 1), value=3), a.repeat(2, 1, 3), a.flip(0, 1)


@case(floats(6, 5, grad=False), integers(0, 5, 3, 2))
def gathers(table, ids):
    return (
        F.embedding(ids, table),
        table[ids - 5],
        table[:, ids],
        table.index_select(1, ids[0]),
        table.gather(0, ids),
    )


@case(floats(6, 5), integers(0, 6, 9, 2))
def embeddings(table, ids):
    return F.embedding(ids, table), F.embedding(ids[0], table), F.embedding(ids, table, padding_idx=2)


@case(floats(6, 40, dtype=torch.bfloat16, grad=False))
def half_quotients_are_rounded_before_they_are_truncated(x):
    return (x * 40).div(x.flip(0), rounding_mode="trunc") % 2


@case(lambda: randn(40, dtype=torch.float16) * 100)
def a_modulus_is_rounded_to_half_precision(x):
    return x % 0.1, x.fmod(0.3), torch.remainder(1000.3, x)


@case(floats(2, 3, grad=False))
def constants(x):
    ranges = torch.arange(5), torch.arange(2, 11, 3), torch.arange(0, 1, 0.3), torch.tensor([1.0, 2.0]) + 1
    return ranges, torch.zeros(2), torch.ones_like(x), x.new_full((3,), 1.5), x.clone().fill_(2)


@case(floats(4, 9, dtype=torch.bfloat16), floats(9, dtype=torch.float16), floats(9, dtype=torch.float64))
def other_floats(b, h, d):
    return b * 0.1, b + h, h.exp(), d.tanh() * b, b.softmax(-1), F.layer_norm(b, (9,)), b.mean(0)


@case(lambda: [randn(3, 2), randn(5)], lambda: [randn(3, 2), randn(5)])
def foreach(a, b):
    torch._foreach_mul_(a, 0.5)
    torch._foreach_add_(a, b, alpha=2)
    torch._foreach_addcmul_(a, b, b, [0.1, 0.2])
    torch._foreach_lerp_(b, a, 0.1)
    return torch._foreach_sqrt(torch._foreach_abs(a)), torch._foreach_pow(0.9, b)


@pytest.mark.parametrize("name", CASES)
def test_like_eager(name, capsys):
    function, makers = CASES[name]
    comparer(function, log=True)(*(make() for make in makers))
    assert left_to_torch(capsys.readouterr().err) == []


@pytest.mark.parametrize("name", ["reductions", "norms", "losses", "views", "joins", "masks"])
def test_like_eager_with_symbolic_sizes(name, capsys):
    function, makers = CASES[name]
    comparer(function, dynamic=True, log=True)(*(make() for make in makers))
    assert left_to_torch(capsys.readouterr().err) == []


def test_logarithms_of_powers_are_whole():
    twos, tens = 2 ** torch.arange(-120.0, 120), 10 ** torch.arange(23, dtype=torch.float64)
    comparer(lambda twos, tens: (twos.log2().floor(), tens.log10().floor()), exact=True)(twos, tens)
