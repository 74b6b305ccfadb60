// A *segment* is the rows that go into one row of a result. Lengths or ids say which those are, and
// the rows may be looked up in a table first. One walk over the segments serves all their kernels.
#pragma once

#include "doppio/kernels/layout/extent.h"
#include "doppio/kernels/lookup/lookup.h"
#include "doppio/kernels/lookup/sort.h"
#include "doppio/operators/segment/reducer.h"
#include "doppio/operators/segment/rowwise_table.h"

namespace doppio::ops {

enum class Grouping : uint8_t {
  kLengths,     // The number of consecutive rows in each segment.
  kSortedIds,   // Each row's segment: they start at 0 and go up by 0 or 1.
  kUnsortedIds  // Each row's segment, in any order.
};

// The positions of a kernel's operands among the operator's inputs.
struct SegmentInputs {
  static constexpr int kAbsent = -1;

  int groups = kAbsent;  // The lengths or the ids.
  int x = kAbsent;
  int indices = kAbsent;
  int weights = kAbsent;
  int scale_bias = kAbsent;
  int y = kAbsent;
  int dy = kAbsent;
};

// With dY among the inputs, it describes the gradient.
struct Segments {
  Grouping grouping;
  SegmentReducer reducer;
  SegmentInputs inputs;
  IndexType type = {};  // Of the lengths or the ids.
  int64_t count = 0;
  // Its `count` is that of all rows. Without indices they come in order.
  Lookup rows = {};
  int64_t longest = 0;  // With kPositionalSum: the number of weights.
  // The result's shape, if only a run can tell its first axis: `count`, or a gradient's rows.
  std::optional<Shape> late;
  bool half = false;  // X is of float16.
};

// What the functions below get. Absent operands are null.
struct SegmentOperands {
  Lookup rows;
  const void* x;
  const void* indices;
  const float* weights;
  const uint8_t* scale_bias;
  const float* y;
  const float* dy;
  float* result;
  float* dweights;
};

// A segment's rows, or for a gradient maybe only some of them.
struct Segment {
  // The position among all rows of the one at `i` in a span.
  int64_t Position(int64_t i) const { return order != nullptr ? order[i].position : i; }
  float InverseLength() const { return length > 0 ? 1 / static_cast<float>(length) : 1; }

  int64_t id;
  Interval span;
  int64_t length;
  const KeyedPosition* order = nullptr;
};

using SegmentFunction = std::function<void(const SegmentOperands&, const Segment&)>;

// Checks the lengths or ids and the indices, and calls `function` for each segment, in parallel.
Kernel PrepareSegmentWalk(const Segments& segments, const SegmentFunction& function);

// For the sums and the mean. X may be of float16, or an 8-bit table with float32 scales.
SegmentFunction ChooseSegmentSum(SegmentReducer reducer, bool half);
SegmentFunction ChooseRowwiseSum(SegmentReducer reducer, const RowwiseTable& table);
SegmentFunction ChooseSegmentSumGradient(SegmentReducer reducer);

// For the maximum and its smooth forms, which take rows in order.
SegmentFunction ChooseSegmentMax(SegmentReducer reducer, bool gradient);

}  // namespace doppio::ops
