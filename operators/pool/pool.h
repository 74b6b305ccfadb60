// MaxPool and AveragePool.
#pragma once

#include "doppio/operators/common/chain.h"
#include "doppio/operators/common/window.h"
#include "doppio/operators/reduce/reduction.h"

namespace doppio::ops {

struct Pooling {
  Window window;
  bool max;
  bool count_include_pad;

  ChannelView input() const { return window.View(window.channels, &Extent::in); }
  ChannelView output() const { return window.View(window.channels, &Extent::out); }
  // One for each element of each window.
  double Flops() const {
    return static_cast<double>(output().elements()) *
           static_cast<double>(window.Product(&Extent::kernel));
  }
  // That is what it is, if its one window holds the whole image.
  std::optional<Reduction> AsReduction() const;
};

// (X) -> (Y)
Kernel PrepareSliding(const Pooling& pooling, const CpuDevice& cpu);
Kernel PrepareSliding(const Pooling& pooling, const CudaDevice& gpu);

// (X, Y, dY) -> (dX)
Kernel PrepareSlidingGradient(const Pooling& pooling, const CpuDevice& cpu);
Kernel PrepareSlidingGradient(const Pooling& pooling, const CudaDevice& gpu);

class PoolArgs {
 protected:
  explicit PoolArgs(bool max) : max_(max) {}

  void DescribeArgs(Schema& op);
  Pooling Resolve(const InputSpec& x) const;
  bool max() const { return max_; }

 private:
  bool max_;
  WindowArgs window_;
  bool global_pooling_ = false;
  bool count_include_pad_ = false;
};

class Pool : PoolArgs {
 public:
  void Describe(Schema& op);
  Pooling Infer(Specs& io) const;
  static double Flops(const Pooling& plan) { return plan.Flops(); }
  static Kernel Compose(const Pooling& plan, const auto& device) {
    const std::optional<Reduction> reduction = plan.AsReduction();
    return reduction ? PrepareReduction(*reduction, device) : PrepareSliding(plan, device);
  }
  void Gradient(Backward& g) const;

 protected:
  explicit Pool(bool max) : PoolArgs(max) {}
};

class PoolGradient : PoolArgs {
 public:
  void Describe(Schema& op);
  Pooling Infer(Specs& io) const;
  static double Flops(const Pooling& plan) { return plan.Flops(); }
  static Kernel Compose(const Pooling& plan, const auto& device) {
    const std::optional<Reduction> reduction = plan.AsReduction();
    if (!reduction) return PrepareSlidingGradient(plan, device);
    return Rewired(PrepareReductionGradient(*reduction, device),
                   {Chain::In(2), Chain::In(0), Chain::In(1)}, {Chain::Out(0)});
  }

 protected:
  explicit PoolGradient(bool max) : PoolArgs(max) {}
};

struct MaxPool : Pool {
  static constexpr std::string_view kName = "MaxPool";
  static constexpr std::string_view kDoc =
      "The maximum of each window, over 1 to 3 spatial axes; NaN if any element is.";
  MaxPool() : Pool(true) {}
};

struct AveragePool : Pool {
  static constexpr std::string_view kName = "AveragePool";
  static constexpr std::string_view kDoc = "The mean of each window, over 1 to 3 spatial axes.";
  AveragePool() : Pool(false) {}
};

struct MaxPoolGradient : PoolGradient {
  static constexpr std::string_view kName = "MaxPoolGradient";
  static constexpr std::string_view kDoc =
      "Gives all of a window's gradient to each of its elements that is the maximum.";
  MaxPoolGradient() : PoolGradient(true) {}
};

struct AveragePoolGradient : PoolGradient {
  static constexpr std::string_view kName = "AveragePoolGradient";
  static constexpr std::string_view kDoc = "Spreads each window's gradient over its elements.";
  AveragePoolGradient() : PoolGradient(false) {}
};

}  // namespace doppio::ops
