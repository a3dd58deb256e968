/* Copies its own registers and stack, unwinds the copy, and compares the result with backtrace(). */
#define _GNU_SOURCE
#include "check.h"
#include <execinfo.h>
#include <string.h>
#include <ucontext.h>

extern void *__libc_stack_end;

static pprof_deck_registers registers;
static uint8_t stack[1 << 16];
static size_t stack_len, expected_len;
static void *expected[64];
static volatile int sink;

__attribute__((noinline)) static void take_sample(int depth) {
  ucontext_t context;
  if (depth > 0) {
    take_sample(depth - 1);
    sink++;
    return;
  }
  getcontext(&context);
  registers.size = sizeof registers;
  registers.arch = PPROF_DECK_ARCH_X86_64;
  registers.pc = (uint64_t)context.uc_mcontext.gregs[REG_RIP];
  registers.sp = (uint64_t)context.uc_mcontext.gregs[REG_RSP];
  registers.fp = (uint64_t)context.uc_mcontext.gregs[REG_RBP];
  stack_len = (uintptr_t)__libc_stack_end - registers.sp;
  memcpy(stack, (void *)registers.sp, stack_len);
  expected_len = (size_t)backtrace(expected, 64);
}

int main(void) {
  pprof_deck_unwinder *unwinder;
  pprof_deck_space *space;
  pprof_deck_stack_end end;
  uint64_t addresses[64], general[16] = {0};
  size_t len = 64;
  take_sample(5);
  OK(pprof_deck_space_new_current_process(&space, &error));
  OK(pprof_deck_unwinder_new(NULL, &unwinder, &error));

  /* The zeros for rsp and rbp must not win over the named fields. */
  registers.general = general;
  registers.general_len = 16;
  OK(pprof_deck_unwinder_unwind(unwinder, space, &registers, stack, stack_len, addresses, &len, &end, &error));
  CHECK(end == PPROF_DECK_STACK_END_WHOLE && len == expected_len && len > 6 && addresses[0] == registers.pc);
  CHECK(memcmp(addresses + 1, expected + 1, (len - 1) * sizeof *addresses) == 0);

  len = 2, addresses[2] = 0;
  OK(pprof_deck_unwinder_unwind(unwinder, space, &registers, stack, stack_len, addresses, &len, &end, &error));
  CHECK(end == PPROF_DECK_STACK_END_TOO_DEEP && len == 2 && addresses[2] == 0);
  OK(pprof_deck_unwinder_unwind(unwinder, space, &registers, NULL, 0, addresses, &len, &end, &error));
  CHECK(end == PPROF_DECK_STACK_END_SHORT_STACK_COPY && len == 1);

  CHECK(pprof_deck_unwinder_unwind(unwinder, space, &registers, stack, stack_len, NULL, &len, &end, NULL) ==
        PPROF_DECK_INVALID_ARGUMENT);
  registers.arch = 0, len = 64;
  CHECK(pprof_deck_unwinder_unwind(unwinder, space, &registers, stack, stack_len, addresses, &len, &end, &error) ==
        PPROF_DECK_INVALID_ARGUMENT);
  CHECK(len == 0 && strstr(pprof_deck_error_message(error), "registers.arch"));

  pprof_deck_error_free(error);
  pprof_deck_unwinder_free(unwinder);
  pprof_deck_space_free(space);
  return puts("same") < 0;
}
