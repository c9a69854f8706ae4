"""The dtypes that programs use, and the values of them that every order of evaluation agrees on."""

import ml_dtypes
import numpy as np

BOOL, BFLOAT16 = np.dtype(bool), np.dtype(ml_dtypes.bfloat16)
INTEGERS = [np.dtype(code) for code in ("i1", "i1", "i2", "i4", "i4", "i4", "i8", "u1", "u1", "u2", "u4", "u8")]
FLOATS = [np.dtype(code) for code in ("f4",) * 8 + ("f8", "f8", "f2", BFLOAT16)]
NUMBERS = INTEGERS + FLOATS
INDEXES = [np.dtype(code) for code in ("i4", "i4", "i4", "i4", "i8", "i8", "i1", "u1", "i2", "u4")]

# Whole numbers up to twice these are exact, which leaves room for the compiler to regroup a sum.
_EXACT = {"bfloat16": 128, "float16": 1024, "float32": 2**22, "float64": 2**22}


class UnsuitableError(Exception):
    """The program is invalid, or has more than one right result."""


def require(condition):
    if not condition:
        raise UnsuitableError


def is_integer(x):
    return x.dtype.kind in "iu"


def is_float(x):
    return x.dtype.name in _EXACT


def is_number(x):
    return x.dtype != BOOL


def require_exact(x):
    if is_float(x):
        require(np.all(np.abs(x[np.isfinite(x)].astype(float)) <= _EXACT[x.dtype.name]))


def bounds(dtype):
    """The least and the greatest value."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype == BOOL else (-np.inf, np.inf)


def array(numbers, shape, dtype):
    """Integers that do not fit wrap."""
    if dtype.kind in "iu":
        return np.array([int(n) % 2**64 for n in numbers], np.uint64).astype(dtype).reshape(shape)
    return np.array(numbers, float).astype(dtype).reshape(shape)


def counting(shape, dtype):
    return np.arange(1, np.prod(shape, dtype=int) + 1).astype(dtype).reshape(shape)
