// A stand-in for XLA's CUDA plugin, on a copy of the CPU plugin and the driver in driver.c.
// It computes on the CPU, and otherwise behaves as the real one's source says:
//
//   client.c    create options, the share of memory, and GPUs that only the first client chooses
//   memory.c    views of any address that are given back early, work that runs late, and
//               the count of transfers that pass outside mapped memory
//   handlers.c  FFI handlers for "CUDA", one for a name, and host transfers by replica
//
// Tests control it through the functions named standin_*.
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "pjrt_c_api.h"

#pragma GCC visibility push(hidden)
extern const PJRT_Api* cpu;

// CPU calls a function of the CPU plugin with the given fields, and yields its arguments.
// It is for a call that cannot fail.
#define CPU(function, ...)                                      \
  ({                                                            \
    PJRT_##function##_Args a_ = {sizeof a_, NULL, __VA_ARGS__}; \
    if (cpu->PJRT_##function(&a_)) abort();                     \
    a_;                                                         \
  })

PJRT_Error* make_error(PJRT_Error_Code code, const char* message, size_t size);
static inline PJRT_Error* refuse(PJRT_Error_Code code, const char* message) { return make_error(code, message, strlen(message)); }

void install_memory(PJRT_Api* api);
void install_handlers(PJRT_Api* api);
// end_client waits for late work, and counts the client's mappings as faults.
void end_client(PJRT_Client* client);
PJRT_Error* transfer_with_host(PJRT_LoadedExecutable_Execute_Args* args);
#pragma GCC visibility pop
