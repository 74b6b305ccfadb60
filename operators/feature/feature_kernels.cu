#include "doppio/operators/feature/feature_kernels.h"

#include "doppio/kernels/cuda/scan.cuh"
#include "doppio/kernels/lookup/checked.cuh"

namespace doppio::ops::cuda {
namespace {

// The marks of MaskCells start as all ones. There is one for each cell: the least MarkOf its
// keys, which is the last one's. One for each sample follows, 0 if it has a negative key, and then
// the number of such samples less 1.
using Mark = unsigned long long;
constexpr Mark kUnmarked = ~Mark{0};
constexpr Mark MarkOf(int64_t position) { return kUnmarked - 1 - static_cast<Mark>(position); }
constexpr int64_t PositionOf(Mark mark) { return static_cast<int64_t>(kUnmarked - 1 - mark); }

// The mask travels in the kernel's arguments, so that a captured run copies nothing from the host.
struct MaskPart {
  static constexpr int kMostKeys = 192;

  // -1 if it has none.
  __device__ int64_t ColumnOf(int64_t key) const {
    const int64_t i = PartitionPoint(0, count - 1, [&](int64_t k) { return keys[k].key < key; });
    return keys[i].key == key ? keys[i].position : -1;
  }

  int64_t count;
  KeyedPosition keys[kMostKeys];
};

struct MarkCell {
  __device__ void operator()(int64_t i) const {
    const int64_t key = layout.type.At(keys, i);
    const int64_t column = mask.ColumnOf(key);
    if (key >= 0 && column < 0) return;
    const int64_t samples = layout.lengths.count;
    const int64_t sample = layout.batched ? SegmentOfRow(offsets, samples, i) : 0;
    Mark* skipped = marks + samples * columns;
    if (key >= 0) {
      atomicMin(&marks[sample * columns + column], MarkOf(i));
    } else if (atomicExch(&skipped[sample], Mark{0}) != 0) {
      atomicAdd(&skipped[samples], Mark{1});
    }
  }

