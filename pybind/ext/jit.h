// What jit.c and plan.c share.
#ifndef GOARRAY_JIT_H
#define GOARRAY_JIT_H

#include "ext.h"

// A list that starts on the stack.
typedef struct {
  char *bytes;
  size_t size, capacity;
  _Alignas(void *) char room[256];
} ga_list;

static inline void ga_list_open(ga_list *list) {
  list->bytes = list->room;
  list->size = 0;
  list->capacity = sizeof list->room;
}

static inline int ga_list_add(ga_list *list, const void *item, size_t size) {
  if (list->size + size > list->capacity) {
    size_t capacity = 2 * (list->size + size);
    char *larger = PyMem_Malloc(capacity);
    if (!larger) return PyErr_NoMemory(), -1;
    memcpy(larger, list->bytes, list->size);
    if (list->bytes != list->room) PyMem_Free(list->bytes);
    list->bytes = larger;
    list->capacity = capacity;
  }
  memcpy(list->bytes + list->size, item, size);
  list->size += size;
  return 0;
}

static inline void ga_list_close(ga_list *list) {
  if (list->bytes != list->room) PyMem_Free(list->bytes);
}

// A list of objects owns a reference to each.
static inline PyObject **ga_objects(ga_list *list) { return (PyObject **)list->bytes; }
static inline Py_ssize_t ga_object_count(ga_list *list) { return list->size / sizeof(PyObject *); }

static inline int ga_objects_add(ga_list *list, PyObject *object) {
  if (ga_list_add(list, &object, sizeof object) < 0) return -1;
  Py_INCREF(object);
  return 0;
}

static inline void ga_objects_close(ga_list *list) {
  for (Py_ssize_t i = 0; i < ga_object_count(list); i++) Py_DECREF(ga_objects(list)[i]);
  ga_list_close(list);
}

// plan.c
extern PyTypeObject ga_plan_type;
// Runs a plan on the leaves of a call, which it may replace and add to.
PyObject *ga_plan_run(PyObject *plan, ga_list *leaves);

#endif
