import json

import numpy as np
import onnx
import pytest

import fusel

TWO_KERNELS = """<ir_version: 10, opset_import: ["": 18]>
g (float[N,K] a, float[K,M] b, float[3] small) => (float[N,M] product, float[3] negated) {
    negated = Neg(small)
    product = MatMul(a, b)
}"""


def profile(**options):
    feeds = {"a": np.ones((96, 80), "f4"), "b": np.ones((80, 64), "f4"), "small": np.ones(3, "f4")}
    return fusel.load(onnx.parser.parse_model(TWO_KERNELS)).profile(feeds, **options)


def test_the_table_has_a_row_for_each_kernel_by_falling_share():
    rows = [line.split() for line in profile(runs=7).splitlines()[1:]]
    assert {(row[2], row[-1]) for row in rows} == {("7", "product"), ("7", "negated")}
    shares = [float(row[0].rstrip("%")) for row in rows]
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) == pytest.approx(100, abs=0.11)


def test_the_trace_has_every_kernel_of_every_run_and_counts_a_products_terms():
    events = json.loads(profile(runs=3, format="trace"))["traceEvents"]
    assert sorted(event["name"] for event in events) == ["negated"] * 3 + ["product"] * 3
    quickest = min((event for event in events if event["name"] == "product"), key=lambda event: event["dur"])
    operations = quickest["args"]["GFLOPS"] * quickest["dur"] * 1e3
    assert operations == pytest.approx(2 * 96 * 80 * 64, abs=10 * quickest["dur"] + 1e3)
