"""The Python array API standard, 2024.12, computed on the device. Importing it starts no thread."""
# ruff: noqa: F403

from . import (
    _creation,
    _data_types,
    _elementwise,
    _indexing,
    _inspection,
    _linear_algebra,
    _manipulation,
    _searching,
    _statistics,
)
from ._creation import *
from ._data_types import *
from ._elementwise import *
from ._indexing import *
from ._inspection import *
from ._linear_algebra import *
from ._manipulation import *
from ._searching import *
from ._statistics import *

__all__: list[str] = []
__all__ += _creation.__all__
__all__ += _data_types.__all__
__all__ += _elementwise.__all__
__all__ += _indexing.__all__
__all__ += _inspection.__all__
__all__ += _linear_algebra.__all__
__all__ += _manipulation.__all__
__all__ += _searching.__all__
__all__ += _statistics.__all__
