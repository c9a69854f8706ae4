// The Python stack as a traceback in Go. A program makes its arrays at few stacks,
// so each is sent to Go once, and recognised later by its code objects and offsets.
#include "ext.h"

enum { MAX_FRAMES = 64, WAYS = 2, SETS = 2048 };

typedef struct {
  PyCodeObject *code;
  intptr_t offset; // of the instruction, in bytes
} place;

// The public way to walk the stack makes an object for each frame, and costs more than a small
// call does. So the versions whose private frames are known here read those, and later ones pay.
#if PY_VERSION_HEX < 0x03100000 && !defined(GA_PUBLIC_FRAMES)

#define Py_BUILD_CORE
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe.h>
#else
#include <internal/pycore_frame.h>
#endif
#undef Py_BUILD_CORE

#if PY_VERSION_HEX >= 0x030D0000
#define TOP_FRAME(thread) ((thread)->current_frame)
#define CODE_OF(frame) _PyFrame_GetCode(frame)
#else
#define TOP_FRAME(thread) ((thread)->cframe->current_frame)
#define CODE_OF(frame) ((frame)->f_code)
#endif

// Lists the running frames, the innermost first, and returns their count. They keep the code objects alive.
static int walk_stack(place places[MAX_FRAMES]) {
  int depth = 0;
  for (_PyInterpreterFrame *frame = TOP_FRAME(PyThreadState_Get()); frame && depth < MAX_FRAMES; frame = frame->previous)
    if (!_PyFrame_IsIncomplete(frame))
      places[depth++] = (place){CODE_OF(frame), _PyInterpreterFrame_LASTI(frame) * (intptr_t)sizeof(_Py_CODEUNIT)};
  return depth;
}

#else

static int walk_stack(place places[MAX_FRAMES]) {
  int depth = 0;
  PyObject *pending = ga_take_exception();
  PyFrameObject *frame = PyThreadState_GetFrame(PyThreadState_Get());
  while (frame && depth < MAX_FRAMES) {
    PyCodeObject *code = PyFrame_GetCode(frame);
    places[depth++] = (place){code, PyFrame_GetLasti(frame)};
    Py_DECREF(code);
    Py_SETREF(frame, PyFrame_GetBack(frame));
  }
  Py_XDECREF(frame);
  PyErr_Clear(); // no memory for a frame only shortens the traceback
  if (pending) ga_restore_exception(pending);
  return depth;
}

#endif

typedef struct {
  ga_handle traceback;
  int depth;
  place *places; // with a reference to each code object
} known_stack;

static known_stack known[SETS][WAYS]; // the newer first; guarded by the GIL
static PyObject *hidden_folders; // a tuple

int ga_origin_ready(void) { return (hidden_folders = PyObject_GetAttrString(ga_hooks, "HIDDEN_FOLDERS")) ? 0 : -1; }

static const char *text_of(PyObject *name) {
  const char *text = PyUnicode_AsUTF8(name);
  if (!text) PyErr_Clear(); // a path that is not Unicode
  return text ? text : "?";
}

static int is_hidden(PyObject *file) {
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(hidden_folders); i++)
    if (PyUnicode_Tailmatch(file, PyTuple_GET_ITEM(hidden_folders, i), 0, PY_SSIZE_T_MAX, -1) == 1) return 1;
  return 0;
}

static ga_handle send_to_go(const place *places, int depth) {
  ga_frame frames[MAX_FRAMES];
  int count = 0;
  for (const place *p = places; p < places + depth; p++)
    if (!is_hidden(p->code->co_filename))
      frames[count++] = (ga_frame){text_of(p->code->co_qualname), text_of(p->code->co_filename),
                                   PyCode_Addr2Line(p->code, (int)p->offset)};
  return ga_traceback_new(frames, count); // never blocks, so it keeps the GIL
}

static void forget(known_stack stack) {
  ga_drop_with_next(stack.traceback);
  for (int i = 0; i < stack.depth; i++) Py_DECREF(stack.places[i].code);
  PyMem_Free(stack.places);
}

static ga_handle current_traceback(void) {
  place places[MAX_FRAMES];
  int depth = walk_stack(places);
  uint64_t hash = 0;
  for (int i = 0; i < depth; i++) hash = hash * 33 + (uintptr_t)places[i].code + (uint64_t)places[i].offset;
  known_stack *set = known[(hash * 0x9E3779B97F4A7C15u >> 32) % SETS];
  size_t size = depth * sizeof(place);
  for (known_stack *way = set; way < set + WAYS; way++)
    if (way->traceback && way->depth == depth && memcmp(way->places, places, size) == 0) return way->traceback;

  known_stack added = {0, depth, PyMem_Malloc(size)}, evicted = set[WAYS - 1];
  if (!added.places) return 0;
  for (int i = 0; i < depth; i++) Py_INCREF((added.places[i] = places[i]).code);
  added.traceback = send_to_go(places, depth);
  memmove(set + 1, set, (WAYS - 1) * sizeof *set);
  set[0] = added;
  forget(evicted);
  return added.traceback;
}

void ga_note_origin(void) { ga_this_thread.origin = ga_tracebacks && !ga_is_forked() ? current_traceback() : 0; }
