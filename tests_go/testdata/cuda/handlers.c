#include "standin.h"

// No wheel has the header of the FFI extension. These are the parts that matter here.
typedef struct { size_t size; void* extension; void** api; } call_frame;
typedef void* handler(call_frame*);
typedef struct { size_t size; const char* name; size_t name_size; handler* handler; const char* platform; size_t platform_size; uint32_t traits; } registration;
typedef struct { PJRT_Extension_Base base; void *type_register, *user_data_add; PJRT_Error* (*register_handler)(registration*); } ffi_extension;
enum { STREAM_GET = 10, MAX_HANDLERS = 64 };

static ffi_extension extension, *cpu_extension;
static struct { char* name; handler* handler; } handlers[MAX_HANDLERS];

static void* stream_get(void* args) { return NULL; }

// call gives a handler the CPU's frame, in which it may now ask for a stream.
static void* call(int i, call_frame* frame) {
  void **api = frame->api, *with_stream[64];
  if (api) frame->api = memcpy(with_stream, api, (size_t)api[0]), with_stream[STREAM_GET] = stream_get;
  void* error = handlers[i].handler(frame);
  frame->api = api;
  return error;
}

#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define ALL(X) EIGHT(X, 00) EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03) EIGHT(X, 04) EIGHT(X, 05) EIGHT(X, 06) EIGHT(X, 07)
#define DEFINE(octal) static void* call_##octal(call_frame* frame) { return call(octal, frame); }
#define LIST(octal) call_##octal,
ALL(DEFINE)
static handler* const callers[MAX_HANDLERS] = {ALL(LIST)};

// place returns that of a name's handler, or else the first that is free.
static int place(const char* name, size_t size) {
  int i = 0;
  while (handlers[i].name && (strlen(handlers[i].name) != size || memcmp(handlers[i].name, name, size))) i++;
  if (i == MAX_HANDLERS - 1) abort();
  return i;
}

// Whether a name is taken, so that JAX would fail to register it with the same plugin.
bool standin_is_registered(const char* name) { return handlers[place(name, strlen(name))].name; }

// The runtime registers one handler at a time.
static PJRT_Error* register_handler(registration* args) {
  if (args->platform_size != 4 || memcmp(args->platform, "CUDA", 4)) return NULL;  // it would never be called
  int i = place(args->name, args->name_size);
  if (handlers[i].name) return refuse(PJRT_Error_Code_INVALID_ARGUMENT, "Duplicate FFI handler registration with different bundle addresses");
  handlers[i].name = strndup(args->name, args->name_size), handlers[i].handler = args->handler;
  registration on_host = *args;
  on_host.handler = callers[i], on_host.platform = "Host";
  return cpu_extension->register_handler(&on_host);
}

// The CPU plugin compiles no send or recv. So while transfers are on, each device acts before
// each program as if that had one on every channel: it sends {2, 3} in two chunks, and then
// receives 8 bytes.
static atomic_bool transfers;
static atomic_long unfreed;
static float received[2];

void standin_transfers(bool on) { transfers = on; }
// The chunks and streams that have not been freed. A stream that is not full would leave a
// real program waiting, so it counts too.
long standin_unfreed(void) { return unfreed; }
float standin_received(int i) { return received[i]; }

struct PJRT_CopyToDeviceStream { size_t size; };

static void free_chunk(void* data, void* unused) { free(data), unfreed--; }

PJRT_Error* transfer_with_host(PJRT_LoadedExecutable_Execute_Args* args) {
  if (!transfers) return NULL;
  PJRT_Executable* executable = CPU(LoadedExecutable_GetExecutable, args->executable).executable;
  size_t partitions = CPU(Executable_NumPartitions, executable).num_partitions;
  CPU(Executable_Destroy, executable);
  PJRT_ExecuteOptions* options = args->options;
  PJRT_CallbackError callback_error = make_error;
  for (size_t device = 0; device < args->num_devices; device++) {
    size_t replica = device / partitions;
    for (size_t i = 0; i < 2 * options->num_send_ops; i++) {
      PJRT_Chunk chunk = {malloc(4), 4, free_chunk};
      *(float*)chunk.data = 2 + i % 2, unfreed++;
      PJRT_SendCallbackInfo* info = &options->send_callbacks[replica][i / 2];
      PJRT_Error* error = info->send_callback(&chunk, &callback_error, 8, i % 2, info->user_arg);
      if (error) return error;
    }
    for (size_t i = 0; i < options->num_recv_ops; i++) {
      PJRT_RecvCallbackInfo* info = &options->recv_callbacks[replica][i];
      unfreed++;
      info->recv_callback(calloc(1, sizeof(PJRT_CopyToDeviceStream)), info->user_arg);
    }
  }
  return NULL;
}

static PJRT_Error* destroy_stream(PJRT_CopyToDeviceStream_Destroy_Args* args) {
  unfreed -= args->stream->size == 8;
  free(args->stream);
  return NULL;
}

static PJRT_Error* add_chunk(PJRT_CopyToDeviceStream_AddChunk_Args* args) {
  memcpy((char*)received + args->stream->size, args->chunk->data, args->chunk->size);
  args->stream->size += args->chunk->size;
  args->chunk->deleter(args->chunk->data, args->chunk->deleter_arg);
  args->transfer_complete = NULL;
  return NULL;
}

static PJRT_Error* await(PJRT_Event_Await_Args* args) { return args->event ? cpu->PJRT_Event_Await(args) : NULL; }
static PJRT_Error* total(PJRT_CopyToDeviceStream_TotalBytes_Args* args) { return args->total_bytes = 8, NULL; }
static PJRT_Error* granule(PJRT_CopyToDeviceStream_GranuleSize_Args* args) { return args->granule_size_in_bytes = 4, NULL; }

void install_handlers(PJRT_Api* api) {
  PJRT_Extension_Base* found = cpu->extension_start;
  while (found->type != PJRT_Extension_Type_FFI) found = found->next;
  extension = *(cpu_extension = (ffi_extension*)found);
  extension.register_handler = register_handler;
  extension.base.next = cpu->extension_start;  // the first of a type counts
  api->extension_start = &extension.base;
  api->PJRT_Event_Await = await;
  api->PJRT_CopyToDeviceStream_Destroy = destroy_stream;
  api->PJRT_CopyToDeviceStream_AddChunk = add_chunk;
  api->PJRT_CopyToDeviceStream_TotalBytes = total;
  api->PJRT_CopyToDeviceStream_GranuleSize = granule;
}
