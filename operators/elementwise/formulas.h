// The formulas and loop bodies of the element-wise operators, besides those of functions.h.
#pragma once

#include "doppio/operators/elementwise/functions.h"
#include "doppio/operators/elementwise/pair_loops.h"

namespace doppio::ops::formula {

// (a, b) -> the greater, or the lesser. A NaN wins.
struct Extreme : Reads<kA, kB> {
  bool max;
};
// (a, b, value) -> the value where they are equal, else 0.
struct WhereEqual : Reads<kFull, kFull, kFull> {};
// (a, b) -> (a + b) * scale
struct ScaledSum : Reads<kFull, kFull> {
  float scale;
};
// (x, w) -> x * w
struct Weighted : Reads<kFull, kScalar> {};
// (x, w, y, v) -> x * w + y * v
struct WeightedPair : Reads<kFull, kScalar, kFull, kScalar> {};
// (x, y, v) -> x + y * v
struct AddWeighted : Reads<kFull, kFull, kScalar> {};

// (x) -> -1, 0 or 1
struct Signum : Reads<kFull> {};
// (x) -> a whole number
struct Rounded : Reads<kFull> {
  enum Direction : uint8_t { kDown, kUp, kNearest };
  Direction direction;
};
// (x) -> the bits of the int32 that Cast makes of it
struct Truncated : Reads<kFull> {};

// (x) -> x ^ exponent, and (x, dY) -> dX.
struct RaisedTo : Reads<kFull> {
  float exponent;
};
struct RaisedToGradient : Reads<kFull, kFull> {
  float exponent;
};
// (a, b) -> a ^ b, and (a, b, dC) -> the terms of (dA, dB).
struct Raised : Reads<kA, kB> {};
struct RaisedGradients : Reads<kA, kB, kFull> {};

// (x, value, slope) -> the value where x > 0, else value * slope.
struct Leaked : Reads<kFull, kFull, kB> {};
// (x, scale, bias) -> x * scale + bias
struct Affine : Reads<kFull, kB, kB> {};

// (x) -> (y, whether it was kept), and (dY, kept) -> dX.
struct Dropped : Reads<kFull, kRandom> {
  float ratio;
};
struct DroppedGradient : Reads<kFull, kFlags> {
  float ratio;
};

// (x, dY) -> x * dY where x <= 0. A term.
struct LeakedProduct : Reads<kFull, kFull> {};

// (X) -> (-1, 0 or 1)
template <class T>
struct SignOf {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    const T x = io.in<T>(0)[i];
    io.out<T>(0)[i] = static_cast<T>(static_cast<int>(x > 0) - static_cast<int>(x < 0));
  }
};

// (X) -> (X / divisor), in float64.
struct DividedBy {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    io.out<double>(0)[i] = io.in<double>(0)[i] / divisor;
  }

  double divisor;
};

// (X) -> (what is left of X / divisor)
template <class T>
struct ModuloConstant {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    io.out<T>(0)[i] = static_cast<T>(Modulo<int64_t>(io.in<T>(0)[i], divisor, sign_of_divisor));
  }

  int64_t divisor;
  bool sign_of_divisor;
};

// () -> (true)
struct SetFlag {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    io.out<bool>(0)[i] = true;
  }
};

struct ElementwiseFormulas {
  using Maps = FunctionsAndGradients::Plus<Signum, Rounded, Truncated, Extreme, WhereEqual,
                                           ScaledSum, Weighted, WeightedPair, AddWeighted, RaisedTo,
                                           RaisedToGradient, Raised, RaisedGradients, Leaked,
                                           Affine, Dropped, DroppedGradient>;
  using Sums = List<Product, LeakedProduct>;
  template <class... F>
  using WithFloat64 = List<ScalarValue<F, double>..., ScalarSlope<F, double>...>;
  using Loops = WithFloat64<Mish, Scale, Sqrt>::Plus<
      DividedBy, ModuloConstant<int32_t>, ModuloConstant<int64_t>, SignOf<double>, SignOf<int32_t>,
      SignOf<int64_t>, SetFlag, EvaluatePair<float>, EvaluatePair<double>, EvaluatePair<int8_t>,
      EvaluatePair<int32_t>, EvaluatePair<int64_t>>;
  static const CpuFormulas& Cpu();
  static const CudaFormulas& Cuda();
};

}  // namespace doppio::ops::formula
