#include "doppio/operators/sampling/sampling.h"

namespace doppio::ops {
namespace {

constexpr std::string_view kAlignCornersDoc =
    "Whether -1 and 1 are the centres of the corner pixels, and not their outer edges.";

Recipe SamplingRecipe(double flops, const LoopBody& body, const Loop& loop) {
  return {flops, [=](const Toolkit& tools) { return tools.ForEach(body, loop); }};
}

}  // namespace

void GridSample::Describe(Schema& op) {
  op.Input("X", kFloat32, "[N, C, ...], with 1 to 3 spatial axes.");
  op.Input("grid", kFloat32,
           "[N, ..., spatial axes]: coordinates from -1 to 1, that of X's last axis first.");
  op.Output("Y", "[N, C, ...], with a pixel for each point of the grid.");
  op.Arg("mode", mode, "The filter.").OneOf({"nearest", "linear", "cubic"});
  op.Arg("padding_mode", padding_mode, "What lies outside X.")
      .OneOf({"zeros", "border", "reflection"});
  op.Arg("align_corners", align_corners, kAlignCornersDoc);
}

formula::GridSampling GridSample::Infer(Specs& io) const {
  using formula::GridSampling;
  const auto [x, grid] = io.inputs<2>();
  const int rank = x.shape.rank() - 2;
  Require(rank >= 1 && rank <= 3 && x.shape.From(2).elements() > 0,
          "X {} must have a batch, channels and 1 to 3 spatial axes that are not empty", x);
  Require(
      grid.shape.rank() == rank + 2 && grid.shape[0] == x.shape[0] && grid.shape[rank + 1] == rank,
      "the grid {} must have the batch and the rank of X {}, and {} coordinates", grid, x, rank);
  const Shape points = grid.shape.Before(rank + 1);
  const Shape y = x.shape.Before(2).Append(points.From(1));
  io.SetOutput(0, DType::kFloat32, y);
  const Shape sizes = Shape{1, 1, 1}.From(rank).Append(x.shape.From(2));
  return {.batch = x.shape[0],
          .channels = x.shape[1],
          .depth = sizes[0],
          .height = sizes[1],
          .width = sizes[2],
          .points = points.From(1).elements(),
          .rank = rank,
          .filter = mode == "nearest"  ? GridSampling::kNearest
                    : mode == "linear" ? GridSampling::kLinear
                                       : GridSampling::kCubic,
          .padding = padding_mode == "zeros"    ? GridSampling::kZeros
                     : padding_mode == "border" ? GridSampling::kBorder
                                                : GridSampling::kReflection,
          .align_corners = align_corners};
}

void AffineGrid::Describe(Schema& op) {
  op.Input("theta", kFloat32, "[N, 2, 3] or [N, 3, 4].");
  op.Input("size", kIndices, "The shape of the images to be made: N, C and 2 or 3 sizes.");
  op.Output("grid", "[N, H, W, 2] or [N, D, H, W, 3].");
  op.Arg("align_corners", align_corners, kAlignCornersDoc);
}

Recipe AffineGrid::Infer(Specs& io) const {
  const Shape image(io.ReadIntegers(1));
  const int rank = image.rank() - 2;
  Require(rank == 2 || rank == 3, "the size {} must have 4 or 5 values", image);
  RequireSpec(io.input(0), {DType::kFloat32, {image[0], rank, rank + 1}});
  const Shape points = image.Before(1).Append(image.From(2));
  io.SetOutput(0, DType::kFloat32, points.Append({rank}));
  const formula::AffineGridPoint body = {rank == 3 ? image[2] : 1, image[rank], image[rank + 1],
                                         rank, align_corners};
  return SamplingRecipe(PerElement(2 * rank * rank, points), body, {points.elements(), 16});
}

void RoIAlign::Describe(Schema& op) {
  op.Input("X", kFloat32, "[N, C, H, W], or [N, H, W, C] for NHWC.");
  op.Input("RoIs", kFloat32,
           "[R, 4]: left, top, right and bottom. Or [R, 5], with the image's index first.");
  op.OptionalInput("batch_indices", kIndices,
                   "[R]: the images of RoIs with 4 columns; 0 if absent.");
  op.Output("Y", "R images of pooled_h by pooled_w, in X's order.");
  DescribeArgs(op);
}

void RoIAlign::DescribeArgs(Schema& op) {
  constexpr int64_t kMaxSamplingRatio = 1024;
  op.Arg("pooled_h", pooled_h, "The bins down a region.").AtLeast(1);
  op.Arg("pooled_w", pooled_w, "The bins across.").AtLeast(1);
  op.Arg("sampling_ratio", sampling_ratio,
         "The samples along each side of a bin. Below 1, the side's length rounded up.")
      .Between(-1, kMaxSamplingRatio);
  op.Arg("spatial_scale", spatial_scale, "Turns the RoIs' coordinates into those of X.");
  op.Arg("aligned", aligned,
         "Whether the pixels' centres are at halves, and not at whole numbers.");
  op.Arg("mode", mode, "`max` takes the greatest weighted pixel of any sample, as ONNX does.")
      .OneOf({"avg", "max"});
  order.Describe(op);
}

Recipe RoIAlign::Infer(Specs& io) const {
  const auto [x, rois, indices] = io.inputs<3>();
  const bool last = order.channels_last();
  const int down = last ? 1 : 2;
  Require(x.shape.rank() == 4 && x.shape[down] > 0 && x.shape[down + 1] > 0,
          "X {} must have 4 dimensions, and a height and a width that are not 0", x);
  Require(
      rois.shape.rank() == 2 && (rois.shape[1] == 4 || (rois.shape[1] == 5 && !indices.present)),
      "RoIs {} must be a matrix of 4 columns, or of 5 without batch_indices", rois);
  const int64_t regions = rois.shape[0];
  if (indices.present) RequireElements(indices, regions, "RoIs");
  const Shape y = x.shape.With(0, regions).With(down, pooled_h).With(down + 1, pooled_w);
  io.SetOutput(0, DType::kFloat32, y);
  if (y.elements() == 0) return {};
  const formula::AlignRegionBin body = {.batch = x.shape[0],
                                        .channels = x.shape[last ? 3 : 1],
                                        .height = x.shape[down],
                                        .width = x.shape[down + 1],
                                        .channels_last = last,
                                        .columns = rois.shape[1],
                                        .batch_indices = IndexTypeOf(indices),
                                        .pooled_h = pooled_h,
                                        .pooled_w = pooled_w,
                                        .sampling_ratio = std::max<int64_t>(sampling_ratio, 0),
                                        .spatial_scale = spatial_scale,
                                        .aligned = aligned,
                                        .max = mode == "max"};
  const auto report = [batch = body.batch](int64_t, int64_t region) {
    Fail("RoI {} must be in one of the {} images, finite, and not far larger than an image", region,
         batch);
  };
  // Where the values decide the number of samples, this counts one.
  const int64_t samples = std::max<int64_t>(body.sampling_ratio * body.sampling_ratio, 1);
  return SamplingRecipe(
      PerElement(8 * static_cast<double>(samples), y), body,
      {regions * body.calls_per_region(), 4 * formula::AlignRegionBin::kChannelsAtOnce, report});
}

}  // namespace doppio::ops
