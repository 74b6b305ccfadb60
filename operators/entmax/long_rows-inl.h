// Runs a function on long rows, one at a time, and only on the entries that can matter: the
// support of probabilities, or the logits that could be in it.
#if defined(DOPPIO_ENTMAX_LONG_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ENTMAX_LONG_ROWS_INL_H_
#undef DOPPIO_ENTMAX_LONG_ROWS_INL_H_
#else
#define DOPPIO_ENTMAX_LONG_ROWS_INL_H_
#endif

#include <cmath>
#include <span>

#include "doppio/operators/entmax/packing-inl.h"
#include "doppio/operators/simd/groups-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <class T>
class LongRows {
 public:
  using Position = typename Selection<T>::Position;

  static constexpr std::string_view kName = "candidates";
  static int64_t Count(const RowLayout& layout) { return layout.rows(); }
  static int64_t ScratchVectors(const RowPass& pass) {
    return kArrays * Vectors(pass.layout) + PackedTile<T>::ScratchVectors(pass);
  }

  LongRows(const RowJob<T>& job, std::byte* scratch)
      : job_(job),
        layout_(job.pass.layout),
        rows_(job.RowsIn(scratch, Vectors(layout_))),
        positions_(reinterpret_cast<Position*>(rows_.spare[1] + Vectors(layout_))),
        starts_(positions_ + Vectors(layout_) * kLanes<T>),
        short_rows_(job, scratch + kArrays * Vectors(layout_) * sizeof(Vec<T>)) {
    rows_.one_row = true;
  }

