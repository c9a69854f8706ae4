"""Random numbers that are drawn on the device, with the arguments of `numpy.random.Generator`."""

from __future__ import annotations

import math
import numbers
import os
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._core.array import Array
from .._core.guards import unguarded
from .._core.host import is_number
from .._core.sharding import Sharding
from .._core.transfer import as_target, device_get, sharding_of
from .._trace.tracing import RandomSource, Scalar, Tracer, TracerError, as_leaf, as_tracer, current, integer_range
from . import _draws
from ._devices import Place
from ._draw_checks import check_bounds, check_probabilities
from ._philox import WORD, fold, fold_on_host, marks
from ._promotion import BOOL, INTEGER, REAL, DType, check_dtype, convert, index_dtype, require
from ._shapes import Shape, as_int, check_axis, check_shape, common_shape, reshaped

__all__ = ["Generator", "default_rng"]

Size = int | Sequence[int] | None
Values = Array | ArrayLike

_ADVICE = "pass a generator or a seed to the jitted function as an argument that is not static"


class Generator(RandomSource):
    """A stream of draws. `Generator(seed)` is `default_rng(seed)`.

    Each draw takes a state of its own, which depends only on the seed and on how many came before.
    Threads may share a generator. A copy or a pickle goes on from the same place.

    Every method takes `device`, a device or a sharding for the result, which does not change the values.
    """

    __slots__ = ("_count", "_depth", "_lock", "_state")

    def __init__(self, seed: Values | np.random.SeedSequence | None = None) -> None:
        words = _seed_words(seed)
        if current() is None:
            state = [len(words), 0, 0, 0]
            for word in words:
                state = fold_on_host(state, word)
            self._start(state)
        elif not any(isinstance(word, Tracer) for word in words) and not _runs_once():
            raise TracerError(f"default_rng: under jit, every call would draw the same from {seed!r}; {_ADVICE}")
        else:
            traced = _joining([len(words), 0, 0, 0], fixed=True)
            for word in words:
                traced = fold(traced, word if isinstance(word, Tracer) else _number(word))
            self._start(traced)

    def _start(self, state: list[int] | Tracer, count: int = 0) -> None:
        self._state, self._count, self._lock = state, count, threading.Lock()
        trace = current()
        self._depth = len(trace.builder._scopes) if trace and isinstance(state, Tracer) else 0

    def _advance(self) -> int:
        with self._lock:
            self._count += 1
            return self._count - 1

    def _next_on_host(self) -> list[int]:
        if isinstance(self._state, Tracer):
            self._state.value  # noqa: B018  (raises: this is never called under its trace)
        assert isinstance(self._state, list)
        return [word ^ mark for word, mark in zip(self._state, marks(self._advance()), strict=True)]

    def _lend(self) -> np.ndarray[Any, Any]:
        return np.array(fold_on_host(self._next_on_host(), 0), np.uint32).reshape(self._LENT.shape)

    def _borrowed(self, state: Tracer) -> Generator:
        made = object.__new__(Generator)
        made._start(reshaped(state, (4,)))
        return made

    def _next(self, op: str) -> Any:
        """The state for one draw. In a loop on the device, it differs from step to step."""
        trace = current()
        if trace is None:
            return np.array(self._next_on_host(), np.uint32)
        if isinstance(self._state, Tracer):
            state = as_tracer(self._state ^ _joining(marks(self._advance()), fixed=True))
        elif _runs_once():
            state = _joining(self._next_on_host())
        else:
            raise TracerError(
                f"{op}: the generator is from outside the jitted function, so every call would draw the same; {_ADVICE}"
            )
        for scope in trace.builder._scopes[self._depth :]:
            if scope.ordering == "loop":
                if scope not in trace.steps:
                    raise TracerError(f"{op}: every step of this loop would draw the same; use scan or while_loop")
                state = fold(state, trace.steps[scope]())
        return state

    def _draw(self, operation: Any, *args: Any, **operands: Any) -> Array:
        with unguarded():  # the state is no data of the user's
            drawn: Array = operation(self._next(operation.__name__), *args, **operands)
        return drawn

    def random(self, size: Size = None, dtype: DTypeLike = float, out: None = None, *, device: Place = None) -> Array:
        """Floats that are uniform in [0, 1)."""
        op = "random"
        _refuse_out(op, out)
        shape = _shape(op, size)
        return self._draw(_draws.random, shape, _float(op, dtype), _sharding(op, device, len(shape)))

    def uniform(
        self,
        low: Values = 0.0,
        high: Values = 1.0,
        size: Size = None,
        *,
        dtype: DTypeLike = float,
        device: Place = None,
    ) -> Array:
        """Floats that are uniform in [low, high). The bounds broadcast to `size`, which is by default their shape."""
        op = "uniform"
        low, high = _real(op, low), _real(op, high)
        shape, wanted = _shape(op, size, low, high), _float(op, dtype)
        if (ends := _known(low, high)) is not None:
            with np.errstate(over="ignore"):
                if not all(np.isfinite(end.astype(wanted)).all() for end in ends):
                    raise OverflowError(f"uniform: the bounds are {ends[0]} and {ends[1]}; want finite {wanted}")
            if np.any(ends[1] < ends[0]):
                raise ValueError(f"uniform: the bounds are {ends[0]} and {ends[1]}; want low <= high")
        return self._draw(_draws.uniform, low, high, shape, wanted, _sharding(op, device, len(shape)))

    def normal(
        self,
        loc: Values = 0.0,
        scale: Values = 1.0,
        size: Size = None,
        *,
        dtype: DTypeLike = float,
        device: Place = None,
    ) -> Array:
        """Normal floats with the mean `loc` and the standard deviation `scale`, which broadcast as in `uniform`."""
        op = "normal"
        loc, scale = _real(op, loc), _real(op, scale)
        shape = _shape(op, size, loc, scale)
        if (known := _known(scale)) is not None and np.any(known[0] < 0):
            raise ValueError(f"normal: scale is {known[0]}; want none below 0")
        return self._draw(_draws.normal, loc, scale, shape, _float(op, dtype), _sharding(op, device, len(shape)))

    def standard_normal(
        self, size: Size = None, dtype: DTypeLike = float, out: None = None, *, device: Place = None
    ) -> Array:
        """Normal floats with the mean 0 and the standard deviation 1."""
        _refuse_out("standard_normal", out)
        return self.normal(size=size, dtype=_float("standard_normal", dtype), device=device)

    def integers(
        self,
        low: Values,
        high: Values | None = None,
        size: Size = None,
        dtype: DTypeLike = int,
        endpoint: bool = False,
        *,
        device: Place = None,
    ) -> Array:
        """Integers in [low, high), or with `endpoint` in [low, high], all equally likely. One bound is `high`."""
        op, wanted = "integers", check_dtype("integers", dtype)
        require(op, wanted, BOOL + INTEGER)
        bounds = [_bound(x) for x in ((0, low) if high is None else (low, high))]
        shape = _shape(op, size, *bounds)
        if math.prod(shape):
            check_bounds(bounds[0], bounds[1], wanted, bool(endpoint))
        in_halves = tuple(not isinstance(x, Array) for x in bounds)
        low, high = (x if isinstance(x, Array) else _halves(x) for x in bounds)
        where = _sharding(op, device, len(shape))
        return self._draw(_draws.integers, low, high, in_halves, bool(endpoint), shape, wanted, where)

    def permutation(self, x: Values, axis: int = 0, *, device: Place = None) -> Array:
        """`x` in random order along an axis. An integer stands for `arange(x)`."""
        op = "permutation"
        a, population, axis = _population(op, x, axis)
        return self._draw(_draws.permutation, population, axis, _sharding(op, device, np.ndim(a) or 1), a=a)

    def choice(
        self,
        a: Values,
        size: Size = None,
        replace: bool = True,
        p: Values | None = None,
        axis: int = 0,
        shuffle: bool = True,
        *,
        device: Place = None,
    ) -> Array:
        """A sample of the shape `size` from `a` along an axis. An integer stands for `arange(a)`.

        Args:
            replace: Whether an element can be taken again.
            p: The probability of each element. By default they are equal.
            shuffle: False allows a sample without replacement in any order. It is in random order all the same.
        """
        op, shape = "choice", _shape("choice", size)
        array, population, axis = _population(op, a, axis)
        count = math.prod(shape)
        if count and (not population or (count > population and not replace)):
            raise ValueError(f"choice: cannot take {count} from {population}{' without replacement' * (not replace)}")
        if p is not None:
            p = _real(op, p)
            check_probabilities(p, population, 0 if replace else count)
        where = _sharding(op, device, len(shape) + (np.ndim(array) or 1) - 1)
        return self._draw(_draws.choice, population, shape, bool(replace), axis, where, a=array, p=p)

    def __getstate__(self) -> tuple[int, list[int], int]:
        if isinstance(self._state, Tracer):
            self._state._refuse("values", "copy or pickle the generator outside the function")
        return 1, self._state, self._count

    def __setstate__(self, stored: tuple[int, list[int], int]) -> None:
        if stored[0] != 1:
            raise ValueError(f"the pickled generator has the version {stored[0]}; want 1")
        self._start(*stored[1:])

    def __repr__(self) -> str:
        return f"Generator(Philox, draws={self._count})"


