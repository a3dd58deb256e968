/* Addresses and named frames in one stack, named by a chain of callbacks after their mapping has gone. */
#include "check.h"
#include <string.h>

static pprof_deck_status push(pprof_deck_sink *sink, size_t index, const char *name) {
  pprof_deck_frame frame = {.size = sizeof frame, .name = S(name), .line = 3};
  return pprof_deck_sink_push(sink, index, &frame, NULL);
}

static pprof_deck_status first(void *context, const pprof_deck_mapping *module, const uint64_t *addresses, size_t len,
                               pprof_deck_sink *sink) {
  (void)context;
  CHECK(strcmp(module->path.ptr, "[jit]") == 0 && module->pid == 9 && len == 3 && addresses[0] == 0x1100);
  OK(push(sink, 0, "inner"));
  OK(push(sink, 0, "outer"));
  CHECK(push(sink, len, "past the end") == PPROF_DECK_INVALID_ARGUMENT);
  OK(pprof_deck_sink_note(sink, S("looked in the table"), NULL));
  return PPROF_DECK_NOT_FOUND;
}

static pprof_deck_status second(void *context, const pprof_deck_mapping *module, const uint64_t *addresses, size_t len,
                                pprof_deck_sink *sink) {
  (void)module;
  CHECK(len == 2 && addresses[0] == 0x11ff);
  return push(sink, 0, context);
}

int main(void) {
  pprof_deck_space *space;
  OK(pprof_deck_space_new(&space, &error));
  pprof_deck_mapping jit = {
      .size = sizeof jit, .path = S("[jit]"), .build_id = S("abcd"), .start = 0x1000, .end = 0x2000, .pid = 9};
  OK(pprof_deck_space_map(space, &jit, &error));
  pprof_deck_epoch then = pprof_deck_space_epoch(space);
  OK(pprof_deck_space_unmap(space, 0x1000, 0x2000, &error));

  pprof_deck_labels *labels;
  pprof_deck_label pairs[] = {{.key = S("thread"), .text = S("main")},
                              {.key = S("tid"), .flags = PPROF_DECK_LABEL_NUMBER}};
  OK(pprof_deck_labels_new(pairs, 2, &labels, &error));

  uint64_t pcs[] = {0x1100, 0x1200, 0x1300};
  pprof_deck_frame script[] = {{.size = sizeof *script, .name = S("caf\xe9"), .flags = PPROF_DECK_FRAME_INLINED},
                               {.size = sizeof *script, .name = S("handle")}};
  pprof_deck_segment stack[] = {
      {.size = sizeof *stack, .space = space, .pcs = pcs, .pcs_len = 1, .epoch = then},
      {.size = sizeof *stack, .frames = script, .frames_len = 2},
      {.size = sizeof *stack, .space = space, .pcs = pcs + 1, .pcs_len = 2, .epoch = then,
       .kind = PPROF_DECK_STACK_RETURN_ADDRESSES}};
  pprof_deck_sample sample = {.size = sizeof sample, .segments = stack, .segments_len = 3, .values = (int64_t[]){1, 10},
                              .values_len = 2, .labels = labels, .flags = PPROF_DECK_SAMPLE_TRUNCATED};
  pprof_deck_sample lost = {.size = sizeof lost, .values = (int64_t[]){4, 40}, .values_len = 2, .lost = 4};

  pprof_deck_builder *builder;
  pprof_deck_builder_options options = {.size = sizeof options, .period = 10};
  pprof_deck_raw_profile *raw[2];
  OK(pprof_deck_builder_new(&options, &builder, &error));
  OK(pprof_deck_builder_add_comment(builder, S("from C"), &error));
  OK(pprof_deck_builder_add(builder, &lost, &error));
  for (int i = 0; i < 2; i++) {
    OK(pprof_deck_builder_add(builder, &sample, &error));
    OK(pprof_deck_builder_set_time(builder, 1000, 7, &error));
    OK(pprof_deck_builder_take(builder, &raw[i], &error));
  }
  OK(pprof_deck_raw_profile_append(raw[0], raw[1], &error));
  pprof_deck_builder_free(builder);
  pprof_deck_labels_free(labels);
  pprof_deck_space_free(space);

  /* The leak checker sees whether the context is released. */
  pprof_deck_symbolizer *one, *two, *chain;
  OK(pprof_deck_symbolizer_new_callback(first, NULL, NULL, &one, &error));
  OK(pprof_deck_symbolizer_new_callback(second, free, strcpy(malloc(9), "fallback"), &two, &error));
  OK(pprof_deck_symbolizer_new_chain((const pprof_deck_symbolizer *[]){one, two}, 2, &chain, &error));
  pprof_deck_symbolizer_free(one);
  pprof_deck_symbolizer_free(two);

  pprof_deck_profile *profile;
  pprof_deck_buffer *report;
  int64_t total;
  uint64_t count;
  OK(pprof_deck_raw_profile_resolve(raw[0], chain, &profile, &error));
  OK(pprof_deck_profile_total(profile, 1, &total, &error));
  OK(pprof_deck_profile_count(profile, PPROF_DECK_COUNTER_LOST, &count, &error));
  CHECK(total == 60 && count == 4);
  OK(pprof_deck_profile_write_file(profile, NULL, S("out.pb.gz"), &error));
  OK(pprof_deck_profile_report(profile, 0, &report, &error));
  puts(pprof_deck_buffer_bytes(report).ptr);

  pprof_deck_buffer_free(report);
  pprof_deck_profile_free(profile);
  pprof_deck_symbolizer_free(chain);
  pprof_deck_raw_profile_free(raw[0]);
  pprof_deck_raw_profile_free(raw[1]);
  return 0;
}
