// Each direction takes three launches: count the bits of each tile, scan the counts, move the
// values. A thread holds one word of a tile, and its warp goes through their 32 words together.
#include "doppio/operators/bitmask/bitmask_kernels.h"
#include "doppio/operators/bitmask/words.cuh"
#include "doppio/operators/cuda/pack.cuh"
#include "doppio/operators/cuda/team.cuh"

namespace doppio::ops::cuda {
namespace {

static_assert(Places::kInATile == kBlockSize * kWordBits);
constexpr int kScanThreads = 1024;
// A thread moves four places at a time. They are always in one row.
constexpr int kQuad = 4;

// Calls `body(tile, the first place of this thread's warp)`.
template <class Body>
__device__ __forceinline__ void ForEachTile(const Places& places, const Body& body) {
  for (int64_t tile = blockIdx.x; tile < places.tiles(); tile += gridDim.x) {
    body(tile, tile * Places::kInATile + (ThreadInBlock() - LaneInWarp()) * kWordBits);
  }
}

// This thread's, without the padding.
__device__ __forceinline__ uint32_t OwnWord(const Places& places, const uint8_t* bitmask,
                                            int64_t warp_start) {
  const int64_t first = warp_start + LaneInWarp() * kWordBits;
  uint32_t word = LoadWord(bitmask, first / 8, (places.count() - first) / 8);
  const int used = static_cast<int>(places.columns % 8);
  if (used == 0) return word;
#pragma unroll
  for (int bit = 0; bit < kWordBits; bit += 8) {
    if (places.pitch.Divide(first + bit + 8).remainder == 0)
      word &= ~((0xffU >> used << used) << bit);
  }
  return word;
}

__device__ __forceinline__ void CountTile(uint32_t word, int64_t tile, int64_t* counts) {
  const int count = SumTeam(__popc(word), kBlockSize);
  if (ThreadInBlock() == 0) counts[tile] = count;
}

template <class T>
__global__ void __launch_bounds__(kBlockSize)
    MarkKernel(const __grid_constant__ Places places, T significant, const T* x, uint8_t* bitmask,
               int64_t* counts) {
  constexpr int kInFlight = 8;
  ForEachTile(places, [&](int64_t tile, int64_t warp_start) {
    uint32_t own = 0;
    for (int batch = 0; batch < kWarpSize && warp_start + batch * kWordBits < places.count();
         batch += kInFlight) {
      T elements[kInFlight];
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        const auto [row, column] =
            places.pitch.Divide(warp_start + (batch + k) * kWordBits + LaneInWarp());
        elements[k] =
            row < places.rows && column < places.columns ? x[row * places.columns + column] : 0;
      }
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        const uint32_t word = __ballot_sync(kAllLanes, (elements[k] & significant) != 0);
        if (batch + k == LaneInWarp()) own = word;
      }
    }
    const int64_t first = warp_start / 8 + LaneInWarp() * 4;
    const auto bytes =
        Pack<uint8_t, 4>::Of([=](int e) { return static_cast<uint8_t>(own >> 8 * e); });
    Stretch<4>::From(first, places.count() / 8 - first).Store(bytes, bitmask);
    CountTile(own, tile, counts);
  });
}

__global__ void __launch_bounds__(kBlockSize)
    CountKernel(const __grid_constant__ Places places, const uint8_t* bitmask, int64_t* counts) {
  ForEachTile(places, [&](int64_t tile, int64_t warp_start) {
    CountTile(OwnWord(places, bitmask, warp_start), tile, counts);
  });
}

// One block turns the counts into starts, and appends the total.
__global__ void __launch_bounds__(kScanThreads) ScanKernel(int64_t tiles, int64_t* counts) {
  const int64_t share = CeilDiv(tiles, ThreadsInBlock());
  const int64_t begin = ThreadInBlock() * share;
  const int64_t end = begin + share < tiles ? begin + share : tiles;
  int64_t own = 0;
  for (int64_t i = begin; i < end; ++i) own += counts[i];
  const Scan<int64_t> scan = ScanBlock(own);
  int64_t start = scan.before;
  for (int64_t i = begin; i < end; ++i) {
    const int64_t count = counts[i];
    counts[i] = start;
    start += count;
  }
  if (ThreadInBlock() == 0) counts[tiles] = scan.total;
}

void ScanTiles(const Queue& queue, const Places& places, int64_t* counts) {
  const auto warps = static_cast<int>(
      std::min<int64_t>(CeilDiv(places.tiles(), kWarpSize), kScanThreads / kWarpSize));
  Launch(queue, {1, warps * kWarpSize}, ScanKernel, places.tiles(), counts);
}

