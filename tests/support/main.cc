// doppio_tests [--device=cuda] [GoogleTest's flags]
#include <gtest/gtest.h>

#include <cstdio>
#include <string_view>

#include "doppio/runtime/kernel/cuda_backend.h"
#include "doppio/runtime/net/random_seed.h"
#include "doppio/tests/support/device.h"

namespace {

// CTest shows it as skipped. To anything else it is a failure.
constexpr int kNoGpu = 77;

doppio::Device device;

// So a test draws the same numbers whichever ran before it.
class SeedEachTest : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo&) override { doppio::SetSeed(0); }
};

}  // namespace

doppio::Device doppio::test::TestDevice() { return device; }

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (argc == 2 && argv[1] == std::string_view("--device=cuda")) {
    device = {doppio::DeviceType::kCuda, 0};
    try {
      doppio::internal::Cuda().DeviceCount();
      std::printf("On: %s\n", doppio::internal::Cuda().DeviceName(0).c_str());
    } catch (const doppio::Error& error) {
      std::fprintf(stderr, "Cannot test on a GPU: %s\n", error.what());
      return kNoGpu;
    }
  } else if (argc > 1) {
    std::fprintf(stderr, "Unknown argument: %s\n", argv[1]);
    return 2;
  }
  testing::UnitTest::GetInstance()->listeners().Append(new SeedEachTest);
  return RUN_ALL_TESTS();
}
