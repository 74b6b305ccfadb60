// Einsum: sums of products, in Einstein's notation.
#pragma once

#include "doppio/operators/recipe.h"

namespace doppio::ops {

struct Einsum : Composed {
  static constexpr std::string_view kName = "Einsum";
  static constexpr std::string_view kDoc =
      "Multiplies tensors and sums over axes, as numpy.einsum does. It goes from left to right. "
      "Only float32 uses matrix products; other types hold all the terms of a sum in memory.";
  std::string equation;

  void Describe(Schema& op) {
    op.Inputs("X", kNumbers, "Of one type. An axis of size 1 broadcasts.");
    op.Output("Y", "With the axes after the arrow.");
    op.Arg("equation", equation, "Such as `...ij,...jk->...ik`.");
  }
  Recipe Infer(Specs& io) const;
};

}  // namespace doppio::ops
