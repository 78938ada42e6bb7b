"""Branches, loops, counts and containers, against ONNX's reference evaluator and against TensorFlow."""

import signal
import threading

import numpy as np
import onnx
import pytest
import tensorflow as tf
from onnx.reference import ReferenceEvaluator

import fusel

ENGINES = ["vm", "native", "sim-ascend950", "sim-ascend-a2"]
X = np.random.default_rng(0).standard_normal((6, 4), np.float32)


def assert_same(got, want):
    if isinstance(want, list | tuple):
        assert len(got) == len(want)
        for one, other in zip(got, want, strict=True):
            assert_same(one, other)
    else:
        np.testing.assert_allclose(got, np.asarray(want), rtol=1e-5, atol=1e-6, strict=True)


# ONNX


def parsed(text):
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 18]>' + text)


def loaded(text, **options):
    return fusel.load(parsed(text).SerializeToString(), **options)


NESTED = """g (float[N,4] x, int64 n) => (float[] total, float[] rows) <bool yes = {1}, float zero = {0}> {
  total, rows = Loop(n, yes, x) <body = outer (int64 i, bool c, float[] old)
      => (bool d, float[] new, float[1] row) {
    d = Identity(c)
    new = Loop(i, yes, old) <body = inner (int64 j, bool e, float[] state) => (bool f, float[] next) {
      f = Identity(e)
      sum = ReduceSum <keepdims = 0> (state)
      positive = Greater(sum, zero)
      next = If(positive) <then_branch = a () => (float[] less) { less = Sub(state, x) t = Neg(x) },
                           else_branch = b () => (float[] grown) { up = Abs(state) grown = Tanh(up) }>
    }>
    top = ReduceMax <keepdims = 0> (new)
    axis = Constant <value_ints = [0]> ()
    row = Unsqueeze(top, axis)
  }>
}"""
GROWING = """g (float[N,4] x, int64 n) => (float[] all) <bool yes = {1}, int64 most = {40}> {
  all = Loop(n, yes, x) <body = b (int64 i, bool c, float[] old) => (bool more, float[] new) {
    twice = Add(x, x)
    new = Concat <axis = 0> (old, twice)
    size = Size(old)
    more = Less(size, most)
  }>
}"""
COUNTED = """g (float[N,4] x, int64 n) => (float[] y, int64[] r)
    <float zero = {0}, int64 first = {0}, int64 one = {1}> {
  e = Sin(x)
  positive = Greater(e, zero)
  at = NonZero(positive)
  pairs = Transpose(at)
  picked = GatherND(e, pairs)
  y = Exp(picked)
  ones = Cast <to = 7> (positive)
  count = ReduceSum <keepdims = 0> (ones)
  end = Add(count, n)
  r = Range(first, end, one)
}"""
APPENDING = """g (float[N,4] x, int64 n) => (float[] y) <bool yes = {1}, int64 two = {2}, int64 none = {0}> {
  start = SequenceConstruct(x)
  list = Loop(n, yes, start) <body = b (int64 i, bool c, seq(float[]) old) => (bool d, seq(float[]) new) {
    d = Identity(c)
    rest = Mod(i, two)
    even = Equal(rest, none)
    new = If(even) <then_branch = a ()
        => (seq(float[]) s) { f = CastLike(i, x) v = Mul(x, f) s = SequenceInsert(old, v) },
                    else_branch = b () => (seq(float[]) t) { t = Identity(old) }>
  }>
  first = ConcatFromSequence <axis = 1> (list)
  again = ConcatFromSequence <axis = 1> (start)
  y = Concat <axis = 1> (first, again)
}"""


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "text", [NESTED, GROWING, COUNTED, APPENDING], ids=["nested", "growing", "counted", "appending"]
)
def test_onnx_matches_the_reference(text, engine):
    model, reference = loaded(text, engine=engine), ReferenceEvaluator(parsed(text))
    for x, n in [(X, 5), (-X[:2], 3), (X, 5)][: 1 if engine == "native" else 3]:
        feeds = {"x": x, "n": np.array(n)}
        got, want = list(model.run(feeds).values()), reference.run(None, feeds)
        assert_same([g.reshape(w.shape) for g, w in zip(got, want, strict=True)], want)


