// Compressed weights outside a net, for the passes that pack them.
#pragma once

#include "doppio/operators/bitmask/layout.h"

namespace doppio::ops {

// The parts of a matrix of floating-point weights. They agree with each other.
struct BitmaskParts {
  // Compresses a dense matrix, and rounds its values to `dtype`.
  static BitmaskParts Of(const float* dense, Shape::Matrix matrix, DType dtype = DType::kFloat32);

  // Of values, bitmask, row_offsets and shape. Throws unless BitmaskFC would take them.
  static BitmaskParts Borrowing(const std::array<const Tensor*, 4>& parts);

  BitmaskView View() const;
  // Whether compressing the dense matrix gives these parts: no value is 0, and no padding bit is
  // set.
  bool IsCanonical() const;
  Tensor ToDense() const;  // In float32.

  BitmaskLayout layout;
  std::array<Tensor, 3> tensors;  // values, bitmask and row_offsets
};

}  // namespace doppio::ops
