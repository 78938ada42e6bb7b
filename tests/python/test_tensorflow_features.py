"""Strings, tables, sparse and ragged tensors, optimisers and random numbers, held to TensorFlow."""

import copy
import functools
import re
import shutil

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from numpy.testing import assert_allclose, assert_array_equal

import fusel

raw = tf.raw_ops
TABLE = np.random.default_rng(0).standard_normal((12, 5), np.float32)
IDS = np.int64([[3, 0, 7, 3], [0, 0, 0, 0], [11, -1, 0, 2], [0, 0, 0, 0]])
WORDS = np.array([[b"to be", b"", b" or  not, to BE! "], ["Straße ΟΔΟΣ".encode(), b"a\0", b"7"]], object)
SEED = np.int32([-3, 17])


def load(function, *arrays, **options):
    specs = [tf.TensorSpec([None] * np.ndim(a), tf.constant(a).dtype) for a in arrays]
    flat = tf.function(
        lambda *inputs: tf.nest.flatten(function(*inputs), expand_composites=True), autograph=False
    )
    model = fusel.load(flat.get_concrete_function(*specs), **options)
    return model, dict(zip(model.inputs, arrays, strict=True))


def assert_same(got, wanted):
    for ours, tensor in zip(got, wanted, strict=True):
        theirs = np.array(tensor.numpy(), tensor.dtype.as_numpy_dtype)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if tensor.dtype.is_floating:
            assert_allclose(ours, theirs, rtol=2e-5, atol=1e-6)
        else:
            assert_array_equal(ours, theirs)


def check(function, *arrays, **options):
    model, feeds = load(function, *arrays, **options)
    wanted = tf.nest.flatten(function(*map(tf.constant, arrays)), expand_composites=True)
    assert_same(model.run(feeds).values(), wanted)


def refuses(message, function, *arrays):
    model, feeds = load(function, *arrays)
    with pytest.raises(fusel.InvalidError, match=message):
        model.run(feeds)


def test_hashes_of_every_length(random):
    def hashes(x):
        return [
            tf.strings.to_hash_bucket_fast(x, 2**62 + 1),
            tf.strings.to_hash_bucket_strong(x, 2**62 + 1, [5, -7]),
            tf.strings.to_hash_bucket(x, 2**62 + 1),
        ]

    check(hashes, np.array([random.bytes(size) for size in range(200)], object))


def test_fingerprints_of_rows():
    check(
        lambda words, x: [tf.fingerprint(y) for y in (words, words[0], words[:, :1], x, x[0])], WORDS, TABLE
    )


def test_base64(random):
    def recode(x):
        coded = [tf.io.encode_base64(x, pad) for pad in (False, True)]
        return [coded, [tf.io.decode_base64(y) for y in coded]]

    check(recode, np.array([random.bytes(size) for size in range(40)], object))
    for wrong in [b"a", b"ab+d", b"ab=", b"a===", b"ab\0d"]:
        refuses("is no base64", tf.io.decode_base64, np.array([wrong], object))


def test_crosses():
    def crosses(words, ids):
        a, b = tf.sparse.from_dense(words), tf.sparse.from_dense(ids)
        parts = {"indices": [a.indices, b.indices], "values": [a.values, b.values]}
        parts |= {"shapes": [a.dense_shape, b.dense_shape], "num_buckets": 1000, "salt": [1, 2]}
        ragged = tf.RaggedTensor.from_sparse(tf.sparse.from_dense(words[:, :1]))
        return [
            tf.sparse.cross([a, ids, b], separator="+"),
            tf.sparse.cross_hashed([a, b, words, ids]),
            raw.SparseCrossHashed(**parts, dense_inputs=[words, ids], strong_hash=False),
            raw.SparseCrossHashed(**parts, dense_inputs=[words], strong_hash=True),
            tf.ragged.cross([ids, ragged, b]),
            tf.ragged.cross_hashed([b, ragged, words], 77, 5),
        ]

    check(crosses, WORDS, IDS[1:3] * 2**33 + IDS[1:3])


def test_strings_one_by_one():
    def rewrite(x):
        s = tf.strings
        return [
            [s.lower(x), s.upper(x), s.lower(x, "utf-8"), s.upper(x, "utf-8"), s.strip(x)],
            [
                s.length(x),
                s.length(x, "UTF8_CHAR"),
                s.substr(x + "..", -2, 1),
                s.substr(x, 0, 5, "UTF8_CHAR"),
            ],
            [s.join([x, "-", x], "/"), s.reduce_join(x, [0, 1], separator="+"), s.reduce_join(x, -1, True)],
            [s.regex_replace(x, pattern, rewrite) for pattern, rewrite in PATTERNS],
            [s.regex_replace(x, x[1, 2], "8", False), s.regex_full_match(x, "(?i)t|to b.|.*E! ")],
        ]

    check(rewrite, WORDS)


