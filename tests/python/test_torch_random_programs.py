"""Random programs of views, writes and operators that stay with PyTorch, which try the partition hard."""

import os
import random

import pytest
import torch
from compiled import comparer

SIDE = 6
SEEDS = range(int(os.environ.get("FUSEL_TEST_PROGRAMS", "30")))

# Each takes two square tensors and gives one.
PURE = [
    lambda a, b: a + b,
    lambda a, b: (a * b) % 7,
    lambda a, b: a - b.amax(0),
    lambda a, b: a.clone(),
    lambda a, b: torch.full_like(a, 2),
    lambda a, b: torch.cat([a[:2], b[2:]]),
    lambda a, b: a.t(),
    lambda a, b: a[1].expand(SIDE, SIDE) + 0,
    lambda a, b: (a @ b) % 5,
    lambda a, b: a.cumsum(1),
    lambda a, b: a.unfold(0, 1, 1).squeeze(-1),
]
WRITING = [
    lambda a, b: a.add_(1),
    lambda a, b: a.copy_(b * 1),
    lambda a, b: (a[1:4].copy_(b[:3] - 1), a)[1],
    lambda a, b: (a[2, ::2].zero_(), a)[1],
    lambda a, b: (a[1][2:].copy_((a @ b)[0, 2:] % 3), a[2].copy_(a[1] @ b % 4), a)[2],
    lambda a, b: (a[3].index_fill_(0, torch.arange(2), 5), a)[1],
    lambda a, b: (a[1:5].t()[2].copy_((a @ b)[0, :4] % 3), a.unbind()[0][1:3].add_(1), a)[2],
    lambda a, b: torch.select_scatter(a, b[1].slice_scatter(a[0, :2] * 1, 0, 0, 2), 0, 2),
    lambda a, b: a.index_put_((torch.arange(2) * 3,), b[:2] * 1),
]


def random_program(seed):
    choose = random.Random(seed)
    steps = [
        (choose.choice(WRITING if choose.random() < 0.3 else PURE), *choose.choices(range(3 + i), k=2))
        for i in range(choose.randint(4, 14))
    ]
    returned = choose.sample(range(3, 3 + len(steps)), 3)

    def program(*inputs):
        values = list(inputs)
        for step, a, b in steps:
            values.append(step(values[a], values[b]))
        return [values[i] for i in returned]

    return program


@pytest.mark.parametrize("seed", SEEDS)
def test_like_eager(seed):
    inputs = [torch.randint(9, (SIDE, SIDE)).double() for _ in range(3)]
    comparer(random_program(seed), exact=True)(*inputs)
