// Sends XRay's events to a flight recorder. The file that includes this is compiled without instrumentation.
#include "../c/check.h"
#include <vector>
#include <xray/xray_interface.h>

static pprof_deck_recorder *recorder;
static thread_local pprof_deck_thread_recorder *this_thread;
// By XRay's function id.
static std::vector<uint64_t> addresses;

static void record(int32_t id, XRayEntryType type) {
  static_assert(ENTRY == PPROF_DECK_CALL_ENTER && EXIT == PPROF_DECK_CALL_LEAVE && TAIL == PPROF_DECK_CALL_TAIL);
  pprof_deck_thread_recorder_record(this_thread, type, addresses[id], 0);
}

// Afterwards, each thread sets `this_thread`.
static void start_recorder(size_t buffer_bytes) {
  pprof_deck_space *space;
  OK(pprof_deck_space_new_current_process(&space, &error));
  pprof_deck_recorder_options options = {};
  options.size = sizeof options;
  options.buffer_bytes = buffer_bytes;
  options.space = space;
  OK(pprof_deck_recorder_new(&options, &recorder, &error));
  pprof_deck_space_free(space);
  for (size_t id = 0; id <= __xray_max_function_id(); id++) addresses.push_back(__xray_function_address(id));
  CHECK(__xray_set_handler(record));
}
