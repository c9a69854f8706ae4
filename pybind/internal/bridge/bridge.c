#include "bridge.h"

#include <stdlib.h>
#include <string.h>

_Thread_local ga_failure ga_last_failure;
ga_host_functions ga_host;

void ga_fail(int kind, int code, char *message) {
  free(ga_last_failure.message);
  ga_last_failure = (ga_failure){kind, code, message};
}

_Thread_local ga_thread_state ga_this_thread;

ga_thread_state ga_read_thread(void) { return ga_this_thread; }

// The system gives a new thread the id of one that has ended, whose calls may still be running.
uint64_t ga_thread_id(void) {
  static _Atomic uint64_t threads;
  static _Thread_local uint64_t id;
  return id ? id : (id = ++threads);
}

int ga_thread_must_wait(void) {
  ga_this_thread.waited = 1;
  return ga_this_thread.in_loop;
}

// Takes over a line that ends in a newline.
void ga_log(char *line) {
  size_t used = ga_this_thread.log ? strlen(ga_this_thread.log) : 0;
  char *all = realloc(ga_this_thread.log, used + strlen(line) + 1);
  if (all) strcpy((ga_this_thread.log = all) + used, line);
  free(line);
}

int ga_poll(void) { return ga_host.poll(); }

void ga_give_back(uintptr_t owner) { ga_host.give_back((void *)owner); }
