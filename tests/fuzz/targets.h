// What the fuzzers call. Each takes any bytes, and lets out no exception but a fault of doppio's.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "doppio/proto/io.h"

namespace doppio::test {

struct FuzzTarget {
  std::string_view name;
  void (*read)(std::string_view bytes);
  // Files that doppio has written, to start from.
  std::vector<std::string> (*seeds)();

  // Under a memory limit, and without warnings. False if the bytes were refused.
  bool Accepts(std::string_view bytes) const;
};

std::span<const FuzzTarget> FuzzTargets();

// A few operators that follow their schemas, mostly, with odd shapes and arguments. Each byte makes
// one choice. The argument `init_net` makes the inputs, of which the first is "x".
NetDef NetFromChoices(std::string_view bytes);

}  // namespace doppio::test
