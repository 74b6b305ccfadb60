// Internal: what is most worth doing about a profile. The text, the JSON and the page all show it.
#pragma once

#include "doppio/runtime/profile/profile.h"

namespace doppio::internal {

struct Advice {
  // Whole sentences.
  std::string text;
  // The most that a run could win. Absent if the profile cannot tell.
  std::optional<double> gain_ms = {};
  // The positions of the operators that it is about.
  std::vector<int> operators = {};
};

// At most three: what must be done first, and then those with the most to win.
std::vector<Advice> TopAdvice(const Profile& profile);

// The text report's section for it.
std::string AdviceSection(const Profile& profile);

}  // namespace doppio::internal
