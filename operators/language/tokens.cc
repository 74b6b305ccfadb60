#include "doppio/operators/language/tokens.h"

#include <cmath>
#include <numbers>

#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

// sin(2 pi turns), with no branch or call, so that a loop of it is vectorised. Whole turns are
// dropped in float64, which keeps far positions as accurate as near ones.
inline float SineOfTurns(double turns) {
  constexpr double kRounder = 0x1.8p52;
  const auto fraction = static_cast<float>(turns - ((turns + kRounder) - kRounder));
  const float folded = 0.25F - std::abs(0.25F - std::abs(fraction));
  const float x = std::copysign(folded * 2 * std::numbers::pi_v<float>, fraction);
  // Taylor's series, which is within 6e-8 up to a quarter of a turn.
  const float s = x * x;
  const float tail = 1.F / 5040 - s * (1.F / 362880 - s * (1.F / 39916800));
  return x - x * s * (1.F / 6 - s * (1.F / 120 - s * tail));
}

}  // namespace

Kernel SinusoidPositionEncoding::Cpu(const Params& params, const CpuDevice&) {
  const int64_t size = params.size;
  internal::RequireWithinMemoryCap(2 * size * sizeof(double));
  // In turns. A cosine is a quarter of a turn ahead.
  std::vector<double> frequencies(size);
  std::vector<double> phases(size);
  for (int64_t k = 0; k < size; ++k) {
    const double exponent = -static_cast<double>(k) / static_cast<double>(size);
    frequencies[k] = std::pow(double{params.alpha}, exponent) / (2 * std::numbers::pi);
    phases[k] = k % 2 == 0 ? 0 : 0.25;
  }
  auto encode = [=, frequencies = std::move(frequencies), phases = std::move(phases)](
                    int64_t position, float* y) {
    const double* frequency = frequencies.data();
    const double* phase = phases.data();
    const float amplitude = params.amplitude;
    const int64_t count = size;
#pragma omp simd
    for (int64_t k = 0; k < count; ++k)
      y[k] = amplitude * SineOfTurns(static_cast<double>(position) * frequency[k] + phase[k]);
  };
  return {"rows", [=, encode = std::move(encode)](const Buffers& io) {
            ParallelForDynamic(params.positions, size, [&](Share share) {
              for (int64_t i = share.begin; i < share.end; ++i) {
                const int64_t position = params.type.At(io.inputs[0], i);
                float* y = io.out<float>(0) + i * size;
                // The sequences of a batch are usually at the same position.
                if (i > share.begin && position == params.type.At(io.inputs[0], i - 1)) {
                  std::copy_n(y - size, size, y);
                } else {
                  encode(position, y);
                }
              }
            });
          }};
}

Kernel Perplexity::Cpu(int64_t count, const CpuDevice&) {
  return {"logarithms", [count](const Buffers& io) {
            double sum = 0;
            for (int64_t i = 0; i < count; ++i) sum += std::log(io.in<float>(0)[i]);
            const double mean = count == 0 ? 0 : sum / static_cast<double>(count);
            *io.out<float>(0) = static_cast<float>(std::exp(-mean));
          }};
}

}  // namespace doppio::ops
