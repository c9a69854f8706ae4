// A Plan runs one compiled signature of a traced function: from the leaves of the
// arguments to the nested results.
#include "jit.h"

#include <math.h>

typedef struct {
  PyObject_HEAD
  PyObject *launch;    // a Caller, or a function that wraps one
  PyObject *captured;  // a tuple: the arguments that follow the leaves
  PyObject *structure; // of the results; see _tree.structure
  PyObject *bounds;    // a tuple of Bound, in _trace/tracing.py
  PyObject *executable;
  long long last_use;
} plan;

static long long uses; // guarded by the GIL

static int check_bounds(plan *self, ga_list *leaves) {
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(self->bounds); i++) {
    PyObject **bound = PySequence_Fast_ITEMS(PyTuple_GET_ITEM(self->bounds, i));
    Py_ssize_t position = PyLong_AsSsize_t(bound[0]);
    if (position >= ga_object_count(leaves) || !PyLong_Check(ga_objects(leaves)[position])) continue;
    PyObject *number = ga_objects(leaves)[position];
    if (PyObject_RichCompareBool(bound[1], number, Py_LE) == 1 && PyObject_RichCompareBool(number, bound[2], Py_LE) == 1) continue;
    ga_raise(PyObject_CallOneArg(bound[3], number));
    return -1;
  }
  return 0;
}

static PyObject *zero_dimensional(int type, const void *value) {
  PyObject *array = PyArray_SimpleNew(0, NULL, type);
  if (array) memcpy(PyArray_DATA((PyArrayObject *)array), value, PyArray_ITEMSIZE((PyArrayObject *)array));
  return array;
}

// Converts the usual Python numbers, which the Caller would leave to Python code.
// It does get the others, and those that do not fit, and refuses the latter.
static PyObject *as_argument(PyObject *leaf) {
  if (PyBool_Check(leaf)) return zero_dimensional(NPY_BOOL, &(npy_bool){leaf == Py_True});
  if (PyFloat_CheckExact(leaf)) {
    double wide = PyFloat_AS_DOUBLE(leaf);
    if (ga_x64) return zero_dimensional(NPY_FLOAT64, &wide);
    if (!isfinite(wide) || isfinite((float)wide)) return zero_dimensional(NPY_FLOAT32, &(float){(float)wide});
  } else if (PyLong_CheckExact(leaf)) {
    int overflow;
    int64_t wide = PyLong_AsLongLongAndOverflow(leaf, &overflow);
    if (!overflow && ga_x64) return zero_dimensional(NPY_INT64, &wide);
    if (!overflow && wide == (int32_t)wide) return zero_dimensional(NPY_INT32, &(int32_t){(int32_t)wide});
  }
  return Py_NewRef(leaf);
}

static PyObject *rebuild(PyObject *structure, PyObject *results, Py_ssize_t *next) {
  if (structure == Py_None) Py_RETURN_NONE;
  if (structure == Py_Ellipsis) return Py_XNewRef(PyTuple_GetItem(results, (*next)++));
  PyObject *make = PyTuple_GET_ITEM(structure, 0), *children = PyTuple_GET_ITEM(structure, 1);
  Py_ssize_t count = PyTuple_GET_SIZE(children);
  int is_dict = PyTuple_Check(make), is_tuple = make == (PyObject *)&PyTuple_Type;
  PyObject *made = is_dict ? PyDict_New() : is_tuple ? PyTuple_New(count) : PyList_New(count);
  for (Py_ssize_t i = 0; i < count && made; i++) {
    PyObject *child = rebuild(PyTuple_GET_ITEM(children, i), results, next);
    if (!child || (is_dict && PyDict_SetItem(made, PyTuple_GET_ITEM(make, i), child) < 0)) Py_CLEAR(made);
    if (is_dict || !made) Py_XDECREF(child);
    else PySequence_Fast_ITEMS(made)[i] = child;
  }
  if (made && !is_dict && !is_tuple && make != (PyObject *)&PyList_Type) Py_SETREF(made, PyObject_CallOneArg(make, made));
  return made;
}

PyObject *ga_plan_run(PyObject *object, ga_list *leaves) {
  plan *self = (plan *)object;
  self->last_use = ++uses;
  if (check_bounds(self, leaves) < 0) return NULL;
  for (PyObject **leaf = ga_objects(leaves); leaf < ga_objects(leaves) + ga_object_count(leaves); leaf++) {
    if (GA_IS_ARRAY(*leaf)) continue;
    PyObject *converted = as_argument(*leaf);
    if (!converted) return NULL;
    Py_SETREF(*leaf, converted);
  }
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(self->captured); i++)
    if (ga_objects_add(leaves, PyTuple_GET_ITEM(self->captured, i)) < 0) return NULL;
  PyObject *results = PyObject_Vectorcall(self->launch, ga_objects(leaves), ga_object_count(leaves), NULL);
  if (results) Py_SETREF(results, rebuild(self->structure, results, &(Py_ssize_t){0}));
  return results;
}

static PyObject *plan_call(PyObject *self, PyObject *args, PyObject *kwargs) {
  ga_list leaves;
  ga_list_open(&leaves);
  int status = 0;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(args) && status == 0; i++) status = ga_objects_add(&leaves, PyTuple_GET_ITEM(args, i));
  PyObject *results = status == 0 ? ga_plan_run(self, &leaves) : NULL;
  ga_objects_close(&leaves);
  return results;
}

static PyObject *plan_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
  plan p = {.last_use = ++uses};
  if (!PyArg_ParseTuple(args, "OO!OO!O", &p.launch, &PyTuple_Type, &p.captured, &p.structure, &PyTuple_Type, &p.bounds, &p.executable))
    return NULL;
  return ga_record_new(type, &p.ob_base);
}

PyTypeObject ga_plan_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "goarray._native.Plan",
    GA_RECORD_SLOTS(plan),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_call = plan_call,
    .tp_new = plan_new,
    .tp_members = (PyMemberDef[]){GA_HELD(plan, launch), GA_HELD(plan, captured), GA_HELD(plan, structure), GA_HELD(plan, bounds),
                                  GA_HELD(plan, executable), {"last_use", T_LONGLONG, offsetof(plan, last_use), READONLY}, {0}},
};
