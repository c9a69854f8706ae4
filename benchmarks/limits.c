// The least that a case can take: a warm memcpy on every core, or the bare PJRT calls.
//
//   limits PLUGIN memcpy THREADS BYTES
//   limits PLUGIN put|read COUNT FLOATS
//   limits PLUGIN call|numpy ARGUMENTS DEVICES PROGRAM
//
// It takes turns as worker.py does: each line of input asks for the seconds of one repetition.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "pjrt_c_api.h"

enum { DEVICES = 8, MOST = 1000 };

static const PJRT_Api *api;

// Calls PJRT_<name> and yields its arguments.
#define CALL(name, ...)                                                                         \
  ({                                                                                            \
    PJRT_##name##_Args args = {.struct_size = PJRT_##name##_Args_STRUCT_SIZE, __VA_ARGS__};     \
    if (api->PJRT_##name(&args)) exit(fputs("PJRT_" #name " failed\n", stderr) != 0);           \
    args;                                                                                       \
  })

static PJRT_Client *client;
static PJRT_Device *const *devices;
static PJRT_LoadedExecutable *executable;
static PJRT_Buffer *inputs[DEVICES][MOST], *outputs[DEVICES][MOST];
static long count, size; // the two numbers of the command line
static float host[MOST];
static char *from, *to;

static PJRT_Buffer *upload(int device, int64_t floats) {
  __auto_type made = CALL(Client_BufferFromHostBuffer, .client = client, .data = host + 4, .type = PJRT_Buffer_Type_F32,
                          .dims = &floats, .num_dims = 1, .device = devices[device]);
  CALL(Event_Destroy, .event = made.done_with_host_buffer);
  return made.buffer;
}

static void look_at(PJRT_Buffer *buffer) { CALL(Buffer_OpaqueDeviceMemoryDataPointer, .buffer = buffer); }

static void put(void) {
  for (int i = 0; i < count; i++) inputs[0][i] = upload(0, size);
  for (int i = 0; i < count; i++) CALL(Buffer_Destroy, .buffer = inputs[0][i]);
}

static void read_back(void) {
  for (int i = 0; i < count; i++) look_at(inputs[0][i] = upload(i, size));
  for (int i = 0; i < count; i++) CALL(Buffer_Destroy, .buffer = inputs[0][i]);
}

static void launch(void) {
  PJRT_Buffer **in[DEVICES], **out[DEVICES];
  PJRT_Event *done[DEVICES];
  for (int d = 0; d < size; d++) { // one device at a time is the plugin's quickest way
    in[d] = inputs[d], out[d] = outputs[d];
    CALL(LoadedExecutable_Execute, .executable = executable, .options = &(PJRT_ExecuteOptions){PJRT_ExecuteOptions_STRUCT_SIZE},
         .argument_lists = (void *)&in[d], .num_devices = 1, .num_args = count, .output_lists = &out[d],
         .device_complete_events = &done[d], .execute_device = size > 1 ? devices[d] : NULL);
  }
  for (int d = 0; d < size; d++) {
    CALL(Event_Await, .event = done[d]);
    CALL(Event_Destroy, .event = done[d]);
  }
}

static void call(void) {
  launch();
  for (int d = 0; d < size; d++)
    for (int i = 0; i < count; i++) CALL(Buffer_Destroy, .buffer = outputs[d][i]);
}

static void call_with_host_values(void) {
  inputs[0][0] = upload(0, 16);
  launch();
  look_at(outputs[0][0]);
  CALL(Buffer_Destroy, .buffer = inputs[0][0]);
  CALL(Buffer_Destroy, .buffer = outputs[0][0]);
}

static void *copy_part(void *part) {
  long length = size / count;
  return memcpy(to + (long)part * length, from + (long)part * length, length);
}

static void copy(void) {
  pthread_t threads[count];
  for (long i = 1; i < count; i++) pthread_create(&threads[i], NULL, copy_part, (void *)i);
  copy_part(0);
  for (long i = 1; i < count; i++) pthread_join(threads[i], NULL);
}

static char *warm_memory(void) {
  char *memory = aligned_alloc(2 << 20, size);
  madvise(memory, size, MADV_HUGEPAGE);
  return memset(memory, 1, size);
}

static void start_plugin(const char *path, char *program) {
  api = ((const PJRT_Api *(*)(void))dlsym(dlopen(path, RTLD_LAZY), "GetPjrtApi"))();
  CALL(Plugin_Initialize);
  PJRT_NamedValue option = {PJRT_NamedValue_STRUCT_SIZE, .name = "cpu_device_count", .name_size = 16,
                            .type = PJRT_NamedValue_kInt64, .int64_value = DEVICES, .value_size = 1};
  client = CALL(Client_Create, .create_options = &option, .num_options = 1).client;
  devices = CALL(Client_AddressableDevices, .client = client).addressable_devices;
  if (!program) return;
  // CompileOptionsProto: one replica, the partitions, and whether there are several.
  char options[] = {0x1a, 6, 0x20, 1, 0x28, (char)size, 0x30, size > 1};
  PJRT_Program code = {PJRT_Program_STRUCT_SIZE, .code = program, .code_size = strlen(program), .format = "mlir", .format_size = 4};
  executable = CALL(Client_Compile, .client = client, .program = &code, .compile_options = options,
                    .compile_options_size = sizeof options).executable;
  for (int d = 0; d < size; d++)
    for (int i = 0; i < count; i++) inputs[d][i] = upload(d, 16);
}

static double seconds_for(void (*work)(void), long repeats) {
  struct timespec begin, end;
  clock_gettime(CLOCK_MONOTONIC, &begin);
  for (long i = 0; i < repeats; i++) work();
  clock_gettime(CLOCK_MONOTONIC, &end);
  return (end.tv_sec - begin.tv_sec + (end.tv_nsec - begin.tv_nsec) * 1e-9) / repeats;
}

int main(int argc, char **argv) {
  char kind = argv[2][0];
  count = atol(argv[3]), size = atol(argv[4]);
  if (kind == 'm') from = warm_memory(), to = warm_memory();
  else start_plugin(argv[1], argv[5]);
  void (*work)(void) = kind == 'm' ? copy : kind == 'p' ? put : kind == 'r' ? read_back : kind == 'c' ? call : call_with_host_values;
  seconds_for(work, 3);
  long repeats = 1 + 0.2 / seconds_for(work, 10);
  setlinebuf(stdout);
  puts("ready");
  while (getchar() != EOF) printf("%g\n", seconds_for(work, repeats));
  puts("0");
  return 0;
}
