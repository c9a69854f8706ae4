// FFI handlers in C, for test_custom_calls.py.
#include <string.h>
#include <unistd.h>

#include "xla/ffi/api/c_api.h"

XLA_FFI_TypeId fill_type;

static XLA_FFI_Error *fill(XLA_FFI_CallFrame *frame, float value) {
  XLA_FFI_Buffer *result = frame->rets.rets[0];
  for (int64_t i = 0; i < result->dims[0]; i++) ((float *)result->data)[i] = value;
  return NULL;
}

XLA_FFI_Error *fill_from_attribute(XLA_FFI_CallFrame *frame) {
  if (frame->attrs.size == 1) return fill(frame, *(float *)((XLA_FFI_Scalar *)frame->attrs.attrs[0])->value);
  XLA_FFI_Error_Create_Args error = {sizeof error, NULL, "C wants one attribute", XLA_FFI_Error_Code_INVALID_ARGUMENT};
  return frame->api->XLA_FFI_Error_Create(&error);
}

XLA_FFI_Error *fill_from_user_data(XLA_FFI_CallFrame *frame) {
#if XLA_FFI_API_MINOR < 5
  XLA_FFI_ExecutionContext_Get_Args get = {sizeof get, NULL, frame->ctx, &fill_type};
  XLA_FFI_Error *error = frame->api->XLA_FFI_ExecutionContext_Get(&get);
#else
  XLA_FFI_InvokeContext_Get_Args get = {sizeof get, NULL, frame->ctx, &fill_type};
  XLA_FFI_Error *error = frame->api->XLA_FFI_InvokeContext_Get(&get);
#endif
  return error ? error : fill(frame, *(float *)get.data);
}

// Writes a byte to a pipe, and reads its user data only when another pipe has one.
int entered, released;

XLA_FFI_Error *fill_late(XLA_FFI_CallFrame *frame) {
  char byte = 0;
  if (write(entered, &byte, 1) != 1 || read(released, &byte, 1) != 1) return NULL;
  return fill_from_user_data(frame);
}
