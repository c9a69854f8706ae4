// A plugin that poses as the CUDA plugin of one node among several, on top of the
// CPU plugin. Each client has a CPU device for every device of the cluster, and
// addresses two. It uses the key-value callbacks as the real one does, and moves
// buffers through them for the CrossHostTransfers extension.
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pjrt_c_api.h"

enum { PER_NODE = 2, MAX_CLIENTS = 64 };

typedef struct {
  PJRT_Client* client;
  int node, nodes;
  PJRT_Client_Create_Args store;
} member;

static const PJRT_Api* cpu;
static PJRT_Api api;
static member members[MAX_CLIENTS];
static atomic_int member_count, transfers;
static struct { PJRT_LoadedExecutable* executable; member* owner; } programs[MAX_CLIENTS];
static atomic_int program_count;

void cluster_wrap(const char* path) {
  const PJRT_Api* (*get)(void) = dlsym(dlopen(path, RTLD_LAZY | RTLD_LOCAL), "GetPjrtApi");
  cpu = get();
}

long cluster_transfers(void) { return transfers; }

// An error of this plugin's own is a record with its address's lowest bit set.
typedef struct { PJRT_Error_Code code; char message[1024]; } failure;
static failure* own(const PJRT_Error* error) { return (uintptr_t)error & 1 ? (failure*)((char*)error - 1) : NULL; }

static PJRT_Error* make_error(PJRT_Error_Code code, const char* message, size_t size) {
  failure* f = malloc(sizeof *f);
  f->code = code;
  snprintf(f->message, sizeof f->message, "%.*s", (int)size, message);
  return (PJRT_Error*)((char*)f + 1);
}
static PJRT_CallbackError callback_error = make_error;
static PJRT_Error* refuse(PJRT_Error_Code code, const char* message) { return make_error(code, message, strlen(message)); }

static void error_destroy(PJRT_Error_Destroy_Args* args) {
  own(args->error) ? free(own(args->error)) : cpu->PJRT_Error_Destroy(args);
}

static void error_message(PJRT_Error_Message_Args* args) {
  if (!own(args->error)) return cpu->PJRT_Error_Message(args);
  args->message = own(args->error)->message;
  args->message_size = strlen(args->message);
}

static PJRT_Error* error_code(PJRT_Error_GetCode_Args* args) {
  if (!own(args->error)) return cpu->PJRT_Error_GetCode(args);
  args->code = own(args->error)->code;
  return NULL;
}

static PJRT_Error* initialize(PJRT_Plugin_Initialize_Args* args) { return NULL; }

static PJRT_Error* platform_name(PJRT_Client_PlatformName_Args* args) {
  args->platform_name = "cuda";
  args->platform_name_size = 4;
  return NULL;
}

static PJRT_Error* put(member* m, const char* key, const char* value, size_t size) {
  PJRT_KeyValuePutCallback_Args args = {sizeof args, NULL, key, strlen(key), value, size, &callback_error, m->store.kv_put_user_arg};
  return m->store.kv_put_callback(&args);
}

// The caller deletes the value.
static PJRT_Error* get(member* m, const char* key, int timeout_ms, PJRT_KeyValueGetCallback_Args* args) {
  *args = (PJRT_KeyValueGetCallback_Args){sizeof *args, NULL, key, strlen(key), timeout_ms, &callback_error, m->store.kv_get_user_arg};
  return m->store.kv_get_callback(args);
}

static PJRT_Error* expect_code(PJRT_Error* error, PJRT_Error_Code code) {
  if (!own(error) || own(error)->code != code) return refuse(PJRT_Error_Code_INTERNAL, "the store gave another code");
  free(own(error));
  return NULL;
}

