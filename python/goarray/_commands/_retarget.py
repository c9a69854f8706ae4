"""The part of `convert` that needs JAX.

It edits the module in place rather than tracing it again, so donation, shardings and
dropped arguments stay as they were.
"""

import contextlib
import dataclasses
import importlib
import io
import re
from typing import Any

import numpy as np

from goarray._exports.export_file import ExportFile, Kind

# These have few annotations, and need not be installed where the package is checked.
jax: Any = importlib.import_module("jax")
tools: Any = importlib.import_module("jax.extend.mlir")
ir: Any = importlib.import_module("jax.extend.mlir.ir")
stablehlo: Any = importlib.import_module("jax.extend.mlir.dialects.stablehlo")
mlir: Any = importlib.import_module("jax.interpreters.mlir")


def retarget(file: ExportFile, data: bytes, version: str, sizes: dict[str, int], platform: str | None) -> bytes:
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
            if sizes:
                for role in ("in_avals", "out_avals"):
                    changes[role] = tuple(_fixed(aval, sizes) for aval in getattr(exported, role))
                _fix_arguments(module, [leaf.shape for leaf in file.inputs], sizes)
            # With fixed arguments it may still call an export that has symbolic shapes.
            if exported.uses_global_constants and len(file.platforms) == 1:
                changes["uses_global_constants"] = False
            if changes:
                module = _refined(module)
            if _numbers(version) < (1, 24, 0):
                _expand_fma(module)
            changes["mlir_module_serialized"] = tools.serialize_portable_artifact(module, version, True)
        return bytes(dataclasses.replace(exported, **changes).serialize())
    except (RuntimeError, ValueError, ir.MLIRError) as error:
        writer = file.facts["JAXVersion"] or "the one that wrote it"
        raise ValueError(
            f"convert: JAX {jax.__version__} cannot rewrite {file.name} as StableHLO {version}"
            f"{f' with the sizes {sizes}' * bool(sizes)}. It takes a JAX no older than {writer}, sizes that meet the "
            f"export's constraints, and operations that the version has; or use a newer plugin: {error}"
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


def _evaluate(size: object, sizes: dict[str, int]) -> int:
    text = re.sub(r"[^\W\d]\w*", lambda name: str(sizes.get(name[0], name[0])), str(size))
    (value,) = jax.export.symbolic_shape(text)
    if not isinstance(value, int | np.integer) or value < 0:
        raise ValueError(f"the size {size} comes to {value}")
    return int(value)


def _fixed(aval: Any, sizes: dict[str, int]) -> Any:
    return aval.update(shape=tuple(_evaluate(size, sizes) for size in aval.shape))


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


def _fix_arguments(module: Any, shapes: list[tuple[Any, ...]], sizes: dict[str, int]) -> None:
    """The arrays come last, and JAX drops none from an export with symbolic shapes."""
    main = _main(module)
    arguments = list(main.entry_block.arguments)[-len(shapes) :]
    for argument, shape in zip(arguments, shapes, strict=True):
        if not argument.type.has_static_shape:
            # Its users were built for the dynamic type, so they get it through a conversion.
            dynamic = argument.type
            argument.set_type(ir.RankedTensorType.get([_evaluate(n, sizes) for n in shape], dynamic.element_type))
            with ir.InsertionPoint.at_block_begin(main.entry_block):
                converted = stablehlo.convert(dynamic, argument)
            argument.replace_all_uses_except(converted, converted.owner.operation)
    _retype(main)


def _refined(module: Any) -> Any:
    """Carry the constants and fixed shapes of main through the program."""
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
