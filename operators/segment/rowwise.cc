#include "doppio/operators/segment/rowwise.h"

#include "doppio/operators/segment/reductions.h"

namespace doppio::ops {
namespace {

constexpr TypeList<uint8_t> kTableBytes;

std::string_view TableDoc(RowwiseFormat format) {
  if (format == RowwiseFormat::kUnfused) return "uint8. Its first axis counts the rows.";
  return format == RowwiseFormat::kFused
             ? "uint8. Its last axis is a row, and 8 bytes of scale and bias."
             : "uint8. Its last axis is a row, and 4 bytes of scale and bias.";
}

constexpr std::string_view kScaleBiasDoc = "[rows, 2]: the scale and the bias of each.";

// The table whose values have the shape of `reals`.
RowwiseTable TableOfValues(const InputSpec& reals, RowwiseFormat format) {
  if (format != RowwiseFormat::kUnfused) {
    const auto [rows, columns] = reals.AsMatrix(-1);
    return {format, rows, columns};
  }
  return {format, reals.shape[reals.Axis(0)], reals.shape.From(1).elements()};
}

// The table in the first input, and the shape of its values. An unfused one has its scales last.
std::pair<RowwiseTable, Shape> ReadTable(const Specs& io, RowwiseFormat format) {
  InputSpec values = io.input(0);
  const int last = values.Axis(-1);
  const int64_t columns = values.shape[last] - TrailingBytes(format);
  Require(columns >= 0, "the rows of {} are too short to end with {} bytes of scale and bias",
          values, TrailingBytes(format));
  values.shape = values.shape.With(last, columns);
  const RowwiseTable table = TableOfValues(values, format);
  if (format == RowwiseFormat::kUnfused)
    RequireSpec(io.input(io.input_count() - 1), {DType::kFloat32, {table.rows, 2}});
  return {table, values.shape};
}

Lookup RowwiseLookup(const InputSpec& bytes, const RowwiseTable& table, const InputSpec& indices) {
  Require(table.format == RowwiseFormat::kUnfused || bytes.shape.rank() == 2, "{} must be a matrix",
          bytes);
  Require(indices.shape.rank() == 1, "{} must be a vector", indices);
  return {1, table.rows, table.columns, indices.shape[0], IndexTypeOf(indices)};
}

// Of the rows that are read, with their scales and biases.
double BytesOfRows(const Lookup& lookup) {
  return PerElement(1, {lookup.count, lookup.inner + TrailingBytes(RowwiseFormat::kFused)});
}

}  // namespace

void QuantizeRowwise::Describe(Schema& op) const {
  constexpr std::string_view kDoc = "One or more axes.";
  if (reals == DType::kFloat16) {
    op.Input("X", TypeList<Float16>(), kDoc);
  } else {
    op.Input("X", kFloat32, kDoc);
  }
  op.Output("table", TableDoc(format));
  if (format == RowwiseFormat::kUnfused) op.Output("scale_bias", kScaleBiasDoc);
}

RowwiseConversion QuantizeRowwise::Infer(Specs& io) const {
  const InputSpec x = io.input(0);
  const RowwiseTable table = TableOfValues(x, format);
  const int last = x.Axis(-1);
  io.SetOutput(0, DType::kUInt8, x.shape.With(last, x.shape[last] + TrailingBytes(format)));
  io.SetOutput(1, DType::kFloat32, {table.rows, 2});
  return {table, reals};
}

void DequantizeRowwise::Describe(Schema& op) const {
  op.Input("table", kTableBytes, TableDoc(format));
  if (format == RowwiseFormat::kUnfused) op.Input("scale_bias", kFloat32, kScaleBiasDoc);
  op.Output("Y", "scale * q + bias for each byte q.");
}

RowwiseConversion DequantizeRowwise::Infer(Specs& io) const {
  const auto [table, shape] = ReadTable(io, format);
  io.SetOutput(0, reals, shape);
  return {table, reals};
}

void GatherFused8Bit::Describe(Schema& op) {
  op.Input("table", kTableBytes, TableDoc(RowwiseFormat::kFused));
  op.Input("indices", kIndices, "A vector of the table's rows.");
  op.Output("Y", "A row of float32 for each index.");
}

GatherFused8Bit::Params GatherFused8Bit::Infer(Specs& io) {
  const auto [bytes, indices] = io.inputs<2>();
  const RowwiseTable table = ReadTable(io, RowwiseFormat::kFused).first;
  const Lookup lookup = RowwiseLookup(bytes, table, indices);
  const TensorSpec y = {DType::kFloat32, {lookup.count, lookup.inner}};
  io.SetOutput(0, y.dtype, y.shape);
  return {table, lookup, BytesOfRows(lookup) + static_cast<double>(indices.bytes() + y.bytes())};
}

void RowwiseLengths::Describe(Schema& op) const {
  op.Input("table", kTableBytes, TableDoc(format));
  if (weighted) op.Input("weights", kFloat32, "One for each index.");
  op.Input("indices", kIndices, "A vector of the table's rows.");
  op.Input("lengths", kIndices, kLengthsDoc);
  if (format == RowwiseFormat::kUnfused) op.Input("scale_bias", kFloat32, kScaleBiasDoc);
  op.Output("Y", "A row of float32 for each length.");
}

RowwiseLengths::Params RowwiseLengths::Infer(Specs& io) const {
  const int indices = weighted ? 2 : 1;
  const auto [table, shape] = ReadTable(io, format);
  const Lookup lookup = RowwiseLookup(io.input(0), table, io.input(indices));
  if (weighted) RequireElements(io.input(1), lookup.count, "indices");
  const InputSpec lengths = io.input(indices + 1);
  Require(lengths.shape.rank() == 1, "{} must be a vector", lengths);
  const SegmentInputs inputs = {.groups = indices + 1,
                                .x = 0,
                                .indices = indices,
                                .weights = weighted ? 1 : SegmentInputs::kAbsent,
                                .scale_bias = indices + 2};
  const Segments segments = {Grouping::kLengths,
                             mean ? SegmentReducer::kMean : SegmentReducer::kSum,
                             inputs,
                             IndexTypeOf(lengths),
                             lengths.shape[0],
                             lookup};
  const TensorSpec y = {DType::kFloat32, shape.With(0, segments.count)};
  io.SetOutput(0, y.dtype, y.shape);
  size_t bytes = y.bytes();
  for (int i = 1; i <= indices + 1; ++i) bytes += io.input(i).bytes();
  return {table, segments, weighted, BytesOfRows(lookup) + static_cast<double>(bytes)};
}

Kernel RowwiseLengths::Cpu(const Params& params, const CpuDevice&) {
  return PrepareSegmentWalk(params.segments,
                            ChooseRowwiseSum(params.segments.reducer, params.table));
}

}  // namespace doppio::ops
