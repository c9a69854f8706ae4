"""Turning a Python function into a program, placing it on devices, and caching it."""
