"""From a program to the Python that runs it, so that what is printed is what ran."""

import math
import re

from .literals import literal
from .operations import OPERATIONS
from .program import MESH_AXES

PREAMBLE = """\
import os

os.environ.update(GOARRAY_PLATFORM="cpu", GOARRAY_CPU_DEVICES="8")
os.environ.update(JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="8", JAX_ENABLE_X64="1")
import jax, jax.numpy as jnp, numpy as np
import goarray as ga, goarray.numpy as xp, goarray.stablehlo as hlo
from goarray._trace.tracing import Tracer, apply, apply_all, builder
from jax import lax
from numpy import inf, nan
"""


def _listed(items):
    return ", ".join(map(str, items))


def _sharding(spec):
    return "None" if spec is None else f"on({_listed(map(repr, spec))})"


def _function(name, parameters, body, in_jax):
    lines = []
    for step in body.steps:
        operation = OPERATIONS[step.op]
        functions = [f"{step.op}_{step.results[0]}_{i}" for i in range(len(step.bodies))]
        for function, inner in zip(functions, step.bodies, strict=True):
            lines += _function(function, inner.parameters, inner, in_jax)
        spelling = operation.jax if in_jax else operation.goarray
        text = (spelling if callable(spelling) else spelling.format)(*functions, *step.args, **step.params)
        text = re.sub(r"\bxp\.", "jnp.", text) if in_jax else text
        types = _listed(f"{v.dtype}{list(v.shape)}" for v in step.results)
        targets = _listed(step.results) + ("," if operation.is_tuple and len(step.results) == 1 else "")
        lines.append(f"{targets} = {text}" + (f"  # {types}" if step.args else ""))
        if step.spec is not None:
            constrain, v = "lax.with_sharding_constraint" if in_jax else "ga.device_put", step.results[0]
            lines.append(f"{v} = {constrain}({v}, {_sharding(step.spec)})")
    return [f"def {name}({_listed(parameters)}):", *("    " + line for line in [*lines, f"return {body.results}"])]


def _mesh(shape, in_jax):
    axes, count = tuple(MESH_AXES[: len(shape)]), math.prod(shape)
    if in_jax:
        mesh = f"jax.sharding.Mesh(np.reshape(jax.devices()[:{count}], {shape}), {axes})"
    else:
        mesh = f"ga.make_mesh({shape}, {axes}, devices=ga.devices()[:{count}])"
    module = "jax" if in_jax else "ga"
    return [f"mesh = {mesh}", f"on = lambda *spec: {module}.NamedSharding(mesh, {module}.P(*spec))"]


def source(program):
    """Statements that follow PREAMBLE, and leave the outputs in `results`."""
    in_jax, inputs = program.route != "jit", program.inputs
    lines = _mesh(program.mesh, in_jax) if program.mesh else []
    lines += _function("f", [x.var for x in inputs], program.main, in_jax)
    lines += [f"{x.var} = {literal(x.values)}" for x in inputs]
    options, names = ["f"], _listed(x.var for x in inputs)
    if program.mesh and in_jax and inputs:
        options.append(f"in_shardings=({_listed(_sharding(x.spec) for x in inputs)},)")
    specs = [program.out_specs.get(v) for v in program.main.results]
    if any(spec is not None for spec in specs):
        options.append(f"out_shardings=({_listed(map(_sharding, specs))},)")
    if donated := tuple(i for i, x in enumerate(inputs) if x.donated):
        options.append(f"donate_argnums={donated}")
    if program.route == "jit":
        placed = (f"ga.device_put({x.var}{', ' + _sharding(x.spec) if program.mesh else ''})" for x in inputs)
        lines.append(f"results = ga.jit({_listed(options)})({_listed(placed)})")
    elif program.route == "export":
        lines.append(f"model = ga.load_exported(jax.export.export(jax.jit({_listed(options)}))({names}).serialize())")
        placed = f"*map(ga.device_put, [{names}], model.input_shardings[0])"
        lines.append(f"results = model({placed if donated else names})")
    else:
        lines.append(f"results = jax.jit({_listed(options)})({names})")
    return "\n".join(lines) + "\n"


def script(program, wanted):
    """A file that needs nothing of this package, and fails as long as the program does."""
    return (
        f"{PREAMBLE}\n{source(program)}"
        f"wanted = [{_listed(map(literal, wanted))}]\n"
        "for got, want in zip(results, wanted):\n"
        '    dtype = "float32" if want.dtype == "bfloat16" else want.dtype\n'
        "    for shard in got.addressable_shards:\n"
        "        np.testing.assert_array_equal(np.asarray(shard.data).astype(dtype), want.astype(dtype)[shard.index])\n"
    )
