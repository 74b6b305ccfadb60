#include "doppio/operators/padding/packing.h"

#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

Shape PaddedBatchShape(int64_t sequences, int64_t steps, const Shape& row, bool time_major) {
  return (time_major ? Shape{steps, sequences} : Shape{sequences, steps}).Append(row);
}

int64_t PaddedStepsOf(const InputSpec& batch, const LengthsInput& lengths, bool time_major) {
  Require(batch.shape.rank() >= 2 && batch.shape[time_major ? 1 : 0] == lengths.count,
          "{} should be {}, with a sequence for each of the {} lengths", batch,
          time_major ? "[steps, sequences, ...]" : "[sequences, steps, ...]", lengths.count);
  return batch.shape[time_major ? 0 : 1];
}

// Writes `length` rows from `start` on, or one sequence of the batch.
void MoveSegment(const SegmentPacking::Params& params, const Buffers& io, int64_t sequence,
                 int64_t start, int64_t length) {
  const RowMover& mover = params.mover;
  const void* x = io.inputs[params.input];
  void* y = io.outputs[0];
  const int64_t kept = std::min(length, params.steps);
  const auto in_batch = [&](int64_t step) {
    return params.time_major ? step * params.lengths.count + sequence
                             : sequence * params.steps + step;
  };
  if (bool* presence = io.out<bool>(1)) {
    std::fill_n(std::fill_n(presence + in_batch(0), kept, true), params.steps - kept, false);
  }
  if (mover.empty()) return;
  // The rows of a sequence are adjacent unless time is the first axis.
  const int64_t run = params.time_major ? 1 : kept;
  for (int64_t step = 0; step < kept; step += run) {
    params.packs ? mover.Copy(x, start + step, y, in_batch(step), run)
                 : mover.Copy(x, in_batch(step), y, start + step, run);
  }
  if (!params.packs) return mover.Fill(y, start + kept, length - kept);
  const int64_t gap = params.time_major ? 1 : params.steps - kept;
  for (int64_t step = kept; step < params.steps; step += gap)
    mover.Fill(y, in_batch(step), gap, params.padding);
}

}  // namespace

SegmentPacking::Params SegmentPacking::InferPacked(Specs& io, bool time_major, int64_t max_length) {
  const int input = time_major ? 0 : 1;
  const InputSpec x = io.input(input);
  const LengthsInput lengths(io, 1 - input);
  const int64_t rows = x.shape[x.Axis(0)];
  int64_t steps = std::max<int64_t>(max_length, 0);
  if (max_length < 0) {
    for (const int64_t length : io.ReadIntegers(lengths.index)) steps = std::max(steps, length);
    Require(steps <= rows, "a length is {}, but {} has only {} rows", steps, x, rows);
    Require(steps > 0 || rows == 0, "no length is above 0, but {} has {} rows", x, rows);
  }
  const Shape row = x.shape.From(1);
  io.SetOutput(0, x.dtype, PaddedBatchShape(lengths.count, steps, row, time_major));
  return {lengths, input, {x.dtype, row.elements()}, rows, steps, time_major, true, false};
}

SegmentPacking::Params SegmentPacking::InferUnpacked(Specs& io, bool time_major,
                                                     int64_t max_length) {
  const int input = time_major ? 0 : 1;
  const InputSpec x = io.input(input);
  const LengthsInput lengths(io, 1 - input);
  const int64_t steps = PaddedStepsOf(x, lengths, time_major);
  Require(max_length < 0 || max_length == steps, "max_length is {}, but {} has {} steps",
          max_length, x, steps);
  int64_t rows = 0;
  for (const int64_t length : io.ReadIntegers(lengths.index)) {
    Require(length >= 0 && (length <= steps || max_length >= 0),
            "a length is {}, but must be from 0 to the {} steps of {}", length, steps, x);
    rows += std::min(length, steps);
  }
  const Shape row = x.shape.From(2);
  io.SetOutput(0, x.dtype, Shape{rows}.Append(row));
  return {lengths, input, {x.dtype, row.elements()}, rows, steps, time_major, false, true};
}

SegmentPacking::Params SegmentPacking::InferGradient(Specs& io, bool time_major, bool of_packing) {
  const InputSpec x = io.input(2);
  const InputSpec joined = io.input(of_packing ? 2 : 0);
  const InputSpec batch = io.input(of_packing ? 0 : 2);
  const LengthsInput lengths(io, 1);
  const int64_t steps = PaddedStepsOf(batch, lengths, time_major);
  const int64_t rows = joined.shape[joined.Axis(0)];
  const Shape row = batch.shape.From(2);
  RequireSpec(joined, {batch.dtype, Shape{rows}.Append(row)});
  io.SetOutput(0, x.dtype, x.shape);
  return {lengths, 0, {x.dtype, row.elements()}, rows, steps, time_major, !of_packing, !of_packing};
}

Kernel SegmentPacking::Cpu(const Params& params, const CpuDevice&) {
  const auto run = [params](const Buffers& io) {
    const int64_t* offsets = params.cut ? params.lengths.Offsets(io, params.rows, 0, params.steps)
                                        : params.lengths.Offsets(io, params.rows);
    ParallelForDynamic(params.lengths.count, params.mover.Work(params.steps), [&](Share share) {
      for (int64_t i = share.begin; i < share.end; ++i)
        MoveSegment(params, io, i, offsets[i], offsets[i + 1] - offsets[i]);
    });
  };
  return {"rows", run, params.lengths.offset_bytes()};
}

}  // namespace doppio::ops
