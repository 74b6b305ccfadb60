// Operators whose elements follow from their positions.
#pragma once

#include "doppio/operators/index/lookups.h"

namespace doppio::ops {

struct Range {
  static constexpr std::string_view kName = "Range";
  static constexpr std::string_view kDoc = "The numbers from start to before stop, a step apart.";

  struct Params {
    std::optional<LoopBody> body;  // None for float64, which only the kernel can read.
    int64_t count = 0;
  };

  static void Describe(Schema& op) {
    op.Input("start", kNumbers, "One element. If it is the only input, it is the stop, from 0.");
    op.OptionalInput("stop", kNumbers, "One element of the same type.");
    op.OptionalInput("step", kNumbers, "Likewise; 1 if absent.");
    op.Output("Y", "A vector.");
  }
  static Params Infer(Specs& io);
  static Kernel Cpu(const Params& params, const CpuDevice&);
  static std::optional<Kernel> Cuda(const Params& params, const CudaDevice& gpu);
  static void Gradient(Backward&) {}
};

struct Trilu {
  static constexpr std::string_view kName = "Trilu";
  static constexpr std::string_view kDoc = "Keeps a triangle of each matrix, and zeros the rest.";
  bool upper = true;
  int64_t k = 0;

  struct Params {
    formula::Triangle triangle;
    int64_t elements;
  };

  void Describe(Schema& op) {
    op.Input("X", kFixedSize, "The matrices are in the last two axes.");
    op.OptionalInput("k", kIndices, "One element, in place of the argument.");
    op.Output("Y", "Shaped like X.");
    op.Arg("upper", upper, "Keeps what is on and above the diagonal; if 0, on and below.");
    op.Arg("k", k, "How far that diagonal is above the main one.");
  }
  Params Infer(Specs& io) const {
    const auto [x, given] = io.inputs<2>();
    if (given.present) RequireScalar(given);
    io.SetOutput(0, x.dtype, x.shape);
    return {
        {x.shape[x.Axis(-2)], x.shape[x.Axis(-1)], upper, k, IndexTypeOf(given), SizeOf(x.dtype)},
        x.shape.elements()};
  }
  static Kernel Cpu(const Params& params, const CpuDevice&);
  static Kernel Cuda(const Params& params, const CudaDevice& gpu);
  static void Gradient(Backward& g) {
    if (g.input_count() == 1) return g.Emit(kName, {g.GradOut(0)}, {g.GradIn(0)});
    g.Emit(kName, {g.GradOut(0), g.In(1)}, {g.GradIn(0)});
  }
};

struct ReverseSequence : Composed {
  static constexpr std::string_view kName = "ReverseSequence";
  static constexpr std::string_view kDoc =
      "Reverses the first steps of each sequence, and copies the rest.";
  int64_t time_axis = 0;

  void Describe(Schema& op) {
    op.Input("X", kFixedSize, "Its first two axes are time and the batch, in either order.");
    op.Input("lengths", kIndices, "How many steps to reverse in each sequence.");
    op.Output("Y", "Shaped like X.");
    op.Arg("time_axis", time_axis, "Which of the two is time.").Between(0, 1);
  }
  Recipe Infer(Specs& io) const {
    const auto [x, lengths] = io.inputs<2>();
    const int time = x.Axis(time_axis);
    const int batch = x.Axis(1 - time_axis);
    RequireElements(lengths, x.shape[batch], "sequences");
    io.SetOutput(0, x.dtype, x.shape);
    const Strides strides = StridesOf(x.shape);
    const formula::ReverseElement reverse = {x.shape[time],  strides[time],        x.shape[batch],
                                             strides[batch], IndexTypeOf(lengths), SizeOf(x.dtype)};
    const Loop loop = {x.shape.elements(), 1, [steps = reverse.steps](int64_t, int64_t length) {
                         Fail("a length is {}, but there are {} steps", length, steps);
                       }};
    return {0, [=](const Toolkit& tools) { return tools.ForEach(reverse, loop); }};
  }
  static void Gradient(Backward& g) { g.Emit(kName, {g.GradOut(0), g.In(1)}, {g.GradIn(0)}); }
};

}  // namespace doppio::ops
