"""What makes recommenders quick: columns side by side, shared host operators, and products that are moved."""

import re

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from numpy.testing import assert_allclose, assert_array_equal
from test_tensorflow_features import assert_same, check, load

import fusel

TABLE = np.random.default_rng(0).standard_normal((500, 29), np.float32)


def columns(ids):
    table = tf.constant(TABLE)
    fields = [tf.sparse.from_dense(field) for field in tf.unstack(ids, 9, 1)]
    words = [tf.as_string(field.values) for field in fields]
    bags = [tf.nn.safe_embedding_lookup_sparse(table, field) for field in fields]
    return [tf.stack(bags, 1), tf.concat(words, 0), fields[0].indices]


def test_columns_give_the_same_on_any_threads(random):
    ids = random.integers(0, 500, (300, 9, 5)) * random.integers(0, 2, (300, 9, 5))
    check(columns, ids)
    (alone, feeds), (shared, _) = (load(columns, ids, threads=count) for count in (1, 5))
    assert re.search(r"\d+ host operators in 9 columns", shared.explain(feeds))
    wanted = alone.run(feeds)
    wrong = ids.copy()
    wrong[7, 8, 0], wrong[9, 3, 0] = 501, 502
    for _ in range(4):
        for name, got in shared.run(feeds).items():
            assert_array_equal(got, wanted[name])
        with pytest.raises(fusel.InvalidError, match="index 502 is out of range"):
            shared.run(dict.fromkeys(feeds, wrong))


def test_the_memory_limit_does_not_depend_on_the_threads():
    def lengths(x):
        return [tf.size(tf.where(part)) for part in (x, x[:1], x[:2], x[:3], x[:4])]

    x = np.ones(100_000, bool)
    model, feeds = load(lengths, x, threads=5, memory_limit=2_000_000)
    for _ in range(3):
        assert list(model.run(feeds).values()) == [100_000, 1, 2, 3, 4]
    with pytest.raises(MemoryError, match="past the limit"):
        model.run(dict.fromkeys(feeds, np.ones(200_000, bool)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_large_operands_are_shared_among_threads(dtype, random):
    variable, squares = tf.Variable(TABLE.astype(dtype)), tf.Variable(np.ones(TABLE.shape, dtype))

    def step(ids):
        rows, places = tf.unique(ids)
        gradient = tf.gather(TABLE.astype(dtype), tf.gather(rows, places))
        sums = tf.math.unsorted_segment_sum(tf.abs(gradient), places - 1, tf.size(rows))
        apply = tf.raw_ops.ResourceSparseApplyAdagrad.__wrapped__
        apply(variable.handle, squares.handle, dtype(0.1), gradient, ids)
        return [
            rows,
            sums,
            variable.read_value(),
            squares.read_value(),
            tf.where(tf.reshape(ids, [-1, 1, 3, 7]) > 2),
        ]

    check(step, random.zipf(1.2, 4200) % 500, threads=3)


def test_a_lookup_is_one_pass_while_another_signature_trains(tmp_path):
    module = tf.Module()
    module.table = tf.Variable(TABLE)
    spec = [tf.TensorSpec([None, None], tf.int64)]

    @tf.function(input_signature=spec, autograph=False)
    def serve(ids):
        return {"bags": tf.nn.safe_embedding_lookup_sparse(module.table, tf.sparse.from_dense(ids))}

    @tf.function(input_signature=spec, autograph=False)
    def train(ids):
        before = serve(ids)
        module.table.assign_add(tf.ones_like(module.table))
        return before

    tf.saved_model.save(module, str(tmp_path), {"serving_default": serve, "train": train})
    model, ids = fusel.load(tmp_path), np.int64([[3, 0, 7], [0, 0, 0]])
    assert "Unique" not in model.explain({"ids": ids})
    for name, steps_before in [("train", 0), ("serving_default", 1), ("train", 1), ("serving_default", 2)]:
        bags = model.run({"ids": ids}, signature=name)["bags"]
        assert_allclose(bags, [TABLE[[3, 7]].mean(0) + steps_before, np.zeros(29)], atol=1e-6)


def test_repeated_rows_are_multiplied_once():
    def score(user, items):
        users = tf.tile(user[None], [tf.shape(items)[0], 1])
        pairs = items[:, None] * [[1.0], [-1.0]]
        firsts = tf.broadcast_to(items[:1, None], tf.shape(pairs))
        return [
            tf.concat([users, items, users * items], 1) @ TABLE[:12],
            tf.tensordot(tf.concat([pairs, firsts], 2), TABLE[:8], 1),
        ]

    user, items = TABLE[0, :4], TABLE[:20, 4:8]
    check(score, user, items)
    model, feeds = load(score, user, items)
    plan = model.explain(feeds, fetch=list(model.outputs)[1])
    assert not re.search(r"\d concat %", plan)


@pytest.mark.parametrize("kind", [tf.keras.layers.GRU, tf_keras.layers.SimpleRNN])
def test_a_recurrent_layer_multiplies_its_input_before_the_loop(kind):
    layer = kind(5, return_sequences=True)
    x = TABLE[:12, :7].reshape(3, 4, 7)
    wanted = layer(x)
    model, feeds = load(lambda x: layer(tf.ensure_shape(x, [None, None, 7])), x)
    assert_same(model.run(feeds).values(), [wanted])
    assert "(product of steps)" in model.explain(feeds)
