// A short row stays in registers. A long one has a block, which sweeps it once for its sums and
// once for the results; what fits waits in shared memory, and the rest is read again from the
// cache.
#include "doppio/kernels/softmax/short_rows.cuh"
#include "doppio/kernels/softmax/softmax_kernels.h"

namespace doppio::ops::cuda {
namespace {

using Floats = Pack<float>;
using Short = ShortRows<float>;

constexpr float kMasked = -std::numeric_limits<float>::infinity();
constexpr int kSize = kPackSize<float>;
constexpr int kLongRowThreads = 512;
constexpr int kKeptPacks = 5 * kLongRowThreads;

__global__ void __launch_bounds__(kMaxThreadsPerRow)
    ShortSoftmax(const __grid_constant__ RowLayout layout, int width, const float* x, float* y) {
  Short::Arrays arrays = {};
  Short holder(layout, width, arrays);
  float* const values = arrays.values;
  holder.ForEachRow([&](int64_t) {
    holder.Load({x}, kMasked, {});
    const float top = holder.rows.RowMax([=](int64_t i) { return values[i]; });
    const float scale =
        1 / holder.rows.Sum([=](int64_t i) { return values[i] = expf(values[i] - top); });
    holder.rows.Assign([=](int64_t i) { return values[i] * scale; });
    holder.Store({y});
  });
}

__global__ void __launch_bounds__(kMaxThreadsPerRow)
    ShortSoftmaxGradient(const __grid_constant__ RowLayout layout, int width, const float* y,
                         const float* dy, float* dx) {
  Short::Arrays arrays = {};
  Short holder(layout, width, arrays);
  holder.ForEachRow([&](int64_t) {
    holder.Load({y}, 0, {dy});
    const float dot =
        holder.rows.Sum([&](int64_t i) { return arrays.values[i] * arrays.other[i]; });
    holder.rows.Assign([&](int64_t i) { return arrays.values[i] * (arrays.other[i] - dot); });
    holder.Store({dx});
  });
}

// Calls `visit(its number in the row, range)` for this thread's packs.
template <class Visit>
__device__ __forceinline__ void Sweep(int64_t row, int64_t columns, const Visit& visit) {
#pragma unroll 2
  for (int64_t pack = ThreadInBlock(); pack * kSize < columns; pack += kLongRowThreads) {
    visit(pack, PackRange<float>::From(row * columns + pack * kSize, columns - pack * kSize));
  }
}

__global__ void __launch_bounds__(kLongRowThreads)
    LongSoftmax(int64_t rows, int64_t columns, const float* x, float* y) {
  Floats* const kept = SharedArray<Floats>();
  for (int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
    // Finite, so that a thread which sees only masks has a sum of 0 and not NaN.
    float own_top = std::numeric_limits<float>::lowest();
    double own_sum = 0;
    Sweep(row, columns, [&](int64_t pack, PackRange<float> at) {
      const Floats logits = at.Load(x, kMasked);
      if (pack < kKeptPacks) kept[pack] = logits;
      const float top = Max(Max(logits[0], logits[1]), Max(logits[2], logits[3]));
      if (top > own_top) {
        own_sum *= expf(own_top - top);
        own_top = top;
      }
      const Floats powers = MapPack([=](float logit) { return expf(logit - own_top); }, logits);
      own_sum += (powers[0] + powers[1]) + (powers[2] + powers[3]);
    });
    const float top =
        GroupReduce(own_top, kLongRowThreads, [](float a, float b) { return Max(a, b); });
    const auto scale =
        static_cast<float>(1 / GroupSum(own_sum * expf(own_top - top), kLongRowThreads));
    Sweep(row, columns, [&](int64_t pack, PackRange<float> at) {
      const Floats logits = pack < kKeptPacks ? kept[pack] : at.Load(x);
      at.Store(MapPack([=](float logit) { return expf(logit - top) * scale; }, logits), y);
    });
  }
}

__global__ void __launch_bounds__(kLongRowThreads)
    LongSoftmaxGradient(int64_t rows, int64_t columns, const float* y, const float* dy, float* dx) {
  Floats* const kept = SharedArray<Floats>();
  for (int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
    double own_dot = 0;
    Sweep(row, columns, [&](int64_t pack, PackRange<float> at) {
      const Floats p = at.Load(y);
      const Floats terms = MapPack([](float a, float b) { return a * b; }, p, at.Load(dy));
      if (pack < kKeptPacks) kept[pack] = p;
      own_dot += (terms[0] + terms[1]) + (terms[2] + terms[3]);
    });
    const auto dot = static_cast<float>(GroupSum(own_dot, kLongRowThreads));
    Sweep(row, columns, [&](int64_t pack, PackRange<float> at) {
      const Floats p = pack < kKeptPacks ? kept[pack] : at.Load(y);
      at.Store(MapPack([=](float own, float gradient) { return own * (gradient - dot); }, p,
                       at.Load(dy)),
               dx);
    });
  }
}

Grid LongGrid(int64_t rows) { return {rows, kLongRowThreads, kKeptPacks * sizeof(Floats)}; }

}  // namespace

void Softmax(const Queue& queue, int64_t rows, int64_t columns, const float* x, float* y) {
  if (!IsShortRow(columns, sizeof(float)))
    return Launch(queue, LongGrid(rows), LongSoftmax, rows, columns, x, y);
  const RowLayout layout = {rows, columns, 1};
  Launch(queue, Short::GridFor(layout), ShortSoftmax, layout, Short::ThreadsPerRow(layout), x, y);
}

void SoftmaxGradient(const Queue& queue, int64_t rows, int64_t columns, const float* y,
                     const float* dy, float* dx) {
  if (!IsShortRow(columns, sizeof(float))) {
    return Launch(queue, LongGrid(rows), LongSoftmaxGradient, rows, columns, y, dy, dx);
  }
  const RowLayout layout = {rows, columns, 1};
  Launch(queue, Short::GridFor(layout), ShortSoftmaxGradient, layout, Short::ThreadsPerRow(layout),
         y, dy, dx);
}

}  // namespace doppio::ops::cuda
