/* Records with times of its own, misuses what it can, and prints a timeline. It writes window.pb.gz. */
#include "check.h"

static pprof_deck_status print(void *context, const uint8_t *bytes, size_t len) {
  return context && fwrite(bytes, 1, len, (FILE *)context) == len ? PPROF_DECK_OK : PPROF_DECK_IO;
}

static uint64_t count(const pprof_deck_profile *profile, pprof_deck_counter counter) {
  uint64_t value;
  OK(pprof_deck_profile_count(profile, counter, &value, &error));
  return value;
}

int main(void) {
  pprof_deck_recorder_options sizes = {.size = sizeof sizes, .buffer_bytes = SIZE_MAX, .max_threads = 1};
  pprof_deck_recorder *recorder;
  CHECK(pprof_deck_recorder_new(&sizes, &recorder, NULL) == PPROF_DECK_LIMIT_EXCEEDED && !recorder);
  sizes.buffer_bytes = 1024;
  sizes.max_open_calls = 64;
  OK(pprof_deck_recorder_new(&sizes, &recorder, &error));
  CHECK(pprof_deck_recorder_memory_bytes(recorder) < 8192 && pprof_deck_recorder_now(recorder) > 0);
  OK(pprof_deck_recorder_name_function(recorder, 1, S("outer"), &error));
  OK(pprof_deck_recorder_name_function(recorder, 2, S("inner"), &error));

  pprof_deck_thread_recorder *thread, *too_many;
  OK(pprof_deck_thread_recorder_new(recorder, 7, S(""), &thread, &error));
  OK(pprof_deck_thread_recorder_new(recorder, 8, S(""), &too_many, &error));
  OK(pprof_deck_recorder_name_thread(recorder, 7, S("worker"), &error));
  OK(pprof_deck_thread_recorder_record(too_many, PPROF_DECK_CALL_ENTER, 1, 0));
  CHECK(pprof_deck_thread_recorder_record(thread, 4, 1, 0) == PPROF_DECK_INVALID_ARGUMENT);
  CHECK(pprof_deck_thread_recorder_record(NULL, PPROF_DECK_CALL_ENTER, 1, 0) == PPROF_DECK_INVALID_ARGUMENT);
  OK(pprof_deck_thread_recorder_record_at(thread, PPROF_DECK_CALL_ENTER, 1, 0, 100));
  OK(pprof_deck_thread_recorder_record_at(thread, PPROF_DECK_CALL_ENTER, 2, 0x7f0, 200));
  OK(pprof_deck_thread_recorder_record_at(thread, PPROF_DECK_CALL_ENTER, 2, 0x7e0, 300));
  OK(pprof_deck_thread_recorder_record_at(thread, PPROF_DECK_CALL_UNWIND, 2, 0x7f0, 305));
  OK(pprof_deck_thread_recorder_record_at(thread, PPROF_DECK_CALL_LEAVE, 2, 0, 400));
  OK(pprof_deck_thread_recorder_record_at(thread, PPROF_DECK_CALL_TAIL, 2, 0, 399));
  CHECK(pprof_deck_thread_recorder_depth(thread) == 1);

  pprof_deck_trace *trace;
  OK(pprof_deck_recorder_snapshot_at(recorder, 1000, &trace, &error));
  CHECK(pprof_deck_recorder_recorded_bytes(recorder) == 0);
  pprof_deck_recorder_free(recorder);
  pprof_deck_thread_recorder_free(too_many);
  pprof_deck_thread_recorder_free(thread);

  pprof_deck_trace_options window = {
      .size = sizeof window, .end_nanos = 500, .last_nanos = 250, .timeline_min_duration_nanos = 6};
  uint64_t start, end, complete;
  OK(pprof_deck_trace_span(trace, NULL, &start, &end, &error));
  OK(pprof_deck_trace_complete_since(trace, NULL, &complete, &error));
  CHECK(start == 100 && complete == 100 && end == 1000);
  OK(pprof_deck_trace_span(trace, &window, &start, &end, &error));
  OK(pprof_deck_trace_complete_since(trace, &window, &complete, &error));
  CHECK(start == 250 && complete == 250 && end == 500);
  CHECK(pprof_deck_trace_span(trace, NULL, &start, NULL, NULL) == PPROF_DECK_INVALID_ARGUMENT);
  CHECK(pprof_deck_trace_write_timeline(trace, NULL, NULL, print, NULL, NULL) == PPROF_DECK_IO);
  OK(pprof_deck_trace_write_timeline(trace, &window, NULL, print, stdout, &error));

  pprof_deck_raw_profile *raw;
  pprof_deck_profile *profile;
  OK(pprof_deck_trace_profile(trace, &window, &raw, &error));
  OK(pprof_deck_raw_profile_resolve(raw, NULL, &profile, &error));
  CHECK(count(profile, PPROF_DECK_COUNTER_MISSING_LEAVE) == 1 && count(profile, PPROF_DECK_COUNTER_STRAY_LEAVE) == 2);
  CHECK(count(profile, PPROF_DECK_COUNTER_BACKWARD_TIME) == 1 && count(profile, PPROF_DECK_COUNTER_TOO_DEEP_CALL) == 0);
  CHECK(count(profile, PPROF_DECK_COUNTER_UNRECORDED_CALL) == 1);
  CHECK(count(profile, PPROF_DECK_COUNTER_OVERWRITTEN_CALL) == 0);
  OK(pprof_deck_profile_write_file(profile, NULL, S("window.pb.gz"), &error));
  pprof_deck_profile_free(profile);
  pprof_deck_raw_profile_free(raw);
  pprof_deck_trace_free(trace);
  return 0;
}
