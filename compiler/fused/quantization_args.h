// How a fused operator is told the Quantization of one of its uint8 tensors.
#pragma once

#include "doppio/runtime/op/arguments.h"

namespace doppio::ops {

// Two arguments: a scale and a zero point. Without them the tensor is not quantised.
class QuantizationArgs {
 public:
  enum Role : uint8_t { kX, kY, kResidual, kRounded };

  explicit QuantizationArgs(Role role) : role_(role) {}

  void Describe(Schema& op) {
    op.Arg(kScales[role_], scale_, "The step from one integer to the next.");
    op.Arg(kZeroPoints[role_], zero_point_, "The integer that stands for 0.").Between(0, 255);
  }

  std::optional<Quantization> get() const {
    if (!scale_) return std::nullopt;
    return Quantization{*scale_, static_cast<int32_t>(zero_point_)};
  }
  Quantization value() const { return get().value_or(Quantization()); }

  static void Set(OperatorDef& def, Role role, Quantization quantization) {
    internal::ResetArgument(def, kScales[role]).set_f(quantization.scale);
    internal::ResetArgument(def, kZeroPoints[role]).set_i(quantization.zero_point);
  }

 private:
  static constexpr std::array kScales = {"x_scale", "y_scale", "residual_scale", "rounded_scale"};
  static constexpr std::array kZeroPoints = {"x_zero_point", "y_zero_point", "residual_zero_point",
                                             "rounded_zero_point"};

  Role role_;
  std::optional<float> scale_;
  int64_t zero_point_ = 0;
};

}  // namespace doppio::ops
