// The Toolkit of one device, with the formulas of one family.
#pragma once

#include "doppio/kernels/compose/toolkit.h"
#include "doppio/kernels/copy/bytes.h"
#include "doppio/kernels/gemm/gemm.h"
#include "doppio/kernels/pool/pooling.h"
#include "doppio/kernels/softmax/softmax.h"

namespace doppio::ops {

template <class Device>
class ToolkitFor final : public Toolkit {
  static constexpr bool kOnCpu = std::is_same_v<Device, CpuDevice>;
  using Compiled = std::conditional_t<kOnCpu, CpuFormulas, CudaFormulas>;

 public:
  template <class Formulas = NoFormulas>
  explicit ToolkitFor(const Device& device, Formulas = {}) : device_(device) {
    if constexpr (kOnCpu && requires { Formulas::Cpu(); }) formulas_ = &Formulas::Cpu();
    if constexpr (!kOnCpu && requires { Formulas::Cuda(); }) formulas_ = &Formulas::Cuda();
  }

  Kernel Map(const AnyFormula& formula, const OperandShapes& shapes) const override {
    return PrepareMap(formula, shapes, *formulas_);
  }
  Kernel Sum(const AnyFormula& term, const Summation& summation) const override {
    if (summation.from.elements() == 0) return Zeros(summation.to.elements() * sizeof(float));
    return PrepareSum(term, summation, *formulas_);
  }
  Kernel ForEach(const LoopBody& body, const Loop& loop) const override {
    return PrepareLoop(body, loop, *formulas_);
  }
  Kernel Zeros(size_t bytes) const override { return PrepareZeros(bytes, device_); }
  Kernel Rearrange(const Rearrangement& given) const override {
    const Rearrangement merged = given.Merged();
    if (!merged.IsPlainCopy()) return PrepareRearrangement(merged, device_);
    return PrepareCopy(merged.elements() * SizeOf(merged.dtype), device_);
  }
  Kernel Combine(Arithmetic arithmetic, const Broadcast& shapes) const override {
    return PrepareBinary(arithmetic, shapes, device_);
  }
  Kernel Reduce(const Reduction& reduction) const override {
    return PrepareReduction(reduction, device_);
  }
  Kernel ReduceGradient(const Reduction& reduction) const override {
    return PrepareReductionGradient(reduction, device_);
  }
  Kernel Gemm(const GemmParams& gemm) const override { return PrepareGemm(gemm, device_); }
  Kernel Softmax(Shape::Matrix rows) const override { return PrepareSoftmax(rows, device_); }
  Kernel SoftmaxGradient(Shape::Matrix rows) const override {
    return PrepareSoftmaxGradient(rows, device_);
  }
  Kernel Pool(const Pooling& pooling) const override { return PreparePool(pooling, device_); }
  Kernel PoolGradient(const Pooling& pooling) const override {
    return PreparePoolGradient(pooling, device_);
  }

 private:
  const Device& device_;
  const Compiled none_;
  const Compiled* formulas_ = &none_;
};

}  // namespace doppio::ops
