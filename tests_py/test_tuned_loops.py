"""Small loops, small solves, and updates in place."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from tuning_support import ROUTES, check, compiled, whole


def is_one_piece(executable):
    return "goarray_loop" in executable.as_text()


def runs_as_jax_does(f, *args, **how):
    run, executable = compiled(f, *args, **how)
    for got, want in zip(run(*args), jax.tree.leaves(jax.jit(f)(*args)), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5)
    return executable


@pytest.mark.parametrize("route", ROUTES)
def test_a_loop_that_draws_random_numbers_is_one_piece(route):
    def step(i, v):
        return v.at[i].add(v[jax.random.randint(jax.random.key(i), (), 0, 30000)])

    assert is_one_piece(runs_as_jax_does(lambda v: lax.fori_loop(0, 500, step, v), whole(30000), route=route))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("dtype", ["u1", "u4", "u8"])
def test_the_rounds_of_many_random_numbers_are_written_out(dtype, route):
    def f(seed):
        return jax.random.bits(jax.random.wrap_key_data(seed), (70, 301), dtype)

    seed = np.uint32([7, 2**32 - 1])
    check(f, (seed,), f(seed), lacks="while", route=route)


@pytest.mark.parametrize(("start", "limit"), [(0, 0), (5, 3), (0, 1), (3, 11), (0, 9)])
def test_a_short_loop_of_integers_keeps_its_count(start, limit):
    def f(x):
        step = lambda s: (s[0] + 1, s[2] ^ s[0].astype("u4"), s[1] + (s[2] << 3))  # noqa: E731
        return lax.while_loop(lambda s: s[0] < limit, step, (start, x, x))

    x = a = b = whole(5000, dtype="u4")
    for i in range(start, limit):
        a, b = b ^ np.uint32(i), a + (b << 3)
    check(f, (x,), np.int64(max(start, limit)), a, b, lacks="while" if 0 < limit - start < 9 else None)


@pytest.mark.parametrize("trips", [0, 1, 2])
def test_a_loop_that_the_compiler_drops_or_that_ignores_its_state(trips):
    def f(x, y, z):
        return lax.while_loop(
            lambda s: s[0] < trips, lambda s: (s[0] + 1, jnp.ones(500, "f4"), s[2] + z * 0), (0, x, y)
        )[1]

    x = whole(500)
    check(f, (x, whole(9, dtype=int), whole(9, dtype=int)), np.ones(500, "f4") if trips else x)


@pytest.mark.parametrize("dtype", ["f4", "f2", "bfloat16", "i4", "c8"])
def test_small_products_branches_and_inner_loops(dtype):
    x, w = whole(6, 8, dtype=dtype), np.roll(np.eye(8), 1, 0).astype(dtype)

    def f(x, w):
        inner = lambda x: lax.fori_loop(0, 3, lambda _, x: x @ w, x)  # noqa: E731
        return lax.fori_loop(0, 5, lambda i, x: lax.cond(i % 2 == 0, inner, lambda x: x[::-1], x), x)

    np.testing.assert_array_equal(compiled(f, x, w)[0](x, w)[0], np.roll(x, -9, 1))


def test_a_small_loop_on_a_mesh_of_one_device():
    mesh = jax.sharding.Mesh(jax.devices()[:1], ("x",))
    loop = lambda x: lax.fori_loop(0, 9, lambda _, x: x * 2, x)  # noqa: E731
    x, rows = whole(600), jax.NamedSharding(mesh, jax.P("x"))
    for f in loop, jax.shard_map(loop, mesh=mesh, in_specs=rows.spec, out_specs=rows.spec):
        check(f, (x,), x * 512, in_shardings=rows)


@pytest.mark.parametrize(
    "body",
    [
        jnp.sort,
        lambda x: x.at[jnp.array([1, 5])].add(1),
        lambda x: jnp.fft.fft(x).real / 8,
        lambda x: x + lax.top_k(x, 8)[0],
    ],
)
def test_a_loop_that_needs_the_runtime_keeps_it(body):
    assert not is_one_piece(
        runs_as_jax_does(lambda x: lax.fori_loop(0, 2, lambda _, x: body(x), x), np.arange(8.0) + 9)
    )


@pytest.mark.parametrize("dtype", [jnp.float8_e4m3fn, jnp.float8_e4m3fnuz, jnp.bfloat16, jnp.float16])
def test_a_loop_rounds_once_to_a_narrow_float(dtype):
    x = np.tile(np.float32([1.0626, -1e-4, -1e-7, 1 + 2**-8 + 2**-20, 1 + 2**-11 + 2**-22]), (3, 100))
    check(lambda x: lax.map(lambda row: row.astype(dtype), x), (x,), x.astype(dtype))


def in_loop(f):
    return lambda *stacks: lax.map(lambda args: f(*args), stacks)


def has_lapack(executable):
    return "lapack_" in executable.as_text()


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("n", "dtype"), [(1, "f8"), (3, "f4"), (5, "f8")])
def test_lu_has_the_pivots_of_lapack(n, dtype, route):
    a = np.random.default_rng(n).standard_normal((20, n, n)).astype(dtype)
    a[0], a[1], a[2, :, 0] = 0, np.eye(n)[::-1], 0
    run, executable = compiled(in_loop(lax.linalg.lu), a, route=route)
    for got, want in zip(run(a), lax.linalg.lu(a), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5)
    assert not has_lapack(executable)
    assert is_one_piece(executable)


@pytest.mark.parametrize("left", [True, False])
@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize(("transposed", "unit"), [(False, False), (True, False), (False, True)])
def test_a_triangular_solve_reads_one_triangle(left, lower, transposed, unit):
    random = np.random.default_rng(0)
    a, b = random.standard_normal((3, 4, 4)) + 4 * np.eye(4), random.standard_normal((3, 4, 2) if left else (3, 2, 4))
    used = (np.tril if lower else np.triu)(np.ones((4, 4), bool), (-1 if lower else 1) * unit)
    matrix = np.where(used, a, np.eye(4) * unit)
    inverse = np.linalg.inv(matrix.mT if transposed else matrix)
    options = {"left_side": left, "lower": lower, "transpose_a": transposed, "unit_diagonal": unit}
    run, executable = compiled(in_loop(lambda a, b: lax.linalg.triangular_solve(a, b, **options)), a, b)
    np.testing.assert_allclose(run(np.where(used, a, np.nan), b)[0], inverse @ b if left else b @ inverse)
    assert not has_lapack(executable)


def test_a_large_batch_of_small_solves_and_cholesky_factors():
    random = np.random.default_rng(0)
    a, b = random.standard_normal((2, 40, 4, 4)), random.standard_normal((2, 40, 4, 1))
    square = a @ a.mT + np.eye(4)
    want = np.linalg.cholesky(square)
    square[0, 0, 2, 2], want[0, 0] = -1, np.tril(np.full((4, 4), np.nan))
    run, executable = compiled(lambda a, b, s: (jnp.linalg.solve(a, b), jnp.linalg.cholesky(s)), a, b, square)
    solved, factor = run(a, b, square)
    np.testing.assert_allclose(solved, np.linalg.solve(a, b), rtol=1e-9)
    np.testing.assert_allclose(factor, want)
    assert not has_lapack(executable)


def test_a_singular_matrix_has_no_finite_inverse():
    a = np.tile(np.float32([[3, 3], [1, 1]]), (2, 1, 1))
    assert not np.isfinite(compiled(in_loop(jnp.linalg.inv), a)[0](a)[0]).any()


def test_a_larger_matrix_goes_to_lapack():
    a = np.eye(9)[None].repeat(2, 0)
    assert has_lapack(runs_as_jax_does(in_loop(jnp.linalg.inv), a))


def in_place(f, x, *args):
    """The results are those of the program as it is, and need no second array."""
    run, executable = compiled(f, x, *args, donate_argnums=0)
    for got, want in zip(run(x.copy(), *args), jax.jit(f)(x, *args), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-6)
    assert executable.memory_analysis().temp_size_in_bytes < x.nbytes // 20


@pytest.mark.parametrize(
    "f",
    [
        lambda x, i: (x.at[3, 3].add(1), x[3, 3]),
        lambda x, i: (x.at[i].set(7), x[i], x[i + 1].sum()),
        lambda x, i: (lax.dynamic_update_slice(x, x[2:4] * 2, (i, 0)), x[2:4]),
        lambda x, i: (x.at[jnp.array([1, 5]) + i].multiply(3), x[jnp.array([4, 8])]),
        lambda x, i: (x.at[(j := x[0, 0].astype(int) % 5), i].set(9), j),
        lambda x, i: lax.scan(lambda x, j: (x.at[j].set(0), x[j, :4]), x, jnp.arange(4) + i),
    ],
)
def test_a_small_read_does_not_make_an_update_copy(f):
    in_place(f, whole(300, 300), np.int64(3))


@pytest.mark.parametrize("first", [jnp.exp, lambda x: jnp.tanh(x) * 2 + x])
def test_a_loop_that_reads_a_donated_array_between_updates_needs_no_copy(first):
    def f(x):
        y = first(x)
        return (y + lax.fori_loop(0, 6, lambda i, total: total + y[i * 1000], np.float32(0)),)

    in_place(f, np.abs(whole(100_000)))


def test_a_slice_of_a_result_does_not_cost_it_the_donated_memory():
    def f(x):
        y = jnp.tanh(x) + 1
        return y, y[::1000]

    in_place(f, whole(100_000))
