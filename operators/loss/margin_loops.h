// The loop bodies of margins.h. Each call handles one sample.
#pragma once

#include "doppio/kernels/formula/formula.h"

namespace doppio::ops::formula {

// (A, B, labels) -> (loss)
struct RankingLoss {
  DOPPIO_ANY_DEVICE float Shortfall(const Arrays& io, int64_t i) const {
    return margin - static_cast<float>(io.in<int32_t>(2)[i]) * (io.in(0)[i] - io.in(1)[i]);
  }
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    const float shortfall = Shortfall(io, i);
    io.out(0)[i] = shortfall < 0 ? 0 : shortfall;
  }

  float margin;
};

// (A, B, labels, dloss) -> (dA, dB)
struct RankingLossGradient : RankingLoss {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    const float slope = static_cast<float>(io.in<int32_t>(2)[i]) * io.in(3)[i];
    const float db = Shortfall(io, i) < 0 ? 0 : slope;
    io.out(0)[i] = -db;
    io.out(1)[i] = db;
  }
};

// (similarities, labels) -> (loss)
struct EmbeddingLoss {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    const float s = io.in(0)[i];
    io.out(0)[i] = io.in<int32_t>(1)[i] == 1 ? 1 - s : (s < margin ? margin : s) - margin;
  }

  float margin;
};

// (similarities, labels, dloss) -> (dS)
struct EmbeddingLossGradient {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    const float unlike = io.in(0)[i] >= margin ? 1.0F : 0.0F;
    io.out(0)[i] = io.in(2)[i] * (io.in<int32_t>(1)[i] == 1 ? -1.0F : unlike);
  }

  float margin;
};

// (P) -> (1 - P and P)
struct BothClasses {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    io.out(0)[2 * i] = 1 - io.in(0)[i];
    io.out(0)[2 * i + 1] = io.in(0)[i];
  }
};

// (dY) -> (dP)
struct BothClassesGradient {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    io.out(0)[i] = io.in(0)[2 * i + 1] - io.in(0)[2 * i];
  }
};

}  // namespace doppio::ops::formula
