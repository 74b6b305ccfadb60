// Fills whose values the net spells out.
#pragma once

#include "doppio/operators/fill/fill_shape.h"
#include "doppio/operators/named.h"

namespace doppio::ops {

struct ConstantFill : Fill {
  static constexpr std::string_view kName = "ConstantFill";
  static constexpr std::string_view kDoc = "One value, repeated.";
  Literal value;
  std::optional<int64_t> dtype;
  bool dtype_from_input = false;

  struct Params {
    TensorSpec spec;
    // One element of the output's type. Null if the second input has it.
    Literal value;
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static Kernel Cpu(const Params& params, const CpuDevice&);
  static Kernel Cuda(const Params& params, const CudaDevice& gpu);
};

class GivenFill : public Fill {
 public:
  void Describe(Schema& op);
  // Returns the values, in the output's type.
  Literal Infer(Specs& io) const;
  static Kernel Cpu(const Literal& params, const CpuDevice&);
  static Kernel Cuda(const Literal& params, const CudaDevice& gpu);

 protected:
  explicit GivenFill(DType dtype) : dtype_(static_cast<int64_t>(dtype)) {}

 private:
  Literal values_;
  int64_t dtype_;
};

using GivenTensorFill = Named<"GivenTensorFill", With<GivenFill, DType::kFloat32>,
                              "The values in its argument, as float32 by default.">;
using GivenTensorBoolFill = Named<"GivenTensorBoolFill", With<GivenFill, DType::kBool>,
                                  "The values in its argument, as bool.">;
using GivenTensorDoubleFill = Named<"GivenTensorDoubleFill", With<GivenFill, DType::kFloat64>,
                                    "The values in its argument, as float64.">;
using GivenTensorInt16Fill = Named<"GivenTensorInt16Fill", With<GivenFill, DType::kInt16>,
                                   "The values in its argument, as int16.">;
using GivenTensorIntFill = Named<"GivenTensorIntFill", With<GivenFill, DType::kInt32>,
                                 "The values in its argument, as int32.">;
using GivenTensorInt64Fill = Named<"GivenTensorInt64Fill", With<GivenFill, DType::kInt64>,
                                   "The values in its argument, as int64.">;
using GivenTensorStringFill = Named<"GivenTensorStringFill", With<GivenFill, DType::kString>,
                                    "The values in its argument, as strings.">;

}  // namespace doppio::ops
