/* A system-wide profiler's calls: every kind of event, and a copy of this program's own stack. */
#define _GNU_SOURCE
#include "check.h"
#include <string.h>
#include <ucontext.h>

#define KERNEL (UINT64_C(1) << 63)
#define EVENT(...) add_event((pprof_deck_system_event){.size = sizeof(pprof_deck_system_event), __VA_ARGS__})
#define SAMPLE(...) \
  ((pprof_deck_thread_sample){.size = sizeof(pprof_deck_thread_sample), .values = values, .values_len = 2, __VA_ARGS__})

static pprof_deck_system *profiler;
static uint64_t now;
static const int64_t values[] = {1, 10};
extern void *__libc_stack_end;

static void add_event(pprof_deck_system_event event) { OK(pprof_deck_system_add_event(profiler, ++now, &event, &error)); }

static void add_sample(pprof_deck_thread_sample sample) {
  OK(pprof_deck_system_add_sample(profiler, ++now, &sample, &error));
}

static void refuse(pprof_deck_thread_sample sample) {
  CHECK(pprof_deck_system_add_sample(profiler, now, &sample, NULL) == PPROF_DECK_INVALID_ARGUMENT);
}

static __attribute__((noinline)) void sample_own_stack(void) {
  ucontext_t context;
  CHECK(getcontext(&context) == 0);
  pprof_deck_registers registers = {.size = sizeof registers};
#ifdef __x86_64__
  const greg_t *saved = context.uc_mcontext.gregs;
  registers.arch = PPROF_DECK_ARCH_X86_64;
  registers.pc = saved[REG_RIP], registers.sp = saved[REG_RSP], registers.fp = saved[REG_RBP];
#else
  const mcontext_t *saved = &context.uc_mcontext;
  registers.arch = PPROF_DECK_ARCH_AARCH64;
  registers.pc = saved->pc, registers.sp = saved->sp, registers.fp = saved->regs[29], registers.lr = saved->regs[30];
#endif
  const uint8_t *stack = (const uint8_t *)(uintptr_t)registers.sp;
  size_t len = (size_t)((const uint8_t *)__libc_stack_end - stack);
  add_sample(SAMPLE(.pid = 1, .tid = 1, .registers = &registers, .stack = stack, .stack_len = len));
  refuse(SAMPLE(.stack = stack, .stack_len = len));
}

static void describe_another_process(void) {
  pprof_deck_mapping image = {.size = sizeof image, .path = S("/no/app"), .start = 0x1000, .end = 0x2000};
  EVENT(.kind = PPROF_DECK_EVENT_PROCESS_START, .pid = 2, .name = S("shell"));
  EVENT(.kind = PPROF_DECK_EVENT_EXEC, .pid = 2, .name = S("app"));
  EVENT(.kind = PPROF_DECK_EVENT_IMAGE_LOAD, .pid = 2, .mapping = &image);
  EVENT(.kind = PPROF_DECK_EVENT_FORK, .parent_pid = 2, .parent_tid = 2, .pid = 3, .tid = 3);
  EVENT(.kind = PPROF_DECK_EVENT_THREAD_START, .pid = 3, .tid = 4);
  EVENT(.kind = PPROF_DECK_EVENT_THREAD_NAME, .pid = 3, .tid = 4, .name = S("worker"));

  uint64_t kernel[] = {KERNEL + 1}, user[] = {0x1010, 0x1021};
  pprof_deck_frame script = {.size = sizeof script, .name = S("handle")};
  add_sample(SAMPLE(.pid = UINT32_MAX, .tid = 4, .kernel = kernel, .kernel_len = 1, .user = user, .user_len = 1,
                    .frames = &script, .frames_len = 1, .link = {.span_id = {7}}));
  add_sample(SAMPLE(.pid = 3, .tid = 3, .ip = KERNEL + 1, .flags = PPROF_DECK_THREAD_SAMPLE_STACK_FOLLOWS));
  uint64_t sampled = now;
  EVENT(.kind = PPROF_DECK_EVENT_STACK_PART, .pid = 3, .tid = 3, .sample_time = sampled, .pcs = kernel, .pcs_len = 1);
  EVENT(.kind = PPROF_DECK_EVENT_STACK_USER_KEY, .pid = 3, .tid = 3, .sample_time = sampled, .key = 9);
  EVENT(.kind = PPROF_DECK_EVENT_KEY_DEFINITION, .key = 9, .pcs = user, .pcs_len = 2);
  EVENT(.kind = PPROF_DECK_EVENT_IMAGE_UNLOAD, .pid = 3, .start = 0x1000, .end = 0x2000);
  add_sample(SAMPLE(.pid = 3, .tid = 3, .user = user, .user_len = 1, .flags = PPROF_DECK_THREAD_SAMPLE_TRUNCATED));
  EVENT(.kind = PPROF_DECK_EVENT_LOST_SAMPLES, .values = values, .values_len = 2);
  EVENT(.kind = PPROF_DECK_EVENT_PROCESS_END, .pid = 3);
  refuse(SAMPLE(.user = user, .user_len = 1, .flags = PPROF_DECK_THREAD_SAMPLE_STACK_FOLLOWS));
  refuse(SAMPLE(.flags = 1 << 20));
}

int main(void) {
  pprof_deck_unwinder *unwinder;
  OK(pprof_deck_unwinder_new(NULL, &unwinder, &error));
  pprof_deck_str labels[] = {S("process"), S("thread")};
  pprof_deck_system_options options = {.size = sizeof options, .unwinder = unwinder, .labels = labels, .labels_len = 2};
  OK(pprof_deck_system_new(&options, &profiler, &error));
  pprof_deck_unwinder_free(unwinder);
  OK(pprof_deck_system_set_clock(profiler, 0, 1000, &error));

  pprof_deck_space *own;
  OK(pprof_deck_space_new_current_process(&own, &error));
  EVENT(.kind = PPROF_DECK_EVENT_PROCESS_NAME, .pid = 1, .name = S("agent"));
  EVENT(.kind = PPROF_DECK_EVENT_SPACE_RUNDOWN, .pid = 1, .space = own);
  pprof_deck_space_free(own);
  sample_own_stack();
  describe_another_process();

  pprof_deck_raw_profile *raw, *rest;
  pprof_deck_buffer *summary;
  OK(pprof_deck_system_advance(profiler, 2000000000, &error));
  OK(pprof_deck_system_take(profiler, 0, &raw, &summary, &error));
  puts(pprof_deck_buffer_bytes(summary).ptr);
  OK(pprof_deck_system_take(profiler, PPROF_DECK_TAKE_FINISH, &rest, NULL, &error));
  CHECK(pprof_deck_system_advance(profiler, 0, NULL) == PPROF_DECK_INVALID_ARGUMENT);

  pprof_deck_symbolizer *symbolizer;
  pprof_deck_profile *profile;
  OK(pprof_deck_symbolizer_new_native(NULL, &symbolizer, &error));
  OK(pprof_deck_raw_profile_resolve(raw, symbolizer, &profile, &error));
  OK(pprof_deck_profile_write_file(profile, NULL, S("out.pb.gz"), &error));
  pprof_deck_profile_free(profile);
  pprof_deck_symbolizer_free(symbolizer);
  pprof_deck_raw_profile_free(raw);
  pprof_deck_raw_profile_free(rest);
  pprof_deck_buffer_free(summary);
  pprof_deck_system_free(profiler);
  return 0;
}
