#include <unistd.h>

#include "standin.h"

// The mutex guards the lists below it, and held.
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static bool held;

static struct mapping { PJRT_Client* client; const char* start; size_t size; struct mapping* next; }* mappings;

static struct view {
  PJRT_Client_CreateViewOfDeviceBuffer_Args args;  // of which the dimensions are gone
  struct view* next;
}* views;

// A job reads memory some time after it was asked to, as a GPU's stream does.
static struct job {
  PJRT_AsyncHostToDeviceTransferManager_TransferData_Args piece;
  PJRT_AsyncHostToDeviceTransferManager* own;  // the job's to end: the piece's, or a gate that stands for its event
  struct job* next;
}* jobs;

static atomic_bool fail_piece;
static atomic_long unmapped_bytes, mapped_bytes, map_calls, faults;

// While they are held, no job runs.
void standin_hold(bool hold) {
  pthread_mutex_lock(&mutex);
  held = hold;
  pthread_cond_broadcast(&changed);
  pthread_mutex_unlock(&mutex);
}

// The next piece that a transfer manager is given fails while it is copied.
void standin_fail_piece(void) { fail_piece = true; }

// The bytes that have been transferred outside mapped memory, which the real plugin copies twice.
// On the way to a device, only that client's mappings count.
long standin_unmapped_bytes(void) { return unmapped_bytes; }
// The bytes that are mapped now, and how often memory has been mapped.
long standin_mapped_bytes(void) { return mapped_bytes; }
long standin_map_calls(void) { return map_calls; }
// The mappings that ended under a transfer or outlived their client, and the calls at which the real plugin aborts.
long standin_faults(void) { return faults; }

static bool overlaps(const struct mapping* m, const char* start, size_t size) { return start < m->start + m->size && m->start < start + size; }

static PJRT_Error* dma_map(PJRT_Client_DmaMap_Args* args) {
  pthread_mutex_lock(&mutex);
  struct mapping* m = mappings;
  while (m && !overlaps(m, args->data, args->size)) m = m->next;
  if (!m) {
    struct mapping made = {args->client, args->data, args->size, mappings};
    mappings = memcpy(malloc(sizeof made), &made, sizeof made);
    mapped_bytes += args->size, map_calls++;
  }
  pthread_mutex_unlock(&mutex);
  return m ? refuse(PJRT_Error_Code_INTERNAL, "Failed to register host memory") : NULL;
}

static PJRT_Error* dma_unmap(PJRT_Client_DmaUnmap_Args* args) {
  pthread_mutex_lock(&mutex);
  struct mapping **link = &mappings, *m;
  while ((m = *link) && m->start != args->data) link = &m->next;
  if (m) {
    for (struct job* j = jobs; j; j = j->next) faults += overlaps(m, j->piece.data, j->piece.transfer_size);
    *link = m->next, mapped_bytes -= m->size;
  }
  pthread_mutex_unlock(&mutex);
  PJRT_Error* error = m ? NULL : refuse(PJRT_Error_Code_INTERNAL, "Failed to unregister host memory");
  free(m);
  return error;
}

void end_client(PJRT_Client* client) {
  pthread_mutex_lock(&mutex);
  while (jobs) pthread_cond_wait(&changed, &mutex);
  for (struct mapping* m = mappings; m; m = m->next) faults += m->client == client;
  pthread_mutex_unlock(&mutex);
}

static void count_transfer(PJRT_Client* client, const char* start, size_t size) {
  pthread_mutex_lock(&mutex);
  struct mapping* m = mappings;
  while (m && !((!client || client == m->client) && m->start <= start && start + size <= m->start + m->size)) m = m->next;
  pthread_mutex_unlock(&mutex);
  unmapped_bytes += m ? 0 : size;
}

static size_t size_of(PJRT_Buffer* buffer) { return CPU(Buffer_OnDeviceSizeInBytes, buffer).on_device_size_in_bytes; }

static PJRT_Error* from_host(PJRT_Client_BufferFromHostBuffer_Args* args) {
  PJRT_Error* error = cpu->PJRT_Client_BufferFromHostBuffer(args);
  if (!error) count_transfer(args->client, args->data, size_of(args->buffer));
  return error;
}

static PJRT_Error* to_host(PJRT_Buffer_ToHostBuffer_Args* args) {
  count_transfer(NULL, args->dst, args->dst_size);
  return cpu->PJRT_Buffer_ToHostBuffer(args);
}

static PJRT_Error* raw_to_host(PJRT_Buffer_CopyRawToHost_Args* args) {
  count_transfer(NULL, args->dst, args->transfer_size);
  return cpu->PJRT_Buffer_CopyRawToHost(args);
}

static void write_piece(PJRT_AsyncHostToDeviceTransferManager_TransferData_Args piece) {
  if (cpu->PJRT_AsyncHostToDeviceTransferManager_TransferData(&piece)) abort();
  CPU(Event_Await, piece.done_with_h2d_transfer);
  CPU(Event_Destroy, piece.done_with_h2d_transfer);
}

