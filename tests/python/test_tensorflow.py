"""TensorFlow's functions and SavedModels: their names, their variables and their checkpoints."""

import pickle
import shutil

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from numpy.testing import assert_allclose, assert_array_equal

import fusel

v1 = tf.compat.v1
X = np.linspace(-1, 1, 6, dtype=np.float32).reshape(2, 3)


def concrete(function, *specs):
    return tf.function(function, autograph=False).get_concrete_function(*specs)


class Scale(tf.Module):
    def __init__(self):
        self.weight = tf.Variable([1.0, 2.0, 3.0], name="weight")
        self.calls = tf.Variable(0, name="calls")
        self.note = tf.Variable(["kept", "", "as it is"], name="note")

    @tf.function(input_signature=[tf.TensorSpec([None, 3], name="Rows")], autograph=False)
    def __call__(self, x):
        return {"total": tf.reduce_sum(x * self.weight, -1), "Rows": x * self.weight}

    @tf.function(input_signature=[], autograph=False)
    def count(self):
        return {"calls": self.calls.assign_add(1)}

    def save(self, folder, **options):
        signatures = {"serving_default": self.__call__, "count": self.count}
        tf.saved_model.save(self, str(folder), signatures, tf.saved_model.SaveOptions(**options))
        return folder


def check(model, weight=(1, 2, 3)):
    assert dict(model.inputs) == {"Rows": ("float32", (None, 3))}
    results = model.run({"Rows": X})
    assert results.keys() == {"total", "Rows"}
    assert_allclose(results["Rows"], X * weight, rtol=1e-6)
    assert_allclose(results["total"], X @ weight, rtol=1e-6)


def test_concrete_function():
    scale = Scale()
    model = fusel.load(scale.__call__.get_concrete_function())
    check(model)
    assert list(model.outputs) == ["total", "Rows"]
    model.variables["weight"] = [3, 0, 1]
    check(model, (3, 0, 1))
    with pytest.raises(TypeError, match="get_concrete_function"):
        fusel.load(scale.__call__)


def test_a_functions_keys_keep_their_order_and_hide_inner_nodes():
    def step(z, state, a):
        return {"sub": z - 1 - a, "state": tf.cast(state, tf.int32) + 100}

    model = fusel.load(concrete(step, *[tf.TensorSpec([])] * 3))
    assert (list(model.inputs), list(model.outputs)) == (["z", "state", "a"], ["sub", "state"])
    assert (model.inputs["state"].dtype, model.outputs["state"].dtype) == ("float32", "int32")
    assert model.run({"z": 20, "state": 2, "a": 10}) == {"sub": 9, "state": 102}


def test_a_function_writes_its_own_copies_of_variables(tmp_path):
    rows, offset = tf.Variable(tf.zeros([3, 2]), name="row"), tf.constant([1.0, 2.0])

    def put(i, row):
        rows[i].assign(row + offset)

    model = fusel.load(concrete(put, tf.TensorSpec([], tf.int32), tf.TensorSpec([2])))
    assert model.run({"i": 1, "row": [4, 5]}) == {}
    assert_array_equal(model.variables["row"], [[0, 0], [5, 7], [0, 0]])
    assert not rows.numpy().any()
    model.save(tmp_path / "rows")
    assert_array_equal(tf.train.load_variable(str(tmp_path / "rows"), "row"), model.variables["row"])


def test_signatures_share_variables_that_tensorflow_restores(tmp_path):
    model = fusel.load(Scale().save(tmp_path))
    check(model)
    assert list(model.signatures) == ["count", "serving_default"]
    assert [model.run(signature="count")["calls"] for _ in range(2)] == [1, 2]
    assert fusel.load(tmp_path / "saved_model.pb", signature="count").run() == {"calls": 1}
    model.signatures["count"].variables["weight"] = [3, 0, 1]
    check(model, (3, 0, 1))
    model.save(tmp_path)
    restored = tf.saved_model.load(str(tmp_path))
    assert restored.calls == 2
    assert restored.note.numpy().tolist() == [b"kept", b"", b"as it is"]
    check(fusel.load(restored.signatures["serving_default"]), (3, 0, 1))
    with pytest.raises(fusel.InvalidError, match="choose one of 'count', 'serving_default'"):
        model.run(signature="sum")


