"""The part of `convert` that needs JAX.

It edits the module in place rather than tracing it again, so donation, shardings and
dropped arguments stay as they were.
"""

import contextlib
import dataclasses
import importlib
import io
from typing import Any

from goarray._exports.export_file import ExportFile, Kind

# These have few annotations, and need not be installed where the package is checked.
jax: Any = importlib.import_module("jax")
tools: Any = importlib.import_module("jax.extend.mlir")
ir: Any = importlib.import_module("jax.extend.mlir.ir")
stablehlo: Any = importlib.import_module("jax.extend.mlir.dialects.stablehlo")
mlir: Any = importlib.import_module("jax.interpreters.mlir")


def retarget(file: ExportFile, data: bytes, version: str, platform: str | None) -> bytes:
    _register_containers(file)
    version = min(version, stablehlo.get_current_version(), key=_numbers)
    try:
        exported = jax.export.deserialize(bytearray(data))
        changes: dict[str, Any] = {}
        with mlir.make_ir_context() as context, ir.Location.unknown():
            module = tools.deserialize_portable_artifact(exported.mlir_module_serialized, context)
            if platform and len(file.platforms) > 1:
                _fix_platform(module, file.platforms.index(platform))
                changes.update(platforms=(platform,), uses_global_constants=False)
                module = _refined(module)
            if _numbers(version) < (1, 24, 0):
                _expand_fma(module)
            changes["mlir_module_serialized"] = tools.serialize_portable_artifact(module, version, True)
        return bytes(dataclasses.replace(exported, **changes).serialize())
    except (RuntimeError, ValueError, ir.MLIRError) as error:
        writer = file.facts["JAXVersion"] or "the one that wrote it"
        raise ValueError(
            f"convert: JAX {jax.__version__} cannot rewrite {file.name} as StableHLO {version}. It takes a JAX "
            f"no older than {writer}, and operations that the version has; or use a newer plugin: {error}"
        ) from None


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def _register_containers(file: ExportFile) -> None:
    """Give JAX a stand-in for each of the author's container types, which keeps its data as it is."""
    nodes = [node for tree in (file.arguments, file.keywords, file.result) for node in tree.walk()]
    for name in {node.type_name for node in nodes if node.kind == Kind.CUSTOM}:
        stand_in = dataclasses.make_dataclass("StandIn", ["data", "children"])
        jax.tree_util.register_pytree_node(stand_in, lambda node: (node.children, node.data), stand_in)
        with contextlib.suppress(ValueError):  # JAX has its own
            jax.export.register_pytree_node_serialization(
                stand_in, serialized_name=name, serialize_auxdata=bytes, deserialize_auxdata=bytes
            )


def _main(module: Any) -> Any:
    return ir.SymbolTable(module.operation)["main"]


def _retype(main: Any) -> None:
    inputs = [argument.type for argument in main.entry_block.arguments]
    main.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, main.type.results))


def _fix_platform(module: Any, index: int) -> None:
    main = _main(module)
    argument = main.entry_block.arguments[0]
    with ir.InsertionPoint.at_block_begin(main.entry_block):
        value = ir.IntegerAttr.get(argument.type.element_type, index)
        argument.replace_all_uses_with(stablehlo.constant(ir.DenseElementsAttr.get_splat(argument.type, value)))
    main.entry_block.erase_argument(0)
    main.attributes["arg_attrs"] = ir.ArrayAttr.get(list(main.attributes["arg_attrs"])[1:])
    _retype(main)


def _refined(module: Any) -> Any:
    """Carry the platform's index through the program, which drops the code for the others."""
    module.operation.write_bytecode(code := io.BytesIO())
    refined = ir.Module.parse(tools.refine_polymorphic_shapes(code.getvalue(), enable_shardy=True))
    refined.operation.attributes["jax.uses_shape_polymorphism"] = ir.BoolAttr.get(False)
    return refined


def _expand_fma(module: Any) -> None:
    """jaxlib has no older form of it. In float64 the product of narrower floats is exact."""
    found = []

    def visit(operation: Any) -> Any:
        if operation.name == "stablehlo.fma":
            found.append(operation)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    for operation in found:
        with ir.InsertionPoint(operation), operation.location:
            wide = ir.RankedTensorType.get(operation.result.type.shape, ir.F64Type.get())
            a, b, c = (stablehlo.convert(wide, operand) for operand in operation.operands)
            total = stablehlo.convert(operation.result.type, stablehlo.add(stablehlo.multiply(a, b), c))
        operation.result.replace_all_uses_with(total)
        operation.erase()
