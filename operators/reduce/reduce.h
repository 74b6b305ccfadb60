// ReduceSum and its siblings, and SumElements.
#pragma once

#include "doppio/operators/common/chain.h"
#include "doppio/operators/reduce/reduction.h"

namespace doppio::ops {

struct ReducedAxes {
  Integers axes;
  bool keepdims = true;

  void Describe(Schema& op);
  // The result's shape, and the same with the reduced axes kept.
  Shape Result(const InputSpec& x) const { return Reduced(x, keepdims); }
  Shape Kept(const InputSpec& x) const { return Reduced(x, /*keep=*/true); }

 private:
  Shape Reduced(const InputSpec& x, bool keep) const;
};

// As in Caffe2, it does not matter whether the reduced axes were kept.
void RequireReduced(const InputSpec& input, const Reduction& reduction);

class Reduce {
 public:
  void Describe(Schema& op);
  Reduction Infer(Specs& io) const;
  static double Flops(const Reduction& plan) { return plan.Flops(); }
  static Kernel Compose(const Reduction& plan, const auto& device) {
    return PrepareReduction(plan, device);
  }
  void Gradient(Backward& g) const;

 protected:
  explicit Reduce(Reducer reducer) : reducer_(reducer) {}

 private:
  Reducer reducer_;
  ReducedAxes axes_;
};

class ReduceGradient {
 public:
  void Describe(Schema& op);
  Reduction Infer(Specs& io) const;
  static double Flops(const Reduction& plan);
  static Kernel Compose(const Reduction& plan, const auto& device) {
    return PrepareReductionGradient(plan, device);
  }

 protected:
  explicit ReduceGradient(Reducer reducer) : reducer_(reducer) {}

 private:
  Reducer reducer_;
  ReducedAxes axes_;
};

struct ReduceSum : Reduce {
  static constexpr std::string_view kName = "ReduceSum";
  static constexpr std::string_view kDoc = "The sum over some axes.";
  ReduceSum() : Reduce(Reducer::kSum) {}
};

struct ReduceMean : Reduce {
  static constexpr std::string_view kName = "ReduceMean";
  static constexpr std::string_view kDoc = "The mean over some axes. That of no elements is 0.";
  ReduceMean() : Reduce(Reducer::kMean) {}
};

struct ReduceMax : Reduce {
  static constexpr std::string_view kName = "ReduceMax";
  static constexpr std::string_view kDoc = "The maximum over some axes; NaN if any element is.";
  ReduceMax() : Reduce(Reducer::kMax) {}
};

struct ReduceMin : Reduce {
  static constexpr std::string_view kName = "ReduceMin";
  static constexpr std::string_view kDoc = "The minimum over some axes; NaN if any element is.";
  ReduceMin() : Reduce(Reducer::kMin) {}
};

struct ReduceSumGradient : ReduceGradient {
  static constexpr std::string_view kName = "ReduceSumGradient";
  static constexpr std::string_view kDoc = "Repeats dY along the reduced axes.";
  ReduceSumGradient() : ReduceGradient(Reducer::kSum) {}
};

struct ReduceMeanGradient : ReduceGradient {
  static constexpr std::string_view kName = "ReduceMeanGradient";
  static constexpr std::string_view kDoc = "Spreads dY evenly along the reduced axes.";
  ReduceMeanGradient() : ReduceGradient(Reducer::kMean) {}
};

struct ReduceMaxGradient : ReduceGradient {
  static constexpr std::string_view kName = "ReduceMaxGradient";
  static constexpr std::string_view kDoc = "Gives all of dY to every element that is a maximum.";
  ReduceMaxGradient() : ReduceGradient(Reducer::kMax) {}
};

struct ReduceMinGradient : ReduceGradient {
  static constexpr std::string_view kName = "ReduceMinGradient";
  static constexpr std::string_view kDoc = "Gives all of dY to every element that is a minimum.";
  ReduceMinGradient() : ReduceGradient(Reducer::kMin) {}
};

struct SumElements {
  static constexpr std::string_view kName = "SumElements";
  static constexpr std::string_view kDoc = "The sum, or the mean, of all elements.";
  bool average = false;

  void Describe(Schema& op);
  Reduction Infer(Specs& io) const;
  static double Flops(const Reduction& plan) { return plan.Flops(); }
  static Kernel Compose(const Reduction& plan, const auto& device) {
    return PrepareReduction(plan, device);
  }
  static void Gradient(Backward& g) {
    g.Emit("SumElementsGradient", {g.In(0), g.GradOut(0)}, {g.GradIn(0)});
  }
};

struct SumElementsGradient {
  static constexpr std::string_view kName = "SumElementsGradient";
  static constexpr std::string_view kDoc = "Repeats dY, or spreads it evenly, over X's shape.";
  bool average = false;

  void Describe(Schema& op);
  Reduction Infer(Specs& io) const;
  static double Flops(const Reduction& plan) { return ReduceGradient::Flops(plan); }
  static Kernel Compose(const Reduction& plan, const auto& device) {
    return Rewired(PrepareReductionGradient(plan, device), {Chain::In(1)}, {Chain::Out(0)});
  }
};

struct AveragedLoss : SumElements {
  static constexpr std::string_view kName = "AveragedLoss";
  static constexpr std::string_view kDoc = "The mean of all elements.";
  AveragedLoss() { average = true; }
  static void Gradient(Backward& g) {
    g.Emit("AveragedLossGradient", {g.In(0), g.GradOut(0)}, {g.GradIn(0)});
  }
};

struct AveragedLossGradient : SumElementsGradient {
  static constexpr std::string_view kName = "AveragedLossGradient";
  static constexpr std::string_view kDoc = "Spreads dY evenly over X's shape.";
  AveragedLossGradient() { average = true; }
};

}  // namespace doppio::ops
