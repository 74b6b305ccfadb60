// Softmax.
#pragma once

#include "doppio/operators/recipe.h"

namespace doppio::ops {

struct SoftmaxArgs : Composed {
  int64_t axis = 1;

  void DescribeAxis(Schema& op) {
    op.Arg("axis", axis, "The axes from this one on form one row together.");
  }
};

struct Softmax : SoftmaxArgs {
  static constexpr std::string_view kName = "Softmax";
  static constexpr std::string_view kDoc = "Y = exp(X) / sum(exp(X)), row by row.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Logits. Those of -infinity get 0.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    DescribeAxis(op);
  }
  // Maximum, difference, exponential, sum and scaling count one FLOP each.
  Recipe Infer(Specs& io) const {
    return {
        PerElement(5, InferPointwise(io).shape),
        [rows = io.input(0).AsMatrix(axis)](const Toolkit& tools) { return tools.Softmax(rows); }};
  }
  static void Gradient(Backward& g) {
    g.Emit("SoftmaxGradient", {g.Out(0), g.GradOut(0)}, {g.GradIn(0)});
  }
};

struct SoftmaxGradient : SoftmaxArgs {
  static constexpr std::string_view kName = "SoftmaxGradient";
  static constexpr std::string_view kDoc = "dX = Y * (dY - sum(Y * dY)), row by row.";

  void Describe(Schema& op) {
    op.Input("Y", kFloat32, "The forward result.");
    op.Input("dY", kFloat32, "Its gradient.");
    op.Output("dX", "Shaped like Y.").InPlace({0, 1});
    DescribeAxis(op);
  }
  Recipe Infer(Specs& io) const {
    return {PerElement(4, InferPointwise(io).shape),
            [rows = io.input(0).AsMatrix(axis)](const Toolkit& tools) {
              return tools.SoftmaxGradient(rows);
            }};
  }
};

}  // namespace doppio::ops
