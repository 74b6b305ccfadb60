#include "doppio/operators/segment/segments.h"

#include "doppio/kernels/lookup/lengths.h"
#include "doppio/kernels/lookup/rows.h"
#include "doppio/operators/segment/errors.h"

namespace doppio::ops {
namespace {

// One run of a kernel from PrepareSegmentWalk.
class SegmentWalk {
 public:
  SegmentWalk(const Segments& segments, const SegmentFunction& function, const Buffers& io)
      : segments_(segments),
        function_(function),
        io_(io),
        groups_(io.in<void>(segments.inputs.groups)),
        count_(segments.count),
        operands_{segments.rows,
                  io.in<void>(segments.inputs.x),
                  io.in<void>(segments.inputs.indices),
                  io.in<float>(segments.inputs.weights),
                  io.in<uint8_t>(segments.inputs.scale_bias),
                  io.in<float>(segments.inputs.y),
                  io.in<float>(segments.inputs.dy),
                  io.out<float>(0),
                  io.out<float>(1)} {}

  void Run() {
    if (operands_.indices != nullptr) RequireInRange(operands_.rows, operands_.indices);
    if (segments_.grouping == Grouping::kLengths) return ByLengths();
    if (segments_.inputs.dy != SegmentInputs::kAbsent) return GradientByIds();
    segments_.grouping == Grouping::kSortedIds ? BySortedIds() : ByUnsortedIds();
  }

 private:
  int64_t Id(int64_t row) const { return segments_.type.At(groups_, row); }

  void ResizeResult(int64_t rows) {
    if (segments_.late)
      operands_.result = static_cast<float*>(io_.late->Resize(0, segments_.late->With(0, rows)));
  }

  // One more than the greatest id. Throws unless all are from 0 to below `limit`.
  int64_t CheckedCount(int64_t limit) const {
    const IndexType type = segments_.type;
    int64_t greatest = -1;
    for (int64_t row = 0; row < operands_.rows.count; ++row) {
      const int64_t id = type.At(groups_, row);
      if (!InRange(id, limit)) RefuseSegmentId(row, id, limit);
      greatest = std::max(greatest, id);
    }
    return greatest + 1;
  }

  void ForEachSpan(int64_t count, const int64_t* offsets, const KeyedPosition* order) const {
    if (operands_.rows.inner == 0 && operands_.dweights == nullptr) return;
    const int64_t rows_in_each = operands_.rows.count / std::max<int64_t>(count, 1) + 1;
    ParallelForDynamic(count, rows_in_each * operands_.rows.inner, [&](Share share) {
      for (int64_t i = share.begin; i < share.end; ++i) {
        const Interval span = {offsets[i], offsets[i + 1]};
        function_(operands_,
                  {order != nullptr ? order[span.begin].key : i, span, span.size(), order});
      }
    });
  }

  void ByLengths() {
    const SegmentLengths lengths = {count_, segments_.type};
    if (segments_.late) ResizeResult(operands_.rows.count = lengths.Total(groups_));
    const int64_t* offsets = lengths.Offsets(groups_, operands_.rows.count, io_.scratch);
    for (int64_t i = 0; segments_.reducer == SegmentReducer::kPositionalSum && i < count_; ++i) {
      const int64_t length = lengths.At(groups_, i);
      if (length > segments_.longest) RefuseLongSegment(i, length, segments_.longest);
    }
    ForEachSpan(count_, offsets, nullptr);
  }

  void BySortedIds() {
    auto* offsets = reinterpret_cast<int64_t*>(io_.scratch);
    int64_t count = 0;
    for (int64_t row = 0; row < operands_.rows.count; ++row) {
      const int64_t id = Id(row);
      if (id != count && (id != count - 1 || row == 0)) RefuseSortedId(row, id);
      offsets[count] = row;  // It stays only if the segment is new. This needs no branch.
      count = id + 1;
    }
    offsets[count] = operands_.rows.count;
    ResizeResult(count);
    ForEachSpan(count, offsets, nullptr);
  }

