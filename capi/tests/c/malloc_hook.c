/* Records every block of the process, the library's own too, from a hook that has no guard flag. */
#include "check.h"

void *__libc_malloc(size_t), *__libc_realloc(void *, size_t);
void __libc_free(void *);

static pprof_deck_heap_tracker *tracker;
static pprof_deck_space *process;

static void *record(void *block, size_t size, void *caller) {
  uint64_t pc = (uintptr_t)caller;
  pprof_deck_segment stack = {
      .size = sizeof stack, .space = process, .pcs = &pc, .pcs_len = 1, .kind = PPROF_DECK_STACK_RETURN_ADDRESSES};
  pprof_deck_sample sample = {.size = sizeof sample, .segments = &stack, .segments_len = 1};
  if (tracker && block && pprof_deck_heap_tracker_record_alloc(tracker, (uintptr_t)block, size, &sample, NULL)) abort();
  return block;
}

void *malloc(size_t size) { return record(__libc_malloc(size), size, __builtin_return_address(0)); }

void *realloc(void *block, size_t size) {
  return record(pprof_deck_heap_tracker_realloc(tracker, block, size, __libc_realloc), size, __builtin_return_address(0));
}

void free(void *block) {
  pprof_deck_heap_tracker_record_free(tracker, (uintptr_t)block);
  __libc_free(block);
}

static void *volatile leaked;

int main(void) {
  pprof_deck_symbolizer *symbolizer;
  if (pprof_deck_version() != PPROF_DECK_VERSION) abort();
  OK(pprof_deck_space_new_current_process(&process, &error));
  OK(pprof_deck_heap_tracker_new(NULL, &tracker, &error));
  OK(pprof_deck_symbolizer_new_native(NULL, &symbolizer, &error));
  for (int round = 0; round < 2; round++) {
    pprof_deck_raw_profile *raw;
    pprof_deck_profile *profile;
    leaked = malloc(1000);
    OK(pprof_deck_space_refresh(process, &error));
    OK((round ? pprof_deck_heap_tracker_snapshot : pprof_deck_heap_tracker_take)(tracker, &raw, &error));
    OK(pprof_deck_raw_profile_resolve(raw, round ? symbolizer : NULL, &profile, &error));
    OK(pprof_deck_profile_write_file(profile, NULL, pprof_deck_cstr("heap.pb.gz"), &error));
    pprof_deck_raw_profile_free(raw);
    pprof_deck_profile_free(profile);
  }
  return 0;
}
