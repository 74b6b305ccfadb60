// Internal: what follows from the points of a sweep, and their table.
#pragma once

#include "doppio/runtime/profile/profile.h"

namespace doppio::internal {

// Of fewer requests, the slowest hundredth is not even one.
constexpr int64_t kFewestRequestsForP99 = 100;

// Marks the best points, and returns sentences that name them or say why there is none.
//
// The best has the most items a second, is not overloaded, and has a p99 within the limit. The
// length of the inputs is not the server's to choose, so each gets a best point of its own.
std::vector<std::string> ChooseBest(std::vector<SweepPoint>& sweep,
                                    std::optional<double> max_p99_ms);

// "length=64, batch=8, threads=2, callers=4", without those that are 0.
std::string SettingText(const SweepPoint& point);

// The section of the text report.
std::string SweepText(const Profile& profile);

}  // namespace doppio::internal
