"""The functions that take a function: jit, control flow, callbacks and custom calls."""
