#include "ext.h"

int ga_ffi_ready(PyObject *module) { return 0; }
