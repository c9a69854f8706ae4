// Handle owns one entry of Go's handle table. It converts to that integer, so it
// can be passed to gopy's functions, and stays alive while they run.
#include "ext.h"
#include <sys/mman.h>

typedef struct {
  PyObject_HEAD
  ga_handle handle;
} handle_object;

PyObject *ga_own(ga_handle handle) {
  handle_object *self = PyObject_New(handle_object, &ga_handle_type);
  if (!self) {
    ga_drop(handle);
    return NULL;
  }
  self->handle = handle;
  return (PyObject *)self;
}

ga_handle ga_disown(PyObject *owner) {
  ga_handle handle = ga_handle_of(owner);
  ((handle_object *)owner)->handle = 0;
  return handle;
}

static PyObject *handle_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
  long long handle;
  return PyArg_ParseTuple(args, "L", &handle) ? ga_own(handle) : NULL;
}

static void handle_dealloc(PyObject *self) {
  ga_drop(ga_handle_of(self));
  PyObject_Free(self);
}

static PyObject *handle_index(PyObject *self) { return PyLong_FromLongLong(ga_handle_of(self)); }

PyTypeObject ga_handle_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "goarray._native.Handle",
    .tp_basicsize = sizeof(handle_object),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = handle_new,
    .tp_dealloc = handle_dealloc,
    .tp_as_number = &(PyNumberMethods){.nb_index = handle_index},
};

// Whether Go's heap can grow by a large size, and then once more. Refused, Go would end the process.
static int go_has_room(Py_ssize_t size) {
  if (size < 8 << 20) return 1;
  size_t length = (size_t)size + (128 << 20);
  void *trial = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return trial != MAP_FAILED && munmap(trial, length) == 0;
}

// A blob is a Go copy of some bytes: gopy's strings end at the first NUL.
PyObject *ga_py_blob(PyObject *module, PyObject *buffer) {
  Py_buffer view;
  if (PyObject_GetBuffer(buffer, &view, PyBUF_SIMPLE) < 0) return NULL;
  ga_handle blob = 0;
  int status = -1;
  if (go_has_room(view.len)) status = GA_CROSS(blob = ga_blob_new(view.buf, view.len));
  else PyErr_Format(PyExc_MemoryError, "the system refuses the memory to copy %zd bytes; see ulimit -v and -d", view.len);
  PyBuffer_Release(&view);
  return status < 0 ? NULL : ga_own(blob);
}

PyObject *ga_py_blob_bytes(PyObject *module, PyObject *blob) {
  ga_handle handle = PyLong_AsLongLong(blob);
  int64_t size = 0;
  if (PyErr_Occurred() || GA_CROSS(size = ga_blob_copy(handle, NULL)) < 0) return NULL;
  PyObject *bytes = PyBytes_FromStringAndSize(NULL, size);
  if (bytes && GA_CROSS(ga_blob_copy(handle, PyBytes_AS_STRING(bytes))) < 0) Py_CLEAR(bytes);
  return bytes;
}
