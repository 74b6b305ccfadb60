// Short rows, held in the registers of a team: part of a warp, a warp, or a block. A block's rows
// pass through a tile of shared memory, so that loads and stores coalesce at any length and stride.
#pragma once

#include "doppio/operators/common/row_layout.h"
#include "doppio/operators/cuda/short_rows.h"
#include "doppio/operators/cuda/stored.cuh"
#include "doppio/operators/cuda/team_rows.cuh"

namespace doppio::ops::cuda {

template <class T>
struct Registers {
  using Total = T;
  static constexpr int kCount = kHeldBytes / sizeof(T);

  template <class Body>
  HWY_INLINE void ForEach(const Body& body) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) body(i);
  }
};

// Every thread of the block must make each call.
template <class T>
class ShortRows {
 public:
  using Rows = TeamRows<T, Registers<T>>;
  static constexpr int kHeld = Registers<T>::kCount;

  // What a kernel declares for Rows to point into.
  struct Arrays {
    T values[kHeld];
    T other[kHeld];
    T spare[2][kHeld];
  };

  static int TeamWidth(const RowLayout& layout) {
    return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(CeilDiv(layout.length, kHeld))));
  }

  static Grid GridFor(const RowLayout& layout) {
    const int width = TeamWidth(layout);
    const int threads = width > kWarpSize ? width : kBlockSize;
    return {CeilDiv(layout.rows(), threads / width), threads,
            2 * Skewed(threads * kHeld) * sizeof(T)};
  }

  HWY_INLINE ShortRows(const RowLayout& layout, int width, Arrays& arrays)
      : rows{arrays.values, arrays.other, {arrays.spare[0], arrays.spare[1]}, {}, width},
        layout_(layout),
        length_(static_cast<int>(layout.length)),
        tile_rows_(ThreadsInBlock() / width),
        own_row_(ThreadInBlock() / width),
        first_column_(ThreadInBlock() % width * kHeld) {}

  // Calls `body(row)` for each of the block's turns. In the last, `row` may be past the end.
  template <class Body>
  HWY_INLINE void ForEachRow(const Body& body) {
    for (first_row_ = int64_t{blockIdx.x} * tile_rows_; first_row_ < layout_.rows();
         first_row_ += int64_t{gridDim.x} * tile_rows_) {
      const int64_t left = layout_.rows() - first_row_;
      present_rows_ = left < tile_rows_ ? static_cast<int>(left) : tile_rows_;
      body(first_row_ + own_row_);
    }
  }

  // Whether this thread speaks for its row.
  HWY_INLINE bool leads() const { return first_column_ == 0 && own_row_ < present_rows_; }

  // Either may be null, which leaves its array as it is.
  HWY_INLINE void Load(const StoredInput& values, T padding, const StoredInput& other) const {
    __syncthreads();  // The tiles' last use is over.
    if (values.data != nullptr) ToTile(values, Tile(0));
    if (other.data != nullptr) ToTile(other, Tile(1));
    __syncthreads();
    rows.ForEach([&](int i) {
      if (values.data != nullptr) rows.values[i] = Holds(i) ? Tile(0)[Own(i)] : padding;
      if (other.data != nullptr) rows.other[i] = Holds(i) ? Tile(1)[Own(i)] : 0;
    });
  }

  HWY_INLINE void Store(const StoredOutput& results) const {
    T* const tile = Tile(0);
    rows.ForEach([&](int i) {
      if (Holds(i)) tile[Own(i)] = rows.values[i];
    });
    __syncthreads();
    if (layout_.inner != 1) {
      return ForStridedElements(
          [&](int in_tile, int64_t at) { Write(tile[in_tile], results, at); });
    }
#pragma unroll
    for (int k = 0; k < kPacks; ++k) {
      const StretchOf<T> at = StretchAt(k);
      Write(Pack<T>::Of([&](int e) { return e < at.count ? tile[Skewed(PackStart(k) + e)] : 0; }),
            results, at);
    }
  }

  Rows rows;

 private:
  static constexpr int kPacks = kHeld / kPackSize<T>;

  // Threads work kHeld or a pack apart. A gap after each round of the banks keeps them from
  // meeting.
  static constexpr int Skewed(int position) {
    return position + position / static_cast<int>(128 / sizeof(T));
  }

  HWY_INLINE T* Tile(int which) const {
    return SharedArray<T>() + which * Skewed(ThreadsInBlock() * kHeld);
  }
  HWY_INLINE bool Holds(int i) const {
    return own_row_ < present_rows_ && first_column_ + i < length_;
  }
  HWY_INLINE int Own(int i) const { return Skewed(own_row_ * length_ + first_column_ + i); }

  // Where rows are contiguous, so is the whole tile.
  HWY_INLINE int PackStart(int k) const {
    return (k * ThreadsInBlock() + ThreadInBlock()) * kPackSize<T>;
  }
  HWY_INLINE StretchOf<T> StretchAt(int k) const {
    return StretchOf<T>::From(first_row_ * length_ + PackStart(k),
                              present_rows_ * length_ - PackStart(k));
  }

  // Elsewhere it is neighbouring rows that lie side by side.
  template <class Visit>
  HWY_INLINE void ForStridedElements(const Visit& visit) const {
    const int row = ThreadInBlock() % tile_rows_;
    if (row >= present_rows_) return;
    const int64_t start = layout_.Start(first_row_ + row);
    for (int i = ThreadInBlock() / tile_rows_; i < length_; i += rows.width) {
      visit(Skewed(row * length_ + i), start + i * layout_.inner);
    }
  }

  HWY_INLINE void ToTile(const StoredInput& array, T* tile) const {
    if (layout_.inner != 1) {
      return ForStridedElements(
          [&](int in_tile, int64_t at) { tile[in_tile] = Read<T>(array, at); });
    }
    Pack<T> packs[kPacks];
#pragma unroll
    for (int k = 0; k < kPacks; ++k) packs[k] = Read<T>(array, StretchAt(k));
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      tile[Skewed(PackStart(i / kPackSize<T>) + i % kPackSize<T>)] =
          packs[i / kPackSize<T>][i % kPackSize<T>];
    }
  }

  const RowLayout& layout_;
  const int length_;
  const int tile_rows_;
  const int own_row_;
  const int first_column_;
  int64_t first_row_ = 0;
  int present_rows_ = 0;
};

}  // namespace doppio::ops::cuda
