"""Products and convolutions, as kernels and as rewrites, against NumPy."""

import random

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from random_programs.operations.windows import convolved
from tuning_support import ROUTES, check, compiled, kernels_in, maximum, minimum, odd, whole

import goarray as ga
import goarray.numpy as xp

BF16 = ml_dtypes.bfloat16
pytestmark = pytest.mark.filterwarnings("ignore:invalid value")


def einsum(formula, x, w, dtype=None):
    return (np.einsum(formula, x.astype(float), w.astype(float)) + 0.0).astype(dtype or x.dtype)


def by_rows(count):
    return jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:count], ("x",)), jax.P("x"))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("formula", "left", "right"),
    [
        ("mk,kn->mn", (37, 50), (50, 131)),
        ("mk,nk->mn", (7, 1601), (67, 1601)),
        ("km,kn->nm", (50, 37), (50, 32)),
        ("k,kn->n", (301,), (301, 203)),
        ("mk,k->m", (301, 203), (203,)),
        ("mk,kn->mn", (500, 40), (40, 7)),
        ("bmk,bkn->bmn", (5, 13, 24), (5, 24, 33)),
        ("mbjk,kbnj->bmn", (9, 3, 4, 10), (10, 3, 70, 4)),
    ],
)
def test_a_product_is_one_kernel_in_any_layout(formula, left, right, route):
    x, w = odd(*left), whole(*right)
    check(lambda x, w: jnp.einsum(formula, x, w), (x, w), einsum(formula, x, w), kernels=["product"], route=route)


@pytest.mark.parametrize("rows", [1, 4, 13])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("dtype", [BF16, np.float16, np.int8, np.uint8])
def test_narrow_weights_are_read_as_they_are(dtype, transposed, rows):
    x, w = whole(rows, 259), whole(*((523, 259) if transposed else (259, 523)), dtype=dtype, most=100)
    want = einsum("mk,nk->mn" if transposed else "mk,kn->mn", x, w)
    executable = check(lambda x, w: x @ (w.T if transposed else w).astype("f4"), (x, w), want, kernels=["product"])
    assert executable.memory_analysis().temp_size_in_bytes < w.nbytes / 2


def test_weights_that_are_repeated_for_a_batch_are_read_once():
    x, w = whole(8, 20, 100), whole(100, 100)
    f = lambda x, w: x @ jnp.broadcast_to(w.T, (8, 100, 100))  # noqa: E731
    assert "f32[8,100,100]" not in check(f, (x, w), einsum("bmk,nk->bmn", x, w), kernels=["product"]).as_text()


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("formula", ["mk,kn->mn", "km,nk->mn"])
def test_a_float64_product_keeps_its_digits(formula, constant):
    x, w = odd(67, 67, dtype=float) * (2**30 + 1), whole(67, 67, dtype=float)
    f = lambda x, v: jnp.einsum(formula, x, w if constant else v) + 1  # noqa: E731
    check(f, (x, w), einsum(formula, x, w) + 1, kernels=["product"])


def test_a_bfloat16_product_adds_in_float32_and_rounds_once():
    x, w = whole(3, 2000, dtype=BF16), whole(2000, 40, dtype=BF16)
    check(jnp.matmul, (x, w), einsum("mk,kn->mn", x, w), kernels=["product"])


def test_weights_that_are_narrowed_are_rounded_first():
    x, w = whole(8, 100), whole(100, 64) * np.float32(1 + 2**-12)
    check(lambda x, w: x @ w.astype("i1").astype("f4"), (x, w), einsum("mk,kn->mn", x, np.trunc(w)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, BF16, np.int8, np.uint32, np.complex64])
@pytest.mark.parametrize("devices", [1, 4])
def test_a_batch_of_small_products_is_unrolled(dtype, devices):
    x, w = whole(100, 3, 5, dtype=dtype), whole(100, 5, 2, dtype=dtype)
    want = (x.astype(complex) @ w.astype(complex) + 0) if dtype == np.complex64 else einsum("bmk,bkn->bmn", x, w)
    check(jnp.matmul, (x, w), want.astype(dtype), lacks="dot", in_shardings=by_rows(devices))


@pytest.mark.parametrize("dtype", [np.float32, BF16])
@pytest.mark.parametrize("formula", ["bmk,bkn->bmn", "kbm,bnk->bmn"])
def test_a_large_batch_of_narrow_products_is_a_kernel(formula, dtype):
    sizes = {"b": 900, "m": 7, "k": 5, "n": 11}
    x, w = (odd(*map(sizes.get, axes), dtype=dtype) for axes in formula[:7].split(","))
    check(lambda x, w: jnp.einsum(formula, x, w), (x, w), einsum(formula, x, w), kernels=["product"])


def test_a_float64_matrix_times_a_vector_is_a_kernel():
    x, w = odd(403, 333, dtype=float) * (2**30 + 1), whole(333, dtype=float)
    check(jnp.matmul, (x, w), einsum("mk,k->m", x, w), kernels=["product"])


