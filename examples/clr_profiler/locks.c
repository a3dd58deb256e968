#include "locks.h"
#include "support.h"
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { CONTENTION_KEYWORD = 0x4000, INFORMATIONAL = 4, CONTENTION_START = 81, CONTENTION_STOP = 91 };

/* The payload of ContentionStart, from version 2 (.NET 8) on. */
typedef struct __attribute__((packed)) {
  uint8_t flags;
  uint16_t runtime;
  uintptr_t lock, object;
  uint64_t owner;
} Contention;

/* Threads are OS ids. The owner is 0 if it is unknown. */
typedef struct Wait {
  struct Wait *next;
  uint64_t thread, owner, since;
  uintptr_t lock;
} Wait;

static pthread_mutex_t waits_lock = PTHREAD_MUTEX_INITIALIZER;
static Wait *waits;

bool locks_start(uint32_t mask) {
  bool enabled;
  if (!parse_switch("CLR_PROFILER_LOCKS", &enabled)) return false;
  if (!enabled) return true;
  HRESULT result = start_events(mask, u"Microsoft-Windows-DotNETRuntime", CONTENTION_KEYWORD, INFORMATIONAL);
  if (FAILED(result)) say("CLR_PROFILER_LOCKS: the runtime refused to send contention events: %#x", (unsigned)result);
  return !FAILED(result);
}

static uint64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void set_owner(uintptr_t lock, uint64_t owner) {
  for (Wait *wait = waits; wait; wait = wait->next) {
    if (wait->lock == lock) wait->owner = owner;
  }
}

/* The link that points to the thread's wait, or the last one. */
static Wait **find(uint64_t thread) {
  Wait **link = &waits;
  while (*link && (*link)->thread != thread) link = &(*link)->next;
  return link;
}

/* It runs on the thread that waits. */
HRESULT locks_event(Interface *, uintptr_t, uint32_t id, uint32_t, uint32_t, const uint8_t *, uint32_t length,
                    const uint8_t *data) {
  if (id != CONTENTION_START && id != CONTENTION_STOP) return S_OK;
  uint64_t thread = (uint64_t)gettid();
  pthread_mutex_lock(&waits_lock);
  Wait **link = find(thread), *wait = *link;
  if (wait) {
    /* It has the lock now, or has given up, and no event says which. No owner is better than a wrong one. */
    set_owner(wait->lock, 0);
    *link = wait->next;
    free(wait);
  }
  if (id == CONTENTION_START && (wait = malloc(sizeof *wait))) {
    Contention event = {0};
    if (length >= sizeof event) memcpy(&event, data, sizeof event);
    *wait = (Wait){.next = waits, .thread = thread, .since = now(), .lock = event.lock};
    waits = wait;
    set_owner(event.lock, event.owner);
  }
  pthread_mutex_unlock(&waits_lock);
  return S_OK;
}

void describe_wait(pprof_deck_thread *thread) {
  pthread_mutex_lock(&waits_lock);
  const Wait *wait = *find(thread->id);
  if (wait) {
    thread->state = pprof_deck_cstr("blocked");
    thread->waited_nanos = now() - wait->since;
    /* A thread can get the lock, and be seen as its owner, just before it reports the end of its wait. */
    thread->waits_for = wait->owner == thread->id ? 0 : wait->owner;
    thread->flags = thread->waits_for ? PPROF_DECK_THREAD_WAITS_FOR : 0;
  }
  pthread_mutex_unlock(&waits_lock);
}
