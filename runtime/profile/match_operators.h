// Internal: pairs the operators of two profiles, for a comparison.
#pragma once

#include "doppio/runtime/profile/profile.h"

namespace doppio::internal {

using ChangeOf = std::function<Change(const OperatorProfile& after, const OperatorProfile& before)>;

// Pairs them by name and type, in order. Against the same net as it is written, a fused step is
// paired with the sum of the operators that it holds.
std::vector<Comparison::Operator> MatchOperators(const Profile& profile, const Profile& other,
                                                 const ChangeOf& change_of);

}  // namespace doppio::internal
