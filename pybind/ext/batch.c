// A batch turns Python objects into the values of one call into Go, and keeps
// them alive for it.
#include "ext.h"

int ga_batch_open(ga_batch *batch, Py_ssize_t values, Py_ssize_t results) {
  batch->count = values;
  batch->names = Py_None;
  batch->dims = batch->room.dims;
  batch->values = batch->room.values;
  batch->sources = batch->room.sources;
  batch->results = batch->room.results;
  if (values > GA_INLINE_VALUES || results > GA_INLINE_VALUES) {
    batch->values = PyMem_Malloc(values * (sizeof(ga_value) + sizeof(PyObject *)) + results * sizeof(ga_result));
    if (!batch->values) {
      PyErr_NoMemory();
      return -1;
    }
    batch->sources = (PyObject **)(batch->values + values);
    batch->results = (ga_result *)(batch->sources + values);
  }
  memset(batch->sources, 0, values * sizeof(PyObject *));
  return 0;
}

static int is_64_bit(int code) {
  return code == GA_INT64 || code == GA_UINT64 || code == GA_FLOAT64 || code == GA_COMPLEX128;
}

static PyObject *name_of(ga_batch *batch, Py_ssize_t i) {
  if (batch->names != Py_None) return PySequence_GetItem(batch->names, i);
  return PyUnicode_FromFormat("run: argument %zd", i);
}

int ga_batch_set(ga_batch *batch, Py_ssize_t i, PyObject *object, int wanted) {
  ga_value *value = &batch->values[i];
  *value = (ga_value){0};
  if (GA_IS_ARRAY(object)) {
    ga_array *array = (ga_array *)object;
    int is_argument = wanted && wanted != GA_EXACT;
    if (!array->handle || (is_argument && array->strings)) {
      PyObject *name = name_of(batch, i);
      if (name)
        PyErr_Format(PyExc_TypeError, "%S is %s, which no program takes", name,
                     array->handle ? "an array of strings" : "the prototype of a result");
      Py_XDECREF(name);
      return -1;
    }
    // A Python number that was put on a device fits a parameter as the number would.
    if (!(is_argument && array->weak_type && !Py_SIZE(array) && array->dtype != wanted)) {
      batch->sources[i] = Py_NewRef(object);
      value->array = array->handle;
      return array->weak_type;
    }
  }
  if (PyArray_CheckExact(object) || Py_IS_TYPE(object, ga_shared_type)) {
    if (!(value->dtype = ga_dtype_code(PyArray_DESCR((PyArrayObject *)object)))) return -1;
    if (ga_x64 || !is_64_bit(value->dtype) || value->dtype == wanted || wanted == GA_EXACT) {
      batch->sources[i] = Py_NewRef(object);
      return 0;
    }
  }
  PyObject *where = batch->names == Py_None ? PyLong_FromSsize_t(i) : name_of(batch, i), *host;
  PyObject *pair = PyObject_CallMethod(ga_hooks, "to_host", "(OiN)", object, wanted & ~GA_EXACT, where);
  int weak_type = -1;
  if (pair && PyArg_ParseTuple(pair, "O!p", &PyArray_Type, &host, &weak_type)) {
    batch->sources[i] = Py_NewRef(host);
    if (!(value->dtype = ga_dtype_code(PyArray_DESCR((PyArrayObject *)host)))) weak_type = -1;
  }
  Py_XDECREF(pair);
  return weak_type;
}

// Go reads shapes and strides without the GIL, when another thread may assign to
// those of an ndarray, so it gets copies.
int ga_batch_seal(ga_batch *batch) {
  size_t total = 0;
  for (Py_ssize_t i = 0; i < batch->count; i++)
    if (!batch->values[i].array) total += 2 * PyArray_NDIM((PyArrayObject *)batch->sources[i]);
  if (total > Py_ARRAY_LENGTH(batch->room.dims) && !(batch->dims = PyMem_New(int64_t, total))) {
    PyErr_NoMemory();
    return -1;
  }
  int64_t *next = batch->dims;
  for (Py_ssize_t i = 0; i < batch->count; i++) {
    ga_value *value = &batch->values[i];
    if (value->array) continue;
    PyArrayObject *host = (PyArrayObject *)batch->sources[i];
    value->data = PyArray_BYTES(host);
    value->ndim = PyArray_NDIM(host);
    value->big_endian = PyArray_ISBYTESWAPPED(host);
    value->dims = next;
    for (int axis = 0; axis < value->ndim; axis++) {
      next[axis] = PyArray_DIM(host, axis);
      next[value->ndim + axis] = PyArray_STRIDE(host, axis);
    }
    next += 2 * value->ndim;
  }
  return 0;
}

void ga_batch_close(ga_batch *batch) {
  for (Py_ssize_t i = 0; i < batch->count; i++) Py_XDECREF(batch->sources[i]);
  if (batch->dims != batch->room.dims) PyMem_Free(batch->dims);
  if (batch->values != batch->room.values) PyMem_Free(batch->values);
}
