#include "ext.h"

int ga_shared_ready(PyObject *module) { return 0; }
