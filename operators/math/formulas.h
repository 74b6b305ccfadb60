// The formulas and loop bodies of this family, besides those of functions.h.
#pragma once

#include "doppio/operators/math/functions.h"

namespace doppio::ops::formula {

// (value, gate) -> value * sigmoid(gate), and (value, gate, dY) -> their gradients.
struct SigmoidGated : Reads<kFull, kFull> {};
struct SigmoidGatedGradients : Reads<kFull, kFull, kFull> {};

// (X) -> (Y)
template <class T>
struct WithoutNaN {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    const T x = io.in<T>(0)[i];
    io.out<T>(0)[i] = x == x ? x : value;
  }

  T value;
};

struct MathFormulas : NoFormulas {
  template <class... T>
  using WithCubes = List<ScalarValue<Cube, T>..., ScalarSlope<Cube, T>...>;
  using Maps = decltype(WithGradients(kRareFunctions))::Plus<SigmoidGated, SigmoidGatedGradients>;
  using Loops = WithCubes<double, int32_t, int64_t>::Plus<WithoutNaN<float>, WithoutNaN<double>>;
  static const CpuFormulas& Cpu();
  static const CudaFormulas& Cuda();
};

}  // namespace doppio::ops::formula
