// Running totals along an axis.
#pragma once

#include "doppio/operators/recipe.h"
#include "doppio/operators/reduce/fold_loops.h"

namespace doppio::ops {

template <formula::Accumulation kAccumulation, auto kTypes>
struct Cumulative : Composed {
  int64_t axis = 0;
  bool exclusive = false;
  bool reverse = false;

  void Describe(Schema& op) {
    op.Input("X", kTypes, "One or more axes.");
    op.OptionalInput("axis", kIndices, "One element, in place of the argument.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    op.Arg("axis", axis, "The one to run along.");
    op.Arg("exclusive", exclusive, "Each result leaves out its own element.");
    op.Arg("reverse", reverse, "Runs from the last element to the first.");
  }
  Recipe Infer(Specs& io) const {
    const auto [x, given] = io.inputs<2>();
    if (given.present) RequireScalar(given);
    const int along = x.Axis(given.present ? io.ReadIntegers(1)[0] : axis);
    const RowLayout rows = RowsAlong(x, along);
    io.SetOutput(0, x.dtype, x.shape);
    const LoopBody body = kTypes.Visit(x.dtype, [&]<class T>(T) -> LoopBody {
      return formula::AccumulateRow<T>{rows, kAccumulation, exclusive, reverse};
    });
    return {PerElement(1, x.shape), [=](const Toolkit& tools) {
              return tools.ForEach(body, {rows.rows(), rows.length});
            }};
  }
};

using CumSum = Named<"CumSum", Cumulative<formula::Accumulation::kSum, kNumbers>,
                     "The running sum along an axis.">;
using CumProd = Named<"CumProd", Cumulative<formula::Accumulation::kProduct, kNumbers>,
                      "The running product along an axis.">;
using LogCumSumExp = Named<"LogCumSumExp", Cumulative<formula::Accumulation::kLogSumExp, kFloats>,
                           "The logarithm of the running sum of exp(X), without overflow.">;

}  // namespace doppio::ops
