// PadImage and ResizeNearest.
#pragma once

#include "doppio/operators/checks.h"
#include "doppio/operators/movement/resample_loops.h"
#include "doppio/operators/window.h"

namespace doppio::ops {

using formula::AxisMap;
using formula::Resampling;

struct ImageBatch {
  ImageBatch(const InputSpec& x, bool channels_last)
      : shape(x.shape), first(channels_last ? 1 : 2) {
    Require(shape.rank() == 4, "{} must have 4 dimensions: batch, channels, height and width", x);
  }

  int64_t size(int axis) const { return shape[first + axis]; }
  Shape Sized(int64_t height, int64_t width) const {
    return shape.With(first, height).With(first + 1, width);
  }
  Resampling By(const AxisMap& down, const AxisMap& across, float value = 0) const {
    return {shape.Before(first).elements(), down, across, shape.From(first + 2).elements(), value};
  }

  Shape shape;
  int first;  // The height's axis.
};

struct Resampler {
  static Resampling InferOutput(Specs& io, const ImageBatch& image, const Resampling& resampling) {
    io.SetOutput(0, DType::kFloat32, image.Sized(resampling.down.out, resampling.across.out));
    return resampling;
  }
  static Kernel Cpu(const Resampling& resampling, const CpuDevice&);
  static Kernel Cuda(const Resampling& resampling, const CudaDevice& gpu);
};

struct ResamplerGradient {
  static Resampling InferOutput(Specs& io, const ImageBatch& image, const Resampling& resampling) {
    io.SetOutput(0, DType::kFloat32, image.Sized(resampling.down.in, resampling.across.in));
    return resampling;
  }
  static double Flops(const Resampling& resampling) {
    return PerElement(
        1, {resampling.planes, resampling.down.out, resampling.across.out, resampling.inner});
  }
  static Kernel Cpu(const Resampling& resampling, const CpuDevice&);
  static Kernel Cuda(const Resampling& resampling, const CudaDevice& gpu);
};

struct PadArgs {
  WindowArgs window;
  std::string mode = "constant";
  float value = 0;

  void DescribeArgs(Schema& op) {
    window.DescribePads(op);
    op.Arg("mode", mode, "What the border is made of. A reflection leaves out the edge itself.")
        .OneOf({"constant", "reflect", "edge"});
    op.Arg("value", value, "The constant.");
  }

  // `image` is the result if `padded`, and otherwise the input.
  Resampling Resolve(const ImageBatch& image, bool padded) const {
    const Integers pads = window.Pads(2);
    const auto rule = mode == "edge"      ? AxisMap::kEdge
                      : mode == "reflect" ? AxisMap::kReflect
                                          : AxisMap::kConstant;
    const auto along = [&](int axis) -> AxisMap {
      const int64_t both = pads[axis] + pads[axis + 2];
      const int64_t in = image.size(axis) - (padded ? both : 0);
      const int64_t widest = std::max(pads[axis], pads[axis + 2]);
      const int64_t copied = rule == AxisMap::kConstant || widest <= 0 ? 0
                             : rule == AxisMap::kEdge                  ? 1
                                                                       : widest + 1;
      const int64_t least = std::max(copied, -both);
      Require(in >= least,
              "images of {} must have at least {} pixels along axis {} for these pads and mode {}",
              image.shape, least, image.first + axis, mode);
      return {.rule = rule, .pad = pads[axis], .in = in, .out = in + both};
    };
    return image.By(along(0), along(1), value);
  }
};

struct PadImage : PadArgs, Resampler {
  static constexpr std::string_view kName = "PadImage";
  static constexpr std::string_view kDoc =
      "Puts a border around images. A negative pad crops them.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Four axes.");
    op.Output("Y", "Higher and wider by the pads.");
    DescribeArgs(op);
  }
  Resampling Infer(Specs& io) const {
    const ImageBatch image(io.input(0), window.channels_last());
    return InferOutput(io, image, Resolve(image, /*padded=*/false));
  }
  static void Gradient(Backward& g) { g.Emit("PadImageGradient", {g.GradOut(0)}, {g.GradIn(0)}); }
};

