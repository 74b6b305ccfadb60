#include "doppio/kernels/cuda/host.h"
#include "doppio/kernels/lookup/rows_cuda.h"
#include "doppio/operators/segment/errors.h"
#include "doppio/operators/segment/reductions.h"
#include "doppio/operators/segment/segment_kernels.h"

namespace doppio::ops {
namespace {

// One run. It waits only if values decide the number of rows of the result.
class GpuSegmentWalk {
 public:
  static size_t ScratchBytes(const Segments& segments) {
    if (segments.grouping == Grouping::kLengths) return cuda::OffsetScratchBytes(segments.count);
    if (IsGradient(segments)) return (segments.count + 1) * sizeof(int64_t);
    return segments.grouping == Grouping::kSortedIds
               ? (segments.rows.count + 2) * sizeof(int64_t)
               : cuda::GpuSortScratchBytes(segments.rows.count);
  }

  [[noreturn]] static void Refuse(const Segments& segments, int64_t position,
                                  const internal::FaultValues& values) {
    if (segments.grouping == Grouping::kLengths) RefuseLongSegment(position, values[0], values[1]);
    if (segments.grouping == Grouping::kSortedIds && !IsGradient(segments))
      RefuseSortedId(position, values[0]);
    RefuseSegmentId(position, values[0], values[1]);
  }

  GpuSegmentWalk(const Segments& segments, const Buffers& io)
      : segments_(segments),
        io_(io),
        queue_(QueueOf(io)),
        groups_(io.in<void>(segments.inputs.groups)),
        map_{.count = segments.count, .type = segments.type},
        arrays_{segments.reducer,
                segments.rows,
                {io.in<void>(segments.inputs.x),
                 StorageOf(segments.half ? DType::kFloat16 : DType::kFloat32)},
                io.in<void>(segments.inputs.indices),
                io.in<float>(segments.inputs.weights),
                io.in<float>(segments.inputs.y),
                io.in<float>(segments.inputs.dy)} {}

  void Run() {
    if (arrays_.indices != nullptr) cuda::CheckIndices(queue_, arrays_.rows, arrays_.indices);
    if (segments_.grouping == Grouping::kLengths) {
      MapLengths();
    } else if (IsGradient(segments_)) {
      MapIdsForGradient();
    } else {
      segments_.grouping == Grouping::kSortedIds ? MapSortedIds() : MapUnsortedIds();
    }
    if (!IsGradient(segments_))
      return cuda::ReduceSegments(queue_, map_, arrays_, Result(map_.count));
    cuda::SpreadSegments(queue_, map_, arrays_, Result(rows()));
    if (float* dweights = io_.out<float>(1))
      cuda::SumWeightGradients(queue_, map_, arrays_, dweights);
  }

 private:
  static bool IsGradient(const Segments& segments) {
    return segments.inputs.dy != SegmentInputs::kAbsent;
  }

  int64_t rows() const { return arrays_.rows.count; }

  float* Result(int64_t rows) const {
    return segments_.late ? static_cast<float*>(io_.late->Resize(0, segments_.late->With(0, rows)))
                          : io_.out<float>(0);
  }

  void MapLengths() {
    const SegmentLengths lengths = {map_.count, map_.type};
    const cuda::RowLimit limit =
        segments_.late ? cuda::RowLimit{INT64_MAX, /*exact=*/false} : cuda::RowLimit{rows()};
    map_.offsets = cuda::ScanLengths(queue_, lengths, groups_, limit, io_.scratch);
    if (segments_.late) arrays_.rows.count = cuda::ReadCount(queue_, map_.offsets + map_.count);
    if (segments_.reducer == SegmentReducer::kPositionalSum)
      cuda::CheckLongest(queue_, lengths, groups_, segments_.longest);
  }

  void MapSortedIds() {
    auto* found = reinterpret_cast<int64_t*>(io_.scratch);
    cuda::CheckSortedIds(queue_, map_.type, groups_, rows(), found);
    map_.count = rows() > 0 ? cuda::ReadCount(queue_, found) : 0;
    map_.offsets = found + 1;
  }

  void MapUnsortedIds() {
    const int64_t limit = segments_.late ? INT64_MAX : map_.count;
    cuda::CheckIds(queue_, map_.type, groups_, rows(), limit, nullptr);
    if (segments_.late)
      map_.count = cuda::ReadKeyRange(queue_, map_.type, groups_, rows(), io_.scratch).greatest + 1;
    map_.order =
        cuda::SortKeys(queue_, map_.type, groups_, rows(), {0, map_.count - 1}, io_.scratch);
  }

  void MapIdsForGradient() {
    auto* lengths =
        IsMean(segments_.reducer) ? reinterpret_cast<unsigned long long*>(io_.scratch) : nullptr;
    cuda::CheckIds(queue_, map_.type, groups_, rows(), map_.count, lengths);
    map_.ids = groups_;
    map_.lengths = lengths;
  }

  const Segments& segments_;
  const Buffers& io_;
  const internal::Queue& queue_;
  const void* groups_;
  cuda::SegmentMap map_;
  cuda::SegmentArrays arrays_;
};

}  // namespace

Kernel SegmentOperator::Cuda(const Params& params, const CudaDevice&) {
  const Segments& segments = params.segments;
  return {.name = "segments",
          .run = [segments](const Buffers& io) { GpuSegmentWalk(segments, io).Run(); },
          .scratch_bytes = GpuSegmentWalk::ScratchBytes(segments),
          .gpu = LookupTraits(std::bind_front(GpuSegmentWalk::Refuse, segments))};
}

}  // namespace doppio::ops
