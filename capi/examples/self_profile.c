/*
 * A sampling profiler of its own workload, for Linux. It is valid C99 and C++11; docs/c-api.md says how to build it.
 *
 * A CPU timer raises SIGPROF. The handler unwinds the stack and pushes it into a queue, which the main thread drains
 * into a builder. At the end, the addresses get their names and the profile goes to self_profile.pb.gz.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <pprof_deck.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>
#include <unwind.h>

enum { PERIOD_NANOS = 10000000, SAMPLES = 100, MAX_DEPTH = 256 };

/* Zeroes a struct and sets its size, so that every other field has its default. */
#define INIT(object) (memset(&(object), 0, sizeof(object)), (object).size = sizeof(object))

static pprof_deck_error *error;
static pprof_deck_queue *queue;
/* The labels of what this thread is doing. In a library loaded with dlopen, make it `initial-exec`. */
static __thread volatile pprof_deck_labels_id thread_labels;

static void check(pprof_deck_status status) {
  if (status == PPROF_DECK_OK) return;
  fprintf(stderr, "self_profile: %s\n", pprof_deck_error_message(error));
  exit(1);
}

static void check_os(int result, const char *call) {
  if (result == 0) return;
  fprintf(stderr, "self_profile: %s: %s\n", call, strerror(result == -1 ? errno : result));
  exit(1);
}

struct stack {
  uint64_t pcs[MAX_DEPTH];
  size_t len;
  int truncated;
};

static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *argument) {
  struct stack *stack = (struct stack *)argument;
  int interrupted = 0;
  uint64_t pc = _Unwind_GetIPInfo(frame, &interrupted);
  /* The frames before the interrupted one are the handler's. The outermost frame returns to 0. */
  if ((stack->len == 0 && !interrupted) || pc == 0) return _URC_NO_REASON;
  if (stack->len == MAX_DEPTH) {
    stack->truncated = 1;
    return _URC_NORMAL_STOP;
  }
  stack->pcs[stack->len++] = pc;
  return _URC_NO_REASON;
}

/* POSIX does not promise that this unwinder is safe in a handler; docs/embedding.md says when it is. */
static void unwind(struct stack *stack) {
  stack->len = 0;
  stack->truncated = 0;
  _Unwind_Backtrace(visit, stack);
}

/* This may have interrupted malloc, or the holder of any lock, so it must not allocate, lock or print. */
static void on_sigprof(int signal_number) {
  int saved_errno = errno;
  int64_t values[] = {1, PERIOD_NANOS}, tid = syscall(SYS_gettid);
  struct stack stack;
  pprof_deck_queued_sample sample;
  (void)signal_number;

  unwind(&stack);
  INIT(sample);
  sample.pcs = stack.pcs;
  sample.pcs_len = stack.len;
  sample.values = values;
  sample.values_len = 2;
  sample.numbers = &tid;
  sample.numbers_len = 1;
  sample.labels = thread_labels;
  sample.flags = stack.truncated ? PPROF_DECK_SAMPLE_TRUNCATED : 0;
  pprof_deck_queue_push(queue, &sample); /* If it is full, it counts the loss. */
  errno = saved_errno;
}

static void set_timer(long nanos) {
  struct itimerval timer = {{0, nanos / 1000}, {0, nanos / 1000}};
  check_os(setitimer(ITIMER_PROF, &timer, NULL), "setitimer");
}

static void start_sampling(void) {
  struct sigaction action;
  struct stack stack;
  unwind(&stack); /* The unwinder sets itself up on first use, which must not be in the handler. */
  memset(&action, 0, sizeof action);
  action.sa_handler = on_sigprof;
  action.sa_flags = SA_RESTART;
  check_os(sigaction(SIGPROF, &action, NULL), "sigaction");
  set_timer(PERIOD_NANOS);
}

/* Something to profile. In the machine code, it is one function. */
static int done;