def test_scan_goes_along_any_axis_in_any_direction():
    model = loaded("""g (float[6] start, float[6,4] x) => (float[] last, float[] sums) {
      last, sums = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [-1], scan_input_directions = [1],
          scan_output_axes = [1], scan_output_directions = [1],
          body = b (float[6] old, float[6] column)
              => (float[6] new, float[6] out) { new = Add(old, column) out = Neg(new) }>
    }""")
    got = model.run({"start": np.zeros(6, np.float32), "x": X})
    assert_same(list(got.values()), [X.sum(1), -np.cumsum(X[:, ::-1], 1)[:, ::-1]])


def test_a_loop_of_no_rounds_gives_its_first_state_and_empty_stacks():
    assert_same(list(loaded(NESTED).run({"x": X, "n": 0}).values()), [X, np.zeros((0, 1), np.float32)])


@pytest.mark.parametrize(
    "condition", ["c = Identity(flag)", "s = ReduceSum <keepdims = 0> (x) c = CastLike(s, flag)"]
)
@pytest.mark.parametrize(
    ("failing", "error"),
    [
        ("b = Gather(x, far)", fusel.InvalidError),
        ("b = Add(x, three)", fusel.InvalidError),
        ("b = Unheard(x)", fusel.UnsupportedError),
    ],
)
def test_the_branch_not_taken_cannot_fail(condition, failing, error):
    model = loaded(f"""g (bool flag, float[N,4] x) => (float[] y)
        <int64 far = {{99}}, float[3] three = {{1, 2, 3}}> {{
      {condition}
      y = If(c) <then_branch = t () => (float[] a) {{ a = Neg(x) }}, else_branch = e ()
          => (float[] b) {{ {failing} }}>
    }}""")
    assert_same(model.run({"flag": True, "x": X})["y"], -X)
    with pytest.raises(error, match="'y/b'"):
        model.run({"flag": False, "x": 0 * X})
    assert_same(model.run({"flag": True, "x": X})["y"], -X)


ENDLESS = """g (float[N,4] x) => (float[] last, float[] all) <bool yes = {1}> {
  last, all = Loop("", yes, x) <body = b (int64 i, bool c, float[] old)
      => (bool d, float[] new, float[] row) {
    d = Identity(c) new = Neg(old) row = Identity(old)
  }>
}"""


def test_unique_compares_the_characters_of_strings():
    model = loaded("g (string[N] x) => (string[] y, int64[] at, int64[] group) { y, at, group = Unique(x) }")
    got = model.run({"x": np.array(["pear", "", "pea", "pear", "fig", ""])})
    assert list(got["y"]) == ["", "fig", "pea", "pear"]
    assert list(got["group"]) == [3, 0, 2, 3, 1, 0]


LARGE_STATE = """g (float[N] x, int64 n) => (float[] last, float[] first, float[] before)
    <bool yes = {1}, int64[1] axis = {0}, int64 two = {2}> {
  first = Neg(x)
  last, before = Loop(n, yes, first) <body = b (int64 i, bool c, float[] old)
      => (bool d, float[] new, float[] was) {
    d = Identity(c)
    at = Unsqueeze(i, axis)
    was = Gather(old, at)
    mark = Cast <to = 1> (at)
    late = Equal(i, two)
    new = If(late) <then_branch = t () => (float[] a) { a = Concat <axis = 0> (old, mark) },
                    else_branch = e () => (float[] b) { b = ScatterElements(old, at, mark) }>
  }>
}"""


def test_a_large_state_is_updated_in_place_where_nothing_else_sees_it():
    model, x = loaded(LARGE_STATE), np.ones(10_000, np.float32)
    want = np.concatenate([[0, 1, -1, 3, 4, 5], -x[6:], [2]], dtype=np.float32)
    for _ in range(2):
        assert_same(list(model.run({"x": x, "n": 6}).values()), [want, -x, -x[:6, None]])


