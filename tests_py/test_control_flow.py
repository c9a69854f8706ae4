import numpy as np
import pytest
from support import assert_same, counting, named

import goarray as ga
import goarray.numpy as xp


def test_cond():
    def f(x):
        return ga.cond(x.sum() > 0, lambda y: {"a": y * x, "b": 0}, lambda y: {"b": x[0], "a": -y}, x + 1)

    jitted = ga.jit(f)
    for made in (jitted(counting(3)), f(ga.device_put(counting(3)))):
        assert_same(made["a"], counting(3) * (counting(3) + 1))
        assert_same(made["b"], np.float32(0))
    assert jitted(-counting(3) - 1)["b"].item() == -1


def test_while_loop_gives_a_python_number_the_bodys_dtype():
    def collatz(n):
        def step(state):
            n, count, total = state
            return ga.cond(n % 2, lambda: 3 * n + 1, lambda: n // 2), count + 1, total + n.astype("f4")

        return ga.while_loop(lambda state: state[0] > 1, step, (n, 0, 0))[1:]

    jitted = ga.jit(collatz)
    assert [(x.item(), x.dtype) for x in jitted(np.int16(6))] == [(8, np.int64), (54, np.float32)]
    assert jitted(np.int16(1))[0].item() == 0


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_over_uneven_shards(reverse):
    host, traces = counting(7, 3), []

    def step(total, row):
        traces.append(None)
        return total + row["x"], (total, None)

    xs = {"x": ga.device_put(host, named((4,), "x"))}
    total, (before, nothing) = ga.scan(step, xp.zeros(3, dtype="f4"), xs, reverse=reverse)
    order = slice(None, None, -1 if reverse else 1)
    assert_same(total, host.sum(0))
    assert_same(before, (host[order].cumsum(0) - host[order])[order])
    assert (nothing, len(traces)) == (None, 1)


def test_scan_without_inputs_or_steps_and_inside_another():
    def f(empty):
        def outer(n, _):
            return n + 1, ga.scan(lambda c, _: (c * 2, c), n, None, 3)[1]

        return ga.scan(outer, 1, length=2)[1], ga.scan(lambda c, x: (c + 1, x), 0, empty)

    table, (count, rows) = ga.jit(f)(np.zeros((0, 2)))
    assert (table.tolist(), count.item(), rows.shape) == ([[1, 2, 4], [2, 4, 8]], 0, (0, 2))


def test_outside_jit_a_loop_sees_its_scope_anew_and_compiles_once(monkeypatch):
    def count_to(limit):
        return ga.while_loop(lambda n: n < limit, lambda n: n + 1, 0).item()

    assert count_to(ga.device_put(3)) == 3
    monkeypatch.delattr("goarray._trace.lowering.compile")
    assert count_to(ga.device_put(5)) == 5


def test_ordered_effects_pass_through_branches_and_loops():
    seen = []

    def note(x):
        ga.io_callback(lambda x: seen.append(x.item()), None, x, ordered=True)

    def f(xs):
        def step(carry, x):
            ga.cond(x % 2 == 0, note, lambda x: None, x)
            return carry, x

        note(-1)
        _, ys = ga.scan(step, None, xs)
        ga.while_loop(lambda n: n < 12, lambda n: (note(n), n + 1)[1], 10)
        note(-2)
        return ys

    assert ga.jit(f)(np.arange(5)).tolist() == [*range(5)]
    assert seen == [-1, 0, 2, 4, 10, 11, -2]


def leak(x):
    kept = []
    ga.cond(True, lambda: kept.append(x + 1), lambda: None)
    return kept[0] + 1


@pytest.mark.parametrize(
    ("use", "error", "text"),
    [
        (lambda x: ga.cond(x, list, list), TypeError, r"cond: pred is Tracer\(float32\[3\]\); want a scalar"),
        (lambda x: ga.cond(True, 1, list), TypeError, "true_fun is 1"),
        (lambda x: ga.cond(True, lambda: x, lambda: x[1:]), TypeError, r"float32\[3\], and .* float32\[2\]"),
        (lambda x: ga.cond(True, lambda: x, lambda: [x]), TypeError, "an array where .* a list of 1"),
        (lambda x: ga.while_loop(xp.any, lambda x: x.astype("f8"), x), TypeError, r"returns float64\[3\]"),
        (lambda x: ga.while_loop(xp.any, lambda x: None, x), TypeError, "has None; want the same nesting"),
        (lambda x: ga.while_loop(xp.sin, xp.sin, x), TypeError, "what cond_fun returns"),
        (lambda x: ga.scan(lambda c, x: c, 0, x), TypeError, "want a pair"),
        (lambda x: ga.scan(divmod, 0, x, length=2), ValueError, r"the lengths \[3, 2\]"),
        (lambda x: ga.scan(divmod, 0), ValueError, r"the lengths \[\]"),
        (lambda x: ga.scan(divmod, 0, x[0]), ValueError, "xs has a scalar"),
        (leak, TypeError, "has escaped"),
    ],
)
def test_bad_input(use, error, text):
    with pytest.raises(error, match=text):
        ga.jit(use).lower(counting(3))
