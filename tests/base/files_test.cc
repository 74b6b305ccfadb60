#include "doppio/base/files.h"

#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "doppio/tests/support/nets.h"

namespace doppio::test {
namespace {

namespace fs = std::filesystem;
using internal::ReadFile;
using internal::WriteFile;

class Files : public testing::Test {
 protected:
  void SetUp() override { fs::create_directory(folder_); }
  void TearDown() override { fs::remove_all(folder_); }

  const std::string folder_ = fmt::format("{}doppio-files-{}", testing::TempDir(), getpid());
  const std::string path_ = folder_ + "/file";
};

TEST_F(Files, RoundTrip) {
  const std::string content = std::string(200000, '\0') + "end";
  WriteFile(path_, content);
  EXPECT_TRUE(ReadFile(path_) == content);
}

TEST_F(Files, ErrorsNameThePathAndTheReason) {
  EXPECT_TRUE(Throws([&] { ReadFile(path_); }, {path_, "No such file"}));
  EXPECT_TRUE(Throws([&] { ReadFile(folder_); }, {"Is a directory"}));
  EXPECT_TRUE(Throws([&] { WriteFile(path_ + "/x", ""); }, {path_, "No such file"}));
  WriteFile(path_, "12345");
  EXPECT_TRUE(Throws([&] { ReadFile(path_, 4); }, {"limit of 4 bytes"}));
}

TEST_F(Files, AFailedWriteKeepsTheOldFile) {
  WriteFile(path_, "old");
  rlimit unlimited = {};
  getrlimit(RLIMIT_FSIZE, &unlimited);
  const rlimit tight = {10, unlimited.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  const auto failed = Throws([&] { WriteFile(path_, std::string(100, 'x')); }, {"too large"});
  setrlimit(RLIMIT_FSIZE, &unlimited);
  std::signal(SIGXFSZ, handler);

  EXPECT_TRUE(failed);
  EXPECT_EQ(ReadFile(path_), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_), {}), 1);
}

TEST_F(Files, WritesThroughALink) {
  fs::create_symlink(path_, folder_ + "/link");
  WriteFile(folder_ + "/link", "text");
  EXPECT_EQ(ReadFile(path_), "text");
}

}  // namespace
}  // namespace doppio::test