// Each node publishes its name and reads the others', and tries the store's refusals.
static PJRT_Error* exchange_topology(member* m) {
  char key[32];
  PJRT_Error* error;
  PJRT_KeyValueGetCallback_Args got;
  PJRT_KeyValueTryGetCallback_Args try = {sizeof try, NULL, "unset", 5, &callback_error, m->store.kv_try_get_user_arg};
  if ((error = expect_code(m->store.kv_try_get_callback(&try), PJRT_Error_Code_NOT_FOUND))) return error;
  if ((error = expect_code(get(m, "unset", 1, &got), PJRT_Error_Code_DEADLINE_EXCEEDED))) return error;
  try.key_size = sprintf(key, "node %d", m->node), try.key = key;
  if ((error = put(m, key, key, strlen(key) + 1))) return error;
  if ((error = expect_code(put(m, key, "", 0), PJRT_Error_Code_ALREADY_EXISTS))) return error;
  if ((error = m->store.kv_try_get_callback(&try))) return error;
  bool intact = try.value_size == strlen(key) + 1 && !strcmp(try.value, key);
  try.value_deleter_callback(try.value);
  for (int node = 0; node < m->nodes; node++) {
    sprintf(key, "node %d", node);
    if ((error = get(m, key, 60000, &got))) return error;
    intact &= got.value_size == strlen(key) + 1 && !strcmp(got.value, key);
    got.value_deleter_callback(got.value);
  }
  return intact ? NULL : refuse(PJRT_Error_Code_DATA_LOSS, "the store changed a value");
}

static bool named(const PJRT_NamedValue* v, const char* name) {
  return v->name_size == strlen(name) && !memcmp(v->name, name, v->name_size);
}

static PJRT_Error* client_create(PJRT_Client_Create_Args* args) {
  member m = {.nodes = 1, .store = *args};
  for (const PJRT_NamedValue* v = args->create_options; v < args->create_options + args->num_options; v++) {
    if (named(v, "cpu_device_count")) return refuse(PJRT_Error_Code_INVALID_ARGUMENT, "not an option of a GPU");
    if (named(v, "node_id")) m.node = v->int64_value;
    if (named(v, "num_nodes")) m.nodes = v->int64_value;
  }
  PJRT_Error* error = m.nodes > 1 ? exchange_topology(&m) : NULL;
  PJRT_NamedValue count = {sizeof count, NULL, "cpu_device_count", 16, PJRT_NamedValue_kInt64, {.int64_value = m.nodes * PER_NODE}, 1};
  PJRT_Client_Create_Args plain = {sizeof plain, NULL, &count, 1};
  if (error || (error = cpu->PJRT_Client_Create(&plain))) return error;
  args->client = m.client = plain.client;
  members[member_count++] = m;
  return NULL;
}

// The newest, since an address may be used again.
static member* member_of(PJRT_Client* client) {
  member* m = members + member_count;
  while ((--m)->client != client) continue;
  return m;
}

static PJRT_Error* addressable_devices(PJRT_Client_AddressableDevices_Args* args) {
  PJRT_Error* error = cpu->PJRT_Client_AddressableDevices(args);
  args->addressable_devices += member_of(args->client)->node * PER_NODE;
  args->num_addressable_devices = PER_NODE;
  return error;
}

static PJRT_Error* compile(PJRT_Client_Compile_Args* args) {
  PJRT_Error* error = cpu->PJRT_Client_Compile(args);
  int at = program_count++;
  programs[at].owner = member_of(args->client);
  programs[at].executable = args->executable;
  return error;
}

// A program is on one node, or on all devices in order.
static PJRT_Error* program_devices(PJRT_LoadedExecutable_AddressableDevices_Args* args) {
  PJRT_Error* error = cpu->PJRT_LoadedExecutable_AddressableDevices(args);
  int at = program_count;
  while (programs[--at].executable != args->executable) continue;
  if (args->num_addressable_devices > PER_NODE) {
    args->addressable_devices += programs[at].owner->node * PER_NODE;
    args->num_addressable_devices = PER_NODE;
  }
  return error;
}

// Runs the node's devices one by one, which suits a program without collectives.
static PJRT_Error* execute(PJRT_LoadedExecutable_Execute_Args* args) {
  PJRT_LoadedExecutable_AddressableDevices_Args devices = {sizeof devices, NULL, args->executable};
  PJRT_Error* error = program_devices(&devices);
  if (devices.num_addressable_devices != args->num_devices) return refuse(PJRT_Error_Code_INVALID_ARGUMENT, "wrong number of argument lists");
  for (size_t i = 0; i < args->num_devices && !error; i++) {
    PJRT_LoadedExecutable_Execute_Args one = *args;
    one.num_devices = 1, one.execute_device = devices.addressable_devices[i];
    one.argument_lists += i, one.output_lists += i, one.device_complete_events += i;
    error = cpu->PJRT_LoadedExecutable_Execute(&one);
  }
  return error;
}

