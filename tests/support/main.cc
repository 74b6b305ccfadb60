// doppio_tests [--device=cuda] [GoogleTest's flags]
#include <gtest/gtest.h>

#include <cstdio>
#include <string_view>

#include "doppio/runtime/kernel/cuda_backend.h"
#include "doppio/runtime/net/fallbacks.h"
#include "doppio/runtime/net/random_seed.h"
#include "doppio/tests/support/device.h"
#include "doppio/workspace/registry.h"

namespace {

// CTest shows it as skipped. To anything else it is a failure.
constexpr int kNoGpu = 77;

doppio::Device device;

// So a test draws the same numbers whichever ran before it.
class SeedEachTest : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo&) override { doppio::SetSeed(0); }
};

void ExpectNoneHasACudaKernel(const std::set<std::string>& fallbacks) {
  const doppio::internal::Registry& registry = doppio::internal::GlobalRegistry();
  for (const std::string& type : fallbacks) {
    // The compiler's own operators are not registered, and must never fall back.
    EXPECT_TRUE(registry.Has(type) && !registry.Find(type).has_cuda)
        << type << " fell back to the CPU";
  }
}

class RefuseFallbacks : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo&) override {
    ExpectNoneHasACudaKernel(doppio::internal::TakeFallbacks());
  }
};

}  // namespace

doppio::Device doppio::test::TestDevice() { return device; }

void doppio::test::ExpectFallback(const std::string& type) {
  std::set<std::string> fallbacks = internal::TakeFallbacks();
  EXPECT_EQ(fallbacks.erase(type) == 1, OnGpu()) << type << " should fall back on a GPU";
  ExpectNoneHasACudaKernel(fallbacks);
}

void doppio::test::ExpectNoFallback() {
  EXPECT_EQ(internal::TakeFallbacks(), std::set<std::string>());
}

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
  testing::UnitTest::GetInstance()->listeners().Append(new RefuseFallbacks);
  return RUN_ALL_TESTS();
}
