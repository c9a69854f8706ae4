// Adds the hand-written types and functions to the module that gopy generated.
#define GA_IMPORTS_NUMPY
#include "ext.h"

PyObject *ga_hooks;
int ga_x64 = 1;

static PyObject *set_x64(PyObject *module, PyObject *enabled) {
  ga_x64 = enabled == Py_True;
  Py_RETURN_NONE;
}

// lend(object) returns a reference to it as an integer, for Go to give back.
static PyObject *lend(PyObject *module, PyObject *object) { return PyLong_FromVoidPtr(Py_NewRef(object)); }

static PyMethodDef functions[] = {
    {"put", (PyCFunction)(void *)ga_py_put, METH_FASTCALL},
    {"put_leaves", ga_py_put_leaves, METH_VARARGS},
    {"view", ga_py_view, METH_O},
    {"read", ga_py_read, METH_O},
    {"wait", ga_py_wait, METH_O},
    {"prefetch", ga_py_prefetch, METH_O},
    {"wrap", ga_py_wrap, METH_VARARGS},
    {"prototype", ga_py_prototype, METH_VARARGS},
    {"blob", ga_py_blob, METH_O},
    {"blob_bytes", ga_py_blob_bytes, METH_O},
    {"lend", lend, METH_O},
    {"dlpack_export", ga_py_dlpack_export, METH_VARARGS},
    {"dlpack_describe", ga_py_dlpack_describe, METH_O},
    {"dlpack_consume", ga_py_dlpack_consume, METH_O},
    {"ndarray_at", ga_py_ndarray_at, METH_VARARGS},
    {"set_x64", set_x64, METH_O},
    {0},
};

int ga_module_ready(PyObject *module) {
  if (PyArray_ImportNumPyAPI() < 0 || !(ga_hooks = PyImport_ImportModule("goarray._hooks"))) return -1;
  PyObject *main_thread = PyObject_CallMethod(ga_hooks, "main_thread_id", NULL);
  PyObject *base = main_thread ? PyObject_GetAttrString(ga_hooks, "Array") : NULL;
  PyObject *x64 = base ? PyObject_CallMethod(ga_hooks, "x64_is_enabled", NULL) : NULL;
  ga_x64 = x64 == Py_True;
  int ready = x64 && ga_cross_ready(PyLong_AsUnsignedLong(main_thread)) == 0 && ga_array_ready(base) == 0 &&
              ga_put_ready() == 0 && PyModule_AddType(module, ga_array_type) == 0 &&
              PyModule_AddType(module, &ga_handle_type) == 0 && PyModule_AddType(module, &ga_caller_type) == 0 &&
              PyModule_AddFunctions(module, functions) == 0 && ga_ffi_ready(module) == 0 && ga_jit_ready(module) == 0 &&
              ga_shared_ready(module) == 0;
  Py_XDECREF(main_thread);
  Py_XDECREF(base);
  Py_XDECREF(x64);
  return ready ? 0 : -1;
}
