// The launchers of the operators on features. Checks and faults are as in lookup_kernels.h, and
// `offsets` are from ScanLengths.
#pragma once

#include "doppio/kernels/lookup/lookup_kernels.h"
#include "doppio/operators/feature/layouts.h"

namespace doppio::ops::cuda {

// `rows` is read only if the result has an element for each.
void ConvertLengths(const internal::Queue& queue, const LengthsConversion& conversion,
                    const int64_t* offsets, int64_t rows, void* y);

void EncodeOneHot(const internal::Queue& queue, const OneHotLayout& layout, const int64_t* offsets,
                  const void* x, const void* values, void* y);

// As ScanLengths for all ranges, and writes the length of each sample. A kOther is a range with its
// start and length, or at the positions after the ranges' a sample that is too long.
const int64_t* ScanRanges(const internal::Queue& queue, const RangesLayout& layout,
                          const void* ranges, int32_t* lengths, std::byte* scratch);
void CopyRanges(const internal::Queue& queue, const RangesLayout& layout, const void* ranges,
                const int64_t* offsets, int64_t total, const void* x, void* y);

// A *cell* is a sample's column. It takes the value of the last key that names it.
class MaskCells {
 public:
  static size_t ScratchBytes(const MaskLayout& layout);

  // Queues the search for each cell's key.
  MaskCells(const internal::Queue& queue, const MaskLayout& layout, const void* keys,
            const void* lengths, std::byte* scratch);

  // Reports a kOther, with the number of samples that have a negative key.
  void CheckSkipped() const;
  void Fill(const void* values, const void* fallback, void* y, bool* presence) const;
  // `dvalues` must be zero so far.
  void SpreadGradient(const void* dy, void* dvalues) const;

 private:
  const internal::Queue& queue_;
  const MaskLayout& layout_;
  int64_t cells_;
  unsigned long long* marks_;
};

size_t UniqueScratchBytes(const IdsLayout& layout);

// The number of distinct ids and the ids themselves, both in `scratch`. It waits for the range of
// the ids, which spares the sort most of its passes.
struct DistinctIds {
  const int64_t* count;
  const void* ids;
};
DistinctIds FindDistinct(const internal::Queue& queue, const IdsLayout& layout, const void* ids,
                         int32_t* remapping, std::byte* scratch);

}  // namespace doppio::ops::cuda
