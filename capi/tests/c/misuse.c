/* Each mistake gets a status and a message that names it, and changes nothing. */
#include "check.h"
#include <string.h>

static pprof_deck_status last;

#define FAILS(call, status, text)                                                    \
  do {                                                                               \
    last = (call);                                                                   \
    CHECK(last == PPROF_DECK_##status && pprof_deck_error_status(error) == last);    \
    CHECK(strstr(pprof_deck_error_message(error), text));                            \
    pprof_deck_error_free(error);                                                    \
    error = NULL;                                                                    \
  } while (0)
#define INVALID(call, text) FAILS(call, INVALID_ARGUMENT, text)
#define NEW(type, ...) (&(pprof_deck_##type){.size = sizeof(pprof_deck_##type), __VA_ARGS__})

static pprof_deck_space *space;
static pprof_deck_builder *builder;
static const uint64_t pcs[] = {0x1100};
static const int64_t values[] = {1, 10};

static pprof_deck_status add(const pprof_deck_segment *segments, size_t len) {
  return pprof_deck_builder_add(
      builder, NEW(sample, .segments = segments, .segments_len = len, .values = values, .values_len = 2), &error);
}

static void samples(void) {
  pprof_deck_segment good = *NEW(segment, .space = space, .pcs = pcs, .pcs_len = 1);
  INVALID(pprof_deck_builder_add(builder, NULL, &error), "`sample` is NULL");
  INVALID(pprof_deck_builder_add(builder, &(pprof_deck_sample){.size = 0}, &error), "`sample` has size 0");
  INVALID(pprof_deck_builder_add(builder, &(pprof_deck_sample){.size = sizeof(void *)}, &error), "sizeof");
  INVALID(pprof_deck_builder_add(builder, &(pprof_deck_sample){.size = SIZE_MAX}, &error), "sizeof");
  INVALID(pprof_deck_builder_add(builder, NEW(sample, .values = values, .values_len = 1), &error), "has 1 values");
  INVALID(pprof_deck_builder_add(builder, NEW(sample, .values_len = 2), &error), "`sample.values`");
  INVALID(pprof_deck_builder_add(builder, NEW(sample, .flags = 6), &error), "unknown bits 0x6");
  INVALID(pprof_deck_builder_add(builder, NEW(sample, .segments = &good, .segments_len = 1, .lost = 1), &error), "both");
  INVALID(add(NULL, 1), "`segments` is NULL");
  INVALID(add(NEW(segment, .pcs = pcs, .pcs_len = 1), 1), "`segment.space` is NULL");
  INVALID(add(NEW(segment, .space = space, .pcs = pcs, .pcs_len = SIZE_MAX), 1), "`segment.pcs`");
  INVALID(add(NEW(segment, .space = space, .pcs = pcs, .pcs_len = 1, .kind = 9), 1), "9 is no PPROF_DECK_STACK");
  INVALID(add(NEW(segment, .space = space, .pcs = pcs, .pcs_len = 1, .frames_len = 1), 1), "both");
  INVALID(add(NEW(segment, .frames = NEW(frame, .name = {NULL, 3}), .frames_len = 1), 1), "`frame.name`");

  /* As a program built against a later header has them. */
  struct {
    pprof_deck_segment known;
    uint64_t later;
  } grown[2] = {{good, 0}, {good, 1}};
  grown[0].known.size = grown[1].known.size = sizeof *grown;
  FAILS(add(&grown[0].known, 2), UNSUPPORTED, "this version does not have");
  grown[1].later = 0;
  OK(add(&grown[0].known, 2));
}

static void settings(void) {
  pprof_deck_builder *no_builder = builder;
  pprof_deck_space *no_space;
  pprof_deck_labels *no_labels;
  pprof_deck_symbolizer *no_chain;
  INVALID(pprof_deck_builder_new(NEW(builder_options, .default_sample_type = S("wall")), &no_builder, &error), "wall");
  CHECK(no_builder == NULL);
  INVALID(pprof_deck_builder_new(NEW(builder_options, .period = -1), &no_builder, &error), "negative");
  INVALID(pprof_deck_labels_new(&(pprof_deck_label){.key = S("n"), .number = 1}, 1, &no_labels, &error), "NUMBER");
  INVALID(pprof_deck_symbolizer_new_chain((const pprof_deck_symbolizer *[]){NULL}, 1, &no_chain, &error), "links[0]");
  INVALID(pprof_deck_space_map(space, NEW(mapping, .start = 2, .end = 1), &error), "empty");
  INVALID(pprof_deck_space_unmap(space, 2, 1, &error), "ends before");
  for (int file = -1; file < 1000; file += 900) {
    INVALID(pprof_deck_space_map(space, NEW(mapping, .end = 1, .file = file, .flags = PPROF_DECK_MAPPING_HAS_FILE), &error),
            "`mapping.file`");
  }
  FAILS(pprof_deck_space_new_from_proc_maps(S("rubbish"), &no_space, &error), MALFORMED, "1");
}

static void queues(void) {
  pprof_deck_queue *queue;
  size_t kept;
  int full = 0;
  INVALID(pprof_deck_queue_new(space, NEW(queue_options, .max_memory = 1), &queue, &error), "bytes, not 1");
  OK(pprof_deck_queue_new(space, NEW(queue_options, .max_memory = 4096), &queue, &error));
  pprof_deck_queued_sample good = *NEW(queued_sample, .pcs = pcs, .pcs_len = 1, .values = values, .values_len = 2);
  pprof_deck_queued_sample bad[] = {good, good, good, good, good, good};
  bad[0].size = 0;
  bad[1].pcs = NULL;
  bad[2].values_len = 1;
  bad[3].numbers_len = 1;
  bad[4].kind = 9;
  bad[5].flags = 2;
  for (int i = 0; i < 6; i++) CHECK(pprof_deck_queue_push(queue, &bad[i]) == PPROF_DECK_INVALID_ARGUMENT);
  CHECK(pprof_deck_queue_push(queue, NULL) == PPROF_DECK_INVALID_ARGUMENT);
  CHECK(pprof_deck_queue_push_lost(queue, 1, NULL, 2) == PPROF_DECK_INVALID_ARGUMENT);
  OK(pprof_deck_queue_push_lost(queue, 1, values, 2));
  for (int i = 0; i < 98; i++) full += pprof_deck_queue_push(queue, &good) == PPROF_DECK_LIMIT_EXCEEDED;
  OK(pprof_deck_queue_drain(queue, builder, &kept, &error));
  CHECK(full > 0 && kept + full == 98);
  pprof_deck_queue_free(queue);
}

static pprof_deck_status refuse(void *context, const uint8_t *bytes, size_t len) {
  (void)context, (void)bytes, (void)len;
  return 42;
}

static void profiles(void) {
  pprof_deck_raw_profile *raw;
  pprof_deck_profile *profile, *small, *reread, *none;
  pprof_deck_buffer *buffer;
  int64_t total;
  uint64_t count;
  OK(pprof_deck_builder_take(builder, &raw, &error));
  INVALID(pprof_deck_raw_profile_append(raw, raw, &error), "`other` is in use");
  INVALID(pprof_deck_raw_profile_resolve(raw, NULL, NULL, &error), "`out` is NULL");
  OK(pprof_deck_raw_profile_resolve(raw, NULL, &profile, &error));
  INVALID(pprof_deck_raw_profile_resolve(raw, NULL, &none, &error), "has been resolved");
  INVALID(pprof_deck_profile_total(profile, 2, &total, &error), "`index` is 2");
  INVALID(pprof_deck_profile_count(profile, 999, &count, &error), "999");
  INVALID(pprof_deck_profile_write_buffer(profile, NEW(write_options, .gzip_level = 10), &buffer, &error), "10");
  FAILS(pprof_deck_profile_write(profile, NULL, refuse, NULL, &error), IO, "returned 42");
  FAILS(pprof_deck_profile_write_file(profile, NULL, S("missing/out"), &error), NOT_FOUND, "missing/out: ");
  FAILS(pprof_deck_profile_write_file(profile, NULL, S("."), &error), IO, ".: ");
  FAILS(pprof_deck_profile_fit(profile, NEW(budget, .max_bytes = 1), &none, &error), LIMIT_EXCEEDED, "1 bytes");
  FAILS(pprof_deck_profile_read((const uint8_t *)"\xff", 1, &none, &error), MALFORMED, "");
  INVALID(pprof_deck_profile_merge(NULL, 0, &none, &error), "no profiles");
  INVALID(pprof_deck_profile_merge((const pprof_deck_profile *[]){profile, NULL}, 2, &none, &error), "`profiles[1]`");
  INVALID(pprof_deck_profile_diff(NULL, profile, &none, &error), "`base` is NULL");

  /* Only what succeeded is in the profile. */
  OK(pprof_deck_profile_count(profile, PPROF_DECK_COUNTER_REFUSED_SAMPLE, &count, &error));
  CHECK(count == 8);
  OK(pprof_deck_profile_fit(profile, NEW(budget, .max_samples = 1, .flags = PPROF_DECK_BUDGET_PYROSCOPE), &small, &error));
  OK(pprof_deck_profile_count(small, PPROF_DECK_COUNTER_FOLDED, &count, &error));
  OK(pprof_deck_profile_write_buffer(small, NEW(write_options, .flags = PPROF_DECK_WRITE_PLAIN), &buffer, &error));
  pprof_deck_str bytes = pprof_deck_buffer_bytes(buffer);
  OK(pprof_deck_profile_read((const uint8_t *)bytes.ptr, bytes.len, &reread, &error));
  OK(pprof_deck_profile_total(reread, 1, &total, &error));
  CHECK(count > 0 && total == 1000 && bytes.ptr[0] != 0x1f);

  pprof_deck_buffer_free(buffer);
  pprof_deck_profile_free(reread);
  pprof_deck_profile_free(small);
  pprof_deck_profile_free(profile);
  pprof_deck_raw_profile_free(raw);
}

int main(void) {
  OK(pprof_deck_space_new(&space, &error));
  OK(pprof_deck_builder_new(NULL, &builder, &error));
  samples();
  settings();
  queues();
  profiles();
  pprof_deck_builder_free(builder);
  pprof_deck_space_free(space);
  puts("done");
  return 0;
}
