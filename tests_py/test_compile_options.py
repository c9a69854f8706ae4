import numpy as np
import pytest
from support import DONATED, assert_same, binary, counting, doubling, tiled

import goarray as ga

HALVES = tiled("{devices=[2]<=[2]}")
WHERE = """func.func @main() -> (tensor<ui32>, tensor<ui32>) {
  %r = stablehlo.replica_id : tensor<ui32>
  return %r, %r : tensor<ui32>, tensor<ui32>
}"""


def shard_shapes(ports):
    return [port.sharding.shard_shape(port.shape) for port in ports]


def test_a_device_assignment_places_replicas_and_partitions(client):
    assignment = client.get_default_device_assignment(3, 2)
    run = ga.compile(doubling("4xf32", HALVES, HALVES), device_assignment=assignment)
    assert (run.num_replicas, run.num_partitions, run.device_assignment()) == (3, 2, assignment)
    (y,) = run(counting(3, 4))
    for shard in y.addressable_shards:
        ((replica, partition),) = np.argwhere(np.array(assignment) == shard.device)
        assert_same(shard.data, 2 * counting(3, 4)[replica : replica + 1, 2 * partition : 2 * partition + 2])


@pytest.mark.parametrize("partitions", [1, 2])
def test_tupled_arguments_are_passed_one_by_one(client, partitions):
    program = binary("subtract", "4xf32", HALVES, f"{HALVES}, {DONATED}", HALVES)
    compiled = ga.compile(program, num_partitions=partitions, parameter_is_tupled_arguments=True)
    assert f"(f32[{4 // partitions}]{{0}}, f32[{4 // partitions}]{{0}}) parameter(0)" in compiled.as_text()
    for run in (compiled, ga.deserialize_executable(compiled.serialize())):
        assert (run.donate_argnums, shard_shapes(run.parameters)) == ((1,), [(4 // partitions,)] * 2)
        a, b = ga.device_put([3 * counting(4), counting(4)], run.parameters[0].sharding)
        kept = np.asarray(b)
        assert_same(run(a, b)[0], 2 * counting(4))
        assert (a.is_deleted(), b.is_deleted(), kept.tolist()) == (False, True, [0, 1, 2, 3])


def test_tupled_arguments_may_be_one_or_none():
    assert_same(ga.compile(doubling(), parameter_is_tupled_arguments=True)(counting(4))[0], 2 * counting(4))
    assert ga.compile(WHERE, parameter_is_tupled_arguments=True)()[0].item() == 0


def test_an_hlo_module_declares_its_own_tuple(client):
    from jaxlib import xla_client

    def module(text):
        return xla_client.hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()

    run = ga.compile(
        module("""HloModule m, input_output_alias={ {}: (0, {1}, may-alias) }
        ENTRY main {
          t = (f32[4], f32[4]) parameter(0)
          a = f32[4] get-tuple-element(t), index=0
          b = f32[4] get-tuple-element(t), index=1
          ROOT c = f32[4] subtract(a, b)
        }""")
    )
    assert run.donate_argnums == (1,)
    assert_same(run(3 * counting(4), ga.device_put(counting(4)))[0], 2 * counting(4))
    plain = module("HloModule m ENTRY main { ROOT a = f32[4] parameter(0) }")
    with pytest.raises(ValueError, match="1 plain parameters"):
        ga.compile(plain, parameter_is_tupled_arguments=True)


@pytest.mark.parametrize(("allow", "expected"), [(None, [4, 2]), (False, [4, 4]), ([False, True], [4, 2])])
def test_propagation_to_results(allow, expected):
    t = "tensor<4xf32>"
    program = f"""func.func @main(%a: {t} {{{HALVES}}}) -> ({t} {{{tiled("{replicated}")}}}, {t}) {{
      %b = stablehlo.add %a, %a : {t}
      %c = stablehlo.negate %a : {t}
      return %b, %c : {t}, {t} }}"""
    run = ga.compile(program, num_partitions=2, allow_spmd_sharding_propagation_to_output=allow)
    assert shard_shapes(run.results) == [(n,) for n in expected]
    assert_same(run(counting(4)), np.stack([2 * counting(4), -counting(4)]))
    if isinstance(allow, list):
        bare = program.replace(tiled("{replicated}"), "")
        with pytest.raises(ValueError, match="annotate those set to false"):
            ga.compile(bare, num_partitions=2, allow_spmd_sharding_propagation_to_output=allow)


@pytest.mark.parametrize("tupled", [False, True])
@pytest.mark.parametrize(("allow", "expected"), [(None, 4), (True, 2), ([False, True], 2), ([True, False], 4)])
def test_propagation_to_parameters(allow, expected, tupled):
    options = {"allow_spmd_sharding_propagation_to_parameters": allow, "parameter_is_tupled_arguments": tupled}
    run = ga.compile(binary(first=HALVES), num_partitions=2, **options)
    assert shard_shapes(run.parameters) == [(2,), (expected,)]
    assert_same(run(counting(4), counting(4))[0], 2 * counting(4))


def test_automatic_partitioning_names_the_plugin_that_lacks_it():
    with pytest.raises(ga.XlaRuntimeError, match="UNIMPLEMENTED: the cpu plugin has no automatic SPMD"):
        ga.compile(
            doubling(), num_partitions=4, use_auto_spmd_partitioning=True, auto_spmd_partitioning_mesh_shape=(2, 2)
        )


def test_refusals(cpu):
    a, b, c = cpu.devices()[:3]
    auto = {"use_auto_spmd_partitioning": True, "num_partitions": 2}
    for error, message, options in [
        (TypeError, "no option 'num_replica'", {"num_replica": 1}),
        (TypeError, "both devices and", {"devices": [a], "device_assignment": [[a]]}),
        (TypeError, "for each replica", {"device_assignment": [a, b]}),
        (ValueError, "as many devices", {"device_assignment": [[a, b], [c]]}),
        (ValueError, "as many devices", {"device_assignment": []}),
        (ValueError, "twice", {"device_assignment": [[a], [a]]}),
        (ValueError, "num_replicas is 2", {"device_assignment": [[a, b]], "num_replicas": 2}),
        (TypeError, "True or False", {"parameter_is_tupled_arguments": "yes"}),
        (TypeError, "want a bool", {"allow_spmd_sharding_propagation_to_output": [1]}),
        (ValueError, "set for 2 results", {"allow_spmd_sharding_propagation_to_output": [True] * 2}),
        (ValueError, "set for 3 parameters", {"allow_spmd_sharding_propagation_to_parameters": [True] * 3}),
        (ValueError, "use_auto_spmd_partitioning=True", {"auto_spmd_partitioning_mesh_shape": [1]}),
        (TypeError, "integers", auto | {"auto_spmd_partitioning_mesh_shape": 2}),
        (ValueError, r"shape \[2 2\]", auto | {"auto_spmd_partitioning_mesh_shape": [2, 2]}),
        (ValueError, r"ids \[1 1\]", auto | {"auto_spmd_partitioning_mesh_ids": [1, 1]}),
    ]:
        with pytest.raises(error, match=message):
            ga.compile(doubling(), **options)


class TestMaximal:
    def test_values_lie_on_their_one_device(self, client):
        devices = client.devices()[5:2:-1]
        program = binary(
            "subtract", "6xf32", tiled("{maximal device=1}"), tiled("{devices=[3]<=[3]}"), tiled("{maximal device=2}")
        )
        compiled = ga.compile(program, devices)
        for run in (compiled, ga.deserialize_executable(compiled.serialize())):
            assert run.parameters[0].sharding == ga.SingleDeviceSharding(devices[1])
            for a in (3 * counting(6), ga.device_put(3 * counting(6)), ga.device_put(3 * counting(6), devices[1])):
                (y,) = run(a, counting(6))
                assert (y.device, y.committed) == (devices[2], True)
                assert_same(y, 2 * counting(6))
        with pytest.raises(ValueError, match="committed to cpu:5/device, but the program takes cpu:4/device"):
            compiled(ga.device_put(counting(6), devices[0]), counting(6))

    def test_donation(self, client):
        there = tiled("{maximal device=1}")
        run = ga.compile(binary("add", "4xf32", f"{there}, {DONATED}", there, there), num_partitions=2)
        x = ga.device_put(counting(4), client.devices()[1])
        with pytest.raises(ValueError, match="also passed"):
            run(x, x)
        with pytest.raises(TypeError):
            run(x, counting(5))
        (y,) = run(x, counting(4))
        assert x.is_deleted()
        assert_same(run(y, counting(4))[0], 3 * counting(4))

    def test_a_device_that_the_program_lacks(self):
        with pytest.raises((ValueError, ga.XlaRuntimeError), match="device"):
            ga.compile(doubling(result=tiled("{maximal device=2}")), num_partitions=2)
