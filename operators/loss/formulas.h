// The formulas of the losses.
#pragma once

#include "doppio/operators/toolkit/operands.h"

namespace doppio::ops::formula {

// What a probability counts as at least, so that its logarithm is finite.
constexpr float kLeastProbability = 1e-20F;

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

constexpr List<LogitLossGradient, ScaledDifference, ScaledSwap> kLosses;

// (logit, target) -> their cross entropy
struct LogitLossTerm : Reads<kFull, kFull> {
  LogitLoss kind;
};
// (p, target) -> -target * log(p)
struct CrossEntropyTerm : Reads<kFull, kFull> {};
struct SquaredDifference : Reads<kFull, kFull> {};

constexpr List<LogitLossTerm, CrossEntropyTerm, SquaredDifference> kLossTerms;

}  // namespace doppio::ops::formula
