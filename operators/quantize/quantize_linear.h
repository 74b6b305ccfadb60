// Between float32 and plain integers, whose scales and zero points are tensors of their own.
#pragma once

#include "doppio/operators/checks.h"

namespace doppio::ops {

inline constexpr TypeList<uint8_t, int8_t, uint16_t, int16_t> kQuantizeTargets;
inline constexpr TypeList<uint8_t, int8_t, uint16_t, int16_t, int32_t> kDequantizeSources;

// Which scale and zero point each element has.
struct ScaleLayout {
  // Consecutive elements that share one scale, or whose scales are consecutive too.
  struct Run {
    int64_t length;
    int64_t first_scale;
    bool one_scale;
  };

  DType integers;
  // The scales change along its middle axis, which has length 1 if there is only one.
  RowLayout tensor;
  // If not 0, they change only from block to block, and along the other two axes as well.
  int64_t block_size = 0;

  int64_t elements() const { return tensor.rows() * tensor.length; }
  Run RunFrom(int64_t element) const;
};

// The base of QuantizeLinear and DequantizeLinear.
struct LinearQuantization {
  int64_t axis = 1;
  int64_t block_size = 0;

  // Those after the first input.
  void DescribeScales(Schema& op, auto zero_point_types) {
    op.Input("scale", kFloat32, "One, or one for each position along `axis`, or for each block.");
    op.OptionalInput("zero_point", zero_point_types, "Shaped like the scale; 0 if absent.");
    op.Arg("axis", axis, "The axis of X along which the scale changes.");
    op.Arg("block_size", block_size,
           "If not 0, the scale is shaped like X, with one for each block along `axis`.")
        .AtLeast(0);
  }
  ScaleLayout Resolve(const Specs& io, DType integers) const;
  static double Flops(const ScaleLayout& layout) {
    return 2 * static_cast<double>(layout.elements());
  }
};

struct QuantizeLinear : LinearQuantization {
  static constexpr std::string_view kName = "QuantizeLinear";
  static constexpr std::string_view kDoc =
      "Y = saturate(round(X / scale) + zero_point), with ties to even. A NaN gives the zero point.";
  std::optional<int64_t> dtype;

  void Describe(Schema& op);
  ScaleLayout Infer(Specs& io) const;
  static Kernel Cpu(const ScaleLayout& layout, const CpuDevice&);
};

struct DequantizeLinear : LinearQuantization {
  static constexpr std::string_view kName = "DequantizeLinear";
  static constexpr std::string_view kDoc = "Y = (X - zero_point) * scale.";

  void Describe(Schema& op);
  ScaleLayout Infer(Specs& io) const;
  static Kernel Cpu(const ScaleLayout& layout, const CpuDevice&);
};

struct DynamicQuantizeLinear {
  static constexpr std::string_view kName = "DynamicQuantizeLinear";
  static constexpr std::string_view kDoc =
      "Quantises X to uint8, for the smallest range that holds 0 and all of X but its NaNs.";

  static void Describe(Schema& op);
  // Returns the number of elements.
  static int64_t Infer(Specs& io);
  static double Flops(int64_t elements) { return 4 * static_cast<double>(elements); }
  static Kernel Cpu(int64_t elements, const CpuDevice& cpu);
};

}  // namespace doppio::ops
