// Moves the selected entries of a long row to and from the arrays that a function works on.
#if defined(DOPPIO_ENTMAX_PACKING_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ENTMAX_PACKING_INL_H_
#undef DOPPIO_ENTMAX_PACKING_INL_H_
#else
#define DOPPIO_ENTMAX_PACKING_INL_H_
#endif

#include <cmath>
#include <span>

#include "doppio/operators/entmax/tiles-inl.h"
#include "doppio/operators/simd/stream-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// The entries of a row that can matter. Packed, they lie kStep elements apart.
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

  // The other entries get 0, unless bad logits have made the whole row NaN.
  template <int64_t kStep>
  void Unpack(const RowPass& pass, const T* packed, T* array) const {
    const RowLayout& layout = pass.layout;
    T* to = array + layout.Start(row);
    const int64_t stride = layout.inner;
    if (IsPlainCopy<kStep>(layout)) {
      std::copy_n(packed, layout.length, to);
      return;
    }
    const T rest = TakesLogits(pass.function) && std::isnan(packed[0]) ? packed[0] : 0;
    if (stride == 1) {
      FillPart(rest, layout.length, to, layout.rows() * layout.length * sizeof(T));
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

// Collects long rows that are short but for their padding, and runs the function with one in each
// lane. That gives them the bits that they would get in Tiles without the padding.
template <class T>
class PackedTile {
 public:
  using Position = typename Selection<T>::Position;

  // Those of Rows, and the positions.
  static int64_t ScratchVectors(const RowPass& pass) {
    return (RowJob<T>::kArrays + 1) * Vectors(pass);
  }

  PackedTile(const RowJob<T>& job, std::byte* scratch)
      : job_(job),
        rows_(job.RowsIn(scratch, Vectors(job.pass))),
        positions_(reinterpret_cast<Position*>(rows_.spare[1] + Vectors(job.pass))) {}

  // At most Tiles::Longest entries. The result is written by this or a later call, or by Flush.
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
      const Selection<T>& selection = selections_[lane];
      if (job_.row_results != nullptr) job_.row_results[selection.row] = row_results[lane];
      if (job_.results == nullptr) continue;
      selection.template Unpack<kLanes<T>>(job_.pass, Elements<T>(rows_.values) + lane,
                                           job_.results);
    }
    count_ = rows_.size = 0;
  }

 private:
  static int64_t Vectors(const RowPass& pass) { return Tiles<T>::Vectors(Tiles<T>::Longest(pass)); }

  const RowJob<T>& job_;
  Rows<T> rows_;
  Position* positions_;
  int64_t count_ = 0;  // Of the lanes in use.
  std::array<Selection<T>, kLanes<T>> selections_ = {};
  std::array<T, kLanes<T>> lengths_ = {};
  std::array<T, kLanes<T>> parameters_ = {};
  std::array<T, kLanes<T>> extras_ = {};
};

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
