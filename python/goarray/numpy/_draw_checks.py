"""The checks of a draw's integer bounds and probabilities: at once if they are known, or else when the program runs."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from .._core.operators import xp
from .._core.transfer import device_get
from .._trace.tracing import Scalar, Tracer, host_constant, integer_range
from ._array_like import values_of
from ._checks import refuse_if
from ._promotion import DType, convert, kind


def check_bounds(low: Any, high: Any, dtype: DType, endpoint: bool) -> None:
    """Each is an Array, or an ndarray of Python's integers."""
    least, most = (0, 1) if kind(dtype) == "b" else integer_range(dtype)
    gap = int(not endpoint)

    def refusal(got: object) -> Exception:
        order = "<=" if endpoint else "<"
        return ValueError(f"integers: got {got}; for {dtype}, want {least} <= low {order} high <= {most + gap}")

    lows, highs = (None if isinstance(x, Tracer) else np.asarray(device_get(x), object) for x in (low, high))
    if isinstance(low, Scalar):  # a Python int for a jitted function, which is checked before each call
        low.limit(least, most if highs is None else highs.min() - gap, refusal)
    if isinstance(high, Scalar):
        high.limit((least if lows is None else lows.max()) + gap, most + gap, refusal)
    first = np.array(least, object) if lows is None else lows
    last = np.array(most + gap, object) if highs is None else highs
    if first.min() < least or last.max() > most + gap or np.any(np.less(last, np.add(first, gap, dtype=object))):
        raise refusal(f"the bounds {low} and {high}")
    traced = [x for x in (low, high) if isinstance(x, Tracer)]
    if len(traced) == 2 or (traced and not isinstance(traced[0], Scalar)):
        start, stop = (_exact(x if known is None else known) for x, known in ((low, lows), (high, highs)))
        crossed = _precedes(stop, start) if endpoint else ~_precedes(start, stop)
        faults = crossed, _precedes(start, _exact(least)), _precedes(_exact(most + gap), stop)
        refuse_if(xp.any(functools.reduce(operator.or_, faults)), str(refusal("traced bounds that are not so")))


def _exact(n: Any) -> tuple[Any, Any]:
    """Integers from -2**63 to 2**64 as their quotients by 2**64, and their remainders."""
    if isinstance(n, Tracer):
        wide = convert(n, np.int64 if kind(n.dtype) == "i" else np.uint64)
        return -convert(wide < 0, np.int8), convert(wide, np.uint64)
    numbers = np.asarray(n, object)
    return host_constant(np.array(numbers >> 64, np.int8)), host_constant(np.array(numbers % 2**64, np.uint64))


def _precedes(a: tuple[Any, Any], b: tuple[Any, Any]) -> Any:
    return (a[0] < b[0]) | ((a[0] == b[0]) & (a[1] < b[1]))


def check_probabilities(p: Any, population: int, distinct: int) -> None:
    """`distinct` of them must be above 0."""
    if (shape := getattr(p, "shape", ())) != (population,):
        raise ValueError(f"choice: p has the shape {shape}; want one probability for each of {population} elements")
    tolerance = {8: 2.0**-26, 4: 2.0**-11}.get(p.dtype.itemsize, 2.0**-5)
    wanted = "want probabilities, none negative or NaN, whose sum is 1"
    too_few = f"choice: cannot take {distinct} without replacement when fewer have a probability above 0"
    if (known := values_of(p)) is None:
        traced = convert(p, np.float64)
        is_distribution = xp.all(traced >= 0) & (abs(traced.sum() - 1) <= tolerance)
        refuse_if(~is_distribution, f"choice: the traced p is not a distribution; {wanted}")
        if distinct:
            refuse_if(is_distribution & (xp.count_nonzero(traced) < distinct), too_few)
        return
    weights = known.astype(np.float64)
    if not (np.all(weights >= 0) and abs(weights.sum() - 1) <= tolerance):
        raise ValueError(f"choice: p is {weights}; {wanted}")
    if np.count_nonzero(weights) < distinct:
        raise ValueError(too_few)
