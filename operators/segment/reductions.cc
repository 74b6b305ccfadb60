#include "doppio/operators/segment/reductions.h"

namespace doppio::ops {
namespace {

bool HasWeights(SegmentReducer reducer) {
  return reducer == SegmentReducer::kWeightedSum || reducer == SegmentReducer::kPositionalSum;
}

void DescribeGroups(Schema& op, Grouping grouping) {
  if (grouping == Grouping::kLengths) return void(op.Input("lengths", kIndices, kLengthsDoc));
  op.Input("segment_ids", kIndices,
           grouping == Grouping::kSortedIds
               ? "The row of the result that each row goes into. They go up from 0 without gaps."
               : "The row of the result that each row goes into, in any order.");
}

int64_t LengthOfVector(const InputSpec& vector) {
  Require(vector.shape.rank() == 1, "{} must be a vector", vector);
  return vector.shape[0];
}

// X's rows, or those of them that the indices name.
Lookup SegmentRows(const InputSpec& x, const InputSpec& indices) {
  if (indices.present) {
    LengthOfVector(indices);
    return LookupOf(x, indices);
  }
  const int64_t rows = x.shape[x.Axis(0)];
  return {1, rows, x.shape.From(1).elements(), rows};
}

InputSpec InputAt(const Specs& io, int position) {
  return position == SegmentInputs::kAbsent ? InputSpec() : io.input(position);
}

// Of a table, only the rows that are looked up count.
double BytesWithLookups(const Specs& io, const Segments& segments, size_t output_bytes) {
  size_t bytes = output_bytes;
  for (int i = 0; i < io.input_count(); ++i) {
    const TensorSpec read = {io.input(i).dtype, {segments.rows.count, segments.rows.inner}};
    bytes += i == segments.inputs.x ? read.bytes() : io.input(i).bytes();
  }
  return static_cast<double>(bytes);
}

}  // namespace

double SegmentOperator::Flops(const Params& params) {
  return PerElement(params.flops, {params.segments.rows.count, params.segments.rows.inner});
}

Kernel SegmentOperator::Cpu(const Params& params, const CpuDevice&) {
  const SegmentReducer reducer = params.segments.reducer;
  const bool gradient = params.segments.inputs.dy != SegmentInputs::kAbsent;
  return PrepareSegmentWalk(params.segments,
                            IsMaximum(reducer) ? ChooseSegmentMax(reducer, gradient)
                            : gradient         ? ChooseSegmentSumGradient(reducer)
                                               : ChooseSegmentSum(reducer, params.segments.half));
}

void SegmentReduction::Describe(Schema& op) {
  if (sparse) {
    op.Input("table", TypeList<float, Float16>(), "One or more axes.");
  } else {
    op.Input("X", kFloat32, "One or more axes.");
  }
  if (reducer == SegmentReducer::kPositionalSum)
    op.Input("weights", kFloat32, "At least as many as the longest segment has rows.");
  if (reducer == SegmentReducer::kWeightedSum) {
    op.Input("weights", kFloat32, sparse ? "One for each index." : "One for each row.");
    op.Arg("grad_on_weights", grad_on_weights, "Whether the weights get a gradient.");
  }
  if (sparse) op.Input("indices", kIndices, "A vector of the table's rows.");
  DescribeGroups(op, grouping);
  op.Output("Y", "A row of float32 for each segment. That of an empty one is 0.");
  if (grouping == Grouping::kUnsortedIds)
    op.Arg("num_segments", num_segments, "If -1, one more than the greatest id.").AtLeast(-1);
}

SegmentInputs SegmentReduction::Inputs() const {
  SegmentInputs inputs;
  int next = 0;
  inputs.x = next++;
  if (HasWeights(reducer)) inputs.weights = next++;
  if (sparse) inputs.indices = next++;
  inputs.groups = next;
  return inputs;
}

SegmentOperator::Params SegmentReduction::Infer(Specs& io) const {
  const SegmentInputs inputs = Inputs();
  const InputSpec x = io.input(inputs.x);
  const InputSpec groups = io.input(inputs.groups);
  const InputSpec weights = InputAt(io, inputs.weights);
  Segments segments = {grouping,
                       reducer,
                       inputs,
                       IndexTypeOf(groups),
                       LengthOfVector(groups),
                       SegmentRows(x, InputAt(io, inputs.indices)),
                       weights.shape.elements()};
  const std::string_view things = sparse ? "indices" : "rows";
  if (reducer == SegmentReducer::kWeightedSum)
    RequireElements(weights, segments.rows.count, things);
  if (grouping != Grouping::kLengths) {
    RequireElements(groups, segments.rows.count, things);
    segments.count = std::max<int64_t>(num_segments, 0);
    if (num_segments < 0) segments.late = x.shape;
  }
  const TensorSpec y = {DType::kFloat32, x.shape.With(0, segments.count)};
  segments.late ? io.SetLateOutput(0, y.dtype) : io.SetOutput(0, y.dtype, y.shape);
  const double flops = reducer > SegmentReducer::kMax ? 4 : HasWeights(reducer) ? 2 : 1;
  segments.half = x.dtype == DType::kFloat16;
  return {segments, flops, BytesWithLookups(io, segments, y.bytes())};
}

void SegmentReduction::Emit(Backward& g, std::string_view name,
                            std::span<const SegmentPort> ports) const {
  using enum SegmentPort;
  const SegmentInputs at = Inputs();
  std::vector<GradientBlob> inputs;
  for (const SegmentPort port : ports) {
    if (port == kWeights) inputs.push_back(g.In(at.weights));
    if (port == kDy) inputs.push_back(g.GradOut(0));
    if (port == kGroups) inputs.push_back(g.In(at.groups));
    if (port == kRows) inputs.push_back(g.In(sparse ? at.indices : at.x));
    if (port == kY) inputs.push_back(g.Out(0));
    if (port == kX || (port == kOptionalX && grad_on_weights)) inputs.push_back(g.In(at.x));
    if (port == kLookedUp || (port == kOptionalLookedUp && grad_on_weights && sparse))
      inputs.push_back(g.In(at.indices));
  }
  std::vector<GradientBlob> outputs = {sparse ? g.Temporary(0) : g.GradIn(at.x)};
  if (grad_on_weights) outputs.push_back(g.GradIn(at.weights));
  g.Emit(name, inputs, outputs);
  if (sparse) g.Slice(at.x, g.In(at.indices), g.Temporary(0));
}

void SegmentGradient::Describe(Schema& op) const {
  using enum SegmentPort;
  constexpr std::string_view kForward = "As in the forward pass.";
  constexpr std::string_view kForWeights = "As in the forward pass; only dweights needs it.";
  for (const SegmentPort port : ports) {
    if (port == kWeights) op.Input("weights", kFloat32, kForward);
    if (port == kDy) op.Input("dY", kFloat32, "The gradient of the result.");
    if (port == kGroups) DescribeGroups(op, grouping);
    if (port == kRows)
      op.Input("rows", kNumbers, "The forward indices, or X if there are none.").ShapeOnly();
    if (port == kX) op.Input("X", kFloat32, kForward).ShapeOnly(reducer <= SegmentReducer::kMean);
    if (port == kY) op.Input("Y", kFloat32, "The forward result.").ShapeOnly(!IsMaximum(reducer));
    if (port == kLookedUp) op.Input("indices", kIndices, kForward);
    if (port == kOptionalX) op.OptionalInput("X", kFloat32, kForWeights);
    if (port == kOptionalLookedUp) op.OptionalInput("indices", kIndices, kForWeights);
  }
  op.Output("values", "The gradient of each row that went in.");
  if (!HasWeights(reducer)) return;
  if (std::ranges::count(ports, kX) > 0) op.Output("dweights", "Shaped like the weights.");
  if (std::ranges::count(ports, kOptionalX) > 0)
    op.OptionalOutput("dweights", "Shaped like the weights.");
}

SegmentOperator::Params SegmentGradient::Infer(Specs& io) const {
  using enum SegmentPort;
  const auto find = [&](SegmentPort port, SegmentPort other) {
    for (int i = 0; i < io.input_count(); ++i) {
      if (ports[i] == port || ports[i] == other) return i;
    }
    return SegmentInputs::kAbsent;
  };
  const SegmentInputs inputs = {.groups = find(kGroups, kGroups),
                                .x = find(kX, kOptionalX),
                                .indices = find(kLookedUp, kOptionalLookedUp),
                                .weights = find(kWeights, kWeights),
                                .y = find(kY, kY),
                                .dy = find(kDy, kDy)};
  const InputSpec dy = io.input(inputs.dy);
  const InputSpec groups = io.input(inputs.groups);
  const InputSpec x = InputAt(io, inputs.x);
  const InputSpec weights = InputAt(io, inputs.weights);
  const InputSpec counted = InputAt(io, find(kRows, kRows));
  const bool by_lengths = grouping == Grouping::kLengths;
  Segments segments = {grouping, reducer, inputs, IndexTypeOf(groups), dy.shape[dy.Axis(0)]};
  Lookup& rows = segments.rows = {.tables = 1, .inner = dy.shape.From(1).elements()};
  if (x.present) {
    rows = SegmentRows(x, InputAt(io, inputs.indices));
    RequireSpec(dy, {x.dtype, x.shape.With(0, segments.count)});
  } else if (counted.present) {
    rows.count = counted.shape[counted.Axis(0)];
  } else if (weights.present || !by_lengths) {
    rows.count = (weights.present ? weights : groups).shape.elements();
  } else {
    segments.late = dy.shape;
  }
  LengthOfVector(groups);
  RequireElements(groups, by_lengths ? segments.count : rows.count,
                  by_lengths ? "rows of dY" : "rows");
  if (weights.present) RequireElements(weights, rows.count, "rows");
  if (inputs.y != SegmentInputs::kAbsent) RequireSpec(io.input(inputs.y), dy);

  const TensorSpec values = {dy.dtype, dy.shape.With(0, rows.count)};
  segments.late ? io.SetLateOutput(0, dy.dtype) : io.SetOutput(0, dy.dtype, values.shape);
  if (io.output_count() == 1)
    return {segments, reducer == SegmentReducer::kSum  ? 0
                      : reducer > SegmentReducer::kMax ? 3.0
                                                       : 1};
  Require(x.present, "the gradient of the weights needs the input X");
  io.SetOutput(1, weights.dtype, weights.shape);
  return {segments, 3, BytesWithLookups(io, segments, values.bytes() + weights.bytes())};
}

}  // namespace doppio::ops
