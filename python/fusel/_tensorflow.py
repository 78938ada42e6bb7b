"""TensorFlow's functions and SavedModels, frozen into a GraphDef by TensorFlow itself."""

import importlib
import os
from typing import Any

from fusel._errors import InvalidError, UnsupportedError

FrozenGraph = tuple[bytes, tuple[str, ...]]  # a GraphDef, and the names of its outputs


def _import(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UnsupportedError(f"freezing this model needs TensorFlow: {error}") from None


def is_saved_model(path: str | os.PathLike[str]) -> bool:
    files = ("saved_model.pb", "saved_model.pbtxt")
    return any(os.path.isfile(os.path.join(path, name)) for name in files)


def freeze_saved_model(folder: str | os.PathLike[str]) -> FrozenGraph:
    """Takes the default signature, or the only one."""
    tf = _import("tensorflow")
    try:
        saved = tf.saved_model.load(os.fspath(folder))
    except (OSError, ValueError, tf.errors.OpError) as error:
        raise InvalidError(f"{folder}: {error}") from error
    names = list(saved.signatures)
    if "serving_default" not in names and len(names) != 1:
        raise InvalidError(
            f"{folder}: no default among the signatures {names}: "
            "load it with tf.saved_model.load, and pass one concrete function"
        )
    return freeze(saved.signatures["serving_default" if "serving_default" in names else names[0]])


def freeze(function: Any) -> FrozenGraph:
    """Variables become constants. If the function returns a dict, its keys name the outputs."""
    freezing = _import("tensorflow.python.framework.convert_to_constants")
    frozen = freezing.convert_variables_to_constants_v2(function)
    graph = frozen.graph.as_graph_def()
    outputs = [tensor.name.removesuffix(":0") for tensor in frozen.outputs]
    results = function.structured_outputs
    if isinstance(results, dict) and len(results) == len(outputs):
        taken = {node.name for node in graph.node}
        for i, key in enumerate(sorted(results)):  # the order in which TensorFlow flattens a dict
            if isinstance(key, str) and key not in taken:
                alias = graph.node.add(name=key, op="Identity", input=[outputs[i]])
                alias.attr["T"].type = frozen.outputs[i].dtype.as_datatype_enum
                outputs[i] = key
    return graph.SerializeToString(), tuple(outputs)
