// Compiled for each target because the baseline has no instruction that counts bits.
#include <atomic>
#include <bit>
#include <cstring>

#include "doppio/operators/bitmask/layout.h"
#include "doppio/runtime/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/bitmask/layout_cpu.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

HWY_INLINE int64_t SetBits(const uint8_t* bits, int64_t count) {
  int64_t total = 0;
#pragma GCC unroll 4
  for (; count >= 64; count -= 64, bits += 8) {
    uint64_t word = 0;
    std::memcpy(&word, bits, sizeof(word));
    total += std::popcount(word);
  }
  for (; count > 0; count -= 8, ++bits) {
    total += std::popcount(*bits & ((1U << std::min<int64_t>(count, 8)) - 1));
  }
  return total;
}

bool RowsAgree(const BitmaskView& view, int64_t begin, int64_t end) {
  for (int64_t row = begin; row < end; ++row) {
    const int64_t bits = SetBits(view.RowMask(row), view.layout.columns);
    if (!view.StartsInside(row) || view.row_offsets[row] + bits != view.RowEnd(row)) return false;
  }
  return true;
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(SetBits);
HWY_EXPORT(RowsAgree);

int64_t CountBits(const uint8_t* bits, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(SetBits)(bits, count);
}

void BitmaskView::Check() const {
  std::atomic<bool> agree = true;
  ParallelForDynamic(layout.rows, 1 + layout.row_bytes() / 4, [&](Share share) {
    if (!HWY_DYNAMIC_DISPATCH(RowsAgree)(*this, share.begin, share.end)) agree = false;
  });
  if (agree) return;

  int64_t bits = 0;
  for (int64_t row = 0; row < layout.rows; ++row) {
    layout.RequireOffset(row, row_offsets[row], bits);
    bits += CountBits(RowMask(row), layout.columns);
  }
  layout.RequireOffset(layout.rows, layout.values, bits);
}

}  // namespace doppio::ops
#endif
