"""Tells `a += b` from `a + b`, for the operand on the right.

`ndarray + x` is an Array, `np.add(ndarray, x)` is NumPy's, and `ndarray += x` writes the ndarray. No protocol of
NumPy's gives all three: `__array_priority__` is asked the same question for the first and the third, and
`__array_ufunc__` for the first and the second. So the caller's instruction has to say.
"""

from functools import cache
from types import FrameType

import numpy as np

_SYMBOLS = ("+", "-", "*", "/", "//", "%", "**", "@", "&", "|", "^", "<<", ">>")
_METHODS = {name for name in vars(np.ndarray) if name.startswith("__i") and hasattr(np.ndarray, f"__r{name[3:]}")}
_WIDTH = 2  # of an instruction, in bytes


def _instruction(symbol: str) -> bytes:
    """Opcodes change with each version of Python, so ask its compiler what sets `a += b` apart from `a = a + b`."""
    augmented, plain = (compile(text, "", "exec").co_code for text in (f"a {symbol}= b", f"a = a {symbol} b"))
    places = (slice(at, at + _WIDTH) for at in range(0, len(augmented), _WIDTH))
    differing = [augmented[place] for place in places if augmented[place] != plain[place]]
    if len(differing) != 1:
        raise RuntimeError(f"goarray cannot recognise `{symbol}=` in the bytecode of this version of Python")
    return differing[0]


@cache
def _instructions() -> frozenset[bytes]:
    return frozenset(map(_instruction, _SYMBOLS))


def is_augmenting(frame: FrameType | None) -> bool:
    """Whether the frame is running `a += b` or the like, or is a subclass's method for it."""
    if frame is None:
        return False
    code, at = frame.f_code, frame.f_lasti
    return code.co_code[at : at + _WIDTH] in _instructions() or code.co_name in _METHODS
