#include "doppio/operators/sampling/resize.h"

namespace doppio::ops {
namespace {

// What the inputs ask of one axis.
struct ResizedAxis {
  int axis;
  int64_t in;
  int64_t out;
  // The scale is to / from, which need not be out / in.
  double to;
  double from;
  // The region of interest, as fractions of the axis.
  double start = 0;
  double end = 1;

  double scale() const { return to / from; }
  // The length before it is made whole. In float32, 10 * 0.7 is 7, as the model's author meant.
  double Scaled() const {
    const double exact = static_cast<double>(in) * to / from;
    return exact < 0x1p16 ? static_cast<float>(exact) : exact;
  }
};

int64_t CheckedLength(double length, const InputSpec& x) {
  Require(length < 0x1p52, "{} cannot be resized to a length of {}", x, length);
  return static_cast<int64_t>(length);
}

void ApplyScales(const std::vector<float>& scales, const InputSpec& x,
                 std::vector<ResizedAxis>& axes) {
  for (size_t i = 0; ResizedAxis & a : axes) {
    const float scale = scales[i++];
    Require(scale > 0 && std::isfinite(scale), "the scale {} must be positive and finite", scale);
    a.to = scale;
    a.from = 1;
    a.out = CheckedLength(a.Scaled(), x);
  }
}

void ApplySizes(const Integers& sizes, std::string_view policy, const InputSpec& x,
                std::vector<ResizedAxis>& axes) {
  for (size_t i = 0; ResizedAxis & a : axes) {
    a.out = sizes[i++];
    Require(a.out == 0 || (a.out > 0 && a.in > 0), "axis {} of {} cannot get the size {}", a.axis,
            x, a.out);
    a.to = static_cast<double>(a.out);
    a.from = static_cast<double>(std::max<int64_t>(a.in, 1));
  }
  if (policy == "stretch" || axes.empty()) return;
  const auto [least, most] = std::ranges::minmax(axes, {}, &ResizedAxis::scale);
  const ResizedAxis common = policy == "not_larger" ? least : most;
  for (ResizedAxis& a : axes) {
    a.to = common.to;
    a.from = common.from;
    a.out = CheckedLength(a.Scaled() + 0.5, x);
  }
}

std::vector<ResizedAxis> ResolveAxes(const Resize& op, Specs& io) {
  const auto [x, target, roi] = io.inputs<3>();
  Integers named = op.axes;
  for (int i = 0; op.axes.empty() && i < x.shape.rank(); ++i) named.push_back(i);
  std::vector<ResizedAxis> axes;
  for (const int64_t name : named) {
    const int axis = x.Axis(name);
    Require(std::ranges::count(axes, axis, &ResizedAxis::axis) == 0, "axes names axis {} twice",
            axis);
    axes.push_back({.axis = axis, .in = x.shape[axis]});
  }
  RequireSpec(target, {target.dtype, {std::ssize(axes)}});
  if (target.dtype == DType::kFloat32) {
    ApplyScales(io.ReadFloats(1), x, axes);
  } else {
    ApplySizes(io.ReadIntegers(1), op.keep_aspect_ratio_policy, x, axes);
  }
  if (op.coordinate_transformation_mode != "tf_crop_and_resize") return axes;
  Require(roi.present, "tf_crop_and_resize needs the input roi");
  RequireSpec(roi, {DType::kFloat32, {2 * std::ssize(axes)}});
  const std::vector<float> bounds = io.ReadFloats(2);
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i].start = bounds[i];
    axes[i].end = bounds[axes.size() + i];
    Require(std::isfinite(axes[i].end - axes[i].start), "roi {} must be finite", roi);
  }
  return axes;
}

void SetCoordinates(std::string_view mode, const ResizedAxis& a, AxisResize& pass) {
  const auto in = static_cast<double>(a.in);
  const auto out = static_cast<double>(a.out);
  if (mode == "align_corners" || pass.crops) {
    const double length = (a.end - a.start) * (in - 1);
    pass.numerator = length;
    pass.denominator = std::max(out - 1, 1.0);
    pass.offset = a.start * (in - 1) + (pass.crops && a.out == 1 ? length / 2 : 0);
    return;
  }
  pass.numerator = a.from;
  pass.denominator = a.to;
  if (mode == "asymmetric" || (mode == "pytorch_half_pixel" && a.out == 1)) return;
  pass.shift = 0.5;
  if (mode != "tf_half_pixel_for_nn") pass.offset = -0.5;
  if (mode == "half_pixel_symmetric" && a.out > 0) pass.offset += in / 2 * (1 - out / a.Scaled());
}