static void* run_jobs(void* unused) {
  for (pthread_mutex_lock(&mutex);;) {
    while (!jobs || held) pthread_cond_wait(&changed, &mutex);
    struct job* j = jobs;
    pthread_mutex_unlock(&mutex);
    usleep(1000);
    write_piece(j->piece);
    pthread_mutex_lock(&mutex);
    j->piece.transfer_size = 0, j->piece.data = NULL;  // its memory is free
    pthread_mutex_unlock(&mutex);
    if (j->own != j->piece.transfer_manager)
      write_piece((typeof(j->piece)){sizeof j->piece, NULL, j->own, 0, "", 0, 1, true});
    CPU(AsyncHostToDeviceTransferManager_Destroy, j->own);
    pthread_mutex_lock(&mutex);
    jobs = j->next;
    free(j);
    pthread_cond_broadcast(&changed);
  }
}

static void add_job(struct job job) {
  pthread_mutex_lock(&mutex);
  struct job** last = &jobs;
  while (*last) last = &(*last)->next;
  *last = memcpy(malloc(sizeof job), &job, sizeof job);
  pthread_cond_broadcast(&changed);
  pthread_mutex_unlock(&mutex);
}

static PJRT_Buffer* unfilled(PJRT_Client* client, PJRT_Memory* memory, PJRT_ShapeSpec shape, struct job* filler) {
  filler->own = CPU(Client_CreateBuffersForAsyncHostToDevice, client, &shape, 1, .memory = memory).transfer_manager;
  return CPU(AsyncHostToDeviceTransferManager_RetrieveBuffer, filler->own).buffer_out;
}

// The client and memory of each transfer manager that the runtime has made, newest first.
static struct manager { PJRT_Client_CreateBuffersForAsyncHostToDevice_Args args; struct manager* next; bool failed; }* managers;

// use_manager counts a fault if a piece has failed.
static struct manager* use_manager(PJRT_AsyncHostToDeviceTransferManager* handle) {
  pthread_mutex_lock(&mutex);
  struct manager* m = managers;
  while (m->args.transfer_manager != handle) m = m->next;
  pthread_mutex_unlock(&mutex);
  faults += m->failed;
  return m;
}

static PJRT_Error* set_error(PJRT_AsyncHostToDeviceTransferManager_SetBufferError_Args* args) {
  return use_manager(args->transfer_manager)->failed ? NULL : cpu->PJRT_AsyncHostToDeviceTransferManager_SetBufferError(args);
}

static PJRT_Error* create_manager(PJRT_Client_CreateBuffersForAsyncHostToDevice_Args* args) {
  PJRT_Error* error = cpu->PJRT_Client_CreateBuffersForAsyncHostToDevice(args);
  pthread_mutex_lock(&mutex);
  struct manager made = {*args, managers};
  managers = memcpy(malloc(sizeof made), &made, sizeof made);
  pthread_mutex_unlock(&mutex);
  return error;
}

static PJRT_Error* transfer_data(PJRT_AsyncHostToDeviceTransferManager_TransferData_Args* args) {
  struct manager* m = use_manager(args->transfer_manager);
  count_transfer(m->args.client, args->data, args->transfer_size);
  struct job job = {*args};
  PJRT_ShapeSpec byte = {sizeof byte, .element_type = PJRT_Buffer_Type_U8};
  PJRT_Buffer* gate = unfilled(m->args.client, m->args.memory, byte, &job);
  args->done_with_h2d_transfer = CPU(Buffer_ReadyEvent, gate).event;
  CPU(Buffer_Destroy, gate);
  if (!atomic_exchange(&fail_piece, false)) return add_job(job), NULL;
  m->failed = true;
  CPU(AsyncHostToDeviceTransferManager_SetBufferError, args->transfer_manager, 0, PJRT_Error_Code_INTERNAL, "copy failed", 11);
  CPU(AsyncHostToDeviceTransferManager_SetBufferError, job.own, 0, PJRT_Error_Code_INTERNAL, "copy failed", 11);
  CPU(AsyncHostToDeviceTransferManager_Destroy, job.own);
  return NULL;
}

static struct view* view_of(PJRT_Buffer* buffer, bool forget) {
  pthread_mutex_lock(&mutex);
  struct view **link = &views, *v;
  while ((v = *link) && v->args.buffer != buffer) link = &v->next;
  if (v && forget) *link = v->next;
  pthread_mutex_unlock(&mutex);
  return v;
}

