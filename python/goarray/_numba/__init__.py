"""Teaches Numba about goarray.Array and goarray.shared. Only `_numba_plugin` imports it first."""
