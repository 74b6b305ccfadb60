#include "doppio/operators/feature/dense.h"

#include <utility>

#include "doppio/operators/feature/errors.h"

namespace doppio::ops {
namespace {

// The column of each key: its position in the mask.
class MaskColumns {
 public:
  explicit MaskColumns(const Integers& mask) {
    Require(!mask.empty(), "needs the argument mask");
    for (const int64_t key : mask) sorted_.push_back({key, std::ssize(sorted_)});
    std::ranges::sort(sorted_, {}, &KeyedPosition::key);
    const auto twice = std::ranges::adjacent_find(sorted_, {}, &KeyedPosition::key);
    if (twice != sorted_.end()) Fail("mask has the key {} twice", twice->key);
    small_.assign(std::min(sorted_.back().key, kSmallKeys - 1) + 1, -1);
    for (const auto& [key, column] : sorted_) {
      if (key < kSmallKeys) small_[key] = static_cast<int32_t>(column);
    }
  }

  int64_t count() const { return std::ssize(sorted_); }
  const std::vector<KeyedPosition>& sorted() const { return sorted_; }

  // -1 if it has none.
  int64_t Of(int64_t key) const {
    if (key < kSmallKeys) return InRange(key, std::ssize(small_)) ? small_[key] : -1;
    // The search has no branch, which would be mispredicted half of the time.
    const KeyedPosition* last = sorted_.data();
    for (size_t left = sorted_.size(); left > 1; left -= left / 2)
      last += last[left / 2].key <= key ? left / 2 : 0;
    return last->key == key ? last->position : -1;
  }

 private:
  static constexpr int64_t kSmallKeys = 1 << 16;

  std::vector<int32_t> small_;  // By key.
  std::vector<KeyedPosition> sorted_;
};

struct SampleKeys : KeysLayout {
  SampleKeys(const InputSpec& keys, const InputSpec& given)
      : KeysLayout{FeatureCount(keys), IndexTypeOf(keys), given.present,
                   given.present ? FeatureLengths(given) : SegmentLengths{1}} {}

  Shape ShapeOf(int64_t columns) const {
    return batched ? Shape{lengths.count, columns} : Shape{columns};
  }

