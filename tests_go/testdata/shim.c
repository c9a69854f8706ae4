// A plugin that passes calls on to the CPU plugin. A test can make it pose as a
// GPU, fail or stall one function, and count the handles that are alive.
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "pjrt_c_api.h"

static const PJRT_Api* cpu;
static PJRT_Api api;
static bool gpu;
static char options[1024];
static atomic_long handles, clients, orphans, stalled;

// The mutex guards the faults below it.
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t resumed = PTHREAD_COND_INITIALIZER;
static char failing[64], stalling[64];
static long successes_left;

// An error of the shim's own is an address in this array; its index is the code.
static char errors[PJRT_Error_Code_UNAUTHENTICATED + 1];
static PJRT_Error* failure;

void shim_wrap(const char* path, bool pose_as_gpu) {
  const PJRT_Api* (*get)(void) = dlsym(dlopen(path, RTLD_LAZY | RTLD_LOCAL), "GetPjrtApi");
  cpu = get();
  gpu = pose_as_gpu;
}

void shim_fail(const char* function, long after, int code) {
  pthread_mutex_lock(&mutex);
  snprintf(failing, sizeof failing, "%s", function);
  successes_left = after;
  failure = (PJRT_Error*)&errors[code];
  pthread_mutex_unlock(&mutex);
}

void shim_stall(const char* function) {
  pthread_mutex_lock(&mutex);
  snprintf(stalling, sizeof stalling, "%s", function);
  pthread_cond_broadcast(&resumed);
  pthread_mutex_unlock(&mutex);
}

const char* shim_options(void) { return options; }
long shim_stalled(void) { return stalled; }
long shim_clients(void) { return clients; }
long shim_handles(void) { return handles; }
long shim_orphans(void) { return orphans; }

static PJRT_Error* fault(const char* function) {
  pthread_mutex_lock(&mutex);
  while (strcmp(stalling, function) == 0) {
    stalled++;
    pthread_cond_wait(&resumed, &mutex);
    stalled--;
  }
  PJRT_Error* error = strcmp(failing, function) == 0 && successes_left-- <= 0 ? failure : NULL;
  pthread_mutex_unlock(&mutex);
  return error;
}

static bool is_own(const PJRT_Error* error) { return (uintptr_t)error - (uintptr_t)errors < sizeof errors; }

static void error_destroy(PJRT_Error_Destroy_Args* args) {
  if (!is_own(args->error)) cpu->PJRT_Error_Destroy(args);
}

static void error_message(PJRT_Error_Message_Args* args) {
  if (is_own(args->error)) {
    args->message = "the shim refuses";
    args->message_size = strlen(args->message);
  } else {
    cpu->PJRT_Error_Message(args);
  }
}

static PJRT_Error* error_code(PJRT_Error_GetCode_Args* args) {
  if (!is_own(args->error)) return cpu->PJRT_Error_GetCode(args);
  args->code = (const char*)args->error - errors;
  return NULL;
}

// The test has initialized the CPU plugin already.
static PJRT_Error* initialize(PJRT_Plugin_Initialize_Args* args) { return NULL; }

static PJRT_Error* platform_name(PJRT_Client_PlatformName_Args* args) {
  args->platform_name = gpu ? "cuda" : "cpu";
  args->platform_name_size = strlen(args->platform_name);
  return NULL;
}

// Records the options as "name=value;". As a GPU it refuses the CPU's option, as
// the real one does, and makes the CPU plugin's default of four devices.
static PJRT_Error* client_create(PJRT_Client_Create_Args* args) {
  options[0] = 0;
  for (size_t i = 0; i < args->num_options; i++) {
    const PJRT_NamedValue* v = &args->create_options[i];
    double value = v->type == PJRT_NamedValue_kBool ? v->bool_value : v->type == PJRT_NamedValue_kFloat ? v->float_value : v->int64_value;
    size_t used = strlen(options);
    snprintf(options + used, sizeof options - used, "%.*s=%s%g;", (int)v->name_size, v->name,
             v->type == PJRT_NamedValue_kBool ? "bool:" : "", value);
  }
  if (gpu && strstr(options, "cpu_device_count")) return (PJRT_Error*)&errors[PJRT_Error_Code_INVALID_ARGUMENT];
  if (gpu) args->num_options = 0;
  PJRT_Error* error = fault("Client_Create");
  if (!error && !(error = cpu->PJRT_Client_Create(args))) clients++;
  return error;
}

static PJRT_Error* client_destroy(PJRT_Client_Destroy_Args* args) {
  if (clients == 1) orphans += handles;
  PJRT_Error* error = cpu->PJRT_Client_Destroy(args);
  clients--;
  return error;
}

static long outputs(PJRT_LoadedExecutable_Execute_Args* args) {
  PJRT_LoadedExecutable_GetExecutable_Args get = {sizeof get, NULL, args->executable};
  cpu->PJRT_LoadedExecutable_GetExecutable(&get);
  PJRT_Executable_NumOutputs_Args count = {sizeof count, NULL, get.executable};
  cpu->PJRT_Executable_NumOutputs(&count);
  PJRT_Executable_Destroy_Args destroy = {sizeof destroy, NULL, get.executable};
  cpu->PJRT_Executable_Destroy(&destroy);
  return count.num_outputs;
}

// Each wrapped function, with the buffers, events and executables that a success adds.
#define WRAPPED(X)                                                    \
  X(Client_BufferFromHostBuffer, 2)                                   \
  X(Client_Compile, 1)                                                \
  X(Executable_DeserializeAndLoad, 1)                                 \
  X(Executable_OptimizedProgram, 0)                                   \
  X(LoadedExecutable_Execute, args->num_devices*(1 + outputs(args)))  \
  X(LoadedExecutable_Destroy, -1)                                     \
  X(Client_CreateViewOfDeviceBuffer, 1)                               \
  X(Client_CreateBuffersForAsyncHostToDevice, 1)                      \
  X(AsyncHostToDeviceTransferManager_RetrieveBuffer, 1)               \
  X(AsyncHostToDeviceTransferManager_TransferData, 1)                 \
  X(AsyncHostToDeviceTransferManager_Destroy, -1)                     \
  X(Buffer_CopyToMemory, 1)                                           \
  X(Buffer_ReadyEvent, 1)                                             \
  X(Buffer_ToHostBuffer, 1)                                           \
  X(Buffer_CopyRawToHost, 1)                                          \
  X(Buffer_Destroy, -1)                                               \
  X(Event_OnReady, 0)                                                 \
  X(Event_Destroy, -1)

#define DEFINE(name, added)                                           \
  static PJRT_Error* name(PJRT_##name##_Args* args) {                 \
    PJRT_Error* error = fault(#name);                                 \
    if (!error && !(error = cpu->PJRT_##name(args))) handles += added; \
    return error;                                                     \
  }
WRAPPED(DEFINE)

const PJRT_Api* GetPjrtApi(void) {
  api = *cpu;
  api.PJRT_Error_Destroy = error_destroy;
  api.PJRT_Error_Message = error_message;
  api.PJRT_Error_GetCode = error_code;
  api.PJRT_Plugin_Initialize = initialize;
  api.PJRT_Client_PlatformName = platform_name;
  api.PJRT_Client_Create = client_create;
  api.PJRT_Client_Destroy = client_destroy;
#define INSTALL(name, added) api.PJRT_##name = name;
  WRAPPED(INSTALL)
  return &api;
}
