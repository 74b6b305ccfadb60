// For the kernels that check indices and lengths, and for those that then use them.
#pragma once

#include <initializer_list>

#include "doppio/kernels/copy/element.h"
#include "doppio/kernels/cuda/map.cuh"
#include "doppio/kernels/lookup/lookup_kernels.h"

namespace doppio::ops::cuda {

__device__ inline void Report(const FaultSink& sink, LookupFault fault, int64_t position,
                              int64_t first = 0, int64_t second = 0) {
  ReportFault(sink, (static_cast<int64_t>(fault) << kLookupFaultShift) + position, first, second);
}

template <class Body>
__global__ void __launch_bounds__(kBlockSize, kMinBlocksPerSm)
    ForEachIfValidKernel(const FaultRecord* record, int64_t count,
                         const __grid_constant__ Body body) {
  if (record->key == FaultRecord::kNone) GridStrideLoop(count, body);
}

// As ForEach, unless the stream has a fault. `body` must report none, so that all threads agree.
template <class Body>
void ForEachIfValid(const Queue& queue, int64_t count, const Body& body) {
  Launch(queue, {CeilDiv(count, kBlockSize)}, ForEachIfValidKernel<Body>, queue.faults.record,
         count, body);
}

// A loop over this many threads keeps each warp together, so its body may shuffle.
constexpr int64_t WholeWarps(int64_t threads) { return CeilDiv(threads, kWarpSize) * kWarpSize; }

// The first position in [begin, end] that is not `below`. All that are must come first.
template <class Below>
__device__ __forceinline__ int64_t PartitionPoint(int64_t begin, int64_t end, const Below& below) {
  while (begin < end) {
    const int64_t middle = begin + (end - begin) / 2;
    if (below(middle)) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

// Which of `count` segments has a row.
__device__ inline int64_t SegmentOfRow(const int64_t* offsets, int64_t count, int64_t row) {
  return PartitionPoint(0, count - 1, [=](int64_t i) { return offsets[i + 1] <= row; });
}

// Copies rows of any type. A thread copies a *word*: as many bytes, up to 16, as the rows and the
// arrays are aligned to.
class RowCopier {
 public:
  RowCopier(size_t row_bytes, std::initializer_list<const void*> arrays) {
    size_t bits = sizeof(int4) | row_bytes;
    for (const void* array : arrays) bits |= reinterpret_cast<uintptr_t>(array);
    word_bytes_ = size_t{1} << std::countr_zero(bits);
    words_ = static_cast<int64_t>(row_bytes / word_bytes_);
    per_row_ = Divider(words_);
  }

  int64_t Threads(int64_t rows) const { return rows * words_; }

  // The thread's row and its word.
  __device__ Divider::Result Locate(int64_t thread) const { return per_row_.Divide(thread); }

  __device__ __forceinline__ void Copy(int64_t word, const void* source, int64_t from_row,
                                       void* target, int64_t to_row) const {
    const int64_t from = from_row * words_ + word;
    const int64_t to = to_row * words_ + word;
    if (word_bytes_ != sizeof(int4)) return CopyElement(word_bytes_, source, from, target, to);
    static_cast<int4*>(target)[to] = static_cast<const int4*>(source)[from];
  }

 private:
  size_t word_bytes_;
  int64_t words_;
  Divider per_row_;
};

}  // namespace doppio::ops::cuda
