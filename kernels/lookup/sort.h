// Brings equal indices together, in linear time.
#pragma once

#include <cstddef>
#include <span>

#include "doppio/kernels/layout/indices.h"

namespace doppio::ops {

struct KeyedPosition {
  int64_t key;
  int64_t position;
};

constexpr size_t SortScratchBytes(int64_t count) { return count * sizeof(KeyedPosition) * 2; }

// The keys from the least up, each with its position. Equal keys keep their order.
std::span<const KeyedPosition> SortPositions(IndexType type, const void* keys, int64_t count,
                                             std::byte* scratch);

}  // namespace doppio::ops
