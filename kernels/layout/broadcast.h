// How the shapes of two operands combine.
#pragma once

#include <optional>

#include "doppio/runtime/tensor/tensor.h"

namespace doppio::ops {

// `a` and `b` broadcast to `c` by NumPy's rule. They have the operands' elements, though not
// always their shapes.
struct Broadcast {
  DType dtype;
  Shape a;
  Shape b;
  Shape c;
};

// NumPy's result shape, if there is one.
std::optional<Shape> BroadcastShape(const Shape& a, const Shape& b);

}  // namespace doppio::ops
