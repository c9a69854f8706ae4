"""StableHLO's collectives, on shards. A group lists devices by their positions in the flattened mesh."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._builder import Attribute, Value
from ._elementwise import bitcast_convert
from ._manual import Manual, converted, in_bytes
from ._regions import _on_elements

Groups = np.ndarray[Any, Any]  # a row for each
Combine = Callable[[Value, Value], Value]


def _table(rows: Groups) -> Attribute:
    return Attribute(f"dense<{rows.tolist()}> : tensor<{rows.shape[0]}x{rows.shape[1]}xi64>")


def _channel(manual: Manual) -> dict[str, object]:
    manual.builder._channels += 1
    return {"channel_handle": Attribute(f"#stablehlo.channel_handle<handle = {manual.builder._channels}, type = 1>")}


def _among(manual: Manual, groups: Groups) -> dict[str, object]:
    return _channel(manual) | {"replica_groups": _table(groups), "use_global_device_ids": Attribute("unit")}


def _moved(manual: Manual, name: str, x: Value, attributes: dict[str, object], shape: Sequence[int]) -> Value:
    """Narrow floats travel as their bits, since the compiler would widen them."""
    whole = in_bytes(x)
    if "float" not in whole.dtype.name or whole.dtype.itemsize > 2:
        return converted(manual.collective(name, whole, attributes, shape), x.dtype)
    bits = manual.collective(name, bitcast_convert(whole, f"u{whole.dtype.itemsize}"), attributes, shape)
    return converted(bitcast_convert(bits, whole.dtype), x.dtype)


def resized(shape: Sequence[int], axis: int, size: int) -> list[int]:
    return [size if i == axis else n for i, n in enumerate(shape)]


def all_reduce(manual: Manual, x: Value, groups: Groups, combine: Combine) -> Value:
    regions = _on_elements(manual.builder, combine, [x, x])
    return manual.collective("all_reduce", x, _among(manual, groups), x.shape, regions=regions)


def reduce_scatter(manual: Manual, x: Value, groups: Groups, axis: int, combine: Combine) -> Value:
    attributes = _among(manual, groups) | {"scatter_dimension": axis}
    shape = resized(x.shape, axis, x.shape[axis] // groups.shape[1])
    regions = _on_elements(manual.builder, combine, [x, x])
    return manual.collective("reduce_scatter", x, attributes, shape, regions=regions)


def all_gather(manual: Manual, x: Value, groups: Groups, axis: int) -> Value:
    shape = resized(x.shape, axis, x.shape[axis] * groups.shape[1])
    return _moved(manual, "all_gather", x, _among(manual, groups) | {"all_gather_dim": axis}, shape)


def all_to_all(manual: Manual, x: Value, groups: Groups) -> Value:
    """Row `i` goes to the group's device `i`, and the result has a row from each."""
    attributes = {"split_dimension": 0, "concat_dimension": 0, "split_count": groups.shape[1]}
    return _moved(manual, "all_to_all", x, _channel(manual) | attributes | {"replica_groups": _table(groups)}, x.shape)


def collective_permute(manual: Manual, x: Value, pairs: Groups) -> Value:
    return _moved(manual, "collective_permute", x, _channel(manual) | {"source_target_pairs": _table(pairs)}, x.shape)