  // Sorting first keeps long sums accurate, and lets each thread have segments of its own.
  void ByUnsortedIds() {
    const int64_t rows = operands_.rows.count;
    const int64_t needed = CheckedCount(segments_.late ? INT64_MAX : count_);
    if (segments_.late) count_ = needed;
    ResizeResult(count_);
    if (operands_.rows.inner == 1 && !segments_.half && count_ <= 2 * rows) return AddUpNumbers();
    const auto order = SortPositions(segments_.type, groups_, rows, io_.scratch);
    auto* offsets = reinterpret_cast<int64_t*>(io_.scratch + SortScratchBytes(rows));
    int64_t filled = 0;
    for (int64_t i = 0; i < rows; ++i) {
      offsets[filled] = i;
      filled += static_cast<int>(i == 0 || order[i].key != order[i - 1].key);
    }
    offsets[filled] = rows;
    if (filled < count_) std::fill_n(operands_.result, count_ * operands_.rows.inner, 0.0F);
    ForEachSpan(filled, offsets, order.data());
  }

  // Rows of one number are not worth sorting. Their sums take the memory that the sort would.
  void AddUpNumbers() const {
    struct Total {
      double sum;
      int64_t length;
    };
    const SegmentOperands io = operands_;
    const std::span totals(reinterpret_cast<Total*>(io_.scratch), count_);
    std::ranges::fill(totals, Total{0, 0});
    for (int64_t i = 0; i < io.rows.count; ++i) {
      const float x = static_cast<const float*>(
          io.x)[io.indices != nullptr ? io.rows.type.At(io.indices, i) : i];
      Total& total = totals[Id(i)];
      total.sum += io.weights != nullptr ? x * io.weights[i] : x;
      ++total.length;
    }
    const bool mean = segments_.reducer == SegmentReducer::kMean;
    std::ranges::transform(totals, io.result, [mean](Total total) {
      return static_cast<float>(
          mean && total.length > 0 ? total.sum / static_cast<double>(total.length) : total.sum);
    });
  }

  // A row's gradient needs no other row, at most the length of its segment.
  void GradientByIds() const {
    const int64_t rows = operands_.rows.count;
    const int64_t inner = operands_.rows.inner;
    const int64_t count = CheckedCount(count_);
    if (segments_.reducer == SegmentReducer::kSum) {
      return ParallelForDynamic(
          rows, inner, [&, dy = operands_.dy, dx = operands_.result](Share share) {
            WithTypedRows({.type = segments_.type}, groups_, [&](const auto id) {
              for (int64_t row = share.begin; inner == 1 && row < share.end; ++row)
                dx[row] = dy[id(row)];
              for (int64_t row = share.begin; inner > 1 && row < share.end; ++row)
                std::copy_n(dy + id(row) * inner, inner, dx + row * inner);
            });
          });
    }
    auto* lengths = reinterpret_cast<int64_t*>(io_.scratch);
    std::fill_n(lengths, count, 0);
    for (int64_t row = 0; row < rows; ++row) ++lengths[Id(row)];
    ParallelForDynamic(rows, inner, [&](Share share) {
      for (Interval run = {share.begin, share.begin}; run.begin < share.end; run.begin = run.end) {
        const int64_t id = Id(run.begin);
        while (run.end < share.end && Id(run.end) == id) ++run.end;
        function_(operands_, {id, run, lengths[id]});
      }
    });
  }

  const Segments& segments_;
  const SegmentFunction& function_;
  const Buffers& io_;
  const void* groups_;
  int64_t count_;
  SegmentOperands operands_;
};

}  // namespace

Kernel PrepareSegmentWalk(const Segments& segments, const SegmentFunction& function) {
  const bool scans_ids =
      segments.grouping != Grouping::kLengths && segments.inputs.dy == SegmentInputs::kAbsent;
  const bool sorts = scans_ids && segments.grouping == Grouping::kUnsortedIds;
  const TensorSpec offsets = {DType::kInt64,
                              {(scans_ids ? segments.rows.count : segments.count) + 1}};
  return {"segments", [=](const Buffers& io) { SegmentWalk(segments, function, io).Run(); },
          offsets.bytes() + (sorts ? SortScratchBytes(segments.rows.count) : 0)};
}

}  // namespace doppio::ops
