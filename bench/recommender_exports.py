"""Recommenders in TensorFlow, with seeded random weights. Each function here builds one, and gives the
function that serves a request."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from recommender_cases import CASES, FIELDS, ITEMS, NUMBERS, TEXT_COLUMNS

Function = Callable[..., Any]


class Parts(tf.Module):
    """Makes and tracks a model's variables and tables."""

    def __init__(self) -> None:
        self.tracked: list[Any] = []
        self.random = np.random.default_rng(0)

    def keep(self, part: Any) -> Any:
        self.tracked.append(part)
        return part

    def weight(self, *shape: int, scale: float = 0.3) -> Any:
        return self.keep(tf.Variable(self.random.standard_normal(shape, np.float32) * np.float32(scale)))

    def linear(self, inputs: int, outputs: int) -> Function:
        kernel, bias = self.weight(inputs, outputs, scale=inputs**-0.5), self.weight(outputs, scale=0.1)
        return lambda x: tf.nn.bias_add(x @ kernel, bias)

    def network(self, *widths: int) -> Function:
        *hidden, last = (self.linear(*pair) for pair in pairwise(widths))

        def apply(x: Any) -> Any:
            for layer in hidden:
                x = tf.nn.relu(layer(x))
            return last(x)

        return apply


def wide_and_deep(parts: Parts) -> Function:
    def vocabulary(name: str) -> Any:
        known = tf.lookup.KeyValueTensorInitializer([f"{name}-{i}" for i in range(1000)], np.arange(1000))
        return parts.keep(tf.lookup.StaticVocabularyTable(known, num_oov_buckets=24))

    tables = {name: (vocabulary(name), parts.weight(1024, 16)) for name in TEXT_COLUMNS}
    crossed, priced, deep = parts.weight(ITEMS), parts.weight(6, 16), parts.network(112, 128, 64, 1)

    def serve(price: Any, **columns: Any) -> Any:
        embedded = [tf.gather(rows, ids.lookup(columns[name])) for name, (ids, rows) in tables.items()]
        embedded.append(tf.gather(priced, tf.raw_ops.Bucketize(input=price, boundaries=[1, 3, 10, 30, 100])))
        pairs = [tf.strings.join([columns[a], columns[b]], "&") for a, b in pairwise(TEXT_COLUMNS)]
        wide = tf.add_n([tf.gather(crossed, tf.strings.to_hash_bucket_fast(pair, ITEMS)) for pair in pairs])
        return tf.sigmoid(wide + deep(tf.concat(embedded, 1))[:, 0])

    return serve


def cross_network(parts: Parts) -> Function:
    width = FIELDS * 12 + NUMBERS
    tables = [parts.weight(ITEMS, 12) for _ in range(FIELDS)]
    crosses = [(parts.linear(width, 32), parts.linear(32, width)) for _ in range(3)]
    deep = parts.network(width, 128, 64, 1)

    def serve(ids: Any, numbers: Any) -> Any:
        embedded = [tf.gather(table, ids[:, field]) for field, table in enumerate(tables)]
        x = first = tf.concat([*embedded, tf.math.log1p(numbers)], 1)
        for down, up in crosses:
            x += first * up(down(x))
        return tf.sigmoid(deep(x)[:, 0])

    return serve


def two_towers(parts: Parts) -> Function:
    table, tower, catalogue = parts.weight(ITEMS, 64), parts.network(64, 128, 32), parts.weight(5000, 32)

    def serve(items: Any, sizes: Any) -> Any:
        bags = tf.RaggedTensor.from_row_lengths(items, sizes, validate=False).to_sparse()
        user = tower(tf.nn.embedding_lookup_sparse(table, bags, None, combiner="mean"))
        return tf.math.top_k(tf.matmul(tf.math.l2_normalize(user, 1), catalogue, transpose_b=True), 20).values

    return serve


def attentive(parts: Parts) -> Function:
    table, top = parts.weight(ITEMS, 24), parts.network(72, 128, 64, 1)
    relevance = parts.network(72, 32, 1)

    def serve(seen: Any, offered: Any) -> Any:
        past, item = tf.gather(table, seen), tf.gather(table, offered)
        a, b = tf.tile(item[:, None], [1, tf.size(seen), 1]), tf.tile(past[None], [tf.size(offered), 1, 1])
        scores = relevance(tf.reshape(tf.concat([a, b, a * b], 2), [-1, 72]))
        interest = tf.nn.softmax(tf.reshape(scores, [tf.size(offered), -1])) @ past
        return tf.sigmoid(top(tf.concat([item, interest, item * interest], 1))[:, 0])

    return serve


def recurrent(parts: Parts) -> Function:
    table, from_item, from_state = parts.weight(ITEMS, 64), parts.linear(64, 192), parts.linear(64, 192)

    def serve(seen: Any, offered: Any) -> Any:
        steps = from_item(tf.gather(table, seen))

        def step(at: Any, state: Any) -> Any:
            given, kept = tf.split(steps[at][None], 3, 1), tf.split(from_state(state), 3, 1)
            update, reset = tf.sigmoid(given[0] + kept[0]), tf.sigmoid(given[1] + kept[1])
            return at + 1, update * state + (1 - update) * tf.tanh(given[2] + reset * kept[2])

        _, state = tf.while_loop(lambda at, _: at < tf.size(seen), step, [0, tf.zeros([1, 64])])
        return tf.nn.softmax(tf.matmul(state, tf.gather(table, offered), transpose_b=True))

    return serve


def learner(parts: Parts) -> Function:
    """A factorisation machine. It answers with the loss, and takes a step."""
    tables = [parts.weight(ITEMS, width, scale=0.05) for width in (1, 16)]
    sums = [parts.keep(tf.Variable(tf.fill(table.shape, 0.1))) for table in tables]

    def serve(ids: Any, clicked: Any) -> Any:
        distinct, places = tf.unique(tf.reshape(ids, [-1]))
        rows = [tf.gather(table, distinct) for table in tables]
        with tf.GradientTape() as tape:
            tape.watch(rows)
            weights, factors = (tf.gather(each, tf.reshape(places, [-1, FIELDS])) for each in rows)
            pairs = tf.square(tf.reduce_sum(factors, 1)) - tf.reduce_sum(tf.square(factors), 1)
            logits = tf.reduce_sum(weights, [1, 2]) + 0.5 * tf.reduce_sum(pairs, 1)
            loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(clicked, logits))
        for table, total, gradient in zip(tables, sums, tape.gradient(loss, rows), strict=True):
            tf.raw_ops.ResourceSparseApplyAdagrad(
                var=table.handle,
                accum=total.handle,
                lr=0.05,
                grad=tf.convert_to_tensor(gradient),
                indices=distinct,
            )
        return loss

    return serve


def save(name: str, folder: Path) -> None:
    parts = Parts()
    serve = globals()[name](parts)
    specs = {
        key: tf.TensorSpec([None, *value.shape[1:]], tf.string if value.dtype == object else value.dtype, key)
        for key, value in CASES[name].request(np.random.default_rng(0)).items()
    }
    function = tf.function(lambda **request: {"result": serve(**request)}, autograph=False)
    tf.saved_model.save(parts, str(folder), function.get_concrete_function(**specs))
