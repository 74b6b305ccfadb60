// Fully connected layers.
#pragma once

#include "doppio/operators/affine_gradients.h"
#include "doppio/operators/linear/product.h"

namespace doppio::ops {

struct FCArgs {
  bool transposed = false;  // Whether W is [K, N].
  int64_t axis = 1;
  int64_t axis_w = 1;

  void Describe(Schema& op);
  MatrixProduct Resolve(const InputSpec& x, const InputSpec& w) const;
};

struct FCForward : Composed {
  FCArgs args;

  void Describe(Schema& op);
  Recipe Infer(Specs& io) const;
  void Gradient(Backward& g) const;
};

struct FCBackward : Composed {
  FCArgs args;
  AffineGradientArgs outputs;

  void Describe(Schema& op);
  Recipe Infer(Specs& io) const;
};

struct FC : FCForward {
  static constexpr std::string_view kName = "FC";
  static constexpr std::string_view kDoc =
      "Y = X * transpose(W) + b, viewing X as [M, K] and W as [N, K].";
};

struct FCTransposed : FCForward {
  static constexpr std::string_view kName = "FCTransposed";
  static constexpr std::string_view kDoc = "Y = X * W + b, viewing X as [M, K] and W as [K, N].";
  FCTransposed() { args.transposed = true; }
};

struct FCGradient : FCBackward {
  static constexpr std::string_view kName = "FCGradient";
  static constexpr std::string_view kDoc = "The gradients of FC.";
};

struct FCTransposedGradient : FCBackward {
  static constexpr std::string_view kName = "FCTransposedGradient";
  static constexpr std::string_view kDoc = "The gradients of FCTransposed.";
  FCTransposedGradient() { args.transposed = true; }
};

}  // namespace doppio::ops
