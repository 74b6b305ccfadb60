#include "doppio/kernels/cuda/any_float.cuh"
#include "doppio/kernels/cuda/thread_group.cuh"
#include "doppio/kernels/lookup/runs.cuh"
#include "doppio/kernels/simd/folds.h"
#include "doppio/operators/segment/segment_kernels.h"

namespace doppio::ops::cuda {
namespace {

using Floats = Pack<float>;
using Columns = PackRange<float>;

__device__ inline Columns PackOfRow(int64_t row, int64_t inner, int64_t pack) {
  const int64_t column = pack * kPackSize<float>;
  return Columns::From(row * inner + column, inner - column);
}

__device__ __forceinline__ Floats ReadX(const SegmentArrays& io, int64_t position, int64_t pack) {
  const int64_t row = io.indices != nullptr ? io.rows.Row(io.indices, position) : position;
  return Read<float>(io.x, PackOfRow(row, io.rows.inner, pack));
}

__device__ inline Interval SpanOf(const SegmentMap& map, int64_t rows, int64_t segment) {
  if (map.offsets != nullptr) return {map.offsets[segment], map.offsets[segment + 1]};
  const int64_t begin =
      PartitionPoint(0, rows, [&](int64_t i) { return map.order[i].key < segment; });
  return {begin, EndOfRun(map.order, rows, begin, segment)};
}

__device__ inline int64_t SegmentOf(const SegmentMap& map, int64_t row) {
  return map.offsets != nullptr ? SegmentOfRow(map.offsets, map.count, row)
                                : map.type.At(map.ids, row);
}

__device__ inline int64_t LengthOf(const SegmentMap& map, int64_t segment) {
  return map.offsets != nullptr ? map.offsets[segment + 1] - map.offsets[segment]
                                : static_cast<int64_t>(map.lengths[segment]);
}

// A pack of a segment's result has `slices` adjacent threads, which take its rows in turn.
template <bool kMaximum>
struct ReducePack {
  struct Row {
    Floats x;
    float weight;
  };

  // Folds `term(x, weight, element)` over the segment. All of its threads get the result.
  template <class Fold, class Term, class Total = typename Fold::Total>
  __device__ __forceinline__ Pack<Total, 4> FoldRows(Interval span, int slice, int64_t pack,
                                                     const Term& term) const {
    const int64_t first_weight = io.reducer == SegmentReducer::kPositionalSum ? span.begin : 0;
    const auto load = [&](int64_t i) {
      const int64_t position = map.order != nullptr ? map.order[i].position : i;
      return Row{ReadX(io, position, pack),
                 io.weights != nullptr ? io.weights[position - first_weight] : 1};
    };
    auto totals = Pack<Total, 4>::Filled(Fold::kIdentity);
    const auto slices = static_cast<int>(per_pack.divisor());
    LoadAhead({span.begin + slice, span.end}, slices, load, [&](const Row& row) {
      totals = Pack<Total, 4>::Of(
          [&](int e) { return Fold::Merge(totals[e], term(row.x[e], row.weight, e)); });
    });
    return Pack<Total, 4>::Of([&](int e) {
      return WarpReduce(totals[e], slices, [](Total a, Total b) { return Fold::Merge(a, b); });
    });
  }

  __device__ __forceinline__ Floats Reduce(Interval span, int slice, int64_t pack) const {
    const double scale =
        IsMean(io.reducer) && span.size() > 0 ? 1 / static_cast<double>(span.size()) : 1;
    if constexpr (kMaximum) {
      const Floats greatest =
          FoldRows<MinMaxOf<float, true>>(span, slice, pack, [](float x, float, int) { return x; });
      if (io.reducer == SegmentReducer::kMax) return span.size() > 0 ? greatest : Floats{};
      // Subtracting the maximum keeps exp from overflowing.
      const auto sums = FoldRows<SumOf<float>>(
          span, slice, pack, [&](float x, float, int e) { return expf(x - greatest[e]); });
      return Floats::Of([&](int e) {
        return std::isfinite(greatest[e]) ? greatest[e] + logf(static_cast<float>(sums[e] * scale))
                                          : greatest[e];
      });
    } else {
      const auto sums = FoldRows<SumOf<float>>(
          span, slice, pack, [](float x, float weight, int) { return x * weight; });
      return Floats::Of([&](int e) { return static_cast<float>(sums[e] * scale); });
    }
  }

  __device__ __forceinline__ void operator()(int64_t thread) const {
    const auto [unit, slice] = per_pack.Divide(thread);
    const auto [segment, pack] = packs.Divide(unit);
    const bool present = segment < map.count;
    const Interval span = present ? SpanOf(map, io.rows.count, segment) : Interval{0, 0};
    const Floats result = Reduce(span, static_cast<int>(slice), pack);
    if (present && slice == 0) PackOfRow(segment, io.rows.inner, pack).Store(result, y);
  }

