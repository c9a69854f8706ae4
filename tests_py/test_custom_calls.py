"""FFI targets in Python and in C, their attributes, and user data."""

import ctypes
import os
import signal
import subprocess
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from jaxlib import xla_client
from support import ROOT, assert_same, counting, run_script

import goarray as ga
from goarray import ffi

FOUR = ga.ShapeDtypeStruct((4,), np.float32)


def calling(*targets):
    t = "tensor<4xf32>"
    calls = "".join(
        f"%x{i + 1} = stablehlo.custom_call @{target}(%x{i}) {{api_version = 4 : i32}} : ({t}) -> {t}\n"
        for i, target in enumerate(targets)
    )
    return f"func.func @main(%x0: {t}) -> {t} {{ {calls} return %x{len(targets)} : {t} }}"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("ffi") / "handlers.so"
    source, compiler = ROOT / "tests_py/handlers.c", os.environ.get("CC", "cc").split()
    subprocess.run([*compiler, "-shared", "-fPIC", "-I", jax.ffi.include_dir(), "-o", path, source], check=True)
    return ctypes.CDLL(str(path))


def test_a_python_handler_serves_a_program_of_jax(client):
    def norm(x, *, eps, name):
        assert (name, type(eps), x.flags.writeable) == ("rms", np.float32, False)
        return x / np.sqrt(np.mean(x * x) + eps), np.int32(ffi.current_call().device_id)

    ffi.register_ffi_target("py_norm", norm)
    x = counting(2, 3)
    call = jax.ffi.ffi_call("py_norm", (x, jax.ShapeDtypeStruct((), np.int32)))
    text = jax.jit(lambda x: call(x, eps=np.float32(0.5), name="rms")).lower(x).as_text()
    y, device = ga.compile(text, ga.devices()[3])(x)
    assert_same(y, x / np.sqrt(np.mean(x * x) + np.float32(0.5)))
    assert device.item() == 3


def test_attributes_keep_their_types_and_bits():
    given = {
        "flag": True, "n": -(2**63), "u": np.uint64(2**64 - 1), "small": np.int8(-3), "nan": np.float32("nan"),
        "zero": -0.0, "sizes": np.array([1, 2], np.int32), "bytes": np.array([255], np.uint8),
        "none": np.zeros(0, np.float64), "weights": np.array([0.5, np.inf], np.float32),
    }  # fmt: skip
    seen = {}
    ffi.register_ffi_target("py_attributes", lambda **attributes: seen.update(attributes))
    ffi.ffi_call("py_attributes", None, has_side_effect=True)(**given, text='é"\n', inner={"a b": 1})
    ffi.ffi_call("py_attributes", None, has_side_effect=True)(opaque=b"\x80\xff\0a")
    assert seen.pop("opaque") == b"\x80\xff\0a"
    assert (seen.pop("text"), seen.pop("inner")) == ('é"\n', {"a b": 1})
    assert seen.keys() == given.keys()
    for name, value in given.items():
        assert_same(seen[name], value)
    with pytest.raises(TypeError, match="the attribute z is 1j"):
        ffi.ffi_call("py_attributes", None)(z=1j)


def test_layouts_and_aliases():
    ffi.register_ffi_target("py_same_bytes", lambda x: x)
    x = counting(2, 3)
    assert_same(ffi.ffi_call("py_same_bytes", x, input_layouts=[(1, 0)])(x), x.T.reshape(2, 3))
    assert_same(ffi.ffi_call("py_same_bytes", x, input_output_aliases={0: 0})(x), x)
    with pytest.raises(ValueError, match="input_output_aliases"):
        ffi.ffi_call("py_same_bytes", x, input_output_aliases={1: 0})(x)


def test_a_later_handler_replaces_the_first(client):
    ffi.register_ffi_target("py_replaced", lambda x: 1 / 0)
    run = ga.compile(calling("py_replaced"))
    with pytest.raises(ZeroDivisionError):
        run(counting(4))
    ffi.register_ffi_target("py_replaced", lambda x: x[:2])
    with pytest.raises(ValueError, match=r"handler of 'py_replaced': result 0 is float32\[2\]; .* float32\[4\]"):
        run(counting(4))
    ffi.register_ffi_target("py_replaced", np.negative)
    assert_same(run(counting(4))[0], -counting(4))


@pytest.mark.parametrize(
    "form", [lambda f: f, ffi.pycapsule, jax.ffi.pycapsule, lambda f: ctypes.cast(f, ctypes.c_void_p).value]
)
def test_a_c_handler_gets_an_attribute(library, form):
    ffi.register_ffi_target("c_attribute", form(library.fill_from_attribute), "Host")
    assert_same(ffi.ffi_call("c_attribute", FOUR)(value=np.float32(3)), np.full(4, 3, np.float32))


def test_a_c_handler_fails(library, client):
    ffi.register_ffi_target("c_failing", library.fill_from_attribute)
    with pytest.raises(ga.XlaRuntimeError, match='"c_failing": C wants one attribute'):
        ga.block_until_ready(ga.compile(calling("c_failing"))(counting(4)))


