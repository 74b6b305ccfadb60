// A short row fits in the registers of one thread group (see thread_group.cuh). A block's rows pass
// through a tile of shared memory, so that loads and stores coalesce at any length and stride.
#pragma once

#include "doppio/kernels/cuda/any_float.cuh"
#include "doppio/kernels/layout/row_layout.h"
#include "doppio/kernels/softmax/group_row.cuh"
#include "doppio/kernels/softmax/short_rows.h"

namespace doppio::ops::cuda {

template <class T>
struct Registers {
  using Total = T;
  static constexpr int kCount = kRowBytesPerThread / sizeof(T);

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
  using Rows = GroupRow<T, Registers<T>>;
  static constexpr int kPerThread = Registers<T>::kCount;

  // The kernel declares these as a local variable, so that they stay in registers.
  struct Arrays {
    T values[kPerThread];
    T other[kPerThread];
    T spare[2][kPerThread];
  };

  static int ThreadsPerRow(const RowLayout& layout) {
    return static_cast<int>(
        std::bit_ceil(static_cast<uint64_t>(CeilDiv(layout.length, kPerThread))));
  }

  static Grid GridFor(const RowLayout& layout) {
    const int width = ThreadsPerRow(layout);
    const int threads = width > kWarpSize ? width : kBlockSize;
    return {CeilDiv(layout.rows(), threads / width), threads,
            2 * Padded(threads * kPerThread) * sizeof(T)};
  }

  HWY_INLINE ShortRows(const RowLayout& layout, int width, Arrays& arrays)
      : rows{arrays.values, arrays.other, {arrays.spare[0], arrays.spare[1]}, {}, width},
        layout_(layout),
        length_(static_cast<int>(layout.length)),
        rows_per_tile_(ThreadsInBlock() / width),
        tile_row_(ThreadInBlock() / width),
        first_column_(ThreadInBlock() % width * kPerThread) {}

  // Calls `body(row)` once for each of the block's tiles. In the last, `row` may be past the end.
  template <class Body>
  HWY_INLINE void ForEachRow(const Body& body) {
    for (first_row_ = int64_t{blockIdx.x} * rows_per_tile_; first_row_ < layout_.rows();
         first_row_ += int64_t{gridDim.x} * rows_per_tile_) {
      const int64_t left = layout_.rows() - first_row_;
      valid_rows_ = left < rows_per_tile_ ? static_cast<int>(left) : rows_per_tile_;
      body(first_row_ + tile_row_);
    }
  }

  // Whether this is the first thread of an existing row, which writes the row's scalar result.
  HWY_INLINE bool is_leader() const { return first_column_ == 0 && tile_row_ < valid_rows_; }

  // An input whose data is null leaves its array unchanged.
  HWY_INLINE void Load(const AnyFloatInput& values, T padding, const AnyFloatInput& other) const {
    __syncthreads();  // Earlier reads of the tiles must finish first.
    if (values.data != nullptr) ToTile(values, Tile(0));
    if (other.data != nullptr) ToTile(other, Tile(1));
    __syncthreads();
    rows.ForEach([&](int i) {
      if (values.data != nullptr) rows.values[i] = InRow(i) ? Tile(0)[TileIndex(i)] : padding;
      if (other.data != nullptr) rows.other[i] = InRow(i) ? Tile(1)[TileIndex(i)] : 0;
    });
  }

  HWY_INLINE void Store(const AnyFloatOutput& results) const {
    T* const tile = Tile(0);
    rows.ForEach([&](int i) {
      if (InRow(i)) tile[TileIndex(i)] = rows.values[i];
    });
    __syncthreads();
    if (layout_.inner != 1) {
      return ForStridedElements(
          [&](int in_tile, int64_t at) { Write(tile[in_tile], results, at); });
    }
#pragma unroll
    for (int k = 0; k < kPacks; ++k) {
      const PackRange<T> at = RangeAt(k);
      Write(Pack<T>::Of([&](int e) { return e < at.count ? tile[Padded(PackStart(k) + e)] : 0; }),
            results, at);
    }
  }

  Rows rows;

 private:
  static constexpr int kPacks = kPerThread / kPackSize<T>;

  // Threads access the tile with a stride, so padding every 128 bytes avoids bank conflicts.
  static constexpr int Padded(int position) {
    return position + position / static_cast<int>(128 / sizeof(T));
  }

  HWY_INLINE T* Tile(int which) const {
    return SharedArray<T>() + which * Padded(ThreadsInBlock() * kPerThread);
  }
  HWY_INLINE bool InRow(int i) const {
    return tile_row_ < valid_rows_ && first_column_ + i < length_;
  }
  HWY_INLINE int TileIndex(int i) const { return Padded(tile_row_ * length_ + first_column_ + i); }

  // With inner == 1, the whole tile is contiguous in global memory.
  HWY_INLINE int PackStart(int k) const {
    return (k * ThreadsInBlock() + ThreadInBlock()) * kPackSize<T>;
  }
  HWY_INLINE PackRange<T> RangeAt(int k) const {
    return PackRange<T>::From(first_row_ * length_ + PackStart(k),
                              valid_rows_ * length_ - PackStart(k));
  }

  // With inner > 1, adjacent rows are adjacent in memory, so adjacent threads take adjacent rows.
  template <class Visit>
  HWY_INLINE void ForStridedElements(const Visit& visit) const {
    const int row = ThreadInBlock() % rows_per_tile_;
    if (row >= valid_rows_) return;
    const int64_t start = layout_.Start(first_row_ + row);
    for (int i = ThreadInBlock() / rows_per_tile_; i < length_; i += rows.width) {
      visit(Padded(row * length_ + i), start + i * layout_.inner);
    }
  }

  HWY_INLINE void ToTile(const AnyFloatInput& array, T* tile) const {
    if (layout_.inner != 1) {
      return ForStridedElements(
          [&](int in_tile, int64_t at) { tile[in_tile] = Read<T>(array, at); });
    }
    Pack<T> packs[kPacks];
#pragma unroll
    for (int k = 0; k < kPacks; ++k) packs[k] = Read<T>(array, RangeAt(k));
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      tile[Padded(PackStart(i / kPackSize<T>) + i % kPackSize<T>)] =
          packs[i / kPackSize<T>][i % kPackSize<T>];
    }
  }

  const RowLayout& layout_;
  const int length_;
  const int rows_per_tile_;
  const int tile_row_;
  const int first_column_;
  int64_t first_row_ = 0;
  int valid_rows_ = 0;
};

}  // namespace doppio::ops::cuda
