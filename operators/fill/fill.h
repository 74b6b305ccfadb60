// Fills whose values the net spells out.
#pragma once

#include "doppio/operators/fill/fill_shape.h"

namespace doppio::ops {

struct ConstantFill : Fill {
  static constexpr std::string_view kName = "ConstantFill";
  static constexpr std::string_view kDoc = "One value, repeated.";
  FillShape shape;
  Literal value;
  std::optional<int64_t> dtype;
  bool dtype_from_input = false;

  struct Plan {
    TensorSpec spec;
    // One element of the output's type. Null if the second input has it.
    Literal value;
  };

  void Describe(Schema& op);
  Plan Infer(Specs& io) const;
  static Kernel Cpu(const Plan& plan, const CpuDevice&);
  static Kernel Cuda(const Plan& plan, const CudaDevice& gpu);
};

class GivenFill : public Fill {
 public:
  void Describe(Schema& op);
  // The plan is the values, in the output's type.
  Literal Infer(Specs& io) const;
  static Kernel Cpu(const Literal& plan, const CpuDevice&);
  static Kernel Cuda(const Literal& plan, const CudaDevice& gpu);

 protected:
  explicit GivenFill(DType dtype) : dtype_(static_cast<int64_t>(dtype)) {}

 private:
  FillShape shape_;
  Literal values_;
  int64_t dtype_;
};

struct GivenTensorFill : GivenFill {
  static constexpr std::string_view kName = "GivenTensorFill";
  static constexpr std::string_view kDoc = "The values in its argument, as float32 by default.";
  GivenTensorFill() : GivenFill(DType::kFloat32) {}
};

struct GivenTensorBoolFill : GivenFill {
  static constexpr std::string_view kName = "GivenTensorBoolFill";
  static constexpr std::string_view kDoc = "The values in its argument, as bool.";
  GivenTensorBoolFill() : GivenFill(DType::kBool) {}
};

struct GivenTensorDoubleFill : GivenFill {
  static constexpr std::string_view kName = "GivenTensorDoubleFill";
  static constexpr std::string_view kDoc = "The values in its argument, as float64.";
  GivenTensorDoubleFill() : GivenFill(DType::kFloat64) {}
};

struct GivenTensorInt16Fill : GivenFill {
  static constexpr std::string_view kName = "GivenTensorInt16Fill";
  static constexpr std::string_view kDoc = "The values in its argument, as int16.";
  GivenTensorInt16Fill() : GivenFill(DType::kInt16) {}
};

struct GivenTensorIntFill : GivenFill {
  static constexpr std::string_view kName = "GivenTensorIntFill";
  static constexpr std::string_view kDoc = "The values in its argument, as int32.";
  GivenTensorIntFill() : GivenFill(DType::kInt32) {}
};

struct GivenTensorInt64Fill : GivenFill {
  static constexpr std::string_view kName = "GivenTensorInt64Fill";
  static constexpr std::string_view kDoc = "The values in its argument, as int64.";
  GivenTensorInt64Fill() : GivenFill(DType::kInt64) {}
};

struct GivenTensorStringFill : GivenFill {
  static constexpr std::string_view kName = "GivenTensorStringFill";
  static constexpr std::string_view kDoc = "The values in its argument, as strings.";
  GivenTensorStringFill() : GivenFill(DType::kString) {}
};

}  // namespace doppio::ops
