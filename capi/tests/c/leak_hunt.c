/* Calls all of the tracker, the object graph and the thread dump, rightly and wrongly. */
#include "check.h"

static pprof_deck_frame frame = {.size = sizeof frame};
static const pprof_deck_segment segment = {.size = sizeof segment, .frames = &frame, .frames_len = 1};
static const pprof_deck_sample sample = {.size = sizeof sample, .segments = &segment, .segments_len = 1};

static const pprof_deck_sample *in(const char *function) {
  frame.name = S(function);
  return &sample;
}

#define REFUSED(call) CHECK((call) == PPROF_DECK_INVALID_ARGUMENT)

static void save(pprof_deck_raw_profile *raw, const char *path) {
  pprof_deck_profile *profile;
  OK(pprof_deck_raw_profile_resolve(raw, NULL, &profile, &error));
  OK(pprof_deck_profile_write_file(profile, NULL, S(path), &error));
  pprof_deck_profile_free(profile);
  pprof_deck_raw_profile_free(raw);
}

static void print(pprof_deck_buffer *text) {
  fputs(pprof_deck_buffer_bytes(text).ptr, stdout);
  pprof_deck_buffer_free(text);
}

static void *no_memory(void *block, size_t size) {
  (void)block, (void)size;
  return NULL;
}

static void sampler(void) {
  pprof_deck_heap_sampler all = {0}, first = {.interval = 1000, .seed = 7}, twin = first, unseeded = {.interval = 1000};
  uint32_t picked = 0;
  for (int i = 0; i < 100000; i++) {
    CHECK(pprof_deck_heap_sampler_sample(&all, 1) == 1);
    CHECK(pprof_deck_heap_sampler_sample(&first, 100) == pprof_deck_heap_sampler_sample(&twin, 100));
    picked += pprof_deck_heap_sampler_sample(&unseeded, 100);
  }
  /* 9,516 on average, with a standard deviation of 93. */
  CHECK(picked > 8800 && picked < 10200);
  CHECK(pprof_deck_heap_sampler_sample(NULL, 100) == 0);
}

static void tracker(void) {
  pprof_deck_heap_tracker *tracker;
  pprof_deck_raw_profile *raw;
  const pprof_deck_heap_tracker_options options = {.size = sizeof options, .interval = 1000};
  OK(pprof_deck_heap_tracker_new(&options, &tracker, &error));
  OK(pprof_deck_heap_tracker_record_alloc(tracker, 1, 1000, in("freed"), &error));
  pprof_deck_heap_tracker_record_free(tracker, 1);
  pprof_deck_heap_tracker_record_free(NULL, 1);
  OK(pprof_deck_heap_tracker_record_weighted(tracker, 2, 3, 300, in("weighted"), &error));
  CHECK(pprof_deck_heap_tracker_realloc(tracker, (void *)2, 64, no_memory) == NULL);
  OK(pprof_deck_heap_tracker_record_weighted(tracker, 3, 1, 8, in("resized"), &error));
  CHECK(pprof_deck_heap_tracker_realloc(tracker, (void *)3, 0, no_memory) == NULL);
  void *block = pprof_deck_heap_tracker_realloc(NULL, NULL, 8, realloc);
  OK(pprof_deck_heap_tracker_record_weighted(tracker, (uintptr_t)block, 1, 8, in("resized"), &error));
  free(pprof_deck_heap_tracker_realloc(tracker, block, 4096, realloc));
  REFUSED(pprof_deck_heap_tracker_record_alloc(tracker, 4, 8, NULL, NULL));
  REFUSED(pprof_deck_heap_tracker_record_alloc(NULL, 4, 8, in("nowhere"), NULL));

  OK(pprof_deck_heap_tracker_set_time(tracker, 5, 0, &error));
  OK(pprof_deck_heap_tracker_take(tracker, &raw, &error));
  save(raw, "taken.pb.gz");
  OK(pprof_deck_heap_tracker_set_time(tracker, 5, 0, &error));
  OK(pprof_deck_heap_tracker_snapshot(tracker, &raw, &error));
  pprof_deck_heap_tracker_free(tracker);
  save(raw, "left.pb.gz");
}

