// LengthsSum, and the SparseLengths operators of embedding tables.
#include "doppio/operators/index/segments.h"
#include "doppio/operators/families.h"
#include "doppio/operators/index/rows.h"

namespace doppio::ops {
namespace {

constexpr std::string_view kLengthsDoc = "How many rows go into each result. They add up to all.";

Segments SegmentsOf(const InputSpec& lengths, const Lookup& rows, bool mean = false) {
  Require(lengths.shape.rank() == 1, "{} must be a vector", lengths);
  return {lengths.shape[0], IndexTypeOf(lengths), rows, mean};
}

// Of a gradient, whose dY has a row for each length.
Segments SpreadingOf(Specs& io, const InputSpec& dy, const InputSpec& lengths, int64_t rows,
                     bool mean = false) {
  const Shape result = dy.shape.With(dy.Axis(0), rows);
  RequireElements(lengths, dy.shape[0], "rows of dY");
  io.SetOutput(0, dy.dtype, result);
  return SegmentsOf(lengths, {.tables = 1, .inner = result.From(1).elements(), .count = rows},
                    mean);
}

// `inputs` are those of PrepareSegmentGradients.
CpuRecipe Spread(const Segments& segments, double flops, const std::vector<Slot>& inputs) {
  return {PerElement(flops, {segments.rows.count, segments.rows.inner}), [=](const CpuDevice&) {
            return Rewired(PrepareSegmentGradients(segments), inputs, {Out(0)});
          }};
}

struct LengthsSum : Composed {
  static constexpr std::string_view kName = "LengthsSum";
  static constexpr std::string_view kDoc = "Sums consecutive rows.";

  static void Describe(Schema& op) {
    op.Input("X", kFloat32, "One or more axes.");
    op.Input("lengths", kIndices, kLengthsDoc);
    op.Output("Y", "A row for each length.");
  }
  static CpuRecipe Infer(Specs& io) {
    const InputSpec x = io.input(0);
    const int64_t rows = x.shape[x.Axis(0)];
    const Segments segments = SegmentsOf(io.input(1), {1, rows, x.shape.From(1).elements(), rows});
    io.SetOutput(0, x.dtype, x.shape.With(0, segments.count));
    return {PerElement(1, x.shape), [=](const CpuDevice&) {
              return Rewired(PrepareSegmentSums(segments, /*half=*/false),
                             {In(1), In(0), Chain::None()}, {Out(0)});
            }};
  }
  static void Gradient(Backward& g) {
    g.Emit("LengthsIndicesInGradientSumGradient", {g.GradOut(0), g.In(1), g.In(0)}, {g.GradIn(0)});
  }
};

enum class Pooled : uint8_t { kRows, kSum, kMean };

template <Pooled kKind>
struct UnweightedGradient : Composed {
  static constexpr std::string_view kName =
      kKind == Pooled::kRows  ? "LengthsIndicesInGradientSumGradient"
      : kKind == Pooled::kSum ? "SparseLengthsIndicesInGradientSumGradient"
                              : "SparseLengthsIndicesInGradientMeanGradient";
  static constexpr std::string_view kDoc = "Gives each row of dY to the rows that went into it.";

  static void Describe(Schema& op) {
    op.Input("dY", kFloat32, "The gradient of the result.");
    op.Input("lengths", kIndices, "Those of the forward pass.");
    op.Input("rows", kNumbers, "The forward indices, or X if there are none.").ShapeOnly();
    op.Output("values", "A row for each of those.");
  }
  static CpuRecipe Infer(Specs& io) {
    const auto [dy, lengths, rows] = io.inputs<3>();
    const bool mean = kKind == Pooled::kMean;
    return Spread(SpreadingOf(io, dy, lengths, rows.shape[rows.Axis(0)], mean), mean ? 1 : 0,
                  {In(1), In(0)});
  }
};

struct SparseLengths : Composed {
  static void DescribePorts(Schema& op, bool weighted) {
    op.Input("table", TypeList<float, Float16>(), "One or more axes.");
    if (weighted) op.Input("weights", kFloat32, "One for each index.");
    op.Input("indices", kIndices, "A vector of the table's rows.");
    op.Input("lengths", kIndices, kLengthsDoc);
    op.Output("Y", "A row of float32 for each length.");
  }
  static void Describe(Schema& op) { DescribePorts(op, /*weighted=*/false); }

  static CpuRecipe Pool(Specs& io, bool mean) {
    const int lengths = io.input_count() - 1;
    const bool weighted = lengths == 3;
    const InputSpec table = io.input(0);
    const InputSpec indices = io.input(lengths - 1);
    Require(indices.shape.rank() == 1, "{} must be a vector", indices);
    if (weighted) RequireElements(io.input(1), indices.shape[0], "indices");
    const Segments segments = SegmentsOf(io.input(lengths), LookupOf(table, indices), mean);
    const TensorSpec y = {DType::kFloat32, table.shape.With(0, segments.count)};
    const TensorSpec read = {table.dtype, table.shape.With(0, indices.shape[0])};
    io.SetOutput(0, y.dtype, y.shape);
    size_t bytes = read.bytes() + y.bytes();
    for (int i = 1; i <= lengths; ++i) bytes += io.input(i).bytes();
    return {PerElement(weighted ? 2 : 1, read.shape),
            [=](const CpuDevice& cpu) {
              Chain chain;
              chain.Add(PrepareIndexCheck(cpu, segments.rows), {In(lengths - 1)}, {});
              chain.Add(PrepareSegmentSums(segments, read.dtype == DType::kFloat16),
                        {In(lengths), In(0), In(lengths - 1), weighted ? In(1) : Chain::None()},
                        {Out(0)});
              return chain.Finish("segments");
            },
            static_cast<double>(bytes)};
  }

