// A short row stays in registers. A long one has a block, which sweeps it once for its sums and
// once for the results; what fits waits in shared memory, and the rest is read again from the
// cache. A few very long rows are split into parts, and each sweep is a launch.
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

// A row, or a part of one.
struct Stretch {
  __device__ static Stretch OfPart(const RowParts& parts) {
    return {blockIdx.y * parts.row_length + parts.Start(blockIdx.x), parts.LengthOf(blockIdx.x)};
  }

  // Calls `visit(its number in the stretch, range)` for this thread's packs.
  template <class Visit>
  __device__ __forceinline__ void Sweep(const Visit& visit) const {
#pragma unroll 2
    for (int64_t pack = ThreadInBlock(); pack * kSize < length; pack += kLongRowThreads)
      visit(pack, PackRange<float>::From(start + pack * kSize, length - pack * kSize));
  }

  int64_t start;
  int64_t length;
};

// The sum of exp(logit - top), where `top` is the largest logit so far.
struct ExpSum {
  __device__ __forceinline__ void Add(const Floats& logits) {
    const float largest = Max(Max(logits[0], logits[1]), Max(logits[2], logits[3]));
    if (largest > top) {
      sum *= expf(top - largest);
      top = largest;
    }
    const Floats powers = MapPack([&](float logit) { return expf(logit - top); }, logits);
    sum += (powers[0] + powers[1]) + (powers[2] + powers[3]);
  }

  __device__ __forceinline__ ExpSum OfBlock() const {
    const float all = GroupReduce(top, kLongRowThreads, [](float a, float b) { return Max(a, b); });
    return {all, GroupSum(sum * expf(top - all), kLongRowThreads)};
  }

  // Returns the function from a pack of logits to their probabilities.
  __device__ __forceinline__ auto Normalizer() const {
    return [top = top, scale = static_cast<float>(1 / sum)](const Floats& logits) {
      return MapPack([=](float logit) { return expf(logit - top) * scale; }, logits);
    };
  }

  // Finite, so that a thread which sees only masks has a sum of 0 and not NaN.
  float top = std::numeric_limits<float>::lowest();
  double sum = 0;
};
static_assert(sizeof(ExpSum) <= kSoftmaxBytesPerPart && RowParts::kMaxCount <= kLongRowThreads);

__device__ __forceinline__ float Dot(const Floats& p, const Floats& dy) {
  return (p[0] * dy[0] + p[1] * dy[1]) + (p[2] * dy[2] + p[3] * dy[3]);
}

__device__ __forceinline__ Floats LogitGradients(const Floats& p, const Floats& dy, float dot) {
  return MapPack([=](float own, float gradient) { return own * (gradient - dot); }, p, dy);
}

__global__ void __launch_bounds__(kLongRowThreads)
    LongSoftmax(int64_t rows, int64_t columns, const float* x, float* y) {
  Floats* const kept = SharedArray<Floats>();
  for (int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
    const Stretch whole = {row * columns, columns};
    ExpSum own;
    whole.Sweep([&](int64_t pack, PackRange<float> at) {
      const Floats logits = at.Load(x, kMasked);
      if (pack < kKeptPacks) kept[pack] = logits;
      own.Add(logits);
    });
    const auto normalize = own.OfBlock().Normalizer();
    whole.Sweep([&](int64_t pack, PackRange<float> at) {
      at.Store(normalize(pack < kKeptPacks ? kept[pack] : at.Load(x)), y);
    });
  }
}

__global__ void __launch_bounds__(kLongRowThreads)
    LongSoftmaxGradient(int64_t rows, int64_t columns, const float* y, const float* dy, float* dx) {
  Floats* const kept = SharedArray<Floats>();
  for (int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
    const Stretch whole = {row * columns, columns};
    double own_dot = 0;
    whole.Sweep([&](int64_t pack, PackRange<float> at) {
      const Floats p = at.Load(y);
      if (pack < kKeptPacks) kept[pack] = p;
      own_dot += Dot(p, at.Load(dy));
    });
    const auto dot = static_cast<float>(GroupSum(own_dot, kLongRowThreads));
    whole.Sweep([&](int64_t pack, PackRange<float> at) {
      at.Store(LogitGradients(pack < kKeptPacks ? kept[pack] : at.Load(y), at.Load(dy), dot), dx);
    });
  }
}

