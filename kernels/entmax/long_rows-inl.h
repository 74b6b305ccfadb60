// Runs a function on long rows, one at a time, and only on each row's candidates: the support, for
// probabilities, or the logits above a cutoff that is known to be outside the support.
#if defined(DOPPIO_ENTMAX_LONG_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ENTMAX_LONG_ROWS_INL_H_
#undef DOPPIO_ENTMAX_LONG_ROWS_INL_H_
#else
#define DOPPIO_ENTMAX_LONG_ROWS_INL_H_
#endif

#include <cmath>
#include <span>

#include "doppio/kernels/entmax/tiles-inl.h"
#include "doppio/kernels/simd/compress-inl.h"
#include "doppio/kernels/simd/stream-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// The positions of a row's candidates. When packed, they lie kStep elements apart.
template <class T>
struct Selection {
  using Position = hwy::MakeUnsigned<T>;

  template <int64_t kStep>
  void Pack(const RowLayout& layout, const T* array, T* packed) const {
    const T* from = array + layout.Start(row);
    const int64_t stride = layout.inner;
    if (IsPlainCopy<kStep>(layout)) {
      std::copy_n(from, layout.length, packed);
      return;
    }
    for (size_t i = 0; i < positions.size(); ++i) packed[i * kStep] = from[positions[i] * stride];
  }

  // Writes the results. Other entries get 0, or NaN if invalid logits have made the whole row NaN.
  template <int64_t kStep>
  void Unpack(const RowJob<T>& job, const T* packed, T row_result) const {
    if (job.row_results != nullptr) job.row_results[row] = row_result;
    if (job.results == nullptr) return;
    const RowLayout& layout = job.pass.layout;
    T* to = job.results + layout.Start(row);
    const int64_t stride = layout.inner;
    if (IsPlainCopy<kStep>(layout)) {
      std::copy_n(packed, layout.length, to);
      return;
    }
    const T rest = TakesLogits(job.pass.function) && std::isnan(packed[0]) ? packed[0] : 0;
    if (stride == 1) {
      StreamFill(rest, layout.length, to, layout.rows() * layout.length * sizeof(T));
    } else {
      for (int64_t i = 0; i < layout.length; ++i) to[i * stride] = rest;
    }
    for (size_t i = 0; i < positions.size(); ++i) to[positions[i] * stride] = packed[i * kStep];
  }

  template <int64_t kStep>
  bool IsPlainCopy(const RowLayout& layout) const {
    return kStep == 1 && layout.inner == 1 && std::ssize(positions) == layout.length;
  }

  int64_t row;
  std::span<const Position> positions;
};

// Batches long rows that are short without their padding, one in each lane. They then get the same
// bits as the unpadded rows would get in `Tiles`.
template <class T>
class PackedTile {
 public:
  using Position = typename Selection<T>::Position;

  // The row type's arrays, and the positions.
  static int64_t ScratchVectors(const RowPass& pass) {
    return (RowJob<T>::kArrays + 1) * Vectors(pass);
  }

  PackedTile(const RowJob<T>& job, std::byte* scratch)
      : job_(job),
        rows_(job.RowsIn(scratch, Vectors(job.pass))),
        positions_(reinterpret_cast<Position*>(rows_.spare[1] + Vectors(job.pass))) {}

  // Takes at most Tiles::MaxLength entries. This call, a later one or Flush writes the result.
  HWY_NOINLINE void Add(const Selection<T>& selection) {
    const int64_t length = std::ssize(selection.positions);
    for (; rows_.size < std::max<int64_t>(length, 1); ++rows_.size) {
      rows_.values[rows_.size] = Splat(job_.padding());
      rows_.other[rows_.size] = Splat<T>(0);
    }
    const RowLayout& layout = job_.pass.layout;
    selection.template Pack<kLanes<T>>(layout, job_.values, Elements<T>(rows_.values) + count_);
    if (job_.other != nullptr)
      selection.template Pack<kLanes<T>>(layout, job_.other, Elements<T>(rows_.other) + count_);

    Position* kept = positions_ + count_ * Vectors(job_.pass);
    std::copy_n(selection.positions.data(), length, kept);
    selections_[count_] = {selection.row, {kept, selection.positions.size()}};
    lengths_[count_] = static_cast<T>(length);
    parameters_[count_] = job_.ParameterOf(selection.row);
    extras_[count_] = job_.ExtraOf(selection.row);
    if (++count_ == kLanes<T>) Flush();
  }

