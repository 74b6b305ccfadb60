// The activation functions of a recurrent cell's gates.
#pragma once

#include <cstdint>
#include <limits>

namespace doppio::ops {

struct GateFunction {
  enum Kind : uint8_t {
    kSigmoid,
    kTanh,
    kRelu,
    kAffine,
    kLeakyRelu,
    kThresholdedRelu,
    kScaledTanh,
    kHardSigmoid,
    kElu,
    kSoftsign,
    kSoftplus
  };
  static constexpr float kNoClip = std::numeric_limits<float>::infinity();

  Kind kind = kSigmoid;
  float alpha = 0;
  float beta = 0;
  // Bounds the size of the function's argument.
  float clip = kNoClip;
};

// y = function(a + b), for a multiple of 16 elements. `b` may be null, and `y` may be either.
using GateKernel = void (*)(const GateFunction& function, const float* a, const float* b,
                            int64_t count, float* y);
GateKernel ChooseGateKernel();

}  // namespace doppio::ops
