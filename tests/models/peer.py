"""Runs one ONNX node on fusel and on ONNX Runtime, and compares."""

import numpy as np
import onnxruntime
from onnx import helper

import fusel

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def one_node(op, inputs, opset=22, outputs=1, **attributes):
    """The model and its feeds. `op` may start with a domain, and an input or attribute may be None."""
    domain, _, name = op.rpartition(".")
    feeds = {f"x{i}": np.asarray(value) for i, value in enumerate(inputs) if value is not None}
    results = [f"y{i}" for i in range(outputs)]
    names = [f"x{i}" if f"x{i}" in feeds else "" for i in range(len(inputs))]
    graph = helper.make_graph(
        [helper.make_node(name, names, results, domain=domain, **attributes)],
        "one_node",
        [
            helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for key, value in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(key) for key in results],
    )
    versions = {"": opset, "com.microsoft": 1, "ai.onnx.ml": 5 if name == "TreeEnsemble" else 3}
    imports = [helper.make_opsetid(*version) for version in versions.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=10).SerializeToString(), feeds


def on_onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model, options).run(None, feeds)


def on_fusel(model, feeds):
    return list(fusel.load(model).run(feeds).values())


def assert_agrees(op, inputs, tolerance=1e-4, **options):
    case = one_node(op, inputs, **options)
    for got, wanted in zip(on_fusel(*case), on_onnxruntime(*case), strict=True):
        np.testing.assert_allclose(got, wanted, tolerance, tolerance, err_msg=str(options), strict=True)
