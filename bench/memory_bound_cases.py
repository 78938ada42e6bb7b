"""Memory-bound pieces of real models, each written once for PyTorch and for JAX.

A case takes `xp`, which is `torch` or `jax.numpy`, and its inputs. Its shapes follow from `n`, the rough
number of elements in its largest tensor. Many sizes are odd on purpose.
"""

from collections.abc import Callable
from typing import Any, NamedTuple


class Indices(NamedTuple):
    """An input that picks rows of the first."""

    shape: tuple[int, ...]


class Case(NamedTuple):
    function: Callable[..., Any]
    inputs: Callable[[int], list[Any]]  # the shape of each float32 input, or Indices


CASES: dict[str, Case] = {}


def case(inputs: Callable[[int], list[Any]]) -> Callable[[Callable[..., Any]], None]:
    return lambda function: CASES.update({function.__name__: Case(function, inputs)})


def row_sum(x: Any) -> Any:
    return x.sum(axis=-1, keepdims=True)


@case(lambda n: [(n // 768, 768), (n // 768, 768), (768,)])
def add_rms_norm(xp: Any, x: Any, skip: Any, weight: Any) -> Any:
    total = x + skip
    return total / xp.sqrt(row_sum(total * total) / 768 + 1e-6) * weight, total


@case(lambda n: [(n // 1001, 1001)])
def log_softmax(xp: Any, logits: Any) -> Any:
    shifted = logits - xp.amax(logits, axis=-1, keepdims=True)
    return shifted - xp.log(row_sum(xp.exp(shifted)))


@case(lambda n: [(n // 197, 197)] * 2)
def softmax_gradient(xp: Any, grad: Any, y: Any) -> Any:
    return y * (grad - row_sum(grad * y))


@case(lambda n: [(n // 2730, 2730)])
def geglu(xp: Any, both: Any) -> Any:
    gate, value = both[:, :1365], both[:, 1365:]
    return 0.5 * gate * (1 + xp.tanh(0.7978845608 * (gate + 0.044715 * gate * gate * gate))) * value


@case(lambda n: [(n // 600, 600)] * 2)
def relu_bias_gradient(xp: Any, grad: Any, x: Any) -> Any:
    passed = xp.where(x > 0, grad, 0.0)
    return passed, passed.sum(axis=0)


@case(lambda n: [(n // 800, 4, 200), (n // 800, 200)])
def lstm_cell(xp: Any, gates: Any, cell: Any) -> Any:
    take, keep, show = (1 / (1 + xp.exp(-gates[:, i])) for i in range(3))
    cell = keep * cell + take * xp.tanh(gates[:, 3])
    return show * xp.tanh(cell), cell


@case(lambda n: [(n // 2 + 1,)] * 3)
def momentum_step(xp: Any, weight: Any, grad: Any, velocity: Any) -> Any:
    velocity = 0.9 * velocity + grad + 1e-4 * weight
    return weight - 0.01 * velocity, velocity


@case(lambda n: [(n // (8 * 784), 8, 28, 28), (8, 1, 1), (8, 1, 1)])
def instance_norm(xp: Any, x: Any, scale: Any, bias: Any) -> Any:
    centred = x - x.mean(axis=(2, 3), keepdims=True)
    return centred / xp.sqrt((centred * centred).mean(axis=(2, 3), keepdims=True) + 1e-5) * scale + bias


@case(lambda n: [(n // 3, 3)])
def unit_vectors(xp: Any, points: Any) -> Any:
    return points / xp.sqrt(row_sum(points * points) + 1e-12)


@case(lambda n: [(n // 384, 384)] * 2)
def cosine_similarity(xp: Any, a: Any, b: Any) -> Any:
    return row_sum(a * b) / xp.sqrt(row_sum(a * a) * row_sum(b * b))


@case(lambda n: [(n // (50 * 312), 50, 312), (n // (50 * 312), 50, 1)])
def masked_mean_pool(xp: Any, states: Any, scores: Any) -> Any:
    mask = xp.where(scores > -0.5, 1.0, 0.0)
    return (states * mask).sum(axis=1) / (mask.sum(axis=1) + 1e-9)


@case(lambda n: [(n // (35 * 480), 35, 12, 40), (12, 40)])
def split_heads(xp: Any, x: Any, bias: Any) -> Any:
    return ((x + bias) * 0.158).swapaxes(1, 2).reshape(-1, 35 * 40)


@case(lambda n: [(n // 48, 48), Indices((n // (48 * 13), 13)), (n // (48 * 13), 13, 1)])
def weighted_lookup(xp: Any, table: Any, ids: Any, weights: Any) -> Any:
    return (table[ids] * weights).sum(axis=1)


@case(lambda n: [(n // 64, 13), (n // 64, 19), (n // 64, 19)])
def cross_features(xp: Any, dense: Any, user: Any, item: Any) -> Any:
    return xp.concatenate([xp.log(1 + dense * dense), user * item, user - item], axis=-1)
