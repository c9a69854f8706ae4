"""The collectives that the CPU plugin lacks, in every way of naming a group, as text and as bytecode."""

import numpy as np
import pytest
from jaxlib.mlir.dialects import stablehlo

import goarray as ga

# The attributes, and the groups of devices that they mean among 2 replicas of 2 partitions.
CHANNEL = "channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>"
GROUPS = {
    "replicas": ("replica_groups = dense<[[1, 0]]> : tensor<1x2xi64>", [[2, 0], [3, 1]]),
    "all replicas": ("replica_groups = dense<> : tensor<0x0xi64>", [[0, 2], [1, 3]]),
    "replicas with their partitions": (
        f"replica_groups = dense<[[0], [1]]> : tensor<2x1xi64>, {CHANNEL}",
        [[0, 1], [2, 3]],
    ),
    "devices": (
        f"replica_groups = dense<[[3, 0], [1, 2]]> : tensor<2x2xi64>, {CHANNEL}, use_global_device_ids",
        [[3, 0], [1, 2]],
    ),
}


def program(operation, rows):
    """Each device has a row of 4 values, and returns that many."""
    manual, split = 'mhlo.sharding = "{manual}"', 'mhlo.sharding = "{devices=[2]<=[2]}"'
    return f"""module attributes {{mhlo.num_replicas = 2 : i32, mhlo.num_partitions = 2 : i32}} {{
      func.func @main(%all: tensor<8xi32> {{{split}}}) -> (tensor<{2 * rows}xi32> {{{split}}}) {{
        %s = stablehlo.custom_call @Sharding(%all) {{{split}}} : (tensor<8xi32>) -> tensor<8xi32>
        %x = stablehlo.custom_call @SPMDFullToShardShape(%s) {{{manual}}} : (tensor<8xi32>) -> tensor<4xi32>
        %y = {operation} : (tensor<4xi32>) -> tensor<{rows}xi32>
        %m = stablehlo.custom_call @Sharding(%y) {{{manual}}} : (tensor<{rows}xi32>) -> tensor<{rows}xi32>
        %r = stablehlo.custom_call @SPMDShardToFullShape(%m) {{{split}}}
          : (tensor<{rows}xi32>) -> tensor<{2 * rows}xi32>
        return %r : tensor<{2 * rows}xi32> }} }}"""


def cases():
    """Programs, each with the result of every device for VALUES."""
    for attributes, groups in GROUPS.values():
        for combine, function in ("xor", np.bitwise_xor), ("add", np.add):
            region = f"""({{ ^bb0(%a: tensor<i32>, %b: tensor<i32>): %c = stablehlo.{combine} %a, %b : tensor<i32>
                stablehlo.return %c : tensor<i32> }})"""
            totals, parts = np.zeros((4, 4), np.int32), np.zeros((4, 2), np.int32)
            for group in groups:
                totals[group] = function.reduce(VALUES[group])
                parts[group] = totals[group[0]].reshape(2, 2)
            yield program(f'"stablehlo.all_reduce"(%x) {region} {{{attributes}}}', 4), totals
            yield (
                program(f'"stablehlo.reduce_scatter"(%x) {region} {{{attributes}, scatter_dimension = 0 : i64}}', 2),
                parts,
            )
    backwards = GROUPS["replicas"][0]
    for attributes, sources in (backwards, [2, 3, 2, 3]), (f"{backwards}, {CHANNEL}", [1, 1, 3, 3]):
        yield program(f'"stablehlo.collective_broadcast"(%x) {{{attributes}}}', 4), VALUES[sources]


VALUES = np.random.default_rng(0).integers(0, 1000, (4, 4), np.int32)


@pytest.mark.parametrize("as_bytecode", [False, True])
def test_they_match_numpy(as_bytecode):
    with ga.Client("cpu", device_count=4) as client:
        for text, want in cases():
            code = stablehlo.serialize_portable_artifact_str(text, "1.13.0") if as_bytecode else text
            (got,) = ga.compile(code, client.devices())(VALUES.reshape(2, 8))
            np.testing.assert_array_equal(np.reshape(np.asarray(got), want.shape), want, text)
