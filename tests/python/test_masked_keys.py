"""Attention passes over the keys that a mask hides, and no bit of its result shows it."""

import json

import numpy as np
import onnx
import pytest

import fusel

LOWEST = np.finfo(np.float32).min
SKIPS = "skips masked keys"
SCORES = """turned = Transpose <perm = [0, 1, 3, 2]> (k)  scores = MatMul(q, turned)
    scale = Constant <value = float {0.25}> ()  scaled = Mul(scores, scale)"""
WEIGHED = "weights = Softmax(masked)  y = MatMul(weights, v)"
ADDED = f"{SCORES}  masked = Add(scaled, mask)  {WEIGHED}"
BODIES = {
    "causal": "y = Attention <is_causal = 1> (q, k, v)",
    "capped and masked": "y = Attention <is_causal = 1, softcap = 5.0> (q, k, v, mask)",
    "added": ADDED,
    "selected": f"""{SCORES}  zero = Constant <value = float {{0}}> ()  shown = Equal(mask, zero)
        low = Constant <value = float {{-1e4}}> ()  masked = Where(shown, scaled, low)  {WEIGHED}""",
    "without NaN": f"""{SCORES}  masked = Add(mask, scaled)  weights = Softmax(masked)  bad = IsNaN(weights)
        zero = Constant <value = float {{0}}> ()  good = Where(bad, zero, weights)  y = MatMul(good, v)""",
    "halves": """q16 = Cast <to = 10> (q)  k16 = Cast <to = 10> (k)  v16 = Cast <to = 10> (v)
        mask16 = Cast <to = 10> (mask)  turned = Transpose <perm = [0, 1, 3, 2]> (k16)
        scores = MatMul(q16, turned)  masked = Add(scores, mask16)  weights = Softmax(masked)
        y16 = MatMul(weights, v16)  y = Cast <to = 1> (y16)""",
}


def load(body, **options):
    text = f"""<ir_version: 10, opset_import: ["": 23]>
        main (float[B,H,M,D] q, float[B,G,N,D] k, float[B,G,N,D] v, float[A,1,R,N] mask)
        => (float[B,H,M,D] y) {{ {body} }}"""
    return fusel.load(onnx.parser.parse_model(text).SerializeToString(), **options)


def causal_feeds(random, batch=2, heads=3, groups=3, queries=200, keys=333, low=-np.inf):
    q, k, v = (
        random.standard_normal((batch, *shape, 16), np.float32)
        for shape in [(heads, queries), (groups, keys), (groups, keys)]
    )
    mask = np.triu(np.full((1, 1, queries, keys), low, np.float32), 1)
    return {"q": q, "k": k, "v": v, "mask": mask}


def assert_unchanged_by_skipping(body, cases, skips=True, fetches=("y",), **options):
    model, whole = load(body, **options), load(body, disable_passes="skip-masked-keys", **options)
    for feeds in cases:
        assert (SKIPS in model.explain(feeds, fetches)) == skips
        assert SKIPS not in whole.explain(feeds, fetches)
        found, wanted = model.run(feeds, fetches), whole.run(feeds, fetches)
        for name in fetches:
            np.testing.assert_array_equal(found[name], wanted[name])


@pytest.mark.parametrize("engine", ["vm", "native"])
@pytest.mark.parametrize("name", BODIES)
def test_each_form_of_attention_skips(name, engine, random):
    assert_unchanged_by_skipping(BODIES[name], [causal_feeds(random)], engine=engine)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_any_heads_and_lengths_skip(precision, random):
    sizes = [(1, 1, 1, 900, 900), (1, 4, 2, 128, 256), (19, 2, 1, 130, 257), (17, 2, 1, 130, 257)]
    cases = [causal_feeds(random, *each) for each in sizes]
    assert_unchanged_by_skipping(BODIES["causal"], cases, precision=precision)


def test_any_mask_may_be_fed(random):
    cases = [causal_feeds(random, low=low) for low in (LOWEST, -1e9, -1e4, -100, 0, np.inf, np.nan)]
    padded = np.where(np.arange(333) < np.reshape([70, 0], (2, 1, 1, 1)), np.float32(0), LOWEST)
    cases.append({**causal_feeds(random), "mask": padded})
    for row in (-np.inf, LOWEST, np.r_[np.inf, np.full(332, -np.inf)], np.r_[np.full(332, -np.inf), 0]):
        cases.append(causal_feeds(random))
        cases[-1]["mask"][..., 5, :] = row
    assert_unchanged_by_skipping(ADDED, cases)