  void Run(int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      rows_.parameter = Splat(job_.ParameterOf(row));
      rows_.extra = Splat(job_.ExtraOf(row));
      const T* values = Contiguous(job_.values + layout_.Start(row));
      const int64_t length = TakesLogits(job_.pass.function) ? SelectLogits(values)
                                                             : Select(values, 0, layout_.length, 0);
      const Selection<T> selection = {row, {positions_, static_cast<size_t>(count_)}};
      if (length <= longest_in_lane_) {
        short_rows_.Add(selection);
      } else {
        RunAlone(selection);
      }
    }
    short_rows_.Flush();
  }

 private:
  // Those of Rows, two lists of positions, and a copy of a strided row.
  static constexpr int64_t kArrays = RowJob<T>::kArrays + 3;
  static int64_t Vectors(const RowLayout& layout) { return layout.length / kLanes<T> + 2; }

  void RunAlone(const Selection<T>& selection) {
    Resize(count_);
    rows_.values[rows_.size - 1] = Splat(job_.padding());
    rows_.other[rows_.size - 1] = Splat<T>(0);
    selection.template Pack<1>(layout_, job_.values, Elements<T>(rows_.values));
    if (job_.other != nullptr)
      selection.template Pack<1>(layout_, job_.other, Elements<T>(rows_.other));
    const T row_result = GetLane(job_.function(rows_));
    if (job_.row_results != nullptr) job_.row_results[selection.row] = row_result;
    if (job_.results != nullptr)
      selection.template Unpack<1>(job_.pass, Elements<T>(rows_.values), job_.results);
  }

  const T* Contiguous(const T* row) const {
    if (layout_.inner == 1) return row;
    for (int64_t i = 0; i < layout_.length; ++i) copy_[i] = row[i * layout_.inner];
    return copy_;
  }

  HWY_INLINE void Resize(int64_t length) {
    rows_.size = std::max<int64_t>(internal::CeilDiv(length, kLanes<T>), 1);
    rows_.set_length(Splat(static_cast<T>(length)));
  }

  // Selects what would be selected without the masked entries, since the candidates decide the
  // steps that lead to the threshold, and so its last bits. Returns how many are not masked.
  int64_t SelectLogits(const T* row) {
    const std::span<const T> trimmed = Trimmed({row, row + layout_.length});
    const auto select = [&](T floor) HWY_ATTR {
      const int64_t begin = trimmed.data() - row;
      return Select(row, begin, begin + std::ssize(trimmed), floor);
    };
    std::span<const T> x = trimmed;
    if (std::ssize(x) <= longest_in_lane_) return select(-kInfinity<T>);
    const bool masked = FindMaxima(x, FewGroups(x));
    if (masked) {
      x = Unmasked(x);
      if (std::ssize(x) <= longest_in_lane_) return select(-kInfinity<T>);
      FindMaxima(x, FewGroups(x));
    }
    T floor = FloorOfMaxima();
    // It takes more groups than the support has entries. A flat row needs a second try.
    if (const int64_t many = std::ssize(x) / 8;
        floor == -kInfinity<T> && many >= 3 * FewGroups(x)) {
      FindMaxima(x, many);
      floor = FloorOfMaxima();
    }
    select(floor);
    return std::ssize(x);
  }

  // Without the masked entries at its ends. Most masks have no others.
  HWY_INLINE static std::span<const T> Trimmed(std::span<const T> x) {
    const auto all_masked = [](const T* first) HWY_ATTR {
      return AllTrue(Tag<T>(), LoadU(Tag<T>(), first) == Splat(-kInfinity<T>));
    };
    const T* begin = x.data();
    const T* end = begin + x.size();
    while (end - begin >= kLanes<T> && all_masked(end - kLanes<T>)) end -= kLanes<T>;
    while (end != begin && end[-1] == -kInfinity<T>) --end;
    while (end - begin >= kLanes<T> && all_masked(begin)) begin += kLanes<T>;
    while (end != begin && *begin == -kInfinity<T>) ++begin;
    return {begin, end};
  }

  static int64_t FewGroups(std::span<const T> x) {
    return static_cast<int64_t>(2 * std::sqrt(static_cast<double>(x.size())));
  }

  // They borrow the memory of the positions, which are listed later.
  Vec<T>* maxima() const { return reinterpret_cast<Vec<T>*>(positions_); }

  // Finds the maxima of interleaved groups. Returns whether it met a masked entry.
  HWY_NOINLINE HWY_FLATTEN bool FindMaxima(std::span<const T> x, int64_t groups) {
    const int64_t length = std::ssize(x);
    const int64_t size = internal::CeilDiv(groups, kLanes<T>);
    Resize(size * kLanes<T>);
    Vec<T>* const first = maxima();
    std::fill_n(first, size, Splat(-kInfinity<T>));
    Mask<T> masked = FirstN(Tag<T>(), 0);
    for (int64_t begin = 0; begin < length; begin += size * kLanes<T>) {
      Vec<T>* maximum = first;
      ForEachVector<T>(begin, std::min(length, begin + size * kLanes<T>), [&](auto lanes) HWY_ATTR {
        const Vec<T> logits = lanes.Load(x.data());
        masked = Or(masked, logits == Splat(-kInfinity<T>));
        *maximum = Max(*maximum, lanes.Padded(logits, -kInfinity<T>));
        ++maximum;
      });
    }
    return Any<T>(masked);
  }

  // A logit that is known to be outside the support, as high as can cheaply be had. The function
  // is applied to the maxima alone. A part of a row never has a higher threshold than the whole, so
  // a maximum that gets 0 there also does in the whole row.
  HWY_NOINLINE HWY_FLATTEN T FloorOfMaxima() {
    const Vec<T>* x = maxima();
    std::copy_n(x, rows_.size, rows_.values);
    job_.function(rows_);
    // With a budget of 0 even the top gets nothing, but a row without it would look all masked.
    const Vec<T> top = rows_.Greatest([&](int64_t i) HWY_ATTR { return x[i]; });
    return GetLane(rows_.Greatest([&](int64_t i) HWY_ATTR {
      const Mask<T> outside = And(rows_.values[i] == Splat<T>(0), x[i] < top);
      return IfThenElse(outside, x[i], Splat(-kInfinity<T>));
    }));
  }

  // A copy without the entries of -infinity, which lasts until Select.
  HWY_NOINLINE HWY_FLATTEN std::span<const T> Unmasked(std::span<const T> x) const {
    using G = Group<GroupTag<Position>>;
    const GroupTag<T> tag;
    Position* end = starts_;
    size_t i = 0;
    for (; i + G::kSize <= x.size(); i += G::kSize) {
      const auto logits = LoadU(tag, &x[i]);
      const size_t bits = MaskBits(tag, Not(logits == Set(tag, -kInfinity<T>))) & G::kAllBits;
      G::StorePacked(BitCast(GroupTag<Position>(), logits), bits, end);
      end += std::popcount(bits);
    }
    for (const T logit : x.subspan(i)) {
      *end = std::bit_cast<Position>(logit);
      end += logit == -kInfinity<T> ? 0 : 1;
    }
    return {reinterpret_cast<const T*>(starts_), static_cast<size_t>(end - starts_)};
  }

  // Lists the positions of what is above `floor` or NaN. First the vectors that have any, then
  // their lanes, so that neither loop has a branch to mispredict. Returns their count.
  HWY_NOINLINE HWY_FLATTEN int64_t Select(const T* x, int64_t from, int64_t to, T floor) {
    const auto kept = [=](auto lanes) HWY_ATTR {
      return Not(lanes.Padded(lanes.Load(x), floor) <= Splat(floor));
    };
    const int64_t whole = to - (to - from) % kLanes<T>;
    Position* last = starts_;
#pragma GCC unroll 4
    for (int64_t i = from; i < whole; i += kLanes<T>) {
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
    if (whole < to) append(Partial<T>{whole, to - whole});
    count_ = end - positions_;
    return count_;
  }

  const RowJob<T>& job_;
  const RowLayout layout_;
  const int64_t longest_in_lane_ = Tiles<T>::Longest(job_.pass);
  Rows<T> rows_;
  Position* positions_;
  Position* starts_;
  PackedTile<T> short_rows_;
  T* copy_ = reinterpret_cast<T*>(starts_ + Vectors(layout_) * kLanes<T>);
  int64_t count_ = 0;  // Of the positions.
};

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
