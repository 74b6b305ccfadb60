// A thread group (see thread_group.cuh) holds a row in its registers. What does not fit there is
// read again for each pass.
#include <cmath>

#include "doppio/compiler/fused/row_norm_kernels.h"
#include "doppio/kernels/cuda/pack.cuh"
#include "doppio/kernels/cuda/thread_group.cuh"

namespace doppio::ops::cuda {
namespace {

using Floats = Pack<float>;
// The means over a row of x - origin, and of its square.
using Moments = std::array<float, 2>;

constexpr int kSize = kPackSize<float>;
constexpr int kHeldPacks = 4;
constexpr int kMostThreads = 512;

// One thread's packs of a row.
class HeldRow {
 public:
  __device__ __forceinline__ HeldRow(const float* x, int64_t length, int width)
      : x_(x), length_(length), width_(width) {
#pragma unroll
    for (int k = 0; k < kHeldPacks; ++k) held_[k] = RangeOf(k).Load(x);
  }

  // Calls `visit(range, pack)`.
  template <class Visit>
  __device__ __forceinline__ void ForEach(const Visit& visit) const {
#pragma unroll
    for (int k = 0; k < kHeldPacks; ++k) visit(RangeOf(k), held_[k]);
#pragma unroll 2
    for (int64_t k = kHeldPacks; RangeOf(k).count > 0; ++k) visit(RangeOf(k), RangeOf(k).Load(x_));
  }

  // Every thread of the block must call it. `share` is 1 over the row's length.
  __device__ __forceinline__ Moments MomentsAround(float origin, double share) const {
    double first = 0;
    double second = 0;
    ForEach([&](PackRange<float> at, const Floats& x) {
      const Floats d = Floats::Of([&](int e) { return e < at.count ? x[e] - origin : 0; });
      first += (d[0] + d[1]) + (d[2] + d[3]);
      second += (d[0] * d[0] + d[1] * d[1]) + (d[2] * d[2] + d[3] * d[3]);
    });
    const Moments own = {static_cast<float>(first * share), static_cast<float>(second * share)};
    return GroupReduce(own, width_, [](const Moments& a, const Moments& b) {
      return Moments{a[0] + b[0], a[1] + b[1]};
    });
  }

 private:
  __device__ __forceinline__ PackRange<float> RangeOf(int64_t k) const {
    const int64_t first = (k * width_ + (ThreadInBlock() & (width_ - 1))) * kSize;
    return PackRange<float>::From(first, length_ - first);
  }

  const float* x_;
  int64_t length_;
  int width_;
  Floats held_[kHeldPacks];
};

__global__ void __launch_bounds__(kMostThreads)
    RowNormKernel(const __grid_constant__ RowNormJob job, int width, double share) {
  const int rows_per_block = ThreadsInBlock() / width;
  for (int64_t first = int64_t{blockIdx.x} * rows_per_block; first < job.rows;
       first += int64_t{gridDim.x} * rows_per_block) {
    const int64_t row = first + ThreadInBlock() / width;
    const int64_t start = row < job.rows ? row * job.length : 0;
    const HeldRow held(job.x + start, row < job.rows ? job.length : 0, width);
    // The second pass starts from the mean, so that nothing cancels, and finds what its rounding
    // left over.
    const float origin = job.centered ? held.MomentsAround(0, share)[0] : 0;
    const Moments moments = held.MomentsAround(origin, share);
    const float rest = job.centered ? moments[0] : 0;
    const float variance = moments[1] - rest * rest;
    const float inverse = 1 / sqrtf((variance < 0 ? 0 : variance) + job.epsilon);
    held.ForEach([&](PackRange<float> at, const Floats& x) {
      Floats y = MapPack([=](float value) { return (value - origin - rest) * inverse; }, x);
      if (job.scale != nullptr)
        y = MapPack([](float a, float b) { return a * b; }, y, at.Load(job.scale));
      if (job.shift != nullptr)
        y = MapPack([](float a, float b) { return a + b; }, y, at.Load(job.shift));
      at.Store(y, job.y + start);
    });
  }
}

}  // namespace

void NormalizeRows(const Queue& queue, const RowNormJob& job) {
  const auto wanted = static_cast<uint64_t>(CeilDiv(job.length, kHeldPacks * kSize));
  const auto width = static_cast<int>(std::bit_ceil(std::min<uint64_t>(wanted, kMostThreads)));
  const int threads = width > kWarpSize ? width : kBlockSize;
  Launch(queue, {CeilDiv(job.rows, threads / width), threads}, RowNormKernel, job, width,
         1 / static_cast<double>(job.length));
}

}  // namespace doppio::ops::cuda
