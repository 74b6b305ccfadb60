// Stored profiles: reading one, comparing with it, and the exit status that follows.
#pragma once

#include "doppio/benchmarks/benchmark_net/flags.h"
#include "doppio/runtime/profile/profile.h"

namespace doppio::benchmark_net {

Profile ReadStoredProfile(const std::string& path);

// Throws if the two do not match, unless --force_compare is given.
Comparison CompareWithBaseline(const Profile& profile, const Profile& baseline,
                               const Settings& settings);

// The exit status for --fail_if_slower, or else 0. It explains on standard error unless the net
// has clearly passed.
int ExitStatus(const Profile& profile, const Settings& settings);

}  // namespace doppio::benchmark_net
