#include "doppio/runtime/cpu/machine.h"

#include <cpuinfo.h>
#include <fmt/format.h>
#include <hwy/targets.h>
#include <unistd.h>

#include <fstream>

namespace doppio::internal {

std::string CpuName() {
  // Without this file, as in some containers, cpuinfo complains on standard error.
  const char* const needed = HWY_ARCH_X86 ? "/proc/cpuinfo" : "/sys/devices/system/cpu/present";
  static const bool known = access(needed, R_OK) == 0 && cpuinfo_initialize();
  const std::string name = known ? cpuinfo_get_package(0)->name : "";
  return name.empty() || name == "Unknown" ? "unknown CPU" : name;
}

std::string BuildName() {
#ifdef __clang__
  // Its __VERSION__ can hold a web address and a commit.
  const std::string compiler =
      fmt::format("Clang {}.{}.{}", __clang_major__, __clang_minor__, __clang_patchlevel__);
#else
  const std::string compiler = "g++ " __VERSION__;
#endif
#if defined(__OPTIMIZE__) && !defined(__SANITIZE_ADDRESS__)
  return fmt::format("doppio {}, {}", DOPPIO_VERSION, compiler);
#else
  return fmt::format("doppio {}, {}, not built for speed", DOPPIO_VERSION, compiler);
#endif
}

// getrusage would give the peak of the process that started this one, if that was larger.
size_t PeakResidentBytes() {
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
