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
