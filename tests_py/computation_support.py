"""Programs and fixtures for the tests of goarray.computation."""

import pytest

from goarray.computation import ComputationClient

ROWS, COLUMNS, REPLICATED, MANUAL = "{devices=[8,1]<=[8]}", "{devices=[1,8]<=[8]}", "{replicated}", "{manual}"
ALL = [f"CPU:{i}" for i in range(8)]


@pytest.fixture
def cc(client):
    return ComputationClient(client)


def summing(replicas, parameter=""):
    """Returns the sum of the replicas' arguments, and each one's own number."""
    return f"""module @summing {{
  func.func @main(%x: tensor<2xf32> {{{parameter}}}) -> (tensor<2xf32>, tensor<ui32>) {{
    %sum = "stablehlo.all_reduce"(%x) ({{
      ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %c = stablehlo.add %a, %b : tensor<f32>
        stablehlo.return %c : tensor<f32>
    }}) {{replica_groups = dense<[{list(range(replicas))}]> : tensor<1x{replicas}xi64>}}
      : (tensor<2xf32>) -> tensor<2xf32>
    %id = stablehlo.replica_id : tensor<ui32>
    return %sum, %id : tensor<2xf32>, tensor<ui32>
  }}
}}"""


def read(cc, data):
    return cc.transfer_from_device([data])[0]


def each_shard(cc, data):
    return [shard.tolist() for shard in cc.transfer_from_device(cc.get_data_shards(data))]
