// Reads the equation of an Einsum.
#pragma once

#include "doppio/runtime/op/specs.h"

namespace doppio::ops {

// Each axis has a *label*, which is one character. It is a letter of the equation, or for an axis
// under an ellipsis its distance from the last such axis, which is below any letter.
struct EinsumEquation {
  static EinsumEquation Parse(std::string_view text, const Specs& io);

  Shape ShapeOf(std::string_view labels) const;

  std::vector<std::string> inputs;
  std::string output;
  std::array<int64_t, 128> sizes;  // By label, after broadcasting.
};

}  // namespace doppio::ops
