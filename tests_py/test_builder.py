import numpy as np
import pytest
from support import DTYPES, assert_same, counting, named, sample

import goarray as ga
from goarray import stablehlo as hlo


def like(*shape, dtype=np.float32):
    return ga.ShapeDtypeStruct(shape, dtype)


def test_constants_of_every_dtype_keep_their_bits():
    b = hlo.Builder()
    hosts = [sample(shape, dtype) for dtype in DTYPES for shape in [(), (0, 2), (3, 7)]]
    hosts += [counting(2, 3).T, counting(3, dtype=">f4").astype(">f4"), np.broadcast_to(np.int8(3), (4, 5))]
    for made, host in zip(b.compile([b.constant(host) for host in hosts])(), hosts, strict=True):
        assert_same(made, host.astype(host.dtype.newbyteorder("=")) if host.dtype.byteorder == ">" else host)


def test_inferred_types_are_the_compilers():
    b, host = hlo.Builder('a "name" é'), counting(4, 6)[::-1]
    x, zero, at = b.parameter(host), b.constant(0, np.float32), b.constant(1, np.int32)
    rows = b.constant([[2], [0]])
    numbers = {"index_vector_dim": 1}
    pairs = [
        (hlo.pad(x, zero, [1, -2], [0, 0], [0, 0]), np.pad(host, [(1, 0), (0, 0)])[:, 2:]),
        (hlo.slice(x, [1, 0], [4, 5], [2, 3]), host[1::2, :5:3]),
        (hlo.dynamic_slice(x, [at, at], [2, 2]), host[1:3, 1:3]),
        (hlo.dot_general(x, x, ([1], [1]), ([0], [0])), (host * host).sum(1)),
        (hlo.clamp(zero, x, b.constant(5, np.float32)), host.clip(0, 5)),
        (hlo.bitcast_convert(x, np.uint8, (4, 6, 4)), host.copy().view(np.uint8).reshape(4, 6, 4)),
        (hlo.abs(hlo.complex(x, b.constant(0, np.float32, x.shape))), host),
        (
            hlo.gather(
                x, rows, offset_dims=[0], collapsed_slice_dims=[0], start_index_map=[0], slice_sizes=[1, 6], **numbers
            ),
            host[[2, 0]].T,
        ),
        (hlo.reduce([x], [zero], [0], hlo.add)[0], host.sum(0)),
        (hlo.reduce_window([x], [zero], [1, 6], hlo.add, padding=[(0, 0), (5, 0)])[0], host.cumsum(1)),
        (hlo.reduce_window([x], [zero], [2, 2], hlo.maximum, strides=[2, 3])[0], host[::2, 1::3]),
        (hlo.sort([x], 0, lambda p, q: hlo.compare(p, q, "LT", total_order=True))[0], host[::-1]),
        (hlo.case(at, [lambda: x, lambda: hlo.negate(x)])[0], -host),
        (
            hlo.while_loop(b, lambda n: hlo.compare(n, b.constant(9, np.int32), "LT"), lambda n: hlo.add(n, n), [at])[
                0
            ],
            np.int32(16),
        ),
        (hlo.optimization_barrier([b.iota((2, 3), np.int8, 1)])[0], np.int8([[0, 1, 2]] * 2)),
    ]
    run = b.compile([value for value, _ in pairs] + [hlo.after_all([b.create_token(), b.token])])
    for made, (value, expected) in zip(run(host), pairs, strict=False):
        assert (value.shape, value.dtype) == (expected.shape, expected.dtype)
        assert_same(made, expected)


def test_every_elementwise_operation_compiles():
    b, results = hlo.Builder(), []
    operands = [b.parameter(like(2, dtype=dtype)) for dtype in (np.float32, np.int32)]
    names = [name for name in hlo.__all__ if getattr(getattr(hlo, name), "__module__", "").endswith("_elementwise")]
    for name in set(names) - {"compare", "select", "clamp", "convert", "bitcast_convert"}:
        function = getattr(hlo, name)
        is_bitwise = name.startswith(("and", "or", "xor", "not", "shift", "popcnt", "count"))
        results.append(function(*[operands[is_bitwise]] * function.__code__.co_argcount))
    made = b.compile(results)(np.float32([0.25, 0.5]), np.int32([1, 2]))
    assert [x.dtype for x in made] == [value.dtype for value in results]
    assert len(made) > 50


def test_shardings_and_donation(client):
    b, rows = hlo.Builder(), named((4,), "x")
    x = b.parameter(like(8, 8), sharding=rows, donate=True)
    run = b.compile([hlo.with_sharding(hlo.transpose(x, [1, 0]), rows)], shardings=[rows])
    given = ga.device_put(counting(8, 8), rows)
    assert_same(run(given)[0].addressable_data(1), counting(8, 8).T[2:4])
    assert given.is_deleted()


def test_the_compilers_errors_name_the_line():
    b = hlo.Builder()
    wrong = b.op("cholesky", [b.parameter(like(3))], results=[like(3)])
    with pytest.raises(ga.XlaRuntimeError, match=r"test_builder\.py"):
        b.compile(wrong)


def escaped(b, x):
    with b.region():
        inner = hlo.negate(x)
    return hlo.negate(inner)


@pytest.mark.parametrize(
    ("use", "error", "text"),
    [
        (lambda b, x: hlo.add(x, hlo.transpose(x, [1, 0])), ValueError, r"add: got float32\[2,3\] and float32\[3,2\]"),
        (lambda b, x: hlo.add(x, hlo.convert(x, np.int8)), TypeError, "want one element type"),
        (lambda b, x: hlo.not_(x), TypeError, "want bool or signed integer or unsigned integer elements"),
        (lambda b, x: hlo.negate(b.token), TypeError, "operand 0 is a token"),
        (lambda b, x: hlo.reshape(x, [5]), ValueError, "want 6 elements"),
        (lambda b, x: hlo.reduce([x], [x], [0], hlo.add), TypeError, "the initial values"),
        (lambda b, x: hlo.sort([x], 0, hlo.add), TypeError, r"returns \(float32\[\]\); want \(bool\[\]\)"),
        (lambda b, x: b.op("cholesky", [x]), ValueError, "give the types of its results"),
        (escaped, ValueError, "a region that does not enclose"),
    ],
)
def test_a_fault_is_reported_at_its_line_and_leaves_the_builder_usable(use, error, text):
    b = hlo.Builder()
    x = b.parameter(like(2, 3))
    with pytest.raises(error, match=rf"{text}.* \(at {__file__}:\d+\)"):
        use(b, x)
    assert "stablehlo.abs" in b.text([hlo.abs(x)])


def test_what_is_not_a_value_of_this_builder_is_refused():
    x, y = (hlo.Builder().parameter(like()) for _ in range(2))
    for use, error, text in [
        (lambda: hlo.add(x, y), ValueError, "belongs to another builder"),
        (lambda: hlo.add(1, x), TypeError, "add: got a int; want a Value"),
        (lambda: hlo.transpose(x, [0.5]), TypeError, "want integers"),
        (lambda: x.builder.parameter(3), TypeError, "got 3 as a type"),
        (lambda: hlo.custom_call(x.builder, "f", [x], [], operand_layouts=[[1]]), ValueError, "operand layouts"),
    ]:
        with pytest.raises(error, match=text):
            use()
