#include "doppio/operators/family.h"
#include "doppio/operators/loss/classification.h"
#include "doppio/operators/loss/pairs.h"

namespace doppio::ops {

void LossFamily(Table& table) {
  // clang-format off
  AddOperators<formula::LossFormulas,
               Accuracy, LabelCrossEntropy, LabelCrossEntropyGradient,
               SoftmaxWithLoss, SoftmaxWithLossGradient,
               RowScore<true>, DotProductGradient, RowScore<false>, SquaredL2DistanceGradient,
               SigmoidCrossEntropyWithLogits, SigmoidCrossEntropyWithLogitsGradient>(table);
  // clang-format on
}

}  // namespace doppio::ops
