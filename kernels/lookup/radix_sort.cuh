// A stable radix sort, from the lowest digit up. A pass counts each chunk's digits, and then moves
// the items to their places. Only lookup_kernels.cu includes this.
#pragma once

#include "doppio/kernels/cuda/thread_group.cuh"
#include "doppio/kernels/lookup/lookup_kernels.h"

namespace doppio::ops::cuda {
namespace {

// Each thread of a block keeps the books of one digit.
constexpr int kMostDigitBits = 8;
constexpr int kDigits = 1 << kMostDigitBits;
constexpr int kSortWarps = kBlockSize / kWarpSize;
static_assert(kDigits == kBlockSize);

// It moves in one instruction.
struct alignas(sizeof(KeyedPosition)) SortItem : KeyedPosition {};

constexpr Chunks SortChunks(int64_t count) { return {count, 2048}; }

// Some bits of a key's distance from the least.
struct Digit {
  __device__ int Of(int64_t key) const {
    const uint64_t distance = static_cast<uint64_t>(key) - static_cast<uint64_t>(least);
    return static_cast<int>(distance >> shift & ((1U << bits) - 1));
  }

  int64_t least;
  int shift;
  int bits;
};

// `counts` is [chunks, kDigits].
__global__ void __launch_bounds__(kBlockSize, kMinBlocksPerSm)
    CountDigitsKernel(Chunks chunks, Digit digit, const SortItem* items, unsigned* counts) {
  unsigned* own = SharedArray<unsigned>();
  for (int64_t chunk = blockIdx.x; chunk < chunks.count(); chunk += gridDim.x) {
    own[ThreadInBlock()] = 0;
    __syncthreads();
#pragma unroll 4
    for (int64_t i = chunks.Begin(chunk) + ThreadInBlock(); i < chunks.End(chunk); i += kBlockSize)
      atomicAdd(&own[digit.Of(items[i].key)], 1U);
    __syncthreads();
    counts[chunk * kDigits + ThreadInBlock()] = own[ThreadInBlock()];
  }
}

// The lanes of the warp that are `present` and have the same digit as this one.
__device__ inline unsigned LanesWithDigit(int value, int bits, bool present) {
  unsigned lanes = __ballot_sync(kFullMask, present);
  for (int bit = 0; bit < bits; ++bit) {
    const int own = value >> bit & 1;
    const unsigned ones = __ballot_sync(kFullMask, own);
    lanes &= own != 0 ? ones : ~ones;
  }
  return lanes;
}

// An item goes after those with a lower digit, and after those with its own that come in earlier
// chunks, tiles, warps and lanes.
__global__ void __launch_bounds__(kBlockSize, kMinBlocksPerSm)
    PlaceByDigitKernel(Chunks chunks, Digit digit, const unsigned* counts, const SortItem* from,
                       SortItem* to) {
  // Both are [warps, kDigits], for the tile at hand.
  int64_t* starts = SharedArray<int64_t>();
  int* sizes = reinterpret_cast<int*>(starts + kSortWarps * kDigits);
  const int thread = ThreadInBlock();
  for (int warp = 0; warp < kSortWarps; ++warp) sizes[warp * kDigits + thread] = 0;

  for (int64_t chunk = blockIdx.x; chunk < chunks.count(); chunk += gridDim.x) {
    int64_t next = 0;
    int64_t total = 0;
#pragma unroll 8
    for (int64_t other = 0; other < chunks.count(); ++other) {
      if (other == chunk) next = total;
      total += counts[other * kDigits + thread];
    }
    next += BlockScan(total).before;

    for (int64_t tile = chunks.Begin(chunk); tile < chunks.End(chunk); tile += kBlockSize) {
      const bool present = tile + thread < chunks.End(chunk);
      const SortItem item = from[present ? tile + thread : tile];
      const int value = digit.Of(item.key);
      const unsigned peers = LanesWithDigit(value, digit.bits, present);
      const int rank = __popc(peers & ((1U << LaneInWarp()) - 1));
      const int cell = thread / kWarpSize * kDigits + value;
      if (present && rank == 0) sizes[cell] = __popc(peers);
      __syncthreads();
      for (int own = thread; own < kSortWarps * kDigits; own += kDigits) {
        starts[own] = next;
        next += sizes[own];
        sizes[own] = 0;
      }
      __syncthreads();
      if (present) to[starts[cell] + rank] = item;
    }
  }
}

class RadixSort {
 public:
  // A key outside `range` is only misplaced.
  RadixSort(int64_t count, KeyRange range, std::byte* scratch)
      : count_(count), least_(range.least), items_(reinterpret_cast<SortItem*>(scratch)) {
    const auto span = static_cast<uint64_t>(range.greatest) - static_cast<uint64_t>(range.least);
    bits_ = range.greatest > range.least ? static_cast<int>(std::bit_width(span)) : 0;
  }

  // Where to write the items, so that the last pass leaves them at the start of the scratch.
  SortItem* unsorted() const { return Buffer(passes()); }

  const KeyedPosition* Run(const Queue& queue) const {
    constexpr size_t kTileBytes = (sizeof(int64_t) + sizeof(int)) * kSortWarps * kDigits;
    auto* counts = reinterpret_cast<unsigned*>(items_ + 2 * count_);
    const Chunks chunks = SortChunks(count_);
    Digit digit = {least_, 0, 0};
    for (int left = passes(); left > 0; --left, digit.shift += digit.bits) {
      digit.bits = (bits_ - digit.shift) / left;
      Launch(queue, {chunks.count(), kBlockSize, kDigits * sizeof(unsigned)}, CountDigitsKernel,
             chunks, digit, Buffer(left), counts);
      Launch(queue, {chunks.count(), kBlockSize, kTileBytes}, PlaceByDigitKernel, chunks, digit,
             counts, Buffer(left), Buffer(left - 1));
    }
    return items_;
  }

 private:
  int passes() const { return static_cast<int>(CeilDiv(bits_, kMostDigitBits)); }
  SortItem* Buffer(int passes_left) const { return items_ + passes_left % 2 * count_; }

  int64_t count_;
  int64_t least_;
  SortItem* items_;
  int bits_;
};

}  // namespace
}  // namespace doppio::ops::cuda
