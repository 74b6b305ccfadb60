#include "doppio/operators/padding/masks.h"

#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

// Further than any column is from any centre, and no sum with one of them overflows.
constexpr int64_t kBeyondAllColumns = int64_t{1} << 61;

// `source(step, length)` is the step of X that a step of Y copies, or negative for zeros.
template <class Source>
Kernel CopyingSteps(const TimeMajorBatch::Params& params, const Source& source) {
  return {"rows", [=](const Buffers& io) {
            params.lengths.RequireAtMost(io, params.steps);
            const int64_t count = params.lengths.count;
            ParallelForDynamic(params.steps, params.mover.Work(count), [&](Share share) {
              for (int64_t step = share.begin; step < share.end; ++step) {
                for (int64_t i = 0; i < count; ++i) {
                  const int64_t from = source(step, params.lengths.At(io, i));
                  const int64_t to = step * count + i;
                  from < 0 ? params.mover.Fill(io.outputs[0], to)
                           : params.mover.Copy(io.inputs[0], from * count + i, io.outputs[0], to);
                }
              }
            });
          }};
}

}  // namespace

TimeMajorBatch::Params TimeMajorBatch::Infer(Specs& io) {
  const InputSpec x = io.input(0);
  Require(x.shape.rank() >= 2, "{} should be [steps, sequences, ...]", x);
  RequireElements(io.input(1), x.shape[1], "sequences");
  io.SetOutput(0, x.dtype, x.shape);
  return {LengthsInput(io, 1), {x.dtype, x.shape.From(2).elements()}, x.shape[0]};
}

Kernel ReversePackedSegs::Cpu(const Params& params, const CpuDevice&) {
  return CopyingSteps(params, [](int64_t step, int64_t length) {
    return step < length ? length - 1 - step : step;
  });
}

Kernel VariableLengthSequencePadding::Cpu(const Params& params, const CpuDevice&) {
  return CopyingSteps(params,
                      [](int64_t step, int64_t length) { return step < length ? step : -1; });
}

void SequenceMask::Describe(Schema& op) {
  op.Input("X", kAnyFloat, "Usually the scores of attention.");
  op.OptionalInput("bounds", TypeList<int32_t>(), "Each row's length, or its window's centre.");
  op.Output("Y", "Shaped like X.").InPlace({0});
  op.Arg("mode", mode, "Which elements to replace. Required.")
      .OneOf({"sequence", "window", "upper", "upperdiag", "lower", "lowerdiag"});
  op.Arg("axis", axis, "The first axis of the columns.");
  op.Arg("batch", batch, "The axes up to this one count matrices, which are all masked alike.");
  op.Arg("repeat_from_axis", repeat_from_axis,
         "The axes from this one on lie within a column. Only for sequence, without batch.");
  op.Arg("radius", radius, "Of the window.").Between(0, std::numeric_limits<int32_t>::max());
  op.Arg("fill_val", fill_val, "The replacement.");
  op.Arg("grad", grad, "Replaces with 0 instead.");
}

SequenceMask::Params SequenceMask::Infer(Specs& io) const {
  const auto [x, bounds] = io.inputs<2>();
  Require(!mode.empty(), "the argument mode is required");
  Require(!repeat_from_axis || (mode == "sequence" && !batch),
          "repeat_from_axis needs the mode sequence, and no batch");
  const int row_axis = batch ? x.Axis(*batch) + 1 : 0;
  const int column_axis = x.Axis(axis);
  const int inner_axis = repeat_from_axis ? x.Axis(*repeat_from_axis) : x.shape.rank();
  Require(row_axis <= column_axis, "batch must come before axis");
  Require(column_axis <= inner_axis, "repeat_from_axis must not come before axis");
  Params params = {LengthsInput(io, 1),
                   {x.dtype, x.shape.From(inner_axis).elements()},
                   x.shape.Before(row_axis).elements(),
                   x.shape.Before(column_axis).From(row_axis).elements(),
                   x.shape.Before(inner_axis).From(column_axis).elements(),
                   -kBeyondAllColumns,
                   kBeyondAllColumns,
                   grad ? 0 : fill_val};
  if (mode == "window") {
    params.first = -radius;
    params.last = radius;
  }
  if (mode == "sequence" || mode == "upperdiag") params.last = -1;
  if (mode == "upper") params.last = 0;
  if (mode == "lower") params.first = 0;
  if (mode == "lowerdiag") params.first = 1;
  params.bounds.present = mode == "sequence" || mode == "window";
  Require(!params.bounds.present || (bounds.present && params.bounds.count >= params.rows),
          "the mode {} needs a second input, with an element for each of the {} rows of {}", mode,
          params.rows, x);
  io.SetOutput(0, x.dtype, x.shape);
  return params;
}

Kernel SequenceMask::Cpu(const Params& params, const CpuDevice&) {
  const auto mask_row = [params](const Buffers& io, int64_t row) {
    const int64_t i = row % params.rows;
    const int64_t center = params.bounds.present ? params.bounds.At(io, i) : i;
    const int64_t begin = std::clamp<int64_t>(center + params.first, 0, params.columns);
    const int64_t end = std::clamp(center + params.last + 1, begin, params.columns);
    const int64_t start = row * params.columns;
    params.column.Fill(io.outputs[0], start, begin, params.fill);
    params.column.Copy(io.inputs[0], start + begin, io.outputs[0], start + begin, end - begin);
    params.column.Fill(io.outputs[0], start + end, params.columns - end, params.fill);
  };
  return {"rows", [=](const Buffers& io) {
            ParallelForDynamic(params.matrices * params.rows, params.column.Work(params.columns),
                               [&](Share share) {
                                 for (int64_t i = share.begin; i < share.end; ++i) mask_row(io, i);
                               });
          }};
}

}  // namespace doppio::ops