@pytest.mark.parametrize("name", ["added", "selected", "capped and masked"])
def test_what_a_mask_cannot_hide_still_counts(name, random):
    cases = []
    for tensor in "qkv":
        for number in (np.nan, np.inf, -3e38, 1e6):
            cases.append(causal_feeds(random, low=-1e4))
            cases[-1][tensor][1, 2, 3 if tensor == "q" else -1, :2] = number
    assert_unchanged_by_skipping(BODIES[name], cases)


@pytest.mark.parametrize("also", ["scores", "least"])
def test_what_else_reads_the_scores_sees_all_keys(also, random):
    body = ADDED + "  last = Constant <value = int64[1] {-1}> ()  least = ReduceMin(masked, last)"
    assert_unchanged_by_skipping(body, [causal_feeds(random, low=-1e4)], skips=False, fetches=("y", also))


def loose_softmax(name, scores):
    return f"""{name}_peak = ReduceMax({scores}, last)  {name}_less = Sub({scores}, {name}_peak)
        {name}_terms = Exp({name}_less)  {name}_sum = ReduceSum({name}_terms, last)
        {name} = Div({name}_terms, {name}_sum)"""


@pytest.mark.parametrize(
    "ending",
    [
        "y = Add(first, b_sum)",
        "y = Add(first, second)",
        "other = Slice(a_sum, last, before, rows, last)  y = Add(first, other)",
    ],
)
def test_a_reach_serves_only_its_own_rows_and_softmax(ending, random):
    body = f"""{SCORES}  last = Constant <value = int64[1] {{-1}}> ()
        before = Constant <value = int64[1] {{-1000}}> ()  rows = Constant <value = int64[1] {{2}}> ()
        upturned = Slice(mask, last, before, rows, last)  one = Add(scaled, mask)  two = Add(scaled, upturned)
        {loose_softmax("a", "one")}  {loose_softmax("b", "two")}
        first = MatMul(a, v)  second = MatMul(b, v)  {ending}"""
    feeds, fetches = causal_feeds(random), ("y", "second")
    found = load(body).run(feeds, fetches)
    wanted = load(body, disable_passes="skip-masked-keys").run(feeds, fetches)
    for name in fetches:
        np.testing.assert_array_equal(found[name], wanted[name])


def test_tiny_factors_under_a_huge_scale_still_count(random):
    feeds = causal_feeds(random, low=-1e4)
    feeds["q"] *= 1e-13
    feeds["k"] *= 1e-13
    assert_unchanged_by_skipping(ADDED.replace("0.25", "1e30"), [feeds])


@pytest.mark.parametrize(
    "masking",
    [
        "early = Where(past, scaled, low)  masked = Add(early, mask)",
        "kept = Equal(mask, zero)  shown = And(past, kept)  masked = Where(shown, scaled, low)",
    ],
)
def test_a_batch_of_padded_causal_masks_takes_linear_memory(masking):
    length = 16384
    body = f"""{SCORES}  zero = Constant <value = float {{0}}> ()  low = Constant <value = float {{-1e9}}> ()
        first = Constant <value = int64 {{0}}> ()  step = Constant <value = int64 {{1}}> ()
        end = Constant <value = int64 {{{length}}}> ()  axis = Constant <value = int64[1] {{1}}> ()
        keys = Range(first, end, step)  queries = Unsqueeze(keys, axis)  past = LessOrEqual(keys, queries)
        {masking}  {WEIGHED}"""
    shapes = dict.fromkeys("qkv", (2, 4, length, 16)) | {"mask": (2, 1, 1, length)}
    model = load(body)
    assert SKIPS in model.explain(shapes=shapes)
    assert json.loads(model.explain(shapes=shapes, format="json"))["workspace_bytes"] < 256 * length


def test_a_cache_grows_in_place_by_chunks_that_skip(random):
    text = """<ir_version: 10, opset_import: ["": 23]>
        main (float[1,4,M,64] x, float[1,4,P,64] k, float[1,4,P,64] v) => (y, more_k, more_v) {
            y, more_k, more_v = Attention <is_causal = 1> (x, x, x, , k, v) }"""
    model = fusel.load(onnx.parser.parse_model(text).SerializeToString())
    feeds = {name: random.standard_normal((1, 4, 2000, 64), np.float32) for name in "kv"}
    feeds["x"] = random.standard_normal((1, 4, 128, 64), np.float32)
    assert SKIPS in model.explain(feeds)
    places = []
    for _ in range(5):
        results = model.run(feeds)
        feeds |= {"k": results["more_k"], "v": results["more_v"]}
        places.append(feeds["k"].ctypes.data)
    assert len(set(places[2:])) == 1
