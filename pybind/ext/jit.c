#include "ext.h"

int ga_jit_ready(PyObject *module) { return 0; }
