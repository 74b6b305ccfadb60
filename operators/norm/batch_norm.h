// Batch normalisation.
#pragma once

#include "doppio/operators/common/order.h"
#include "doppio/operators/norm/normalization.h"

namespace doppio::ops {

struct BatchNormArgs : Composed {
  bool is_test = false;
  float epsilon = 1e-5F;
  Order order;

  void DescribeArgs(Schema& op);
  // Checks that these inputs have an element for each channel.
  Normalization Resolve(const Specs& io, std::initializer_list<int> per_channel) const;
};

struct SpatialBN : BatchNormArgs {
  static constexpr std::string_view kName = "SpatialBN";
  static constexpr std::string_view kDoc =
      "Y = (X - mean) / sqrt(var + epsilon) * scale + bias, per channel. Training takes the "
      "batch's mean and variance, and moves the running ones toward them.";
  float momentum = 0.9F;

  void Describe(Schema& op);
  Recipe Infer(Specs& io) const;
  void Gradient(Backward& g) const;
};

}  // namespace doppio::ops
