"""Sharding objects, compared with JAX's."""

import pickle

import jax
import numpy as np
import pytest
from hypothesis import given, strategies as st
from jax._src.lib import xla_client
from strategies import named_shardings
from support import assert_same, counting, named

import goarray as ga


def in_jax(sharding):
    mesh = jax.sharding.Mesh(np.array(jax.devices())[sharding.mesh.device_ids], sharding.mesh.axis_names)
    return jax.sharding.NamedSharding(mesh, jax.P(*sharding.spec))


@given(st.data())
def test_shards_land_where_jax_puts_them(client, data):
    ndim = data.draw(st.integers(0, 3))
    ours = data.draw(named_shardings(ndim))
    theirs = in_jax(ours)
    shape = tuple(parts * data.draw(st.integers(1, 3)) for parts in ours._tiles((1,) * ndim).grid)
    host = counting(*shape)

    def facts(x):
        s = x.sharding
        shards = sorted((t.device.id, t.index, t.replica_id, np.asarray(t.data).tolist()) for t in x.addressable_shards)
        indexes = {device.id: index for device, index in s.devices_indices_map(shape).items()}
        return shards, indexes, s.shard_shape(shape), s.is_fully_replicated, {device.id for device in s.device_set}

    assert facts(ga.device_put(host, ours)) == facts(jax.device_put(host, theirs))
    assert str(ours.to_hlo_sharding(ndim)) == str(theirs._to_xla_hlo_sharding(ndim))
    other = data.draw(named_shardings(ndim, devices=list(ours.mesh.devices.flat)))
    assert ours.is_equivalent_to(other, ndim) == theirs.is_equivalent_to(in_jax(other), ndim)


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (ga.HloSharding.replicate, "{replicated}"),
        (lambda: ga.HloSharding.maximal(3), "{maximal device=3}"),
        (lambda: ga.HloSharding.tile([2, 2], [3, 0, 1, 2]), "{devices=[2,2]3,0,1,2}"),
        (lambda: ga.HloSharding.iota_tile([2, 4]), "{devices=[2,4]<=[8]}"),
        (lambda: ga.HloSharding.iota_tile([2, 4], [4, 2], [1, 0]), "{devices=[2,4]<=[4,2]T(1,0)}"),
        (
            lambda: ga.HloSharding.iota_tile([2, 1, 4], replicate_last=True),
            "{devices=[2,1,4]<=[8] last_tile_dim_replicate}",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_hlo_sharding_forms(make, text):
    ours, theirs = make(), xla_client.HloSharding.from_string(text)
    assert str(ours) == text
    assert {ours} == {ga.HloSharding.from_string(text), ga.HloSharding.from_proto(theirs.to_proto())}
    proto = xla_client.OpSharding()
    proto.ParseFromString(ours.to_proto())
    assert xla_client.HloSharding.from_proto(proto) == theirs
    for method in ("is_replicated", "is_maximal", "is_tiled", "replicate_on_last_tile_dim"):
        assert getattr(ours, method)() == getattr(theirs, method)()
    if ours.is_tiled():
        assert ours.tile_assignment_devices() == list(theirs.tile_assignment_devices())
        assert ours.tile_assignment_dimensions() == list(theirs.tile_assignment_dimensions())


def samples():
    devices = ga.devices()
    tiling = ga.HloSharding.iota_tile([2, 2])
    return [
        devices[1],
        devices[1].memory("pinned_host"),
        ga.P("x", None, ("y", "z")),
        ga.make_mesh((2, 2), ("x", "y"), devices=devices[::-1]),
        tiling,
        ga.SingleDeviceSharding(devices[2]),
        named((2, 4), "y"),
        named((2, 4), "y").with_memory_kind("pinned_host"),
        ga.GSPMDSharding(devices[4:], tiling),
        ga.ShapedArray((2,), "bfloat16", True),
        ga.ShapeDtypeStruct((8,), "int4", sharding=named((8,), "x")),
    ]


def test_objects_hash_compare_and_pickle(client):
    assert len({*samples(), *samples()}) == len(samples())
    assert pickle.loads(pickle.dumps(samples())) == samples()


def test_equivalence_across_kinds(client):
    devices = client.devices()
    rows = named((2, 4), ("x", "y"))
    assert rows.is_equivalent_to(ga.GSPMDSharding(devices, ga.HloSharding.iota_tile([8, 1])), 2)
    assert not rows.is_equivalent_to(rows.with_memory_kind("pinned_host"), 2)
    assert named((1,), "x").is_equivalent_to(ga.SingleDeviceSharding(devices[0]), 1)
    assert ga.P(("x",), ()) == ga.P("x", None)


def test_sizes_need_not_divide(client):
    x = ga.device_put(counting(19, 2), named((4,), "x"))
    assert [shard.data.shape[0] for shard in x.addressable_shards] == [5, 5, 5, 4]
    assert (x.sharding.shard_shape((19, 2)), x.on_device_size_in_bytes()) == ((5, 2), x.nbytes)
    assert [shard.data.tolist() for shard in ga.device_put(counting(2), x.sharding).addressable_shards] == [
        [0],
        [1],
        [],
        [],
    ]


def test_bad_shardings_are_named(clients):
    devices, mesh = ga.devices(), ga.make_mesh((2, 4), ("x", "y"))
    for make, error, message in [
        (lambda: ga.Mesh([devices[0]] * 2, "x"), ValueError, "cpu:0 appears twice"),
        (lambda: ga.Mesh([devices[0], clients["plain"].devices()[1]], "x"), ValueError, "different clients"),
        (lambda: ga.Mesh([0, 1], "x"), TypeError, "want a Device"),
        (lambda: ga.Mesh(devices, ("x", "y")), ValueError, "a name for each axis"),
        (lambda: ga.make_mesh((2, 4), ("x", "x")), ValueError, "only once"),
        (lambda: ga.make_mesh((4, 4), ("x", "y")), ValueError, "takes 16 devices, and there are 8"),
        (lambda: ga.P(0), TypeError, "name of a mesh axis"),
        (lambda: ga.NamedSharding(mesh, ga.P("z")), ValueError, "axis 'z'; want one of"),
        (lambda: ga.NamedSharding(mesh, ga.P("x", ("y", "x"))), ValueError, "'x' twice"),
        (lambda: ga.NamedSharding(mesh, ga.P(), memory_kind="disk"), ValueError, "no memory of kind"),
        (lambda: ga.device_put(counting(8), ga.NamedSharding(mesh, ga.P("x", "y"))), ValueError, "2 entries.* rank 1"),
        (lambda: ga.GSPMDSharding(devices, ga.HloSharding.iota_tile([4])), ValueError, "4.*8|8.*4"),
        (lambda: ga.GSPMDSharding(devices[:2], ga.HloSharding.maximal(2)), ValueError, "beyond the 2"),
        (
            lambda: ga.device_put(counting(8), ga.GSPMDSharding(devices, ga.HloSharding.iota_tile([2, 4]))),
            ValueError,
            "rank",
        ),
        (lambda: ga.HloSharding.from_string("{devices=[2]0,0}"), ValueError, "0"),
        (lambda: ga.HloSharding.from_string("{devices=[2,x]}"), ValueError, "column"),
        (lambda: ga.HloSharding.from_proto(b"\xff"), ValueError, "sharding"),
    ]:
        with pytest.raises(error, match=message):
            make()


def test_drawing_as_text(cpu):
    assert repr(ga.visualize_sharding(ga.device_put(counting(3, 4), named((2, 2, 2), "x", "z")))).splitlines()[1:] == [
        "+------------+------------+",
        "|  cpu:0,2   |  cpu:1,3   |",
        "| [0:2, 0:2] | [0:2, 2:4] |",
        "+------------+------------+",
        "|  cpu:4,6   |  cpu:5,7   |",
        "| [2:3, 0:2] | [2:3, 2:4] |",
        "+------------+------------+",
    ]
    assert "cpu:0,1,...,7" in repr(ga.visualize_sharding((), named((8,))))


def test_drawing_as_html_escapes_names(cpu):
    name = "<script>&"
    html = ga.visualize_sharding((8,), ga.NamedSharding(ga.make_mesh((4,), name), ga.P(name)))._repr_html_()
    assert (html.count("<td"), "<script>" in html, "&lt;script&gt;&amp;" in html) == (4, False, True)


def test_a_sharding_checks_the_rank_of_a_shape():
    tiled = ga.GSPMDSharding(ga.devices()[:2], ga.HloSharding.from_string("{devices=[2,1]0,1}"))
    for sharding in (named((2,), "x", None), tiled):
        assert sharding.check_compatible_aval((3, 5)) is None
        with pytest.raises(ValueError, match=r"rank|dimensions"):
            sharding.check_compatible_aval((4,))
    assert ga.SingleDeviceSharding(ga.devices()[0]).check_compatible_aval(()) is None


@pytest.mark.parametrize("x64", [True, False])
def test_a_struct_is_like_the_array_that_a_value_becomes(x64):
    wide = ga.device_put(np.ones(2))
    ga.config.enable_x64 = x64
    for value in (True, 1, 1.5, 2j, np.float64(1), np.ones((2, 3), np.int64), wide, ga.device_put(1.0)):
        x = ga.device_put(value)
        assert ga.ShapeDtypeStruct.like(value) == ga.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type)
    like = ga.ShapeDtypeStruct.like(ga.device_put(counting(4), named((2,), "x")))
    assert like == ga.ShapeDtypeStruct.like(like) == ga.ShapeDtypeStruct((4,), np.float32, sharding=named((2,), "x"))
    traced = []
    ga.jit(lambda x: traced.append(ga.ShapeDtypeStruct.like(x))).lower(like)
    assert traced == [ga.ShapeDtypeStruct((4,), np.float32)]
    with pytest.raises(TypeError, match="got a list; want an array or a number"):
        ga.ShapeDtypeStruct.like([1])


def test_local_data_goes_to_a_device():
    x = ga.make_array_from_process_local_data(ga.devices()[2], counting(2, 3))
    assert (x.device, x.committed) == (ga.devices()[2], True)
    assert_same(x, counting(2, 3))
