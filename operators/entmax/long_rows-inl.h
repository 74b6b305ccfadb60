// Runs a function on long rows, one at a time, and only on the entries that can matter: the
// support of probabilities, or the logits that could be in it.
#if defined(DOPPIO_ENTMAX_LONG_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ENTMAX_LONG_ROWS_INL_H_
#undef DOPPIO_ENTMAX_LONG_ROWS_INL_H_
#else
#define DOPPIO_ENTMAX_LONG_ROWS_INL_H_
#endif

#include <cmath>

#include "doppio/operators/entmax/job-inl.h"
#include "doppio/operators/simd/groups-inl.h"
#include "doppio/operators/simd/stream-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <class T>
class LongRows {
 public:
  using Position = hwy::MakeUnsigned<T>;

  static constexpr std::string_view kName = "candidates";
  // Those of Rows, two lists of positions, and a copy of a strided row.
  static constexpr int64_t kArrays = RowJob<T>::kArrays + 3;
  static int64_t Vectors(const RowLayout& layout) { return layout.length / kLanes<T> + 2; }
  static int64_t Count(const RowLayout& layout) { return layout.rows(); }

  LongRows(const RowJob<T>& job, std::byte* scratch)
      : job_(job),
        layout_(job.pass.layout),
        rows_(job.RowsIn(scratch, Vectors(layout_))),
        positions_(reinterpret_cast<Position*>(rows_.spare[1] + Vectors(layout_))),
        starts_(positions_ + Vectors(layout_) * kLanes<T>) {
    rows_.one_row = true;
  }

  void Run(int64_t row) {
    const int64_t start = layout_.Start(row);
    const bool logits = TakesLogits(job_.pass.function);
    rows_.parameter =
        Splat(job_.parameters ? job_.parameters[row] : static_cast<T>(job_.pass.parameter));
    rows_.extra = Splat(job_.extras ? job_.extras[row] : T{0});

    const T* values = Contiguous(job_.values + start);
    Select(values, logits ? Floor(values) : 0);
    rows_.size = std::max<int64_t>(internal::CeilDiv(count_, kLanes<T>), 1);
    Pack(values, 1, logits ? -kInfinity<T> : 0, rows_.values);
    if (job_.other != nullptr) Pack(job_.other + start, layout_.inner, 0, rows_.other);

    const T row_result = GetLane(job_.function(rows_));
    if (job_.row_results != nullptr) job_.row_results[row] = row_result;
    if (job_.results == nullptr) return;
    const T* packed = Elements<T>(rows_.values);
    Unpack(packed, logits && std::isnan(packed[0]) ? packed[0] : 0, job_.results + start);
  }

 private:
  const T* Contiguous(const T* row) const {
    if (layout_.inner == 1) return row;
    for (int64_t i = 0; i < layout_.length; ++i) copy_[i] = row[i * layout_.inner];
    return copy_;
  }

  // A logit that is known to be outside the support, as high as can cheaply be had. The function
  // is applied to the maxima of interleaved groups alone. A part of a row never has a higher
  // threshold than the whole, so a maximum that gets 0 there also does in the whole row.
  HWY_NOINLINE HWY_FLATTEN T FloorAmong(int64_t groups, const T* x) {
    const int64_t length = layout_.length;
    const int64_t size = internal::CeilDiv(groups, kLanes<T>);
    auto* const maxima = reinterpret_cast<Vec<T>*>(positions_);
    std::fill_n(maxima, size, Splat(-kInfinity<T>));
    for (int64_t begin = 0; begin < length; begin += size * kLanes<T>) {
      Vec<T>* maximum = maxima;
      ForEachVector<T>(begin, std::min(length, begin + size * kLanes<T>), [&](auto lanes) HWY_ATTR {
        *maximum = Max(*maximum, lanes.Padded(lanes.Load(x), -kInfinity<T>));
        ++maximum;
      });
    }
    rows_.size = size;
    std::copy_n(maxima, size, rows_.values);
    job_.function(rows_);
    // With a budget of 0 even the top gets nothing, but a row without it would look all masked.
    const Vec<T> top = rows_.Greatest([&](int64_t i) HWY_ATTR { return maxima[i]; });
    return GetLane(rows_.Greatest([&](int64_t i) HWY_ATTR {
      const Mask<T> outside = And(rows_.values[i] == Splat<T>(0), maxima[i] < top);
      return IfThenElse(outside, maxima[i], Splat(-kInfinity<T>));
    }));
  }

