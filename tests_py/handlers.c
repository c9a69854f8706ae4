// FFI handlers in C, for test_custom_calls.py and test_profile.py.
#include <stdlib.h>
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

// Takes 5 ms on a thread of the plugin's pool, and ends by a future.
struct pending {
  const XLA_FFI_Api *api;
  XLA_FFI_Future *future;
  float *result;
};

static void finish_pending(void *data) {
  struct pending p = *(struct pending *)data;
  free(data);
  usleep(5000);
  memset(p.result, 0, 4 * sizeof(float));
  XLA_FFI_Future_SetAvailable_Args done = {sizeof done, NULL, p.future};
  p.api->XLA_FFI_Future_SetAvailable(&done);
}

XLA_FFI_Error *clear_in_pool(XLA_FFI_CallFrame *frame) {
  XLA_FFI_Future_Create_Args create = {sizeof create};
  XLA_FFI_Error *error = frame->api->XLA_FFI_Future_Create(&create);
  if (error) return error;
  struct pending *p = malloc(sizeof *p);
  *p = (struct pending){frame->api, frame->future = create.future, ((XLA_FFI_Buffer *)frame->rets.rets[0])->data};
  XLA_FFI_ThreadPool_Schedule_Args schedule = {sizeof schedule, NULL, frame->ctx, finish_pending, p};
  return frame->api->XLA_FFI_ThreadPool_Schedule(&schedule);
}
