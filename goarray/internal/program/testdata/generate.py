"""Writes the fixtures in this folder. Run it under jax 0.10.2, 0.12.1 and 0.12.2.

Each version writes to a folder of its own. 0.12.1 also writes the modules in `MODULES`, which have
forms that JAX does not produce. 0.12.2 writes only `varied`.
"""

import io
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax._src.interpreters import mlir
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

FOLDER = Path(__file__).parent / f"jax-{jax.__version__}"
NEWER = jax.__version__ == "0.12.1"

ELEMENTS = (
    "i1 i8 i16 i32 i64 ui8 ui16 ui32 ui64 f16 f32 f64 bf16 complex<f32> complex<f64> "
    "f8E5M2 f8E4M3FN f8E4M3B11FNUZ f8E5M2FNUZ f8E4M3FNUZ i4 ui4 token i2 ui2 "
    "f8E4M3 f8E3M4 f8E8M0FNU f4E2M1FN"
)
VECTOR = "tensor<4xf32>"
LAYOUT = "[dense<0> : tensor<1xindex>]"


def taking(*types):
    parameters = ", ".join(f"%a{i}: {t}" for i, t in enumerate(types))
    return f"func.func @main({parameters}) {{ return }}"


def computing(operation, before=""):
    return f"""{before}
    func.func @main(%a: {VECTOR}) -> {VECTOR} {{
      %r = {operation} : ({VECTOR}) -> {VECTOR}
      return %r : {VECTOR}
    }}"""


def broadcasting(mesh, axis):
    groups = f"<mesh = {mesh}, axes = [#stablehlo.axis_ref<{axis}>]>"
    return computing(
        f'"stablehlo.collective_broadcast"(%a) {{replica_groups = #stablehlo.replica_group_mesh_axes{groups}}}'
    )


AXES = 'axes = [<name = "x", size = 2>, <name = "y", size = 4>]'
REVERSED = "device_ids = dense<[7, 6, 5, 4, 3, 2, 1, 0]> : tensor<8xi64>"
HELPER = f"func.func private @same(%a: {VECTOR}) -> {VECTOR} {{ return %a : {VECTOR} }}"

MODULES = {
    "types": taking(*("!stablehlo.token" if e == "token" else f"tensor<2x{e}>" for e in ELEMENTS.split())),
    "bounded": taking(VECTOR, "tensor<?xf32, #stablehlo.bounds<3>>"),
    "tuple": taking(VECTOR, f"tuple<{VECTOR}>"),
    "float6": taking(VECTOR, "tensor<2xf6E2M3FN>"),
    "inline_mesh": broadcasting(f"#stablehlo.mesh<{AXES}>", 'name = "x"'),
    "sub_axis": broadcasting(f"#stablehlo.mesh<{AXES}, {REVERSED}>", 'name = "y", sub_axis_info = (1)2'),
    "call": computing("stablehlo.custom_call @custom_call_v2(%a)"),
    "tiled_call": computing(
        f"stablehlo.custom_call @f(%a) {{operand_layouts = {LAYOUT}, "
        f"result_layouts = {LAYOUT}, result_tilings = [[dense<2> : tensor<1xindex>]]}}"
    ),
    "regions": computing(
        '"stablehlo.composite"(%a) <{name = "my.op", decomposition = @same}> ({ "stablehlo.return"() : () -> () })',
        HELPER,
    ),
    "ring": computing(
        '"stablehlo.collective_permute"(%a) {source_target_pairs = dense<[[0, 2], [2, 0]]> : tensor<2x2xi64>}'
    ),
    "exp2": computing('"stablehlo.exp2"(%a)'),
}

# The oldest StableHLO version to use each older version of the bytecode container.
OLD_VERSIONS = ["0.9.0", "0.10.0", "0.12.0", "0.14.0"]
OLD_MODULE = f"""module @old attributes {{mhlo.num_replicas = 2 : i32}} {{
  {HELPER}
  func.func @main(%a: {VECTOR} {{jax.buffer_donor = false}},
                  %b: {VECTOR} {{jax.buffer_donor = true}}) -> {VECTOR} {{
    %r = stablehlo.add %a, %b : {VECTOR}
    return %r : {VECTOR}
  }}
}}"""


def write(name, content):
    data = content.encode() if isinstance(content, str) else content
    assert Path(__file__).name.encode() not in data, f"{name} names a source file"
    (FOLDER / name).write_bytes(data)


