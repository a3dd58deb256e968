// A library that throws and catches, under frames whose size is FRAME_BYTES.
#include <stdexcept>

__attribute__((noinline)) static void descend(int depth) {
  volatile char room[FRAME_BYTES];
  for (int i = 0; i < 20000; i++) room[0] = 1;
  if (depth == 0) throw std::runtime_error("deep enough");
  descend(depth - 1);
  room[1] = room[0];
}

extern "C" int throw_and_catch() {
  try {
    descend(5);
  } catch (const std::exception &) {
    return 1;
  }
  return 0;
}
