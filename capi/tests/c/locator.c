/* Names one of its own addresses, from the debug file whose path is its argument. */
#include "check.h"
#include <stddef.h>
#include <string.h>

static __attribute__((noinline)) uint64_t caller(void) { return (uint64_t)(uintptr_t)__builtin_return_address(0) - 1; }
static inline __attribute__((always_inline)) uint64_t inner(void) { return caller(); }
static uint64_t outer(void) { return inner(); }

static pprof_deck_status locate(void *path, const pprof_deck_wanted_file *wanted, pprof_deck_located *located) {
  CHECK(wanted->kind == PPROF_DECK_FILE_DWARF && strlen(wanted->build_id.ptr) == 40);
  CHECK(pprof_deck_located_open(located, S("/no/such/file"), NULL) == PPROF_DECK_NOT_FOUND);
  return pprof_deck_located_open(located, S(path), NULL);
}

static void print(void *context, const pprof_deck_frame *frame) {
  CHECK(frame->line > 0);
  fprintf(context, "%.*s%s\n", (int)frame->name.len, frame->name.ptr,
          frame->flags & PPROF_DECK_FRAME_INLINED ? " (inlined)" : "");
}

static void count(void *counts, size_t index, const pprof_deck_frame *frame) {
  CHECK(frame->name.len > 0);
  ((int *)counts)[index]++;
}

int main(int argc, char **argv) {
  pprof_deck_native_options options = {.size = sizeof options, .locate = locate, .locate_context = argv[argc - 1]};
  pprof_deck_symbolizer *with, *without, *names_only;
  pprof_deck_space *space;
  OK(pprof_deck_space_new_current_process(&space, &error));
  OK(pprof_deck_symbolizer_new_native(&options, &with, &error));
  options.names_only = 1;
  OK(pprof_deck_symbolizer_new_native(&options, &names_only, &error));
  /* A program that was built before the locator was added passes this size. */
  options.size = offsetof(pprof_deck_native_options, locate);
  OK(pprof_deck_symbolizer_new_native(&options, &without, &error));

  CHECK(pprof_deck_space_frames_at(space, outer(), without, print, stdout, NULL) == PPROF_DECK_NOT_FOUND);
  CHECK(pprof_deck_space_frames_at(space, 16, with, print, stdout, NULL) == PPROF_DECK_NOT_FOUND);
  OK(pprof_deck_space_frames_at(space, outer(), with, print, stdout, &error));

  uint64_t addresses[] = {outer(), 16, outer()};
  int counts[3] = {0};
  CHECK(pprof_deck_space_frames_at_each(space, addresses, 3, with, count, counts, NULL) == PPROF_DECK_NOT_FOUND);
  CHECK(counts[0] == 2 && counts[1] == 0 && counts[2] == 2);
  OK(pprof_deck_space_frames_at_each(space, addresses, 1, names_only, count, counts, &error));
  CHECK(counts[0] == 3);

  pprof_deck_symbolizer_free(names_only);
  pprof_deck_symbolizer_free(with);
  pprof_deck_symbolizer_free(without);
  pprof_deck_space_free(space);
  return 0;
}
