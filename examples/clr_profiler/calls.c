#include "calls.h"
#include "map.h"
#include "names.h"
#include "support.h"
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Exceptions that are in flight on one thread: a `finally` block can throw and catch another. */
enum { MAX_UNWINDS = 64 };

/* NULL while tracing is off. */
static pprof_deck_recorder *recorder;
static const char *traced_prefixes;
/* Its destructor ends a thread's recording. */
static pthread_key_t thread_key;

/* Guards the two below, and keeps a thread's first event and its renaming apart. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Our own numbers for the traced functions. The runtime uses its ids again after it has unloaded an assembly. */
static Map function_numbers;
static uintptr_t last_number;

static _Thread_local pprof_deck_thread_recorder *this_thread;
/* The frames whose unwinding has begun, as a stack that overwrites its oldest; 0 for one that is not traced. */
static _Thread_local uintptr_t unwinding[MAX_UNWINDS];
static _Thread_local unsigned unwinds;

static void end_thread(void *thread) {
  this_thread = NULL;
  pprof_deck_thread_recorder_free(thread);
}

static void start_thread(void) {
  /* The function being entered may be the one that reads errno after a native call. */
  int saved_errno = errno;
  ThreadID thread = 0;
  Name name = {0};
  pprof_deck_error *error = NULL;
  get_current_thread_id(&thread);
  pthread_mutex_lock(&lock);
  append_thread_name(&name, thread);
  pprof_deck_str text = pprof_deck_cstr(name.text);
  succeeded(pprof_deck_thread_recorder_new(recorder, gettid(), text, &this_thread, &error), &error);
  pthread_mutex_unlock(&lock);
  pthread_setspecific(thread_key, this_thread);
  errno = saved_errno;
}

void calls_thread_renamed(ThreadID thread) {
  uint32_t os_id;
  if (!recorder || FAILED(get_thread_info(thread, &os_id))) return;
  Name name = {0};
  pthread_mutex_lock(&lock);
  append_thread_name(&name, thread);
  pprof_deck_recorder_name_thread(recorder, os_id, pprof_deck_cstr(name.text), NULL);
  pthread_mutex_unlock(&lock);
}

static inline void record(pprof_deck_call_event event, uintptr_t number) {
  if (!this_thread) start_thread();
  pprof_deck_thread_recorder_record(this_thread, event, number, 0);
}

static void on_enter(uintptr_t number, uintptr_t) { record(PPROF_DECK_CALL_ENTER, number); }

static void on_leave(uintptr_t number, uintptr_t) { record(PPROF_DECK_CALL_LEAVE, number); }

/* It names the function that makes the call, which gets no leave. */
static void on_tail_call(uintptr_t number, uintptr_t) { record(PPROF_DECK_CALL_TAIL, number); }

/* The frame is not gone yet: its `finally` blocks run first, and it may be the one that catches. */
HRESULT calls_unwind_enter(Interface *, FunctionID function) {
  pthread_mutex_lock(&lock);
  unwinding[unwinds++ % MAX_UNWINDS] = map_get(&function_numbers, function);
  pthread_mutex_unlock(&lock);
  return S_OK;
}

static uintptr_t pop_unwinding(void) {
  if (unwinds == 0) return 0;
  uintptr_t *top = &unwinding[--unwinds % MAX_UNWINDS], number = *top;
  *top = 0;
  return number;
}

HRESULT calls_unwind_leave(Interface *) {
  uintptr_t number = pop_unwinding();
  if (number) record(PPROF_DECK_CALL_UNWIND, number);
  return S_OK;
}

HRESULT calls_catcher_enter(Interface *) {
  pop_unwinding();
  return S_OK;
}

static bool is_traced(const char *name) {
  if (strcmp(traced_prefixes, "all") == 0) return true;
  for (const char *prefix = traced_prefixes; *prefix; prefix += *prefix == ',') {
    size_t length = strcspn(prefix, ",");
    if (length && strncmp(name, prefix, length) == 0) return true;
    prefix += length;
  }
  return false;
}

