#include "doppio/operators/elementwise/pairs.h"

#include "doppio/kernels/cuda/indexer_of.h"
#include "doppio/operators/elementwise/formulas.h"

namespace doppio::ops {

Recipe PairRecipe(PairFunction function, const Broadcast& shapes) {
  if (shapes.dtype == DType::kFloat32) {
    const OperandShapes operands = {shapes.c, shapes.a, shapes.b};
    if (function == PairFunction::kPower) return MapRecipe(1, formula::Raised(), operands);
    if (function == PairFunction::kMax || function == PairFunction::kMin)
      return MapRecipe(1, formula::Extreme{.max = function == PairFunction::kMax}, operands);
  }
  const cuda::Indexer operands = IndexerOf(shapes.c, shapes.a, shapes.b);
  const auto body_for = [&]<class T>(T) -> LoopBody {
    return formula::EvaluatePair<T>{operands, function};
  };
  const LoopBody body =
      shapes.dtype == DType::kBool ? body_for(int8_t{}) : kNumbers.Visit(shapes.dtype, body_for);
  const Loop loop = {.count = shapes.c.elements(),
                     .report = [](int64_t, int64_t) { FailDivisionByZero(); }};
  return {PerElement(1, shapes.c), [=](const Toolkit& tools) { return tools.ForEach(body, loop); }};
}

}  // namespace doppio::ops