PATTERNS = [
    (r"[!\"#$%&()\*\+,-\./:;\[\\\]]", ""),
    (r"(\w)\s+(\S)", r"\2\\\1"),
    ("o*", "-"),
    (r"[\s-_]|[\d-a][\S-!]", "+"),
    (r"\p{Greek}$", "?"),
]


def test_character_classes_are_those_of_re2():
    patterns = [
        r"\p{Hiragana}",
        r"[^\p{Arabic}\pL-]",
        r"\P{^Han}",
        r"\pC",
        r"[\P{C}]",
        r"[\pN-z]",
        r"(?i)\pL",
    ]
    texts = np.array(
        [text.encode() for text in ("らーめん。", "世界、「好」", "مَرحبا، ؟", "a-\u0378\tὰὠ7")], object
    )
    check(
        lambda x: [[tf.strings.regex_replace(x, it, "_") for it in patterns], tf.strings.upper(x, "utf-8")],
        texts,
    )
    check(
        lambda x: tf.strings.regex_full_match(x, "[0-9]*"),
        np.array([b"a\xff1", b"12\xa0", b"12", b""], object),
    )
    with pytest.raises(fusel.UnsupportedError, match="ignores case"):
        check(lambda x: tf.strings.regex_replace(x, r"(?si)\p{Lu}", "_"), texts)


def test_format_prints_as_tensorflow_does():
    def show(x, words):
        halves = [tf.cast(x[:3], tf.float16), tf.cast(x, tf.bfloat16)]
        values = [x, tf.cast(x, tf.float32), *halves, x[1], words, words[0]]
        return [tf.strings.format("{}", value, summarize=-1) for value in values]

    words = np.array([b"a\"\n\t\r\\'\x012\x7f\xff", "é".encode(), b""], object)
    check(show, np.array([0.1, 1 / 3, 1e-7, 123456789, 1e6, np.nan, -np.inf, -0.0]), words)


def test_strings_move_as_numbers_do():
    def move(x):
        return [
            [tf.transpose(x), x[::-1, 1:], tf.concat([x, x], 1), tf.tile(x, [2, 1]), tf.stack([x, x], 1)],
            [tf.gather(x, [2, 0], axis=1), tf.where(x == "", "none", x), tf.unique(tf.reshape(x, [-1]))],
            [tf.pad(x, [[1, 0], [0, 1]]), tf.split(x, 3, 1), tf.zeros_like(x), tf.shape(x), tf.constant("k")],
            tf.cond(tf.size(x) > 2, lambda: x[0], lambda: x[1]),
        ]

    check(move, WORDS)


def test_numbers_and_strings():
    def convert(x, ids):
        s = tf.strings
        return [
            [s.as_string(x), s.as_string(x, 2, scientific=True), s.as_string(x, shortest=True, width=12)],
            [s.as_string(ids), s.as_string(ids, width=4, fill="0"), s.as_string(ids > 0)],
            [s.to_number(s.as_string(x)), s.to_number(" " + s.as_string(ids), tf.int32)],
        ]

    check(convert, TABLE * 100, IDS)
    refuses("'3x' is no valid int32", lambda x: tf.strings.to_number(x, tf.int32), np.array([b"3x"]))


def test_splitting():
    def split(x):
        flat, s = tf.reshape(x, [-1]), tf.strings
        words = s.split(flat)
        return [
            [s.split(x), s.split(flat, " "), s.split(flat, "to", 1), s.split(flat, maxsplit=1)],
            [
                raw.StringSplit(input=flat, delimiter=d, skip_empty=e)
                for d in ("", " ,")
                for e in (False, True)
            ],
            [s.ngrams(words, [1, 3], "_"), s.ngrams(words, 2, pad_values=("<", ">"))],
            [s.ngrams(words, 3, preserve_short_sequences=True), s.unicode_split(flat, "UTF-8")],
            s.unicode_decode_with_offsets(flat + b"\xe2\x82", "UTF-8"),
        ]

    check(split, WORDS)


def example(**features):
    record = tf.train.Example()
    for key, values in features.items():
        kind = {bytes: "bytes_list", float: "float_list", int: "int64_list"}[type(values[0])]
        getattr(record.features.feature[key], kind).value.extend(values)
    return record.SerializeToString()


