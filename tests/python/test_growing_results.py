"""A result that is fed back grows in place, and nobody who holds an array can tell."""

import numpy as np
import pytest
from graphs import graph, node, placeholder
from numpy.testing import assert_array_equal

import fusel


def constant(name, value):
    return node(name, "Const", dtype="type: DT_INT32", value=f"tensor {{ dtype: DT_INT32 int_val: {value} }}")


@pytest.fixture
def model():
    return fusel.load(
        graph(
            placeholder("past", shape=[2, -1, 3]),
            placeholder("new", shape=[2, -1, 3]),
            constant("axis", 1),
            node("present", "ConcatV2", "past", "new", "axis", N="i: 2"),
            node("total", "Sum", "present", "axis"),
        )
    )


def step(model, past, new):
    return model.run({"past": past, "new": new}, fetch=["present", "total"])


def rows(seed, count=1):
    return np.random.default_rng(seed).standard_normal((2, count, 3), np.float32)


def grown(model):
    past = rows(0)
    for seed in (1, 2):
        past = step(model, past, rows(seed))["present"]
    return past


def test_a_cache_is_moved_only_as_it_doubles(model):
    past, moves = rows(0), 0
    for seed in range(1, 300):
        present = step(model, past, rows(seed))["present"]
        moves += not np.shares_memory(present, past)
        past = present
    assert moves <= 6
    assert_array_equal(past, np.concatenate([rows(seed) for seed in range(300)], 1))


def test_any_array_may_be_held_dropped_or_fed_again(model):
    random = np.random.default_rng(0)
    held = [(rows(0), rows(0))]
    for seed in range(400):
        past, wanted = held[random.integers(max(len(held) - 3, 0), len(held))]
        new = rows(seed, random.choice([0, 1, 1, 1, 2, 30]))
        results = step(model, past, new)
        assert_array_equal(results["total"], step(model, wanted.copy(), new)["total"])
        held.append((results["present"], np.concatenate([wanted, new], 1)))
        if len(held) > 5:
            del held[random.integers(len(held))]
        for array, values in held:
            assert_array_equal(array, values)


def test_nothing_can_write_to_memory_that_a_later_result_shares(model):
    past = grown(model)
    earlier_view = past[0]
    present = step(model, past, rows(3))["present"]
    assert np.shares_memory(earlier_view, present)
    for array in (past, earlier_view, present):
        with pytest.raises(ValueError, match="read-only"):
            array[...] = 0
    edited = present.copy()
    edited[:, 0, 0] = 5, 6
    assert list(step(model, edited, rows(4))["present"][:, 0, 0]) == [5, 6]


def test_a_refused_run_leaves_the_room_free(model):
    past = grown(model)
    with pytest.raises(fusel.InvalidError):
        step(model, past, np.zeros((2, 1, 4), np.float32))
    assert np.shares_memory(step(model, past, rows(3))["present"], past)


def test_one_array_may_be_two_feeds(model):
    past = grown(model)
    assert_array_equal(step(model, past, past)["present"], np.concatenate([past, past], 1))
