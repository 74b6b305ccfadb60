#include <filesystem>

#include "doppio/base/files.h"
#include "doppio/tests/fuzz/targets.h"
#include "doppio/tests/support/nets.h"

namespace doppio::test {
namespace {

// A fuzzer whose seeds are all refused would only ever test the first check.
TEST(Fuzz, SeedsAreAccepted) {
  for (const FuzzTarget& target : FuzzTargets()) {
    const std::vector<std::string> seeds = target.seeds();
    const size_t accepted =
        std::ranges::count_if(seeds, [&](const std::string& seed) { return target.Accepts(seed); });
    EXPECT_GT(accepted, seeds.size() / 20) << target.name;
  }
}

TEST(Fuzz, OnnxModelsSurviveAChangeOfAnyByte) {
  const FuzzTarget& target = *std::ranges::find(FuzzTargets(), "onnx", &FuzzTarget::name);
  for (const std::string& seed : target.seeds()) {
    EXPECT_TRUE(target.Accepts(seed));
    size_t refused = 0;
    for (size_t i = 0; i < seed.size(); ++i) {
      std::string changed = seed;
      changed[i] = static_cast<char>(seed[i] ^ 1 << i % 8);
      refused += target.Accepts(changed) ? 0 : 1;
    }
    EXPECT_GT(refused, seed.size() / 4);
  }
}

// found/<target>/ has inputs that once met a fault. Their names say what must become of them.
TEST(Fuzz, InputsThatMattered) {
  int files = 0;
  for (const FuzzTarget& target : FuzzTargets()) {
    std::error_code absent;
    const auto folder = std::filesystem::path("tests/fuzz/found") / target.name;
    for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder, absent)) {
      EXPECT_EQ(target.Accepts(internal::ReadFile(file)), file.extension() == ".accepted") << file;
      ++files;
    }
  }
  EXPECT_GT(files, 0);
}

}  // namespace
}  // namespace doppio::test
