// ReduceProd.
#pragma once

#include "doppio/kernels/cuda/indexer_of.h"
#include "doppio/operators/recipe.h"
#include "doppio/operators/reduce/fold_loops.h"
#include "doppio/operators/reduced_axes.h"

namespace doppio::ops {

struct ReduceProd : Composed {
  static constexpr std::string_view kName = "ReduceProd";
  static constexpr std::string_view kDoc = "The product over some axes.";
  ReducedAxes axes;

  void Describe(Schema& op) {
    op.Input("X", kNumbers, "Any shape.");
    op.Output("Y", "X with the axes reduced.");
    axes.DescribeWithInput(op);
  }
  Recipe Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    const ReducedAxes chosen = axes.WithInput(io);
    const Shape y = chosen.Kept(x);
    io.SetOutput(0, x.dtype, chosen.Result(x));
    std::vector<WalkAxis> kept;
    std::vector<WalkAxis> reduced;
    for (const WalkAxis& axis : MergedAxes(x.shape, x.shape, y))
      (axis.stride_b == 0 ? reduced : kept).push_back(axis);
    const int64_t factors = x.shape.elements() / std::max<int64_t>(y.elements(), 1);
    const LoopBody body = kNumbers.Visit(x.dtype, [&]<class T>(T) -> LoopBody {
      return formula::MultiplyAll<T>{IndexerOf(kept), IndexerOf(reduced), factors};
    });
    return {PerElement(static_cast<double>(std::max<int64_t>(factors - 1, 0)), y),
            [=](const Toolkit& tools) {
              return tools.ForEach(body, {y.elements(), factors});
            }};
  }
};

}  // namespace doppio::ops
