// One block works on each long row, and only on its candidates (see long_rows-inl.h). Each thread
// keeps the candidates it finds in its own slots, so nothing is scanned or sorted. The slots are in
// shared memory, and spill to scratch memory if any thread runs out.
#pragma once

#include "doppio/kernels/entmax/rows-inl.h"
#include "doppio/kernels/softmax/group_row.cuh"
#include "doppio/operators/entmax/entmax_kernels.h"
#include "doppio/operators/entmax/row_span.cuh"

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
        lengths_(job.lengths),
        spill_(job.scratch + blockIdx.x * SpillBytes(job.layout.length)) {}

  template <class Body>
  HWY_INLINE void ForEachRow(const Body& body) {
    for (int64_t row = blockIdx.x; row < layout_.rows(); row += gridDim.x) {
      span_ = {layout_.Start(row), lengths_ != nullptr ? lengths_[row] : layout_.length,
               layout_.inner};
      body(row);
    }
  }

  HWY_INLINE bool is_leader() const { return ThreadInBlock() == 0; }

  // Returns a cutoff, found by running `apply()` on the maxima of interleaved groups. A subset of a
  // row never has a higher threshold than the whole row, so what gets 0 here also gets 0 there.
  template <class Apply>
  HWY_INLINE T FindCutoff(const AnyFloatInput& logits, const Apply& apply) {
    Pack<T> maxima = Pack<T>::Filled(-kInfinity<T>);
    span_.ForEach(logits,
                  [&](int64_t, int e, T value) { maxima.elements[e] = Max(maxima[e], value); });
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
      span_.ForEach(values, [&](int64_t position, int, T value) {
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
    rows.ForEach([&](int64_t i) {
      rows.other[i] = found_ > 0 ? Read<T>(other, span_.Offset(positions_[i])) : 0;
    });
  }

  // Fills the row with `rest`, then writes the candidates. A thread fills the same positions that
  // it read, so the two steps need no barrier.
  HWY_INLINE void Store(const AnyFloatOutput& results, T rest) const {
    for (int64_t first = ThreadInBlock() * kSize; first < span_.length; first += kStep)
      span_.Store(Pack<T>::Filled(rest), results, first);
    ThreadSlots{found_}.ForEach(
        [&](int64_t i) { Write(rows.values[i], results, span_.Offset(positions_[i])); });
  }

  Rows rows;

 private:
  static constexpr int kSize = kPackSize<T>;
  static constexpr int kStep = RowSpan<T>::kStep;
  static constexpr int kSharedSlots = 2 * kSize;
  static constexpr int kArrays = 4;

  static constexpr int SlotsForAll(int64_t length) {
    return static_cast<int>(CeilDiv(length, kStep) * kSize);
  }
  static constexpr size_t BytesOf(int slots) {
    return static_cast<size_t>(slots) * kBlockSize * (kArrays * sizeof(T) + sizeof(int32_t));
  }

  HWY_INLINE void SetArrays(std::byte* memory, int slots) {
    const int64_t size = int64_t{slots} * kBlockSize;
    rows.values = reinterpret_cast<T*>(memory);
    rows.other = rows.values + size;
    rows.spare = {rows.values + 2 * size, rows.values + 3 * size};
    positions_ = reinterpret_cast<int32_t*>(rows.values + kArrays * size);
  }

  const RowLayout& layout_;
  const int64_t* const lengths_;
  std::byte* const spill_;
  RowSpan<T> span_ = {};
  int32_t* positions_ = nullptr;
  int found_ = 0;
};

}  // namespace doppio::ops::cuda
