#include "doppio/kernels/cuda/any_float.cuh"
#include "doppio/kernels/cuda/map.cuh"
#include "doppio/kernels/gemm/epilogue.cuh"

namespace doppio::ops::cuda {

// A row is what is contiguous in Y: the channels of a pixel, or else the pixels of a channel.
void ApplyEpilogue(const Queue& queue, int64_t outer, int64_t channels, int64_t inner,
                   const float* sums, const EpilogueArgs& epilogue, float* y,
                   int64_t other_channels) {
  const bool channels_last = inner == 1;
  const int64_t rows = channels_last ? outer : outer * channels;
  const int64_t columns = channels_last ? channels : inner;
  const int64_t packs = CeilDiv(columns, kPackSize<float>);
  const Divider by_packs(packs);
  const Divider by_channels(channels);
  ForEach(queue, rows * packs, [=] __device__(int64_t i) {
    const Divider::Result place = by_packs.Divide(i);
    const int64_t row = place.quotient;
    const int64_t column = place.remainder * kPackSize<float>;
    const auto at = PackRange<float>::From(row * columns + column, columns - column);
    const Pack<float> results = AfterEpilogue(at.Load(sums), epilogue, at, [&](const float* array) {
      return channels_last ? PackRange<float>{column, at.count}.Load(array)
                           : Pack<float>::Filled(array[by_channels.Divide(row).remainder]);
    });
    at.Store(results, y + row * other_channels);
  });
}

void RoundOperand(const Queue& queue, int64_t count, const float* from, const AnyFloatOutput& to) {
  Map<float>(queue, count, [=] __device__(PackRange<float> at) { Write(at.Load(from), to, at); });
}

}  // namespace doppio::ops::cuda
