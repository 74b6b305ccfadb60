// Indices and lengths on a GPU. One launch checks them and reports the first that is bad. The
// launches that use them do nothing once the stream has a fault, so they need no bounds of their
// own, and a failed update changes nothing.
#pragma once

#include "doppio/kernels/cuda/chunks.h"
#include "doppio/kernels/lookup/lengths.h"
#include "doppio/kernels/lookup/lookup.h"
#include "doppio/kernels/lookup/sort.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

// What is wrong, in the order in which the CPU checks. It is the top of a fault's position, so of
// several faults the CPU's is reported. The operator itself explains a kOther.
enum class LookupFault : uint8_t { kIndex, kLength, kTotal, kOther };
constexpr int kLookupFaultShift = internal::FaultRecord::kPositionBits - 2;

void CheckIndices(const internal::Queue& queue, const Lookup& lookup, const void* indices);

// The rows that lengths may add up to: exactly so many, or at most.
struct RowLimit {
  int64_t rows;
  bool exact = true;
};

constexpr size_t OffsetScratchBytes(int64_t segments) {
  return kScanScratchBytes + (segments + 1) * sizeof(int64_t);
}

// Checks the lengths. Returns where each segment starts, and then where the last ends.
const int64_t* ScanLengths(const internal::Queue& queue, SegmentLengths lengths, const void* given,
                           RowLimit limit, std::byte* scratch);

struct KeyRange {
  int64_t least;
  int64_t greatest;
};

// Waits for the range of some keys. It is {0, -1} if there are none, or if the stream has a fault.
KeyRange ReadKeyRange(const internal::Queue& queue, IndexType type, const void* keys, int64_t count,
                      std::byte* scratch);

// Waits for a number that sizes an output. It is 0 if the stream has a fault.
int64_t ReadCount(const internal::Queue& queue, const int64_t* count);

// The same for any bytes. Returns whether the stream is free of faults.
bool ReadIfValid(const internal::Queue& queue, const void* from, void* to, size_t bytes);

size_t GpuSortScratchBytes(int64_t count);

// As SortPositions. The result starts `scratch`. The narrower the range, the fewer the passes.
const KeyedPosition* SortKeys(const internal::Queue& queue, IndexType type, const void* keys,
                              int64_t count, KeyRange range, std::byte* scratch);

// Checks the indices, and sorts them by their rows. With indices for each table, the keys and the
// positions count through all tables.
const KeyedPosition* SortRows(const internal::Queue& queue, const Lookup& lookup,
                              const void* indices, std::byte* scratch);

// Copies the row of X that each index names.
void GatherRows(const internal::Queue& queue, const Lookup& lookup, size_t element_bytes,
                const void* x, const void* indices, void* y);

// Gives each row of one table the last of its `values`.
void AssignRows(const internal::Queue& queue, const Lookup& lookup, size_t element_bytes,
                const KeyedPosition* sorted, const void* values, void* y);

// The indices as int64.
void WidenIndices(const internal::Queue& queue, const Lookup& lookup, const void* indices,
                  int64_t* y);

enum class RowReducer : uint8_t { kAdd, kMul, kMax, kMin };

// The optional factors of a reduction, each one float on the GPU.
struct RowFactors {
  const float* weight;  // Of the values.
  const float* scale;   // Of a row, once for each time that it is named, before any value comes.
};

// Combines each row of Y with its `values`, in their order. Integers wrap around, and a NaN wins.
template <class T>
void ReduceIntoRows(const internal::Queue& queue, const Lookup& lookup, RowReducer reducer,
                    RowFactors factors, const KeyedPosition* sorted, const T* values, T* y);

}  // namespace doppio::ops::cuda