def default_rng(seed: Values | np.random.SeedSequence | Generator | None = None) -> Generator:
    """A generator whose draws depend only on the seed. They are not NumPy's.

    Args:
        seed: An integer that is not negative, or a sequence or an array of them. None takes one from
            the system, and a Generator is returned as it is. Under `jit`, it must come from an argument.
    """
    return seed if isinstance(seed, Generator) else Generator(seed)


def _runs_once() -> bool:
    trace = current()
    return trace is not None and trace.runs_once


def _joining(words: Sequence[int], *, fixed: bool = False) -> Tracer:
    """Words in the current trace. Those that are not fixed stay out of its text, so that it compiles once."""
    trace, host = current(), np.array(words, np.uint32)
    assert trace is not None
    return Tracer(trace.builder.constant(host) if fixed else trace.capture(host))


def _number(word: int) -> Any:
    halves = convert(_joining([word & WORD, word >> 32], fixed=not _runs_once()), np.uint64)
    return halves[0] | halves[1] << 32


def _bad_seed(seed: object) -> Exception:
    return ValueError(f"default_rng: the seed has {seed}; want integers that are not negative")


def _seed_words(seed: Any) -> list[Any]:
    """Numbers of 64 bits, or tracers of them."""
    if seed is None:
        return [int.from_bytes(os.urandom(8)) for _ in range(2)]
    if isinstance(seed, Scalar) and seed.position is None:
        seed = seed.number
    if isinstance(seed, Tracer):
        require("default_rng", seed.dtype, INTEGER)
        if isinstance(seed, Scalar):
            seed.limit(0, 2**63 - 1, _bad_seed)
        flat = reshaped(convert(seed, np.uint64), (seed.size,))
        return [flat[i] for i in range(seed.size)]
    if isinstance(seed, Array | np.ndarray):
        return _seed_words(np.ravel(device_get(seed)).tolist())
    if isinstance(seed, list | tuple | range):
        return [word for part in seed for word in _seed_words("None" if part is None else part)]
    if isinstance(seed, numbers.Integral):
        if (number := int(seed)) < 0:
            raise _bad_seed(number)
        return [number >> shift & 2**64 - 1 for shift in range(0, max(number.bit_length(), 1), 64)]
    if isinstance(seed, np.random.SeedSequence):
        return _seed_words(seed.generate_state(2, np.uint64))
    raise TypeError(f"default_rng: the seed has {seed!r}; want integers, None, a SeedSequence or goarray's Generator")


