// The formulas of the losses.
#pragma once

#include "doppio/operators/loss/sample_loops.h"

namespace doppio::ops::formula {

enum class LogitLoss : int32_t { kPlain, kLogDTrick, kUnjoined };

// (logit, target, dY of the row) -> dX
struct LogitLossGradient : Reads<kFull, kFull, kB> {
  LogitLoss kind;
  float scale;
};
// (a, b, factor) -> (a - b) * factor, and its negative.
struct ScaledDifference : Reads<kFull, kFull, kB> {};
// (a, b, factor) -> (b * factor, a * factor)
struct ScaledSwap : Reads<kFull, kFull, kB> {};

// (logit, target) -> their cross entropy
struct LogitLossTerm : Reads<kFull, kFull> {
  LogitLoss kind;
};
// (p, target) -> -target * log(p)
struct CrossEntropyTerm : Reads<kFull, kFull> {};
struct SquaredDifference : Reads<kFull, kFull> {};

struct LossFormulas {
  using Maps = List<LogitLossGradient, ScaledDifference, ScaledSwap>;
  using Sums = List<Product, LogitLossTerm, CrossEntropyTerm, SquaredDifference>;
  using Loops =
      List<Labelled<LabelLoss>, Labelled<LabelLossGradient>, Labelled<SoftmaxLoss>,
           Labelled<SoftmaxLossGradient>, Labelled<Hit>, CheckDistribution, WeightedShare>;
  static const CpuFormulas& Cpu();
  static const CudaFormulas& Cuda();
};

}  // namespace doppio::ops::formula
