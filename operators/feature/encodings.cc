#include "doppio/operators/feature/encodings.h"

#include <cmath>

#include "doppio/kernels/lookup/rows.h"

namespace doppio::ops {
namespace {

Shape::Matrix FeatureMatrixOf(const InputSpec& x) {
  return {x.shape[x.Axis(0)], x.shape.From(1).elements()};
}

// How many of the sorted `boundaries` come first and satisfy `below`. The search has no branch,
// which would be mispredicted half of the time.
template <class Below>
int64_t CountBoundaries(std::span<const float> boundaries, const Below& below) {
  if (boundaries.empty()) return 0;
  size_t first = 0;
  for (size_t left = boundaries.size(); left > 1; left -= left / 2)
    first += static_cast<size_t>(below(boundaries[first + left / 2 - 1])) * (left / 2);
  return static_cast<int64_t>(first) + static_cast<int>(below(boundaries[first]));
}

// Calls `visit(sample, column, its part of the list)`. The lengths cut `list` into a part for each
// column. `width` is that of a sample's result.
template <class T, class Visit>
void ForEachPart(int64_t samples, int64_t width, const SegmentLengths& lengths, const void* given,
                 std::span<const T> list, std::byte* scratch, const Visit& visit) {
  const int64_t* offsets = lengths.Offsets(given, std::ssize(list), scratch);
  ParallelForDynamic(samples, width + lengths.count, [&](Share share) {
    for (int64_t sample = share.begin; sample < share.end; ++sample) {
      for (int64_t column = 0; column < lengths.count; ++column)
        visit(sample, column, list.subspan(offsets[column], offsets[column + 1] - offsets[column]));
    }
  });
}

double BoxCoxOf(double x, double lambda1, double lambda2) {
  const double logarithm = std::log(std::max(x + lambda2, 1e-6));
  return lambda1 == 0 ? logarithm : std::expm1(lambda1 * logarithm) / lambda1;
}

}  // namespace

void BatchOneHot::Describe(Schema& op) {
  op.Input("X", kIndices, "[samples, columns].");
  op.Input("lengths", kIndices, "How many values each column can have.");
  op.Input("values", kIndices, "Those of all columns, of X's type.");
  op.Output("Y", "[samples, values], of X's type.");
}

BatchOneHot::Params BatchOneHot::Infer(Specs& io) {
  const auto [x, given, values] = io.inputs<3>();
  const Shape::Matrix size = FeatureMatrixOf(x);
  const int64_t width = values.shape.elements();
  const SegmentLengths lengths = {size.columns, IndexTypeOf(given)};
  RequireElements(given, size.columns, "columns");
  RequireSpec(values, {x.dtype, values.shape});
  io.SetOutput(0, x.dtype, {size.rows, width});
  const double flops = PerElement(1, {size.rows, width});
  return kIndices.Visit(x.dtype, [&]<class T>(T) -> Params {
    const auto run = [=](const Buffers& io) {
      const std::span all(io.in<T>(2), width);
      ForEachPart(size.rows, width, lengths, io.inputs[1], all, io.scratch,
                  [=, x = io.in<T>(0), y = io.out<T>(0)](int64_t sample, int64_t column,
                                                         std::span<const T> part) {
                    T* to = y + sample * width + (part.data() - all.data());
                    const T value = x[sample * size.columns + column];
#pragma omp simd
                    for (size_t i = 0; i < part.size(); ++i) to[i] = part[i] == value;
                  });
    };
    return {{run, lengths.offset_bytes(), flops},
            {size.rows, width, lengths, IndexTypeOf(io.input(0))}};
  });
}

void BatchBucketOneHot::Describe(Schema& op) {
  op.Input("X", kFloat32, "[samples, columns].");
  op.Input("lengths", kIndices, "How many boundaries each column has.");
  op.Input("boundaries", kFloat32, "Those of each column, from the least up. One ends a bucket.");
  op.Output("Y", "[samples, boundaries + columns].");
}

FeatureOperator::Params BatchBucketOneHot::Infer(Specs& io) {
  const auto [x, given, boundaries] = io.inputs<3>();
  const Shape::Matrix size = FeatureMatrixOf(x);
  const int64_t count = boundaries.shape.elements();
  const int64_t width = count + size.columns;
  const SegmentLengths lengths = {size.columns, IndexTypeOf(given)};
  RequireElements(given, size.columns, "columns");
  io.SetOutput(0, x.dtype, {size.rows, width});
  const auto run = [=](const Buffers& io) {
    const std::span all(io.in<float>(2), count);
    ForEachPart(size.rows, width, lengths, io.inputs[1], all, io.scratch,
                [&](int64_t sample, int64_t column, std::span<const float> part) {
                  float* row = io.out<float>(0) + sample * width;
                  if (column == 0) std::fill_n(row, width, 0.0F);
                  const float value = io.in<float>(0)[sample * size.columns + column];
                  const int64_t below = CountBoundaries(part, [=](float b) { return b < value; });
                  const int64_t reached =
                      CountBoundaries(part, [=](float b) { return !(value < b); });
                  row[part.data() - all.data() + column + (below + reached) / 2] = 1;
                });
  };
  return {run, lengths.offset_bytes(), PerElement(1, x.shape)};
}

void Bucketize::Describe(Schema& op) {
  op.Input("X", kFloat32, "Any shape.");
  op.Output("buckets", "Shaped like X, of int32. A NaN gives 0.");
  op.Arg("boundaries", boundaries, "Numbers from the least up.");
}

FeatureOperator::Params Bucketize::Infer(Specs& io) const {
  std::vector<float> sorted;
  if (boundaries) {
    const DType dtype = boundaries->dtype();
    Require(dtype == DType::kFloat32 || dtype == DType::kInt64, "boundaries must be numbers");
    TypeList<float, int64_t>::Visit(dtype, [&]<class T>(T) {
      for (const T value : boundaries->values<T>()) sorted.push_back(static_cast<float>(value));
    });
  }
  Require(std::ranges::is_sorted(sorted), "boundaries must go from the least up");
  const Shape shape = io.input(0).shape;
  io.SetOutput(0, DType::kInt32, shape);
  const auto run = [sorted, count = shape.elements()](const Buffers& io) {
    ParallelForDynamic(count, 4, [&, x = io.in<float>(0), y = io.out<int32_t>(0)](Share share) {
      for (int64_t i = share.begin; i < share.end; ++i)
        y[i] = static_cast<int32_t>(
            CountBoundaries(sorted, [value = x[i]](float b) { return b < value; }));
    });
  };
  return {run, 0, PerElement(1, shape)};
}

void BatchBucketize::Describe(Schema& op) {
  op.Input("X", kFloat32, "[samples, columns].");
  op.Input("indices", kIndices, "A vector of the columns to take.");
  op.Input("boundaries", kFloat32, "Those of each such column, from the least up.");
  op.Input("lengths", kIndices, "How many boundaries each has.");
  op.Output("buckets", "[samples, indices], of int32.");
}

FeatureOperator::Params BatchBucketize::Infer(Specs& io) {
  const auto [x, indices, boundaries, given] = io.inputs<4>();
  const Shape::Matrix size = FeatureMatrixOf(x);
  const SegmentLengths lengths = FeatureLengths(given);
  RequireElements(indices, lengths.count, "lengths");
  const Lookup taken = {1, size.columns, 1, lengths.count, IndexTypeOf(indices)};
  io.SetOutput(0, DType::kInt32, {size.rows, taken.count});
  const auto run = [=, count = boundaries.shape.elements()](const Buffers& io) {
    RequireInRange(taken, io.inputs[1]);
    ForEachPart(
        size.rows, taken.count, lengths, io.inputs[3], std::span(io.in<float>(2), count),
        io.scratch, [&](int64_t sample, int64_t i, std::span<const float> part) {
          const float value = io.in<float>(0)[sample * size.columns + taken.Row(io.inputs[1], i)];
          io.out<int32_t>(0)[sample * taken.count + i] =
              static_cast<int32_t>(CountBoundaries(part, [=](float b) { return !(value <= b); }));
        });
  };
  return {run, lengths.offset_bytes(), PerElement(1, {size.rows, taken.count})};
}

void BatchBoxCox::Describe(Schema& op) {
  op.Input("X", kFloats, "[samples, columns].");
  op.Input("lambda1", kFloats, "One for each column.");
  op.Input("lambda2", kFloats, "Likewise.");
  op.Output("Y", "Shaped like X.").InPlace({0});
}

FeatureOperator::Params BatchBoxCox::Infer(Specs& io) {
  const InputSpec x = io.input(0);
  const Shape::Matrix size = FeatureMatrixOf(x);
  for (const int i : {1, 2}) {
    RequireSpec(io.input(i), {x.dtype, io.input(i).shape});
    RequireElements(io.input(i), size.columns, "columns");
  }
  io.SetOutput(0, x.dtype, x.shape);
  const double flops = PerElement(7, x.shape);
  if (x.dtype == DType::kFloat32) return {PrepareBoxCox(size), 0, flops};
  const auto run = [size](const Buffers& io) {
    ParallelForDynamic(size.rows * size.columns, 16, [&](Share share) {
      for (int64_t i = share.begin; i < share.end; ++i) {
        const int64_t column = i % size.columns;
        io.out<double>(0)[i] =
            BoxCoxOf(io.in<double>(0)[i], io.in<double>(1)[column], io.in<double>(2)[column]);
      }
    });
  };
  return {run, 0, flops};
}

}  // namespace doppio::ops
