// The launchers of the segment reductions. Checks and faults are as in lookup_kernels.h.
#pragma once

#include "doppio/kernels/cuda/any_float.h"
#include "doppio/kernels/lookup/lookup_kernels.h"
#include "doppio/operators/segment/reducer.h"

namespace doppio::ops::cuda {

// Which rows each segment has. A reduction reads `offsets` or else `order`; a gradient reads
// `offsets` or else `ids`.
struct SegmentMap {
  int64_t count;
  const int64_t* offsets;
  const KeyedPosition* order;  // The rows, sorted by their ids.
  IndexType type;
  const void* ids;
  const unsigned long long* lengths;  // Beside `ids`, for a mean.
};

// Absent operands are null.
struct SegmentArrays {
  SegmentReducer reducer;
  Lookup rows;
  AnyFloatInput x;
  const void* indices;
  const float* weights;
  const float* y;
  const float* dy;
};

// The next three report a kOther, with the bad value and its bound.

// Each id must be below `limit`. Unless `lengths` is null, it gets the rows that each id has.
void CheckIds(const internal::Queue& queue, IndexType type, const void* ids, int64_t rows,
              int64_t limit, unsigned long long* lengths);

// Writes the number of segments, followed by their offsets: at most rows + 2 numbers.
void CheckSortedIds(const internal::Queue& queue, IndexType type, const void* ids, int64_t rows,
                    int64_t* count_and_offsets);

void CheckLongest(const internal::Queue& queue, SegmentLengths lengths, const void* given,
                  int64_t longest);

void ReduceSegments(const internal::Queue& queue, const SegmentMap& map, const SegmentArrays& io,
                    float* y);

// The gradients of the rows and of their weights.
void SpreadSegments(const internal::Queue& queue, const SegmentMap& map, const SegmentArrays& io,
                    float* values);
void SumWeightGradients(const internal::Queue& queue, const SegmentMap& map,
                        const SegmentArrays& io, float* dweights);

}  // namespace doppio::ops::cuda
