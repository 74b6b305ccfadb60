// Runs a function on short rows, a tile at a time. A tile is kLanes rows, one in each lane.
#if defined(DOPPIO_ENTMAX_TILES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ENTMAX_TILES_INL_H_
#undef DOPPIO_ENTMAX_TILES_INL_H_
#else
#define DOPPIO_ENTMAX_TILES_INL_H_
#endif

#include "doppio/kernels/entmax/lane_rows-inl.h"
#include "doppio/kernels/entmax/row_pass.h"
#include "doppio/kernels/simd/transpose-inl.h"
#include "doppio/runtime/cpu/threads.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// The arguments of one run of a RowPass: the function and its arrays.
template <class T>
struct RowJob {
  static constexpr int64_t kArrays = 4;

  // The entry of `values` that means "masked" (for logits) or "outside the support".
  T padding() const { return TakesLogits(pass.function) ? -kInfinity<T> : 0; }

  T ParameterOf(int64_t row) const {
    return parameters != nullptr ? parameters[row] : static_cast<T>(pass.parameter);
  }
  T ExtraOf(int64_t row) const { return extras != nullptr ? extras[row] : 0; }

  // Lays out the kArrays arrays in `scratch`, each `vectors` long.
  HWY_INLINE LaneRows<T> RowsIn(std::byte* scratch, int64_t vectors) const {
    auto* first = reinterpret_cast<Vec<T>*>(scratch);
    LaneRows<T> rows = {};
    rows.values = first;
    rows.other = first + vectors;
    rows.spare = {first + 2 * vectors, first + 3 * vectors};
    rows.max_steps = pass.max_steps;
    return rows;
  }

  const RowPass& pass;
  RowKernel<T> function;
  const Buffers& io;
  const T* values = io.in<T>(0);
  const T* other = io.in<T>(1);
  const T* parameters = io.in<T>(2);
  const T* extras = io.in<T>(3);
  T* results = io.out<T>(0);
  T* row_results = io.out<T>(1);
};

template <class T>
class Tiles {
 public:
  static constexpr std::string_view kName = "rows in lanes";

  // Whether consecutive rows are adjacent in memory, so that a tile loads without a transpose.
  static bool AdjacentRows(const RowLayout& layout) {
    return layout.inner > std::max<int64_t>(kLanes<T> / 2, 1);
  }

  // Up to this length, working on every entry costs less than selecting candidates.
  static int64_t MaxLength(const RowPass& pass) {
    // A tile of adjacent rows is cheap to load, as long as it stays in the cache.
    if (AdjacentRows(pass.layout)) return 4096;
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
    return AdjacentRows(layout) ? layout.outer * internal::CeilDiv(layout.inner, kLanes<T>)
                                : internal::CeilDiv(layout.rows(), kLanes<T>);
  }

  // The length of each array. The padding keeps rows of 128 from mapping to the same cache sets.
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
    for (int64_t tile = begin; tile < end; ++tile) {
      SelectTile(tile);
      Load(job_.values, rows_.values);
      if (job_.other != nullptr) Load(job_.other, rows_.other);
      if (layout_.length > LaneRows<T>::kShortSum) rows_.set_length(Lengths());
      rows_.parameter = LoadPerRow(job_.parameters, static_cast<T>(job_.pass.parameter));
      rows_.extra = LoadPerRow(job_.extras, 0);
      const Vec<T> row_results = job_.function(rows_);
      if (job_.results != nullptr) Store(rows_.values, job_.results);
      if (job_.row_results != nullptr) lanes_.Store(row_results, job_.row_results);
    }
  }

 private:
  void SelectTile(int64_t tile) {
    int64_t end = layout_.rows();
    lanes_.index = tile * kLanes<T>;
    if (AdjacentRows(layout_)) {
      const int64_t per_outer = internal::CeilDiv(layout_.inner, kLanes<T>);
      lanes_.index = tile / per_outer * layout_.inner + tile % per_outer * kLanes<T>;
      end = (tile / per_outer + 1) * layout_.inner;
    }
    lanes_.count = std::min(kLanes<T>, end - lanes_.index);
  }

  bool IsFull() const { return lanes_.count == kLanes<T>; }

  HWY_NOINLINE HWY_FLATTEN Vec<T> Lengths() const {
    return rows_.Count([x = rows_.values, padding = Splat(job_.padding())](int64_t i)
                           HWY_ATTR { return Not(x[i] <= padding); });
  }

  // Unused lanes repeat the first row's value, so that they add no Newton steps.
  Vec<T> LoadPerRow(const T* array, T otherwise) const {
    return array == nullptr ? Splat(otherwise)
                            : lanes_.Padded(lanes_.Load(array), array[lanes_.index]);
  }

  // Calls `move(column, lanes)` for adjacent rows.
  template <class Move>
  HWY_INLINE void ForEachColumn(const Move& move) const {
    const auto [outer, length, inner] = layout_;
    const int64_t start = layout_.Start(lanes_.index);
    if (IsFull()) {
      for (int64_t i = 0; i < length; ++i) move(i, FullLanes<T>{start + i * inner});
    } else {
      for (int64_t i = 0; i < length; ++i)
        move(i, PartialLanes<T>{start + i * inner, lanes_.count});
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
    if (layout_.inner == 1 && IsFull()) {
      LoadColumns(from + lanes_.index * layout_.length, layout_.length, columns);
    } else if (AdjacentRows(layout_)) {
      ForEachColumn([=](int64_t i, auto lanes) HWY_ATTR { columns[i] = lanes.Load(from); });
    } else {
      std::fill_n(columns, layout_.length, Splat<T>(0));
      ForEachElement(
          [=, to = Elements<T>(columns)](int64_t in_tile, int64_t at) { to[in_tile] = from[at]; });
    }
  }

  HWY_NOINLINE void Store(Vec<T>* columns, T* to) const {
    if (layout_.inner == 1 && IsFull()) {
      StoreColumns(columns, layout_.length, to + lanes_.index * layout_.length);
    } else if (AdjacentRows(layout_)) {
      ForEachColumn([=](int64_t i, auto lanes) HWY_ATTR { lanes.Store(columns[i], to); });
    } else {
      ForEachElement([=, from = Elements<T>(columns)](int64_t in_tile, int64_t at) {
        to[at] = from[in_tile];
      });
    }
  }

  const RowJob<T>& job_;
  const RowLayout layout_;
  LaneRows<T> rows_;
  PartialLanes<T> lanes_ = {};  // The rows of the current tile.
};

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
