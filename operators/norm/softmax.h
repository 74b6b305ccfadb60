// Softmax and its logarithm.
#pragma once

#include "doppio/operators/recipe.h"

namespace doppio::ops {

struct SoftmaxArgs : Composed {
  int64_t axis = 1;
  bool single_axis = false;

  void DescribeArgs(Schema& op) {
    op.Arg("axis", axis, "The axes from this one on form one row together.");
    op.Arg("single_axis", single_axis, "A row runs along `axis` alone.");
  }
  // Sets the output. Returns X as [outer, length, inner], where a row runs along the middle axis.
  Shape Resolve(Specs& io) const;
};

struct Softmax : SoftmaxArgs {
  static constexpr std::string_view kName = "Softmax";
  static constexpr std::string_view kDoc = "Y = exp(X) / sum(exp(X)), row by row.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Logits. Those of -infinity get 0.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const;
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
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const;
};

struct LogSoftmax : SoftmaxArgs {
  static constexpr std::string_view kName = "LogSoftmax";
  static constexpr std::string_view kDoc =
      "Y = X - log(sum(exp(X))), row by row and without overflow.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Logits.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const;
};

}  // namespace doppio::ops
