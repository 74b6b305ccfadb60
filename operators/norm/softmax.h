// Softmax.
#pragma once

#include "doppio/operators/recipe.h"

namespace doppio::ops {

template <bool kGradient>
struct RowSoftmax : Composed {
  int64_t axis = 1;

  void Describe(Schema& op) {
    if (kGradient) {
      op.Input("Y", kFloat32, "The forward result.");
      op.Input("dY", kFloat32, "Its gradient.");
      op.Output("dX", "Shaped like Y.").InPlace({0, 1});
    } else {
      op.Input("X", kFloat32, "Logits. Those of -infinity get 0.");
      op.Output("Y", "Shaped like X.").InPlace({0});
    }
    op.Arg("axis", axis, "The axes from this one on form one row together.");
  }
  // Softmax's maximum, difference, exponential, sum and scaling count one FLOP each.
  Recipe Infer(Specs& io) const {
    const Shape shape = InferPointwise(io).shape;
    const Shape::Matrix rows = io.input(0).AsMatrix(axis);
    return {PerElement(kGradient ? 4 : 5, shape), [=](const Toolkit& tools) {
              return kGradient ? tools.SoftmaxGradient(rows) : tools.Softmax(rows);
            }};
  }
};

using SoftmaxGradient =
    Named<"SoftmaxGradient", RowSoftmax<true>, "dX = Y * (dY - sum(Y * dY)), row by row.">;

struct Softmax : Named<"Softmax", RowSoftmax<false>, "Y = exp(X) / sum(exp(X)), row by row."> {
  static void Gradient(Backward& g) {
    g.Emit(SoftmaxGradient::kName, {g.Out(0), g.GradOut(0)}, {g.GradIn(0)});
  }
};

}  // namespace doppio::ops
