// Conv and FC on 8-bit integers, as the passes leave them: with packed weights, channels last, and
// the epilogue of kernels/gemm/integer.h.
//
// Their inputs are a PackedLayer's. They start with a float32 result, so the passes that fill a
// PackedLayer's epilogue fill theirs too.
#pragma once

#include "doppio/compiler/fused/packed.h"
#include "doppio/compiler/fused/quantization_args.h"
#include "doppio/kernels/gemm/integer.h"

namespace doppio::ops {

struct QuantizedLayer : PackedLayer {
  // An X without these is float32. The layer quantises it as DynamicQuantizeLinear does.
  QuantizationArgs x{QuantizationArgs::kX};
  QuantizationArgs rounded{QuantizationArgs::kRounded};
  QuantizationArgs residual{QuantizationArgs::kResidual};
  QuantizationArgs y{QuantizationArgs::kY};
  Integers weights_shape;

  // All but the sizes of the product.
  struct Surroundings {
    Requantization requantization;
    std::optional<int64_t> dynamic_elements;  // Those of a float32 X.
    BroadcastResidual broadcast;
    double bytes;

    // As DynamicQuantizeLinear counts them.
    double Flops() const { return 4 * static_cast<double>(dynamic_elements.value_or(0)); }
  };

  static double Bytes(const auto& params) { return params.surroundings.bytes; }

 protected:
  void DescribeLayer(Schema& op);
  // Sets the output, for a product of this shape.
  Surroundings Surround(Specs& io, const Shape& shape) const;
};

struct QuantizedConv : QuantizedLayer {
  static constexpr std::string_view kName = "QuantizedConv";
  static constexpr std::string_view kDoc = "PackedConv on 8-bit integers.";
  ConvArgs args;

  struct Params {
    Convolution conv;
    Surroundings surroundings;
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static double Flops(const Params& params) {
    return Conv::Flops({params.conv, /*bias=*/true}) + params.surroundings.Flops();
  }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
};

struct QuantizedFC : QuantizedLayer {
  static constexpr std::string_view kName = "QuantizedFC";
  static constexpr std::string_view kDoc = "PackedFC on 8-bit integers.";
  int64_t axis = 1;

  struct Params {
    GemmParams gemm;
    Surroundings surroundings;
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static double Flops(const Params& params) {
    return params.gemm.Flops() + params.surroundings.Flops();
  }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
};

}  // namespace doppio::ops
