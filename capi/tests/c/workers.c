/* Forked workers queue an interpreter's functions as addresses, and write at once. The parent merges and diffs. */
#define _POSIX_C_SOURCE 200809L
#include "check.h"
#include <sys/wait.h>
#include <unistd.h>

#define SCRIPT ((uint64_t)1 << 62)
#define ADDRESS(function) (SCRIPT + 2 * (function) + 1)

enum { FIB, SERVE, SETUP, WORKERS = 4 };
static const char *const names[] = {"fib", "serve", "setup"}, *const files[WORKERS] = {"0", "1", "2", "3"};

static pprof_deck_status name_script(void *context, const pprof_deck_mapping *module, const uint64_t *addresses,
                                     size_t len, pprof_deck_sink *sink) {
  (void)context, (void)module;
  for (size_t i = 0; i < len; i++) {
    pprof_deck_frame frame = {.size = sizeof frame, .name = S(names[(addresses[i] - SCRIPT) / 2])};
    OK(pprof_deck_sink_push(sink, i, &frame, &error));
  }
  return PPROF_DECK_OK;
}

static void push(pprof_deck_queue *queue, const uint64_t *pcs, size_t len) {
  pprof_deck_queued_sample sample = {
      .size = sizeof sample, .pcs = pcs, .pcs_len = len, .values = (int64_t[]){1, 10}, .values_len = 2};
  OK(pprof_deck_queue_push(queue, &sample));
}

/* The process ends after this, so it frees nothing. */
static void work(int worker) {
  pprof_deck_space *space;
  pprof_deck_queue *queue;
  pprof_deck_builder *builder;
  pprof_deck_symbolizer *symbolizer;
  pprof_deck_raw_profile *raw;
  pprof_deck_profile *profile;
  pprof_deck_mapping script = {
      .size = sizeof script, .path = S("[anon:script]"), .start = SCRIPT, .end = 2 * SCRIPT};
  OK(pprof_deck_space_new_current_process(&space, &error));
  OK(pprof_deck_space_map(space, &script, &error));
  OK(pprof_deck_queue_new(space, NULL, &queue, &error));
  OK(pprof_deck_builder_new(NULL, &builder, &error));
  OK(pprof_deck_symbolizer_new_callback(name_script, NULL, NULL, &symbolizer, &error));

  push(queue, (uint64_t[]){ADDRESS(SERVE)}, 1);
  if (worker == 0) push(queue, (uint64_t[]){ADDRESS(SETUP), ADDRESS(SERVE)}, 2);
  for (int i = 0; i <= worker; i++) push(queue, (uint64_t[]){ADDRESS(FIB), ADDRESS(FIB), ADDRESS(SERVE)}, 3);
  OK(pprof_deck_queue_drain(queue, builder, NULL, &error));
  OK(pprof_deck_builder_take(builder, &raw, &error));
  OK(pprof_deck_raw_profile_resolve(raw, symbolizer, &profile, &error));
  /* Often enough for the workers' temporary files to be there at the same time. */
  for (int i = 0; i < 20; i++) OK(pprof_deck_profile_write_file(profile, NULL, S(files[worker]), &error));
  _exit(0);
}

static pprof_deck_profile *read_profile(const char *path) {
  uint8_t bytes[4096];
  pprof_deck_profile *profile;
  FILE *file = fopen(path, "rb");
  CHECK(file);
  OK(pprof_deck_profile_read(bytes, fread(bytes, 1, sizeof bytes, file), &profile, &error));
  fclose(file);
  return profile;
}

int main(void) {
  /* The parent has used the library before it forks. */
  pprof_deck_space *space;
  OK(pprof_deck_space_new(&space, &error));
  for (int worker = 0; worker < WORKERS; worker++) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) work(worker);
  }
  for (int status; wait(&status) > 0;) CHECK(status == 0);

  pprof_deck_profile *parts[WORKERS], *sum, *growth;
  for (int worker = 0; worker < WORKERS; worker++) parts[worker] = read_profile(files[worker]);
  OK(pprof_deck_profile_merge((const pprof_deck_profile *const *)parts, WORKERS, &sum, &error));
  OK(pprof_deck_profile_diff(parts[0], parts[3], &growth, &error));
  for (int worker = 0; worker < WORKERS; worker++) pprof_deck_profile_free(parts[worker]);
  OK(pprof_deck_profile_write_file(sum, NULL, S("sum.pb.gz"), &error));
  OK(pprof_deck_profile_write_file(growth, NULL, S("growth.pb.gz"), &error));

  pprof_deck_profile_free(growth);
  pprof_deck_profile_free(sum);
  pprof_deck_space_free(space);
  return 0;
}
