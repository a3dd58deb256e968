// Runs the workload on two threads. With the argument `record`, it writes calls.pb.gz; without, XRAY_OPTIONS decide.
#include "recorder.h"
#include "workload.h"
#include <thread>

static void run(uint64_t id, unsigned rounds) {
  if (recorder) OK(pprof_deck_thread_recorder_new(recorder, id, S(""), &this_thread, NULL));
  work(rounds);
  pprof_deck_thread_recorder_free(this_thread);
}

int main(int argc, char **) {
  if (argc > 1) {
    start_recorder(0);
    CHECK(__xray_patch() == SUCCESS);
  }
  std::thread first(run, 1, 12);
  // llvm-xray refuses a log whose times go backwards, as those of two threads' buffers do.
  if (!recorder) first.join();
  std::thread(run, 2, 8).join();
  if (recorder) first.join();
  if (!recorder) return 0;

  pprof_deck_trace *trace;
  pprof_deck_raw_profile *raw;
  pprof_deck_symbolizer *symbolizer;
  pprof_deck_profile *profile;
  OK(pprof_deck_recorder_snapshot(recorder, &trace, &error));
  OK(pprof_deck_trace_profile(trace, NULL, &raw, &error));
  OK(pprof_deck_symbolizer_new_native(NULL, &symbolizer, &error));
  OK(pprof_deck_raw_profile_resolve(raw, symbolizer, &profile, &error));
  OK(pprof_deck_profile_write_file(profile, NULL, S("calls.pb.gz"), &error));
  OK(pprof_deck_trace_write_timeline_file(trace, NULL, symbolizer, S("calls.json"), &error));
}
