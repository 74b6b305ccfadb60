// Fully connected layers.
#pragma once

#include "doppio/operators/common/affine_gradients.h"
#include "doppio/operators/linear/gemm.h"

namespace doppio::ops {

// What the layers and their gradients have in common.
class FCShapes {
 protected:
  explicit FCShapes(bool transposed) : transposed_(transposed) {}

  void DescribeOperands(Schema& op);
  Gemm Product(const InputSpec& x, const InputSpec& w) const;
  Shape OutputShape(const InputSpec& x, const Gemm& gemm) const;
  bool transposed() const { return transposed_; }

 private:
  bool transposed_;
  int64_t axis_ = 1;
  int64_t axis_w_ = 1;
};

class FCForward : FCShapes {
 public:
  void Describe(Schema& op);
  Gemm Infer(Specs& io) const;
  static double Flops(const Gemm& plan) { return plan.Flops(); }
  static Kernel Compose(const Gemm& plan, const auto& device) { return PrepareGemm(plan, device); }
  void Gradient(Backward& g) const;

 protected:
  explicit FCForward(bool transposed) : FCShapes(transposed) {}
};

class FCBackward : FCShapes {
 public:
  struct Plan {
    Gemm gemm;
    AffineGradients wanted;

    Reduction BiasGradient() const {
      return {Reducer::kSum, DType::kFloat32, {gemm.m, gemm.n}, {gemm.n}};
    }
  };

  void Describe(Schema& op);
  Plan Infer(Specs& io) const;
  static double Flops(const Plan& plan);
  static Kernel Compose(const Plan& plan, const auto& device) {
    const GemmSlots slots = {Chain::In(0), Chain::In(1), Chain::In(2)};
    Chain chain;
    const std::string name =
        AddGemmGradient(chain, plan.gemm, Side::kB, slots, Chain::Out(0), device);
    if (const auto db = plan.wanted.db) {
      chain.Add(PrepareReduction(plan.BiasGradient(), device), {slots.dc}, {Chain::Out(*db)});
    }
    if (const auto dx = plan.wanted.dx) {
      AddGemmGradient(chain, plan.gemm, Side::kA, slots, Chain::Out(*dx), device);
    }
    return chain.Finish(name);
  }

 protected:
  explicit FCBackward(bool transposed) : FCShapes(transposed) {}

 private:
  AffineGradientArgs outputs_;
};

struct FC : FCForward {
  static constexpr std::string_view kName = "FC";
  static constexpr std::string_view kDoc =
      "Y = X * transpose(W) + b, viewing X as [M, K] and W as [N, K].";
  FC() : FCForward(false) {}
};

struct FCTransposed : FCForward {
  static constexpr std::string_view kName = "FCTransposed";
  static constexpr std::string_view kDoc = "Y = X * W + b, viewing X as [M, K] and W as [K, N].";
  FCTransposed() : FCForward(true) {}
};

struct FCGradient : FCBackward {
  static constexpr std::string_view kName = "FCGradient";
  static constexpr std::string_view kDoc = "The gradients of FC.";
  FCGradient() : FCBackward(false) {}
};

struct FCTransposedGradient : FCBackward {
  static constexpr std::string_view kName = "FCTransposedGradient";
  static constexpr std::string_view kDoc = "The gradients of FCTransposed.";
  FCTransposedGradient() : FCBackward(true) {}
};

}  // namespace doppio::ops
