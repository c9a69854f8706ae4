"""Writes the fixtures in this folder. Run it under each JAX that has a folder here."""

import collections
from pathlib import Path

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
from jax._src import effects
from jax.interpreters import mlir

FOLDER = Path(__file__).parent / f"jax-{jax.__version__}"
State = collections.namedtuple("State", "count total")
VECTOR = jax.ShapeDtypeStruct((4,), np.float32)


class Ordered(effects.Effect):
    def __eq__(self, other):
        return type(other) is Ordered

    def __hash__(self):
        return 0


touch = jax.extend.core.Primitive("touch")


def lower_touch(context, x):
    context.set_tokens_out(context.tokens_in)
    return [x]


def step(state, layers, unused, *, key):
    total = state.total + jax.lax.top_k(layers["w"][0] * layers["w"][1], 4)[0]
    return State(state.count + 1, total), {
        "none": None,
        "keys": [jax.random.wrap_key_data(jax.random.key_data(key) + 1)],
    }


def portable(x):
    foreign = jax.jit(jax.ffi.ffi_call("only_on_a_gpu", VECTOR))
    return touch.bind(jax.lax.platform_dependent(x, cpu=lambda x: x + 1, cuda=foreign))


def write(name, exported):
    data = bytes(exported.serialize())
    assert Path(__file__).name.encode() not in data, f"{name} names a source file"
    (FOLDER / f"{name}.jaxexport").write_bytes(data)


def main():
    jax.config.update("jax_num_cpu_devices", 8)
    jax.config.update("jax_traceback_in_locations_limit", 0)
    jax.export.register_namedtuple_serialization(State, serialized_name="example.State")
    effects.ordered_effects.add_type(Ordered)
    effects.lowerable_effects.add_type(Ordered)
    touch.def_effectful_abstract_eval(lambda x: (x, {Ordered()}))
    mlir.register_lowering(touch, lower_touch)
    FOLDER.mkdir(exist_ok=True)
    export = jax.export.export

    state, layers = State(np.int32(0), VECTOR), {"w": [VECTOR, VECTOR]}
    write("nested", export(jax.jit(step, donate_argnums=0))(state, layers, VECTOR, key=jax.random.key(0)))

    mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 4)), ("x", "y"))
    rows, columns = (jax.sharding.NamedSharding(mesh, spec) for spec in (jax.P("y"), jax.P(None, "y")))
    x = jax.ShapeDtypeStruct((4, 4), np.float32)
    write(
        "sharded", export(jax.jit(jnp.add, in_shardings=(rows, columns), out_shardings=columns, donate_argnums=0))(x, x)
    )

    unchecked = [jax.export.DisabledSafetyCheck.custom_call("only_on_a_gpu")]
    write("portable", export(jax.jit(portable), platforms=("cuda", "cpu"), disabled_checks=unchecked)(VECTOR))

    shape = jax.export.symbolic_shape("batch, 2*n")
    write("symbolic", export(jax.jit(jnp.ravel))(jax.ShapeDtypeStruct(shape, np.float32)))


if __name__ == "__main__":
    main()
