// Has NumPy make its results in shared memory: its data allocator (NEP 49) is ours for
// the length of a call, and the plain arrays that come out are given our type.
#include "shared.h"

static void *handler_malloc(void *context, size_t size) { return ga_shared_alloc(size, 0); }
static void *handler_realloc(void *context, void *data, size_t size) { return ga_shared_realloc(data, size); }
static void handler_free(void *context, void *data, size_t size) { ga_shared_free(data); }

static void *handler_calloc(void *context, size_t count, size_t each) {
  size_t size;
  return __builtin_mul_overflow(count, each, &size) ? NULL : ga_shared_alloc(size, 1);
}

static PyDataMem_Handler handler = {"goarray.shared", 1, {NULL, handler_malloc, handler_calloc, handler_realloc, handler_free}};
PyObject *ga_shared_handler;

enum { CALL, REDUCE, AT, OUT, SUBOK, AXIS, KEEPDIMS, NAMES };
static PyObject *known_names[NAMES];

int ga_shared_results_ready(void) {
  static const char *const texts[NAMES] = {"__call__", "reduce", "at", "out", "subok", "axis", "keepdims"};
  for (int i = 0; i < NAMES; i++)
    if (!(known_names[i] = PyUnicode_InternFromString(texts[i]))) return -1;
  return (ga_shared_handler = PyCapsule_New(&handler, "mem_handler", NULL)) ? 0 : -1;
}

// Returns which of those a string is, or NAMES.
static int which_name(PyObject *text) {
  int i = 0, interned = PyUnicode_CHECK_INTERNED(text);
  while (i < NAMES && text != known_names[i] && (interned || PyUnicode_Compare(text, known_names[i]))) i++;
  return i;
}

// Returns the allocator that was NumPy's in this context, for leave.
static PyObject *enter(void) { return ga_shared_follow_client() < 0 ? NULL : PyDataMem_SetHandler(ga_shared_handler); }

// Takes over both references, and returns the result, which is null after a failure.
static PyObject *leave(PyObject *outer, PyObject *result) {
  if (!result) ga_shared_explain();
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyObject *ours = PyDataMem_SetHandler(outer);
  Py_DECREF(outer);
  if (type) PyErr_Restore(type, value, traceback);
  if (!ours) Py_CLEAR(result);
  Py_XDECREF(ours);
  return result;
}

// Returns a numpy.ndarray like array, on its memory, which base keeps alive.
PyObject *ga_plain_view(PyArrayObject *array, PyObject *base) {
  PyObject *view = PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)Py_NewRef(PyArray_DESCR(array)), PyArray_NDIM(array),
                                        PyArray_DIMS(array), PyArray_STRIDES(array), PyArray_DATA(array), PyArray_FLAGS(array) & NPY_ARRAY_WRITEABLE, NULL);
  if (view && PyArray_SetBaseObject((PyArrayObject *)view, Py_NewRef(base)) < 0) Py_CLEAR(view);
  return view;
}

enum { MAX_NESTING = 3 };

// Gives our type to the new arrays in a result, if they lie in shared memory. What has more
// references than the result's own is not new, and is left alone. The two types have one layout.
static void adopt(PyObject *result, Py_ssize_t references, int depth) {
  if (Py_REFCNT(result) != references) return;
  if (PyArray_CheckExact(result)) {
    PyArrayObject *array = (PyArrayObject *)result;
    if (!PyDataType_REFCHK(PyArray_DESCR(array)) && ga_shared_holds(PyArray_DATA(array))) Py_SET_TYPE(result, ga_shared_type);
  } else if (depth < MAX_NESTING && (PyTuple_Check(result) || PyList_CheckExact(result))) {
    PyObject **items = PySequence_Fast_ITEMS(result);
    for (Py_ssize_t i = 0, repeats = 0; i < PySequence_Fast_GET_SIZE(result); i++) {
      repeats = i && items[i] == items[i - 1] ? repeats + 1 : 1;
      adopt(items[i], repeats, depth + 1);
    }
  }
}

// shared_call(function, args, kwargs) calls it with NumPy allocating from shared memory.
PyObject *ga_py_shared_call(PyObject *module, PyObject *args) {
  PyObject *function, *positional, *keywords;
  if (!PyArg_ParseTuple(args, "OO!O!", &function, &PyTuple_Type, &positional, &PyDict_Type, &keywords)) return NULL;
  PyObject *outer = enter();
  PyObject *result = outer ? leave(outer, PyObject_Call(function, positional, keywords)) : NULL;
  if (result && ga_shared_type && PyDict_GetItem(keywords, known_names[SUBOK]) != Py_False) adopt(result, 1, 0);
  return result;
}

static int selects_a_view(PyObject *key) {
  return PyLong_CheckExact(key) || PySlice_Check(key) || key == Py_None || key == Py_Ellipsis;
}

