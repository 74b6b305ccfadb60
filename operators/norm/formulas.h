// The formulas of normalisations and norms. `inverse` is one over a standard deviation, and
// `residual` is the exact mean minus the float32 `mean`.
#pragma once

#include <cmath>

#include "doppio/kernels/cuda/indexer.h"
#include "doppio/kernels/formula/formula.h"
#include "doppio/operators/norm/float64_loops.h"

namespace doppio::ops::formula {

// (variance) -> (inverse, deviation)
struct Deviations : Reads<kFull> {
  float epsilon;
};
// (mean, residual, variance around that mean) -> (mean, residual, variance, inverse, deviation),
// with as much of the residual in the mean as it can hold.
struct CorrectedMoments : Reads<kFull, kFull, kFull> {
  float epsilon;
};
// (x, mean, residual, inverse) -> y, and the same with a scale and a bias.
struct Standardized : Reads<kFull, kA, kA, kA> {};
struct Normalized : Reads<kFull, kA, kA, kA, kB, kB> {};
// (x, mean, inverse, scale, bias) -> y, where the moments are given.
struct FixedNormalized : Reads<kFull, kA, kA, kB, kB> {};
// (running mean, running variance, mean, variance) -> the first two, moved toward the others.
struct RunningMoments : Reads<kFull, kFull, kFull, kFull> {
  float momentum;
  float unbias;
};
// (sum, sum of squares) -> (mean, variance, inverse)
struct MomentsOfSums : Reads<kFull, kFull> {
  float count;
  float epsilon;
};
// (dscale and dbias of all batches, scale) -> (those of an average batch, the two means that dX
// needs)
struct SharesOfBatches : Reads<kFull, kFull, kFull> {
  float batches;
  float count;
};

// Of a part of X that shares a mean and a scale. (sum of dY, sum of dY * (x - mean), residual,
// inverse, scale) -> (its share of dscale, and those of the two means that dX needs)
struct NormShares : Reads<kFull, kFull, kA, kA, kB> {};
// The same for a single element. (dY, x, mean, residual, inverse, scale)
struct ElementShares : Reads<kFull, kFull, kA, kA, kA, kB> {};
// (dY, x, mean, residual, inverse, those two means, scale) -> dX
struct NormalizedGradient : Reads<kFull, kFull, kA, kA, kA, kA, kA, kB> {};
// (dY, inverse, scale) -> dX, where the moments are given.
struct FixedNormGradient : Reads<kFull, kA, kB> {};

// (x) -> 1 / x, and (x) -> its square root.
struct Inverse : Reads<kFull> {};
struct SquareRoot : Reads<kFull> {};
// (x, sum of squares) -> x / length, and (x, dY, sum of squares, sum of x * dY) -> dX.
struct OverLength : Reads<kFull, kB> {};
struct OverLengthGradient : Reads<kFull, kFull, kB, kB> {};
// The same with the sum of magnitudes as the length.
struct OverNorm : Reads<kFull, kB> {};
struct OverNormGradient : Reads<kFull, kFull, kB, kB> {};
// (x, dY * gamma, rrms, the mean of the first two's product) -> RMSNorm's dX
struct RmsSlope : Reads<kFull, kFull, kB, kB> {};
// (dmean, dvariance, x, mean) -> dX
struct MomentsSlope : Reads<kB, kB, kFull, kB> {
  float scale;
};
// (x, dY) -> dX, of a sum of squares or of magnitudes.
struct PowerSumSlope : Reads<kFull, kScalar> {
  bool squares;
  float scale;
};
// (dY, x) -> dX, and (dY, x, y) -> dX.
struct L1Gradient : Reads<kB, kFull> {};
struct L2Gradient : Reads<kB, kFull, kB> {};

// (x, maximum) -> exp(x - maximum), and the same times a third operand.
struct ShiftedExp : Reads<kFull, kB> {};
struct ScaledShiftedExp : Reads<kFull, kB, kB> {};
// (x) -> log(x), and (x, maximum, logarithm of a sum) -> x - maximum - logarithm.
struct NaturalLog : Reads<kFull> {};
struct LogProbability : Reads<kFull, kB, kB> {};

// (dY, y, scale) -> dY * y / scale, and (dY, x, scale, the mean of those nearby) -> dX.
struct LrnRatio : Reads<kFull, kFull, kFull> {};
struct LrnGradient : Reads<kFull, kFull, kFull, kFull> {
  float beta;
  float factor;
};

// (x, mean) -> (x - mean) ^ 2
struct SquaredDeviation : Reads<kFull, kB> {};
// (dY, x, mean) -> dY * (x - mean)
struct CenteredProduct : Reads<kFull, kFull, kB> {};
// (mean, inverse) -> 1 if the mean is so many deviations from 0 that its rounding shows, else 0.
struct FarMean : Reads<kFull, kFull> {};
// (x, mean, inverse) -> x - mean if the mean is that far, else 0.
struct FarDeviation : Reads<kFull, kB, kB> {
  static constexpr bool kGated = true;
};
// (x) -> x, |x| and x * x
struct Itself : Reads<kFull> {};
struct Magnitude : Reads<kFull> {};
struct Square : Reads<kFull> {};

// A loop body: () -> (1)
struct SetOne {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const { io.out(0)[i] = 1; }
};

// LRN with a GPU thread for each element: (X) -> (Y, scale or null)
struct LrnElement {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    const int64_t channel = channels.Divide(inner.Divide(i).quotient).remainder;
    const int64_t after = channels.divisor() - 1 - channel;
    const int64_t last = after < reach ? after : reach;
    float squares = 0;
    for (int64_t k = channel < reach ? -channel : -reach; k <= last; ++k) {
      const float neighbour = io.in(0)[i + k * inner.divisor()];
      squares = fmaf(neighbour, neighbour, squares);
    }
    const float scale = fmaf(squares, weight, bias);
    if (io.out(1) != nullptr) io.out(1)[i] = scale;
    io.out(0)[i] = io.in(0)[i] * powf(scale, -beta);
  }

  cuda::Divider channels;
  cuda::Divider inner;
  int64_t reach;
  float weight;
  float beta;
  float bias;
};

struct NormFormulas {
  using Maps =
      List<Deviations, CorrectedMoments, Standardized, Normalized, FixedNormalized, RunningMoments,
           MomentsOfSums, SharesOfBatches, NormShares, ElementShares, NormalizedGradient,
           FixedNormGradient, Inverse, SquareRoot, OverLength, OverLengthGradient, OverNorm,
           OverNormGradient, RmsSlope, MomentsSlope, PowerSumSlope, L1Gradient, L2Gradient,
           ScaledShiftedExp, NaturalLog, LogProbability, LrnRatio, LrnGradient>;
  using Sums = List<SquaredDeviation, CenteredProduct, FarMean, FarDeviation, Itself, Magnitude,
                    Square, Product, ShiftedExp>;
  using Loops = List<SetOne, LrnElement, NormalizeRow, NormalizeRowGradient, ColumnGradients>;
  static const CpuFormulas& Cpu();
  static const CudaFormulas& Cuda();
};

}  // namespace doppio::ops::formula
