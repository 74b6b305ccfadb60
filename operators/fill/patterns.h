// Caffe2's rarer fills without randomness. They run on the CPU.
#pragma once

#include "doppio/operators/fill/fill.h"

namespace doppio::ops {

struct RangeFill : Fill {
  static constexpr std::string_view kName = "RangeFill";
  static constexpr std::string_view kDoc = "0, 1, 2 and so on in row-major order, as float32.";

  int64_t Infer(Specs& io) const;
  static Kernel Cpu(int64_t count, const CpuDevice&);
};

struct DiagonalFill {
  static constexpr std::string_view kName = "DiagonalFill";
  static constexpr std::string_view kDoc =
      "One value on the diagonal, among zeros. In a tall matrix the diagonal starts again, as with "
      "`wrap` in numpy.fill_diagonal. More than two axes must be equally long.";
  ConstantFill constant;

  void Describe(Schema& op) { constant.Describe(op); }
  ConstantFill::Params Infer(Specs& io) const;
  static Kernel Cpu(const ConstantFill::Params& params, const CpuDevice& cpu);
  static void Gradient(Backward&) {}
};

struct Float16ConstantFill : Fill {
  static constexpr std::string_view kName = "Float16ConstantFill";
  static constexpr std::string_view kDoc = "One value, repeated, as float16.";
  float value = 0;

  void Describe(Schema& op);
  ConstantFill::Params Infer(Specs& io) const;
  static Kernel Cpu(const ConstantFill::Params& params, const CpuDevice& cpu) {
    return ConstantFill::Cpu(params, cpu);
  }
};

struct ByteStringFill : Fill {
  static constexpr std::string_view kName = "GivenTensorByteStringToUInt8Fill";
  static constexpr std::string_view kDoc = "The bytes of the string in its argument, as uint8.";
  Literal values;

  void Describe(Schema& op);
  Literal Infer(Specs& io) const;
  static Kernel Cpu(const Literal& bytes, const CpuDevice& cpu) {
    return GivenFill::Cpu(bytes, cpu);
  }
};

}  // namespace doppio::ops