typedef struct {
  size_t struct_size;
  PJRT_Extension_Base* extension_start;
  PJRT_Client* client;
  size_t count;
  PJRT_Buffer** buffers;
  const int32_t* destinations;
  const int64_t* keys;
  PJRT_Event** events;
} send_args;

typedef struct {
  size_t struct_size;
  PJRT_Extension_Base* extension_start;
  PJRT_Client* client;
  size_t count;
  size_t* ranks;
  const int64_t** dims;
  PJRT_Buffer_Type* types;
  PJRT_Buffer_MemoryLayout** layouts;
  PJRT_Device* device;
  const int32_t* sources;
  const int64_t* keys;
  PJRT_Buffer** buffers;
} receive_args;

static void name_transfer(char* key, int from_node, int to_node, int64_t number) {
  sprintf(key, "%d to %d: %ld", from_node, to_node, (long)number);
}

static PJRT_Error* send_buffers(send_args* args) {
  member* m = member_of(args->client);
  PJRT_Error* error = NULL;
  for (size_t i = 0; i < args->count && !error; i++, transfers++) {
    char key[64], data[4096];
    PJRT_Buffer_ToHostBuffer_Args read = {sizeof read, NULL, args->buffers[i], NULL, data, sizeof data};
    if ((error = cpu->PJRT_Buffer_ToHostBuffer(&read))) break;
    PJRT_Event_Await_Args await = {sizeof await, NULL, args->events[i] = read.event};
    name_transfer(key, m->node, args->destinations[i] / PER_NODE, args->keys[i]);
    if (!(error = cpu->PJRT_Event_Await(&await))) error = put(m, key, data, sizeof data);
  }
  return error;
}

static PJRT_Error* receive_buffers(receive_args* args) {
  member* m = member_of(args->client);
  PJRT_Error* error = NULL;
  for (size_t i = 0; i < args->count && !error; i++, transfers++) {
    char key[64];
    PJRT_KeyValueGetCallback_Args got;
    name_transfer(key, args->sources[i] / PER_NODE, m->node, args->keys[i]);
    if ((error = get(m, key, 60000, &got))) break;
    PJRT_Client_BufferFromHostBuffer_Args upload = {
        sizeof upload, .client = args->client, .data = got.value, .type = args->types[i],
        .dims = args->dims[i], .num_dims = args->ranks[i], .device = args->device};
    if (!(error = cpu->PJRT_Client_BufferFromHostBuffer(&upload))) {
      PJRT_Event_Destroy_Args destroy = {sizeof destroy, NULL, upload.done_with_host_buffer};
      cpu->PJRT_Event_Destroy(&destroy);
      args->buffers[i] = upload.buffer;
    }
    got.value_deleter_callback(got.value);
  }
  return error;
}

static struct {
  PJRT_Extension_Base base;
  void *make_receive_buffers, *copy_to_remote_device, *receive_buffers, *send_buffers;
} extension = {{sizeof extension, PJRT_Extension_Type_CrossHostTransfers}, NULL, NULL, receive_buffers, send_buffers};

const PJRT_Api* GetPjrtApi(void) {
  api = *cpu;
  extension.base.next = cpu->extension_start;
  api.extension_start = &extension.base;
  api.PJRT_Error_Destroy = error_destroy;
  api.PJRT_Error_Message = error_message;
  api.PJRT_Error_GetCode = error_code;
  api.PJRT_Plugin_Initialize = initialize;
  api.PJRT_Client_PlatformName = platform_name;
  api.PJRT_Client_Create = client_create;
  api.PJRT_Client_AddressableDevices = addressable_devices;
  api.PJRT_Client_Compile = compile;
  api.PJRT_LoadedExecutable_AddressableDevices = program_devices;
  api.PJRT_LoadedExecutable_Execute = execute;
  return &api;
}
