// A fully connected layer whose weights stay compressed.
#pragma once

#include "doppio/operators/bitmask/layout.h"
#include "doppio/operators/reduce/reduction.h"

namespace doppio::ops {

inline constexpr TypeList<float, Float16, BFloat16> kWeightTypes;

struct BitmaskFCPlan {
  BitmaskLayout w;
  int64_t m;
  bool bias;

  // Only the weights that are present count.
  double Flops() const {
    return static_cast<double>(m) * static_cast<double>(2 * w.values + (bias ? w.rows : 0));
  }
  Reduction BiasGradient() const { return {Reducer::kSum, DType::kFloat32, {m, w.rows}, {w.rows}}; }
};

class BitmaskFCShapes {
 protected:
  void DescribeWeights(Schema& op);
  BitmaskFCPlan Product(Specs& io) const;
  Shape OutputShape(const InputSpec& x, const BitmaskFCPlan& plan) const;

 private:
  int64_t axis_ = 1;
};

struct BitmaskFC : BitmaskFCShapes {
  static constexpr std::string_view kName = "BitmaskFC";
  static constexpr std::string_view kDoc =
      "Y = X * transpose(W) + b, viewing X as [M, K], for a W of [N, K] as BitmaskCompress gives "
      "it.";

  void Describe(Schema& op);
  BitmaskFCPlan Infer(Specs& io) const;
  static double Flops(const BitmaskFCPlan& plan) { return plan.Flops(); }
  static Kernel Cpu(const BitmaskFCPlan& plan, const CpuDevice& cpu);
  static Kernel Cuda(const BitmaskFCPlan& plan, const CudaDevice& gpu);
  static void Gradient(Backward& g);
};

struct BitmaskFCGradient : BitmaskFCShapes {
  static constexpr std::string_view kName = "BitmaskFCGradient";
  static constexpr std::string_view kDoc = "The gradients of BitmaskFC. The weights have none.";

  void Describe(Schema& op);
  BitmaskFCPlan Infer(Specs& io) const;
  static double Flops(const BitmaskFCPlan& plan) { return plan.Flops(); }
  static Kernel Cpu(const BitmaskFCPlan& plan, const CpuDevice& cpu);
  static Kernel Cuda(const BitmaskFCPlan& plan, const CudaDevice& gpu);
};

}  // namespace doppio::ops
