"""Custom layouts and bounded dynamic shapes."""

import itertools
import pickle

import numpy as np
import pytest
from support import DONATED, assert_same, counting, doubling, named, sample, tiled

import goarray as ga

COLUMNS = ga.Layout((1, 0))


def mode(text):
    return f'mhlo.layout_mode = "{text}"'


def transposing(parameter="", result=""):
    return f"""func.func @main(%x: tensor<2x3x4xf32> {{{parameter}}}) -> (tensor<2x4x3xf32> {{{result}}}) {{
      %y = stablehlo.transpose %x, dims = [0, 2, 1] : (tensor<2x3x4xf32>) -> tensor<2x4x3xf32>
      return %y : tensor<2x4x3xf32>
    }}"""


def assert_stored(x, values, layout):
    assert x.layout == layout
    assert_same(x, values)
    assert ga.RawBuffer(x).read() == values.transpose(layout.major_to_minor).tobytes()


def test_default_layouts(client):
    assert client.get_default_layout(np.float32, (2, 3, 4)) == ga.device_put(counting(2, 3, 4)).layout
    assert ga.device_put(1).layout == client.get_default_layout(bool, ()) == ga.Layout(())
    packed = client.get_default_layout("int4", (2, 2))
    assert (packed.major_to_minor, packed.sub_byte_element_size_in_bits) == ((0, 1), 4)


def test_every_order_stores_and_reads_the_same_values(client):
    values = sample((2, 3, 4))
    x = ga.device_put(values)
    for order in itertools.permutations(range(3)):
        x = ga.device_put(x, ga.Format(ga.Layout(order)))
        assert_stored(x, values, ga.Layout(order))


@pytest.mark.parametrize("dtype", ["bool", "int4", "complex128"])
@pytest.mark.parametrize("kind", ["device", "pinned_host"])
def test_all_that_reads_an_array_sees_its_values(client, dtype, kind, tmp_path):
    values = sample((5, 3), dtype)
    sharding = named((2,), "x", devices=ga.devices()[:2], memory_kind=kind)
    x = ga.device_put(values, ga.Format(COLUMNS, sharding))
    assert x.format == x.clone().format == ga.donate_after(x.clone()).format == ga.Format(COLUMNS, sharding)
    if dtype != "int4":
        ga.save(tmp_path / "x.npy", x)
        assert_same(np.load(tmp_path / "x.npy"), values)
    shards = [shard.data for shard in x.addressable_shards]
    assert shards[1].layout == COLUMNS
    assert_same(shards[1], values[3:])
    for same in (
        x,
        pickle.loads(pickle.dumps(x)),
        ga.device_put(x, ga.devices()[4]),
        ga.make_array_from_single_device_arrays(x.shape, sharding, shards),
    ):
        assert_same(same, values)
    assert repr(x) == repr(ga.device_put(values, sharding))


def test_what_shares_memory_refuses_another_order(cpu):
    x = ga.device_put(counting(2, 3), ga.Format(COLUMNS))
    with pytest.raises(BufferError):
        memoryview(x)
    with pytest.raises(BufferError, match=r"major_to_minor=\(1, 0\)\) takes a copy"):
        np.from_dlpack(x, copy=False)
    assert_same(x + x, 2 * counting(2, 3))
    assert_same(ga.device_put(np.zeros((0, 3)), ga.Format(COLUMNS)), np.zeros((0, 3)))
    assert pickle.loads(pickle.dumps(x.format)) == x.format


@pytest.mark.parametrize("raw", [False, True])
def test_a_transfer_manager_fills_a_layout(client, raw):
    values = counting(2, 3, dtype=np.int32)
    manager = ga.TransferManager([values], layouts=[COLUMNS])
    manager.transfer_raw(0, values.T.copy()) if raw else manager.transfer(0, values)
    assert_stored(manager.arrays[0], values, COLUMNS)


@pytest.mark.parametrize("by", ["attributes", "options", "tupled options"])
def test_a_program_takes_and_returns_its_layouts(client, by):
    takes, gives, values = ga.Layout((1, 2, 0)), ga.Layout((2, 1, 0)), counting(2, 3, 4)
    if by == "attributes":
        run = ga.compile(transposing(mode("{0,2,1}"), mode("{0,1,2}")))
    else:
        options = {"argument_layouts": [takes], "result_layouts": [gives]}
        run = ga.compile(transposing(), parameter_is_tupled_arguments=by != "options", **options)
    for each in (run, ga.deserialize_executable(run.serialize())):
        assert (each.input_layouts, each.output_layouts) == ((takes,), (gives,))
        for x in (values, ga.device_put(values), *(ga.device_put(values, ga.Format(f)) for f in (takes, gives))):
            assert_stored(each(x)[0], values.transpose(0, 2, 1), gives)


def test_the_compiler_chooses_an_automatic_layout(client):
    values = counting(2, 3, 4)
    free = ga.compile(transposing(result=mode("auto")))
    assert free.output_layouts == (ga.Layout((0, 2, 1)),)  # so the transposition moves nothing
    for run in (
        free,
        ga.compile(transposing(parameter=mode("auto"))),
        ga.compile(transposing(), argument_layouts=[ga.Layout.AUTO], result_layouts=[ga.Layout.AUTO]),
    ):
        assert_stored(run(values)[0], values.transpose(0, 2, 1), run.output_layouts[0])


