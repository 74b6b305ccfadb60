// What Caffe2's Int8 operators share. One that has the arguments of a float32 operator is in that
// operator's family, and the others are in int8/.
#pragma once

#include <optional>
#include <string>

#include "doppio/kernels/gemm/config.h"
#include "doppio/operators/named.h"
#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

// Throws unless its scale and zero point are valid, as those of a tensor that was fed need not be.
Quantization QuantizationOf(const InputSpec& input);

inline Clamp ClampFor(bool relu) { return relu ? Clamp{.low = 0} : Clamp(); }

// The arguments Y_scale and Y_zero_point. Caffe2 has two engines for these operators, its default
// one and DNNLOWP, and they read some arguments differently.
class ResultQuantization {
 public:
  // For an operator that quantises its result as the arguments say.
  void Describe(Schema& op);
  Quantization Stated() const;
  Quantization StatedOr(Quantization absent) const;

  // For one whose result is quantised like its input. The arguments may only repeat that, except
  // under DNNLOWP, which does not read them.
  void DescribeKept(Schema& op);
  bool Keeps(Quantization x) const;
  Quantization Kept(const InputSpec& x) const;

  bool is_dnnlowp() const { return engine_.find("DNNLOWP") != std::string::npos; }

 private:
  std::optional<float> scale_;
  std::optional<int64_t> zero_point_;
  std::string engine_;
};

// (X) -> (Y), with y = function(x) on the real values.
Kernel PrepareQuantizedFunction(int64_t elements, Quantization x, Quantization y,
                                const std::function<double(double)>& function,
                                const CpuDevice& cpu);

// (X, up to two more inputs) -> (Y). `kernel` gets the real values of X, and its result is
// quantised.
Kernel ThroughFloat32(const Kernel& kernel, const TensorSpec& x, const TensorSpec& y,
                      const CpuDevice& cpu);

}  // namespace doppio::ops
