#include "threads.h"
#include "locks.h"
#include "name_cache.h"
#include "support.h"
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
  NameCache names;
  pprof_deck_frame *frames;
  size_t depth, room;
} Stack;

static HRESULT add_frame(FunctionID function, uintptr_t, uintptr_t, uint32_t, uint8_t *, void *context) {
  Stack *stack = context;
  if (stack->depth == stack->room) {
    pprof_deck_frame *more = reallocarray(stack->frames, 2 * stack->room + 64, sizeof *more);
    if (!more) return E_FAIL;
    stack->frames = more;
    stack->room = 2 * stack->room + 64;
  }
  pprof_deck_str name = function ? cached_name(&stack->names, function) : pprof_deck_cstr("[native code]");
  stack->frames[stack->depth++] = (pprof_deck_frame){.size = sizeof(pprof_deck_frame), .name = name};
  return S_OK;
}

/* The name that the runtime gives its own threads, such as ".NET Finalizer". */
static void append_os_name(Name *name, uint32_t os_id) {
  char path[64], text[64];
  snprintf(path, sizeof path, "/proc/self/task/%u/comm", os_id);
  FILE *file = fopen(path, "re");
  if (!file) return;
  if (fgets(text, sizeof text, file)) {
    text[strcspn(text, "\n")] = 0;
    append_text(name, text);
  }
  fclose(file);
}

static bool add_thread(pprof_deck_thread_dump *dump, ThreadID id, Stack *stack) {
  uint32_t os_id;
  /* Once it has forced a collection, the trigger's own thread is in the runtime's list. */
  if (FAILED(get_thread_info(id, &os_id)) || !os_id || os_id == (uint32_t)gettid()) return true;
  Name name = {0};
  append_thread_name(&name, id);
  if (!name.length) append_os_name(&name, os_id);
  pprof_deck_thread thread = {.size = sizeof thread, .id = os_id, .name = {name.text, name.length}};
  describe_wait(&thread);

  /* The walk fails for a thread with no managed frames, which then counts under [no stack]. */
  stack->depth = 0;
  bool cut = FAILED(walk_stack(id, add_frame, stack)) && stack->depth;
  pprof_deck_segment segment = {.size = sizeof segment, .frames = stack->frames, .frames_len = stack->depth};
  pprof_deck_sample sample = {
      .size = sizeof sample, .segments = &segment, .segments_len = 1, .flags = cut ? PPROF_DECK_SAMPLE_TRUNCATED : 0};
  pprof_deck_error *error = NULL;
  return succeeded(pprof_deck_thread_dump_add(dump, &thread, &sample, &error), &error);
}

/* Threads stop only in managed code, so none of them holds the allocator's lock for long. */
static bool add_threads(pprof_deck_thread_dump *dump) {
  Interface *threads;
  Stack stack = {.names.append = append_function_name};
  bool complete = false;
  HRESULT result = suspend_runtime();
  if (!FAILED(result)) {
    result = list_threads(&threads);
    if (!FAILED(result)) {
      complete = true;
      for (ThreadID id; complete && next_thread(threads, &id) == S_OK;) complete = add_thread(dump, id, &stack);
      release(threads);
    }
    resume_runtime();
  }
  if (FAILED(result)) say("threads: the runtime did not stop and list its threads: %#x", (unsigned)result);
  clear_names(&stack.names);
  free(stack.frames);
  return complete;
}

static void write_text(const char *stem, const char *waits, const char *tree) {
  char path[PATH_MAX], partial[PATH_MAX];
  snprintf(path, sizeof path, "%s-threads.txt", stem);
  snprintf(partial, sizeof partial, "%s-threads.tmp", stem);
  unlink(partial);
  FILE *file = fopen(partial, "wxe");
  bool written = file && fprintf(file, "%s\n%s", waits, tree) >= 0;
  if (file && fclose(file) == 0 && written && rename(partial, path) == 0) {
    say("wrote %s", path);
  } else {
    say("%s: %s", path, strerror(errno));
    unlink(partial);
  }
}

void threads_dump(char *arguments, const char *stem) {
  pprof_deck_error *error = NULL;
  pprof_deck_thread_dump *dump = NULL;
  pprof_deck_buffer *waits = NULL, *tree = NULL;
  pprof_deck_raw_profile *raw;
  if (has_no_arguments("threads", arguments) && succeeded(pprof_deck_thread_dump_new(NULL, &dump, &error), &error) &&
      add_threads(dump) && succeeded(pprof_deck_thread_dump_wait_report(dump, &waits, &error), &error) &&
      succeeded(pprof_deck_thread_dump_stack_tree(dump, NULL, &tree, &error), &error) &&
      succeeded(pprof_deck_thread_dump_snapshot(dump, &raw, &error), &error)) {
    write_text(stem, pprof_deck_buffer_bytes(waits).ptr, pprof_deck_buffer_bytes(tree).ptr);
    write_profile(raw, stem, "-threads.pb.gz");
  }
  pprof_deck_buffer_free(tree);
  pprof_deck_buffer_free(waits);
  pprof_deck_thread_dump_free(dump);
}
