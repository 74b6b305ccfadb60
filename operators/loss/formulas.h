// The formulas of the losses.
#pragma once

#include "doppio/operators/loss/margin_loops.h"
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
// (a, b, factor) -> the factor with the sign of a - b, and its negative.
struct ScaledSigns : Reads<kFull, kFull, kB> {};
// (dY of the row, logit, target, weight) -> dX
struct WeightedLogitSlope : Reads<kB, kFull, kFull, kFull> {
  float scale;
};
// (p, target, dY of the row) -> dP
struct CrossEntropySlope : Reads<kFull, kFull, kB> {};
// (the sums of a * a, b * b and a * b) -> the cosine, and (those, dY) -> (ka, kb, k), with which
// (a, b, ka, kb, k) -> (k * b - ka * a, k * a - kb * b) are the gradients.
struct CosineOfSums : Reads<kFull, kFull, kFull> {};
struct CosineFactors : Reads<kFull, kFull, kFull, kFull> {};
struct CosineGradients : Reads<kFull, kFull, kB, kB, kB> {};

// (logit, target) -> their cross entropy
struct LogitLossTerm : Reads<kFull, kFull> {
  LogitLoss kind;
};
// The plain one of those, times a third operand.
struct WeightedLogitTerm : Reads<kFull, kFull, kFull> {};
// (p, target) -> -target * log(p)
struct CrossEntropyTerm : Reads<kFull, kFull> {};
struct SquaredDifference : Reads<kFull, kFull> {};
struct AbsoluteDifference : Reads<kFull, kFull> {};

struct LossFormulas {
  using Maps =
      List<LogitLossGradient, ScaledDifference, ScaledSwap, ScaledSigns, WeightedLogitSlope,
           CrossEntropySlope, CosineOfSums, CosineFactors, CosineGradients>;
  using Sums = List<Product, LogitLossTerm, CrossEntropyTerm, SquaredDifference, AbsoluteDifference,
                    WeightedLogitTerm>;
  using Loops = List<Labelled<LabelLoss>, Labelled<LabelLossGradient>, Labelled<SoftmaxLoss>,
                     Labelled<SoftmaxLossGradient>, Labelled<Hit>, CheckDistribution, WeightedShare,
                     RankingLoss, RankingLossGradient, EmbeddingLoss, EmbeddingLossGradient,
                     BothClasses, BothClassesGradient>;
  static const CpuFormulas& Cpu();
  static const CudaFormulas& Cuda();
};

}  // namespace doppio::ops::formula
