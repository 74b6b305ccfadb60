#include "doppio/operators/family.h"
#include "doppio/operators/loss/classification.h"
#include "doppio/operators/loss/distances.h"
#include "doppio/operators/loss/margins.h"
#include "doppio/operators/loss/pairs.h"

namespace doppio::ops {

void LossFamily(Table& table) {
  // clang-format off
  AddOperators<formula::LossFormulas,
               Accuracy, LabelCrossEntropy, LabelCrossEntropyGradient,
               SoftmaxWithLoss, SoftmaxWithLossGradient,
               RowScore<true>, DotProductGradient, RowScore<false>, SquaredL2DistanceGradient,
               L1Distance, L1DistanceGradient, CosineSimilarity, CosineSimilarityGradient,
               MarginRankingCriterion, MarginRankingCriterionGradient,
               CosineEmbeddingCriterion, CosineEmbeddingCriterionGradient,
               CrossEntropy, CrossEntropyGradient, MakeTwoClass, MakeTwoClassGradient,
               WeightedLogitLoss, WeightedLogitLossGradient,
               SigmoidCrossEntropyWithLogits, SigmoidCrossEntropyWithLogitsGradient>(table);
  // clang-format on
}

}  // namespace doppio::ops
