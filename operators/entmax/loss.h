// The Fenchel-Young losses, which are to the entmax family what cross-entropy is to softmax.
#pragma once

#include "doppio/operators/entmax/family.h"

namespace doppio::ops {

struct LossPlan {
  MappingPlan rows;
  int64_t ignore_index;

  void RequireLabel(int64_t row, int64_t label) const;
};

class LossArgs : protected MappingArgs {
 protected:
  using MappingArgs::MappingArgs;

  void DescribeLabels(Schema& op);
  LossPlan PlanLoss(const Specs& io, int alpha_index) const;

 private:
  int64_t ignore_index_ = -100;
};

class LossForward : LossArgs {
 public:
  void Describe(Schema& op);
  LossPlan Infer(Specs& io) const;
  // The mapping's five, and a product and a sum.
  static double Flops(const LossPlan& plan) { return 7 * plan.rows.elements(); }
  static Kernel Cpu(const LossPlan& plan, const CpuDevice& cpu);
  static Kernel Cuda(const LossPlan& plan, const CudaDevice& gpu);
  void Gradient(Backward& g) const;

 protected:
  using LossArgs::LossArgs;
};

class LossBackward : LossArgs {
 public:
  void Describe(Schema& op);
  LossPlan Infer(Specs& io) const;
  static double Flops(const LossPlan& plan) { return plan.rows.elements(); }
  static Kernel Cpu(const LossPlan& plan, const CpuDevice& cpu);
  static Kernel Cuda(const LossPlan& plan, const CudaDevice& gpu);

 protected:
  using LossArgs::LossArgs;
};

struct SparsemaxLoss : LossForward {
  static constexpr std::string_view kName = "SparsemaxLoss";
  static constexpr std::string_view kDoc = "The Fenchel-Young loss of Sparsemax, for each row.";
  SparsemaxLoss() : LossForward(Mapping::kSparsemax) {}
};

struct SparsemaxLossGradient : LossBackward {
  static constexpr std::string_view kName = "SparsemaxLossGradient";
  static constexpr std::string_view kDoc =
      "The gradient of SparsemaxLoss: dX = dLoss * (P - onehot(labels)).";
  SparsemaxLossGradient() : LossBackward(Mapping::kSparsemax) {}
};

struct Entmax15Loss : LossForward {
  static constexpr std::string_view kName = "Entmax15Loss";
  static constexpr std::string_view kDoc = "The Fenchel-Young loss of Entmax15, for each row.";
  Entmax15Loss() : LossForward(Mapping::kEntmax15) {}
};

struct Entmax15LossGradient : LossBackward {
  static constexpr std::string_view kName = "Entmax15LossGradient";
  static constexpr std::string_view kDoc =
      "The gradient of Entmax15Loss: dX = dLoss * (P - onehot(labels)).";
  Entmax15LossGradient() : LossBackward(Mapping::kEntmax15) {}
};

struct EntmaxBisectLoss : LossForward {
  static constexpr std::string_view kName = "EntmaxBisectLoss";
  static constexpr std::string_view kDoc = "The Fenchel-Young loss of EntmaxBisect, for each row.";
  EntmaxBisectLoss() : LossForward(Mapping::kEntmax) {}
};

struct EntmaxBisectLossGradient : LossBackward {
  static constexpr std::string_view kName = "EntmaxBisectLossGradient";
  static constexpr std::string_view kDoc =
      "The gradients of EntmaxBisectLoss: dX = dLoss * (P - onehot(labels)).";
  EntmaxBisectLossGradient() : LossBackward(Mapping::kEntmax) {}
};

}  // namespace doppio::ops
