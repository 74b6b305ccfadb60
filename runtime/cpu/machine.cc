#include "doppio/runtime/cpu/machine.h"

#include <hwy/targets.h>

#include <fstream>

#include "doppio/base/text.h"

namespace doppio::internal {

std::string CpuName() {
  std::ifstream cpuinfo("/proc/cpuinfo");
  for (std::string line; std::getline(cpuinfo, line);) {
    const std::vector<std::string> fields = SplitList(line, ':');
    if (fields.size() == 2 && fields[0] == "model name") return fields[1];
  }
  return "unknown CPU";
}

std::string SimdName() {
  const int64_t usable = hwy::SupportedTargets() & HWY_TARGETS;
  const int64_t best = usable & -usable;  // Highway gives better targets lower bits.
  if (best == HWY_AVX3) return "AVX-512";
  if (best == HWY_EMU128 || best == HWY_SCALAR) return "portable";
  return hwy::TargetName(best);
}

}  // namespace doppio::internal
