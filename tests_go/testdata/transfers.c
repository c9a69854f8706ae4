// The CPU plugin, posing as a GPU plugin that has host transfers: before each program
// it sends {2, 3} in two chunks on every send channel, then receives 8 bytes on every
// receive channel.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "pjrt_c_api.h"

static PJRT_Api api, real;
static long live; // chunks and streams that have not been freed

struct PJRT_CopyToDeviceStream {
  size_t size;
};
float received[2];
long unfreed(void) { return live; }
float received_at(int i) { return received[i]; }

static PJRT_Error *platform_name(PJRT_Client_PlatformName_Args *args) {
  args->platform_name = "cuda";
  args->platform_name_size = 4;
  return NULL;
}

static void free_chunk(void *data, void *unused) {
  free(data);
  live--;
}

static PJRT_Error *new_error(PJRT_Error_Code code, const char *message, size_t size) {
  return real.PJRT_Event_Await(&(PJRT_Event_Await_Args){0}); // any error of the plugin's will do
}

static PJRT_Error *execute(PJRT_LoadedExecutable_Execute_Args *args) {
  PJRT_ExecuteOptions options = *args->options, *given = args->options;
  PJRT_CallbackError make_error = new_error;
  for (size_t i = 0; i < options.num_send_ops; i++)
    for (int part = 0; part < 2; part++) {
      PJRT_Chunk chunk = {malloc(4), 4, free_chunk};
      *(float *)chunk.data = 2 + part;
      live++;
      PJRT_SendCallbackInfo *info = &options.send_callbacks[0][i];
      PJRT_Error *error = info->send_callback(&chunk, &make_error, 8, part == 1, info->user_arg);
      if (error) return error;
    }
  for (size_t i = 0; i < options.num_recv_ops; i++) {
    live++;
    options.recv_callbacks[0][i].recv_callback(calloc(1, sizeof(PJRT_CopyToDeviceStream)), options.recv_callbacks[0][i].user_arg);
  }
  options.num_send_ops = options.num_recv_ops = 0;
  args->options = &options;
  PJRT_Error *error = real.PJRT_LoadedExecutable_Execute(args);
  args->options = given;
  return error;
}

// A stream that is not full would leave a real program waiting, so it counts as unfreed.
static PJRT_Error *destroy_stream(PJRT_CopyToDeviceStream_Destroy_Args *args) {
  live -= args->stream->size == 8;
  free(args->stream);
  return NULL;
}

static PJRT_Error *add_chunk(PJRT_CopyToDeviceStream_AddChunk_Args *args) {
  memcpy((char *)received + args->stream->size, args->chunk->data, args->chunk->size);
  args->stream->size += args->chunk->size;
  args->chunk->deleter(args->chunk->data, args->chunk->deleter_arg);
  args->transfer_complete = NULL;
  return NULL;
}

static PJRT_Error *await(PJRT_Event_Await_Args *args) { return args->event ? real.PJRT_Event_Await(args) : NULL; }

static PJRT_Error *total(PJRT_CopyToDeviceStream_TotalBytes_Args *args) {
  args->total_bytes = 8;
  return NULL;
}

static PJRT_Error *granule(PJRT_CopyToDeviceStream_GranuleSize_Args *args) {
  args->granule_size_in_bytes = 4;
  return NULL;
}

static PJRT_Error *initialize(PJRT_Plugin_Initialize_Args *args) { return NULL; }

const PJRT_Api *GetPjrtApi(void) {
  const PJRT_Api *(*get)(void) = dlsym(dlopen(CPU_PLUGIN, RTLD_LAZY | RTLD_LOCAL), "GetPjrtApi");
  api = real = *get();
  api.PJRT_Plugin_Initialize = initialize;
  api.PJRT_Client_PlatformName = platform_name;
  api.PJRT_LoadedExecutable_Execute = execute;
  api.PJRT_Event_Await = await;
  api.PJRT_CopyToDeviceStream_Destroy = destroy_stream;
  api.PJRT_CopyToDeviceStream_AddChunk = add_chunk;
  api.PJRT_CopyToDeviceStream_TotalBytes = total;
  api.PJRT_CopyToDeviceStream_GranuleSize = granule;
  return &api;
}
