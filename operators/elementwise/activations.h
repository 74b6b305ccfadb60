// Element-wise layers with a parameter for each channel, and Dropout.
#pragma once

#include "doppio/operators/common/order.h"
#include "doppio/operators/toolkit/recipe.h"

namespace doppio::ops {

struct PRelu : Composed {
  static constexpr std::string_view kName = "PRelu";
  static constexpr std::string_view kDoc = "Y = X if X > 0, else slope * X.";
  Order order;

  void Describe(Schema& op);
  Recipe Infer(Specs& io) const;
  static void Gradient(Backward& g);
};

struct AffineChannel : Composed {
  static constexpr std::string_view kName = "AffineChannel";
  static constexpr std::string_view kDoc = "Y = X * scale + bias, per channel.";
  Order order;
  bool is_learnable = false;

  void Describe(Schema& op);
  Recipe Infer(Specs& io) const;
  void Gradient(Backward& g) const;
};

struct DropoutArgs : Composed {
  bool is_test = false;
  float ratio = 0.5;

  void DescribeArgs(Schema& op);
  void CheckArgs() const;
};

struct Dropout : DropoutArgs {
  static constexpr std::string_view kName = "Dropout";
  static constexpr std::string_view kDoc =
      "Zeroes each element with the chance `ratio`, and scales the others to keep the mean.";

  void Describe(Schema& op);
  Recipe Infer(Specs& io) const;
  bool Draws() const { return !is_test; }
  void Gradient(Backward& g) const;
};

}  // namespace doppio::ops
