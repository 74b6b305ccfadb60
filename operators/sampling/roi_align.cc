#include "doppio/operators/sampling/roi_align.h"

namespace doppio::ops {

void RoIAlignArgs::DescribeInputs(Schema& op, bool shape_only) const {
  op.Input("X", kFloat32, "[N, C, H, W], or [N, H, W, C] for NHWC.").ShapeOnly(shape_only);
  op.Input("RoIs", kFloat32,
           rotated
               ? "[R, 5]: x and y of the centre, the width, the height, and the anticlockwise "
                 "angle in degrees. Or [R, 6], with the image's index first."
               : "[R, 4]: left, top, right and bottom. Or [R, 5], with the image's index first.");
}

void RoIAlignArgs::DescribeArgs(Schema& op) {
  constexpr int64_t kMaxSamplingRatio = 1024;
  op.Arg("pooled_h", pooled_h, "The bins down a region.").AtLeast(1);
  op.Arg("pooled_w", pooled_w, "The bins across.").AtLeast(1);
  op.Arg("sampling_ratio", sampling_ratio,
         "The samples along each side of a bin. Below 1, the side's length rounded up.")
      .Between(-1, kMaxSamplingRatio);
  op.Arg("spatial_scale", spatial_scale, "Turns the RoIs' coordinates into those of X.");
  op.Arg("aligned", aligned,
         "Whether the pixels' centres are at halves, and not at whole numbers.");
  if (!rotated) {
    op.Arg("mode", mode,
           "`max` takes the greatest weighted pixel of any sample, as ONNX does. It has no "
           "gradient.")
        .OneOf({"avg", "max"});
  }
  order.Describe(op);
}

RegionAlignment RoIAlignArgs::Resolve(const Specs& io, const InputSpec& batch_indices) const {
  const auto [x, rois] = io.inputs<2>();
  const bool last = order.channels_last();
  const int down = last ? 1 : 2;
  Require(x.shape.rank() == 4 && x.shape[down] > 0 && x.shape[down + 1] > 0,
          "X {} must have 4 dimensions, and a height and a width that are not 0", x);
  const int64_t box = rotated ? 5 : 4;
  Require(rois.shape.rank() == 2 &&
              (rois.shape[1] == box || (rois.shape[1] == box + 1 && !batch_indices.present)),
          "RoIs {} must be a matrix of {} columns, or of {} without batch_indices", rois, box,
          box + 1);
  if (batch_indices.present) RequireElements(batch_indices, rois.shape[0], "RoIs");
  return {{.batch = x.shape[0],
           .channels = x.shape[last ? 3 : 1],
           .height = x.shape[down],
           .width = x.shape[down + 1],
           .channels_last = last,
           .columns = rois.shape[1],
           .batch_indices = IndexTypeOf(batch_indices),
           .pooled_h = pooled_h,
           .pooled_w = pooled_w,
           .sampling_ratio = std::max<int64_t>(sampling_ratio, 0),
           .spatial_scale = spatial_scale,
           .aligned = aligned,
           .max = mode == "max"},
          rois.shape[0],
          rotated};
}

void AlignRegions::Describe(Schema& op) {
  DescribeInputs(op, /*shape_only=*/false);
  op.OptionalInput("batch_indices", kIndices, "[R]: the images of RoIs without one; 0 if absent.");
  op.Output("Y", "R images of pooled_h by pooled_w, in X's order.");
  DescribeArgs(op);
}

RegionAlignment AlignRegions::Infer(Specs& io) const {
  const RegionAlignment align = Resolve(io, io.input(2));
  io.SetOutput(0, DType::kFloat32, align.y());
  return align;
}

void AlignRegions::Gradient(Backward& g) const {
  Require(mode != "max", "there is no gradient with mode=max");
  std::vector<GradientBlob> inputs = {g.In(0), g.In(1), g.GradOut(0)};
  if (g.input_count() == 3) inputs.push_back(g.In(2));
  g.Emit(rotated ? RoIAlignRotatedGradient::kName : RoIAlignGradient::kName, inputs, {g.GradIn(0)});
}

void AlignRegionsGradient::Describe(Schema& op) {
  DescribeInputs(op, /*shape_only=*/true);
  op.Input("dY", kFloat32, "The gradient of the result.");
  op.OptionalInput("batch_indices", kIndices, "Those of the forward operator.");
  op.Output("dX", "Shaped like X.");
  DescribeArgs(op);
}

RegionAlignment AlignRegionsGradient::Infer(Specs& io) const {
  Require(mode != "max", "there is no gradient with mode=max");
  const RegionAlignment align = Resolve(io, io.input(3));
  RequireSpec(io.input(2), {DType::kFloat32, align.y()});
  io.SetOutput(0, DType::kFloat32, io.input(0).shape);
  return align;
}

}  // namespace doppio::ops