def test_a_loop_appends_a_part_that_is_empty_at_first():
    model = loaded("""g (float[N] x, float[1] row, int64 n) => (float[] y) <bool yes = {1}> {
      y = Loop(n, yes, x) <body = b (int64 i, bool c, float[] old) => (bool d, float[] new) {
        eight = Constant <value = int64[1] {8}> ()
        length = Shape(old)  eighths = Div(length, eight)  pad = ConstantOfShape(eighths)
        new = Concat <axis = 0> (old, row, pad)  d = Identity(c) }>
    }""")
    want = [1]
    for _ in range(12):
        want += [7] + [0] * (len(want) // 8)
    assert_same(model.run({"x": [1], "row": [7], "n": 12})["y"], np.float32(want))


def test_an_endless_loop_is_stopped():
    with pytest.raises(MemoryError, match="limit of 1000000"):
        loaded(ENDLESS, memory_limit=1_000_000).run({"x": X})
    model = loaded(ENDLESS)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        model.run({"x": X}, fetch="last")


def test_sequences_and_optionals_are_lists_and_none():
    model = loaded("""g (optional(seq(float[N])) maybe, float[N] x)
        => (seq(float[N]) longer, optional(seq(float[N])) same) {
      has = OptionalHasElement(maybe)
      list = If(has) <then_branch = t () => (seq(float[N]) a) { a = OptionalGetElement(maybe) },
                      else_branch = e () => (seq(float[N]) b) { b = SequenceEmpty() }>
      longer = SequenceInsert(list, x)
      same = Identity(maybe)
    }""")
    assert model.inputs["maybe"] == ("sequence", (None,))
    got = model.run({"maybe": None, "x": X[0]})
    assert got["same"] is None
    assert_same(got["longer"], [X[0]])
    given = [X[:, 1], X[2, :0]]
    assert_same(list(model.run({"maybe": given, "x": X[0]}).values()), [[*given, X[0]], given])
    with pytest.raises(fusel.InvalidError, match="'maybe' is int64"):
        model.run({"maybe": [np.arange(3)], "x": X[0]})
    with pytest.raises(fusel.InvalidError, match="'x' is not optional"):
        model.run({"maybe": None, "x": None})


# TensorFlow


def recurring(x, n):
    """A list to read and one to write, an outer weight, and a branch in each round."""
    weight = tf.constant(X[:4])

    def step(state, row):
        mixed = tf.tanh(tf.linalg.matvec(weight, state) + row)
        return tf.cond(tf.reduce_sum(mixed) > 0, lambda: mixed * 0.5, lambda: mixed - x[0])

    return tf.scan(step, x, tf.zeros(4) + tf.cast(n, tf.float32))


def nested(x, n):
    def outer(i, total):
        inner = tf.while_loop(lambda j, _: j < i, lambda j, t: (j + 1, t * 0.5 + x[j]), (0, total))[1]
        return i + 1, tf.cond(tf.equal(i % 2, 0), lambda: inner, lambda: -inner)

    first = tf.cond(
        n > 2, lambda: tf.while_loop(lambda i, _: i < n, outer, (0, x[0]))[1], lambda: x[1] / x[2]
    )
    return tf.cond(n > 2, lambda: first + 1, lambda: tf.gather(first, [n, 0, 0, 0]))


def growing(x, n):
    rows = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[4])
    rows = tf.while_loop(lambda i, _: i < n, lambda i, r: (i + 1, r.write(i, x[i] * 2)), (0, rows))[1]
    return tf.concat([tf.reshape(rows.stack(), [-1]), [tf.cast(rows.size(), tf.float32)]], 0)


def counting(x, n):
    values, groups, counts = tf.unique_with_counts(tf.cast(tf.boolean_mask(x, x > 0) * 3, tf.int32))
    kept = tf.image.non_max_suppression(tf.abs(x), x[:, 0], n, 0.05)
    return tf.concat([values, groups, counts, kept, tf.range(tf.reduce_max(counts))], 0)


def choosing(x, n):
    return tf.switch_case(n, [lambda: x, lambda: x + 1, lambda: x * x, lambda: -x])


