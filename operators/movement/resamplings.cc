// PadImage and ResizeNearest.
#include "doppio/operators/common/window.h"
#include "doppio/operators/families.h"
#include "doppio/operators/movement/resample.h"
#include "doppio/operators/toolkit/recipe.h"

namespace doppio::ops {
namespace {

using body::AxisMap;

struct Image {
  Image(const InputSpec& x, bool channels_last) : shape(x.shape), first(channels_last ? 1 : 2) {
    Require(shape.rank() == 4, "{} is no batch of 2-D images", x);
  }

  int64_t size(int axis) const { return shape[first + axis]; }
  Shape Sized(int64_t height, int64_t width) const {
    return shape.With(first, height).With(first + 1, width);
  }
  body::Resampling By(const AxisMap& down, const AxisMap& across, float value = 0) const {
    return {shape.Before(first).elements(), down, across, shape.From(first + 2).elements(), value};
  }

  Shape shape;
  int first;  // The height's axis.
};

Recipe Resampled(Specs& io, const Image& image, const body::Resampling& plan) {
  const Shape y = image.Sized(plan.down.out, plan.across.out);
  io.SetOutput(0, DType::kFloat32, y);
  return {0, [=](const Toolkit& tools) {
            return tools.cpu() ? PrepareResampling(plan)
                               : tools.ForEach(body::Resample{plan}, {y.elements()});
          }};
}

Recipe ResampledBack(Specs& io, const Image& image, const body::Resampling& plan) {
  const Shape x = image.Sized(plan.down.in, plan.across.in);
  io.SetOutput(0, DType::kFloat32, x);
  return {PerElement(1, io.input(0).shape), [=](const Toolkit& tools) {
            return tools.cpu() ? PrepareResamplingGradient(plan)
                               : tools.ForEach(body::ResampleGradient{plan}, {x.elements()});
          }};
}

struct PadArgs : Composed {
  WindowArgs window;
  std::string mode = "constant";
  float value = 0;

  void DescribeArgs(Schema& op) {
    window.DescribePads(op);
    op.Arg("mode", mode, "What the border is made of. A reflection leaves out the edge itself.")
        .OneOf({"constant", "reflect", "edge"});
    op.Arg("value", value, "The constant.");
  }

  // `padded` says which of the two images that is.
  body::Resampling Resolve(const Image& image, bool padded) const {
    const Integers pads = window.Pads(2);
    const auto rule = mode == "edge"      ? AxisMap::kEdge
                      : mode == "reflect" ? AxisMap::kReflect
                                          : AxisMap::kConstant;
    const auto along = [&](int axis) -> AxisMap {
      const int64_t both = pads[axis] + pads[axis + 2];
      const int64_t in = image.size(axis) - (padded ? both : 0);
      const int64_t least = rule == AxisMap::kConstant || both == 0 ? 0
                            : rule == AxisMap::kEdge                ? 1
                                                     : std::max(pads[axis], pads[axis + 2]) + 1;
      Require(in >= least, "{} is too small for this padding", image.shape);
      return {.rule = rule, .pad = pads[axis], .in = in, .out = in + both};
    };
    return image.By(along(0), along(1), value);
  }
};

struct PadImage : PadArgs {
  static constexpr std::string_view kName = "PadImage";
  static constexpr std::string_view kDoc = "Puts a border around images.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Four axes.");
    op.Output("Y", "Higher and wider by the pads.");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    const Image image(io.input(0), window.channels_last());
    return Resampled(io, image, Resolve(image, /*padded=*/false));
  }
  static void Gradient(Backward& g) { g.Emit("PadImageGradient", {g.GradOut(0)}, {g.GradIn(0)}); }
};

struct PadImageGradient : PadArgs {
  static constexpr std::string_view kName = "PadImageGradient";
  static constexpr std::string_view kDoc =
      "Adds the border's gradient to the pixels that it came from.";

  void Describe(Schema& op) {
    op.Input("dY", kFloat32, "The gradient of the result.");
    op.Output("dX", "Shaped like the forward input.");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    const Image image(io.input(0), window.channels_last());
    return ResampledBack(io, image, Resolve(image, /*padded=*/true));
  }
};

struct ResizeArgs : Composed {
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

  body::Resampling Resolve(Specs& io, const Image& x, int scales_input) const {
    const std::vector<float> scales = io.input(scales_input).present
                                          ? io.ReadFloats(scales_input)
                                          : std::vector{height_scale, width_scale};
    Require(scales.size() == 2, "there are {} scales, but must be 2", scales.size());
    const auto along = [&](int axis) -> AxisMap {
      const float size = static_cast<float>(x.size(axis)) * scales[axis];
      Require(scales[axis] > 0 && size < 0x1p62F, "a scale of {} does not suit {}", scales[axis],
              x.shape);
      return {.rule = AxisMap::kScaled,
              .scale = scales[axis],
              .in = x.size(axis),
              .out = static_cast<int64_t>(size)};
    };
    return x.By(along(0), along(1));
  }
};

struct ResizeNearest : ResizeArgs {
  static constexpr std::string_view kName = "ResizeNearest";
  static constexpr std::string_view kDoc =
      "Scales images, taking the pixel at position / scale, rounded down.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Four axes.");
    op.Output("Y", "In X's order.");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    const Image image(io.input(0), order.channels_last());
    return Resampled(io, image, Resolve(io, image, 1));
  }
  static void Gradient(Backward& g) {
    std::vector<GradientBlob> inputs = {g.GradOut(0), g.In(0)};
    if (g.input_count() == 2) inputs.push_back(g.In(1));
    g.Emit("ResizeNearestGradient", inputs, {g.GradIn(0)});
  }
};

struct ResizeNearestGradient : ResizeArgs {
  static constexpr std::string_view kName = "ResizeNearestGradient";
  static constexpr std::string_view kDoc =
      "Adds each pixel's gradient to the one that it came from.";

  void Describe(Schema& op) {
    op.Input("dY", kFloat32, "The gradient of the result.");
    op.Input("X", kFloat32, "The forward input.").ShapeOnly();
    op.Output("dX", "Shaped like X.");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    const Image image(io.input(1), order.channels_last());
    const body::Resampling plan = Resolve(io, image, 2);
    RequireSpec(io.input(0), {DType::kFloat32, image.Sized(plan.down.out, plan.across.out)});
    return ResampledBack(io, image, plan);
  }
};

}  // namespace

Family Resamplings() {
  return kFamily<PadImage, PadImageGradient, ResizeNearest, ResizeNearestGradient>;
}

}  // namespace doppio::ops
