#include "doppio/operators/sampling/sampling.h"

namespace doppio::ops {
namespace {

constexpr std::string_view kAlignCornersDoc =
    "Whether -1 and 1 are the centres of the corner pixels, and not their outer edges.";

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
  const Loop loop = {points.elements(), 16};
  return {PerElement(2 * rank * rank, points),
          [=](const Toolkit& tools) { return tools.ForEach(body, loop); }};
}

}  // namespace doppio::ops
