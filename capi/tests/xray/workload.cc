// The program that XRay traces: containers, recursion, tail calls and exceptions. It makes the same calls every time.
#include "workload.h"
#include <algorithm>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#define CALLED extern "C" __attribute__((noinline))

static thread_local volatile unsigned sink;

CALLED unsigned is_odd(unsigned n);

CALLED unsigned is_even(unsigned n) {
  if (n == 0) return 1;
  [[clang::musttail]] return is_odd(n - 1);
}

CALLED unsigned is_odd(unsigned n) {
  if (n == 0) return 0;
  [[clang::musttail]] return is_even(n - 1);
}

CALLED unsigned fib(unsigned n) {
  if (n < 2) return n;
  unsigned sum = fib(n - 1) + fib(n - 2);
  sink = sum;
  return sum;
}

CALLED void refuse(unsigned n) {
  if (n % 4 == 0) throw std::runtime_error("refused");
  sink = n;
}

CALLED void attempt(unsigned n) {
  try {
    refuse(n);
  } catch (const std::runtime_error &) {
    sink = 0;
  }
}

CALLED unsigned next_random(unsigned &state) { return (state = state * 1664525 + 1013904223) >> 16; }

CALLED bool shorter(const std::string &a, const std::string &b) {
  return a.size() != b.size() ? a.size() < b.size() : a < b;
}

CALLED void count_words(unsigned seed) {
  std::map<std::string, unsigned> counts;
  std::vector<std::string> words;
  for (int i = 0; i < 100; i++) {
    words.push_back(std::to_string(next_random(seed) % 300));
    counts[words.back()]++;
  }
  std::sort(words.begin(), words.end(), shorter);
  sink = counts[words[50]];
}

CALLED void work(unsigned rounds) {
  for (unsigned round = 0; round < rounds; round++) {
    count_words(round);
    sink = is_even(9);
    sink = fib(10);
    attempt(round);
  }
}