PyObject *ga_shared_subscript(PyObject *self, PyObject *key) {
  int basic = PyTuple_CheckExact(key) || selects_a_view(key);
  for (Py_ssize_t i = 0; basic && PyTuple_CheckExact(key) && i < PyTuple_GET_SIZE(key); i++) basic = selects_a_view(PyTuple_GET_ITEM(key, i));
  binaryfunc subscript = PyArray_Type.tp_as_mapping->mp_subscript;
  if (basic) return subscript(self, key);
  PyObject *outer = enter();
  return outer ? leave(outer, subscript(self, key)) : NULL;
}

// Making and freeing a view for each operand is a good part of a small ufunc's time, so views
// that nothing else has kept are used again. They are listed by rank, and guarded by the GIL.
enum { SPARE_RANKS = 5, MAX_SPARE = 4 };
static struct {
  int count;
  PyArrayObject_fields *views[MAX_SPARE];
} spare[SPARE_RANKS];

// Returns an operand with plain views in place of shared arrays, so that NumPy does not call back.
static PyObject *plain(PyObject *operand) {
  if (!ga_is_shared_array(operand)) return Py_NewRef(operand);
  PyArrayObject_fields *array = (PyArrayObject_fields *)operand;
  int rank = array->nd;
  if (rank >= SPARE_RANKS || !spare[rank].count) return ga_plain_view((PyArrayObject *)operand, operand);
  PyArrayObject_fields *view = spare[rank].views[--spare[rank].count];
  for (int i = 0; i < rank; i++) {
    view->dimensions[i] = array->dimensions[i];
    view->strides[i] = array->strides[i];
  }
  view->data = array->data;
  view->flags = array->flags & (NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_F_CONTIGUOUS | NPY_ARRAY_BEHAVED);
  view->base = Py_NewRef(operand);
  Py_SETREF(view->descr, (PyArray_Descr *)Py_NewRef(array->descr));
  return (PyObject *)view;
}

// Gives up the reference to what plain returned, which may be null.
static void drop_plain(PyObject *passed) {
  PyArrayObject_fields *view = (PyArrayObject_fields *)passed;
  // The caller holds its operands, so only a view of our own has one reference.
  if (!passed || Py_REFCNT(passed) != 1 || !PyArray_CheckExact(passed) || view->nd >= SPARE_RANKS ||
      spare[view->nd].count == MAX_SPARE || view->weakreflist || view->_buffer_info || view->flags & NPY_ARRAY_OWNDATA) {
    Py_XDECREF(passed);
    return;
  }
  spare[view->nd].views[spare[view->nd].count++] = view;
  Py_CLEAR(view->base);
}

static int is_simple(PyObject *operand) {
  return Py_IS_TYPE(operand, ga_shared_type) || PyArray_CheckExact(operand) || PyFloat_CheckExact(operand) || PyLong_CheckExact(operand);
}

// The commonest operators skip NumPy's search for an override, where it could find only ours.
static PyObject *operate(binaryfunc slot, PyObject *a, PyObject *b) {
  // Python lets a subclass on the right go before a plain array: * of a numpy.matrix is a matrix product.
  if (Py_IS_TYPE(a, ga_shared_type) && !is_simple(b) && PyArray_Check(b) && !ga_is_shared_array(b)) Py_RETURN_NOTIMPLEMENTED;
  if (!is_simple(a) || !is_simple(b)) return slot(a, b);
  PyObject *left = plain(a), *right = left ? plain(b) : NULL, *outer = right ? enter() : NULL;
  PyObject *result = outer ? leave(outer, slot(left, right)) : NULL;
  drop_plain(left);
  drop_plain(right);
  if (result) adopt(result, 1, 0);
  return result;
}

static PyObject *add(PyObject *a, PyObject *b) { return operate(PyArray_Type.tp_as_number->nb_add, a, b); }
static PyObject *subtract(PyObject *a, PyObject *b) { return operate(PyArray_Type.tp_as_number->nb_subtract, a, b); }
static PyObject *multiply(PyObject *a, PyObject *b) { return operate(PyArray_Type.tp_as_number->nb_multiply, a, b); }
static PyObject *divide(PyObject *a, PyObject *b) { return operate(PyArray_Type.tp_as_number->nb_true_divide, a, b); }

PyNumberMethods ga_shared_operators = {.nb_add = add, .nb_subtract = subtract, .nb_multiply = multiply, .nb_true_divide = divide};

// The arguments of a ufunc as they were given, and as NumPy got them.
typedef struct {
  PyObject *self;
  PyObject *const *given;
  PyObject **passed;
  Py_ssize_t count;
  int subok;
} operands;

// An output that is also an input shares that one's view.
static PyObject *plain_output(operands *call, PyObject *output) {
  for (Py_ssize_t i = 0; i < call->count; i++)
    if (call->given[i] == output) return Py_NewRef(call->passed[i]);
  return plain(output);
}

static PyObject *plain_outputs(operands *call, PyObject *out) {
  if (!PyTuple_CheckExact(out)) return plain(out);
  PyObject *views = PyTuple_New(PyTuple_GET_SIZE(out));
  for (Py_ssize_t i = 0; views && i < PyTuple_GET_SIZE(out); i++) {
    PyObject *view = plain_output(call, PyTuple_GET_ITEM(out, i));
    if (view) PyTuple_SET_ITEM(views, i, view);
    else Py_CLEAR(views);
  }
  return views;
}

