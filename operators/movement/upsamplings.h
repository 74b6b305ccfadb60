// Two more of Caffe2's operators that repeat pixels as ResizeNearest does.
#pragma once

#include "doppio/kernels/chain/chain.h"
#include "doppio/kernels/copy/bytes.h"
#include "doppio/operators/cpu_recipe.h"
#include "doppio/operators/movement/resamplings.h"

namespace doppio::ops {

struct UpsampleNearestArgs {
  int64_t scale = 2;

  void DescribeArgs(Schema& op) {
    op.Arg("scale", scale, "How often each row and each column is repeated.").Between(1, 1 << 16);
  }
  Shape Scaled(const InputSpec& x) const {
    const int down = x.Axis(-2);
    const auto scaled = [&](int axis) { return Shape{x.shape[axis], scale}.elements(); };
    return x.shape.With(down, scaled(down)).With(down + 1, scaled(down + 1));
  }
  Resampling Resolve(const InputSpec& x) const {
    const int down = x.Axis(-2);
    const auto along = [&, y = Scaled(x)](int axis) {
      return AxisMap{AxisMap::kScaled, static_cast<float>(scale), 0, x.shape[axis], y[axis]};
    };
    return {x.shape.Before(down).elements(), along(down), along(down + 1), 1};
  }
};

struct UpsampleNearest : UpsampleNearestArgs, Resampler {
  static constexpr std::string_view kName = "UpsampleNearest";
  static constexpr std::string_view kDoc = "Detectron's ResizeNearest, by a whole number.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "[..., H, W].");
    op.Output("Y", "[..., H * scale, W * scale].");
    DescribeArgs(op);
  }
  Resampling Infer(Specs& io) const {
    io.SetOutput(0, DType::kFloat32, Scaled(io.input(0)));
    return Resolve(io.input(0));
  }
  static void Gradient(Backward& g) {
    g.Emit("UpsampleNearestGradient", {g.In(0), g.GradOut(0)}, {g.GradIn(0)});
  }
};

struct UpsampleNearestGradient : UpsampleNearestArgs, ResamplerGradient {
  static constexpr std::string_view kName = "UpsampleNearestGradient";
  static constexpr std::string_view kDoc = ResizeNearestGradient::kDoc;

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "The forward input.").ShapeOnly();
    op.Input("dY", kFloat32, "The gradient of the result.");
    op.Output("dX", "Shaped like X.");
    DescribeArgs(op);
  }
  Resampling Infer(Specs& io) const {
    RequireSpec(io.input(1), {DType::kFloat32, Scaled(io.input(0))});
    io.SetOutput(0, DType::kFloat32, io.input(0).shape);
    return Resolve(io.input(0));
  }
  static Kernel Cpu(const Resampling& resampling, const CpuDevice& cpu) {
    return Rewired(ResamplerGradient::Cpu(resampling, cpu), {In(1)}, {Out(0)});
  }
  static Kernel Cuda(const Resampling& resampling, const CudaDevice& gpu);
};

// Resizing a video has two parts: each frame as an image, and the frames as the rows of one.
struct ResizeNearest3DArgs : CpuOnly {
  std::array<float, 3> scales = {1, 1, 1};
  std::string order = "NCHW";

  struct Passes {
    Resampling frames;
    Resampling time;
    Shape between;
    Shape y;
  };

  void DescribeArgs(Schema& op) {
    op.Arg("temporal_scale", scales[0], "The factor of the frames, which are then rounded down.");
    op.Arg("height_scale", scales[1], "That of the height.");
    op.Arg("width_scale", scales[2], "That of the width.");
    op.Arg("order", order, "Channels must be the second axis.").OneOf({"NCHW"});
  }
  Passes Resolve(const InputSpec& x) const {
    Require(x.shape.rank() == 5, "{} must have 5 dimensions", x);
    const auto along = [&](int axis) { return ScaledAxis(x.shape, axis, scales[axis - 2]); };
    const Shape between = x.shape.With(3, along(3).out).With(4, along(4).out);
    const Shape y = between.With(2, along(2).out);
    return {{x.shape.Before(3).elements(), along(3), along(4), 1},
            {x.shape.Before(2).elements(), along(2), ScaledAxis({1}, 0, 1), y.From(3).elements()},
            between,
            y};
  }
};

struct ResizeNearest3D : ResizeNearest3DArgs {
  static constexpr std::string_view kName = "ResizeNearest3D";
  static constexpr std::string_view kDoc = "ResizeNearest for videos.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "[N, C, T, H, W].");
    op.Output("Y", "Longer, higher and wider by the scales.");
    DescribeArgs(op);
  }
  CpuRecipe Infer(Specs& io) const {
    const Passes passes = Resolve(io.input(0));
    io.SetOutput(0, DType::kFloat32, passes.y);
    return {0, [=](const CpuDevice& cpu) { return PrepareFrames(passes, cpu); }};
  }
  static Kernel PrepareFrames(const Passes& passes, const CpuDevice& cpu);
  static void Gradient(Backward& g) {
    g.Emit("ResizeNearest3DGradient", {g.GradOut(0), g.In(0)}, {g.GradIn(0)});
  }
};

struct ResizeNearest3DGradient : ResizeNearest3DArgs {
  static constexpr std::string_view kName = "ResizeNearest3DGradient";
  static constexpr std::string_view kDoc = ResizeNearestGradient::kDoc;

  void Describe(Schema& op) {
    op.Input("dY", kFloat32, "The gradient of the result.");
    op.Input("X", kFloat32, "The forward input.").ShapeOnly();
    op.Output("dX", "Shaped like X.");
    DescribeArgs(op);
  }
  CpuRecipe Infer(Specs& io) const {
    const Passes passes = Resolve(io.input(1));
    RequireSpec(io.input(0), {DType::kFloat32, passes.y});
    io.SetOutput(0, DType::kFloat32, io.input(1).shape);
    return {PerElement(1, passes.y), [=, bytes = io.input(1).bytes()](const CpuDevice& cpu) {
              if (passes.y.elements() == 0) return PrepareZeros(bytes, cpu);
              Chain chain;
              const Slot frames = TemporaryFloats(chain, passes.between);
              chain.Add(ResamplerGradient::Cpu(passes.time, cpu), {In(0)}, {frames});
              chain.Add(ResamplerGradient::Cpu(passes.frames, cpu), {frames}, {Out(0)});
              return chain.Finish("rows");
            }};
  }
};

}  // namespace doppio::ops
