// Where quantised tensors come from, and how they become float32 again.
#pragma once

#include "doppio/operators/checks.h"
#include "doppio/operators/quantized.h"

namespace doppio::ops {

struct Int8Quantize {
  static constexpr std::string_view kName = "Int8Quantize";
  static constexpr std::string_view kDoc =
      "Y = round(X / Y_scale) + Y_zero_point, limited to 0 to 255. Ties go to even.";
  ResultQuantization result;

  void Describe(Schema& op);
  TensorSpec Infer(Specs& io) const;
  static double Flops(const TensorSpec& y) { return PerElement(2, y.shape); }
  static Kernel Cpu(const TensorSpec& y, const CpuDevice& cpu);
};

struct Int8Dequantize {
  static constexpr std::string_view kName = "Int8Dequantize";
  static constexpr std::string_view kDoc = "Y = scale * (X - zero point), with those of X.";

  static void Describe(Schema& op);
  static TensorSpec Infer(Specs& io);
  static double Flops(const TensorSpec& x) { return PerElement(2, x.shape); }
  static Kernel Cpu(const TensorSpec& x, const CpuDevice& cpu);
};

struct Int8Fill {
  explicit Int8Fill(DType dtype) : dtype(dtype) {}

  DType dtype;
  Integers shape;
  Literal values;
  float scale = 1;
  int64_t zero_point = 0;

  void Describe(Schema& op);
  // Returns the values as the net has them.
  Literal Infer(Specs& io) const;
  static Kernel Cpu(const Literal& values, const CpuDevice&);
};

using Int8GivenTensorFill = Named<"Int8GivenTensorFill", With<Int8Fill, DType::kQUInt8>,
                                  "The bytes in its argument, as quantised weights.">;
using Int8GivenIntTensorFill = Named<"Int8GivenIntTensorFill", With<Int8Fill, DType::kQInt32>,
                                     "The integers in its argument, as a quantised bias.">;

}  // namespace doppio::ops
