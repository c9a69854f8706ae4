"""What pickles by the name of a module: jitted functions, public functions and methods, errors and enumerations.

`python named_objects.py FILE`, with 8 CPU devices, writes a file such as stored/named_v1.pkl. Write the next
after moving a module. Those files name this module and its two functions, so keep these names.
"""

import inspect
import pickle
import sys
from pathlib import Path

import numpy as np

import goarray as ga
import goarray.numpy as xp

X = np.array([3.0, 1.0, 2.0, 1.0], np.float32)

# An operation from each module of goarray.numpy that has one, with its arguments. Integers are static.
OPERATIONS = {
    "ones_like": (X,),
    "can_cast": None,
    "add": (X, X),
    "take": (X, np.array([2, 0])),
    "__array_namespace_info__": None,
    "matmul": (X, X),
    "less": (X, X[::-1]),
    "repeat": (X, 2),
    "pow": (X, X),
    "argmax": (X,),
    "unique_values": None,  # None is for one that cannot be traced
    "sort": (X,),
    "sum": (X,),
    "exp": (X,),
    "diff": (X,),
}


def affine(x, y, factor, *, offset):
    return factor * x + y + offset


@ga.jit
def increment(x):
    return x + 1


def jitted():
    halves = ga.NamedSharding(ga.make_mesh((2,), ("x",)), ga.P("x"))
    options = {"in_shardings": halves, "out_shardings": halves, "compiler_options": {"xla_cpu_enable_fast_math": False}}
    return {
        "affine": ga.jit(affine, static_argnums=2, static_argnames="offset", donate_argnums=0, **options),
        "increment": increment,
        "device_put": ga.jit(ga.device_put),
        "Array.sum": ga.jit(ga.Array.sum),
    } | {
        name: ga.jit(getattr(xp, name), static_argnums=[i for i, arg in enumerate(args or ()) if type(arg) is int])
        for name, args in OPERATIONS.items()
    }


def public_names():
    """Each public class, function and method that can be pickled, by its path."""
    found = {}
    for module in (ga, ga.computation, ga.distributed, ga.ffi, ga.numpy, ga.profiler, ga.shared, ga.stablehlo):
        for name in module.__all__:
            found[f"{module.__name__}.{name}"] = value = getattr(module, name)
            if inspect.isclass(value) and value.__module__.startswith("goarray"):
                methods = inspect.getmembers(value, inspect.isfunction)
                found |= {f"{module.__name__}.{name}.{key}": method for key, method in methods if key[0] != "_"}
    return {path: value for path, value in found.items() if callable(value) and _survives(value)}


def _survives(value):
    try:
        return pickle.loads(pickle.dumps(value)) is value
    except (pickle.PicklingError, AttributeError, TypeError):
        return False


def _raised(action, *args):
    try:
        action(*args)
    except Exception as error:
        return error.with_traceback(None)
    raise AssertionError(f"{action} raised nothing")


def values():
    """What a public call gives or raises, though its class has no public name."""
    missing = pickle.dumps(ga.devices()[0], 0).replace(b"Vcpu\n", b"Vnone\n")
    return {
        "XlaRuntimeError": ga.XlaRuntimeError("lost", 15),
        "out of memory": _raised(ga.error_array(MemoryError("full"), (), "f").block_until_ready),
        "a traced value": type(_raised(ga.jit(bool), X))("traced"),
        "a traced sharding": type(_raised(ga.jit(lambda x: x.sharding), X))("traced"),
        "a missing device": type(_raised(pickle.loads, missing))("missing"),
        "Layout.AUTO": ga.Layout.AUTO,
        "AxisType": ga.AxisType.Auto,
        "HostBufferSemantics": ga.HostBufferSemantics.ZERO_COPY,
        "config": type(ga.config)(),
        "drawing": ga.visualize_sharding((4,), ga.SingleDeviceSharding(ga.devices()[0])),
        "finfo": xp.finfo(xp.float32),
        "iinfo": xp.iinfo(xp.int8),
        "unique_counts": type(xp.unique_counts(X))(1, 2),
        "Attribute": ga.stablehlo.Attribute("1 : i32"),
        "shared.zeros": ga.shared.zeros,
    }


if __name__ == "__main__":
    import named_objects as this  # so that the pickles do not name __main__

    parts = {"jitted": this.jitted(), "public_names": this.public_names(), "values": this.values()}
    Path(sys.argv[1]).write_bytes(pickle.dumps({name: pickle.dumps(part, 4) for name, part in parts.items()}, 4))
