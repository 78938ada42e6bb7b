"""The requests that each recommender gets. recommender_exports.py has the models, by the same names."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

Request = dict[str, Any]
ITEMS, FIELDS, NUMBERS = 100_000, 20, 8
TEXT_COLUMNS = ["country", "device", "publisher", "topic", "advertiser", "hour"]


class Case(NamedTuple):
    title: str
    request: Callable[[Generator], Request]


def popular(random: Generator, *shape: int) -> Any:
    """Ids, of which a few come often and most seldom."""
    return (random.zipf(1.1, shape) % ITEMS).astype(np.int64)


def candidates(random: Generator) -> int:
    return int(random.integers(20, 200))


def text_columns(random: Generator) -> Request:
    rows = candidates(random)
    columns = {
        name: np.array([b"%s-%d" % (name.encode(), id % 1500) for id in popular(random, rows)], object)
        for name in TEXT_COLUMNS
    }
    return columns | {"price": random.lognormal(2, 1, rows).astype(np.float32)}


def id_fields(random: Generator) -> Request:
    rows = candidates(random)
    return {"ids": popular(random, rows, FIELDS), "numbers": random.random((rows, NUMBERS), np.float32)}


def baskets(random: Generator) -> Request:
    sizes = random.integers(1, 40, random.integers(1, 17))
    return {"items": popular(random, sizes.sum()), "sizes": sizes}


def history(random: Generator) -> Request:
    return {
        "seen": popular(random, int(random.integers(5, 60))),
        "offered": popular(random, candidates(random)),
    }


def clicks(random: Generator) -> Request:
    return {"ids": popular(random, 256, FIELDS), "clicked": (random.random(256) < 0.2).astype(np.float32)}


CASES = {
    "wide_and_deep": Case("Wide & Deep on strings", text_columns),
    "cross_network": Case("Deep & Cross on 20 tables", id_fields),
    "two_towers": Case("two towers, top 20 of 5,000", baskets),
    "attentive": Case("attention over a history", history),
    "recurrent": Case("GRU over a history", history),
    "learner": Case("online training with Adagrad", clicks),
}
