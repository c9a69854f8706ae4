"""What to write in place of something that JAX or NumPy has, for the end of an error's message."""

_EXPORT = "write the function in JAX, and run its export with load_exported"

GOARRAY = {
    **dict.fromkeys(("grad", "value_and_grad", "jvp", "vjp", "vmap", "pmap", "nn"), _EXPORT),
    **dict.fromkeys(("sharding", "lax", "experimental"), "those of its names that exist here are in goarray itself"),
    **dict.fromkeys(("set_mesh", "default_device"), "pass a NamedSharding or a device to device_put"),
    "export": "use load_exported",
    "fori_loop": "use scan or while_loop",
    "random": "use goarray.numpy.random.default_rng",
    "switch": "use cond",
    "tree": "use tree_util.tree_map or tree_util.tree_leaves",
    "with_sharding_constraint": "use device_put, which under jit is such a constraint",
}

_NUMPY = {
    **dict.fromkeys(("put", "putmask", "place", "copyto"), "use x[index] = values"),
    "seterr": "a device gives no floating-point warnings, so leave it out",
    **dict.fromkeys(("save", "load"), "it is in goarray itself"),
    **dict.fromkeys(
        ("loadtxt", "genfromtxt", "frombuffer", "fromiter"), "call NumPy's, and pass its result to asarray"
    ),
}


def for_numpy_name(name: str) -> str:
    if name in _NUMPY:
        return f"; {_NUMPY[name]}"
    return (
        ""
        if name.startswith("_")
        else "; if NumPy has it, NumPy's takes an Array outside jit, and computes on the host"
    )


def for_value(value: object) -> str:
    """For an argument that was refused. JAX's objects print just as goarray's do."""
    kind = type(value)
    if kind.__name__ in ("Mesh", "P", "PartitionSpec") and kind.__module__ == "goarray":
        return ". Write NamedSharding(mesh, spec)"
    if kind.__module__.partition(".")[0] in ("jax", "jaxlib"):
        return ". This one is JAX's; use goarray's own"
    if hasattr(kind, "__dataclass_fields__") and not kind.__module__.startswith("goarray"):
        return ". To pass the arrays in a dataclass, register it with goarray.tree_util.register_dataclass"
    return ""
