/* A program that knows nothing of any profiler. It leaks 64 MiB, and spins in an inlined function. */
#include <stdlib.h>
#include <time.h>

static void *volatile block;

__attribute__((noinline)) static void leak(void) { block = malloc(1 << 20); }

__attribute__((always_inline)) static inline void spin(void) {
  for (volatile int turn = 0; turn < 10000000; turn++) {
  }
}

int main(void) {
  for (int count = 0; count < 64; count++) leak();
  while (clock() < CLOCKS_PER_SEC / 4) spin();
  return 0;
}
