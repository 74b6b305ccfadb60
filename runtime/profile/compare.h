// Internal: comparing two profiles, with confidence intervals.
#pragma once

#include <span>

#include "doppio/runtime/profile/profile.h"

namespace doppio::internal {

// For samples that were taken in turns, so that those at one position saw the same machine.
Change PairedChange(std::span<const double> after, std::span<const double> before);

// For timings that were taken apart. `drift` is by how much the machine's own speed may have
// differed.
Change UnpairedChange(const Timing& after, const Timing& before, double drift);

// The first difference in machine, thread count, precision or shapes, such as "the thread count is
// 2 here and 1 there". Empty if there is none.
std::string Mismatch(const Profile& profile, const Profile& baseline);

Comparison CompareInterleaved(const Profile& profile, const Profile& other);

}  // namespace doppio::internal
