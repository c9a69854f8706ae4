// Adds the hand-written types and functions to the module that gopy generated.
#define GA_IMPORTS_NUMPY
#include "ext.h"

PyObject *ga_module, *ga_hooks, *ga_defaults, *ga_name_sharding;
int ga_x64, ga_tracebacks, ga_reports_collection;

// configure(enable_x64, tracebacks, whether to report collected arrays)
static PyObject *configure(PyObject *module, PyObject *args) {
  return PyArg_ParseTuple(args, "ppp", &ga_x64, &ga_tracebacks, &ga_reports_collection) ? Py_NewRef(Py_None) : NULL;
}

// swap_guard(direction, level) sets this thread's entry, and returns the old one.
static PyObject *swap_guard(PyObject *module, PyObject *args) {
  unsigned char direction, level;
  if (!PyArg_ParseTuple(args, "bb", &direction, &level)) return NULL;
  int8_t *entry = &ga_this_thread.guards[direction % Py_ARRAY_LENGTH(ga_this_thread.guards)], old = *entry;
  *entry = (int8_t)level;
  return PyLong_FromLong(old);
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
    {"configure", configure, METH_VARARGS},
    {"swap_guard", swap_guard, METH_VARARGS},
    {"arrays", ga_py_arrays, METH_NOARGS},
    {0},
};

int ga_module_ready(PyObject *module) {
  ga_module = Py_NewRef(module);
  if (PyArray_ImportNumPyAPI() < 0 || !(ga_hooks = PyImport_ImportModule("goarray._hooks")) ||
      !(ga_defaults = PyObject_GetAttrString(ga_hooks, "defaults")) || !(ga_name_sharding = PyUnicode_InternFromString("_sharding")))
    return -1;
  PyObject *main_thread = PyObject_CallMethod(ga_hooks, "main_thread_id", NULL);
  PyObject *base = main_thread ? PyObject_GetAttrString(ga_hooks, "Array") : NULL;
  int ready = base && ga_origin_ready() == 0 && ga_cross_ready(PyLong_AsUnsignedLong(main_thread)) == 0 && ga_array_ready(base) == 0 &&
              ga_put_ready() == 0 && PyModule_AddType(module, ga_array_type) == 0 &&
              PyModule_AddType(module, &ga_handle_type) == 0 && PyModule_AddType(module, &ga_caller_type) == 0 &&
              PyModule_AddType(module, &ga_evaluator_type) == 0 &&
              PyModule_AddFunctions(module, functions) == 0 && ga_ffi_ready(module) == 0 && ga_jit_ready(module) == 0 &&
              ga_shared_ready(module) == 0;
  Py_XDECREF(main_thread);
  Py_XDECREF(base);
  PyObject *configured = ready ? PyObject_CallMethod(ga_hooks, "configure", "O", module) : NULL;
  Py_XDECREF(configured);
  return configured ? 0 : -1;
}
