// Compressing and decompressing take three launches each: count the set bits of each tile, scan the
// counts, move the values. A thread holds one mask word, and a warp works on its 32 together.
#include "doppio/kernels/cuda/pack.cuh"
#include "doppio/kernels/cuda/thread_group.cuh"
#include "doppio/operators/bitmask/bitmask_kernels.h"
#include "doppio/operators/bitmask/words.cuh"

namespace doppio::ops::cuda {
namespace {

static_assert(MaskShape::kTileBits == kBlockSize * kWordBits);
constexpr int kScanThreads = 1024;
// A thread moves a quad of four elements at a time. Rows are padded to 8, so it never spans two.
constexpr int kQuad = 4;

// Calls `body(tile, the first bit of this thread's warp)`.
template <class Body>
__device__ __forceinline__ void ForEachTile(const MaskShape& mask, const Body& body) {
  for (int64_t tile = blockIdx.x; tile < mask.tiles(); tile += gridDim.x) {
    body(tile, tile * MaskShape::kTileBits + (ThreadInBlock() - LaneInWarp()) * kWordBits);
  }
}

// This thread's mask word, with the rows' padding bits cleared.
__device__ __forceinline__ uint32_t ThreadWord(const MaskShape& mask, const uint8_t* bitmask,
                                               int64_t warp_start) {
  const int64_t first = warp_start + LaneInWarp() * kWordBits;
  uint32_t word = LoadWord(bitmask, first / 8, (mask.count() - first) / 8);
  const int used = static_cast<int>(mask.columns % 8);
  if (used == 0) return word;
#pragma unroll
  for (int bit = 0; bit < kWordBits; bit += 8) {
    if (mask.pitch.Divide(first + bit + 8).remainder == 0)
      word &= ~((0xffU >> used << used) << bit);
  }
  return word;
}

__device__ __forceinline__ void CountTile(uint32_t word, int64_t tile, int64_t* counts) {
  const int count = GroupSum(__popc(word), kBlockSize);
  if (ThreadInBlock() == 0) counts[tile] = count;
}

template <class T>
__global__ void __launch_bounds__(kBlockSize)
    BuildMaskKernel(const __grid_constant__ MaskShape mask, T significant, const T* x,
                    uint8_t* bitmask, int64_t* counts) {
  constexpr int kInFlight = 8;
  ForEachTile(mask, [&](int64_t tile, int64_t warp_start) {
    uint32_t thread_word = 0;
    for (int batch = 0; batch < kWarpSize && warp_start + batch * kWordBits < mask.count();
         batch += kInFlight) {
      T elements[kInFlight];
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        const auto [row, column] =
            mask.pitch.Divide(warp_start + (batch + k) * kWordBits + LaneInWarp());
        elements[k] = row < mask.rows && column < mask.columns ? x[row * mask.columns + column] : 0;
      }
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        const uint32_t word = __ballot_sync(kFullMask, (elements[k] & significant) != 0);
        if (batch + k == LaneInWarp()) thread_word = word;
      }
    }
    const int64_t first = warp_start / 8 + LaneInWarp() * 4;
    const auto bytes =
        Pack<uint8_t, 4>::Of([=](int e) { return static_cast<uint8_t>(thread_word >> 8 * e); });
    ElementRange<4>::From(first, mask.count() / 8 - first).Store(bytes, bitmask);
    CountTile(thread_word, tile, counts);
  });
}

__global__ void __launch_bounds__(kBlockSize)
    CountKernel(const __grid_constant__ MaskShape mask, const uint8_t* bitmask, int64_t* counts) {
  ForEachTile(mask, [&](int64_t tile, int64_t warp_start) {
    CountTile(ThreadWord(mask, bitmask, warp_start), tile, counts);
  });
}

// One block turns the counts into exclusive prefix sums, and appends the total.
__global__ void __launch_bounds__(kScanThreads) ScanKernel(int64_t tiles, int64_t* counts) {
  const int64_t share = CeilDiv(tiles, ThreadsInBlock());
  const int64_t begin = ThreadInBlock() * share;
  const int64_t end = begin + share < tiles ? begin + share : tiles;
  int64_t sum = 0;
  for (int64_t i = begin; i < end; ++i) sum += counts[i];
  const ScanResult<int64_t> scan = BlockScan(sum);
  int64_t start = scan.before;
  for (int64_t i = begin; i < end; ++i) {
    const int64_t count = counts[i];
    counts[i] = start;
    start += count;
  }
  if (ThreadInBlock() == 0) counts[tiles] = scan.total;
}

void ScanTiles(const Queue& queue, const MaskShape& mask, int64_t* counts) {
  const auto warps = static_cast<int>(
      std::min<int64_t>(CeilDiv(mask.tiles(), kWarpSize), kScanThreads / kWarpSize));
  Launch(queue, {1, warps * kWarpSize}, ScanKernel, mask.tiles(), counts);
}

