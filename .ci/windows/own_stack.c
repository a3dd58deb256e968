// Profiles its own stack through the C API's DLL, and writes the profile to a file whose name is not ASCII.
#include "../../capi/tests/c/check.h"
#include <windows.h>

static void take_sample(pprof_deck_builder *builder, const pprof_deck_space *process) {
  void *frames[32];
  uint64_t pcs[32];
  size_t len = RtlCaptureStackBackTrace(0, 32, frames, NULL);
  for (size_t i = 0; i < len; i++) pcs[i] = (uintptr_t)frames[i];
  pprof_deck_segment stack = {
      .size = sizeof stack, .space = process, .pcs = pcs, .pcs_len = len, .kind = PPROF_DECK_STACK_RETURN_ADDRESSES};
  pprof_deck_sample sample = {
      .size = sizeof sample, .segments = &stack, .segments_len = 1, .values = (int64_t[]){1, 10}, .values_len = 2};
  OK(pprof_deck_builder_add(builder, &sample, &error));
}

int main(void) {
  pprof_deck_builder_options options = {.size = sizeof options, .period = 10};
  pprof_deck_space *process;
  pprof_deck_builder *builder;
  pprof_deck_symbolizer *symbolizer;
  pprof_deck_raw_profile *raw;
  pprof_deck_profile *profile;

  OK(pprof_deck_space_new_current_process(&process, &error));
  OK(pprof_deck_builder_new(&options, &builder, &error));
  OK(pprof_deck_symbolizer_new_native(NULL, &symbolizer, &error));
  take_sample(builder, process);
  OK(pprof_deck_builder_take(builder, &raw, &error));
  OK(pprof_deck_raw_profile_resolve(raw, symbolizer, &profile, &error));
  OK(pprof_deck_profile_write_file(profile, NULL, S("caf\xc3\xa9.pb.gz"), &error));

  pprof_deck_profile_free(profile);
  pprof_deck_raw_profile_free(raw);
  pprof_deck_symbolizer_free(symbolizer);
  pprof_deck_builder_free(builder);
  pprof_deck_space_free(process);
  return 0;
}
