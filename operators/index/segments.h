// LengthsSum, and the SparseLengths operators of embedding tables.
#pragma once

#include "doppio/kernels/chain/chain.h"
#include "doppio/kernels/lookup/rows.h"
#include "doppio/operators/checks.h"
#include "doppio/operators/index/segment_sums.h"

namespace doppio::ops {

inline constexpr std::string_view kLengthsDoc =
    "How many rows go into each result. They add up to all.";

inline Segments SegmentsOf(const InputSpec& lengths, const Lookup& rows, bool mean = false) {
  Require(lengths.shape.rank() == 1, "{} must be a vector", lengths);
  return {lengths.shape[0], IndexTypeOf(lengths), rows, mean};
}

// Checks that dY has a row for each length, and gives the first output `rows` rows.
inline Segments GradientSegments(Specs& io, const InputSpec& dy, const InputSpec& lengths,
                                 int64_t rows, bool mean = false) {
  const Shape result = dy.shape.With(dy.Axis(0), rows);
  RequireElements(lengths, dy.shape[0], "rows of dY");
  io.SetOutput(0, dy.dtype, result);
  return SegmentsOf(lengths, {.tables = 1, .inner = result.From(1).elements(), .count = rows},
                    mean);
}

// The base of the operators here, which are all segment sums or their gradients.
template <bool kGradient>
struct SegmentOperator {
  struct Params {
    Segments segments;
    double flops;  // For each element of each row.
    // The operator's inputs, in the order of PrepareSegmentSums or PrepareSegmentGradients.
    std::vector<Slot> inputs;
    std::optional<Slot> indices;  // If the kernel looks rows up.
    std::optional<double> bytes;
    bool half = false;
  };

  static double Flops(const Params& params) {
    return PerElement(params.flops, {params.segments.rows.count, params.segments.rows.inner});
  }
  static std::optional<double> Bytes(const Params& params) { return params.bytes; }
  static Kernel Cpu(const Params& params, const CpuDevice&) {
    const Kernel kernel = kGradient ? PrepareSegmentGradients(params.segments)
                                    : PrepareSegmentSums(params.segments, params.half);
    Chain chain;
    if (params.indices) chain.Add(PrepareIndexCheck(params.segments.rows), {*params.indices}, {});
    chain.Add(kernel, params.inputs, {Out(0), Out(1)});
    return chain.Finish(kernel.name);
  }
};

using SegmentSum = SegmentOperator<false>;
using SegmentGradient = SegmentOperator<true>;

struct LengthsSum : Named<"LengthsSum", SegmentSum, "Sums consecutive rows."> {
  static void Describe(Schema& op) {
    op.Input("X", kFloat32, "One or more axes.");
    op.Input("lengths", kIndices, kLengthsDoc);
    op.Output("Y", "A row for each length.");
  }
  static Params Infer(Specs& io) {
    const InputSpec x = io.input(0);
    const int64_t rows = x.shape[x.Axis(0)];
    const Segments segments = SegmentsOf(io.input(1), {1, rows, x.shape.From(1).elements(), rows});
    io.SetOutput(0, x.dtype, x.shape.With(0, segments.count));
    return {segments, 1, {In(1), In(0), Chain::None()}};
  }
  static void Gradient(Backward& g) {
    g.Emit("LengthsIndicesInGradientSumGradient", {g.GradOut(0), g.In(1), g.In(0)}, {g.GradIn(0)});
  }
};

enum class Pooled : uint8_t { kRows, kSum, kMean };

template <Pooled kKind>
struct UnweightedGradient : SegmentGradient {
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
  static Params Infer(Specs& io) {
    const auto [dy, lengths, rows] = io.inputs<3>();
    const bool mean = kKind == Pooled::kMean;
    return {GradientSegments(io, dy, lengths, rows.shape[rows.Axis(0)], mean),
            mean ? 1.0 : 0,
            {In(1), In(0)}};
  }
};

struct SparseLengths : SegmentSum {
  static void DescribePorts(Schema& op, bool weighted) {
    op.Input("table", TypeList<float, Float16>(), "One or more axes.");
    if (weighted) op.Input("weights", kFloat32, "One for each index.");
    op.Input("indices", kIndices, "A vector of the table's rows.");
    op.Input("lengths", kIndices, kLengthsDoc);
    op.Output("Y", "A row of float32 for each length.");
  }

  static Params Pool(Specs& io, bool mean) {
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
    const Slot rows = In(lengths - 1);
    return {segments,
            weighted ? 2.0 : 1,
            {In(lengths), In(0), rows, weighted ? In(1) : Chain::None()},
            rows,
            static_cast<double>(bytes),
            table.dtype == DType::kFloat16};
  }
};

template <Pooled kKind>
struct UnweightedLengths : SparseLengths {
  static void Describe(Schema& op) { DescribePorts(op, /*weighted=*/false); }
  static Params Infer(Specs& io) { return Pool(io, kKind == Pooled::kMean); }
  static void Gradient(Backward& g) {
    g.Emit(UnweightedGradient<kKind>::kName, {g.GradOut(0), g.In(2), g.In(1)}, {g.Temporary(0)});
    g.Slice(0, g.In(1), g.Temporary(0));
  }
};

using SparseLengthsSum =
    Named<"SparseLengthsSum", UnweightedLengths<Pooled::kSum>,
          "Sums the rows of a table that consecutive indices name. Its gradient is sparse.">;
using SparseLengthsMean = Named<"SparseLengthsMean", UnweightedLengths<Pooled::kMean>,
                                "SparseLengthsSum over each length. The mean of no rows is 0.">;

template <bool kOfWeights>
struct WeightedGradient : SegmentGradient {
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
  static Params Infer(Specs& io) {
    const auto [weights, dy, lengths, table] = io.inputs<4>();
    const InputSpec indices = io.input(io.input_count() - 1);
    RequireElements(weights, indices.shape.elements(), "indices");
    Segments segments = GradientSegments(io, dy, lengths, indices.shape.elements());
    if (!kOfWeights) return {segments, 1, {In(2), In(1), In(0)}};

    segments.rows = LookupOf(table, indices);
    RequireSpec(dy, {table.dtype, table.shape.With(0, segments.count)});
    io.SetOutput(1, weights.dtype, weights.shape);
    const TensorSpec rows = {table.dtype, {segments.rows.count, segments.rows.inner}};
    const size_t bytes =
        2 * (rows.bytes() + weights.bytes()) + dy.bytes() + lengths.bytes() + indices.bytes();
    return {segments, 3, {In(2), In(1), In(0), In(3), In(4)}, In(4), static_cast<double>(bytes)};
  }
};

struct SparseLengthsWeightedSum : Named<"SparseLengthsWeightedSum", SparseLengths,
                                        "SparseLengthsSum with a weight for each index."> {
  bool grad_on_weights = false;

  void Describe(Schema& op) {
    DescribePorts(op, /*weighted=*/true);
    op.Arg("grad_on_weights", grad_on_weights, "Whether the weights get a gradient.");
  }
  static Params Infer(Specs& io) { return Pool(io, /*mean=*/false); }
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

}  // namespace doppio::ops