// The address is not checked. The buffer only stands for it, and has its values of this moment.
static PJRT_Error* create_view(PJRT_Client_CreateViewOfDeviceBuffer_Args* args) {
  PJRT_Client_BufferFromHostBuffer_Args copy = CPU(Client_BufferFromHostBuffer, args->client, args->device_buffer_ptr,
                                                   args->element_type, args->dims, args->num_dims, .memory = args->memory);
  CPU(Event_Destroy, copy.done_with_host_buffer);
  args->buffer = copy.buffer;
  pthread_mutex_lock(&mutex);
  struct view made = {*args, views};
  views = memcpy(malloc(sizeof made), &made, sizeof made);
  pthread_mutex_unlock(&mutex);
  return NULL;
}

static PJRT_Error* pointer(PJRT_Buffer_OpaqueDeviceMemoryDataPointer_Args* args) {
  struct view* v = view_of(args->buffer, false);
  if (!v) return cpu->PJRT_Buffer_OpaqueDeviceMemoryDataPointer(args);
  args->device_memory_ptr = v->args.device_buffer_ptr;
  return NULL;
}

// A view's owner is told at once, whatever is still to read its memory.
static PJRT_Error* destroy(PJRT_Buffer_Destroy_Args* args) {
  struct view* v = view_of(args->buffer, true);
  if (v) v->args.on_delete_callback(v->args.device_buffer_ptr, v->args.on_delete_callback_arg);
  free(v);
  return cpu->PJRT_Buffer_Destroy(args);
}

// read_late returns a buffer that a job will fill from a view's memory.
static PJRT_Buffer* read_late(struct view* v, PJRT_Memory* memory) {
  PJRT_Buffer_Dimensions_Args dims = CPU(Buffer_Dimensions, v->args.buffer);
  struct job job;
  PJRT_Buffer* late = unfilled(v->args.client, memory, (PJRT_ShapeSpec){sizeof(PJRT_ShapeSpec), NULL, dims.dims, dims.num_dims, v->args.element_type}, &job);
  job.piece = (typeof(job.piece)){sizeof job.piece, NULL, job.own, 0, v->args.device_buffer_ptr, 0, size_of(late), true};
  job.next = NULL;
  add_job(job);
  return late;
}

static PJRT_Error* copy_to_memory(PJRT_Buffer_CopyToMemory_Args* args) {
  struct view* v = view_of(args->buffer, false);
  if (!v) return cpu->PJRT_Buffer_CopyToMemory(args);
  args->dst_buffer = read_late(v, args->dst_memory);
  return NULL;
}

// A launch on a view runs late, and wants it aligned.
static PJRT_Error* execute(PJRT_LoadedExecutable_Execute_Args* args) {
  size_t devices = args->num_devices, n = args->num_args;
  PJRT_Buffer *given[devices][n + 1], *used[devices][n + 1], *const *lists[devices];
  for (size_t d = 0; d < devices; d++)
    for (size_t i = 0; i < n; i++) {
      struct view* v = view_of(given[d][i] = args->argument_lists[d][i], false);
      if (v && (uintptr_t)v->args.device_buffer_ptr % 16) return refuse(PJRT_Error_Code_INTERNAL, "Address of buffer must be a multiple of 10");
    }
  PJRT_Error* error = transfer_with_host(args);
  if (error) return error;
  for (size_t d = 0; d < devices; lists[d] = used[d], d++)
    for (size_t i = 0; i < n; i++) {
      struct view* v = view_of(given[d][i], false);
      used[d][i] = v ? read_late(v, v->args.memory) : given[d][i];
    }
  PJRT_ExecuteOptions options = *args->options;
  options.num_send_ops = options.num_recv_ops = 0;
  PJRT_LoadedExecutable_Execute_Args passed = *args;
  passed.options = &options, passed.argument_lists = lists;
  error = cpu->PJRT_LoadedExecutable_Execute(&passed);
  for (size_t d = 0; d < devices; d++)
    for (size_t i = 0; i < n; i++)
      if (used[d][i] != given[d][i]) CPU(Buffer_Destroy, used[d][i]);
  return error;
}

void install_memory(PJRT_Api* api) {
  pthread_create(&(pthread_t){0}, NULL, run_jobs, NULL);
  api->PJRT_Client_DmaMap = dma_map;
  api->PJRT_Client_DmaUnmap = dma_unmap;
  api->PJRT_Client_BufferFromHostBuffer = from_host;
  api->PJRT_Client_CreateBuffersForAsyncHostToDevice = create_manager;
  api->PJRT_Client_CreateViewOfDeviceBuffer = create_view;
  api->PJRT_AsyncHostToDeviceTransferManager_TransferData = transfer_data;
  api->PJRT_AsyncHostToDeviceTransferManager_SetBufferError = set_error;
  api->PJRT_Buffer_ToHostBuffer = to_host;
  api->PJRT_Buffer_CopyRawToHost = raw_to_host;
  api->PJRT_Buffer_CopyToMemory = copy_to_memory;
  api->PJRT_Buffer_OpaqueDeviceMemoryDataPointer = pointer;
  api->PJRT_Buffer_Destroy = destroy;
  api->PJRT_LoadedExecutable_Execute = execute;
}
