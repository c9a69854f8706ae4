"""Compiled programs, their result handlers, and the Python functions that they call."""
