#include "doppio/runtime/cpu/machine.h"

#include <hwy/targets.h>

#include <fstream>

#include "doppio/base/text.h"

namespace doppio::internal {

std::string CpuName() {
  static const std::string name = []() -> std::string {
    std::ifstream cpuinfo("/proc/cpuinfo");
    for (std::string line; std::getline(cpuinfo, line);) {
      const std::vector<std::string> fields = SplitList(line, ':');
      if (fields.size() == 2 && fields[0] == "model name") return fields[1];
    }
    return "unknown CPU";
  }();
  return name;
}

std::string BuildName() {
  return "doppio " DOPPIO_VERSION
#ifdef __clang__
         ", " __VERSION__
#else
         ", g++ " __VERSION__
#endif
#if !defined(__OPTIMIZE__) || defined(__SANITIZE_ADDRESS__)
         ", not built for speed"
#endif
      ;
}

// getrusage would give the peak of the process that started this one, if that was larger.
size_t PeakOfProcess() {
  std::ifstream status("/proc/self/status");
  size_t kibibytes = 0;
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  status >> kibibytes;
  return kibibytes * 1024;
}

std::string SimdName() {
  const int64_t usable = hwy::SupportedTargets() & HWY_TARGETS;
  const int64_t best = usable & -usable;  // Highway gives better targets lower bits.
  if (best == HWY_AVX3) return "AVX-512";
  if (best == HWY_EMU128 || best == HWY_SCALAR) return "portable";
  return hwy::TargetName(best);
}

}  // namespace doppio::internal