// What the blocks of this row found lies in a row of `partials`.
template <class T>
__device__ __forceinline__ void PutPartial(const T& value, T* partials) {
  if (threadIdx.x == 0) partials[blockIdx.y * gridDim.x + blockIdx.x] = value;
}

// One for each thread, as far as they go.
template <class T>
__device__ __forceinline__ T GetPartial(const T* partials) {
  return threadIdx.x < gridDim.x ? partials[blockIdx.y * gridDim.x + threadIdx.x] : T{};
}

__global__ void __launch_bounds__(kLongRowThreads)
    SumPartOfSoftmax(RowParts parts, const float* x, ExpSum* partials) {
  ExpSum own;
  Stretch::OfPart(parts).Sweep([&](int64_t, PackRange<float> at) { own.Add(at.Load(x, kMasked)); });
  PutPartial(own.OfBlock(), partials);
}

__global__ void __launch_bounds__(kLongRowThreads)
    FinishPartOfSoftmax(RowParts parts, const ExpSum* partials, const float* x, float* y) {
  const auto normalize = GetPartial(partials).OfBlock().Normalizer();
  Stretch::OfPart(parts).Sweep(
      [&](int64_t, PackRange<float> at) { at.Store(normalize(at.Load(x)), y); });
}

__global__ void __launch_bounds__(kLongRowThreads)
    SumPartOfGradient(RowParts parts, const float* y, const float* dy, double* partials) {
  double own_dot = 0;
  Stretch::OfPart(parts).Sweep(
      [&](int64_t, PackRange<float> at) { own_dot += Dot(at.Load(y), at.Load(dy)); });
  PutPartial(GroupSum(own_dot, kLongRowThreads), partials);
}

__global__ void __launch_bounds__(kLongRowThreads)
    FinishPartOfGradient(RowParts parts, const double* partials, const float* y, const float* dy,
                         float* dx) {
  const auto dot = static_cast<float>(GroupSum(GetPartial(partials), kLongRowThreads));
  Stretch::OfPart(parts).Sweep([&](int64_t, PackRange<float> at) {
    at.Store(LogitGradients(at.Load(y), at.Load(dy), dot), dx);
  });
}

Grid LongGrid(int64_t rows) { return {rows, kLongRowThreads, kKeptPacks * sizeof(Floats)}; }

Grid PartGrid(int64_t rows, const RowParts& parts) {
  return {parts.count, kLongRowThreads, 0, static_cast<int>(rows)};
}

}  // namespace

void Softmax(const Queue& queue, int64_t rows, const RowParts& parts, const float* x, float* y,
             void* scratch) {
  if (parts.count > 1) {
    auto* const partials = static_cast<ExpSum*>(scratch);
    Launch(queue, PartGrid(rows, parts), SumPartOfSoftmax, parts, x, partials);
    return Launch(queue, PartGrid(rows, parts), FinishPartOfSoftmax, parts, partials, x, y);
  }
  const int64_t columns = parts.row_length;
  if (!IsShortRow(columns, sizeof(float)))
    return Launch(queue, LongGrid(rows), LongSoftmax, rows, columns, x, y);
  const RowLayout layout = {rows, columns, 1};
  Launch(queue, Short::GridFor(layout), ShortSoftmax, layout, Short::ThreadsPerRow(layout), x, y);
}

void SoftmaxGradient(const Queue& queue, int64_t rows, const RowParts& parts, const float* y,
                     const float* dy, float* dx, void* scratch) {
  if (parts.count > 1) {
    auto* const partials = static_cast<double*>(scratch);
    Launch(queue, PartGrid(rows, parts), SumPartOfGradient, parts, y, dy, partials);
    return Launch(queue, PartGrid(rows, parts), FinishPartOfGradient, parts, partials, y, dy, dx);
  }
  const int64_t columns = parts.row_length;
  if (!IsShortRow(columns, sizeof(float))) {
    return Launch(queue, LongGrid(rows), LongSoftmaxGradient, rows, columns, y, dy, dx);
  }
  const RowLayout layout = {rows, columns, 1};
  Launch(queue, Short::GridFor(layout), ShortSoftmaxGradient, layout, Short::ThreadsPerRow(layout),
         y, dy, dx);
}

}  // namespace doppio::ops::cuda
