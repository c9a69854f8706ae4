import sys
import threading

import numpy as np
import pytest
from support import assert_same, counting, doubling, run_script

import goarray as ga

LEVELS = ["allow", "log", "disallow", "log_explicit", "disallow_explicit"]


def transfers():
    """For each direction, the implicit ways to transfer and the explicit ones."""
    host, second = counting(4), ga.devices()[1]
    x, scalar, run = ga.device_put(host), ga.device_put(1.5), ga.compile(doubling(), second)
    return {
        "host_to_device": ([lambda: run(host)], [lambda: ga.device_put(host), lambda: ga.device_put({"a": 1})]),
        "device_to_host": (
            [lambda: np.asarray(x), lambda: float(scalar), x.tolist, lambda: np.sum(np.array(x))],
            [lambda: ga.device_get(x), lambda: ga.RawBuffer(x).read()],
        ),
        "device_to_device": ([lambda: run(x)], [lambda: ga.device_put(x, second)]),
    }


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("guarded", ["host_to_device", "device_to_host", "device_to_device"])
def test_each_level_acts_on_its_direction_alone(client, guarded, level, caplog):
    for direction, ways in transfers().items():
        for kind, calls in zip(("implicit", "explicit"), ways, strict=True):
            acts = direction == guarded and (kind == "implicit" or level.endswith("_explicit"))
            what = f"an {kind} {direction.replace('_', '-')} transfer of "
            for call in calls:
                caplog.clear()
                with getattr(ga, f"transfer_guard_{guarded}")(level):
                    if acts and level.startswith("disallow"):
                        with pytest.raises(ga.XlaRuntimeError, match=f"guard disallows {what}"):
                            call()
                    else:
                        call()
                assert [what in line for line in caplog.messages] == [True] * (acts and level.startswith("log"))


def test_a_logged_line_names_the_value_and_the_place(client, caplog):
    x = ga.device_put(counting(2, 3))
    with ga.transfer_guard("log"):
        np.asarray(x)
        line = sys._getframe().f_lineno - 1
    assert caplog.messages == [
        f"goarray: an implicit device-to-host transfer of float32[2,3] from cpu:0/device, at {__file__}:{line}"
    ]


def test_what_moves_nothing_is_allowed(client):
    x, run = ga.device_put(counting(4)), ga.compile(doubling())
    with ga.transfer_guard("disallow_explicit"):
        (y,) = run(ga.device_put(x, ga.devices()[0]).clone())
        y.block_until_ready()
    assert_same(y, 2 * counting(4))


def test_a_refusal_leaves_donated_arguments_usable(client):
    x = ga.device_put(counting(4))
    run = ga.compile(doubling(parameter="tf.aliasing_output = 0 : i32"), ga.devices()[1])
    with ga.transfer_guard("disallow"), pytest.raises(ga.XlaRuntimeError, match="argument 0"):
        run(x)
    assert_same(x, counting(4))


def test_guards_nest_and_belong_to_their_thread():
    x, seen = ga.device_put(1), []
    with ga.transfer_guard("disallow"):
        thread = threading.Thread(target=lambda: seen.append(int(x)))
        thread.start()
        thread.join()
        with ga.transfer_guard_device_to_host("allow"):
            seen.append(int(x))
        with pytest.raises(ga.XlaRuntimeError, match="disallows"):
            int(x)
    assert [*seen, int(x)] == [1, 1, 1]


def test_the_process_wide_level_can_be_set_before_first_use():
    script = """
        import sys, goarray as ga
        ga.config.update("transfer_guard", "disallow")
        assert "goarray._native" not in sys.modules
        x = ga.device_put(7)
        with ga.transfer_guard("allow"):
            print(int(x))
        try:
            int(x)
        except ga.XlaRuntimeError as error:
            print(error.code.name)
    """
    assert run_script(script).split() == ["7", "INVALID_ARGUMENT"]


def test_a_wrong_level_is_named():
    with pytest.raises(ValueError, match="got 'deny'; want 'allow' or 'log'"), ga.transfer_guard("deny"):
        pass
    with pytest.raises(ValueError, match="got 'abort'; want 'allow' or 'log' or 'fatal'"):
        ga.config.array_garbage_collection_guard = "abort"
    with pytest.raises(TypeError, match="got 1; want True or False"):
        ga.config.tracebacks = 1


def test_files_are_not_guarded(tmp_path):
    host = counting(4, dtype=np.float64)
    ga.config.enable_x64 = False
    with ga.transfer_guard("disallow_explicit"):
        ga.save(tmp_path / "x.npy", host)
        x = ga.load(tmp_path / "x.npy")
    assert_same(x, host.astype(np.float32))
