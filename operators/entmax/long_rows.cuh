// A long row, a block to each, shrunk to the entries that can matter: the support of probabilities,
// or the logits that could be in it. Each thread keeps those that it finds in slots of its own, so
// nothing is scanned or sorted. The slots are in shared memory, or in scratch if a thread runs out.
#pragma once

#include "doppio/operators/cuda/stored.cuh"
#include "doppio/operators/cuda/team_rows.cuh"
#include "doppio/operators/entmax/entmax_kernels.h"
#include "doppio/operators/entmax/rows-inl.h"

namespace doppio::ops::cuda {

struct OwnSlots {
  using Total = double;  // A dense row may give a thread millions.

  template <class Body>
  HWY_INLINE void ForEach(const Body& body) const {
#pragma unroll 1
    for (int slot = 0; slot < count; ++slot) body(At(slot));
  }

  HWY_INLINE static int64_t At(int slot) { return int64_t{slot} * kBlockSize + ThreadInBlock(); }

  int count;
};

// Every thread of the block must make each call.
template <class T>
class LongRows {
 public:
  using Rows = TeamRows<T, OwnSlots>;

  // Of scratch memory, for each block.
  static constexpr size_t SpillBytes(int64_t length) { return BytesOf(SlotsForAll(length)); }

  static Grid GridFor(const RowJob& job) {
    return {job.long_row_blocks, kBlockSize, BytesOf(kSharedSlots)};
  }

  HWY_INLINE explicit LongRows(const RowJob& job)
      : rows{.width = kBlockSize},
        layout_(job.layout),
        spill_(job.scratch + blockIdx.x * SpillBytes(job.layout.length)) {}

  template <class Body>
  HWY_INLINE void ForEachRow(const Body& body) {
    for (int64_t row = blockIdx.x; row < layout_.rows(); row += gridDim.x) {
      start_ = layout_.Start(row);
      body(row);
    }
  }

  HWY_INLINE bool leads() const { return ThreadInBlock() == 0; }

  // A logit that is known to be outside the support. `apply()` is run on the maxima of interleaved
  // groups alone: a part of a row never has a higher threshold than the whole, so a maximum that
  // gets 0 there also does in the whole row.
  template <class Apply>
  HWY_INLINE T Floor(const StoredInput& logits, const Apply& apply) {
    Pack<T> maxima = Pack<T>::Filled(-kInfinity<T>);
    Sweep(logits, [&](int64_t, int e, T value) { maxima.elements[e] = Max(maxima[e], value); });
    Place(SharedArray<std::byte>(), kSharedSlots);
    rows.slots.count = kSize;
    T top = -kInfinity<T>;
#pragma unroll
    for (int e = 0; e < kSize; ++e) top = Max(top, rows.values[OwnSlots::At(e)] = maxima[e]);
    top = FoldTeam(top, kBlockSize, [](T a, T b) { return Max(a, b); });
    apply();
    T floor = -kInfinity<T>;
#pragma unroll
    for (int e = 0; e < kSize; ++e) {
      // With a budget of 0 even the top gets nothing, but a row without it would look all masked.
      if (rows.values[OwnSlots::At(e)] == 0 && maxima[e] < top) floor = Max(floor, maxima[e]);
    }
    return FoldTeam(floor, kBlockSize, [](T a, T b) { return Max(a, b); });
  }

  // Keeps what is above `floor` or NaN. A thread that finds nothing holds `padding`.
  HWY_INLINE void Select(const StoredInput& values, T floor, T padding) {
#pragma unroll 1
    for (int attempt = 0; attempt < 2; ++attempt) {
      const int capacity = attempt == 0 ? kSharedSlots : SlotsForAll(layout_.length);
      Place(attempt == 0 ? SharedArray<std::byte>() : spill_, capacity);
      rows.values[OwnSlots::At(0)] = padding;
      found_ = 0;
      Sweep(values, [&](int64_t position, int, T value) {
        if (value <= floor) return;
        if (found_ < capacity) {
          rows.values[OwnSlots::At(found_)] = value;
          positions_[OwnSlots::At(found_)] = static_cast<int32_t>(position);
        }
        ++found_;
      });
      if (__syncthreads_or(found_ > capacity) == 0) break;
    }
    rows.slots.count = found_ > 0 ? found_ : 1;
  }

  HWY_INLINE void LoadOther(const StoredInput& other) const {
    rows.ForEach(
        [&](int64_t i) { rows.other[i] = found_ > 0 ? Read<T>(other, Offset(positions_[i])) : 0; });
  }

  // A thread writes the positions that it has read, so its results land on top of its `rest`.
  HWY_INLINE void Store(const StoredOutput& results, T rest) const {
    for (int64_t first = ThreadInBlock() * kSize; first < layout_.length; first += kSpan) {
      const auto at = StretchOf<T>::From(start_ + first, layout_.length - first);
      if (layout_.inner == 1) {
        Write(Pack<T>::Filled(rest), results, at);
      } else {
        for (int e = 0; e < at.count; ++e) Write(rest, results, Offset(first + e));
      }
    }
    OwnSlots{found_}.ForEach(
        [&](int64_t i) { Write(rows.values[i], results, Offset(positions_[i])); });
  }

  Rows rows;

 private:
  static constexpr int kSize = kPackSize<T>;
  static constexpr int kSpan = kBlockSize * kSize;
  static constexpr int kSharedSlots = 2 * kSize;
  static constexpr int kArrays = 4;

  static constexpr int SlotsForAll(int64_t length) {
    return static_cast<int>(CeilDiv(length, kSpan) * kSize);
  }
  static constexpr size_t BytesOf(int slots) {
    return static_cast<size_t>(slots) * kBlockSize * (kArrays * sizeof(T) + sizeof(int32_t));
  }

  HWY_INLINE int64_t Offset(int64_t position) const { return start_ + position * layout_.inner; }

  HWY_INLINE void Place(std::byte* memory, int slots) {
    const int64_t size = int64_t{slots} * kBlockSize;
    rows.values = reinterpret_cast<T*>(memory);
    rows.other = rows.values + size;
    rows.spare = {rows.values + 2 * size, rows.values + 3 * size};
    positions_ = reinterpret_cast<int32_t*>(rows.values + kArrays * size);
  }

  // Calls `visit(position, its place in a pack, value)` over this thread's share of the row.
  template <class Visit>
  HWY_INLINE void Sweep(const StoredInput& array, const Visit& visit) const {
    constexpr int kInFlight = 4;
    for (int64_t first = ThreadInBlock() * kSize; first < layout_.length;
         first += kInFlight * kSpan) {
      Pack<T> packs[kInFlight];
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) packs[k] = PackAt(array, first + k * kSpan);
#pragma unroll
      for (int i = 0; i < kInFlight * kSize; ++i) {
        const int64_t position = first + i / kSize * kSpan + i % kSize;
        if (position < layout_.length) visit(position, i % kSize, packs[i / kSize][i % kSize]);
      }
    }
  }

  HWY_INLINE Pack<T> PackAt(const StoredInput& array, int64_t first) const {
    const auto at = StretchOf<T>::From(start_ + first, layout_.length - first);
    if (layout_.inner == 1) return Read<T>(array, at);
    return Pack<T>::Of([&](int e) { return e < at.count ? Read<T>(array, Offset(first + e)) : 0; });
  }

  const RowLayout& layout_;
  std::byte* const spill_;
  int64_t start_ = 0;
  int32_t* positions_ = nullptr;
  int found_ = 0;
};

}  // namespace doppio::ops::cuda
