#include "doppio/operators/padding/borders.h"

#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

constexpr int64_t kLongestSegment = std::numeric_limits<int32_t>::max();

// Writes the resized lengths, and calls `visit(io, mover, from, to, length)` for each segment, with
// its first rows in X and in Y, and its length in X.
template <class Visit>
Kernel ResizingSegments(const SegmentBorders::Params& params, int64_t growth, const Visit& visit) {
  const RowMover mover(params.dtype, params.row_elements);
  const int64_t count = params.lengths.count;
  const int64_t work = mover.Work(params.rows / std::max<int64_t>(count, 1) + growth);
  const auto run = [=](const Buffers& io) {
    const int64_t* offsets = params.lengths.Offsets(io, params.rows, std::max<int64_t>(-growth, 0));
    ParallelForDynamic(count, work, [&](Share share) {
      for (int64_t i = share.begin; i < share.end; ++i) {
        const int64_t length = offsets[i + 1] - offsets[i];
        if (auto* lengths = io.out<int32_t>(1)) lengths[i] = static_cast<int32_t>(length + growth);
        if (!mover.empty()) visit(io, mover, offsets[i], offsets[i] + i * growth, length);
      }
    });
  };
  return {"rows", run, params.lengths.offset_bytes()};
}

template <class T>
Kernel SummingBorders(const SegmentBorders::Params& params) {
  // Unsigned, so that a sum of integers wraps around.
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;
  const int64_t size = params.row_elements;
  const auto run = [=](const Buffers& io) {
    const int64_t* offsets = params.lengths.Offsets(io, params.rows, params.width());
    auto* totals = reinterpret_cast<Total*>(io.scratch + params.lengths.offset_bytes());
    Total* end_totals = io.outputs.size() == 2 ? totals + size : totals;
    std::fill_n(totals, 2 * size, Total{0});
    const auto add = [&](int64_t first, int64_t count, Total* to) {
      const int64_t end = first + count;
      // Widening a float costs more than adding it, so four rows share it.
      for (; std::is_same_v<T, float> && first + 4 <= end; first += 4) {
        const T* from = io.in<T>(0) + first * size;
#pragma omp simd
        for (int64_t k = 0; k < size; ++k)
          to[k] += (from[k] + from[size + k]) + (from[2 * size + k] + from[3 * size + k]);
      }
      for (; first < end; ++first) {
        const T* from = io.in<T>(0) + first * size;
#pragma omp simd
        for (int64_t k = 0; k < size; ++k) to[k] += static_cast<Total>(from[k]);
      }
    };
    for (int64_t i = 0; i < params.lengths.count; ++i) {
      add(offsets[i], params.before, totals);
      add(offsets[i + 1] - params.after, params.after, end_totals);
    }
    for (int64_t i = 0; i < std::ssize(io.outputs); ++i) {
      for (int64_t k = 0; k < size; ++k) io.out<T>(i)[k] = static_cast<T>(totals[i * size + k]);
    }
  };
  return {"rows", run, params.lengths.offset_bytes() + 2 * size * sizeof(Total)};
}

// The inputs of the operator that undoes the forward one.
std::vector<GradientBlob> GradientAndResizedLengths(Backward& g) {
  if (g.input_count() == 1) return {g.GradOut(0)};
  return {g.GradOut(0), g.SavedOut(1, "lengths")};
}

}  // namespace

void SegmentBorders::DescribeWidths(Schema& op) {
  op.Arg("padding_width", padding_width, "The rows of padding before a segment.")
      .Between(0, kLongestSegment);
  op.Arg("end_padding_width", end_padding_width, "Those after it. -1 means padding_width.")
      .Between(-1, kLongestSegment);
}

SegmentBorders::Params SegmentBorders::Resolve(const Specs& io) const {
  const InputSpec x = io.input(0);
  const int64_t rows = x.shape[x.Axis(0)];
  const int64_t after = end_padding_width < 0 ? padding_width : end_padding_width;
  return {LengthsInput(io, 1), x.dtype, rows, x.shape.From(1).elements(), padding_width, after};
}

void SegmentBorders::SetResizedOutputs(Specs& io, const Params& params, int64_t growth) {
  const InputSpec x = io.input(0);
  const int64_t padding = Shape{params.lengths.count, params.width()}.elements();
  const int64_t rows = params.rows + (growth < 0 ? -padding : padding);
  Require(rows >= 0, "{} has fewer than the {} rows of padding", x, padding);
  Require(io.output_count() == 1 || rows <= kLongestSegment,
          "the lengths of {} rows may not fit into int32", rows);
  io.SetOutput(0, x.dtype, x.shape.With(0, rows));
  io.SetOutput(1, DType::kInt32, {params.lengths.count});
}