FEATURES = {
    "tags": tf.io.VarLenFeature(tf.string),
    "ids": tf.io.VarLenFeature(tf.int64),
    "size": tf.io.FixedLenFeature([2], tf.float32, [1.0, 2.0]),
    "city": tf.io.FixedLenFeature([], tf.string),
    "pairs": tf.io.FixedLenSequenceFeature([2], tf.int64, True, -1),
    "weights": tf.io.RaggedFeature(tf.float32),
}


def test_examples():
    records = [
        example(city=[b"x"], tags=[b"a", b""], size=[3.0, 4.0], other=[1]),
        example(city=[b"old"], ids=[1]) + example(city=[b"new"], ids=[-5, 2**40], weights=[0.5]),
        example(city=[b""], pairs=[1, 2, 3, 4], weights=[1.0, 2.0]),
    ]
    check(lambda x: tf.io.parse_example(x, FEATURES), np.array(records, object))
    check(lambda x: tf.io.parse_single_example(x, FEATURES), np.array(records[1], object))
    model, feeds = load(lambda x: tf.io.parse_example(x, FEATURES), np.array(records, object))
    for record, message in [
        (records[0][:-1], "example 1 is not a serialised tf.Example"),
        (example(ids=[1]), "feature 'city' of example 1 is missing"),
        (example(city=[1]), "'city' of example 1 is int64, and must be string"),
        (example(city=[b"x"], size=[1.0]), r"has 1 values, which do not make the shape \[2\]"),
    ]:
        with pytest.raises(fusel.InvalidError, match=message):
            model.run(dict.fromkeys(feeds, (records[0], record)))


def sequence_example(context, **lists):
    record = tf.train.SequenceExample.FromString(context)
    for key, steps in lists.items():
        features = (tf.train.Example.FromString(example(x=step)).features.feature["x"] for step in steps)
        record.feature_lists.feature_list[key].feature.extend(features)
    return record.SerializeToString()


def test_sequence_examples():
    context = {key: FEATURES[key] for key in ("tags", "size", "city", "weights")}
    lists = {
        "clicks": tf.io.FixedLenSequenceFeature([], tf.int64),
        "names": tf.io.FixedLenSequenceFeature([2], tf.string, allow_missing=True),
        "words": tf.io.VarLenFeature(tf.string),
        "times": tf.io.RaggedFeature(tf.float32),
    }
    parse = functools.partial(tf.io.parse_sequence_example, context_features=context, sequence_features=lists)
    records = [
        sequence_example(example(city=[b"x"]), clicks=[[1], [-2], [3]], words=[[b"a"], [b"b", b""]]),
        sequence_example(example(city=[b"y"], tags=[b"t"]), clicks=[], times=[[1.0, 2.0], [3.0]]),
        sequence_example(
            example(city=[b""], weights=[0.5]), clicks=[[4]], names=[[b"p", b"q"]], times=[[4.0]]
        ),
    ]
    check(parse, np.array(records, object))
    check(lambda x: tf.io.parse_single_sequence_example(x, context, lists), np.array(records[2], object))
    model, feeds = load(parse, np.array(records, object))
    for record, message in [
        (example(city=[b"x"]), "'clicks' of example 1 is missing"),
        (sequence_example(example(city=[b"x"]), clicks=[[1, 2]]), "do not make its shape"),
        (sequence_example(example(city=[b"x"]), clicks=[[1.0]]), "of another type"),
        (records[0] + b"\x12\x02\x0a\x09", "example 1 is not a serialised tf.SequenceExample"),
    ]:
        with pytest.raises(fusel.InvalidError, match=message):
            model.run(dict.fromkeys(feeds, (records[0], record)))


def test_lines_of_csv_and_raw_bytes():
    def decode(lines):
        return [
            tf.io.decode_csv(lines, [tf.constant([], tf.int64), ["none"], [0.5]], na_value="NA"),
            tf.io.decode_csv(lines, [[""]], select_cols=[1]),
            [tf.io.decode_raw(tf.strings.substr(lines, 0, 4), tf.int16, order) for order in (True, False)],
        ]

    check(decode, np.array([b'1,"a,""b""",2.5', b"-20,,", b"3, c ,NA", b'4,"",1e3'], object))
    model, feeds = load(lambda lines: decode(lines)[0], WORDS[0])
    for line, message in [
        (b"1,a", "has 2 of the 3 fields"),
        (b"1,a,2,", "field 3 of record 0 is one too many"),
        (b",a,2", "has no default"),
        (b"1.5,a,2", "not a valid number"),
        (b'1,"a,2', "stray quote"),
    ]:
        with pytest.raises(fusel.InvalidError, match=message):
            model.run(dict.fromkeys(feeds, (line,)))