static inline __attribute__((always_inline)) int is_prime(uint64_t number) {
  uint64_t divisor = 2;
  while (divisor * divisor <= number && number % divisor != 0) divisor++;
  return divisor * divisor > number;
}

static void *count_primes(void *labels) {
  volatile uint64_t count = 0;
  thread_labels = *(pprof_deck_labels_id *)labels;
  for (uint64_t number = 2; !__atomic_load_n(&done, __ATOMIC_RELAXED); number++) count = count + is_prime(number);
  return NULL;
}

static pprof_deck_labels_id register_job(const char *name) {
  pprof_deck_label label = {pprof_deck_cstr("job"), pprof_deck_cstr(name), 0, 0};
  pprof_deck_labels *labels;
  pprof_deck_labels_id id;
  check(pprof_deck_labels_new(&label, 1, &labels, &error));
  check(pprof_deck_queue_register_labels(queue, labels, &id, &error));
  pprof_deck_labels_free(labels);
  return id;
}

/* A profiler that goes on does this at the end of each interval. All but the take can be on another thread. */
static void write_profile(pprof_deck_builder *builder, pprof_deck_symbolizer *symbolizer, const char *path) {
  pprof_deck_raw_profile *raw;
  pprof_deck_profile *profile;
  pprof_deck_buffer *report;
  check(pprof_deck_builder_take(builder, &raw, &error));
  check(pprof_deck_raw_profile_resolve(raw, symbolizer, &profile, &error));
  check(pprof_deck_profile_write_file(profile, NULL, pprof_deck_cstr(path), &error));
  check(pprof_deck_profile_report(profile, 0, &report, &error));
  printf("%s\nWrote %s. To see it: go tool pprof -top %s\n", pprof_deck_buffer_bytes(report).ptr, path, path);
  pprof_deck_buffer_free(report);
  pprof_deck_profile_free(profile);
  pprof_deck_raw_profile_free(raw);
}

int main(void) {
  pprof_deck_space *process;
  pprof_deck_builder *builder;
  pprof_deck_symbolizer *symbolizer;
  pprof_deck_builder_options builder_options;
  pprof_deck_queue_options queue_options;
  pprof_deck_value_type tid = {pprof_deck_cstr("tid"), pprof_deck_cstr("")};
  pprof_deck_labels_id labels;
  pthread_t worker;
  size_t samples = 0, kept;

  INIT(builder_options);
  builder_options.period = PERIOD_NANOS;
  INIT(queue_options);
  queue_options.numbers = &tid;
  queue_options.numbers_len = 1;
  check(pprof_deck_space_new_current_process(&process, &error));
  check(pprof_deck_builder_new(&builder_options, &builder, &error));
  check(pprof_deck_queue_new(process, &queue_options, &queue, &error));
  check(pprof_deck_symbolizer_new_native(NULL, &symbolizer, &error));

  labels = register_job("primes");
  start_sampling();
  check_os(pthread_create(&worker, NULL, count_primes, &labels), "pthread_create");
  /* The rounds are limited, in case a debugger or a sandbox keeps the signals from us. */
  for (int round = 0; round < 600 && samples < SAMPLES; round++) {
    usleep(100000);
    check(pprof_deck_queue_drain(queue, builder, &kept, &error));
    samples += kept;
  }
  __atomic_store_n(&done, 1, __ATOMIC_RELAXED);
  check_os(pthread_join(worker, NULL), "pthread_join");

  /* With no other thread left and the signal ignored, no handler can be using the queue. */
  set_timer(0);
  signal(SIGPROF, SIG_IGN);
  check(pprof_deck_queue_drain(queue, builder, NULL, &error));
  write_profile(builder, symbolizer, "self_profile.pb.gz");

  pprof_deck_symbolizer_free(symbolizer);
  pprof_deck_queue_free(queue);
  pprof_deck_builder_free(builder);
  pprof_deck_space_free(process);
  return 0;
}
