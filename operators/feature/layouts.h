// The sizes and the rules that an operator's CPU and CUDA kernels share. Light enough for nvcc.
#pragma once

#include <cmath>
#include <vector>

#include "doppio/kernels/formula/formula.h"
#include "doppio/kernels/lookup/lengths.h"
#include "doppio/kernels/lookup/sort.h"

namespace doppio::ops {

constexpr void StoreId(IndexType type, void* ids, int64_t position, int64_t id) {
  const auto store = [&]<class T>(T value) { static_cast<T*>(ids)[position] = value; };
  type.wide ? store(id) : store(static_cast<int32_t>(id));
}

struct IdsLayout {
  int64_t count;
  IndexType type;
};

// The first three have an element for each row, and the others are about each segment.
enum class LengthsResult : uint8_t {
  kSegmentIds,
  kPositions,
  kWeights,
  kRanges,
  kOffsets,
  kOffsetsAndEnd
};

struct LengthsConversion {
  bool per_row() const { return result <= LengthsResult::kWeights; }

  SegmentLengths lengths;
  LengthsResult result;
  float power = 0;  // For kWeights.
};

DOPPIO_ANY_DEVICE inline float WeightOfLength(float length, float power) {
  return 1 / (power == 0.5F ? std::sqrt(length) : power == 1 ? length : std::pow(length, power));
}

// An input of [samples, features, 2]: a start and a length in a vector of `size`.
struct RangesLayout {
  constexpr int64_t Start(const void* ranges, int64_t i) const { return type.At(ranges, 2 * i); }
  constexpr int64_t Length(const void* ranges, int64_t i) const {
    return type.At(ranges, 2 * i + 1);
  }
  // An empty range may start anywhere.
  constexpr bool Fits(int64_t start, int64_t length) const {
    return length == 0 || (InRange(start, size) && length > 0 && length <= size - start);
  }

  int64_t size;
  size_t element_bytes;
  IndexType type;
  int64_t samples = 0;
  int64_t features = 0;
};

// The keys of a batch, or of one sample if there are no lengths.
struct KeysLayout {
  int64_t count;
  IndexType type;
  bool batched;
  SegmentLengths lengths;
};

struct MaskLayout {
  KeysLayout keys;
  std::vector<KeyedPosition> mask;  // From the least key up, each with its column.
  size_t row_bytes;
  int64_t skip_limit = 0;
};

// `skipped` is the number of samples that have a negative key.
constexpr bool SkipsTooMany(int64_t skipped, int64_t limit) {
  return skipped > 0 && skipped >= limit;
}

struct OneHotLayout {
  int64_t samples;
  int64_t width;           // Of a sample's result.
  SegmentLengths lengths;  // One for each column.
  IndexType type;
};

}  // namespace doppio::ops
