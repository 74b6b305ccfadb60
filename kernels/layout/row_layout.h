#pragma once

#include <cstdint>

namespace doppio::ops {

// A tensor as [outer, length, inner]. A row runs along the middle axis.
struct RowLayout {
  int64_t outer;
  int64_t length;
  int64_t inner;

  constexpr int64_t rows() const { return outer * inner; }
  constexpr int64_t Start(int64_t row) const { return row / inner * length * inner + row % inner; }
};

}  // namespace doppio::ops
