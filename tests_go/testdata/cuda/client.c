#include <dlfcn.h>
#include <stdio.h>

#include "standin.h"

int cuDeviceGetCount(int* count);

const PJRT_Api* cpu;
static PJRT_Api api;

// An error of this plugin's own is a record with its address's lowest bit set.
typedef struct { PJRT_Error_Code code; char message[1024]; } failure;
static failure* own(const PJRT_Error* error) { return (uintptr_t)error & 1 ? (failure*)((char*)error - 1) : NULL; }

PJRT_Error* make_error(PJRT_Error_Code code, const char* message, size_t size) {
  failure* f = malloc(sizeof *f);
  f->code = code;
  snprintf(f->message, sizeof f->message, "%.*s", (int)size, message);
  return (PJRT_Error*)((char*)f + 1);
}

static void error_destroy(PJRT_Error_Destroy_Args* args) { own(args->error) ? free(own(args->error)) : cpu->PJRT_Error_Destroy(args); }

static void error_message(PJRT_Error_Message_Args* args) {
  if (!own(args->error)) return cpu->PJRT_Error_Message(args);
  args->message_size = strlen(args->message = own(args->error)->message);
}

static PJRT_Error* error_code(PJRT_Error_GetCode_Args* args) {
  if (!own(args->error)) return cpu->PJRT_Error_GetCode(args);
  args->code = own(args->error)->code;
  return NULL;
}

static PJRT_Error* platform_name(PJRT_Client_PlatformName_Args* args) {
  args->platform_name_size = strlen(args->platform_name = "cuda");
  return NULL;
}

enum { GPU_BYTES = 1 << 30, MAX_GPUS = 16 };

// The mutex guards all below it.
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static unsigned allowed;  // a bit for each GPU, from the first client on
static struct client { PJRT_Client* client; float fraction; PJRT_Device* devices[MAX_GPUS]; size_t count; struct client* next; }* clients;
static char compile_options[4096];

static bool is(const PJRT_NamedValue* v, const char* name) { return v->name_size == strlen(name) && !memcmp(v->name, name, v->name_size); }

static PJRT_Error* client_create(PJRT_Client_Create_Args* args) {
  struct client made = {.fraction = 0.75};
  unsigned wanted = ~0u;
  int node = 0, nodes = 1;  // each numbers its devices after those of the one before, and shares nothing with it
  for (const PJRT_NamedValue* v = args->create_options; v < args->create_options + args->num_options; v++) {
    if (is(v, "cpu_device_count")) return refuse(PJRT_Error_Code_INVALID_ARGUMENT, "Unexpected option name passed to PJRT_Client_Create");
    if (is(v, "node_id")) node = v->int64_value;
    if (is(v, "num_nodes")) nodes = v->int64_value;
    if (is(v, "memory_fraction")) made.fraction = v->float_value;
    if (is(v, "visible_devices")) wanted = 0;
    for (size_t i = 0; is(v, "visible_devices") && i < v->value_size; i++) wanted |= 1u << v->int64_array_value[i];
  }
  int gpus;
  cuDeviceGetCount(&gpus);
  if (!(wanted &= (1u << gpus) - 1)) return refuse(PJRT_Error_Code_FAILED_PRECONDITION, "No visible GPU devices.");

  PJRT_NamedValue count = {sizeof count, NULL, "cpu_device_count", 16, PJRT_NamedValue_kInt64, .int64_value = gpus * nodes, .value_size = 1};
  made.client = args->client = CPU(Client_Create, &count, 1).client;
  PJRT_Device* const* all = CPU(Client_AddressableDevices, made.client).addressable_devices;
  pthread_mutex_lock(&mutex);
  allowed = allowed ?: wanted;
  for (int i = 0; i < gpus; i++)
    if (allowed >> i & 1) made.devices[made.count++] = all[node * gpus + i];
  made.next = clients;
  clients = memcpy(malloc(sizeof made), &made, sizeof made);
  pthread_mutex_unlock(&mutex);
  return NULL;
}

// find returns the newest client that is the given one, or has the given device.
static struct client* find(const void* client_or_device) {
  pthread_mutex_lock(&mutex);
  struct client* c = clients;
  pthread_mutex_unlock(&mutex);
  for (;; c = c->next)
    for (size_t i = 0; i < c->count; i++)
      if (c->client == client_or_device || c->devices[i] == client_or_device) return c;
}

static PJRT_Error* client_destroy(PJRT_Client_Destroy_Args* args) {
  end_client(args->client);
  return cpu->PJRT_Client_Destroy(args);
}

static PJRT_Error* addressable_devices(PJRT_Client_AddressableDevices_Args* args) {
  args->addressable_devices = find(args->client)->devices;
  args->num_addressable_devices = find(args->client)->count;
  return NULL;
}

static PJRT_Error* hardware_id(PJRT_Device_LocalHardwareId_Args* args) {
  int gpus;
  cuDeviceGetCount(&gpus);
  args->local_hardware_id = CPU(Device_LocalHardwareId, args->device).local_hardware_id % gpus;
  return NULL;
}

static PJRT_Error* memory_stats(PJRT_Device_MemoryStats_Args* args) {
  args->bytes_limit = GPU_BYTES * (double)find(args->device)->fraction;
  args->bytes_limit_is_set = true;
  return NULL;
}

// The last compilation's options, with a space for each byte that is not text.
const char* standin_compile_options(void) { return compile_options; }

static PJRT_Error* compile(PJRT_Client_Compile_Args* args) {
  pthread_mutex_lock(&mutex);
  size_t i = 0;
  for (; i < args->compile_options_size && i + 1 < sizeof compile_options; i++)
    compile_options[i] = args->compile_options[i] > ' ' ? args->compile_options[i] : ' ';
  compile_options[i] = 0;
  pthread_mutex_unlock(&mutex);
  return cpu->PJRT_Client_Compile(args);
}

const PJRT_Api* GetPjrtApi(void) {
  if (cpu) return &api;
  cpu = ((const PJRT_Api* (*)(void))dlsym(dlopen(CPU_PLUGIN, RTLD_LAZY | RTLD_LOCAL), "GetPjrtApi"))();
  api = *cpu;
  api.PJRT_Error_Destroy = error_destroy;
  api.PJRT_Error_Message = error_message;
  api.PJRT_Error_GetCode = error_code;
  api.PJRT_Client_PlatformName = platform_name;
  api.PJRT_Client_Create = client_create;
  api.PJRT_Client_Destroy = client_destroy;
  api.PJRT_Client_AddressableDevices = addressable_devices;
  api.PJRT_Client_Compile = compile;
  api.PJRT_Device_LocalHardwareId = hardware_id;
  api.PJRT_Device_MemoryStats = memory_stats;
  install_memory(&api);
  install_handlers(&api);
  return &api;
}
