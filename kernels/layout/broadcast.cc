#include "doppio/kernels/layout/broadcast.h"

namespace doppio::ops {

std::optional<Shape> BroadcastShape(const Shape& a, const Shape& b) {
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  Shape result = a.rank() < b.rank() ? b : a;
  for (int i = 0; i < shorter.rank(); ++i) {
    const int axis = result.rank() - shorter.rank() + i;
    if (result[axis] == 1) result = result.With(axis, shorter[i]);
    if (shorter[i] != 1 && shorter[i] != result[axis]) return std::nullopt;
  }
  return result;
}

}  // namespace doppio::ops