/* It is asked each time a function is compiled, and the older code may still be running. So a function keeps its
 * number for as long as it keeps its name. */
static uintptr_t map_function(FunctionID function, void *, int *hook) {
  static Map name_hashes;
  Name name = {0};
  append_function_name(&name, function);
  uintptr_t hash = 0;
  for (size_t i = 0; i < name.length; i++) hash = (hash ^ (uint8_t)name.text[i]) * UINT64_C(0x100000001b3);

  pthread_mutex_lock(&lock);
  uintptr_t number = map_get(&function_numbers, function);
  if (!number || map_get(&name_hashes, number) != hash) {
    number = is_traced(name.text) ? ++last_number : 0;
    if (!map_set(&function_numbers, function, number) || (number && !map_set(&name_hashes, number, hash))) number = 0;
    if (number) pprof_deck_recorder_name_function(recorder, number, pprof_deck_cstr(name.text), NULL);
  }
  pthread_mutex_unlock(&lock);
  *hook = number != 0;
  return number ? number : function;
}

static bool size_setting(const char *name, uint64_t unit, size_t *size) {
  uint64_t amount = 0;
  bool valid = parse_amount(name, setting(name, "0"), unit, &amount);
  *size = amount;
  return valid;
}

bool calls_configure(uint32_t *mask) {
  traced_prefixes = setting("CLR_PROFILER_CALLS", "all");
  if (strcmp(traced_prefixes, "off") == 0) return true;
  pprof_deck_recorder_options options = {.size = sizeof options};
  pprof_deck_error *error = NULL;
  *mask |= MONITOR_ENTER_LEAVE | ENABLE_FRAME_INFO | MONITOR_EXCEPTIONS;
  if (strcmp(setting("CLR_PROFILER_INLINING", "off"), "on") != 0) *mask |= DISABLE_INLINING;
  return size_setting("CLR_PROFILER_BUFFER_MIB", 1 << 20, &options.buffer_bytes) &&
         size_setting("CLR_PROFILER_MAX_THREADS", 1, &options.max_threads) &&
         pthread_key_create(&thread_key, end_thread) == 0 &&
         succeeded(pprof_deck_recorder_new(&options, &recorder, &error), &error);
}

HRESULT calls_install_hooks(void) {
  if (!recorder) return S_OK;
  HRESULT result = set_function_mapper(map_function);
  return FAILED(result) ? result : set_call_hooks(on_enter, on_leave, on_tail_call);
}

static bool parse_arguments(char *arguments, pprof_deck_trace_options *options) {
  for (char *word; (word = strtok_r(NULL, " \t", &arguments));) {
    if (strncmp(word, "last=", 5) == 0) {
      if (!parse_amount("last", word + 5, 1000000000, &options->last_nanos)) return false;
    } else if (strncmp(word, "min-us=", 7) == 0) {
      if (!parse_amount("min-us", word + 7, 1000, &options->timeline_min_duration_nanos)) return false;
    } else {
      say("calls: \"%s\" is neither last=SECONDS nor min-us=MICROSECONDS", word);
      return false;
    }
  }
  return true;
}

void calls_dump(char *arguments, const char *stem) {
  if (!recorder) {
    say("calls: CLR_PROFILER_CALLS is off");
    return;
  }
  pprof_deck_trace_options options = {.size = sizeof options, .timeline_min_duration_nanos = 50000};
  pprof_deck_error *error = NULL;
  pprof_deck_trace *trace;
  if (!parse_arguments(arguments, &options)) return;
  if (!succeeded(pprof_deck_recorder_snapshot(recorder, &trace, &error), &error)) return;

  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s-calls.json", stem);
  if (succeeded(pprof_deck_trace_write_timeline_file(trace, &options, NULL, pprof_deck_cstr(path), &error), &error)) {
    say("wrote %s", path);
  }
  pprof_deck_raw_profile *raw;
  if (succeeded(pprof_deck_trace_profile(trace, &options, &raw, &error), &error)) {
    write_profile(raw, stem, "-calls.pb.gz");
  }
  pprof_deck_trace_free(trace);
}