struct Quad {
  ElementRange<kQuad> elements;  // In the dense tensor.
  uint32_t bits;
  int64_t first_value;
  int64_t row;
  bool starts_row;
};

// Calls `visit(Quad)` for each quad that is not padding. Adjacent threads get adjacent quads.
template <class Visit>
__device__ __forceinline__ void ForEachQuad(const MaskShape& mask, const uint8_t* bitmask,
                                            const int64_t* starts, const Visit& visit) {
  ForEachTile(mask, [&](int64_t tile, int64_t warp_start) {
    const uint32_t thread_word = ThreadWord(mask, bitmask, warp_start);
    const int thread_start = BlockScan(__popc(thread_word)).before;
    const int64_t tile_start = starts[tile];
    if (warp_start >= mask.count()) return;
#pragma unroll 4
    for (int offset = LaneInWarp() * kQuad; offset < kWarpSize * kWordBits;
         offset += kWarpSize * kQuad) {
      const uint32_t word = __shfl_sync(kFullMask, thread_word, offset / kWordBits);
      const int word_start = __shfl_sync(kFullMask, thread_start, offset / kWordBits);
      const int bit = offset % kWordBits;
      const auto [row, column] = mask.pitch.Divide(warp_start + offset);
      if (row >= mask.rows || column >= mask.columns) continue;
      visit(Quad{ElementRange<kQuad>::From(row * mask.columns + column, mask.columns - column),
                 word >> bit & LowBits(kQuad), tile_start + word_start + BitsBelow(word, bit), row,
                 column == 0});
    }
  });
}

template <class T>
__global__ void __launch_bounds__(kBlockSize)
    GatherKernel(const __grid_constant__ MaskShape mask, const T* __restrict__ x,
                 const uint8_t* bitmask, const int64_t* starts, T* __restrict__ values,
                 int64_t* __restrict__ row_offsets) {
  ForEachQuad(mask, bitmask, starts, [&](const Quad& quad) {
    if (quad.starts_row) row_offsets[quad.row] = quad.first_value;
    if (quad.bits == 0) return;
    const Pack<T, kQuad> elements = quad.elements.Load(x);
#pragma unroll
    for (int e = 0; e < kQuad; ++e) {
      if ((quad.bits >> e & 1) != 0)
        values[quad.first_value + BitsBelow(quad.bits, e)] = elements[e];
    }
  });
}

template <class T>
__global__ void __launch_bounds__(kBlockSize)
    ExpandKernel(const __grid_constant__ MaskShape mask, SparseParts<T> parts,
                 const int64_t* starts, T* __restrict__ x, FaultSink faults) {
  const int64_t total = starts[mask.tiles()];
  if (total != parts.value_count && blockIdx.x == 0 && ThreadInBlock() == 0) {
    ReportFault(faults, mask.rows, parts.value_count, total);
  }
  ForEachQuad(mask, parts.bitmask, starts, [&](const Quad& quad) {
    if (quad.starts_row && parts.row_offsets[quad.row] != quad.first_value) {
      ReportFault(faults, quad.row, parts.row_offsets[quad.row], quad.first_value);
    }
    const uint32_t bits = total <= parts.value_count ? quad.bits : 0;
    quad.elements.Store(
        Pack<T, kQuad>::Of([&](int e) -> T {
          return (bits >> e & 1) != 0 ? parts.values[quad.first_value + BitsBelow(bits, e)] : 0;
        }),
        x);
  });
}

}  // namespace

template <class T>
void BitmaskKernels<T>::BuildMask(const Queue& queue, const MaskShape& mask, T significant,
                                  const T* x, uint8_t* bitmask, int64_t* starts) {
  Launch(queue, {mask.tiles()}, BuildMaskKernel<T>, mask, significant, x, bitmask, starts);
  ScanTiles(queue, mask, starts);
}

template <class T>
void BitmaskKernels<T>::Gather(const Queue& queue, const MaskShape& mask, const T* x,
                               const uint8_t* bitmask, const int64_t* starts, T* values,
                               int64_t* row_offsets) {
  Launch(queue, {mask.tiles()}, GatherKernel<T>, mask, x, bitmask, starts, values, row_offsets);
}

template <class T>
void BitmaskKernels<T>::Expand(const Queue& queue, const MaskShape& mask,
                               const SparseParts<T>& parts, int64_t* starts, T* x) {
  Launch(queue, {mask.tiles()}, CountKernel, mask, parts.bitmask, starts);
  ScanTiles(queue, mask, starts);
  Launch(queue, {mask.tiles()}, ExpandKernel<T>, mask, parts, starts, x, queue.faults);
}

template struct BitmaskKernels<uint8_t>;
template struct BitmaskKernels<uint16_t>;
template struct BitmaskKernels<uint32_t>;
template struct BitmaskKernels<uint64_t>;

}  // namespace doppio::ops::cuda
