// Internal: puts the exchange of gradients into a net.
#pragma once

#include <set>
#include <string>

#include "doppio/proto/doppio.pb.h"

namespace doppio::internal {

// Exchanges the gradients on their way to the operators that overwrite `parameters`. False, with no
// change, if there are none.
bool ExchangeBeforeUpdates(NetDef& net, const std::set<std::string>& parameters);

// Averages these dense gradients, for a net that updates nothing.
void AverageGradients(NetDef& net, const std::set<std::string>& gradients);

// The free inputs that the net updates from its gradients: weights, and an optimiser's moments.
std::set<std::string> TrainedInputs(const NetDef& net);

}  // namespace doppio::internal
