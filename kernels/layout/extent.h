// A sliding window along one spatial axis.
#pragma once

#include <algorithm>
#include <cstdint>

namespace doppio::ops {

// Positions [begin, end) along an axis.
struct Interval {
  int64_t begin;
  int64_t end;

  constexpr int64_t size() const { return end - begin; }
};

struct Extent {
  int64_t in = 1;
  int64_t out = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;

  // The padded elements that one window covers, and that all of them do.
  constexpr int64_t span() const { return (kernel - 1) * dilation + 1; }
  constexpr int64_t reach() const { return (out - 1) * stride + span(); }

  // The real elements in a window that is not dilated.
  constexpr Interval InputsOf(int64_t window) const {
    const int64_t start = window * stride - pad_begin;
    return {Clamped(start), Clamped(start + kernel)};
  }

  // This axis's factor of what an average divides by.
  constexpr int64_t DivisorOf(int64_t window, bool count_include_pad) const {
    return count_include_pad ? kernel : std::max<int64_t>(InputsOf(window).size(), 1);
  }

  // std::clamp chooses between references, which on a GPU would put its operands in memory.
  constexpr int64_t Clamped(int64_t position) const {
    return position < 0 ? 0 : position < in ? position : in;
  }
};

}  // namespace doppio::ops