@pytest.mark.parametrize("convert", [tf.identity, tf.as_string])
def test_sets(convert):
    def operate(ids):
        a, b = convert(ids), convert(ids[::-1, 1:] % 4)
        sparse_a, sparse_b = (tf.sparse.map_values(convert, tf.sparse.from_dense(x)) for x in (ids, ids % 3))
        return [
            [tf.sets.union(a, b), tf.sets.intersection(a, sparse_b), tf.sets.size(sparse_a)],
            [tf.sets.difference(sparse_a, sparse_b, first) for first in (True, False)],
            raw.ListDiff(x=a[0], y=b[1]),
        ]

    check(operate, IDS)


def test_sparse_splits_softmax_and_extremes():
    def operate(x):
        a, b = tf.sparse.from_dense(x * tf.cast(x > -0.3, x.dtype)), tf.sparse.from_dense(tf.nn.relu(-x))
        return [
            [
                tf.sparse.split(a, 2, 1),
                tf.sparse.softmax(a),
                tf.sparse.maximum(a, b),
                tf.sparse.minimum(a, b),
            ],
            tf.sparse.reduce_sum(a, 0, output_is_sparse=True),
            tf.sparse.reduce_max(b, 1, keepdims=True, output_is_sparse=True),
        ]

    check(operate, TABLE)


def test_functions_of_rankers():
    def compute(x, y):
        m, scores = tf.math, tf.concat([tf.round(TABLE[:3]), tf.reshape(x[:10], [2, 5])], 0)
        sums = functools.partial(m.cumulative_logsumexp, TABLE, 1)
        return [
            [f(x[:, None], y) for f in (m.atan2, m.xlogy, m.xlog1py, m.xdivy)],
            [m.in_top_k([0, 3, 9, 2, 1], scores, k) for k in (1, 3)],
            [sums(), sums(exclusive=True, reverse=True)],
        ]

    edges = np.float32([0, -0.0, 1, -1, 0.3, -7, 1e-30, 2, np.inf, -np.inf, np.nan])
    check(compute, edges, edges)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gamma_functions(dtype, random):
    edges = [0, 1, 2, -1, -2.5, 1e-30, 7.999, 8, 1e30, np.inf, np.nan]
    x = np.concatenate([edges, random.uniform(0, 30, 200), np.arange(-20.125, 0, 0.75)]).astype(dtype)
    model, feeds = load(lambda x: [tf.math.lgamma(x), tf.math.digamma(x)], x)
    for got, function in zip(model.run(feeds).values(), [tf.math.lgamma, tf.math.digamma], strict=True):
        assert_allclose(got, function(x.astype(np.float64)), rtol=50 * np.finfo(dtype).eps, atol=1e-13)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_histograms(dtype):
    x = (np.arange(-30, 130) / 10).astype(dtype)
    check(lambda x, ends: tf.histogram_fixed_width(x, ends, 90), x, np.array([1, 10], dtype))
    refuses("rising range", lambda x: tf.histogram_fixed_width(x, x[:2] * 0), x)


@pytest.mark.parametrize(("padding", "stride"), [("SAME", 2), ("VALID", 3)])
def test_gradients_of_windows(padding, stride, random):
    def gradients(x, weights):
        with tf.GradientTape() as tape:
            tape.watch([x, weights])
            y = tf.nn.conv2d(x, weights, stride, padding)
            loss = tf.reduce_sum(tf.nn.max_pool2d(y, 2, 1, "SAME") ** 2)
        return tape.gradient(loss, [x, weights])

    check(gradients, *(random.integers(-2, 3, shape).astype("f") for shape in [(2, 8, 7, 3), (3, 2, 3, 4)]))


def test_rows_of_ragged_tensors_are_mapped():
    def operate(ids):
        x = tf.ragged.boolean_mask(ids, ids > 0)
        nested = tf.RaggedTensor.from_row_lengths(tf.gather(TABLE, x), [3, 0, 1])
        return [
            tf.map_fn(
                lambda row: tf.unique(row).y, x, fn_output_signature=tf.RaggedTensorSpec([None], ids.dtype, 0)
            ),
            tf.map_fn(lambda part: part * 2, nested),
            tf.map_fn(tf.size, x, fn_output_signature=tf.int32),
        ]

    check(operate, IDS)


