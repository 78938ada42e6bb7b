"""A concrete `tf.function`, written down as a SavedModel in memory."""

import contextlib
import importlib
from collections.abc import Mapping
from typing import Any, NamedTuple

_TABLE_OPERATORS = ("LookupTableFindV2", "LookupTableInsertV2")


class SavedFunction(NamedTuple):
    """The graph, the keys of its signature in their order, and the values of its variables."""

    graph: bytes
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    variables: dict[str, Any]


def _node_name(tensor: Any) -> str:
    return str(tensor.name).removesuffix(":0")


def _named(keys: list[str], tensors: list[Any]) -> dict[str, Any]:
    """Falls back on the names of the nodes, unless each tensor has a key of its own."""
    if len(keys) != len(tensors) or len(set(keys)) != len(keys):
        keys = [_node_name(tensor) for tensor in tensors]
    return dict(zip(keys, tensors, strict=True))


def _inputs(function: Any) -> dict[str, Any]:
    tensors = function.inputs[: len(function.inputs) - len(function.captured_inputs)]
    # A node's name may have lost the letter case, or gained a suffix.
    return _named(list(getattr(function, "_arg_keywords", None) or ()), tensors)


def _outputs(tf: Any, function: Any) -> dict[str, Any]:
    results = function.structured_outputs
    if not isinstance(results, Mapping):
        return _named([], function.outputs)
    keys = {}
    for key, value in results.items():
        count = sum(part is not None for part in tf.nest.flatten(value, expand_composites=True))
        keys[key] = [str(key)] if count == 1 else [f"{key}/{i}" for i in range(count)]
    in_order = [name for names in keys.values() for name in names]
    named = _named(
        [name for key in tf.nest.flatten({k: k for k in keys}) for name in keys[key]], function.outputs
    )
    return {name: named[name] for name in in_order} if named.keys() == set(in_order) else named


def _free_name(name: str, taken: Any) -> str:
    candidate, number = name, 0
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


class _GraphWriter:
    """Gives a function's graph what the function has captured."""

    def __init__(self, tf: Any, function: Any, graph: Any) -> None:
        self._tf = tf
        self._graph = graph
        self._nodes = {node.name: node for node in graph.node}
        self._moved: dict[str, str] = {}  # nodes that gave up their names to variables
        self.values: dict[str, Any] = {}
        variables = {id(variable.handle): variable for variable in function.variables}
        placeholders = function.inputs[len(function.inputs) - len(function.captured_inputs) :]
        nodes = [self._nodes[_node_name(placeholder)] for placeholder in placeholders]
        handles: dict[int, str] = {}
        for key in dict.fromkeys(map(id, function.captured_inputs)):
            if key in variables:
                handles[key] = self._add_variable(variables[key])
        for node in graph.node if self._moved else ():
            node.input[:] = map(self.reference, node.input)
        for node, captured in zip(nodes, function.captured_inputs, strict=True):
            if id(captured) in handles:
                node.op = "Identity"
                node.input.append(handles[id(captured)])
                node.ClearField("attr")
            elif captured.dtype == tf.resource:
                self._copy_table(node, captured)
            else:
                self._make_constant(node, captured)

    def _make_constant(self, node: Any, tensor: Any) -> None:
        node.op = "Const"
        node.ClearField("attr")
        node.attr["value"].tensor.CopyFrom(self._tf.make_tensor_proto(tensor.numpy(), tensor.dtype))

    def _copy_table(self, node: Any, handle: Any) -> None:
        """A handle does not tell its table's types, so those that the graph looks up are tried."""
        bodies = [self._graph.node, *(function.node_def for function in self._graph.library.function)]
        lookups = (n for body in bodies for n in body if n.op in _TABLE_OPERATORS)
        for keys, values in {(n.attr["Tin"].type, n.attr["Tout"].type) for n in lookups}:
            with contextlib.suppress(self._tf.errors.OpError):
                contents = self._tf.raw_ops.LookupTableExportV2(
                    table_handle=handle, Tkeys=keys, Tvalues=values
                )
                break
        else:
            return
        if contents.keys.shape.rank != 1:  # the buckets of a dense table, with no way to tell the empty
            return
        node.op = "MutableHashTableOfTensorsV2"
        node.ClearField("attr")
        node.attr["key_dtype"].type, node.attr["value_dtype"].type = keys, values
        node.attr["value_shape"].shape.CopyFrom(contents.values.shape[1:].as_proto())
        parts = [self.add(f"{node.name}/contents", "Const", []) for _ in contents]
        for name, tensor in zip(parts, contents, strict=True):
            self._make_constant(self._nodes[name], tensor)
        self.add(f"{node.name}/fill", "LookupTableImportV2", [node.name, *parts])

    def _add_variable(self, variable: Any) -> str:
        name = _free_name(_node_name(variable), self.values)
        if name in self._nodes:
            moved = self._nodes[name]
            moved.name = self._moved[name] = _free_name(f"{name}/node", self._nodes)
            self._nodes[moved.name] = moved
        node = self._nodes[name] = self._graph.node.add(name=name, op="VarHandleOp")
        node.attr["dtype"].type = variable.dtype.as_datatype_enum
        node.attr["shape"].shape.CopyFrom(variable.shape.as_proto())
        self.values[name] = variable.numpy()
        return name

    def reference(self, name: str) -> str:
        """What a node's input, such as "^node" or "node:1", is called now."""
        node, colon, index = name.removeprefix("^").partition(":")
        return "^" * name.startswith("^") + self._moved.get(node, node) + colon + index

    def add(self, name: str, op: str, inputs: list[str]) -> str:
        name = _free_name(name, self._nodes)
        self._nodes[name] = self._graph.node.add(name=name, op=op, input=inputs)
        return name


def _declare(info: Any, name: str, tensor: Any) -> None:
    info.name = name
    info.dtype = tensor.dtype.as_datatype_enum
    info.tensor_shape.CopyFrom(tensor.shape.as_proto())


def save_function(function: Any) -> SavedFunction:
    """Variables are taken with the values that they have now."""
    tf = importlib.import_module("tensorflow")
    messages = importlib.import_module("tensorflow.core.protobuf.saved_model_pb2")
    saved = messages.SavedModel(saved_model_schema_version=1)
    meta = saved.meta_graphs.add(graph_def=function.graph.as_graph_def())
    meta.meta_info_def.tags.append("serve")
    writer = _GraphWriter(tf, function, meta.graph_def)
    signature = meta.signature_def["serving_default"]
    inputs, outputs = _inputs(function), _outputs(tf, function)
    for key, tensor in inputs.items():
        _declare(signature.inputs[key], writer.reference(tensor.name), tensor)
    # Whichever result is asked for, the function has all of its effects.
    effects = [writer.reference(f"^{op.name}") for op in function.graph.control_outputs]
    done = writer.add("effects", "NoOp", effects)
    for key, tensor in outputs.items():
        name = writer.reference(tensor.name)
        name = writer.add("result", "Identity", [name, f"^{done}"]) if effects else name
        _declare(signature.outputs[key], name, tensor)
    if not outputs:
        signature.outputs[done].name = done
    return SavedFunction(saved.SerializeToString(), tuple(inputs), tuple(outputs), writer.values)
