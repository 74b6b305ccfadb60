// The entmax family: sparse alternatives to softmax. docs/entmax.md has the maths.
#pragma once

#include "doppio/operators/entmax/family.h"

namespace doppio::ops {

class MappingForward : MappingArgs {
 public:
  void Describe(Schema& op);
  MappingPlan Infer(Specs& io) const;
  // As if the threshold were known: maximum, difference, shift, clamp and power count one each.
  static double Flops(const MappingPlan& plan) { return 5 * plan.elements(); }
  static Kernel Cpu(const MappingPlan& plan, const CpuDevice& cpu);
  static Kernel Cuda(const MappingPlan& plan, const CudaDevice& gpu);
  void Gradient(Backward& g) const;

 protected:
  using MappingArgs::MappingArgs;
};

class MappingBackward : MappingArgs {
 public:
  void Describe(Schema& op);
  MappingPlan Infer(Specs& io) const;
  // As if all were in the support: a weight, two sums, a product, a difference and a product.
  static double Flops(const MappingPlan& plan) { return 6 * plan.elements(); }
  static Kernel Cpu(const MappingPlan& plan, const CpuDevice& cpu);
  static Kernel Cuda(const MappingPlan& plan, const CudaDevice& gpu);

 protected:
  using MappingArgs::MappingArgs;
};

struct Sparsemax : MappingForward {
  static constexpr std::string_view kName = "Sparsemax";
  static constexpr std::string_view kDoc =
      "The point of the simplex nearest to each row: Y = max(X - t, 0), where t makes it sum to 1.";
  Sparsemax() : MappingForward(Mapping::kSparsemax) {}
};

struct SparsemaxGradient : MappingBackward {
  static constexpr std::string_view kName = "SparsemaxGradient";
  static constexpr std::string_view kDoc = "The gradient of Sparsemax.";
  SparsemaxGradient() : MappingBackward(Mapping::kSparsemax) {}
};

struct Entmax15 : MappingForward {
  static constexpr std::string_view kName = "Entmax15";
  static constexpr std::string_view kDoc =
      "Entmax at alpha = 1.5: Y = max(X / 2 - t, 0)^2, where t makes each row sum to 1.";
  Entmax15() : MappingForward(Mapping::kEntmax15) {}
};

struct Entmax15Gradient : MappingBackward {
  static constexpr std::string_view kName = "Entmax15Gradient";
  static constexpr std::string_view kDoc = "The gradient of Entmax15.";
  Entmax15Gradient() : MappingBackward(Mapping::kEntmax15) {}
};

struct EntmaxBisect : MappingForward {
  static constexpr std::string_view kName = "EntmaxBisect";
  static constexpr std::string_view kDoc =
      "Entmax: Y = max((alpha - 1) X - t, 0)^(1 / (alpha - 1)), where t makes each row sum to 1.";
  EntmaxBisect() : MappingForward(Mapping::kEntmax) {}
};

struct EntmaxBisectGradient : MappingBackward {
  static constexpr std::string_view kName = "EntmaxBisectGradient";
  static constexpr std::string_view kDoc = "The gradients of EntmaxBisect.";
  EntmaxBisectGradient() : MappingBackward(Mapping::kEntmax) {}
};

struct NormmaxBisect : MappingForward {
  static constexpr std::string_view kName = "NormmaxBisect";
  static constexpr std::string_view kDoc =
      "The Y on the simplex that maximises sum(X * Y) less the alpha-norm of Y, row by row.";
  NormmaxBisect() : MappingForward(Mapping::kNormmax) {}
};

struct NormmaxBisectGradient : MappingBackward {
  static constexpr std::string_view kName = "NormmaxBisectGradient";
  static constexpr std::string_view kDoc = "The gradient of NormmaxBisect.";
  NormmaxBisectGradient() : MappingBackward(Mapping::kNormmax) {}
};

struct BudgetBisect : MappingForward {
  static constexpr std::string_view kName = "BudgetBisect";
  static constexpr std::string_view kDoc =
      "Y = clamp(X - t, 0, 1), where t makes each row sum to the budget.";
  BudgetBisect() : MappingForward(Mapping::kBudget) {}
};

struct BudgetBisectGradient : MappingBackward {
  static constexpr std::string_view kName = "BudgetBisectGradient";
  static constexpr std::string_view kDoc = "The gradient of BudgetBisect.";
  BudgetBisectGradient() : MappingBackward(Mapping::kBudget) {}
};

}  // namespace doppio::ops