def test_user_data_reaches_c_and_python(library, client):
    def add(x):
        call = ffi.current_call()
        assert (call.target, call.results) == ("py_user_data", (FOUR,))
        return x + call.user_data["offset"]

    ffi.register_ffi_target("c_user_data", library.fill_from_user_data)
    ffi.register_ffi_target("py_user_data", add)
    ffi.register_ffi_type_id("fill", ctypes.c_int64.in_dll(library, "fill_type"))
    only_c, both = ga.compile(calling("c_user_data")), ga.compile(calling("c_user_data", "py_user_data"))
    outer, inner = (ffi.ExecuteContext({"fill": ctypes.c_float(n), "offset": 0.5}) for n in (42, 7))
    results = outer.run(lambda x: [only_c(x), inner.run(both, x), both(x)], counting(4))
    assert [y[0].tolist() for y in results] == [[42] * 4, [7.5] * 4, [42.5] * 4]
    with pytest.raises(ga.XlaRuntimeError, match="not found in execution context"):
        ga.block_until_ready(only_c(counting(4)))
    with pytest.raises(RuntimeError, match="not in a handler"):
        ffi.current_call()


def test_user_data_outlives_a_call_that_a_signal_handler_abandons(library):
    (has_entered, entered), (released, release) = os.pipe(), os.pipe()
    ctypes.c_int.in_dll(library, "entered").value, ctypes.c_int.in_dll(library, "released").value = entered, released
    ffi.register_ffi_target("c_late", library.fill_late)
    ffi.register_ffi_type_id("fill", ctypes.c_int64.in_dll(library, "fill_type"))
    run, data = ga.compile(calling("c_late")), ctypes.c_float(1)
    context, alive = ffi.ExecuteContext({"fill": data}), weakref.ref(data)

    def interrupt():
        os.read(has_entered, 1)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    earlier = signal.signal(signal.SIGUSR1, lambda *_: 1 / 0)
    try:
        threading.Thread(target=interrupt).start()
        with pytest.raises(ZeroDivisionError):
            context.run(run, counting(4))
        del context, data
        assert alive() is not None
    finally:
        signal.signal(signal.SIGUSR1, earlier)
        os.write(release, b"x")
    deadline = time.monotonic() + 10
    while alive() is not None:
        assert time.monotonic() < deadline
        ffi.ExecuteContext({}).run(time.sleep, 0.001)
    for end in has_entered, entered, released, release:
        os.close(end)


def test_a_handler_gets_the_id_that_its_device_has_in_a_group():
    ffi.register_ffi_target("py_device", lambda x: np.full_like(x, ffi.current_call().device_id))

    def process(group):
        with ga.Client("cpu", device_count=2, group=group) as client:
            device = client.local_devices()[1]
            return device.id, ga.compile(calling("py_device"), device)(counting(4))[0].tolist()

    with ThreadPoolExecutor(2) as pool:
        seen = dict(pool.map(process, ga.distributed.in_memory_group(2)))
    assert len(seen) == 2
    assert seen == {device: [device] * 4 for device in seen}


def test_a_target_that_the_compiler_rewrites_needs_no_handler():
    text = """HloModule same_padding
    add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
    ENTRY main {
      x = f32[4] parameter(0)
      n = s32[] parameter(1)
      first = f32[<=4] set-dimension-size(x, n), dimensions={0}
      zero = f32[] constant(0)
      sums = f32[<=4] custom-call(first, zero), custom_call_target="DynamicReduceWindowSamePadding",
        window={size=3 pad=1_1}, to_apply=add
      ROOT total = f32[] reduce(sums, zero), dimensions={0}, to_apply=add
    }"""
    module = xla_client.hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
    assert ga.compile(module)(counting(4), np.int32(3))[0].item() == 1 + 3 + 3


def test_missing_targets_are_listed_in_one_error():
    ffi.register_ffi_target("py_present", np.negative)
    ffi.register_ffi_target("only_on_a_gpu", 1 << 20, "cuda")
    with pytest.raises(ga.XlaRuntimeError, match='no handler for cpu: "absent", "only_on_a_gpu"; register') as raised:
        ga.compile(calling("only_on_a_gpu", "py_present", "absent"))
    assert raised.value.code.name == "NOT_FOUND"


def test_a_stored_program_needs_its_targets_in_the_new_process(tmp_path):
    ffi.register_ffi_target("py_stored", np.negative)
    (tmp_path / "program").write_bytes(ga.compile(calling("py_stored")).serialize())
    script = f"""
        import pathlib, numpy as np, goarray as ga
        stored = pathlib.Path({str(tmp_path / "program")!r}).read_bytes()
        try:
            ga.deserialize_executable(stored)
        except ga.XlaRuntimeError as error:
            print("py_stored" in str(error), error.code.name)
        ga.ffi.register_ffi_target("py_stored", np.square)
        print(ga.deserialize_executable(stored)(np.arange(4, dtype="f"))[0].tolist())
    """
    assert run_script(script).splitlines() == ["True NOT_FOUND", "[0.0, 1.0, 4.0, 9.0]"]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((1, print), TypeError, "the name is 1"),
        (("a\0", print), ValueError, "no NUL"),
        (("Sharding", print), ValueError, "the compiler itself"),
        (("bad", "text"), TypeError, "want a function, a capsule"),
        (("bad", ctypes.c_float(1)), TypeError, "want a function, a capsule"),
        (("bad", 0), ValueError, "address is 0"),
        (("bad", ctypes.c_void_p()), ValueError, "address is 0"),
        (("bad", 1 << 20, ""), ValueError, "the platform"),
        (("bad", print, "cpu", 0), ValueError, "only the typed FFI"),
    ],
)
def test_bad_registrations(arguments, error, message):
    with pytest.raises(error, match=message):
        ffi.register_ffi_target(*arguments)