SPECS = [tf.TensorSpec([None, 4], tf.float32, "x"), tf.TensorSpec([], tf.int32, "n")]


def first_version(function):
    tf.compat.v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            tf.identity(function(*(tf.compat.v1.placeholder(s.dtype, s.shape, s.name) for s in SPECS)), "y")
    finally:
        tf.compat.v1.enable_control_flow_v2()
    assert not {"While", "StatelessWhile", "If", "StatelessIf"} & {
        node.type for node in graph.get_operations()
    }
    return graph


def second_version(function):
    return (
        tf.function(lambda x, n: tf.identity(function(x, n), "y"), autograph=False)
        .get_concrete_function(*SPECS)
        .graph
    )


@pytest.mark.parametrize("graph_of", [first_version, second_version])
@pytest.mark.parametrize("function", [recurring, nested, growing, counting, choosing])
def test_tensorflow_matches_eager_execution(function, graph_of):
    source = graph_of(function).as_graph_def().SerializeToString()
    for engine in ["vm", "sim-ascend950"]:
        model = fusel.load(source, engine=engine)
        for x, n in [(X, 5), (-X[:4], 2), (X, 0), (X, 3)]:
            want = function(tf.constant(x), tf.constant(n))
            assert_same(model.run({"x": x, "n": np.int32(n)}, fetch="y")["y"], want)


def test_a_version_1_loop_is_called_twice():
    graph = first_version(nested).as_graph_def()
    wrapped = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(graph, name=""), [])
    old = wrapped.prune(["x:0", "n:0"], "y:0")
    source = second_version(lambda x, n: old(x, n) + old(-x, n - 1)).as_graph_def().SerializeToString()
    want = nested(tf.constant(X), tf.constant(3)) + nested(tf.constant(-X), tf.constant(2))
    assert_same(fusel.load(source).run({"x": X, "n": np.int32(3)}, fetch="y")["y"], want)


def test_a_variable_is_measured_before_a_later_segment_reshapes_it():
    variable = tf.Variable([0.0, 0.0], shape=[None])

    @tf.function(input_signature=[tf.TensorSpec([None], name="x")])
    def replace(x):
        before = tf.raw_ops.VariableShape(input=variable.handle)
        with tf.control_dependencies([before]):
            distinct = tf.unique(variable.assign(x))[0]
        return tf.reduce_sum(distinct) + tf.cast(before, tf.float32)

    model = fusel.load(replace.get_concrete_function())
    for x, want in [([1, 2, 3, 3, 4], 12), ([10], 15)]:
        assert_same(list(model.run({"x": x}).values()), [np.float32([want])])


@pytest.mark.parametrize("in_loop", [False, True])
def test_a_write_that_tensorflow_would_prune_is_not_made(in_loop):
    def count(x, n):
        total = tf.compat.v1.Variable(0.0, use_resource=False, name="total")

        def step(i, y, _):
            return i + 1, y * 2, tf.compat.v1.assign_add(total, y[0, 0] * 0 + 1) + 0

        if in_loop:
            _, y, counted = tf.while_loop(lambda i, *_: i < n, step, (0, x, 0.0))
        else:
            _, y, counted = tf.cond(n > 0, lambda: step(n, x * 1, 0), lambda: (n, x, 0.0))
        tf.identity(counted, "counted")
        return y

    model, feeds = fusel.load(first_version(count).as_graph_def()), {"x": X, "n": np.int32(1)}
    model.variables["total"] = 0
    with pytest.raises(fusel.UnsupportedError, match=r"AssignAdd.* unused result"):
        model.run(feeds, fetch="y")
    assert_same(list(model.run(feeds, fetch=["y", "counted"]).values()), [X * 2, np.float32(1)])


def test_two_writes_from_one_flow_are_refused():
    def fork(x, n):
        array = tf.TensorArray(tf.float32, 2, element_shape=[4])
        first, second = array.write(0, x[0]), array.write(1, x[1])
        with tf.control_dependencies([first.flow]):
            return second.stack()

    with pytest.raises(fusel.UnsupportedError, match="another write continues"):
        fusel.load(first_version(fork).as_graph_def()).run({"x": X}, fetch="y")


