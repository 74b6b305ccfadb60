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

// The libraries behind these would crash or jump, were it not for our checks.
TEST(Fuzz, DataSetsSurviveAChangeOfAnyByte) {
  for (const std::string_view name : {"lmdb", "records", "image"}) {
    const FuzzTarget& target = *std::ranges::find(FuzzTargets(), name, &FuzzTarget::name);
    size_t refused = 0;
    for (const std::string& seed : target.seeds()) {
      EXPECT_TRUE(target.Accepts(seed)) << name;
      for (size_t i = 0; i < seed.size(); ++i) {
        // Most of an LMDB is free space, or the filling of its values.
        const std::string_view around = std::string_view(seed).substr(i / 16 * 16, 16);
        if (around.find_first_not_of(around[0]) == std::string_view::npos) continue;
        std::string changed = seed;
        changed[i] = static_cast<char>(seed[i] ^ 1 << (i + i / 8) % 8);
        refused += target.Accepts(changed) ? 0 : 1;
      }
      EXPECT_FALSE(target.Accepts(seed.substr(0, seed.size() / 2))) << name;
    }
    EXPECT_GT(refused, 50) << name;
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