@pytest.mark.parametrize(
    ("steps", "in_numpy"),
    [
        (lambda y, v, a: jax.nn.relu(y + v), lambda y, v, a: maximum(y + v, np.float32(0))),
        (lambda y, v, a: jnp.maximum(y * v, 0), lambda y, v, a: maximum(y * v, np.float32(0))),
        (lambda y, v, a: jnp.minimum(y * v, 0), lambda y, v, a: minimum(y * v, np.float32(0))),
        (lambda y, v, a: jnp.maximum(y * v, -0.0), lambda y, v, a: maximum(y * v, np.float32(-0.0))),
        (lambda y, v, a: lax.clamp(-2.0, (y - v) * v, 6.0), lambda y, v, a: np.clip((y - v) * v, -2, 6)),
        (lambda y, v, a: (a + y) * a * 3, lambda y, v, a: (a + y) * a * 3),
        (lambda y, v, a: (v - y) - a, lambda y, v, a: (v - y) - a),
        (lambda y, v, a: (y.T + v).T + v, lambda y, v, a: y + v[:, None] + v),
        (lambda y, v, a: y.T * v[:, None] + a, lambda y, v, a: (y * v).T + a),
        (lambda y, v, a: y.reshape(35, 140) + 2, lambda y, v, a: y.reshape(35, 140) + 2),
        (lambda y, v, a: (y + v) * y, lambda y, v, a: (y + v) * y),
    ],
)
def test_steps_after_a_product_keep_nan_and_the_sign_of_zero(steps, in_numpy):
    x, w, v, a = odd(70, 9), whole(9, 70), odd(70), odd(70, 70, seed=1)
    with jax.enable_x64(False):
        check(lambda x, w, v, a: steps(x @ w, v, a), (x, w, v, a), in_numpy(einsum("mk,kn->mn", x, w), v, a))


def test_a_bias_a_residual_and_a_relu_are_part_of_the_kernel():
    x, w, v = whole(70, 70), whole(70, 70, seed=1), whole(70)
    want = maximum(einsum("mk,kn->mn", x, w) + v + x, np.float32(0))
    executable = check(lambda x, w, v: jax.nn.relu(x @ w + v + x), (x, w, v), want, lacks="maximum")
    assert " add(" not in executable.as_text()


