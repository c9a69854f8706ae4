// How Go calls a Python function from inside a running program.
#ifndef GOARRAY_HOST_CALL_H
#define GOARRAY_HOST_CALL_H

#include <stdint.h>

// A dense row-major array, one element to at least a byte.
typedef struct {
  int32_t dtype; // zero for a token
  int32_t ndim;
  int64_t *dims;
  void *data;
} ga_host_buffer;

typedef struct {
  uintptr_t receiver; // a Python object that Go has been lent
  int64_t index;
  ga_host_buffer *buffers; // the operands, then the results
  int64_t operands, results;
  char *details; // JSON, or null
  int64_t details_size;
} ga_host_call;

enum { GA_CALLED, GA_PYTHON_ENDED }; // or else an exception

// The extension sets them before any call. Both take the GIL.
typedef struct {
  uintptr_t (*call)(ga_host_call *call);
  void (*raise)(uintptr_t exception); // on the thread that called Go; takes over the reference
} ga_python_functions;
extern ga_python_functions ga_python;

#endif