def test_gradients_of_a_list_that_is_read_twice():
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            rows = tf.TensorArray(x.dtype, 12, clear_after_read=False).unstack(x)
            loss = tf.reduce_sum(rows.read(1) * rows.read(4)) + tf.reduce_sum(rows.stack() ** 2)
        return tape.gradient(loss, x)

    check(gradient, TABLE)


def test_printing_is_left_out(capfd):
    def noisy(x):
        tf.print("x is", x)
        return tf.compat.v1.Print(x, [x]) + 1

    model, feeds = load(noisy, IDS)
    capfd.readouterr()
    assert_array_equal(*model.run(feeds).values(), IDS + 1)
    assert capfd.readouterr() == ("", "")


def test_sparse_tensors():
    def operate(ids):
        x = tf.sparse.from_dense(ids)
        floats = tf.cast(x, tf.float32)
        return [
            [tf.sparse.reshape(x, [2, -1, 2]), tf.sparse.fill_empty_rows(tf.sparse.transpose(x), 9)],
            [tf.sparse.to_dense(x, 5), tf.sparse.concat(1, [x, x]), tf.sparse.slice(x, [0, 1], [3, 9])],
            tf.sparse.sparse_dense_matmul(floats, TABLE[:4], adjoint_a=True),
            tf.sparse.sparse_dense_matmul(floats, TABLE[:, :4], adjoint_b=True),
            tf.math.bincount(tf.abs(ids), axis=-1, dtype=tf.int64),
            tf.sparse.to_dense(tf.sparse.retain(x, x.values > 2)),
        ]

    check(operate, IDS)
    refuses(
        "out of bounds",
        lambda i: raw.SparseToDense(
            sparse_indices=i, output_shape=tf.constant([4], tf.int64), sparse_values=1, default_value=0
        ),
        IDS[0, 1:3],
    )


def test_sparse_arithmetic_and_searches():
    def operate(ids):
        x, s = tf.sparse.from_dense(ids), tf.sparse
        return [
            [x * ids[0], s.add(x, s.transpose(x), threshold=4), s.add(x, ids), s.reduce_sum(x, 0, True)],
            [s.reduce_max(x * -tf.ones_like(ids), 1), s.bincount(tf.abs(ids), axis=-1, maxlength=9)],
            [tf.searchsorted(tf.sort(ids), ids, side) for side in ("left", "right")],
            tf.strings.format("{} in {} or {}", [ids[0, 0], ids, tf.as_string(ids[0])], summarize=1),
        ]

    check(operate, IDS)


def test_diagonals_rolls_and_reversed_sequences():
    def move(x, lengths):
        m = tf.linalg
        return [
            [
                m.diag_part(x),
                m.set_diag(x, x[0]),
                m.set_diag(x[:2], x[0, :2]),
                m.diag(x),
                m.tensor_diag(x),
                m.tensor_diag_part(tf.reshape(x[:9, :4], [2, 3, 2, 3])),
                tf.eye(tf.size(lengths), 6),
            ],
            [tf.roll(x, [-7, 2], [0, 1]), tf.reverse_sequence(x[:4], lengths, 1)],
        ]

    check(move, TABLE, np.int64([0, 5, 2, 3]))


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn"])
def test_embedding_bags(combiner):
    variable = tf.Variable(TABLE)

    def look_up(ids, table):
        x = tf.sparse.from_dense(ids)
        safe = functools.partial(tf.nn.safe_embedding_lookup_sparse, combiner=combiner)
        with tf.GradientTape() as tape:
            tape.watch(table)
            bags = safe(table, x, default_id=1)
        return [
            [bags, tf.convert_to_tensor(tape.gradient(bags, table)), safe(variable, x)],
            [safe(table, x, tf.cast(x, tf.float32)), safe([table[:6], table[6:]], x, max_norm=1.0)],
            safe(variable, tf.sparse.from_dense(tf.reshape(ids, [2, 2, 4]))),
            safe(variable, tf.ragged.boolean_mask(ids, ids > 0)),
        ]

    check(look_up, IDS, TABLE)


def test_a_lookup_is_one_pass_unless_its_inside_is_fed():
    table = tf.Variable(TABLE)
    model, feeds = load(lambda x: tf.nn.safe_embedding_lookup_sparse(table, tf.sparse.from_dense(x)), IDS)
    assert "Unique" not in model.explain(feeds)
    rows = "embedding_lookup/embedding_lookup_sparse/embedding_lookup"
    [bags] = model.run({**feeds, rows: np.ones((5, 5))}).values()
    assert_array_equal(bags[:, 0], [1, 0, 1, 0])


