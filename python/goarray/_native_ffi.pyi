"""What pybind/ext/ffi.c adds to the extension."""
