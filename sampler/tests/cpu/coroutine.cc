// A library whose work runs only on a coroutine's stack.
#include <ucontext.h>

static volatile long sum;
static void (*work)();

extern "C" __attribute__((noinline)) void coroutine_inner() {
  work();
  sum = sum + 1;
}

extern "C" void coroutine_outer() {
  coroutine_inner();
  sum = sum + 1;
}

extern "C" void run_on_coroutine(void (*what)()) {
  static char stack[256 << 10];
  ucontext_t caller, coroutine;
  work = what;
  getcontext(&coroutine);
  coroutine.uc_stack.ss_sp = stack;
  coroutine.uc_stack.ss_size = sizeof stack;
  coroutine.uc_link = &caller;
  makecontext(&coroutine, coroutine_outer, 0);
  swapcontext(&caller, &coroutine);
}