  static void EmitGradient(Backward& g, std::string_view type) {
    g.Emit(type, {g.GradOut(0), g.In(2), g.In(1)}, {g.Temporary(0)});
    g.Slice(0, g.In(1), g.Temporary(0));
  }
};

struct SparseLengthsSum : SparseLengths {
  static constexpr std::string_view kName = "SparseLengthsSum";
  static constexpr std::string_view kDoc =
      "Sums the rows of a table that consecutive indices name. Its gradient is sparse.";
  static CpuRecipe Infer(Specs& io) { return Pool(io, /*mean=*/false); }
  static void Gradient(Backward& g) { EmitGradient(g, UnweightedGradient<Pooled::kSum>::kName); }
};

struct SparseLengthsMean : SparseLengths {
  static constexpr std::string_view kName = "SparseLengthsMean";
  static constexpr std::string_view kDoc =
      "SparseLengthsSum over each length. The mean of no rows is 0.";
  static CpuRecipe Infer(Specs& io) { return Pool(io, /*mean=*/true); }
  static void Gradient(Backward& g) { EmitGradient(g, UnweightedGradient<Pooled::kMean>::kName); }
};

template <bool kOfWeights>
struct WeightedGradient : Composed {
  static constexpr std::string_view kName =
      kOfWeights ? "SparseLengthsIndicesInGradientWeightedSumWithMainInputGradient"
                 : "SparseLengthsIndicesInGradientWeightedSumGradient";
  static constexpr std::string_view kDoc =
      "Gives each row of dY, times their weights, to the rows that went into it.";

  static void Describe(Schema& op) {
    op.Input("weights", kFloat32, "Those of the forward pass.");
    op.Input("dY", kFloat32, "The gradient of the result.");
    op.Input("lengths", kIndices, "Those of the forward pass.");
    if (kOfWeights) op.Input("table", kFloat32, "Likewise.");
    op.Input("indices", kIndices, "Likewise.").ShapeOnly(!kOfWeights);
    op.Output("values", "A row for each index.");
    if (kOfWeights) op.Output("dweights", "Shaped like the weights.");
  }
  static CpuRecipe Infer(Specs& io) {
    const auto [weights, dy, lengths, table] = io.inputs<4>();
    const InputSpec indices = io.input(io.input_count() - 1);
    RequireElements(weights, indices.shape.elements(), "indices");
    Segments segments = SpreadingOf(io, dy, lengths, indices.shape.elements());
    if (!kOfWeights) return Spread(segments, 1, {In(2), In(1), In(0)});

    segments.rows = LookupOf(table, indices);
    RequireSpec(dy, {table.dtype, table.shape.With(0, segments.count)});
    io.SetOutput(1, weights.dtype, weights.shape);
    const TensorSpec rows = {table.dtype, {segments.rows.count, segments.rows.inner}};
    return {PerElement(3, rows.shape),
            [=](const CpuDevice& cpu) {
              Chain chain;
              chain.Add(PrepareIndexCheck(cpu, segments.rows), {In(4)}, {});
              chain.Add(PrepareSegmentGradients(segments), {In(2), In(1), In(0), In(3), In(4)},
                        {Out(0), Out(1)});
              return chain.Finish("segments");
            },
            static_cast<double>(2 * (rows.bytes() + weights.bytes()) + dy.bytes() +
                                lengths.bytes() + indices.bytes())};
  }
};

struct SparseLengthsWeightedSum : SparseLengths {
  static constexpr std::string_view kName = "SparseLengthsWeightedSum";
  static constexpr std::string_view kDoc = "SparseLengthsSum with a weight for each index.";
  bool grad_on_weights = false;

  void Describe(Schema& op) {
    DescribePorts(op, /*weighted=*/true);
    op.Arg("grad_on_weights", grad_on_weights, "Whether the weights get a gradient.");
  }
  static CpuRecipe Infer(Specs& io) { return Pool(io, /*mean=*/false); }
  void Gradient(Backward& g) const {
    if (grad_on_weights) {
      g.Emit(WeightedGradient<true>::kName, {g.In(1), g.GradOut(0), g.In(3), g.In(0), g.In(2)},
             {g.Temporary(0), g.GradIn(1)});
    } else {
      g.Emit(WeightedGradient<false>::kName, {g.In(1), g.GradOut(0), g.In(3), g.In(2)},
             {g.Temporary(0)});
    }
    g.Slice(0, g.In(2), g.Temporary(0));
  }
};

}  // namespace

Family SegmentReductions() {
  return kFamily<LengthsSum, UnweightedGradient<Pooled::kRows>, SparseLengthsSum,
                 UnweightedGradient<Pooled::kSum>, SparseLengthsMean,
                 UnweightedGradient<Pooled::kMean>, SparseLengthsWeightedSum,
                 WeightedGradient<false>, WeightedGradient<true>>;
}

}  // namespace doppio::ops
