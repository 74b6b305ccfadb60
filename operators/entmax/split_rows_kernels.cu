// Candidates are packed by part, then by thread, then by position, so their order never varies.
#include <cmath>
#include <limits>

#include "doppio/kernels/cuda/thread_group.cuh"
#include "doppio/operators/entmax/row_span.cuh"
#include "doppio/operators/entmax/split_rows_kernels.h"

namespace doppio::ops::cuda {
namespace {

static_assert(SplitRows<float>::kThreadsPerPart == kBlockSize && RowParts::kMaxCount <= kBlockSize);

template <class T>
constexpr T kMaskedLogit = -std::numeric_limits<T>::infinity();

// A NaN is one.
template <class T>
__device__ __forceinline__ bool IsCandidate(T value, T cutoff) {
  return !(value <= cutoff);
}

// Ignores NaNs.
template <class T>
__device__ __forceinline__ T GroupMax(T value, int width) {
  return GroupReduce(value, width, [](T a, T b) { return std::fmax(a, b); });
}

// Among the parts of all rows.
__device__ __forceinline__ int64_t PartNumber() {
  return int64_t{blockIdx.y} * gridDim.x + blockIdx.x;
}

template <class T>
__device__ __forceinline__ RowSpan<T> OwnPart(const RowJob& job, const SplitRows<T>& split) {
  const RowLayout& layout = job.layout;
  return {layout.Start(blockIdx.y) + split.parts.Start(blockIdx.x) * layout.inner,
          split.parts.LengthOf(blockIdx.x), layout.inner};
}

// The offset of this thread's first candidate in its packed row.
template <class T>
__device__ __forceinline__ int64_t FirstPackedOffset(const SplitRows<T>& split) {
  const int32_t* const counts = split.counts + int64_t{blockIdx.y} * gridDim.x;
  const int32_t earlier = GroupSum(threadIdx.x < blockIdx.x ? counts[threadIdx.x] : 0, kBlockSize);
  return int64_t{1} + earlier + split.starts[PartNumber() * kBlockSize + threadIdx.x];
}

template <class T>
__global__ void __launch_bounds__(kBlockSize, kMinBlocksPerSm)
    MaximaKernel(const __grid_constant__ RowJob job, const __grid_constant__ SplitRows<T> split) {
  T top = kMaskedLogit<T>;
  OwnPart(job, split).ForEach(job.values, [&](int64_t, int, T value) {
    top = std::fmax(top, value);
  });
  const int width = kBlockSize / split.groups;
  top = GroupMax(top, width);
  if (ThreadInBlock() % width == 0)
    split.maxima[PartNumber() * split.groups + ThreadInBlock() / width] = top;
}

// As in LongRows::FindCutoff. Each block of a row finds the same one, which spares a launch.
template <class T>
__device__ __forceinline__ T CutoffOfLogits(const SplitRows<T>& split) {
  const int count = split.parts.count * split.groups;
  const T* const maxima = split.maxima + int64_t{blockIdx.y} * count;
  const T* const mapped = split.mapped_maxima + int64_t{blockIdx.y} * count;
  T top = kMaskedLogit<T>;
  for (int i = ThreadInBlock(); i < count; i += kBlockSize) top = std::fmax(top, maxima[i]);
  top = GroupMax(top, kBlockSize);
  T cutoff = kMaskedLogit<T>;
  for (int i = ThreadInBlock(); i < count; i += kBlockSize) {
    if (mapped[i] == 0 && maxima[i] < top) cutoff = std::fmax(cutoff, maxima[i]);
  }
  return GroupMax(cutoff, kBlockSize);
}

template <class T>
__global__ void __launch_bounds__(kBlockSize, kMinBlocksPerSm)
    CountKernel(const __grid_constant__ RowJob job, const __grid_constant__ SplitRows<T> split) {
  const T cutoff = split.groups > 0 ? CutoffOfLogits(split) : 0;
  int32_t count = 0;
  OwnPart(job, split).ForEach(job.values, [&](int64_t, int, T value) {
    count += IsCandidate(value, cutoff) ? 1 : 0;
  });
  const ScanResult<int32_t> counts = BlockScan(count);
  split.starts[PartNumber() * kBlockSize + threadIdx.x] = counts.before;
  if (threadIdx.x != 0) return;
  split.counts[PartNumber()] = counts.total;
  if (blockIdx.x == 0) split.cutoffs[blockIdx.y] = cutoff;
}

template <class T>
__global__ void __launch_bounds__(kBlockSize, kMinBlocksPerSm)
    PackKernel(const __grid_constant__ RowJob job, const __grid_constant__ SplitRows<T> split) {
  T* const values = split.values + blockIdx.y * split.capacity;
  T* const other = split.other + blockIdx.y * split.capacity;
  const T cutoff = split.cutoffs[blockIdx.y];
  const RowSpan<T> part = OwnPart(job, split);
  int64_t next = FirstPackedOffset(split);
  part.ForEach(job.values, [&](int64_t position, int, T value) {
    if (!IsCandidate(value, cutoff)) return;
    if (job.other.data != nullptr) other[next] = Read<T>(job.other, part.Offset(position));
    values[next++] = value;
  });
  if (blockIdx.x + 1 != gridDim.x || threadIdx.x + 1 != kBlockSize) return;
  split.lengths[blockIdx.y] = next;
  values[0] = split.groups > 0 ? kMaskedLogit<T> : 0;
  other[0] = 0;
}

template <class T>
__global__ void __launch_bounds__(kBlockSize, kMinBlocksPerSm)
    UnpackKernel(const __grid_constant__ RowJob job, const __grid_constant__ SplitRows<T> split) {
  const T* const results = split.other + blockIdx.y * split.capacity;
  const T rest = results[0];
  const T cutoff = split.cutoffs[blockIdx.y];
  const RowSpan<T> part = OwnPart(job, split);
  int64_t next = FirstPackedOffset(split);
  part.ForEachPack(job.values, [&](int64_t first, const Pack<T>& values) {
    const auto result = [&](int e) {
      return first + e < part.length && IsCandidate(values[e], cutoff) ? results[next++] : rest;
    };
    part.Store(Pack<T>::Of(result), job.results, first);
  });
}

Grid GridOfParts(const RowJob& job, const RowParts& parts) {
  return {.blocks = parts.count, .height = static_cast<int>(job.layout.rows())};
}

}  // namespace

template <class T>
void SplitRows<T>::FindMaxima(const Queue& queue, const RowJob& job) const {
  Launch(queue, GridOfParts(job, parts), MaximaKernel<T>, job, *this);
}

template <class T>
void SplitRows<T>::PackCandidates(const Queue& queue, const RowJob& job) const {
  Launch(queue, GridOfParts(job, parts), CountKernel<T>, job, *this);
  Launch(queue, GridOfParts(job, parts), PackKernel<T>, job, *this);
}

template <class T>
void SplitRows<T>::UnpackResults(const Queue& queue, const RowJob& job) const {
  Launch(queue, GridOfParts(job, parts), UnpackKernel<T>, job, *this);
}

template struct SplitRows<float>;
template struct SplitRows<double>;

}  // namespace doppio::ops::cuda
