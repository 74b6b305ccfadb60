// The recipes of LayerNorm and RMSNorm in float64. float64_loops.h describes their slots.
#pragma once

#include "doppio/operators/norm/float64_loops.h"
#include "doppio/operators/recipe.h"

namespace doppio::ops {

// Throws unless all inputs have one type. Returns whether that is float64.
inline bool AllAreFloat64(const Specs& io) {
  for (int i = 1; i < io.input_count(); ++i) {
    Require(io.input(i).dtype == io.input(0).dtype, "{} and {} differ in type", io.input(0),
            io.input(i));
  }
  return io.input(0).dtype == DType::kFloat64;
}

inline Recipe Float64NormRecipe(double flops, const formula::Float64Rows& x,
                                const std::vector<Slot>& outputs) {
  return ChainRecipe("rows", flops, [=](const Toolkit& tools, Chain& chain) {
    chain.Add(tools.ForEach(formula::NormalizeRow{x}, {x.rows, x.columns}), {In(0), In(1), In(2)},
              outputs);
  });
}

// -> (dX), or if `affine` (dX, dscale, dbias).
inline Recipe Float64NormGradientRecipe(double flops, const formula::Float64Rows& x,
                                        const std::vector<Slot>& inputs, bool affine) {
  return ChainRecipe("rows", flops, [=](const Toolkit& tools, Chain& chain) {
    using Columns = formula::ColumnGradients;
    const Loop groups = {internal::CeilDiv(x.columns, Columns::kWidth),
                         x.rows * std::min(x.columns, Columns::kWidth)};
    if (affine) chain.Add(tools.ForEach(Columns{{x}}, groups), inputs, {Out(1), Out(2)});
    if (x.columns == 0) return;
    chain.Add(tools.ForEach(formula::NormalizeRowGradient{{x}}, {x.rows, x.columns}), inputs,
              {Out(0)});
  });
}

}  // namespace doppio::ops