def test_a_donation_in_its_own_layout_is_in_place(client):
    run = ga.compile(doubling("128x256xf32", DONATED), argument_layouts=[COLUMNS], result_layouts=[COLUMNS])
    x = ga.device_put(counting(128, 256), ga.Format(COLUMNS)).block_until_ready()
    address = x.unsafe_buffer_pointer()
    (y,) = run(x)
    assert_stored(y, 2 * counting(128, 256), COLUMNS)
    assert (x.is_deleted(), y.unsafe_buffer_pointer()) == (True, address)


def test_layouts_on_several_devices(client):
    halves, two = tiled("{devices=[1,2]<=[2]}"), ga.devices()[:2]
    split = ga.compile(doubling("3x4xf32", halves, halves), two, argument_layouts=[COLUMNS], result_layouts=[COLUMNS])
    (y,) = split(counting(3, 4))
    assert_stored(y.addressable_data(1), 2 * counting(3, 4)[:, 2:], COLUMNS)
    replicated = ga.compile(doubling("3x4xf32"), two, num_replicas=2, result_layouts=[COLUMNS])
    (y,) = replicated(counting(2, 3, 4))
    assert y.layout == ga.Layout((0, 2, 1))
    assert_same(y, 2 * counting(2, 3, 4))
    with pytest.raises(ga.XlaRuntimeError, match=r"custom layout, and .* does not divide it evenly"):
        ga.compile(doubling("3x5xf32", halves, halves), two, result_layouts=[COLUMNS])


def test_layouts_of_several_values_of_any_type(client):
    types = "tensor<2x3xi8>, !stablehlo.token, tensor<2x3xi4>"
    program = f"""func.func @main(%a: tensor<2x3xi8>, %t: !stablehlo.token, %n: tensor<2x3xi4>) -> ({types}) {{
      %b = stablehlo.add %a, %a : tensor<2x3xi8>
      return %b, %t, %n : {types}
    }}"""
    values, nibbles = counting(2, 3, dtype=np.int8), sample((2, 3), "int4")
    run = ga.compile(program, argument_layouts=[COLUMNS, None, None], result_layouts=[COLUMNS, None, ga.Layout.AUTO])
    doubled, _, same = run(values, np.zeros(0, bool), ga.device_put(nibbles, ga.Format(COLUMNS)))
    assert_stored(doubled, 2 * values, COLUMNS)
    assert_same(same, nibbles)
    with pytest.raises(
        ga.XlaRuntimeError, match="no custom layouts for int4 in a program, as result 2"
    ):  # it would abort
        ga.compile(program, result_layouts=[None, None, COLUMNS])


def test_wrong_layouts_are_named(cpu):
    x = ga.device_put(counting(4))
    for error, text, call in [
        (ValueError, r"the axes are \(0, 0\)", lambda: ga.Layout((0, 0))),
        (TypeError, "the layout is 'F'", lambda: ga.Format("F")),
        (ValueError, "the array has 1 axes", lambda: ga.device_put(x, ga.Format(COLUMNS), donate=True)),
        (
            ValueError,
            "parameter 0: the layout has the axes",
            lambda: ga.compile(doubling(), argument_layouts=[COLUMNS]),
        ),
        (ValueError, "got 0 layouts for the program's 1 results", lambda: ga.compile(doubling(), result_layouts=[])),
        (TypeError, "result_layouts is", lambda: ga.compile(doubling(), result_layouts=COLUMNS)),
    ]:
        with pytest.raises(error, match=text):
            call()
    assert_same(x, counting(4))


BOUNDED = "tensor<3x?xi32, #stablehlo.bounds<?, 4>>"
FIRST_COLUMNS = f"""func.func @main(%x: tensor<3x4xi32>, %n: tensor<i32>) -> ({BOUNDED}, tensor<i32>) {{
  %y = stablehlo.set_dimension_size %x, %n, dim = 1 : (tensor<3x4xi32>, tensor<i32>) -> {BOUNDED}
  return %y, %n : {BOUNDED}, tensor<i32>
}}"""


def test_a_bounded_result_has_its_real_shape(client):
    run, values = ga.compile(FIRST_COLUMNS), counting(3, 4, dtype=np.int32)
    assert run.results[0].shape == (3, 4)
    for each in (run, ga.deserialize_executable(run.serialize())):
        for n in range(5):
            y, same = each(values, n)
            assert (y.shape, y.aval.shape, int(same)) == ((3, n), (3, n), n)
            assert_same(y, values[:, :n])
    ((y,), _) = run.execute_sharded([values, 2]).disassemble_into_single_device_arrays()
    assert_same(y, values[:, :2])


def test_what_cannot_be_dynamic_is_named(cpu):
    assert (cpu.capabilities()["dynamic_results"], cpu.capabilities()["dynamic_parameters"]) == ("runtime", None)
    with pytest.raises(ga.XlaRuntimeError, match=r"UNIMPLEMENTED: .*parameter 0 .* pass a padded array and its size"):
        ga.compile(doubling("?xf32, #stablehlo.bounds<4>"))
    with pytest.raises(ga.XlaRuntimeError, match="its shape is dynamic; want one device"):
        ga.compile(FIRST_COLUMNS, ga.devices()[:2], num_replicas=2)