  KeysLayout layout;
  int64_t columns;
  const void* keys;
  const int64_t* offsets;
  Mark* marks;
  MaskPart mask;
};

size_t MarkBytes(const MaskLayout& layout) {
  return (layout.keys.lengths.count * (layout.mask.size() + 1) + 1) * sizeof(Mark);
}

}  // namespace

void ConvertLengths(const Queue& queue, const LengthsConversion& conversion, const int64_t* offsets,
                    int64_t rows, void* y) {
  const int64_t segments = conversion.lengths.count;
  const LengthsResult result = conversion.result;
  const float power = conversion.power;
  auto* integers = static_cast<int32_t*>(y);
  if (!conversion.per_row()) {
    const int64_t count = segments + (result == LengthsResult::kOffsetsAndEnd ? 1 : 0);
    return ForEachIfValid(queue, count, [=] __device__(int64_t i) {
      const bool ranges = result == LengthsResult::kRanges;
      integers[ranges ? 2 * i : i] = static_cast<int32_t>(offsets[i]);
      if (ranges) integers[2 * i + 1] = static_cast<int32_t>(offsets[i + 1] - offsets[i]);
    });
  }
  ForEachIfValid(queue, rows, [=] __device__(int64_t row) {
    const int64_t segment = SegmentOfRow(offsets, segments, row);
    if (result == LengthsResult::kWeights) {
      const auto length = static_cast<float>(offsets[segment + 1] - offsets[segment]);
      static_cast<float*>(y)[row] = WeightOfLength(length, power);
    } else {
      integers[row] = static_cast<int32_t>(
          result == LengthsResult::kSegmentIds ? segment : row - offsets[segment]);
    }
  });
}

void EncodeOneHot(const Queue& queue, const OneHotLayout& layout, const int64_t* offsets,
                  const void* x, const void* values, void* y) {
  const Divider width(layout.width);
  const int64_t columns = layout.lengths.count;
  const IndexType type = layout.type;
  ForEachIfValid(queue, layout.samples * layout.width, [=] __device__(int64_t i) {
    const auto [sample, value] = width.Divide(i);
    const int64_t given = type.At(x, sample * columns + SegmentOfRow(offsets, columns, value));
    StoreId(type, y, i, given == type.At(values, value) ? 1 : 0);
  });
}

const int64_t* ScanRanges(const Queue& queue, const RangesLayout& layout, const void* ranges,
                          int32_t* lengths, std::byte* scratch) {
  const FaultSink faults = queue.faults;
  const int64_t count = layout.samples * layout.features;
  auto* offsets = reinterpret_cast<int64_t*>(scratch + kScanScratchBytes);
  Scan(
      queue, count,
      [=] __device__(int64_t i) {
        const int64_t start = layout.Start(ranges, i);
        const int64_t length = layout.Length(ranges, i);
        if (layout.Fits(start, length)) return static_cast<uint64_t>(length);
        Report(faults, LookupFault::kOther, i, start, length);
        return uint64_t{0};
      },
      [=] __device__(int64_t i, uint64_t before, uint64_t) {
        offsets[i] = static_cast<int64_t>(before);
      },
      scratch);
  ForEach(queue, layout.samples, [=] __device__(int64_t sample) {
    const int64_t* own = offsets + sample * layout.features;
    const int64_t length = own[layout.features] - own[0];
    lengths[sample] = static_cast<int32_t>(length);
    if (length > INT32_MAX) Report(faults, LookupFault::kOther, count + sample);
  });
  return offsets;
}

void CopyRanges(const Queue& queue, const RangesLayout& layout, const void* ranges,
                const int64_t* offsets, int64_t total, const void* x, void* y) {
  ForEachIfValid(queue, total, [=] __device__(int64_t i) {
    const int64_t range = SegmentOfRow(offsets, layout.samples * layout.features, i);
    CopyElement(layout.element_bytes, x, layout.Start(ranges, range) + i - offsets[range], y, i);
  });
}

size_t MaskCells::ScratchBytes(const MaskLayout& layout) {
  return MarkBytes(layout) + OffsetScratchBytes(layout.keys.lengths.count);
}

MaskCells::MaskCells(const Queue& queue, const MaskLayout& layout, const void* keys,
                     const void* lengths, std::byte* scratch)
    : queue_(queue),
      layout_(layout),
      cells_(layout.keys.lengths.count * std::ssize(layout.mask)),
      marks_(reinterpret_cast<Mark*>(scratch)) {
  MarkCell mark = {layout.keys, std::ssize(layout.mask), keys, nullptr, marks_, {}};
  if (layout.keys.batched) {
    mark.offsets = ScanLengths(queue, layout.keys.lengths, lengths, {layout.keys.count},
                               scratch + MarkBytes(layout));
  }
  internal::Check(cudaMemsetAsync(marks_, 0xff, MarkBytes(layout), queue.stream),
                  "cudaMemsetAsync");
  for (int64_t first = 0; first < mark.columns; first += mark.mask.count) {
    mark.mask.count = std::min<int64_t>(MaskPart::kMostKeys, mark.columns - first);
    std::copy_n(layout.mask.begin() + first, mark.mask.count, mark.mask.keys);
    ForEachIfValid(queue, layout.keys.count, mark);
  }
}

void MaskCells::CheckSkipped() const {
  const FaultSink faults = queue_.faults;
  const Mark* counted = marks_ + cells_ + layout_.keys.lengths.count;
  const int64_t limit = layout_.skip_limit;
  if (!SkipsTooMany(layout_.keys.lengths.count, limit)) return;
  ForEach(queue_, 1, [=] __device__(int64_t) {
    const auto skipped = static_cast<int64_t>(*counted + 1);
    if (SkipsTooMany(skipped, limit)) Report(faults, LookupFault::kOther, 0, skipped);
  });
}

void MaskCells::Fill(const void* values, const void* fallback, void* y, bool* presence) const {
  const RowCopier copier(layout_.row_bytes, {values, fallback, y});
  const Mark* marks = marks_;
  ForEachIfValid(queue_, copier.Threads(cells_), [=] __device__(int64_t thread) {
    const auto [cell, word] = copier.Locate(thread);
    const bool found = marks[cell] != kUnmarked;
    copier.Copy(word, found ? values : fallback, found ? PositionOf(marks[cell]) : 0, y, cell);
  });
  if (presence == nullptr) return;
  ForEach(queue_, cells_,
          [=] __device__(int64_t cell) { presence[cell] = marks[cell] != kUnmarked; });
}

void MaskCells::SpreadGradient(const void* dy, void* dvalues) const {
  const RowCopier copier(layout_.row_bytes, {dy, dvalues});
  const Mark* marks = marks_;
  ForEachIfValid(queue_, copier.Threads(cells_), [=] __device__(int64_t thread) {
    const auto [cell, word] = copier.Locate(thread);
    if (marks[cell] != kUnmarked) copier.Copy(word, dy, cell, dvalues, PositionOf(marks[cell]));
  });
}

size_t UniqueScratchBytes(const IdsLayout& layout) {
  return GpuSortScratchBytes(layout.count) + OffsetScratchBytes(layout.count);
}

// An id's number among the distinct ones is that of the runs before its own.
DistinctIds FindDistinct(const Queue& queue, const IdsLayout& layout, const void* ids,
                         int32_t* remapping, std::byte* scratch) {
  const int64_t count = layout.count;
  const IndexType type = layout.type;
  const KeyRange range = ReadKeyRange(queue, type, ids, count, scratch);
  const KeyedPosition* sorted = SortKeys(queue, type, ids, count, range, scratch);
  scratch += GpuSortScratchBytes(count);
  auto* found = reinterpret_cast<int64_t*>(scratch + kScanScratchBytes);
  Scan(
      queue, count,
      [=] __device__(int64_t i) {
        return static_cast<uint64_t>(i + 1 == count || sorted[i + 1].key != sorted[i].key);
      },
      [=] __device__(int64_t i, uint64_t before, uint64_t ends_run) {
        const auto runs = static_cast<int64_t>(before);
        if (i == count) return void(found[0] = runs);
        if (ends_run != 0) StoreId(type, found + 1, runs, sorted[i].key);
        if (remapping != nullptr) remapping[sorted[i].position] = static_cast<int32_t>(runs);
      },
      scratch);
  return {found, found + 1};
}

}  // namespace doppio::ops::cuda
