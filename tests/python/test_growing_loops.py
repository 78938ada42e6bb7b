"""What grows by Concat does so in place: a loop's state, and a cache beside loops or host operators."""

import numpy as np
import onnx.parser
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

import fusel

CONSTANTS = "<bool yes = {1}, int64 two = {2}, int64 zero = {0}, int64[1] one = {1}, int64[1] last = {-1}>"


def parsed(text, **weights):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 18]>' + text.replace("<>", CONSTANTS)
    )
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    return model


def plans_made(model, feeds):
    return model._call(tuple(feeds), tuple(model.outputs), ()).planning()[0]


def numbers(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.parametrize("engine", ["vm", "native", "sim-ascend950"])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_appending_needs_no_plan_for_each_length(engine, axis):
    text = f"""g (float[A,B,C] start, float[D,E,F] x, int64 n) => (float[] all, float[] end) <> {{
      all, end = Loop(n, yes, start, x) <body = b (int64 i, bool c, float[] old, float[] row)
          => (bool d, float[] new, float[] next) {{
        d = Identity(c) next = Add(row, x) new = Concat <axis = {axis}> (old, next, x) }}>
    }}"""
    model = fusel.load(parsed(text).SerializeToString(), engine=engine)
    x = np.round(8 * numbers(2, 3, 2))
    feeds = {"start": np.delete(x, slice(None), axis), "x": x, "n": np.array(1000)}
    wanted = np.concatenate([part for i in range(1000) for part in ((i + 2) * x, x)], axis)
    for _ in range(2):
        assert_array_equal(model.run(feeds)["all"], wanted)
    assert plans_made(model, feeds) < 30


# Each makes @ from # and $, which have two rows and any length.
MOVES = [
    "@ = Concat <axis = 1> (#, x)",
    "@ = Concat <axis = 1> (#, x)",
    "@n = Neg(x) @ = Concat <axis = 1> (#, @n, x)",
    "@s = ReduceMax($, one) @ = Concat <axis = 1> (#, @s)",
    "@ = Identity(#)",
    "@p = NonZero($) @f = Cast <to = 1> (@p) @s = ReduceMax(@f, one) @ = Concat <axis = 1> (#, @s)",
    "@l = SplitToSequence <axis = 1> (#) @ = ConcatFromSequence <axis = 1> (@l)",
    "@ = Loop(two, yes, #) <body = inner (int64 @i, bool @c, float[] @o) => (bool @d, float[] @n) {"
    "  @d = Identity(@c) @n = Concat <axis = 1> (@o, x) }>",
    "@m = Mod(i, two) @e = Equal(@m, zero) @ = If(@e) <then_branch = t () => (float[] @t) {"
    "  @t = Concat <axis = 1> (#, x) }, else_branch = e () => (float[] @f) { @f = Identity($) }>",
]


@pytest.mark.parametrize("seed", range(40))
def test_states_that_share_a_room_never_change_each_other(seed):
    random, names, moves = np.random.default_rng(seed), ["a", "b"], []
    for made in ("p", "q", "r", "s"):
        first, second = random.choice(names, 2)
        moves.append(random.choice(MOVES).replace("@", made + "_").replace("#", first).replace("$", second))
        names.append(made + "_")
    kept = random.choice(names[2:], 2)
    source = parsed(f"""g (float[2,L] past, float[2,1] x, int64 n) => (float[] u, float[] v, float[] w) <> {{
      u, v = Loop(n, yes, past, past) <body = body (int64 i, bool c, float[] a, float[] b)
          => (bool d, float[] y, float[] z) {{
        d = Identity(c) {" ".join(moves)} y = Identity({kept[0]}) z = Identity({kept[1]}) }}>
      w = Neg(u)
    }}""")
    model, reference = fusel.load(source.SerializeToString()), ReferenceEvaluator(source)
    past, held = numbers(2, 3), []
    for rounds in (9, 1, 2, 1, 4):
        feeds = {"past": past, "x": numbers(2, 1) + rounds, "n": np.array(rounds)}
        results = model.run(feeds)
        held += zip(results.values(), reference.run(None, feeds | {"past": past.copy()}), strict=True)
        past = results["u"]
    for got, wanted in held:
        assert_array_equal(got, wanted)


def layer(n):
    return f"""q{n} = MatMul(h{n}, w{n}) present{n} = Concat <axis = 1> (past{n}, q{n})
      k{n} = Transpose <perm = [0, 2, 1]> (present{n}) s{n} = MatMul(q{n}, k{n}) p{n} = Softmax(s{n})
      a{n} = MatMul(p{n}, present{n}) o{n} = MatMul(a{n}, w{n}) h{n + 1} = Tanh(o{n})"""


LAYERS = " ".join(map(layer, range(3)))
WEIGHTS = {f"w{n}": numbers(16, 16) / (n + 3) for n in range(3)}


def test_a_round_of_generation_plans_the_attention_of_one_layer():
    source = parsed(
        f"""g (float[2,L,16] empty, float[2,1,16] x, int64 n)
        => (float[] y, float[] c0, float[] c1, float[] c2) <> {{
      y, c0, c1, c2 = Loop(n, yes, x, empty, empty, empty)
          <body = b (int64 i, bool c, float[] h0, float[] past0, float[] past1, float[] past2)
          => (bool d, float[] h3, float[] present0, float[] present1, float[] present2) {{
        d = Identity(c) {LAYERS} }}>
    }}""",
        **WEIGHTS,
    )
    model = fusel.load(source.SerializeToString())
    feeds = {"empty": numbers(2, 0, 16), "x": numbers(2, 1, 16), "n": np.array(50)}
    first = model.run(feeds)
    for got, wanted in zip(first.values(), ReferenceEvaluator(source).run(None, feeds), strict=True):
        assert_allclose(got, wanted, rtol=1e-3, atol=1e-4)
    assert 50 < plans_made(model, feeds) < 70
    assert "runs divided into 7" in model.explain(feeds)
    for name, again in model.run(feeds).items():
        assert_array_equal(again, first[name])


@pytest.mark.parametrize(
    "ending",
    [
        "y = NonZero(h3)",
        "y = Loop(two, yes, h3) <body = b (int64 i, bool c, float[] o) => (bool d, float[] n) {"
        "  d = Identity(c) n = Neg(o) }>",
    ],
)
def test_a_cache_grows_in_place_beside_the_host(ending):
    source = parsed(
        f"""g (float[2,L,16] past0, float[2,L,16] past1, float[2,L,16] past2, float[2,1,16] h0)
        => (float[] y, float[] present0, float[] present1, float[] present2) <> {{ {LAYERS} {ending} }}""",
        **WEIGHTS,
    )
    source.graph.output[0].ClearField("type")
    model, reference = fusel.load(source.SerializeToString()), ReferenceEvaluator(source)
    feeds = {f"past{n}": numbers(2, 1, 16) for n in range(3)} | {"h0": numbers(2, 1, 16)}
    for token in range(12):
        results = model.run(feeds)
        for got, wanted in zip(results.values(), reference.run(None, feeds), strict=True):
            assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)
        for n in range(3):
            assert np.shares_memory(results[f"present{n}"], feeds[f"past{n}"]) == (token >= 2)
            feeds[f"past{n}"] = results[f"present{n}"]


