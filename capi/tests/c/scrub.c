/* An agent's work on finished profiles: it edits, sums and subtracts them, sends one through OTLP, and walks each. */
#include "check.h"
#include <string.h>

#define TEXT(text) (int)(text).len, (text).ptr

static pprof_deck_profile *profile, *next;

/* Goes on with the result of an edit. */
#define EDIT(call)                      \
  do {                                  \
    OK(call);                           \
    pprof_deck_profile_free(profile);   \
    profile = next;                     \
  } while (0)

static int is(pprof_deck_str text, const char *other) {
  return text.len == strlen(other) && memcmp(text.ptr, other, text.len) == 0;
}

static int32_t print_sample(void *context, const pprof_deck_sample_view *sample) {
  (void)context;
  for (size_t i = 0; i < sample->values_len; i++) printf(" %lld", (long long)sample->values[i]);
  for (const pprof_deck_location *at = sample->locations; at < sample->locations + sample->locations_len; at++) {
    if (at->mapping) printf(" %.*s:%.*s:%llx", TEXT(at->mapping->path), TEXT(at->mapping->build_id), (unsigned long long)at->address);
    for (size_t i = 0; i < at->frames_len; i++) printf(" %.*s:%u", TEXT(at->frames[i]->name), at->frames[i]->line);
  }
  for (const pprof_deck_label *label = sample->labels; label < sample->labels + sample->labels_len; label++) {
    printf(" %.*s=", TEXT(label->key));
    if (label->flags & PPROF_DECK_LABEL_NUMBER) printf("%lld", (long long)label->number);
    printf("%.*s", TEXT(label->text));
  }
  for (size_t i = 0; i < sample->occurrences_len; i++) {
    const pprof_deck_occurrence *part = &sample->occurrences[i];
    printf(" [%llu %x %lld]", (unsigned long long)part->time_nanos, part->link.span_id[7], (long long)part->values[0]);
  }
  return printf("\n");
}

static void show(const char *title) {
  uint64_t start, duration;
  OK(pprof_deck_profile_time(profile, &start, &duration, &error));
  printf("%s %llu+%llu\n", title, (unsigned long long)start, (unsigned long long)duration);
  OK(pprof_deck_profile_walk(profile, print_sample, NULL, &error));
}

static int32_t count_and_stop(void *count, const pprof_deck_sample_view *sample) {
  (void)sample;
  return ++*(int *)count < 1;
}

static int32_t has_labels(void *context, const pprof_deck_sample_view *sample) {
  (void)context;
  return sample->labels_len > 0;
}

static int32_t is_not(void *name, const pprof_deck_frame *frame) { return !is(frame->name, name); }

static pprof_deck_status scrub_labels(void *status, const pprof_deck_label *labels, size_t len, pprof_deck_label_edit *edit) {
  OK(pprof_deck_label_edit_remove(edit, S("user"), &error));
  for (size_t i = 0; i < len; i++) {
    if (!is(labels[i].key, "tid")) continue;
    pprof_deck_label renamed = labels[i];
    renamed.key = S("worker");
    OK(pprof_deck_label_edit_remove(edit, labels[i].key, &error));
    OK(pprof_deck_label_edit_set(edit, &renamed, &error));
  }
  return *(pprof_deck_status *)status;
}

static pprof_deck_status scrub_path(void *status, pprof_deck_text_kind kind, pprof_deck_str *text) {
  if (kind == PPROF_DECK_TEXT_MAPPING_PATH) *text = (pprof_deck_str){text->ptr + 6, text->len - 6};
  return *(pprof_deck_status *)status;
}

static void record(void) {
  pprof_deck_space *space;
  pprof_deck_builder *builder;
  pprof_deck_raw_profile *raw;
  pprof_deck_mapping app = {.size = sizeof app, .path = S("/home/app"), .build_id = S("ab"), .start = 0x10, .end = 0x20};
  pprof_deck_builder_options options = {.size = sizeof options, .period = 10};
  OK(pprof_deck_space_new(&space, &error));
  OK(pprof_deck_space_map(space, &app, &error));
  OK(pprof_deck_builder_new(&options, &builder, &error));
  pprof_deck_frame frames[] = {{.size = sizeof *frames, .name = S("wrap"), .line = 1, .flags = PPROF_DECK_FRAME_INLINED},
                               {.size = sizeof *frames, .name = S("main"), .line = 2}};
  pprof_deck_segment stack[] = {{.size = sizeof *stack, .space = space, .pcs = (uint64_t[]){0x18}, .pcs_len = 1},
                                {.size = sizeof *stack, .frames = frames, .frames_len = 2}};
  const char *users[] = {"a", "b", "b", NULL};
  for (int i = 0; i < 4; i++) {
    pprof_deck_labels *labels;
    pprof_deck_label pairs[] = {{.key = S("user"), .text = S(users[i])},
                                {.key = S("tid"), .number = 7, .flags = PPROF_DECK_LABEL_NUMBER}};
    OK(pprof_deck_labels_new(pairs, users[i] ? 2 : 0, &labels, &error));
    pprof_deck_sample sample = {.size = sizeof sample, .segments = stack, .segments_len = 2, .labels = labels,
                                .values = (int64_t[]){1, 10}, .values_len = 2, .time_nanos = 110 + 10 * (uint64_t)i};
    sample.link.trace_id[15] = sample.link.span_id[7] = (uint8_t)i;
    OK(pprof_deck_builder_add(builder, &sample, &error));
    pprof_deck_labels_free(labels);
  }
  OK(pprof_deck_builder_take(builder, &raw, &error));
  OK(pprof_deck_raw_profile_resolve(raw, NULL, &profile, &error));
  pprof_deck_raw_profile_free(raw);
  pprof_deck_builder_free(builder);
  pprof_deck_space_free(space);
}

