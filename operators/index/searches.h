// Operators that return the positions of what they find. Only a run can tell how many there are.
#pragma once

#include "doppio/operators/index/selections.h"

namespace doppio::ops {

struct NonZero {
  static constexpr std::string_view kName = "NonZero";
  static constexpr std::string_view kDoc =
      "The positions where a mask is true, in row-major order.";

  static void Describe(Schema& op) {
    op.Input("mask", kBool, "Any shape.");
    op.Output("positions", "[rank, count], of int64.");
  }
  static Shape Infer(Specs& io) {
    io.SetLateOutput(0, DType::kInt64);
    return io.input(0).shape;
  }
  static Kernel Cpu(const Shape& mask, const CpuDevice&);
};

struct UniqueSlices {
  static constexpr std::string_view kName = "UniqueSlices";
  static constexpr std::string_view kDoc =
      "Finds the distinct slices along an axis. All NaNs are equal, and greater than any number.";
  int64_t axis = 0;
  bool sorted = true;

  struct Params {
    RowLayout rows;
    DType dtype;
    bool sorted;
  };

  void Describe(Schema& op) {
    op.Input("X", kNumbers, "One or more axes.");
    op.Output("indices", "Where each distinct slice first occurs, as int64.");
    op.Output("inverse", "For each slice of X, the number of the distinct one that it equals.");
    op.Output("counts", "How often each distinct slice occurs.");
    op.Arg("axis", axis, "The one that numbers the slices.");
    op.Arg("sorted", sorted, "Lists them from the least up; if 0, as they first occur.");
  }
  Params Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    const RowLayout rows = RowsAlong(x, x.Axis(axis));
    io.SetLateOutput(0, DType::kInt64);
    io.SetOutput(1, DType::kInt64, {rows.length});
    io.SetLateOutput(2, DType::kInt64);
    return {rows, x.dtype, sorted};
  }
  static Kernel Cpu(const Params& params, const CpuDevice&);
};

struct NonMaxSuppression {
  static constexpr std::string_view kName = "NonMaxSuppression";
  static constexpr std::string_view kDoc =
      "For each image and class, takes boxes from the best score down, and skips those that "
      "overlap one that it has taken.";
  bool centered = false;

  struct Params {
    int64_t images;
    int64_t classes;
    int64_t boxes;
    bool centered;
  };

  void Describe(Schema& op) {
    op.Input("boxes", kFloat32, "[images, boxes, 4]: y and x of two opposite corners.");
    op.Input("scores", kFloat32, "[images, classes, boxes].");
    op.Input("limit", TypeList<int64_t>(), "One element: the most boxes for an image and class.");
    op.Input("iou_threshold", kFloat32,
             "One element. Boxes overlap if their intersection over their union is above it.");
    op.OptionalInput("score_threshold", kFloat32, "One element. A score must be above it.");
    op.Output("selected", "[count, 3], of int64: the image, the class and the box.");
    op.Arg("center_point_box", centered,
           "A box is x and y of its centre, its width and its height.");
  }
  Params Infer(Specs& io) const {
    const auto [boxes, scores] = io.inputs<2>();
    Require(scores.shape.rank() == 3, "{} must have 3 dimensions: images, classes and boxes",
            scores);
    RequireSpec(boxes, {DType::kFloat32, {scores.shape[0], scores.shape[2], 4}});
    for (int i = 2; i < io.input_count(); ++i) RequireScalar(io.input(i));
    io.SetLateOutput(0, DType::kInt64);
    return {scores.shape[0], scores.shape[1], scores.shape[2], centered};
  }
  static Kernel Cpu(const Params& params, const CpuDevice&);
};

}  // namespace doppio::ops
