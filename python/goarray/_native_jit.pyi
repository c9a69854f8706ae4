"""What pybind/ext/jit.c adds to the extension."""
