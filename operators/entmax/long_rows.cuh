// One block works on each long row, and only on its candidates (see long_rows-inl.h). Each thread
// keeps the candidates it finds in its own slots, so nothing is scanned or sorted. The slots are in
// shared memory, and spill to scratch memory if any thread runs out.
#pragma once

#include "doppio/kernels/cuda/any_float.cuh"
#include "doppio/kernels/entmax/rows-inl.h"
#include "doppio/kernels/softmax/group_row.cuh"
#include "doppio/operators/entmax/entmax_kernels.h"

namespace doppio::ops::cuda {

struct ThreadSlots {
  using Total = double;  // A thread may sum millions of terms of a dense row.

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
  using Rows = GroupRow<T, ThreadSlots>;

  // The scratch memory that each block needs.
  static constexpr size_t SpillBytes(int64_t length) { return BytesOf(SlotsForAll(length)); }

  static Grid GridFor(int64_t blocks) { return {blocks, kBlockSize, BytesOf(kSharedSlots)}; }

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

  HWY_INLINE bool is_leader() const { return ThreadInBlock() == 0; }

  // Returns a cutoff, found by running `apply()` on the maxima of interleaved groups. A subset of a
  // row never has a higher threshold than the whole row, so what gets 0 here also gets 0 there.
  template <class Apply>
  HWY_INLINE T FindCutoff(const AnyFloatInput& logits, const Apply& apply) {
    Pack<T> maxima = Pack<T>::Filled(-kInfinity<T>);
    ReadRow(logits, [&](int64_t, int e, T value) { maxima.elements[e] = Max(maxima[e], value); });
    SetArrays(SharedArray<std::byte>(), kSharedSlots);
    rows.slots.count = kSize;
    const auto max = [](T a, T b) { return Max(a, b); };
    T top = -kInfinity<T>;
#pragma unroll
    for (int e = 0; e < kSize; ++e) top = Max(top, rows.values[ThreadSlots::At(e)] = maxima[e]);
    top = GroupReduce(top, kBlockSize, max);
    apply();
    T cutoff = -kInfinity<T>;
#pragma unroll
    for (int e = 0; e < kSize; ++e) {
      // With a budget of 0 even the maximum gets 0. Keep it, or the row would look all masked.
      if (rows.values[ThreadSlots::At(e)] == 0 && maxima[e] < top) cutoff = Max(cutoff, maxima[e]);
    }
    return GroupReduce(cutoff, kBlockSize, max);
  }

  // Keeps the entries above `cutoff` or NaN. A thread that finds none holds one `padding`.
  HWY_INLINE void Select(const AnyFloatInput& values, T cutoff, T padding) {
#pragma unroll 1
    for (int attempt = 0; attempt < 2; ++attempt) {
      const int capacity = attempt == 0 ? kSharedSlots : SlotsForAll(layout_.length);
      SetArrays(attempt == 0 ? SharedArray<std::byte>() : spill_, capacity);
      rows.values[ThreadSlots::At(0)] = padding;
      found_ = 0;
      ReadRow(values, [&](int64_t position, int, T value) {
        if (value <= cutoff) return;
        if (found_ < capacity) {
          rows.values[ThreadSlots::At(found_)] = value;
          positions_[ThreadSlots::At(found_)] = static_cast<int32_t>(position);
        }
        ++found_;
      });
      if (__syncthreads_or(found_ > capacity) == 0) break;
    }
    rows.slots.count = found_ > 0 ? found_ : 1;
  }

  HWY_INLINE void LoadOther(const AnyFloatInput& other) const {
    rows.ForEach(
        [&](int64_t i) { rows.other[i] = found_ > 0 ? Read<T>(other, Offset(positions_[i])) : 0; });
  }

  // Fills the row with `rest`, then writes the candidates. A thread fills the same positions that
  // it read, so the two steps need no barrier.
  HWY_INLINE void Store(const AnyFloatOutput& results, T rest) const {
    for (int64_t first = ThreadInBlock() * kSize; first < layout_.length; first += kSpan) {
      const auto at = PackRange<T>::From(start_ + first, layout_.length - first);
      if (layout_.inner == 1) {
        Write(Pack<T>::Filled(rest), results, at);
      } else {
        for (int e = 0; e < at.count; ++e) Write(rest, results, Offset(first + e));
      }
    }
    ThreadSlots{found_}.ForEach(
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

  HWY_INLINE void SetArrays(std::byte* memory, int slots) {
    const int64_t size = int64_t{slots} * kBlockSize;
    rows.values = reinterpret_cast<T*>(memory);
    rows.other = rows.values + size;
    rows.spare = {rows.values + 2 * size, rows.values + 3 * size};
    positions_ = reinterpret_cast<int32_t*>(rows.values + kArrays * size);
  }

  // Calls `visit(position, index in its pack, value)` over this thread's part of the row.
  template <class Visit>
  HWY_INLINE void ReadRow(const AnyFloatInput& array, const Visit& visit) const {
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

  HWY_INLINE Pack<T> PackAt(const AnyFloatInput& array, int64_t first) const {
    const auto at = PackRange<T>::From(start_ + first, layout_.length - first);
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
