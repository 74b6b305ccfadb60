#include "doppio/operators/family.h"
#include "doppio/operators/norm/batch_norm.h"
#include "doppio/operators/norm/channel_stats.h"
#include "doppio/operators/norm/lrn.h"
#include "doppio/operators/norm/reduce_norms.h"
#include "doppio/operators/norm/rms_norm.h"
#include "doppio/operators/norm/sample_norms.h"
#include "doppio/operators/norm/softmax.h"
#include "doppio/operators/norm/statistics.h"
#include "doppio/operators/norm/vector_norms.h"

namespace doppio::ops {

void NormFamily(Table& table) {
  // clang-format off
  AddOperators<formula::NormFormulas,
               SpatialBN, SpatialBNGradient, ChannelStats, ChannelBackpropStats,
               GroupNorm, GroupNormGradient,
               InstanceNorm, InstanceNormGradient, LayerNorm, LayerNormGradient, RMSNorm,
               LRN, LRNGradient, Normalize, NormalizeGradient, Softmax, SoftmaxGradient, LogSoftmax,
               RMSNormGradient, NormalizeL1, NormalizeL1Gradient, LpNorm, LpNormGradient,
               MeanAndVariance, MeanAndVarianceGradient, SumSqrElements,
               Norm<1>, NormGradient<1>, Norm<2>, NormGradient<2>>(table);
  // clang-format on
}

}  // namespace doppio::ops
