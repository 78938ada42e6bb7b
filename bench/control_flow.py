"""What a loop costs beside its kernels, and whether it takes time in proportion to its rounds."""

import numpy as np
import onnx.parser
import onnxruntime
from harness import THREADS, Cell, check, print_table, warm_seconds

import fusel

BODIES = {
    "one kernel": "new = Add(old, x) row = Identity(i)",
    "a branch on data": """sum = ReduceSum <keepdims = 0> (old) high = Greater(sum, zero) row = Identity(i)
        new = If(high) <then_branch = t () => (float[] a) { a = Sub(old, x) },
                        else_branch = e () => (float[] b) { b = Add(old, x) }>""",
    "stacking": "new = Add(old, x) row = Identity(new)",
    "a write to 4 MiB": """at = Unsqueeze(i, first) value = Cast <to = 1> (at) row = Identity(i)
        new = ScatterElements(old, at, value)""",
}
MODEL = """<ir_version: 10, opset_import: ["": 18]>
g (float[N] x, int64 n) => (float[] last, {stack}[] all)
    <bool yes = {{1}}, float zero = {{0}}, int64[1] first = {{0}}> {{
  last, all = Loop(n, yes, x) <body = b (int64 i, bool c, float[] old)
      => (bool d, float[] new, {stack}[] row) {{
    d = Identity(c) {body} }}>
}}"""


def measure(name: str, rounds: int) -> list[Cell]:
    text = MODEL.format(body=BODIES[name], stack="float" if name == "stacking" else "int64")
    source = onnx.parser.parse_model(text).SerializeToString()
    feeds = {"x": np.ones(2**20 if "MiB" in name else 8, np.float32), "n": np.array(rounds)}
    vm, native = (fusel.load(source, engine=engine) for engine in ("vm", "native"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(source, options)
    for model in (vm, native):
        check(name, list(model.run(feeds).values()), session.run(None, feeds))
    runs = [lambda: vm.run(feeds), lambda: native.run(feeds), lambda: session.run(None, feeds)]
    return [warm_seconds(run) / rounds * 1e6 for run in runs]


def main() -> None:
    onnxruntime.set_default_logger_severity(3)
    rows = {
        f"{name}, {rounds} rounds": measure(name, rounds)
        for name in BODIES
        for rounds in ([400] if "MiB" in name else [1000, 30_000])
    }
    print_table("µs a round", ["vm", "native", "ONNX Runtime"], rows)


if __name__ == "__main__":
    main()
