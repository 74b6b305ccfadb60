// Internal: the parts of a PrecisionComparison that follow from two profiles and the errors.
#pragma once

#include <span>

#include "doppio/runtime/profile/profile.h"

namespace doppio::internal {

// A layer's steps on each side. The two may fuse differently, so either may have several.
struct MatchedLayer {
  std::vector<const OperatorProfile*> lower;
  std::vector<const OperatorProfile*> float32;
};

// For the position of an operator in the lower precision's net, that of its twin in float32's.
using Counterpart = std::function<std::optional<int>(int position)>;

// Groups the steps that hold twins, and returns the groups that have a step in a lower precision.
// Both profiles are of optimised nets, and were taken in turns.
std::vector<MatchedLayer> MatchLayers(const Profile& lower, const Profile& float32,
                                      const Counterpart& counterpart);

// With all the times but that of `mixed`, and no errors. The layers keep their order.
PrecisionComparison TimeLayers(std::span<const MatchedLayer> layers, const Profile& lower,
                               const Profile& float32);

// Sorts the layers, which have their errors, and marks those to keep as PrecisionComparisonOptions
// describes. Returns the place that each had before.
std::vector<size_t> RankLayers(std::vector<PrecisionComparison::Layer>& layers,
                               std::optional<double> max_error);

}  // namespace doppio::internal