def bytecode(module):
    out = io.BytesIO()
    module.operation.write_bytecode(out)
    return out.getvalue()


def write_function(name, function, *shapes, export=True):
    arguments = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
    lowered = function.lower(*arguments)
    module = lowered.compiler_ir()
    write(f"{name}.mlir", lowered.as_text(debug_info=True))
    write(f"{name}.generic.mlir", module.operation.get_asm(print_generic_op_form=True))
    write(f"{name}.mlirbc", bytecode(module))
    write(f"{name}.hlo", lowered.compiler_ir("hlo").as_serialized_hlo_module_proto())
    if export:
        exported = jax.export.export(function)(*arguments)
        write(f"{name}.vhlo", exported.mlir_module_serialized)
        return exported


def ranked(x, total):
    return jax.lax.top_k(x, 2)[1], total + x.sum()


def summed(x):
    return jax.lax.psum(x, "y")


def recent(x):
    ordered = jnp.sort(jax.lax.fma(x, x, jnp.exp2(x)))
    high = jax.lax.mulhi(x.astype(np.uint32), x.astype(np.uint32))
    return jnp.sinh(jnp.log2(ordered)), high


def varied(x, image, at):
    """One of each operation whose attributes have a syntax or an encoding of their own."""
    lax = jax.lax
    i = at.astype(np.int32)
    pool = jax.grad(lambda v: lax.reduce_window(v, -np.inf, lax.max, (2, 2), (1, 2), "SAME").sum())
    return (
        lax.conv_general_dilated(
            image, image[:, :2, :3, :3].repeat(2, 0), (2, 1), ((1, -1), (0, 2)), None, (1, 2), None, 2
        ),
        pool(x),
        jax.vmap(lambda row, j: row.at[j].add(row[j]))(x, i),
        lax.dynamic_slice(lax.pad(x, np.float32(2.5), ((1, -1, 1), (0, 0, 0))), (i[0], i[1]), (2, 2))[::2, ::-1],
        lax.while_loop(lambda c: c.max() < 9, lambda c: jnp.einsum("ij,kj->ik", c, c, precision="highest"), x).argmax(
            0
        ),
        lax.switch(i[0], [jnp.fft.fft, jnp.conj], x.T * 1j),
        jnp.where(np.arange(16).reshape(4, 4) % 3 == 0, jnp.cumsum(x, 1), jnp.sort(x)),
    )


def write_varied():
    write_function("varied", jax.jit(varied), (4, 4), (1, 4, 6, 6), (4,), export=False)
    (FOLDER / "varied.hlo").unlink()
    with mlir.make_ir_context():
        module = ir.Module.parse((FOLDER / "varied.mlir").read_text())
        write("varied.vhlo", stablehlo.serialize_portable_artifact(module, stablehlo.get_current_version()))


def main():
    jax.config.update("jax_num_cpu_devices", 8)
    jax.config.update("jax_traceback_in_locations_limit", 0)
    FOLDER.mkdir(exist_ok=True)
    if not NEWER:
        write_varied()
    if jax.__version__ == "0.12.2":
        return

    exported = write_function("ranked", jax.jit(ranked, donate_argnums=1), (3, 5), ())
    mesh = Mesh(np.reshape(jax.devices(), (2, 4)), ("x", "y"))
    tiles = PartitionSpec("x", "y")
    sharded = jax.jit(
        jax.shard_map(summed, mesh=mesh, in_specs=tiles, out_specs=PartitionSpec("x")),
        in_shardings=NamedSharding(mesh, tiles),
    )
    write_function("summed", sharded, (4, 8))
    if not NEWER:
        write("ranked.exported", bytes(exported.serialize()))
        return

    write_function("recent", jax.jit(recent), (4,), export=False)
    with mlir.make_ir_context():
        for name, text in MODULES.items():
            write(f"{name}.mlirbc", bytecode(ir.Module.parse(text)))
            module = ir.Module.parse(text)
            write(f"{name}.vhlo", stablehlo.serialize_portable_artifact(module, "1.25.0"))
        for version in OLD_VERSIONS:
            module = ir.Module.parse(OLD_MODULE)
            artifact = stablehlo.serialize_portable_artifact(module, version)
            write(f"old-{version}.vhlo", artifact)


if __name__ == "__main__":
    main()
