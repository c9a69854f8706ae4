// device_put. One array, or a flat list of them, goes from here to Go with no
// Python code in between; Python flattens anything else first.
#include "ext.h"

static PyObject *device_class, *sharding_class, *name_placements;

int ga_put_ready(void) {
  return (device_class = PyObject_GetAttrString(ga_hooks, "Device")) &&
                 (sharding_class = PyObject_GetAttrString(ga_hooks, "Sharding")) &&
                 (name_placements = PyUnicode_InternFromString("_placements"))
             ? 0
             : -1;
}

static int is_a(PyObject *object, PyObject *class) { return PyObject_TypeCheck(object, (PyTypeObject *)class); }

// Returns the sharding for a target that is None, a Device or a Sharding.
static PyObject *sharding_for(PyObject *target) {
  if (is_a(target, sharding_class)) return Py_NewRef(target);
  return PyObject_GetAttr(target == Py_None ? ga_defaults : target, ga_name_sharding);
}

// Returns the Go placement of a sharding for a rank. The sharding owns it.
static ga_handle placement_for(PyObject *sharding, int ndim) {
  PyObject *placements = PyObject_GetAttr(sharding, name_placements);
  if (!placements) return 0;
  PyObject *rank = PyLong_FromLong(ndim); // a small int, which cannot fail
  PyObject *owner = Py_XNewRef(PyDict_GetItem(placements, rank));
  if (!owner) owner = PyObject_CallMethod(sharding, "_placement", "O", rank);
  ga_handle handle = owner ? ga_handle_of(owner) : 0;
  Py_XDECREF(owner);
  Py_DECREF(rank);
  Py_DECREF(placements);
  return handle;
}

// Sets one transfer, and returns the blank array that it will fill.
static PyObject *prepare(ga_batch *batch, Py_ssize_t i, PyObject *leaf, PyObject *target, int mode) {
  int weak_type = ga_batch_set(batch, i, leaf, mode & GA_EXACT);
  if (weak_type < 0) return NULL;
  ga_value *value = &batch->values[i];
  value->mode = mode & ~(GA_EXACT | GA_IMPLICIT);
  value->implicit = mode & GA_IMPLICIT;
  if (value->array && target == Py_None) return (PyObject *)ga_array_like((ga_array *)leaf, ((ga_array *)leaf)->sharding);
  PyObject *sharding = sharding_for(target);
  if (!sharding) return NULL;
  PyArrayObject *host = (PyArrayObject *)batch->sources[i];
  ga_array *blank = value->array ? ga_array_like((ga_array *)leaf, sharding)
                                 : ga_array_blank(value->dtype, PyArray_NDIM(host), PyArray_DIMS(host), sharding, weak_type);
  value->uncommitted = target == Py_None;
  if (blank && !(value->placement = placement_for(sharding, (int)Py_SIZE(blank)))) Py_CLEAR(blank);
  Py_DECREF(sharding);
  return (PyObject *)blank;
}

// Transfers count leaves into made, which starts out null and is the caller's to
// clear. With a step of 0, one target and one mode serve all.
static int put_all(PyObject *const *leaves, Py_ssize_t count, PyObject *const *targets, const char *modes, int step,
                   PyObject **made) {
  ga_batch batch;
  if (ga_batch_open(&batch, count, count) < 0) return -1;
  int status = 0;
  for (Py_ssize_t i = 0; i < count && status == 0; i++)
    if (!(made[i] = prepare(&batch, i, leaves[i], targets[i * step], modes[i * step]))) status = -1;
  if (status == 0) status = ga_batch_seal(&batch);
  if (status == 0) {
    for (ga_value *value = batch.values; value < batch.values + count; value++)
      if (!value->array && (value->mode == GA_ALIAS || value->mode == GA_SHARE || value->mode == GA_COPY_LATER))
        value->owner = Py_NewRef(batch.sources[value - batch.values]);
    ga_handle spent = ga_spent();
    status = GA_CROSS_FROM_HERE(ga_put(spent, batch.values, count, batch.results));
  }
  for (Py_ssize_t i = 0; i < count && status == 0; i++) ga_array_fill(made[i], batch.results[i]);
  ga_batch_close(&batch);
  return status;
}

static PyObject *put_tuple(PyObject *leaves, PyObject *const *targets, const char *modes, int step) {
  PyObject *made = PyList_New(PyTuple_GET_SIZE(leaves));
  if (made && put_all(PySequence_Fast_ITEMS(leaves), PyTuple_GET_SIZE(leaves), targets, modes, step, PySequence_Fast_ITEMS(made)) < 0)
    Py_CLEAR(made);
  return made;
}

// Strings take the way through Python.
static int is_array(PyObject *object) {
  if (GA_IS_ARRAY(object)) return !((ga_array *)object)->strings;
  return (PyArray_CheckExact(object) || Py_IS_TYPE(object, ga_shared_type)) && PyArray_TYPE((PyArrayObject *)object) != NPY_VSTRING;
}

// put(x, target, donate, may_alias) returns NotImplemented unless it is a simple case.
PyObject *ga_py_put(PyObject *module, PyObject *const *args, Py_ssize_t count) {
  if (count != 4) return PyErr_Format(PyExc_TypeError, "put takes 4 arguments");
  PyObject *x = args[0], *target = args[1], *donate = args[2], *may_alias = args[3];
  if (donate != Py_False || (may_alias != Py_None && may_alias != Py_True) ||
      !(target == Py_None || is_a(target, device_class) || is_a(target, sharding_class)))
    Py_RETURN_NOTIMPLEMENTED;
  char mode = may_alias == Py_True ? GA_ALIAS : GA_COPY;
  PyObject *made = NULL;
  if (is_array(x)) {
    if (put_all(&x, 1, &target, &mode, 0, &made) < 0) Py_CLEAR(made);
    return made;
  }
  if (!PyList_CheckExact(x)) Py_RETURN_NOTIMPLEMENTED;
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(x); i++)
    if (!is_array(PyList_GET_ITEM(x, i))) Py_RETURN_NOTIMPLEMENTED;
  PyObject *leaves = PyList_AsTuple(x); // another thread may change the list
  if (leaves) made = put_tuple(leaves, &target, &mode, 0);
  Py_XDECREF(leaves);
  return made;
}

// put_leaves(leaves, targets, modes) takes two tuples and bytes, of one length.
PyObject *ga_py_put_leaves(PyObject *module, PyObject *args) {
  PyObject *leaves, *targets;
  const char *modes;
  Py_ssize_t count;
  if (!PyArg_ParseTuple(args, "O!O!y#", &PyTuple_Type, &leaves, &PyTuple_Type, &targets, &modes, &count)) return NULL;
  if (PyTuple_GET_SIZE(leaves) != count || PyTuple_GET_SIZE(targets) != count)
    return PyErr_Format(PyExc_ValueError, "want a target and a mode for each leaf");
  return put_tuple(leaves, PySequence_Fast_ITEMS(targets), modes, 1);
}
