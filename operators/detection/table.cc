#include "doppio/operators/detection/heads.h"
#include "doppio/operators/detection/losses.h"
#include "doppio/operators/detection/proposals.h"
#include "doppio/operators/detection/pyramid.h"
#include "doppio/operators/family.h"

namespace doppio::ops {

void DetectionFamily(Table& table) {
  // clang-format off
  AddOperators<NoFormulas,
               GenerateProposals, BBoxTransform, BoxWithNMSLimit,
               CollectRpnProposals, DistributeFpnProposals, CollectAndDistributeFpnRpnProposals,
               BatchPermutation, BatchPermutationGradient,
               RoIPool, RoIPoolGradient, HeatmapMaxKeypoint,
               SmoothL1Loss, DetectronLossGradient<SmoothL1Loss>,
               SigmoidCrossEntropyLoss, DetectronLossGradient<SigmoidCrossEntropyLoss>,
               SigmoidFocalLoss, DetectronLossGradient<SigmoidFocalLoss>>(table);
  // clang-format on
}

}  // namespace doppio::ops