def draw_convolution(seed):
    d = random.Random(seed)
    space = d.choice(["H", "HW", "HW"])
    layouts = tuple("".join(d.sample(letters + space, 2 + len(space))) for letters in ("NC", "OI", "NC"))
    if layouts[1].find("W") in range(layouts[1].find("H")):  # JAX lists the axes of space in the kernel's order
        layouts = tuple(layout.translate(str.maketrans("HW", "WH")) for layout in layouts)
    channels = d.choice([3, 8, 20, 72])
    groups = d.choice([1, 1, channels, channels, 4 if channels % 4 == 0 else 1])
    outputs = groups * (d.choice([1, 1, 2]) if groups == channels else d.choice([5, 16, 70]))
    sizes = {
        "N": d.choice([1, 3]),
        "C": channels,
        "H": d.randint(30, 45) * (30 if space == "H" else 1),
        "W": d.randint(30, 45),
    }
    kernel = {"O": outputs, "I": channels // groups, "H": d.choice([1, 3, 4]), "W": d.choice([2, 3])}
    geometry = {
        "strides": [d.choice([1, 1, 2]) for _ in space],
        "padding": [(d.randint(-2, 4), d.randint(-2, 4)) for _ in space],
        "base_dilation": [d.choice([1, 1, 2]) for _ in space],
        "dilation": [d.choice([1, 1, 3]) for _ in space],
    }
    return [sizes[c] for c in layouts[0]], [kernel[c] for c in layouts[1]], layouts, groups, geometry


@pytest.mark.parametrize("seed", range(36))
def test_convolutions_of_any_layout_stride_dilation_and_grouping(seed):
    shape, kernel, layouts, groups, geometry = draw_convolution(seed)
    dtype = [np.float32, np.float32, np.float32, np.float16, np.float64, np.int32][seed % 6]
    x, w = whole(*shape, dtype=dtype, most=1), whole(*kernel, dtype=dtype, most=1)
    f = lambda x, w: lax.conv_general_dilated(x, w, *geometry.values(), layouts, groups)  # noqa: E731
    run, executable = compiled(f, x, w, route=ROUTES[seed % 5 % 2])
    wide = np.int64 if dtype == np.int32 else dtype
    np.testing.assert_array_equal(run(x, w)[0], convolved(x.astype(wide), w.astype(wide), layouts, groups, **geometry))
    assert dtype in (np.float64, np.int32) or kernels_in(executable) == ["product"] or np.prod(shape) < 8000


def test_a_reversed_window():
    x, w = whole(1, 40, 40, 8), whole(3, 2, 8, 16)
    text = jax.jit(lambda x, w: lax.conv_general_dilated(x, w, (1, 1), "VALID", None, None, ("NHWC", "HWIO", "NHWC")))
    text = text.lower(x, w).as_text().replace("window = {", "window = {reverse = [true, false], ").replace(", }", "}")
    text = text.replace(", reverse = [false, false]", "")
    want = convolved(x, w[::-1], ("NHWC", "HWIO", "NHWC"), 1, (1, 1), [(0, 0)] * 2, (1, 1), (1, 1))
    np.testing.assert_array_equal(ga.compile(text)(x, w)[0], want)


@pytest.mark.parametrize("groups", [1, 16])
def test_a_sharded_convolution_is_rewritten_and_stays_sharded(groups):
    x, w, layouts = whole(4, 16, 20, 20), whole(16, 16 // groups, 3, 3), ("NCHW", "OIHW", "NCHW")
    want = convolved(x, w, layouts, groups, (1, 1), [(1, 1)] * 2, (1, 1), (1, 1)) + np.float32(0)
    f = lambda x, w: lax.conv_general_dilated(x, w, (1, 1), "SAME", feature_group_count=groups)  # noqa: E731
    executable = check(f, (x, w), want, kernels=[], lacks="all-gather", in_shardings=(by_rows(4), None))
    assert (" convolution(" in executable.as_text()) == (groups == 1)


def test_a_sharded_bfloat16_row_is_repeated():
    x, w = whole(1, 64, dtype=BF16, most=1), whole(64, 1024, dtype=BF16, most=1)
    columns = jax.NamedSharding(by_rows(4).mesh, jax.P(None, "x"))
    executable = check(jnp.matmul, (x, w), einsum("mk,kn->mn", x, w), kernels=[], in_shardings=(None, columns))
    assert "[2,256]" in executable.as_text()


def test_each_device_runs_kernels_inside_shard_map():
    x, w, rows = whole(128, 50), whole(50, 64), by_rows(4)
    f = jax.shard_map(
        lambda x, w: lax.psum(x @ w, "x"), mesh=rows.mesh, in_specs=(jax.P("x"), jax.P()), out_specs=jax.P()
    )
    check(f, (x, w), einsum("bmk,kn->mn", x.reshape(4, 32, 50), w), kernels=["product"])


@pytest.mark.parametrize("route", ROUTES)
def test_constant_weights_are_packed_by_the_compiler(route):
    x, w, k = whole(1, 10, 12, 12), whole(100, 100), whole(100, 10, 3, 3)
    want = einsum(
        "ncij,oc->nijo", convolved(x, k, ("NCHW", "OIHW", "NCHW"), 1, (1, 1), [(0, 0)] * 2, (1, 1), (1, 1)), w
    )
    f = lambda x: lax.conv(x, k, (1, 1), "VALID").transpose(0, 2, 3, 1) @ jnp.asarray(w).T  # noqa: E731
    executable = check(f, (x,), want, kernels=["product"] * 2, route=route)
    assert "f32[1,2,100,64]" in executable.as_text() or "f32[1,7,100,16]" in executable.as_text()


def test_a_loop_packs_its_weights_before_it_starts():
    x, w = whole(8, 64, most=1), np.roll(np.eye(64, dtype=np.float32), 1, 0)
    f = lambda x, w: lax.fori_loop(0, 5, lambda _, x: x @ w.T, x)  # noqa: E731
    executable = check(f, (x, w), np.roll(x, 5, 1) + 0, kernels=["pack", "product"])
    assert "_pack" in executable.as_text().split("ENTRY")[1]


def test_the_cost_analysis_counts_a_kernel():
    costs = compiled(jnp.matmul, whole(40, 50), whole(50, 60))[1].cost_analysis()
    assert costs["flops"] == 2 * 40 * 50 * 60
    assert costs["bytes accessed"] == pytest.approx(4 * (40 * 50 + 50 * 60 + 40 * 60), abs=16)


def test_jit_and_eager_operations_are_tuned():
    x, w = whole(40, 50), whole(50, 60)
    np.testing.assert_array_equal(xp.asarray(x) @ xp.asarray(w), x @ w)
    assert "goarray_v1_product" in ga.jit(lambda x, w: x @ w).lower(x, w).compile().as_text()


def test_one_option_turns_tuning_off():
    x, w = whole(40, 50), whole(50, 60)
    check(jnp.matmul, (x, w), einsum("mk,kn->mn", x, w), kernels=[], options={"goarray_tune": False})
    with pytest.raises(TypeError, match='goarray_tune is "no"; want true or false'):
        compiled(jnp.matmul, x, w, options={"goarray_tune": "no"})


def test_a_product_with_the_wrong_result_type_is_still_refused():
    text = jax.jit(jnp.matmul).lower(whole(40, 50), whole(50, 60)).as_text().replace("40x60", "60x40")
    with pytest.raises(ga.XlaRuntimeError):
        ga.compile(text)