  // Calls `visit(sample, its first key, the end of its keys)`.
  template <class Visit>
  void ForEach(const void* given, const Visit& visit) const {
    if (!batched) return visit(0, 0, count);
    lengths.RequireTotal(given, count);
    for (int64_t sample = 0, first = 0; sample < lengths.count; ++sample) {
      const int64_t end = first + lengths.At(given, sample);
      visit(sample, first, end);
      first = end;
    }
  }
};

// For the inputs (lengths, indices): calls `visit(position, element)` with the element of a matrix
// that each index names in its sample's row, after `start(the row's first element)`.
template <class Start, class Visit>
void ForEachColumn(const SampleKeys& keys, int64_t columns, const Buffers& io, const Start& start,
                   const Visit& visit) {
  keys.ForEach(io.inputs[0], [&](int64_t sample, int64_t first, int64_t end) {
    start(sample * columns);
    for (int64_t i = first; i < end; ++i) {
      const int64_t column = keys.type.At(io.inputs[1], i);
      if (!InRange(column, columns))
        Fail("index {} at position {} is outside the {} columns", column, i, columns);
      visit(i, sample * columns + column);
    }
  });
}

// A matrix of `background`, with the third input's values or else ones at the indices.
FeatureOperator::Params InferFilledRows(Specs& io, int64_t columns, float background, bool ones) {
  const SampleKeys keys(io.input(1), io.input(0));
  io.SetOutput(0, DType::kFloat32, keys.ShapeOf(columns));
  return {[=](const Buffers& io) {
    auto* y = io.out<float>(0);
    ForEachColumn(
        keys, columns, io, [=](int64_t row) { FillFeature(y + row, columns, background); },
        [=, values = io.in<float>(2)](int64_t i, int64_t element) {
          y[element] = ones ? 1 : values[i];
        });
  }};
}

void DescribeSampleIndices(Schema& op) {
  op.Input("lengths", kIndices, "How many indices each sample has.");
  op.Input("indices", kIndices, "A vector of columns.");
}

}  // namespace

void SparseToDenseMask::Describe(Schema& op) {
  op.Input("keys", kIndices, "A vector.");
  op.Input("values", kAnyType, "A row for each key.");
  op.Input("default", kAnyType, "One row, for the columns without a key.");
  op.OptionalInput("lengths", kIndices, "How many keys each sample has.");
  op.Output("Y", "[samples, columns] of rows; without lengths only [columns].");
  op.OptionalOutput("presence", "A bool for each of those: whether it had a key.");
  op.Arg("mask", mask, "Required. The key of each column.").AtLeast(0);
  op.Arg("return_presence_mask", return_presence_mask, "Requires the second output.");
  op.Arg("max_skipped_indices", max_skipped_indices,
         "It is an error if this many samples of a batch have a negative key.");
}

SparseToDenseMask::Params SparseToDenseMask::Infer(Specs& io) const {
  const auto [given, values, fallback, lengths] = io.inputs<4>();
  const SampleKeys keys(given, lengths);
  const FeatureRows rows(values);
  const MaskColumns columns(mask);
  RequireElements(given, rows.count(), "rows of values");
  Require(fallback.dtype == values.dtype && fallback.shape.elements() == rows.inner(),
          "{} must be one row of {}", fallback, values);
  Require(!return_presence_mask || io.output_count() == 2,
          "return_presence_mask needs a second output");
  io.SetOutput(0, values.dtype, rows.ShapeOf(keys.ShapeOf(columns.count())));
  io.SetOutput(1, DType::kBool, keys.ShapeOf(columns.count()));
  const auto run = [=, limit = max_skipped_indices](const Buffers& io) {
    const int64_t width = columns.count();
    bool* presence = io.out<bool>(1);
    int64_t skipped = 0;
    keys.ForEach(io.in<void>(3), [&](int64_t sample, int64_t first, int64_t end) {
      const int64_t row = sample * width;
      rows.Repeat(io.inputs[2], 0, io.outputs[0], row, width);
      if (presence != nullptr) std::fill_n(presence + row, width, false);
      bool negative = false;
      for (int64_t i = first; i < end; ++i) {
        const int64_t key = keys.type.At(io.inputs[0], i);
        const int64_t column = columns.Of(key);
        negative |= key < 0;
        if (column < 0) continue;
        rows.Copy(io.inputs[1], i, io.outputs[0], row + column);
        if (presence != nullptr) presence[row + column] = true;
      }
      skipped += static_cast<int>(negative);
    });
    if (SkipsTooMany(skipped, limit)) RefuseSkipped(skipped, limit);
  };
  return {{run}, {keys, columns.sorted(), rows.row_bytes(), max_skipped_indices}};
}

void SparseToDenseMaskGradient::Describe(Schema& op) {
  op.Input("keys", kIndices, "Those of the forward pass.");
  op.Input("dY", kFixedSize, "The gradient of the result.");
  op.OptionalInput("lengths", kIndices, "Those of the forward pass.");
  op.Output("dvalues", "A row for each key.");
  op.Arg("mask", mask, "As in the forward pass.").AtLeast(0);
}

SparseToDenseMaskGradient::Params SparseToDenseMaskGradient::Infer(Specs& io) const {
  const auto [given, dy, lengths] = io.inputs<3>();
  const SampleKeys keys(given, lengths);
  const MaskColumns columns(mask);
  const Shape outer = keys.ShapeOf(columns.count());
  const FeatureRows rows(dy, outer.rank());
  RequireSpec(dy, {dy.dtype, rows.ShapeOf(outer)});
  const TensorSpec result = {dy.dtype, rows.ShapeOf({keys.count})};
  io.SetOutput(0, result.dtype, result.shape);
  const auto run = [=, bytes = result.bytes()](const Buffers& io) {
    // For each column, the last sample that has given its gradient to a key.
    auto* served = reinterpret_cast<int64_t*>(io.scratch);
    std::fill_n(served, columns.count(), -1);
    std::fill_n(io.out<std::byte>(0), bytes, std::byte{0});
    keys.ForEach(io.in<void>(2), [&](int64_t sample, int64_t first, int64_t end) {
      for (int64_t i = end - 1; i >= first; --i) {
        const int64_t column = columns.Of(keys.type.At(io.inputs[0], i));
        if (column >= 0 && std::exchange(served[column], sample) != sample)
          rows.Copy(io.inputs[1], sample * columns.count() + column, io.outputs[0], i);
      }
    });
  };
  return {{run, columns.count() * sizeof(int64_t)}, {keys, columns.sorted(), rows.row_bytes()}};
}

void BatchSparseToDense::Describe(Schema& op) {
  DescribeSampleIndices(op);
  op.Input("values", kFloat32, "One for each index.");
  op.OptionalInput("like", kAnyType, "A matrix with as many columns as the result.").ShapeOnly();
  op.Output("Y", "[samples, columns].");
  op.Arg("dense_last_dim", dense_last_dim, "The number of columns, in place of `like`.")
      .AtLeast(-1);
  op.Arg("default_value", default_value, "For the other elements.");
}

FeatureOperator::Params BatchSparseToDense::Infer(Specs& io) const {
  const auto [lengths, indices, values, like] = io.inputs<4>();
  RequireElements(values, FeatureCount(indices), "indices");
  Require(like.present || dense_last_dim > 0, "needs a fourth input or a positive dense_last_dim");
  const int64_t columns = like.present ? like.shape[like.Axis(1)] : dense_last_dim;
  Require(dense_last_dim == -1 || dense_last_dim == columns,
          "dense_last_dim is {}, but {} has {} columns", dense_last_dim, like, columns);
  return InferFilledRows(io, columns, default_value, /*ones=*/false);
}

void BatchDenseToSparse::Describe(Schema& op) {
  DescribeSampleIndices(op);
  op.Input("X", kFloat32, "[samples, columns].");
  op.Output("values", "One for each index.");
}

FeatureOperator::Params BatchDenseToSparse::Infer(Specs& io) {
  const auto [lengths, indices, x] = io.inputs<3>();
  const SampleKeys keys(indices, lengths);
  const int64_t columns = x.shape[x.Axis(1)];
  RequireSpec(x, {x.dtype, keys.ShapeOf(columns)});
  io.SetOutput(0, x.dtype, {keys.count});
  return {[=](const Buffers& io) {
    ForEachColumn(
        keys, columns, io, [](int64_t) {},
        [x = io.in<float>(2), y = io.out<float>(0)](int64_t i, int64_t element) {
          y[i] = x[element];
        });
  }};
}

void SegmentOneHot::Describe(Schema& op) {
  DescribeSampleIndices(op);
  op.Input("size", kIndices, "One element: the number of columns.");
  op.Output("Y", "[samples, size], of float32.");
}

FeatureOperator::Params SegmentOneHot::Infer(Specs& io) {
  RequireScalar(io.input(2));
  return InferFilledRows(io, io.ReadIntegers(2)[0], 0, /*ones=*/true);
}

}  // namespace doppio::ops