static void drop_operand(PyObject *passed) {
  if (PyTuple_CheckExact(passed) && Py_REFCNT(passed) == 1 && PyTuple_GET_SIZE(passed) == 1) // from plain_outputs
    Py_SETREF(passed, Py_NewRef(PyTuple_GET_ITEM(passed, 0)));
  drop_plain(passed);
}

// Returns the caller's object for one output of a ufunc, and takes over the reference.
static PyObject *finish_output(operands *call, PyObject *output) {
  for (Py_ssize_t i = 0; i < call->count; i++) {
    PyObject *const *given = &call->given[i], *const *passed = &call->passed[i];
    Py_ssize_t items = 1;
    if (*given != *passed && PyTuple_CheckExact(*passed)) {
      items = PyTuple_GET_SIZE(*passed);
      given = PySequence_Fast_ITEMS(*given);
      passed = PySequence_Fast_ITEMS(*passed);
    }
    for (Py_ssize_t j = 0; j < items; j++)
      if (passed[j] == output) {
        Py_SETREF(output, Py_NewRef(given[j]));
        return output;
      }
  }
  if (call->subok && PyArray_CheckExact(output)) {
    adopt(output, 1, 0);
    if (!Py_IS_TYPE(call->self, ga_shared_type) && Py_IS_TYPE(output, ga_shared_type))
      Py_SETREF(output, PyObject_CallMethod(call->self, "__array_wrap__", "O", output));
  }
  return output;
}

static PyObject *finish(operands *call, PyObject *result) {
  if (!PyTuple_CheckExact(result) || Py_REFCNT(result) != 1) return finish_output(call, result);
  for (Py_ssize_t i = 0; result && i < PyTuple_GET_SIZE(result); i++) {
    PyObject *output = PyTuple_GET_ITEM(result, i);
    PyTuple_SET_ITEM(result, i, NULL);
    if ((output = finish_output(call, output))) PyTuple_SET_ITEM(result, i, output);
    else Py_CLEAR(result);
  }
  return result;
}

static int lacks_an_output(PyObject *out) {
  for (Py_ssize_t i = 0; PyTuple_CheckExact(out) && i < PyTuple_GET_SIZE(out); i++)
    if (PyTuple_GET_ITEM(out, i) == Py_None) return 1;
  return !PyTuple_CheckExact(out);
}

// Changing NumPy's allocator costs as much as a small ufunc, so a call that returns only
// its given outputs, or a scalar, goes without.
static int makes_an_array(int method, PyObject *first, PyObject *const *keywords) {
  if (method == AT) return 0;
  if (keywords[OUT]) return lacks_an_output(keywords[OUT]);
  if (method != REDUCE || !first || !PyArray_Check(first) || (keywords[KEEPDIMS] && keywords[KEEPDIMS] != Py_False)) return 1;
  PyObject *axis = keywords[AXIS];
  return axis != Py_None && (PyArray_NDIM((PyArrayObject *)first) > 1 || (axis && !PyLong_CheckExact(axis)));
}

// ndarray.__array_ufunc__(self, ufunc, method, *inputs, **kwargs)
PyObject *ga_shared_ufunc(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names) {
  if (count < 2 || !PyUnicode_Check(args[1]))
    return PyErr_Format(PyExc_TypeError, "__array_ufunc__: want a ufunc, the name of a method, and its arguments");
  Py_ssize_t inputs = count - 2, total = inputs + (names ? PyTuple_GET_SIZE(names) : 0);
  PyObject *room[8], *keywords[NAMES + 1] = {0};
  operands call = {self, args + 2, total > (Py_ssize_t)Py_ARRAY_LENGTH(room) ? PyMem_New(PyObject *, total) : room};
  if (!call.passed) return PyErr_NoMemory();
  for (Py_ssize_t i = 0; i < total; call.count = ++i) {
    int name = i < inputs ? NAMES : which_name(PyTuple_GET_ITEM(names, i - inputs));
    keywords[name] = call.given[i];
    if (!(call.passed[i] = name == OUT ? plain_outputs(&call, call.given[i]) : plain(call.given[i]))) break;
  }
  call.subok = keywords[SUBOK] != Py_False;
  int method = which_name(args[1]);
  PyObject *function = NULL, *outer = NULL, *result = NULL;
  if (call.count == total) function = method == CALL ? Py_NewRef(args[0]) : PyObject_GetAttr(args[0], method == NAMES ? args[1] : known_names[method]);
  if (function && (!makes_an_array(method, inputs ? call.given[0] : NULL, keywords) || (outer = enter())))
    result = PyObject_Vectorcall(function, call.passed, inputs, names);
  if (outer) result = leave(outer, result);
  if (result) result = finish(&call, result);
  Py_XDECREF(function);
  for (Py_ssize_t i = 0; i < call.count; i++) drop_operand(call.passed[i]);
  if (call.passed != room) PyMem_Free(call.passed);
  return result;
}