struct PadImageGradient : PadArgs, ResamplerGradient {
  static constexpr std::string_view kName = "PadImageGradient";
  static constexpr std::string_view kDoc =
      "Adds the border's gradient to the pixels that it came from.";

  void Describe(Schema& op) {
    op.Input("dY", kFloat32, "The gradient of the result.");
    op.Output("dX", "Shaped like the forward input.");
    DescribeArgs(op);
  }
  Resampling Infer(Specs& io) const {
    const ImageBatch image(io.input(0), window.channels_last());
    return InferOutput(io, image, Resolve(image, /*padded=*/true));
  }
};

inline AxisMap ScaledAxis(const Shape& images, int axis, float scale) {
  const float size = static_cast<float>(images[axis]) * scale;
  Require(scale > 0 && size < 0x1p62F,
          "the scale {} must be positive, and small enough for images of {}", scale, images);
  return {.rule = AxisMap::kScaled,
          .scale = scale,
          .in = images[axis],
          .out = static_cast<int64_t>(size)};
}

struct ResizeArgs {
  float height_scale = 1;
  float width_scale = 1;
  Order order;

  void DescribeArgs(Schema& op) {
    op.OptionalInput("scales", kFloat32,
                     "That of the height and that of the width, in place of the arguments.");
    op.Arg("height_scale", height_scale, "The factor of the height, which is then rounded down.");
    op.Arg("width_scale", width_scale, "That of the width.");
    order.Describe(op);
  }

  Resampling Resolve(Specs& io, const ImageBatch& x, int scales_input) const {
    const std::vector<float> scales = io.input(scales_input).present
                                          ? io.ReadFloats(scales_input)
                                          : std::vector{height_scale, width_scale};
    Require(scales.size() == 2, "there are {} scales, but must be 2", scales.size());
    return x.By(ScaledAxis(x.shape, x.first, scales[0]),
                ScaledAxis(x.shape, x.first + 1, scales[1]));
  }
};

struct ResizeNearest : ResizeArgs, Resampler {
  static constexpr std::string_view kName = "ResizeNearest";
  static constexpr std::string_view kDoc =
      "Scales images, taking the pixel at position / scale, rounded down.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Four axes.");
    op.Output("Y", "In X's order.");
    DescribeArgs(op);
  }
  Resampling Infer(Specs& io) const {
    const ImageBatch image(io.input(0), order.channels_last());
    return InferOutput(io, image, Resolve(io, image, 1));
  }
  static void Gradient(Backward& g) {
    std::vector<GradientBlob> inputs = {g.GradOut(0), g.In(0)};
    if (g.input_count() == 2) inputs.push_back(g.In(1));
    g.Emit("ResizeNearestGradient", inputs, {g.GradIn(0)});
  }
};

struct ResizeNearestGradient : ResizeArgs, ResamplerGradient {
  static constexpr std::string_view kName = "ResizeNearestGradient";
  static constexpr std::string_view kDoc =
      "Adds each pixel's gradient to the one that it came from.";

  void Describe(Schema& op) {
    op.Input("dY", kFloat32, "The gradient of the result.");
    op.Input("X", kFloat32, "The forward input.").ShapeOnly();
    op.Output("dX", "Shaped like X.");
    DescribeArgs(op);
  }
  Resampling Infer(Specs& io) const {
    const ImageBatch image(io.input(1), order.channels_last());
    const Resampling resampling = Resolve(io, image, 2);
    RequireSpec(io.input(0),
                {DType::kFloat32, image.Sized(resampling.down.out, resampling.across.out)});
    return InferOutput(io, image, resampling);
  }
};

}  // namespace doppio::ops
