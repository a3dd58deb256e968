// Runs the XRay workload with the handler that the argument names. It prints the thread's CPU nanoseconds for the
// fastest of several runs, and a count: the bytes recorded in a run, or for `count` the events.
#include "recorder.h"
#include "workload.h"
#include <algorithm>
#include <string>
#include <time.h>
#include <xray/xray_log_interface.h>

enum { RUNS = 15, ROUNDS = 300, BUFFER_BYTES = 16 << 20 };

static uint64_t events;

static uint64_t now(clockid_t clock) {
  timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec;
}

int main(int, char **argv) {
  std::string mode = argv[1];
  if (mode == "count") {
    __xray_set_handler([](int32_t, XRayEntryType) { events++; });
  } else if (mode == "clock") {
    __xray_set_handler([](int32_t, XRayEntryType) { now(CLOCK_MONOTONIC); });
  } else if (mode == "ours") {
    start_recorder(BUFFER_BYTES);
    OK(pprof_deck_thread_recorder_new(recorder, 1, S(""), &this_thread, &error));
  } else {
    // With a threshold, it would take short calls out again.
    CHECK(__xray_log_select_mode("xray-fdr") == XRAY_REGISTRATION_OK);
    CHECK(__xray_log_init_mode("xray-fdr", "func_duration_threshold_us=0:buffer_size=65536:buffer_max=256:"
                                           "no_file_flush=true") == XRAY_LOG_INITIALIZED);
  }
  CHECK(__xray_patch() == SUCCESS);
  uint64_t best = UINT64_MAX;
  for (int run = 0; run < RUNS; run++) {
    uint64_t start = now(CLOCK_THREAD_CPUTIME_ID);
    work(ROUNDS);
    best = std::min(best, now(CLOCK_THREAD_CPUTIME_ID) - start);
  }
  __xray_unpatch();
  uint64_t count = events + pprof_deck_recorder_recorded_bytes(recorder);
  printf("%llu %llu\n", (unsigned long long)best, (unsigned long long)count / RUNS);
}