def test_an_id_outside_its_table_is_refused():
    refuses(
        "out of range", lambda x: tf.nn.safe_embedding_lookup_sparse(TABLE[:5], tf.sparse.from_dense(x)), IDS
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_segments(dtype):
    def reduce(x, ids):
        m = tf.math
        parts = tf.dynamic_partition(x, ids % 2, 2)
        places = tf.dynamic_partition(tf.range(tf.size(ids)), ids % 2, 2)
        return [
            [
                f(x, ids)
                for f in (m.segment_sum, m.segment_prod, m.segment_min, m.segment_max, m.segment_mean)
            ],
            [parts, tf.dynamic_stitch(places, parts), m.unsorted_segment_sum(x, tf.unique(ids).idx - 1, 3)],
            [m.unsorted_segment_max(x, ids - 1, 5), m.unsorted_segment_min(x, ids[::-1], 5)],
            tf.sparse.segment_sum(x, ids[::-1], ids, num_segments=7),
        ]

    check(reduce, (TABLE[:5] * 3).astype(dtype), np.int32([0, 0, 2, 2, 4]))


def test_ragged_tensors():
    def operate(ids):
        x = tf.ragged.boolean_mask(ids, ids > 0)
        rows = tf.gather(TABLE, x)
        nested = tf.RaggedTensor.from_value_rowids(rows, [0, 0, 0, 2])
        return [
            [x.to_tensor(-1), x.to_tensor(shape=[5, 2]), nested.to_tensor(TABLE[0]), nested.to_sparse()],
            [tf.gather(nested, [[2, 0], [1, 0]]), tf.ragged.range(x.row_lengths()), x[:, :2]],
            [tf.reduce_sum(rows, 1), tf.ragged.range(0.0, [1.0, -1.0], 0.3), tf.concat([x, x], 1)],
        ]

    check(operate, IDS)


def test_a_failed_assertion_gives_its_message():
    def guarded(x):
        tf.debugging.assert_less(x, tf.constant(10, tf.int64), "too large")
        return x + 1

    check(guarded, IDS[0])
    refuses(r"assertion failed: \[too large\].*\[11 -1 0\.\.\.\]", guarded, IDS[2])


def test_tables_of_a_function():
    names = tf.lookup.KeyValueTensorInitializer(tf.constant([3, 7], tf.int64), ["three", "seven"])
    table = tf.lookup.StaticHashTable(names, "?")
    check(lambda ids: [table[ids], table.size()], IDS)


@pytest.mark.parametrize("count", [1, 6, 257, 1000])
def test_buckets(count, random):
    bounds = np.sort(random.integers(-300, 300, count)).tolist()

    def buckets(x):  # the second follows a count, which takes it to the host
        return [raw.Bucketize(input=values, boundaries=bounds) for values in (x, x[x != 7])]

    check(buckets, np.float32([[*range(-301, 302), np.nan, np.inf, -np.inf]]))


@pytest.mark.parametrize("batch", [0, 2])
def test_gradients_of_a_convolution(batch, random):
    def gradients(x, gradient):
        weights, how = tf.ones([2, 2, 3, 5]), {"strides": [1, 2, 2, 1], "padding": "VALID"}
        return [
            raw.Conv2DBackpropInput(input_sizes=tf.shape(x), filter=weights, out_backprop=gradient, **how),
            raw.Conv2DBackpropFilter(input=x, filter_sizes=weights.shape, out_backprop=gradient, **how),
        ]

    check(gradients, *(np.float32(random.integers(0, 9, (batch, n, n, c))) for n, c in ((5, 3), (2, 5))))


def test_tables_from_assets_and_checkpoints(tmp_path):
    vocabulary = tmp_path / "words.txt"
    vocabulary.write_bytes(b"be\t0.5\r\nnot,\t2\r\nto\t-1")
    module = tf.Module()
    read = functools.partial(tf.lookup.TextFileInitializer, str(vocabulary), tf.string, 0)
    module.ids = tf.lookup.StaticVocabularyTable(read(tf.int64, -1, value_index_offset=2), 3)
    module.weights = tf.lookup.StaticHashTable(read(tf.float32, 1, vocab_size=2), 9.0)
    counts = tmp_path / "counts.txt"
    counts.write_bytes(b"be\t5\nto\t-1")
    for dtype in (tf.int32, tf.int64):
        column = tf.lookup.TextFileInitializer(str(counts), tf.string, 0, dtype, 1, value_index_offset=2)
        setattr(module, dtype.name, tf.lookup.StaticHashTable(column, 0))
    module.pairs = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, [0.0, 1.0])
    module.pairs.insert(["to", "or"], [[2.0, 3.0], [4.0, 5.0]])
    module.text = tf_keras.layers.TextVectorization(vocabulary=["be", "to be"], ngrams=2, output_mode="count")

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def serve(x):
        words = tf.strings.split(x).values
        tables = module.ids, module.weights, module.int32, module.int64, module.pairs
        return [*(table[words] for table in tables), module.text(x)]

    tf.saved_model.save(module, str(tmp_path / "saved"), serve)
    wanted = serve(WORDS[0])
    vocabulary.unlink()
    folder = (tmp_path / "saved").rename(tmp_path / "moved")
    fusel.load(folder).save(folder)
    model = fusel.load(folder)
    shutil.rmtree(folder)
    for each in (model, copy.deepcopy(model)):
        assert_same(each.run({"x": WORDS[0].astype("S")}).values(), wanted)


