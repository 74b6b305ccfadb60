// Runs a function on tiles of rows, one row in each lane.
#if defined(DOPPIO_ENTMAX_TILES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ENTMAX_TILES_INL_H_
#undef DOPPIO_ENTMAX_TILES_INL_H_
#else
#define DOPPIO_ENTMAX_TILES_INL_H_
#endif

#include "doppio/operators/entmax/job-inl.h"
#include "doppio/operators/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <class T>
class Tiles {
 public:
  static constexpr std::string_view kName = "rows in lanes";

  // Along an inner axis the rows already lie side by side, as a tile wants them.
  static bool SideBySide(const RowLayout& layout) {
    return layout.inner > std::max<int64_t>(kLanes<T> / 2, 1);
  }

  // Up to this length, working on every entry costs less than finding those that matter.
  static int64_t Longest(const RowPass& pass) {
    // A tile of rows that lie side by side is cheap to fetch, as long as it stays in the cache.
    if (SideBySide(pass.layout)) return 4096;
    switch (pass.function) {
      case RowFunction::kSparsemax:
      case RowFunction::kEntmax15:
      case RowFunction::kSparsemaxGradient:
      case RowFunction::kEntmax15Gradient:
      case RowFunction::kBudgetGradient:
        return 256;
      default:
        return 96;
    }
  }

  static int64_t Count(const RowLayout& layout) {
    return SideBySide(layout) ? layout.outer * internal::CeilDiv(layout.inner, kLanes<T>)
                              : internal::CeilDiv(layout.rows(), kLanes<T>);
  }

  // In each array. The extra ones keep a length of 128 from putting all into the same cache sets.
  static int64_t Vectors(int64_t length) { return length + 6; }
  static int64_t ScratchVectors(const RowPass& pass) {
    return RowJob<T>::kArrays * Vectors(pass.layout.length);
  }

  Tiles(const RowJob<T>& job, std::byte* scratch)
      : job_(job), layout_(job.pass.layout), rows_(job.RowsIn(scratch, Vectors(layout_.length))) {
    rows_.size = layout_.length;
    rows_.one_row = false;
    rows_.set_length(Splat(static_cast<T>(layout_.length)));
  }

  void Run(int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) RunTile(tile);
  }

 private:
  void RunTile(int64_t tile) {
    Place(tile);
    Load(job_.values, rows_.values);
    if (job_.other != nullptr) Load(job_.other, rows_.other);
    if (layout_.length > Rows<T>::kFewTerms) rows_.set_length(Lengths());
    rows_.parameter = LoadPerRow(job_.parameters, static_cast<T>(job_.pass.parameter));
    rows_.extra = LoadPerRow(job_.extras, 0);
    const Vec<T> row_results = job_.function(rows_);
    if (job_.results != nullptr) Store(rows_.values, job_.results);
    if (job_.row_results != nullptr) lanes_.Store(row_results, job_.row_results);
  }

  void Place(int64_t tile) {
    int64_t end = layout_.rows();
    lanes_.index = tile * kLanes<T>;
    if (SideBySide(layout_)) {
      const int64_t across = internal::CeilDiv(layout_.inner, kLanes<T>);
      lanes_.index = tile / across * layout_.inner + tile % across * kLanes<T>;
      end = (tile / across + 1) * layout_.inner;
    }
    lanes_.count = std::min(kLanes<T>, end - lanes_.index);
  }

  bool IsWhole() const { return lanes_.count == kLanes<T>; }

  HWY_NOINLINE HWY_FLATTEN Vec<T> Lengths() const {
    return rows_.Count([x = rows_.values, padding = Splat(job_.padding())](int64_t i)
                           HWY_ATTR { return Not(x[i] <= padding); });
  }

  // Idle lanes repeat the first row's value, so that they cost no steps of their own.
  Vec<T> LoadPerRow(const T* array, T otherwise) const {
    return array == nullptr ? Splat(otherwise)
                            : lanes_.Padded(lanes_.Load(array), array[lanes_.index]);
  }

  // Calls `move(column, lanes)` for rows that lie side by side.
  template <class Move>
  HWY_INLINE void ForEachColumn(const Move& move) const {
    const auto [outer, length, inner] = layout_;
    const int64_t start = layout_.Start(lanes_.index);
    if (IsWhole()) {
      for (int64_t i = 0; i < length; ++i) move(i, Whole<T>{start + i * inner});
    } else {
      for (int64_t i = 0; i < length; ++i) move(i, Partial<T>{start + i * inner, lanes_.count});
    }
  }

  // Calls `move(position in the tile, position in the tensor)`.
  template <class Move>
  HWY_INLINE void ForEachElement(const Move& move) const {
    for (int64_t lane = 0; lane < lanes_.count; ++lane) {
      const int64_t start = layout_.Start(lanes_.index + lane);
      for (int64_t i = 0; i < layout_.length; ++i)
        move(i * kLanes<T> + lane, start + i * layout_.inner);
    }
  }

  HWY_NOINLINE void Load(const T* from, Vec<T>* columns) const {
    if (layout_.inner == 1 && IsWhole()) {
      LoadColumns(from + lanes_.index * layout_.length, layout_.length, columns);
    } else if (SideBySide(layout_)) {
      ForEachColumn([=](int64_t i, auto lanes) HWY_ATTR { columns[i] = lanes.Load(from); });
    } else {
      std::fill_n(columns, layout_.length, Splat<T>(0));
      ForEachElement(
          [=, to = Elements<T>(columns)](int64_t here, int64_t there) { to[here] = from[there]; });
    }
  }

  HWY_NOINLINE void Store(Vec<T>* columns, T* to) const {
    if (layout_.inner == 1 && IsWhole()) {
      StoreColumns(columns, layout_.length, to + lanes_.index * layout_.length);
    } else if (SideBySide(layout_)) {
      ForEachColumn([=](int64_t i, auto lanes) HWY_ATTR { lanes.Store(columns[i], to); });
    } else {
      ForEachElement([=, from = Elements<T>(columns)](int64_t here, int64_t there) {
        to[there] = from[here];
      });
    }
  }

  const RowJob<T>& job_;
  const RowLayout layout_;
  Rows<T> rows_;
  Partial<T> lanes_ = {};  // The rows of the tile in hand.
};

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
