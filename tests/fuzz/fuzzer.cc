// libFuzzer's entry points. DOPPIO_FUZZ_TARGET names the target, and its seeds are written to the
// folder DOPPIO_FUZZ_SEEDS. scripts/fuzz sets both.
#include <fstream>

#include "doppio/base/error.h"
#include "doppio/tests/fuzz/targets.h"

namespace {
const doppio::test::FuzzTarget* chosen = nullptr;
}

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  const char* name = std::getenv("DOPPIO_FUZZ_TARGET");
  for (const doppio::test::FuzzTarget& target : doppio::test::FuzzTargets()) {
    if (name != nullptr && target.name == name) chosen = &target;
  }
  doppio::Require(chosen != nullptr, "DOPPIO_FUZZ_TARGET names no target");
  if (const char* folder = std::getenv("DOPPIO_FUZZ_SEEDS")) {
    int number = 0;
    for (const std::string& seed : chosen->seeds())
      std::ofstream(fmt::format("{}/seed{}", folder, number++), std::ios::binary) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen->Accepts({reinterpret_cast<const char*>(data), size});
  return 0;
}
