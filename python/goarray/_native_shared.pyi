"""What pybind/ext/shared.c adds to the extension."""