@pytest.mark.parametrize("convert", [tf.identity, tf.as_string])
def test_tables_change_and_are_saved(convert, tmp_path):
    module, tables = tf.Module(), tf.lookup.experimental
    empty, deleted = marks = convert(np.int64([-1, -2]))
    module.dense = tables.DenseHashTable(
        marks.dtype, tf.float32, [0.0, 0.5], empty.numpy(), deleted.numpy(), 4
    )
    module.names = tables.MutableHashTable(tf.int64, tf.string, "")
    module.titles = tf.Variable(WORDS[0])

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int64)], autograph=False)
    def serve(ids):
        keys = convert(ids)
        module.dense.insert(keys, module.dense[keys] + 1)
        module.names.insert(ids, module.names[ids] + tf.gather(module.titles, ids % 3))
        module.dense.remove(keys[:2])
        module.names.remove(ids[-1:])
        every = tf.range(60, dtype=tf.int64)
        lengths = tf.sort(tf.strings.length(module.names.export()[1]))
        return [module.dense[convert(every)], module.names[every], module.dense.size(), lengths]

    serve(IDS[0])
    tf.saved_model.save(module, str(tmp_path), serve)
    model = fusel.load(tmp_path)
    # With some other ids TensorFlow's dense table brings a removed key back.
    for ids in np.random.default_rng(2).integers(60, size=(12, 7)):
        assert_same(model.run({"ids": ids}).values(), serve(ids))
    with pytest.raises(fusel.InvalidError, match="empty_key"):
        model.run({"ids": [-1]})
    model.save(tmp_path)
    wanted = serve(IDS[0])
    assert_same(fusel.load(tmp_path).run({"ids": IDS[0]}).values(), wanted)
    restored = tf.saved_model.load(str(tmp_path))
    got = restored.signatures["serving_default"](ids=IDS[0])
    assert_same([np.asarray(got[name]) for name in sorted(got)], wanted)


def test_a_dense_table_that_holds_a_key_twice_gives_the_newer(tmp_path):
    module = tf.Module()
    module.table = tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, 0.0, -1, -2, 16)
    module.table.insert(np.int64([3, 19, 15, 31]), [1.0, 2.0, 3.0, 4.0])  # each pair has one first bucket
    module.table.remove(np.int64([3, 15]))
    module.table.insert(np.int64([19, 31]), [5.0, 6.0])
    serve = tf.function(module.table.lookup, input_signature=[tf.TensorSpec([None], tf.int64, "ids")])
    tf.saved_model.save(module, str(tmp_path), serve)
    (found,) = fusel.load(tmp_path).run({"ids": [3, 19, 15, 31]}).values()
    assert found.tolist() == serve([3, 19, 15, 31]).numpy().tolist() == [0, 5, 0, 6]


# The slots, and the other operands in their order. G is the gradient.
G = None
RULES = {
    "Momentum": (1, [0.1, G, 0.9], {"use_nesterov": True}),
    "KerasMomentum": (1, [0.1, G, 0.9], {"use_nesterov": True}),
    "Adagrad": (1, [0.1, G], {}),
    "AdagradV2": (1, [0.1, 0.01, G], {"update_slots": False}),
    "Adadelta": (2, [0.1, 0.9, 0.01, G], {}),
    "RMSProp": (2, [0.1, 0.9, 0.5, 0.01, G], {}),
    "CenteredRMSProp": (3, [0.1, 0.9, 0.5, 5.0, G], {}),
    "Ftrl": (2, [G, 0.1, 0.8, 0.2, -0.5], {}),
    "FtrlV2": (2, [G, 0.1, 0.8, 0.2, 0.3, -0.7], {"multiply_linear_by_lr": True}),
    "ProximalGradientDescent": (0, [0.1, 9.0, 0.2, G], {}),
    "ProximalAdagrad": (1, [0.1, 9.0, 0.2, G], {}),
    "AdaMax": (2, [0.8, 0.1, 0.9, 0.99, 0.01, G], {}),
    "AdamWithAmsgrad": (3, [0.8, 0.9, 0.1, 0.9, 0.99, 0.01, G], {}),
}


