#pragma once

#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {

// Cuts `count`, which is not 0, into the fewest parts of at most `most`, as even as they can be.
struct EvenParts {
  EvenParts(int64_t count, int64_t most)
      : parts(internal::CeilDiv(count, most)), size(count / parts), larger(count % parts) {}

  int64_t Start(int64_t part) const { return part * size + std::min(part, larger); }
  int64_t Size(int64_t part) const { return size + (part < larger ? 1 : 0); }

  int64_t parts;
  int64_t size;
  int64_t larger;  // How many parts have one more.
};

}  // namespace doppio::ops
