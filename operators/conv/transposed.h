// The convolution that goes the other way: its result is the gradient of a Conv's input.
#pragma once

#include "doppio/operators/conv/conv.h"
#include "doppio/operators/toolkit/recipe.h"

namespace doppio::ops {

struct TransposedArgs : Composed {
  WindowArgs window;
  int64_t group = 1;

  void DescribeArgs(Schema& op);
  // That Conv. Its output is X, and its filters are W as they lie.
  Convolution Resolve(const InputSpec& x, const InputSpec& w) const;
};

struct ConvTranspose : TransposedArgs {
  static constexpr std::string_view kName = "ConvTranspose";
  static constexpr std::string_view kDoc =
      "Spreads each pixel over a window, which makes images larger by the stride.";
  bool no_gradient_to_input = false;

  void Describe(Schema& op);
  Recipe Infer(Specs& io) const;
  void Gradient(Backward& g) const {
    AffineGradientArgs::Emit(g, "ConvTransposeGradient", !no_gradient_to_input);
  }
};

}  // namespace doppio::ops