@pytest.mark.parametrize("rule", RULES)
def test_optimisers(rule, random):
    slots, operands, options = RULES[rule]
    variables = [tf.Variable(random.uniform(0.5, 1.5, TABLE.shape).astype("f")) for _ in range(slots + 1)]

    def apply(name, *gradient):
        rest = [x for operand in operands for x in (gradient if operand is G else [operand])]
        getattr(raw, name).__wrapped__(*(v.handle for v in variables), *rest, **options)

    def step(gradient, rows):
        apply(f"ResourceApply{rule}", gradient)
        if hasattr(raw, f"ResourceSparseApply{rule}"):
            apply(f"ResourceSparseApply{rule}", gradient[:4], rows)
        return [variable.read_value() for variable in variables]

    check(step, TABLE, IDS[0])


def test_stateless_random_numbers():
    generator = tf.random.Generator.from_seed(5)

    def draw(seed):
        r = tf.random
        return [
            [r.stateless_uniform([3, 7], seed, dtype=t) for t in (tf.float16, tf.float32, tf.float64)],
            [r.stateless_uniform([9], seed, -5, 100, t) for t in (tf.int32, tf.int64)],
            [r.stateless_truncated_normal([201], seed, dtype=t) for t in (tf.float32, tf.float64)],
            [r.stateless_normal([5], seed), r.split(seed), raw.StatelessRandomUniform(shape=[5], seed=seed)],
            [
                tf.nn.experimental.stateless_dropout(TABLE, 0.3, seed),
                generator.uniform([3]),
                generator.normal([2]),
            ],
        ]

    check(draw, SEED)


def test_candidates_are_drawn_by_their_chances():
    def draw(ids):
        classes = tf.reshape(ids, [-1, 1])
        return [
            tf.random.log_uniform_candidate_sampler(classes, 1, 20_000, False, 12),
            tf.random.uniform_candidate_sampler(classes, 1, 12, True, 12)[0],
            tf.random.shuffle(tf.range(50)),
        ]

    model, feeds = load(draw, IDS[0])
    drawn, true_counts, counts, distinct, shuffled = model.run(feeds).values()
    expected = 20_000 * np.log((np.arange(12) + 2) / (np.arange(12) + 1)) / np.log(13)
    assert_allclose(np.bincount(drawn), expected, rtol=0.3)
    assert_allclose([*true_counts[:, 0], *counts], expected[[*IDS[0], *drawn]], rtol=1e-5)
    assert (sorted(distinct), sorted(shuffled)) == (list(range(12)), list(range(50)))
    assert list(shuffled) != sorted(shuffled)
    check(lambda ids: tf.nn.compute_accidental_hits(tf.ensure_shape(ids, [4, 4]), ids[2], 4), IDS)


def test_dropout_draws_anew_in_each_run():
    model, feeds = load(lambda x: tf.nn.dropout(x, 0.25), np.ones(4000, np.float32))
    [first], [second] = (model.run(feeds).values() for _ in range(2))
    assert_allclose(np.unique(first), [0, 4 / 3])
    assert abs(np.mean(first == 0) - 0.25) < 0.05
    assert abs(np.mean((first == 0) & (second == 0)) - 0.25**2) < 0.03


@pytest.mark.filterwarnings("ignore")
def test_many_columns_take_few_kernels():
    fc = tf.feature_column
    number = functools.partial(fc.numeric_column, normalizer_fn=lambda x: tf.math.log1p(tf.abs(x)) / 2)
    columns = [number(f"n{i}") for i in range(64)]
    columns.append(fc.bucketized_column(fc.numeric_column("age"), [-0.5, 0, 0.5]))
    columns.append(fc.indicator_column(fc.categorical_column_with_identity("ids", 12)))
    features = tf_keras.layers.DenseFeatures(columns)

    def join(x, ids):
        inputs = {f"n{i}": x[:, i % 5, None] for i in range(64)}
        return tf.nn.relu(
            features({**inputs, "age": x[:, 0, None], "ids": tf.sparse.from_dense(tf.abs(ids))})
        )

    check(join, TABLE[:4], IDS)
    model, feeds = load(join, TABLE[:4], IDS)
    assert int(re.search(r"in (\d+) kernel", model.explain(feeds))[1]) < 10