  SegmentMap map;
  SegmentArrays io;
  Divider packs;
  Divider per_pack;
  float* y;
};

// More slices while threads are scarce and each still has a few rows. With at most 16, a warp reads
// whole sectors of 32 bytes. They follow from the shapes alone, as the order of a sum then does.
int SlicesFor(int64_t segments, int64_t packs, int64_t rows) {
  constexpr int64_t kEnoughThreads = 1 << 17;
  int slices = 1;
  while (slices < 16 && segments * packs * slices < kEnoughThreads && rows >= segments * slices * 8)
    slices *= 2;
  return slices;
}

}  // namespace

void CheckIds(const Queue& queue, IndexType type, const void* ids, int64_t rows, int64_t limit,
              unsigned long long* lengths) {
  const FaultSink faults = queue.faults;
  if (lengths != nullptr && limit > 0) {
    internal::Check(cudaMemsetAsync(lengths, 0, limit * sizeof(*lengths), queue.stream),
                    "cudaMemsetAsync");
  }
  ForEach(queue, rows, [=] __device__(int64_t row) {
    const int64_t id = type.At(ids, row);
    if (!InRange(id, limit)) return Report(faults, LookupFault::kOther, row, id, limit);
    if (lengths != nullptr) atomicAdd(&lengths[id], 1ULL);
  });
}

void CheckSortedIds(const Queue& queue, IndexType type, const void* ids, int64_t rows,
                    int64_t* count_and_offsets) {
  const FaultSink faults = queue.faults;
  ForEach(queue, rows, [=] __device__(int64_t row) {
    const int64_t id = type.At(ids, row);
    const int64_t before = row > 0 ? type.At(ids, row - 1) : -1;
    if (!InRange(id, row + 1) || (id != before && id - 1 != before))
      return Report(faults, LookupFault::kOther, row, id);
    int64_t* offsets = count_and_offsets + 1;
    if (id != before) offsets[id] = row;
    if (row + 1 < rows) return;
    count_and_offsets[0] = id + 1;
    offsets[id + 1] = rows;
  });
}

void CheckLongest(const Queue& queue, SegmentLengths lengths, const void* given, int64_t longest) {
  const FaultSink faults = queue.faults;
  ForEach(queue, lengths.count, [=] __device__(int64_t i) {
    const int64_t length = lengths.type.At(given, i);
    if (length > longest) Report(faults, LookupFault::kOther, i, length, longest);
  });
}

void ReduceSegments(const Queue& queue, const SegmentMap& map, const SegmentArrays& io, float* y) {
  const int64_t packs = CeilDiv(io.rows.inner, kPackSize<float>);
  const int slices = SlicesFor(map.count, packs, io.rows.count);
  const int64_t threads = WholeWarps(map.count * packs * slices);
  if (IsMaximum(io.reducer)) {
    ForEachIfValid(queue, threads, ReducePack<true>{map, io, Divider(packs), Divider(slices), y});
  } else {
    ForEachIfValid(queue, threads, ReducePack<false>{map, io, Divider(packs), Divider(slices), y});
  }
}

// A thread for each pack of each row, so that a long segment is shared like any other.
void SpreadSegments(const Queue& queue, const SegmentMap& map, const SegmentArrays& io,
                    float* values) {
  const int64_t count = CeilDiv(io.rows.inner, kPackSize<float>);
  const Divider packs(count);
  ForEachIfValid(queue, io.rows.count * count, [=] __device__(int64_t thread) {
    const auto [row, pack] = packs.Divide(thread);
    const int64_t segment = SegmentOf(map, row);
    const Columns in_result = PackOfRow(segment, io.rows.inner, pack);
    const float factor = io.weights != nullptr ? io.weights[row]
                         : IsMean(io.reducer)  ? 1 / static_cast<float>(LengthOf(map, segment))
                                               : 1;
    const bool smooth = io.reducer != SegmentReducer::kMax;
    const auto of_maximum = [=](float dy, float x, float y) {
      return smooth ? expf(x - y) * factor * dy : x == y ? dy : 0;
    };
    const Floats dy = in_result.Load(io.dy);
    PackOfRow(row, io.rows.inner, pack)
        .Store(IsMaximum(io.reducer)
                   ? MapPack(of_maximum, dy, ReadX(io, row, pack), in_result.Load(io.y))
                   : MapPack([=](float given) { return given * factor; }, dy),
               values);
  });
}

// Part of a warp for each row.
void SumWeightGradients(const Queue& queue, const SegmentMap& map, const SegmentArrays& io,
                        float* dweights) {
  const int64_t packs = CeilDiv(io.rows.inner, kPackSize<float>);
  const auto width = static_cast<int>(std::bit_ceil(std::min<uint64_t>(packs, kWarpSize)));
  const Divider per_row(width);
  ForEachIfValid(queue, WholeWarps(io.rows.count * width), [=] __device__(int64_t thread) {
    const auto [row, lane] = per_row.Divide(thread);
    const bool present = row < io.rows.count;
    const int64_t segment = present ? SegmentOf(map, row) : 0;
    double sum = 0;
    for (int64_t pack = lane; present && pack < packs; pack += width) {
      const Floats dy = PackOfRow(segment, io.rows.inner, pack).Load(io.dy);
      const Floats x = ReadX(io, row, pack);
      sum += dy[0] * x[0] + dy[1] * x[1] + dy[2] * x[2] + dy[3] * x[3];
    }
    sum = WarpReduce(sum, width, [](double a, double b) { return a + b; });
    if (present && lane == 0) dweights[row] = static_cast<float>(sum);
  });
}

}  // namespace doppio::ops::cuda