static void sum_and_subtract(void) {
  pprof_deck_merger *merger;
  pprof_deck_profile *sum;
  OK(pprof_deck_merger_new(&merger, &error));
  for (int i = 0; i < 3; i++) OK(pprof_deck_merger_add(merger, profile, &error));
  OK(pprof_deck_merger_finish(merger, &sum, &error));
  CHECK(pprof_deck_merger_finish(merger, &next, NULL) == PPROF_DECK_INVALID_ARGUMENT && !next);
  EDIT(pprof_deck_profile_delta(profile, sum, (pprof_deck_str[]){S("samples")}, 1, &next, &error));
  pprof_deck_profile_free(sum);
  pprof_deck_merger_free(merger);
}

int main(void) {
  pprof_deck_status ok = PPROF_DECK_OK, failure = PPROF_DECK_IO;
  int visits = 0;
  record();
  EDIT(pprof_deck_profile_with_time(profile, 100, 50, &next, &error));
  show("recorded");
  OK(pprof_deck_profile_walk(profile, count_and_stop, &visits, &error));
  CHECK(visits == 1 && pprof_deck_profile_walk(profile, NULL, NULL, NULL) == PPROF_DECK_INVALID_ARGUMENT);
  CHECK(pprof_deck_profile_map_labels(profile, scrub_labels, &failure, &next, NULL) != PPROF_DECK_OK && !next);
  CHECK(pprof_deck_profile_rewrite(profile, scrub_path, &failure, &next, NULL) != PPROF_DECK_OK && !next);
  CHECK(pprof_deck_profile_with_drop_frames(profile, S("("), S(""), &next, NULL) == PPROF_DECK_INVALID_ARGUMENT);

  EDIT(pprof_deck_profile_retain_samples(profile, has_labels, NULL, &next, &error));
  EDIT(pprof_deck_profile_map_labels(profile, scrub_labels, &ok, &next, &error));
  EDIT(pprof_deck_profile_labels_to_frames(profile, (pprof_deck_str[]){S("worker")}, 1, &next, &error));
  EDIT(pprof_deck_profile_retain_frames(profile, is_not, "wrap", &next, &error));
  EDIT(pprof_deck_profile_rewrite(profile, scrub_path, &ok, &next, &error));
  EDIT(pprof_deck_profile_retain_time(profile, 120, 140, &next, &error));
  EDIT(pprof_deck_profile_scale(profile, (double[]){2, 0.5}, 2, &next, &error));
  EDIT(pprof_deck_profile_with_comments(profile, (pprof_deck_str[]){S("scrubbed")}, 1, &next, &error));
  EDIT(pprof_deck_profile_with_drop_frames(profile, S("malloc"), S(""), &next, &error));
  show("edited");
  sum_and_subtract();
  show("delta");

  pprof_deck_value_type type;
  size_t types;
  OK(pprof_deck_profile_sample_types(profile, &type, 1, &types, &error));
  CHECK(types == 2 && is(type.name, "samples") && is(type.unit, "count"));
  EDIT(pprof_deck_profile_retain_sample_types(profile, (pprof_deck_str[]){S("cpu")}, 1, &next, &error));

  pprof_deck_buffer *body;
  pprof_deck_write_options otlp = {.size = sizeof otlp, .flags = PPROF_DECK_WRITE_OTLP_1_10 | PPROF_DECK_WRITE_PLAIN};
  OK(pprof_deck_profile_write_file(profile, &otlp, S("out.otlp"), &error));
  OK(pprof_deck_profile_write_buffer(profile, &otlp, &body, &error));
  pprof_deck_str bytes = pprof_deck_buffer_bytes(body);
  EDIT(pprof_deck_profile_read_otlp_1_10((const uint8_t *)bytes.ptr, bytes.len, &next, &error));
  show("otlp");
  pprof_deck_buffer_free(body);
  pprof_deck_profile_free(profile);
  return 0;
}
