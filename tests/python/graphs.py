"""Small GraphDefs in text form, so that the package's tests need no framework."""


def node(name, op, *inputs, **attributes):
    fields = [f'name: "{name}" op: "{op}"', *(f'input: "{each}"' for each in inputs)]
    fields += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attributes.items()]
    return f"node {{ {' '.join(fields)} }}"


def typed(name, op, dtype, shape):
    dims = "unknown_rank: true" if shape is None else " ".join(f"dim {{ size: {n} }}" for n in shape)
    return node(name, op, dtype=f"type: DT_{dtype}", shape=f"shape {{ {dims} }}")


def placeholder(name, dtype="FLOAT", shape=None):
    return typed(name, "Placeholder", dtype, shape)


def graph(*nodes):
    return "\n".join([*nodes, "versions { producer: 1200 }"]).encode()


def squares(dtype="FLOAT", shape=None):
    """y = x * x + x"""
    return graph(
        placeholder("x", dtype, shape), node("square", "Mul", "x", "x"), node("y", "AddV2", "square", "x")
    )