def test_one_update_is_both_the_state_and_a_scan_output():
    text = """g (float[N] start, int64 n) => (float[] end, float[] all) <> {
      end, all = Loop(n, yes, start) <body = b (int64 i, bool c, float[] old)
          => (bool d, float[] new, float[] seen) {
        d = Identity(c)  at = Unsqueeze(i, last)  index = Unsqueeze(at, last)  value = Cast <to = 1> (at)
        new = ScatterND(old, index, value)  seen = ScatterND(old, index, value) }>
    }"""
    start = numbers(5000)
    end, seen = fusel.load(parsed(text).SerializeToString()).run({"start": start, "n": 5}).values()
    for i in range(5):
        start[i] = i
        assert_array_equal(seen[i], start)
    assert_array_equal(end, start)


@pytest.mark.parametrize("axes", [[1], [2], [0, 1], [1, 2], [0, 1, 2]])
@pytest.mark.parametrize("summed", ["present0", "past0", "turned"])
@pytest.mark.parametrize("layers", [layer(0), LAYERS], ids=["whole", "divided"])
def test_a_sum_of_a_grown_cache_has_the_bits_of_a_fresh_one(axes, summed, layers):
    pasts = [f"past{n}" for n in range(layers.count("Concat"))]
    source = parsed(
        f"""g ({", ".join(f"float[2,L,16] {past}" for past in pasts)}, float[2,1,16] h0)
        => (float[] total, {", ".join(f"float[] present{n}" for n in range(len(pasts)))}) <> {{
      {layers} turned = Tanh(k0) total = ReduceSum({summed}, axes) }}""",
        axes=np.array(axes),
        **WEIGHTS,
    )
    model = fusel.load(source.SerializeToString())
    feeds = {past: numbers(2, 1, 16) for past in pasts}
    for token in range(40):
        feeds["h0"] = numbers(2, 1, 16) + token
        results = model.run(feeds)
        for name, fresh in model.run({name: x.copy() for name, x in feeds.items()}).items():
            assert_array_equal(results[name], fresh)
        feeds |= {past: results[past.replace("past", "present")] for past in pasts}


@pytest.mark.parametrize(
    "product",
    [
        "w = Transpose(q) y = MatMul(present, w)",
        "w = Transpose(q) y = MatMul(past, w)",
        "w = Transpose(q) rows = Flatten <axis = 2> (present) y = MatMul(rows, w)",
        "k = Transpose <perm = [0, 2, 1]> (present) y = MatMul(q, k)",
        "k = Transpose <perm = [0, 2, 1]> (present) w = Unsqueeze(q, last) y = Conv(k, w)",
    ],
)
def test_a_product_of_a_grown_cache_has_the_bits_of_a_fresh_one(product):
    source = parsed(f"""g (float[B,L,256] past, float[B,1,256] new, float[8,256] q)
        => (float[] present, float[] y) <> {{ present = Concat <axis = 1> (past, new) {product} }}""")
    model, past = fusel.load(source.SerializeToString()), numbers(16, 1, 256)
    for token in range(10):
        feeds = {"past": past, "new": numbers(16, 1, 256) + token, "q": numbers(8, 256)}
        past, y = model.run(feeds).values()
        assert_array_equal(y, model.run(feeds | {"past": feeds["past"].copy()})["y"])