struct Quad {
  Stretch<kQuad> elements;  // In the dense tensor.
  uint32_t bits;
  int64_t first_value;
  int64_t row;
  bool starts_row;
};

// Calls `visit(Quad)` for all that have elements. Neighbouring threads get neighbouring ones.
template <class Visit>
__device__ __forceinline__ void ForEachQuad(const Places& places, const uint8_t* bitmask,
                                            const int64_t* starts, const Visit& visit) {
  ForEachTile(places, [&](int64_t tile, int64_t warp_start) {
    const uint32_t own = OwnWord(places, bitmask, warp_start);
    const int own_start = ScanBlock(__popc(own)).before;
    const int64_t tile_start = starts[tile];
    if (warp_start >= places.count()) return;
#pragma unroll 4
    for (int place = LaneInWarp() * kQuad; place < kWarpSize * kWordBits;
         place += kWarpSize * kQuad) {
      const uint32_t word = __shfl_sync(kAllLanes, own, place / kWordBits);
      const int word_start = __shfl_sync(kAllLanes, own_start, place / kWordBits);
      const int bit = place % kWordBits;
      const auto [row, column] = places.pitch.Divide(warp_start + place);
      if (row >= places.rows || column >= places.columns) continue;
      visit(Quad{Stretch<kQuad>::From(row * places.columns + column, places.columns - column),
                 word >> bit & LowBits(kQuad), tile_start + word_start + RankOf(word, bit), row,
                 column == 0});
    }
  });
}

template <class T>
__global__ void __launch_bounds__(kBlockSize)
    GatherKernel(const __grid_constant__ Places places, const T* __restrict__ x,
                 const uint8_t* bitmask, const int64_t* starts, T* __restrict__ values,
                 int64_t* __restrict__ row_offsets) {
  ForEachQuad(places, bitmask, starts, [&](const Quad& quad) {
    if (quad.starts_row) row_offsets[quad.row] = quad.first_value;
    if (quad.bits == 0) return;
    const Pack<T, kQuad> elements = quad.elements.Load(x);
#pragma unroll
    for (int e = 0; e < kQuad; ++e) {
      if ((quad.bits >> e & 1) != 0) values[quad.first_value + RankOf(quad.bits, e)] = elements[e];
    }
  });
}

template <class T>
__global__ void __launch_bounds__(kBlockSize)
    ExpandKernel(const __grid_constant__ Places places, SparseParts<T> parts, const int64_t* starts,
                 T* __restrict__ x, FaultSink faults) {
  const int64_t total = starts[places.tiles()];
  if (total != parts.value_count && blockIdx.x == 0 && ThreadInBlock() == 0) {
    Report(faults, places.rows, parts.value_count, total);
  }
  ForEachQuad(places, parts.bitmask, starts, [&](const Quad& quad) {
    if (quad.starts_row && parts.row_offsets[quad.row] != quad.first_value) {
      Report(faults, quad.row, parts.row_offsets[quad.row], quad.first_value);
    }
    const uint32_t bits = total <= parts.value_count ? quad.bits : 0;
    quad.elements.Store(
        Pack<T, kQuad>::Of([&](int e) -> T {
          return (bits >> e & 1) != 0 ? parts.values[quad.first_value + RankOf(bits, e)] : 0;
        }),
        x);
  });
}

}  // namespace

template <class T>
void BitmaskKernels<T>::Mark(const Queue& queue, const Places& places, T significant, const T* x,
                             uint8_t* bitmask, int64_t* starts) {
  Launch(queue, {places.tiles()}, MarkKernel<T>, places, significant, x, bitmask, starts);
  ScanTiles(queue, places, starts);
}

template <class T>
void BitmaskKernels<T>::Gather(const Queue& queue, const Places& places, const T* x,
                               const uint8_t* bitmask, const int64_t* starts, T* values,
                               int64_t* row_offsets) {
  Launch(queue, {places.tiles()}, GatherKernel<T>, places, x, bitmask, starts, values, row_offsets);
}

template <class T>
void BitmaskKernels<T>::Expand(const Queue& queue, const Places& places,
                               const SparseParts<T>& parts, int64_t* starts, T* x) {
  Launch(queue, {places.tiles()}, CountKernel, places, parts.bitmask, starts);
  ScanTiles(queue, places, starts);
  Launch(queue, {places.tiles()}, ExpandKernel<T>, places, parts, starts, x, queue.faults);
}

template struct BitmaskKernels<uint8_t>;
template struct BitmaskKernels<uint16_t>;
template struct BitmaskKernels<uint32_t>;
template struct BitmaskKernels<uint64_t>;

}  // namespace doppio::ops::cuda