def test_a_loop_appends_a_variable_that_was_empty():
    def extend(x, n):
        part = tf.compat.v1.Variable(np.zeros(0, "f"), shape=[None], name="part", use_resource=True)
        shapes = tf.TensorShape([]), tf.TensorShape([None])
        row = x[0]
        return tf.while_loop(
            lambda i, _: i < n, lambda i, y: (i + 1, tf.concat([y, row, part], 0)), (0, row), shapes
        )[1]

    with tf.Graph().as_default() as graph:
        tf.identity(extend(*(tf.compat.v1.placeholder(s.dtype, s.shape, s.name) for s in SPECS)), "y")
    model = fusel.load(graph.as_graph_def())
    for part in ([], [7]):
        model.variables["part"] = np.float32(part)
        want = np.float32([*X[0], *[*X[0], *part] * 8])
        assert_same(model.run({"x": X, "n": np.int32(8)}, fetch="y")["y"], want)


def test_a_seeded_condition_draws_anew_for_its_second_test():
    def rounds(seed):
        def toss(x, n):
            return tf.while_loop(lambda _: tf.random.uniform([], seed=seed) < 0.5, lambda i: (i + 1,), (n,))[
                0
            ]

        return int(fusel.load(second_version(toss).as_graph_def()).run({"n": np.int32(0)}, fetch="y")["y"])

    assert any(rounds(seed) == 1 for seed in range(1, 20))


def test_a_loop_over_wide_products_holds_one_at_a_time():
    weight = np.random.default_rng(0).standard_normal((4, 5000), np.float32)

    def best(x, n):
        return tf.map_fn(
            lambda rows: tf.argmax(rows @ weight, 1),
            tf.tile(x[None], [n, 1, 1]),
            fn_output_signature=tf.int64,
        )

    model = fusel.load(second_version(best).as_graph_def(), memory_limit=4 << 20)
    assert_same(
        model.run({"x": X, "n": np.int32(100)}, fetch="y")["y"], np.tile((X @ weight).argmax(1), (100, 1))
    )


def test_a_frame_that_is_wired_wrongly_is_refused():
    graph = first_version(nested).as_graph_def()
    back_edge = next(node for node in graph.node if node.name == "cond/while/while/NextIteration_1")
    causes = set()
    for node in graph.node:
        back_edge.input[0] = node.name
        try:
            fusel.load(graph.SerializeToString()).run({"x": X, "n": np.int32(3)}, fetch="y")
        except (fusel.InvalidError, fusel.UnsupportedError) as error:
            causes.add(str(error))
    assert any("is within another loop or branch" in cause for cause in causes)


def test_variables_are_read_and_written_in_order_within_loops_and_branches():
    ring, count = tf.Variable(tf.zeros([3, 4])), tf.Variable(0)

    def push(x, n):
        before = ring + 0
        for row in x:
            if tf.reduce_sum(row) > 0:
                ring[count % 3].assign(row + ring[0])
                count.assign_add(1)
        while count < n:
            count.assign_add(2)
        return before, ring * tf.cast(count, tf.float32)

    function = tf.function(push).get_concrete_function(*SPECS)
    model = fusel.load(function)
    for n in [0, 12, 3]:
        assert_same(
            list(model.run({"x": X, "n": np.int32(n)}).values()), function(tf.constant(X), tf.constant(n))
        )


def test_a_loops_gradient():
    def gradient(x, n):
        with tf.GradientTape() as tape:
            tape.watch(x)
            step = lambda i, y: (i + 1, tf.cond(i < 2, lambda: tf.sin(y) * y, lambda: y * y))  # noqa: E731
            y = tf.while_loop(lambda i, _: i < n, step, (0, x))[1]
        return tape.gradient(y, x)

    model = fusel.load(second_version(gradient).as_graph_def().SerializeToString())
    assert_same(
        model.run({"x": X, "n": np.int32(3)}, fetch="y")["y"], gradient(tf.constant(X), tf.constant(3))
    )
