// One warp works on each row of the weights, with one lane for each bit of a mask word.
#include "doppio/kernels/cuda/any_float.cuh"
#include "doppio/kernels/cuda/thread_group.cuh"
#include "doppio/operators/bitmask/bitmask_kernels.h"
#include "doppio/operators/bitmask/words.cuh"

namespace doppio::ops::cuda {
namespace {

constexpr int kWarps = kBlockSize / kWarpSize;

template <class Body>
__device__ __forceinline__ void ForEachRow(int64_t count, const Body& body) {
  for (int64_t row = int64_t{blockIdx.x} * kWarps + ThreadInBlock() / kWarpSize; row < count;
       row += int64_t{gridDim.x} * kWarps) {
    body(row);
  }
}

// Calls `visit(column, weight)` over a row, with 0 for a pruned weight. Also checks that the row's
// offset plus its count of set bits is the next row's offset.
template <class T, class Visit>
__device__ __forceinline__ void ForEachWeight(const MaskShape& w, const SparseParts<T>& parts,
                                              int64_t row, const FaultSink& faults,
                                              const Visit& visit) {
  constexpr int kInFlight = 8;
  const int lane = LaneInWarp();
  const int64_t row_bytes = CeilDiv(w.columns, 8);
  const int64_t offset = parts.row_offsets[row];
  if (row == 0 && offset != 0 && lane == 0) ReportFault(faults, 0, offset, 0);
  // An earlier row reports an out-of-range offset. Here it only must not be followed.
  int64_t next = offset >= 0 && offset <= row * w.columns ? offset : parts.value_count;

  for (int64_t start = 0; start < w.columns; start += kWarpSize * kWordBits) {
    const int64_t first = start + lane * kWordBits;
    const auto columns = ElementRange<kWordBits>::From(first, w.columns - first);
    const uint32_t thread_word =
        LoadWord(parts.bitmask, row * row_bytes + first / 8, row_bytes - first / 8) &
        LowBits(columns.count);
    const ScanResult<int> scan = WarpScan(__popc(thread_word));
    const bool inside = next + scan.total <= parts.value_count;
    for (int batch = 0; batch < kWarpSize && start + batch * kWordBits < w.columns;
         batch += kInFlight) {
      T weights[kInFlight];
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        const uint32_t word = __shfl_sync(kFullMask, thread_word, batch + k);
        const int rank = __shfl_sync(kFullMask, scan.before, batch + k) + BitsBelow(word, lane);
        weights[k] = inside && (word >> lane & 1) != 0 ? parts.values[next + rank] : T{};
      }
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        const int64_t column = start + (batch + k) * kWordBits + lane;
        if (column < w.columns) visit(column, Widen(weights[k]));
      }
    }
    next += scan.total;
  }
  const int64_t end = row + 1 < w.rows ? parts.row_offsets[row + 1] : parts.value_count;
  if (next != end && lane == 0) ReportFault(faults, row + 1, end, next);
}

// Requires m <= kRows.
template <class T, int kRows>
__global__ void __launch_bounds__(kBlockSize, kMinBlocksPerSm)
    MultiplyKernel(const __grid_constant__ MaskShape w, SparseParts<T> parts, int m,
                   const float* __restrict__ x, const float* bias, float* __restrict__ y,
                   FaultSink faults) {
  ForEachRow(w.rows, [&](int64_t row) {
    float sums[kRows] = {};
    ForEachWeight(w, parts, row, faults, [&](int64_t column, float weight) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        if (kRows == 1 || i < m) sums[i] = fmaf(weight, x[i * w.columns + column], sums[i]);
      }
    });
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      if (i >= m) continue;
      const float sum = GroupSum(sums[i], kWarpSize);
      if (LaneInWarp() == 0) y[i * w.rows + row] = sum + (bias != nullptr ? bias[row] : 0);
    }
  });
}

template <class T>
__global__ void __launch_bounds__(kBlockSize)
    ExpandRowsKernel(const __grid_constant__ MaskShape w, SparseParts<T> parts, int64_t first,
                     int64_t count, float* __restrict__ panel, FaultSink faults) {
  ForEachRow(count, [&](int64_t row) {
    ForEachWeight(w, parts, first + row, faults, [&](int64_t column, float weight) {
      if (panel != nullptr) panel[row * w.columns + column] = weight;
    });
  });
}

}  // namespace

template <class T>
void BitmaskFCKernels<T>::Multiply(const Queue& queue, const MaskShape& w,
                                   const SparseParts<T>& parts, int m, const float* x,
                                   const float* bias, float* y) {
  Launch(queue, {CeilDiv(w.rows, kWarps)},
         m == 1 ? MultiplyKernel<T, 1> : MultiplyKernel<T, kMaxInputRows>, w, parts, m, x, bias, y,
         queue.faults);
}

template <class T>
void BitmaskFCKernels<T>::ExpandRows(const Queue& queue, const MaskShape& w,
                                     const SparseParts<T>& parts, int64_t first, int64_t count,
                                     float* panel) {
  Launch(queue, {CeilDiv(count, kWarps)}, ExpandRowsKernel<T>, w, parts, first, count, panel,
         queue.faults);
}

template struct BitmaskFCKernels<float>;
template struct BitmaskFCKernels<Float16>;
template struct BitmaskFCKernels<BFloat16>;

}  // namespace doppio::ops::cuda
