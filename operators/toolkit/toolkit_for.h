// The Toolkit of one device.
#pragma once

#include "doppio/operators/common/bytes.h"
#include "doppio/operators/conv/conv.h"
#include "doppio/operators/elementwise/binary.h"
#include "doppio/operators/toolkit/toolkit.h"

namespace doppio::ops {

Kernel PrepareMap(const Formula& formula, const Domain& domain, const CpuDevice&);
Kernel PrepareMap(const Formula& formula, const Domain& domain, const CudaDevice&);
// For at least one term.
Kernel PrepareSum(const Term& term, const Summation& summation, const CpuDevice&);
Kernel PrepareSum(const Term& term, const Summation& summation, const CudaDevice&);
Kernel PrepareLoop(const Body& body, const Loop& loop, const CpuDevice&);
Kernel PrepareLoop(const Body& body, const Loop& loop, const CudaDevice&);

template <class Device>
class ToolkitFor : public Toolkit {
 public:
  explicit ToolkitFor(const Device& device) : device_(device) {}

  const CpuDevice* cpu() const override {
    if constexpr (std::is_same_v<Device, CpuDevice>) return &device_;
    return nullptr;
  }
  Kernel Map(const Formula& formula, const Domain& domain) const override {
    return PrepareMap(formula, domain, device_);
  }
  Kernel Sum(const Term& term, const Summation& summation) const override {
    if (summation.from.elements() == 0) return Zeros(summation.to.elements() * sizeof(float));
    return PrepareSum(term, summation, device_);
  }
  Kernel ForEach(const Body& body, const Loop& loop) const override {
    return PrepareLoop(body, loop, device_);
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
  Kernel Spread(const Reduction& reduction) const override {
    return PrepareReductionGradient(reduction, device_);
  }
  Kernel ConvolveBack(const Convolution& conv) const override {
    std::optional<Kernel> kernel = PrepareInputGradient(conv, device_);
    if (!kernel) throw NoKernel();
    return std::move(*kernel);
  }

 protected:
  const Device& device_;
};

}  // namespace doppio::ops
