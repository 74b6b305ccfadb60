// What makes one row of the rows of a segment, on any device.
#pragma once

#include <cstdint>

namespace doppio::ops {

enum class SegmentReducer : uint8_t {
  kSum,
  kMean,
  kWeightedSum,
  kPositionalSum,  // Has a weight for each position within a segment.
  kMax,
  kLogSumExp,
  kLogMeanExp
};

constexpr bool IsMaximum(SegmentReducer reducer) { return reducer >= SegmentReducer::kMax; }

constexpr bool IsMean(SegmentReducer reducer) {
  return reducer == SegmentReducer::kMean || reducer == SegmentReducer::kLogMeanExp;
}

}  // namespace doppio::ops
