"""What to write in place of something that JAX or NumPy has, for the end of an error's message."""

_EXPORT = "write the function in JAX, and run its export with load_exported"

GOARRAY = {
    **dict.fromkeys(("grad", "value_and_grad", "jvp", "vjp", "vmap", "pmap", "shard_map", "nn"), _EXPORT),
    **dict.fromkeys(("sharding", "lax", "experimental"), "those of its names that exist here are in goarray itself"),
    **dict.fromkeys(("set_mesh", "default_device"), "pass a NamedSharding or a device to device_put"),
    "export": "use load_exported",
    "fori_loop": "use scan or while_loop",
    "random": "draw with numpy.random and use device_put, or export the function from JAX",
    "switch": "use cond",
    "with_sharding_constraint": "use device_put, which under jit is such a constraint",
}

_RENAMED = {
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "absolute": "abs",
    "array": "asarray",
    "bool_": "bool",
    "concatenate": "concat",
    "cumprod": "cumulative_prod",
    "cumsum": "cumulative_sum",
    "dot": "matmul or tensordot",
    "invert": "bitwise_invert",
    "left_shift": "bitwise_left_shift",
    "mod": "remainder",
    "power": "pow",
    "right_shift": "bitwise_right_shift",
    "transpose": "permute_dims",
    "unique": "unique_values",
}


def for_numpy_name(name: str) -> str:
    if name in _RENAMED:
        return f"; the array API standard calls it {_RENAMED[name]}"
    return "" if name.startswith("_") else "; it has only the core of the array API standard"


def for_value(value: object) -> str:
    """For an argument that was refused. JAX's objects print just as goarray's do."""
    kind = type(value)
    if kind.__name__ in ("Mesh", "P", "PartitionSpec") and kind.__module__ == "goarray":
        return ". Write NamedSharding(mesh, spec)"
    if kind.__module__.partition(".")[0] in ("jax", "jaxlib"):
        return ". This one is JAX's; use goarray's own"
    return ""