  HWY_NOINLINE void Flush() {
    if (count_ == 0) return;
    rows_.set_length(LoadU(Tag<T>(), lengths_.data()));
    rows_.parameter = LoadU(Tag<T>(), parameters_.data());
    rows_.extra = LoadU(Tag<T>(), extras_.data());
    std::array<T, kLanes<T>> row_results;
    StoreU(job_.function(rows_), Tag<T>(), row_results.data());
    for (int64_t lane = 0; lane < count_; ++lane) {
      selections_[lane].template Unpack<kLanes<T>>(job_, Elements<T>(rows_.values) + lane,
                                                   row_results[lane]);
    }
    count_ = rows_.size = 0;
  }

 private:
  static int64_t Vectors(const RowPass& pass) {
    return Tiles<T>::Vectors(Tiles<T>::MaxLength(pass));
  }

  const RowJob<T>& job_;
  LaneRows<T> rows_;
  Position* positions_;
  int64_t count_ = 0;  // The number of lanes in use.
  std::array<Selection<T>, kLanes<T>> selections_ = {};
  std::array<T, kLanes<T>> lengths_ = {};
  std::array<T, kLanes<T>> parameters_ = {};
  std::array<T, kLanes<T>> extras_ = {};
};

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
      if (length <= max_tile_length_) {
        short_rows_.Add(selection);
      } else {
        RunAcrossLanes(selection);
      }
    }
    short_rows_.Flush();
  }

 private:
  // The row type's arrays, two lists of positions, and a contiguous copy of a strided row.
  static constexpr int64_t kArrays = RowJob<T>::kArrays + 3;
  static int64_t Vectors(const RowLayout& layout) { return layout.length / kLanes<T> + 2; }

  void RunAcrossLanes(const Selection<T>& selection) {
    Resize(count_);
    rows_.values[rows_.size - 1] = Splat(job_.padding());
    rows_.other[rows_.size - 1] = Splat<T>(0);
    selection.template Pack<1>(layout_, job_.values, Elements<T>(rows_.values));
    if (job_.other != nullptr)
      selection.template Pack<1>(layout_, job_.other, Elements<T>(rows_.other));
    const T row_result = GetLane(job_.function(rows_));
    selection.template Unpack<1>(job_, Elements<T>(rows_.values), row_result);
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

  // Selects the candidates, and returns the number of unmasked entries. Masked ones must not affect
  // the choice, because the candidates decide Newton's steps and so the threshold's last bits.
  int64_t SelectLogits(const T* row) {
    const std::span<const T> trimmed = Trimmed({row, row + layout_.length});
    const auto select = [&](T cutoff) HWY_ATTR {
      const int64_t begin = trimmed.data() - row;
      return Select(row, begin, begin + std::ssize(trimmed), cutoff);
    };
    std::span<const T> x = trimmed;
    if (std::ssize(x) <= max_tile_length_) return select(-kInfinity<T>);
    const bool masked = FindMaxima(x, GroupCount(x));
    if (masked) {
      x = Unmasked(x);
      if (std::ssize(x) <= max_tile_length_) return select(-kInfinity<T>);
      FindMaxima(x, GroupCount(x));
    }
    T cutoff = FindCutoff();
    // A cutoff is only found with more groups than the support has entries, so a flat row retries.
    if (const int64_t many = std::ssize(x) / 8;
        cutoff == -kInfinity<T> && many >= 3 * GroupCount(x)) {
      FindMaxima(x, many);
      cutoff = FindCutoff();
    }
    select(cutoff);
    return std::ssize(x);
  }

  // Drops the masked entries at both ends. Most masks have none in between.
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

  static int64_t GroupCount(std::span<const T> x) {
    return static_cast<int64_t>(2 * std::sqrt(static_cast<double>(x.size())));
  }

  // The maxima reuse the memory of the positions, which are written later.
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

  // Returns a cutoff, found by applying the function to the maxima alone. A subset of a row never
  // has a higher threshold than the whole row, so a maximum that gets 0 here also gets 0 there.
  HWY_NOINLINE HWY_FLATTEN T FindCutoff() {
    const Vec<T>* x = maxima();
    std::copy_n(x, rows_.size, rows_.values);
    job_.function(rows_);
    // With a budget of 0 even the row's maximum gets 0. Keep it, or the row would look all masked.
    const Vec<T> top = rows_.RowMax([&](int64_t i) HWY_ATTR { return x[i]; });
    return GetLane(rows_.RowMax([&](int64_t i) HWY_ATTR {
      const Mask<T> outside = And(rows_.values[i] == Splat<T>(0), x[i] < top);
      return IfThenElse(outside, x[i], Splat(-kInfinity<T>));
    }));
  }

  // Returns a copy without the masked entries. It is valid until Select is called.
  HWY_NOINLINE HWY_FLATTEN std::span<const T> Unmasked(std::span<const T> x) const {
    using G = Compressor<CompressTag<Position>>;
    const CompressTag<T> tag;
    Position* end = starts_;
    size_t i = 0;
    for (; i + G::kSize <= x.size(); i += G::kSize) {
      const auto logits = LoadU(tag, &x[i]);
      const size_t bits = MaskBits(tag, Not(logits == Set(tag, -kInfinity<T>))) & G::kAllBits;
      G::StorePacked(BitCast(CompressTag<Position>(), logits), bits, end);
      end += std::popcount(bits);
    }
    for (const T logit : x.subspan(i)) {
      *end = std::bit_cast<Position>(logit);
      end += logit == -kInfinity<T> ? 0 : 1;
    }
    return {reinterpret_cast<const T*>(starts_), static_cast<size_t>(end - starts_)};
  }

  // Lists the positions of entries above `cutoff` or NaN, and returns their count. One loop finds
  // the vectors that have any and a second their lanes, so neither has a branch to mispredict.
  HWY_NOINLINE HWY_FLATTEN int64_t Select(const T* x, int64_t from, int64_t to, T cutoff) {
    const auto kept = [=](auto lanes) HWY_ATTR {
      return Not(lanes.Padded(lanes.Load(x), cutoff) <= Splat(cutoff));
    };
    const int64_t whole = to - (to - from) % kLanes<T>;
    Position* last = starts_;
#pragma GCC unroll 4
    for (int64_t i = from; i < whole; i += kLanes<T>) {
      *last = static_cast<Position>(i);
      last += Any<T>(kept(FullLanes<T>{i})) ? 1 : 0;
    }
    using G = Compressor<CompressTag<Position>>;
    const CompressTag<Position> tag;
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
      append(FullLanes<T>{static_cast<int64_t>(start)});
    if (whole < to) append(PartialLanes<T>{whole, to - whole});
    count_ = end - positions_;
    return count_;
  }

  const RowJob<T>& job_;
  const RowLayout layout_;
  const int64_t max_tile_length_ = Tiles<T>::MaxLength(job_.pass);
  LaneRows<T> rows_;
  Position* positions_;
  Position* starts_;
  PackedTile<T> short_rows_;
  T* copy_ = reinterpret_cast<T*>(starts_ + Vectors(layout_) * kLanes<T>);
  int64_t count_ = 0;  // The number of positions listed.
};

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
