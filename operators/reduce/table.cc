#include "doppio/operators/family.h"
#include "doppio/operators/reduce/cumulative.h"
#include "doppio/operators/reduce/ends.h"
#include "doppio/operators/reduce/formulas.h"
#include "doppio/operators/reduce/product.h"
#include "doppio/operators/reduce/reduce.h"

namespace doppio::ops {

void ReduceFamily(Table& table) {
  // clang-format off
  AddOperators<formula::ReduceFormulas,
               ReduceSum, ReduceSumGradient, ReduceMean, ReduceMeanGradient,
               ReduceMax, ReduceMaxGradient, ReduceMin, ReduceMinGradient,
               ReduceProd, CumSum, CumProd, LogCumSumExp,
               SumElements, SumElementsGradient, AveragedLoss, AveragedLossGradient, SumElementsInt,
               FrontSum, ReduceEndGradient<FrontSum>,
               FrontMean, ReduceEndGradient<FrontMean>,
               FrontMax, EndMaxGradient<FrontMax>, BackMax, EndMaxGradient<BackMax>,
               BackSum, ReduceEndGradient<BackSum>,
               BackMean, ReduceEndGradient<BackMean>>(table);
  // clang-format on
}

}  // namespace doppio::ops
