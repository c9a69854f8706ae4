// The parts of goarray.shared that are written in C.
#ifndef GOARRAY_SHARED_H
#define GOARRAY_SHARED_H

#include "ext.h"

// shared_memory.c: the allocator. Any thread may call these, with or without the
// GIL, in a forked child, and after Python has ended.
void *ga_shared_alloc(size_t size, int zeroed); // null on failure
void *ga_shared_realloc(void *data, size_t size);
void ga_shared_free(void *data);
int ga_shared_holds(const void *address);

// These need the GIL.
int ga_shared_memory_ready(void);
// Makes the default client the one that later allocations are for, starting it if need be.
int ga_shared_follow_client(void);
// If a MemoryError is pending because this thread's allocation was refused, says why.
void ga_shared_explain(void);
PyObject *ga_py_shared_stats(PyObject *module, PyObject *unused);

// shared.c
extern PyTypeObject *ga_shared_type;
static inline int ga_is_shared_array(PyObject *object) {
  return ga_shared_type && PyObject_TypeCheck(object, ga_shared_type);
}

// shared_results.c: NumPy's results in shared memory.
extern PyObject *ga_shared_handler; // the allocator, as NumPy takes it
extern PyNumberMethods ga_shared_operators;
int ga_shared_results_ready(void);
PyObject *ga_plain_view(PyArrayObject *array, PyObject *base);
PyObject *ga_shared_ufunc(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names);
PyObject *ga_shared_subscript(PyObject *self, PyObject *key);
PyObject *ga_py_shared_call(PyObject *module, PyObject *args);

#endif
