"""Fills an array in Numba, runs a compiled program on it, and reads the result in NumPy, with no copy."""

import numba
import numpy as np

import goarray as ga
from goarray import shared

SIZE = 1 << 20
SQUARE = f"""func.func @main(%x: tensor<{SIZE}xf32>) -> tensor<{SIZE}xf32> {{
  %y = stablehlo.multiply %x, %x : tensor<{SIZE}xf32>
  return %y : tensor<{SIZE}xf32>
}}"""


def wave(size: int) -> shared.ndarray:
    values = shared.ndarray(size, np.float32)
    for i in range(size):
        values[i] = np.sin(i / 1000)
    return values


square = ga.compile(SQUARE)
before = shared.stats()["allocations"]

values = numba.njit(wave)(SIZE)  # Numba allocates from the runtime
x = ga.device_put(values, may_alias=True)  # the device reads that memory
result = np.asarray(square(x)[0])  # and NumPy reads the device's

counts = ga.default_client().stats()
print(f"Shared allocations: {shared.stats()['allocations'] - before}")
print(f"Bytes copied to the device: {counts['host_to_device']}, and from it: {counts['device_to_host']}")
print(f"The device's array is at Numba's address: {x.unsafe_buffer_pointer() == values.ctypes.data}")
np.testing.assert_allclose(result, np.sin(np.arange(SIZE) / 1000) ** 2, atol=1e-6)
print("The result matches NumPy.")
