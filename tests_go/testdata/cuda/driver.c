// A stand-in for NVIDIA's driver, libcuda.so.1, whose device memory is the host's.
//
// The environment describes the machine: STANDIN_GPUS (4 by default), STANDIN_CUDA (13000),
// STANDIN_CAPABILITY (90), and CUDA_VISIBLE_DEVICES as a list of numbers.
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { NO_DEVICE = 100, INVALID_CONTEXT = 201, INVALID_HANDLE = 400, NOT_READY = 600, MAX_GPUS = 16 };

static int setting(const char* name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

// visible lists the machine's numbers of the GPUs that the process sees, and returns their count.
static int visible(int numbers[MAX_GPUS]) {
  int count = 0, installed = setting("STANDIN_GPUS", 4);
  char *list = getenv("CUDA_VISIBLE_DEVICES"), *end;
  for (; !list && count < installed; count++) numbers[count] = count;
  for (; list && *list; list = end + (*end == ',')) {
    long number = strtol(list, &end, 10);
    if (end == list || number < 0 || number >= installed) break;
    numbers[count++] = number;
  }
  return count;
}

int cuInit(unsigned flags) { return visible((int[MAX_GPUS]){0}) ? 0 : NO_DEVICE; }
int cuDriverGetVersion(int* version) { return *version = setting("STANDIN_CUDA", 13000), 0; }
int cuDeviceGetCount(int* count) { return *count = visible((int[MAX_GPUS]){0}), 0; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, 0; }

int cuGetErrorString(int code, const char** text) {
  *text = code == NO_DEVICE ? "no CUDA-capable device is detected" : "another error";
  return 0;
}

int cuDeviceGetUuid_v2(char uuid[16], int device) {
  int numbers[MAX_GPUS];
  visible(numbers);
  memset(uuid, numbers[device], 16);
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  int capability = setting("STANDIN_CAPABILITY", 90);
  *value = attribute == 75 ? capability / 10 : capability % 10;
  return 0;
}

// Every address lies on GPU 2.
int cuPointerGetAttribute(int* ordinal, int attribute, uintptr_t address) { return *ordinal = 2, attribute != 9; }

// unreturned counts the contexts and events that a caller has yet to give back.
static atomic_long unreturned;
static _Thread_local int contexts;
long driver_unreturned(void) { return unreturned; }

int cuDevicePrimaryCtxRetain(void** context, int device) { return unreturned++, 0; }
int cuDevicePrimaryCtxRelease_v2(int device) { return unreturned--, 0; }
int cuCtxPushCurrent_v2(void* context) { return contexts++, unreturned++, 0; }
int cuCtxPopCurrent_v2(void** context) { return contexts--, unreturned--, 0; }
int cuThreadExchangeStreamCaptureMode(int* mode) { return 0; }

// A stream is ready at every third question, and 666 is not a stream.
static atomic_long queries, queried;
long driver_queries(void) { return queries; }
long driver_queried(void) { return queried; }

int cuStreamQuery(uintptr_t stream) {
  queried = stream;
  return stream == 666 ? INVALID_HANDLE : ++queries % 3 ? NOT_READY : 0;
}

// While it is busy, the default stream has another library's work, and reaches no event.
static atomic_bool busy;
void driver_busy(bool is) { busy = is; }

int cuEventCreate(void** event, unsigned flags) { return contexts ? (unreturned++, 0) : INVALID_CONTEXT; }
int cuEventRecord(void* event, uintptr_t stream) { return contexts && stream == 1 ? 0 : INVALID_CONTEXT; }
int cuEventQuery(void* event) { return busy ? NOT_READY : 0; }
int cuEventDestroy_v2(void* event) { return unreturned--, 0; }

// A copy is made only when its thread waits for the stream.
static _Thread_local struct { void* to; const void* from; size_t size; } copies[256];
static _Thread_local int queued;

int cuStreamSynchronize(void* stream) {
  for (int i = 0; i < queued; i++) memcpy(copies[i].to, copies[i].from, copies[i].size);
  return queued = 0;
}

int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t size, void* stream) {
  if (queued == sizeof copies / sizeof *copies) cuStreamSynchronize(stream);
  copies[queued].to = to, copies[queued].from = from, copies[queued++].size = size;
  return 0;
}

int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t size, void* stream) {
  return cuMemcpyDtoHAsync_v2(to, from, size, stream);
}
