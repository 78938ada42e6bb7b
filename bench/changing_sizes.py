"""The share of the time that goes to planning when sizes keep changing, and whether memory stays flat.

The models have seeded weights, and are written with the arithmetic on shapes that exporters leave in.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from harness import in_fresh_process, memory_mebibytes, print_table
from numpy.typing import NDArray

import fusel

Feeds = dict[str, NDArray[Any]]
NextFeeds = Callable[[Feeds], Feeds]  # from the last results
HEAD = 64
random = np.random.default_rng(0)


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __call__(self, op: str, *operands: object, name: str = "", **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self.constant(x) for x in operands]
        name = name or f"n{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(op, names, [name], **attributes))
        return name

    def constant(self, value: object) -> str:
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.constants.append(onnx.numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def input(self, name: str, dtype: int, *shape: int | str) -> str:
        self.inputs.append(onnx.helper.make_tensor_value_info(name, dtype, shape))
        return name

    def length(self, x: str, axis: int) -> str:
        return self("Gather", self("Shape", x), axis)

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        return self("MatMul", x, weights(inputs, outputs))

    def heads(self, x: str, width: int, count: int) -> str:
        split = self("Reshape", self.linear(x, width, count * HEAD), [0, 0, count, HEAD])
        return self("Transpose", split, perm=[0, 2, 1, 3])

    def finish_layer(self, x: str, width: int, hidden: int, q: str, k: str, v: str, mask: str) -> str:
        scores = self("Mul", self("MatMul", q, self("Transpose", k, perm=[0, 1, 3, 2])), HEAD**-0.5)
        mixed = self("MatMul", self("Softmax", self("Add", scores, mask)), v)
        joined = self("Reshape", self("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, width])
        x = self("Add", x, self.linear(joined, width, width))
        wide = self("Gelu", self.linear(self.norm(x, width), width, hidden))
        return self.norm(self("Add", x, self.linear(wide, hidden, width)), width)

    def norm(self, x: str, width: int) -> str:
        return self("LayerNormalization", x, np.ones(width, np.float32))

    def serialise(self, outputs: list[str]) -> bytes:
        results = [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs]
        graph = onnx.helper.make_graph(self.nodes, "g", self.inputs, results, self.constants)
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 20)], ir_version=10)
        return bytes(model.SerializeToString())


def weights(rows: int, columns: int) -> NDArray[np.float32]:
    return np.asarray((random.random((rows, columns), np.float32) - 0.5) / rows**0.5, np.float32)


def decoder(layers: int, heads: int, groups: int, hidden: int) -> tuple[bytes, NextFeeds]:
    g, width = Graph(), heads * HEAD
    x = g("Gather", weights(1000, width), g.input("ids", onnx.TensorProto.INT64, 1, "new"))
    pasts = [g.input(f"past{i}", onnx.TensorProto.FLOAT, 1, groups, "old", HEAD) for i in range(2 * layers)]
    old = g.length(pasts[0], 2)
    total = g("Add", old, g.length("ids", 1))
    here = g("Unsqueeze", g("Range", old, total, 1), [1])
    mask = g("Where", g("Greater", g("Range", 0, total, 1), here), -1e9, 0.0)
    for layer in range(layers):
        cached = []
        for i in (2 * layer, 2 * layer + 1):
            present = g("Concat", pasts[i], g.heads(x, width, groups), axis=2, name=f"present{i}")
            repeated = g("Expand", g("Unsqueeze", present, [2]), [1, 1, heads // groups, 1, 1])
            cached.append(g("Reshape", repeated, [1, heads, -1, HEAD]))
        x = g.finish_layer(x, width, hidden, g.heads(x, width, heads), cached[0], cached[1], mask)
    empty = np.zeros((1, groups, 0, HEAD), np.float32)

    def feeds(results: Feeds) -> Feeds:
        caches = {past: results.get(past.replace("past", "present"), empty) for past in pasts}
        return {"ids": random.integers(1000, size=(1, 1))} | caches

    return g.serialise([x, *(f"present{i}" for i in range(2 * layers))]), feeds


def encoder(layers: int, heads: int, most_rows: int, longest: int) -> tuple[bytes, NextFeeds]:
    g, width = Graph(), heads * HEAD
    ids = g.input("ids", onnx.TensorProto.INT64, "rows", "length")
    places = g("Gather", weights(longest, width), g("Range", 0, g.length(ids, 1), 1))
    x = g("Add", g("Gather", weights(1000, width), ids), places)
    mask = g("Where", g("Equal", g("Unsqueeze", ids, [1, 2]), 0), -1e9, 0.0)
    for _ in range(layers):
        q, k, v = (g.heads(x, width, heads) for _ in range(3))
        x = g.finish_layer(x, width, 4 * width, q, k, v, mask)

    def feeds(_: Feeds) -> Feeds:
        return {"ids": random.integers(1000, size=random.integers(1, [most_rows + 1, longest + 1]))}

    return g.serialise([g("ReduceMean", x, [1])]), feeds


def tower(g: Graph, x: str, width: int) -> bytes:
    return g.serialise([g.linear(g("Relu", g.linear(g("Relu", g.linear(x, width, 256)), 256, 128)), 128, 1)])


def ranker(most_rows: int) -> tuple[bytes, NextFeeds]:
    g, rows = Graph(), weights(most_rows, 400)
    source = tower(g, g.input("x", onnx.TensorProto.FLOAT, "rows", 400), 400)
    return source, lambda _: {"x": rows[: random.integers(1, most_rows + 1)]}


def features(count: int, longest: int) -> tuple[bytes, NextFeeds]:
    g, ids = Graph(), random.integers(1000, size=(longest + 1) * 32)
    names = [g.input(f"ids{i}", onnx.TensorProto.INT64, 32, f"length{i}") for i in range(count)]
    pooled = [g("ReduceSum", g("Gather", weights(1000, 16), name), [1], keepdims=0) for name in names]

    def feeds(_: Feeds) -> Feeds:
        lengths = random.integers(1, longest + 1, count)
        return {name: ids[: 32 * length].reshape(32, -1) for name, length in zip(names, lengths, strict=True)}

    return tower(g, g("Concat", *pooled, axis=1), 16 * count), feeds


CASES: dict[str, tuple[int, Callable[[], tuple[bytes, NextFeeds]]]] = {
    "decoder, 106M weights": (2000, lambda: decoder(layers=30, heads=9, groups=3, hidden=2304)),
    "decoder, 9M weights": (2000, lambda: decoder(layers=6, heads=6, groups=2, hidden=1536)),
    "encoder, 11M, to 8 x 128": (10_000, lambda: encoder(layers=6, heads=6, most_rows=8, longest=128)),
    "encoder, 0.4M, to 8 x 32": (10_000, lambda: encoder(layers=2, heads=2, most_rows=8, longest=32)),
    "ranker, to 512 rows": (10_000, lambda: ranker(most_rows=512)),
    "50 features, each to 40": (10_000, lambda: features(count=50, longest=40)),
}


def measure(name: str, engine: str, most_runs: int) -> list[float | str | None]:
    """Leaves out the first run, which packs the weights. Memory is compared from the middle to the end."""
    runs, build = CASES[name]
    runs = min(runs, most_runs)
    source, next_feeds = build()
    model, feeds = fusel.load(source, engine=engine), next_feeds({})
    results = model.run(feeds)
    call = model._call(tuple(feeds), tuple(results), ())
    (first_plans, first_seconds), seconds, memory = call.planning(), 0.0, []
    for run in range(1, runs + 1):
        feeds = next_feeds(results)
        start = time.perf_counter()
        results = model.run(feeds)
        seconds += time.perf_counter() - start
        if run in (runs // 2, runs):
            memory.append(memory_mebibytes("VmRSS") - sum(x.nbytes for x in results.values()) / 2**20)
    plans, planning = call.planning()
    share = 100 * (planning - first_seconds) / seconds
    return [str(runs), str(plans - first_plans), seconds / runs * 1e3, share, memory[1] - memory[0]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a part of the cases' names")
    parser.add_argument("--engines", default="vm,native")
    parser.add_argument("--most-runs", type=int, default=10_000)
    args = parser.parse_args()
    for engine in args.engines.split(","):
        names = [name for name in CASES if args.only in name]
        rows = {name: in_fresh_process(measure, name, engine, args.most_runs) for name in names}
        print_table(engine, ["runs", "plans", "ms a run", "% planning", "MiB gained"], rows)


if __name__ == "__main__":
    main()