def _refuse_out(op: str, out: object) -> None:
    if out is not None:
        raise TypeError(f"{op}: out is not supported; use the result")


def _float(op: str, dtype: DTypeLike) -> DType:
    found = check_dtype(op, float if dtype is None else dtype)
    if found.name not in _draws.FLOATS:
        raise TypeError(f"{op}: the dtype is {found}; want one of {', '.join(_draws.FLOATS)}")
    return found


def _sharding(op: str, device: Place, ndim: int) -> Sharding | None:
    if device is None:
        return None
    sharding = sharding_of(as_target(op, device))
    sharding._placement(ndim)  # checks the rank
    return sharding


def _operand(op: str, x: Any) -> Any:
    if isinstance(x, Array):
        return x
    return as_leaf(op, np.asarray(x) if isinstance(x, list | tuple | range) else x)


def _real(op: str, x: Any) -> Any:
    if is_number(x := _operand(op, x)) and not isinstance(x, complex):
        return float(x)
    require(op, np.result_type(x) if is_number(x) else x.dtype, BOOL + REAL)
    return x


def _shape(op: str, size: Size, *parameters: Any) -> Shape:
    least = common_shape(op, *(getattr(x, "shape", ()) for x in parameters))
    shape = least if size is None else check_shape(op, size)
    if common_shape(op, least, shape) != shape:
        raise ValueError(f"{op}: size is {shape}, and the parameters have the shape {least}; want one that they fill")
    return shape


def _known(*parameters: Any) -> list[np.ndarray[Any, Any]] | None:
    """The values, unless one is traced."""
    if any(isinstance(x, Tracer) for x in parameters):
        return None
    return [np.asarray(device_get(x) if isinstance(x, Array) else x) for x in parameters]


def _bound(x: Any) -> Any:
    """An Array, or an ndarray of Python's integers, which may be of any size."""
    if isinstance(x, Scalar) and x.position is None:
        x = x.number
    if isinstance(x, Array):
        require("integers", x.dtype, BOOL + INTEGER)
        return x
    exact = np.asarray(x, object)
    if not all(isinstance(n, numbers.Integral | np.bool_) for n in exact.flat):
        raise TypeError(f"integers: a bound is {x!r}; want integers")
    return np.array([int(n) for n in exact.flat], object).reshape(exact.shape)


def _halves(bound: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    return np.array([(n & WORD, n >> 32 & WORD) for n in bound.flat], np.uint32).reshape(*bound.shape, 2)


def _population(op: str, x: Any, axis: int) -> tuple[Any, int, int]:
    """An array, or None for a range; the number of elements along the axis; and that axis."""
    x = _operand(op, x)
    if getattr(x, "ndim", 0):
        axis = check_axis(op, axis, x.ndim)
        return x, x.shape[axis], axis
    count = as_int(op, "the population", x.item() if isinstance(x, Array) else x)
    if not 0 <= count <= integer_range(index_dtype())[1]:
        raise ValueError(f"{op}: the population is {count}; want an array, or a count that {index_dtype()} holds")
    return None, count, check_axis(op, axis, 1)
