// Caller runs an executable or an export. It holds a prototype of each result, so that
// Python code runs only for a result handler's wrappers.
#include "ext.h"

enum { MANY = 8, SMALL = 1024 }; // results, and elements

typedef struct {
  PyObject_HEAD
  vectorcallfunc vectorcall;
  PyObject *program;    // a Handle
  PyObject *owner;      // whatever keeps the executable alive
  PyObject *parameters; // bytes: the dtype code of each
  PyObject *prototypes; // a tuple of ArrayImpl
  PyObject *finish;     // None, or a function of the tuple of results
  PyObject *names;      // None, or what errors call each argument
} caller;

// A thread that runs an event loop must not wait for room in the backlog. Go cannot ask that when
// it needs to know, without the GIL, so it is found out for the call after each that had to wait.
static int note_event_loop(void) {
  ga_this_thread.waited = 0;
  PyObject *answer = PyObject_CallMethod(ga_hooks, "in_event_loop", NULL);
  if (!answer) return -1;
  ga_this_thread.in_loop = answer == Py_True;
  Py_DECREF(answer);
  return 0;
}

static PyObject *run(caller *self, PyObject *const *args, Py_ssize_t count, ga_handle *completion) {
  Py_ssize_t result_count = PyTuple_GET_SIZE(self->prototypes);
  if (ga_this_thread.waited && note_event_loop() < 0) return NULL;
  ga_batch batch;
  if (ga_batch_open(&batch, count, result_count) < 0) return NULL;
  batch.names = self->names;
  PyObject *results = PyTuple_New(result_count);
  int status = results ? 0 : -1;
  for (Py_ssize_t i = 0; i < count && status >= 0; i++)
    status = ga_batch_set(&batch, i, args[i], i < PyBytes_GET_SIZE(self->parameters) ? PyBytes_AS_STRING(self->parameters)[i] : 0);
  for (Py_ssize_t i = 0; i < result_count && status >= 0; i++) {
    ga_array *prototype = (ga_array *)PyTuple_GET_ITEM(self->prototypes, i);
    ga_array *blank = ga_array_like(prototype, prototype->sharding);
    PyTuple_SET_ITEM(results, i, (PyObject *)blank);
    if (!blank) status = -1;
    else if (result_count >= MANY && PyArray_MultiplyList(blank->dims, (int)Py_SIZE(blank)) <= SMALL) blank->dies = GA_SOON;
  }
  if (status >= 0) status = ga_batch_seal(&batch);
  if (status == 0) {
    ga_handle spent = ga_spent();
    status = GA_CROSS_FROM_HERE(ga_run(spent, ga_handle_of(self->program), batch.values, count, batch.results, completion));
  }
  for (Py_ssize_t i = 0; i < result_count && status == 0; i++) ga_array_fill(PyTuple_GET_ITEM(results, i), batch.results[i]);
  ga_batch_close(&batch);
  if (status < 0) Py_CLEAR(results);
  return results;
}

static PyObject *call(PyObject *object, PyObject *const *args, size_t count, PyObject *keywords) {
  caller *self = (caller *)object;
  if (keywords && PyTuple_GET_SIZE(keywords))
    return PyErr_Format(PyExc_TypeError, "run: got the keyword %R; a program takes its arguments by position",
                        PyTuple_GET_ITEM(keywords, 0));
  PyObject *results = run(self, args, PyVectorcall_NARGS(count), NULL);
  if (results && self->finish != Py_None) Py_SETREF(results, PyObject_CallOneArg(self->finish, results));
  return results;
}

// start(*args) returns the results, and a Handle for the end of the run.
static PyObject *start(PyObject *self, PyObject *const *args, Py_ssize_t count) {
  ga_handle completion = 0;
  PyObject *results = run((caller *)self, args, count, &completion);
  return results ? Py_BuildValue("NN", results, ga_own(completion)) : NULL;
}

static PyObject *caller_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
  caller c = {.vectorcall = call};
  if (!PyArg_ParseTuple(args, "O!OSO!OO", &ga_handle_type, &c.program, &c.owner, &c.parameters, &PyTuple_Type, &c.prototypes,
                        &c.finish, &c.names))
    return NULL;
  return ga_record_new(type, &c.ob_base);
}

// with_results(prototypes) returns a Caller that describes the same results otherwise.
static PyObject *with_results(caller *self, PyObject *prototypes) {
  return PyObject_CallFunctionObjArgs((PyObject *)Py_TYPE(self), self->program, self->owner, self->parameters, prototypes, self->finish,
                                      self->names, NULL);
}

PyTypeObject ga_caller_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "goarray._native.Caller",
    GA_RECORD_SLOTS(caller),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(caller, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_new = caller_new,
    .tp_members = (PyMemberDef[]){GA_HELD(caller, program), GA_HELD(caller, owner), GA_HELD(caller, parameters),
                                  GA_HELD(caller, prototypes), GA_HELD(caller, finish), GA_HELD(caller, names), {0}},
    .tp_methods = (PyMethodDef[]){{"start", (PyCFunction)(void *)start, METH_FASTCALL},
                                  {"with_results", (PyCFunction)with_results, METH_O},
                                  {0}},
};
