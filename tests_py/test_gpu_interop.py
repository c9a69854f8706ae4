"""Memory that a GPU shares with another library. tests_go/gpu_interop_test.go holds the stand-in's work back."""

import importlib.util

import numpy as np
import pytest
from support import assert_same, counting, run_script

import goarray as ga


def test_a_slice_that_is_misaligned_is_copied_or_refused_at_once(cuda):
    whole = ga.device_put(counting(9)).block_until_ready()

    def tail(offset, **copy):
        address = whole.unsafe_buffer_pointer() + 4 * offset
        return ga.from_device_pointer(address, (9 - offset,), np.float32, whole.device, owner=whole, **copy)

    for copy in (None, True):
        assert_same(tail(1, copy=copy) + 1, counting(9)[1:] + 1)
    with pytest.raises(BufferError, match="aligned to 16 bytes"):
        tail(1, copy=False)
    assert_same(tail(4, copy=False) + 1, counting(9)[4:] + 1)


@pytest.mark.parametrize("offset", [1, 4, 8, 12])
@pytest.mark.parametrize("copy", [None, True])
def test_the_cpu_copies_what_is_not_aligned_to_64_bytes(offset, copy):
    whole = ga.device_put(counting(20)).block_until_ready()
    address = whole.unsafe_buffer_pointer() + 4 * offset
    tail = ga.from_device_pointer(address, (20 - offset,), np.float32, whole.device, owner=whole, copy=copy)
    assert_same(tail, counting(20)[offset:])


def test_both_protocols_share(gpu):
    x = ga.device_put(counting(4, 16), gpu.devices()[0])
    for y in (ga.from_cuda_array_interface(x, device=x.device), ga.from_dlpack(x.__dlpack__(), device=x.device)):
        assert y.unsafe_buffer_pointer() == x.unsafe_buffer_pointer()
        assert_same(y, counting(4, 16))


def test_neither_pytorch_nor_goarray_reuses_what_the_other_has_yet_to_read(gpus):
    if importlib.util.find_spec("torch") is None:
        pytest.skip("needs PyTorch")
    script = """
        import numpy as np, torch, goarray as ga

        slow, add = ga.jit(lambda a: a @ a @ a @ a), ga.jit(lambda x: x + 1)
        a, zeros = ga.device_put([np.zeros((8192, 8192)), np.zeros(1 << 20, "f")])
        ga.block_until_ready([slow(a), add(zeros), add(ga.from_dlpack(torch.ones(1 << 20, device="cuda")))])
        torch.full((1,), 5.0, device="cuda") + 0, torch.cuda._sleep(1)  # loading a kernel waits for the GPU

        x = ga.from_dlpack(torch.ones(1 << 20, device="cuda"))
        slow(a)
        y = add(x)
        del x
        ga.device_put(0)
        reused = [torch.full((1 << 20,), 5.0, device="cuda") for _ in range(8)]
        print(np.unique(np.asarray(y)))

        t = torch.from_dlpack(add(zeros))
        torch.cuda._sleep(10**9)
        copied = t + 0
        del t
        reused = [add(y) for _ in range(8)]
        print(np.unique(copied.cpu().numpy()))

        t = torch.arange(12.0, device="cuda")
        print(add(ga.from_dlpack(t[9:])).tolist(), ga.from_dlpack(t[1:5].reshape(2, 2).T, copy=True).tolist())
    """
    lines = run_script(script, GOARRAY_PLATFORM="cuda").splitlines()
    assert lines == ["[2.]", "[1.]", "[10.0, 11.0, 12.0] [[1.0, 3.0], [2.0, 4.0]]"]