def test_a_pickle_has_the_variables_as_they_are_now(tmp_path):
    scale = Scale()
    model = fusel.load(scale.save(tmp_path / "scale"))
    function = fusel.load(scale.__call__.get_concrete_function())
    model.variables["weight"] = function.variables["weight"] = [3, 0, 1]
    model.run(signature="count")
    shutil.rmtree(tmp_path / "scale")
    for _ in range(2):
        model, count, function = pickle.loads(pickle.dumps((model, model.signatures["count"], function)))
    check(model, (3, 0, 1))
    check(function, (3, 0, 1))
    assert list(function.outputs) == ["total", "Rows"]
    assert count.run()["calls"] == model.variables["calls"] == 2


def test_shards_that_split_a_tensor(tmp_path):
    scale = Scale()
    scale.table = tf.Variable(np.arange(6000, dtype=np.float32).reshape(20, 300), name="table")
    policy = tf.train.experimental.MaxShardSizePolicy(5000)
    model = fusel.load(scale.save(tmp_path, experimental_sharding_callback=policy))
    assert len(list(tmp_path.glob("variables/*.data-*"))) > 3
    assert_array_equal(model.variables["table"], scale.table)
    model.save(tmp_path)
    assert len(list(tmp_path.glob("variables/*"))) == 2
    assert_array_equal(tf.saved_model.load(str(tmp_path)).table, scale.table)


def test_a_damaged_checkpoint_is_refused(tmp_path):
    [shard] = Scale().save(tmp_path).glob("variables/*.data-*")
    shard.write_bytes(shard.read_bytes().replace(np.float32(2).tobytes(), np.float32(4).tobytes()))
    with pytest.raises(fusel.InvalidError, match=r"data-0.*'weight/.*does not match its checksum"):
        fusel.load(tmp_path)


@pytest.mark.parametrize("resource", [False, True])
def test_version_1_with_partitions_and_an_initialiser(tmp_path, resource):
    folder, values = str(tmp_path / "m"), np.arange(600, dtype=np.float32).reshape(200, 3)
    with tf.Graph().as_default(), v1.Session() as session:
        raw = v1.placeholder(tf.float32, [None, 3])
        parts = v1.fixed_size_partitioner(2)
        table = v1.get_variable(
            "table",
            values.shape,
            initializer=tf.random_normal_initializer(),
            partitioner=parts,
            use_resource=resource,
        )
        local = v1.Variable(2.0, collections=[v1.GraphKeys.LOCAL_VARIABLES], use_resource=resource)
        y = tf.matmul(tf.abs(raw, name="price") * local, table, transpose_b=True)
        session.run([part.assign(half) for part, half in zip(table, np.split(values, 2), strict=True)])
        v1.saved_model.simple_save(session, folder, {"price": raw}, {"y": y}, local.initializer)
    model = fusel.load(folder)
    assert_allclose(model.run({"price": X})["y"], 2 * abs(X) @ values.T, rtol=1e-6)
    model.variables["table/part_1"] = values[100:] = np.zeros((100, 3))
    model.save(folder)
    assert_array_equal(tf.train.load_variable(f"{folder}/variables/variables", "table"), values)


@pytest.mark.parametrize("keras", [tf_keras, tf.keras])
def test_keras(tmp_path, keras):
    x = keras.Input((3,), name="Features")
    y = keras.layers.BatchNormalization()(keras.layers.Dense(20, "tanh", name="hidden")(x))
    network = keras.Model(x, y)
    network.export(str(tmp_path))
    model = fusel.load(tmp_path)
    assert_array_equal(model.variables["hidden/kernel"], network.weights[0].numpy())
    [result] = model.run({"Features": X}).values()
    assert_allclose(result, network(X), rtol=1e-5, atol=1e-6)


def test_graph_def():
    function = concrete(lambda x: tf.tanh(x), tf.TensorSpec(None, name="x"))
    [y] = fusel.load(function.graph.as_graph_def()).run({"x": X}).values()
    assert_allclose(y, np.tanh(X), rtol=1e-6)
