"""The Python array API standard, 2025.12, and NumPy's everyday names, on the device. Importing it starts no thread."""
# ruff: noqa: F403

import importlib as _importlib
import typing as _typing

from .._base import hints as _hints
from . import (
    _aliases,
    _broadcasting,
    _closeness,
    _conveniences,
    _creation,
    _data_types,
    _diagonals,
    _einsum,
    _elementwise,
    _grids,
    _histograms,
    _indexing,
    _inspection,
    _linear_algebra,
    _logic,
    _manipulation,
    _membership,
    _missing,
    _moments,
    _padding,
    _polynomials,
    _positions,
    _power,
    _products,
    _quantiles,
    _searching,
    _sets,
    _signals,
    _sorting,
    _stacking,
    _statistics,
    _transcendental,
    _utility,
    fft,
    lib,
    linalg,
    random,
)
from ._aliases import *
from ._broadcasting import *
from ._closeness import *
from ._conveniences import *
from ._creation import *
from ._data_types import *
from ._diagonals import *
from ._einsum import *
from ._elementwise import *
from ._grids import *
from ._histograms import *
from ._indexing import *
from ._inspection import *
from ._linear_algebra import *
from ._logic import *
from ._manipulation import *
from ._membership import *
from ._missing import *
from ._moments import *
from ._padding import *
from ._polynomials import *
from ._positions import *
from ._power import *
from ._products import *
from ._quantiles import *
from ._searching import *
from ._sets import *
from ._signals import *
from ._sorting import *
from ._stacking import *
from ._statistics import *
from ._transcendental import *
from ._utility import *

__all__: list[str] = []
__all__ += _aliases.__all__
__all__ += _broadcasting.__all__
__all__ += _closeness.__all__
__all__ += _conveniences.__all__
__all__ += _creation.__all__
__all__ += _data_types.__all__
__all__ += _diagonals.__all__
__all__ += _einsum.__all__
__all__ += _elementwise.__all__
__all__ += _grids.__all__
__all__ += _histograms.__all__
__all__ += _indexing.__all__
__all__ += _inspection.__all__
__all__ += _linear_algebra.__all__
__all__ += _logic.__all__
__all__ += _manipulation.__all__
__all__ += _membership.__all__
__all__ += _missing.__all__
__all__ += _moments.__all__
__all__ += _padding.__all__
__all__ += _polynomials.__all__
__all__ += _positions.__all__
__all__ += _power.__all__
__all__ += _products.__all__
__all__ += _quantiles.__all__
__all__ += _searching.__all__
__all__ += _sets.__all__
__all__ += _signals.__all__
__all__ += _sorting.__all__
__all__ += _stacking.__all__
__all__ += _statistics.__all__
__all__ += _transcendental.__all__
__all__ += _utility.__all__
__all__ += ["fft", "lib", "linalg", "random"]

if _typing.TYPE_CHECKING:
    from numpy import testing as testing
else:  # or a checker would accept any name

    def __getattr__(name: str) -> object:
        if name == "testing":  # NumPy's own, which is slow to import
            return _importlib.import_module("numpy.testing")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}{_hints.for_numpy_name(name)}")