  // It takes more groups than the support has entries. A flat row needs a second try.
  T Floor(const T* x) {
    const auto few = static_cast<int64_t>(2 * std::sqrt(static_cast<double>(layout_.length)));
    const int64_t many = layout_.length / 8;
    const T floor = FloorAmong(few, x);
    return floor > -kInfinity<T> || many < 3 * few ? floor : FloorAmong(many, x);
  }

  // Lists the positions of what is above `floor` or NaN. First the vectors that have any, then
  // their lanes, so that neither loop has a branch to mispredict.
  HWY_NOINLINE HWY_FLATTEN void Select(const T* x, T floor) {
    const auto kept = [=](auto lanes) HWY_ATTR {
      return Not(lanes.Padded(lanes.Load(x), floor) <= Splat(floor));
    };
    const int64_t whole = layout_.length / kLanes<T> * kLanes<T>;
    Position* last = starts_;
#pragma GCC unroll 4
    for (int64_t i = 0; i < whole; i += kLanes<T>) {
      *last = static_cast<Position>(i);
      last += Any<T>(kept(Whole<T>{i})) ? 1 : 0;
    }
    using G = Group<GroupTag<Position>>;
    const GroupTag<Position> tag;
    const auto lane_numbers = Iota(tag, 0);
    Position* end = positions_;
    const auto append = [&](auto lanes) HWY_ATTR {
      const size_t mask = MaskBits(Tag<T>(), kept(lanes));
#pragma GCC unroll 2
      for (int64_t first = 0; first < kLanes<T>; first += G::kSize) {
        const size_t bits = mask >> first & G::kAllBits;
        G::StorePacked(lane_numbers + Set(tag, static_cast<Position>(lanes.index + first)), bits,
                       end);
        end += std::popcount(bits);
      }
    };
    for (const Position start : std::span(starts_, last))
      append(Whole<T>{static_cast<int64_t>(start)});
    if (whole < layout_.length) append(Partial<T>{whole, layout_.length - whole});
    count_ = end - positions_;
  }

  void Pack(const T* row, int64_t stride, T padding, Vec<T>* to) const {
    to[rows_.size - 1] = Splat(padding);
    T* packed = Elements<T>(to);
    if (count_ == layout_.length && stride == 1) {
      std::copy_n(row, count_, packed);
    } else {
      for (int64_t i = 0; i < count_; ++i) packed[i] = row[positions_[i] * stride];
    }
  }

  void Unpack(const T* packed, T rest, T* row) const {
    const int64_t stride = layout_.inner;
    if (stride == 1 && count_ == layout_.length) {
      std::copy_n(packed, count_, row);
      return;
    }
    if (stride == 1) {
      FillPart(rest, layout_.length, row, layout_.rows() * layout_.length * sizeof(T));
    } else {
      for (int64_t i = 0; i < layout_.length; ++i) row[i * stride] = rest;
    }
    for (int64_t i = 0; i < count_; ++i) row[positions_[i] * stride] = packed[i];
  }

  const RowJob<T>& job_;
  const RowLayout layout_;
  Rows<T> rows_;
  Position* positions_;
  Position* starts_;
  T* copy_ = reinterpret_cast<T*>(starts_ + Vectors(layout_) * kLanes<T>);
  int64_t count_ = 0;  // Of the positions.
};

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