static void object_graph(void) {
  pprof_deck_object_graph *graph;
  pprof_deck_raw_profile *raw;
  const uint64_t references[] = {10, 0};
  OK(pprof_deck_object_graph_new(NULL, &graph, &error));
  for (uint32_t kind = PPROF_DECK_ROOT_OTHER; kind <= PPROF_DECK_ROOT_FINALIZER; kind++) {
    OK(pprof_deck_object_graph_add_object(graph, 1 + kind, S("Held"), kind, references, 2, &error));
    OK(pprof_deck_object_graph_add_root(graph, 1 + kind, kind, S(kind == PPROF_DECK_ROOT_STATIC ? "App" : ""), &error));
  }
  OK(pprof_deck_object_graph_add_object(graph, 10, S("Key"), 16, NULL, 0, &error));
  OK(pprof_deck_object_graph_add_object(graph, 11, S("Value"), 24, NULL, 0, &error));
  OK(pprof_deck_object_graph_add_reference(graph, 10, 11, &error));
  REFUSED(pprof_deck_object_graph_add_object(graph, 12, S("Bad"), 8, NULL, 1, NULL));
  REFUSED(pprof_deck_object_graph_add_root(graph, 11, 99, S(""), NULL));
  OK(pprof_deck_object_graph_set_time(graph, 5, &error));
  OK(pprof_deck_object_graph_take(graph, &raw, &error));
  pprof_deck_object_graph_free(graph);
  save(raw, "graph.pb.gz");
}

static void print_chain(void *out, const pprof_deck_wait_chain *chain) {
  fprintf(out, "chain %u: %d, then %d waiting\n", chain->flags, (int)chain->blockers[chain->blockers_len - 1],
          (int)chain->waiters_len);
}

static void thread_dump(void) {
  pprof_deck_thread_dump *dump;
  pprof_deck_raw_profile *raw;
  pprof_deck_buffer *text;
  const pprof_deck_thread_dump_options no_size = {0}, options = {.size = sizeof options};
  REFUSED(pprof_deck_thread_dump_new(&no_size, &dump, NULL));
  OK(pprof_deck_thread_dump_new(&options, &dump, &error));
  pprof_deck_thread thread = {.size = sizeof thread, .name = S("main"), .state = S("running")};
  OK(pprof_deck_thread_dump_add(dump, &thread, in("work"), &error));
  REFUSED(pprof_deck_thread_dump_add(dump, &thread, in("again"), NULL));
  thread = (pprof_deck_thread){.size = sizeof thread, .id = 2, .waited_nanos = 1500, .waits_for = 2};
  REFUSED(pprof_deck_thread_dump_add(dump, &thread, in("lock"), NULL));
  thread.flags = PPROF_DECK_THREAD_WAITS_FOR;
  OK(pprof_deck_thread_dump_add(dump, &thread, in("lock"), &error));
  thread.id = 1, thread.waits_for = 0;
  OK(pprof_deck_thread_dump_add(dump, &thread, in("lock"), &error));

  OK(pprof_deck_thread_dump_stack_tree(dump, NULL, &text, &error));
  print(text);
  OK(pprof_deck_thread_dump_wait_report(dump, &text, &error));
  print(text);
  OK(pprof_deck_thread_dump_wait_chains(dump, print_chain, stdout, &error));
  REFUSED(pprof_deck_thread_dump_wait_chains(dump, NULL, NULL, NULL));
  OK(pprof_deck_thread_dump_set_time(dump, 5, &error));
  OK(pprof_deck_thread_dump_snapshot(dump, &raw, &error));
  pprof_deck_thread_dump_free(dump);
  save(raw, "threads.pb.gz");
}

int main(void) {
  sampler();
  tracker();
  object_graph();
  thread_dump();
  return 0;
}
