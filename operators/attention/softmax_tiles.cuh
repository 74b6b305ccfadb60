// The tiles of softmax attention in shared memory, and their two products.
//
// A block is 16 *lines* of 16 *lanes*. A line has kRows rows. Lane l has their scores for the keys
// l, l + 16, l + 32 and l + 48 of a tile, and a pack of their sums in each *slice* of 64 columns.
#pragma once

#include <array>

#include "doppio/kernels/cuda/pack.cuh"
#include "doppio/operators/attention/softmax_attention_kernels.h"

namespace doppio::ops::cuda::softmax_tiles {

using Job = SoftmaxAttentionJob;
using Floats = Pack<float>;

constexpr int kSize = kPackSize<float>;
constexpr int kLanes = 16;
constexpr int kSlice = kLanes * kSize;
constexpr int kSlices = Job::kTileColumns / kSlice;

static_assert(kLanes * kLanes == kBlockSize && Job::kTileKeys == kSlice);

// The padding sends the rows that neighbouring lanes read to different banks.
using Tile = Floats[kSlice][kLanes + 1];

struct BlockMemory {
  Tile q_or_v;
  Tile k_or_weights;
  int64_t offsets[Job::kRowOperands][Job::kLargeTileRows];
  int visible_keys[Job::kLargeTileRows];  // 0 for a row past the end.
  // These are here to spare registers.
  const float* k;
  const float* v;  // At the first column.
  int64_t first_total;
  int first_column;
};

__device__ __forceinline__ int Least(int64_t a, int b) { return a < b ? static_cast<int>(a) : b; }

__device__ inline BlockMemory& memory() { return *SharedArray<BlockMemory>(); }
__device__ inline int line() { return ThreadInBlock() / kLanes; }
__device__ inline int lane() { return ThreadInBlock() % kLanes; }

// This lane's pack of the rows line, line + 16 and so on, which start at `offset(row)`. What lies
// outside the matrix is 0.
template <int kCount, class Offset>
__device__ __forceinline__ std::array<Floats, kCount> Fetch(const float* matrix, int rows,
                                                            int columns, const Offset& offset) {
  std::array<Floats, kCount> packs;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const int row = line() + i * kLanes;
    const int column = lane() * kSize;
    packs[i] = row < rows
                   ? PackRange<float>::From(offset(row) + column, columns - column).Load(matrix)
                   : Floats{};
  }
  return packs;
}

// Puts the columns from `column` on of Q, times the scale, and of K into their tiles. Every thread
// of the block must call it.
template <int kRows>
__device__ __forceinline__ void LoadQueriesAndKeys(const Job& job, int rows, int key, int keys,
                                                   int column) {
  const HeadMatrices& layout = job.k_matrices;
  const bool transposed = layout.column_stride != 1;
  const int columns = job.width - column;
  const int64_t pitch = transposed ? layout.column_stride : layout.row_stride;
  const auto k = Fetch<kSize>(memory().k + key * layout.row_stride + column * layout.column_stride,
                              transposed ? columns : keys, transposed ? keys : columns,
                              [=](int row) { return row * pitch; });
  __syncthreads();  // Earlier reads of the tiles must finish first.
#pragma unroll
  for (int i = 0; i < kSize; ++i) {
    const int row = line() + i * kLanes;
    if (!transposed) memory().k_or_weights[row][lane()] = k[i];
#pragma unroll
    for (int e = 0; e < kSize; ++e) {
      if (transposed)
        memory().k_or_weights[lane() * kSize + e][row / kSize].elements[row % kSize] = k[i][e];
    }
  }
  const auto q = Fetch<kRows>(job.q + column, rows, columns,
                              [](int row) { return memory().offsets[Job::kQ][row]; });
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    memory().q_or_v[line() + i * kLanes][lane()] =
        MapPack([&](float x) { return x * job.scale; }, q[i]);
  }
  __syncthreads();
}

// Adds the products of the first `packs` of Q's tile and K's.
template <int kRows>
__device__ __forceinline__ void MultiplyByKeys(int packs, Floats (&scores)[kRows]) {
#pragma unroll 2
  for (int pack = 0; pack < packs; ++pack) {
#pragma unroll
    for (int j = 0; j < kSize; ++j) {
      const Floats k = memory().k_or_weights[lane() + j * kLanes][pack];
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        const Floats q = memory().q_or_v[line() * kRows + i][pack];
#pragma unroll
        for (int e = 0; e < kSize; ++e) scores[i].elements[j] += q[e] * k[e];
      }
    }
  }
}

// Adds the product of the weights' tile and V's.
template <int kRows>
__device__ __forceinline__ void MultiplyByValues(Floats (&sums)[kRows]) {
#pragma unroll 2
  for (int pack = 0; pack < kLanes; ++pack) {
#pragma unroll
    for (int j = 0; j < kSize; ++j) {
      const Floats v = memory().q_or_v[pack + j * kLanes][lane()];
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        const Floats weights = memory().k_or_weights[line() * kRows + i][pack];
#pragma unroll
        for (int e = 0; e < kSize; ++e) sums[i].elements[e] += weights[j] * v[e];
      }
    }
  }
}

}  // namespace doppio::ops::cuda::softmax_tiles