AddPadding::Params AddPadding::Infer(Specs& io) const {
  const Params params = Resolve(io);
  for (int i = 2; i < io.input_count(); ++i) {
    const InputSpec padding = io.input(i);
    Require(padding.dtype == params.dtype && padding.shape.elements() == params.row_elements,
            "{} should be like one row of {}", padding, io.input(0));
  }
  SetResizedOutputs(io, params, params.width());
  return params;
}

Kernel AddPadding::Cpu(const Params& params, const CpuDevice&) {
  const auto pad = [=](const Buffers& io, const RowMover& mover, int64_t from, int64_t to,
                       int64_t length) {
    const auto repeat = [&](const void* padding, int64_t first, int64_t count) {
      if (padding == nullptr) return mover.Fill(io.outputs[0], first, count);
      for (int64_t i = 0; i < count; ++i) mover.Copy(padding, 0, io.outputs[0], first + i);
    };
    repeat(io.in<void>(2), to, params.before);
    mover.Copy(io.inputs[0], from, io.outputs[0], to + params.before, length);
    repeat(io.in<void>(io.inputs.size() == 4 ? 3 : 2), to + params.before + length, params.after);
  };
  return ResizingSegments(params, params.width(), pad);
}

void AddPadding::Gradient(Backward& g) {
  const std::vector<GradientBlob> inputs = GradientAndResizedLengths(g);
  g.Emit("RemovePadding", inputs, {g.GradIn(0)});
  if (g.input_count() == 3) g.Emit("GatherPadding", inputs, {g.GradIn(2)});
  if (g.input_count() == 4) g.Emit("GatherPadding", inputs, {g.GradIn(2), g.GradIn(3)});
}

RemovePadding::Params RemovePadding::Infer(Specs& io) const {
  const Params params = Resolve(io);
  SetResizedOutputs(io, params, -params.width());
  return params;
}

Kernel RemovePadding::Cpu(const Params& params, const CpuDevice&) {
  const auto trim = [=](const Buffers& io, const RowMover& mover, int64_t from, int64_t to,
                        int64_t length) {
    mover.Copy(io.inputs[0], from + params.before, io.outputs[0], to, length - params.width());
  };
  return ResizingSegments(params, -params.width(), trim);
}

void RemovePadding::Gradient(Backward& g) {
  g.Emit("AddPadding", GradientAndResizedLengths(g), {g.GradIn(0)});
}

GatherPadding::Params GatherPadding::Infer(Specs& io) const {
  const Params params = Resolve(io);
  for (const int i : {0, 1}) io.SetOutput(i, params.dtype, io.input(0).shape.From(1));
  return params;
}

Kernel GatherPadding::Cpu(const Params& params, const CpuDevice&) {
  return kNumbers.Visit(params.dtype, [&]<class T>(T) { return SummingBorders<T>(params); });
}

PadEmptySamples::Params PadEmptySamples::Infer(Specs& io) {
  Require(io.output_count() == io.input_count(), "there must be an output for each input");
  Params params = {LengthsInput(io, 0), 0, {}};
  int64_t empty = 0;
  for (const int64_t length : io.ReadIntegers(0)) {
    Require(length >= 0, "{} has the negative length {}", io.input(0), length);
    params.rows += length;
    empty += length == 0 ? 1 : 0;
  }
  io.SetOutput(0, DType::kInt32, {params.lengths.count});
  for (int i = 1; i < io.input_count(); ++i) {
    const InputSpec x = io.input(i);
    Require(x.shape[x.Axis(0)] == params.rows, "the lengths add up to {}, but {} has {} rows",
            params.rows, x, x.shape[x.Axis(0)]);
    io.SetOutput(i, x.dtype, x.shape.With(0, params.rows + empty));
    params.features.emplace_back(x.dtype, x.shape.From(1).elements());
  }
  return params;
}

Kernel PadEmptySamples::Cpu(const Params& params, const CpuDevice&) {
  const auto run = [params](const Buffers& io) {
    const int64_t* offsets = params.lengths.Offsets(io, params.rows);
    const int64_t count = params.lengths.count;
    for (int64_t i = 0; i < count; ++i) io.out<int32_t>(0)[i] = std::max(io.in<int32_t>(0)[i], 1);
    for (size_t k = 1; k < io.inputs.size(); ++k) {
      const RowMover& mover = params.features[k - 1];
      // All rows between two empty segments move at once.
      int64_t done = 0;
      int64_t added = 0;
      for (int64_t i = 0; i <= count; ++i) {
        if (i < count && offsets[i + 1] > offsets[i]) continue;
        mover.Copy(io.inputs[k], done, io.outputs[k], done + added, offsets[i] - done);
        done = offsets[i];
        if (i < count) mover.Fill(io.outputs[k], done + added++);
      }
    }
  };
  return {"rows", run, params.lengths.offset_bytes()};
}

}  // namespace doppio::ops