AxisResize::Filter FilterOf(const Resize& op, const ResizedAxis& a) {
  if (op.mode == "linear") return AxisResize::kLinear;
  if (op.mode == "cubic") return AxisResize::kCubic;
  if (op.nearest_mode == "round_prefer_floor") return AxisResize::kHalfDown;
  if (op.nearest_mode == "round_prefer_ceil") return AxisResize::kHalfUp;
  const bool up = op.nearest_mode == "ceil" || (op.nearest_mode == "simple" && a.scale() < 1);
  return up ? AxisResize::kCeil : AxisResize::kFloor;
}

}  // namespace

void Resize::Describe(Schema& op) {
  op.Input("X", kFloat32, "Any shape.");
  DescribeAfterX(op);
}

void Resize::DescribeAfterX(Schema& op) {
  op.Input("target", TypeList<float, int32_t, int64_t>(),
           "For each of the axes, its scale if float32, and otherwise its new size.");
  op.OptionalInput("roi", kFloat32,
                   "For tf_crop_and_resize: the start of each axis, then the ends, as fractions.");
  op.Output("Y", "Resized.");
  op.Arg("axes", axes, "Those that the inputs describe; all if absent.");
  op.Arg("mode", mode, "The filter.").OneOf({"nearest", "linear", "cubic"});
  op.Arg("coordinate_transformation_mode", coordinate_transformation_mode,
         "Where in X each position of Y lies.")
      .OneOf({"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
              "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  op.Arg("nearest_mode", nearest_mode,
         "How a coordinate is rounded. `simple` is ceil if the axis shrinks, and otherwise floor.")
      .OneOf({"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"});
  op.Arg("keep_aspect_ratio_policy", keep_aspect_ratio_policy,
         "Whether sizes are exact, or bounds for one scale that all the axes share.")
      .OneOf({"stretch", "not_larger", "not_smaller"});
  op.Arg("cubic_coeff_a", cubic_coeff_a, "The cubic filter's slope at a distance of 1.");
  op.Arg("extrapolation_value", extrapolation_value, "For the part of roi that is outside X.");
  op.Arg("exclude_outside", exclude_outside,
         "Gives no weight to positions outside X, which otherwise repeat its edge.");
  op.Arg("antialias", antialias, "Widens the linear or cubic filter along an axis that shrinks.");
}

Resize::Params Resize::Infer(Specs& io) const {
  std::vector<ResizedAxis> resized = ResolveAxes(*this, io);
  std::erase_if(resized, [](const ResizedAxis& a) {
    return a.out == a.in && a.to == a.from && a.start == 0 && a.end == 1;
  });
  // Shrinking comes first, so no temporary is larger than both X and Y. The last axis is the
  // slowest to resize, so it is done where the tensor is smallest.
  std::ranges::sort(resized, {}, [](const ResizedAxis& a) {
    return a.out < a.in ? a.axis : 2 * Shape::kMaxRank - a.axis;
  });
  Shape shape = io.input(0).shape;
  std::vector<AxisResize> passes;
  for (const ResizedAxis& a : resized) {
    AxisResize pass = {.outer = shape.Before(a.axis).elements(),
                       .in = a.in,
                       .out = a.out,
                       .inner = shape.From(a.axis + 1).elements(),
                       .filter = FilterOf(*this, a),
                       .sharpness = antialias ? std::min(a.scale(), 1.0) : 1,
                       .cubic_a = cubic_coeff_a,
                       .exclude_outside = exclude_outside,
                       .crops = coordinate_transformation_mode == "tf_crop_and_resize",
                       .fill = extrapolation_value};
    SetCoordinates(coordinate_transformation_mode, a, pass);
    passes.push_back(pass);
    shape = shape.With(a.axis, a.out);
  }
  const TensorSpec y = {io.input(0).dtype, shape};
  io.SetOutput(0, y.dtype, shape);
  if (shape.elements() == 0) return {};
  return {passes, y.bytes()};
}

double Resize::Flops(const Params& params) {
  double flops = 0;
  for (const AxisResize& pass : params.passes) {
    if (pass.nearest()) continue;
    flops += static_cast<double>(2 * pass.taps() - 1) *
             static_cast<double>(pass.outer * pass.out * pass.inner);
  }
  return flops;
}

}  // namespace doppio::ops
