#include "doppio/base/files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "doppio/base/error.h"

namespace doppio::internal {
namespace {

struct Closer {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Closer>;

std::string LastError() { return std::generic_category().message(errno); }

bool Write(const std::string& path, std::span<const std::string_view> pieces) {
  File file(std::fopen(path.c_str(), "wb"));
  const auto write = [&](std::string_view piece) {
    return piece.empty() || std::fwrite(piece.data(), 1, piece.size(), file.get()) == piece.size();
  };
  return file && std::all_of(pieces.begin(), pieces.end(), write) &&
         std::fclose(file.release()) == 0;
}

std::string TemporaryPathBeside(const std::string& path) {
  static std::atomic<int> count = 0;
  return fmt::format("{}.doppio-{}-{}", path.substr(0, path.rfind('/') + 1), getpid(), count++);
}

}  // namespace

std::string ReadFile(const std::string& path, uint64_t max_bytes) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) Fail("cannot read {}: {}", path, LastError());
  const auto require_size = [&](uint64_t bytes) {
    Require(bytes <= max_bytes, "{} is longer than the limit of {} bytes", path, max_bytes);
  };

  std::string content;
  struct stat status = {};
  if (fstat(fileno(file.get()), &status) == 0 && S_ISREG(status.st_mode)) {
    require_size(status.st_size);
    content.reserve(status.st_size);
  }
  std::array<char, 1 << 16> block;
  while (const size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    require_size(content.size() + count);
    content.append(block.data(), count);
  }
  if (std::ferror(file.get()) != 0) Fail("cannot read {}: {}", path, LastError());
  return content;
}

void WriteFile(const std::string& path, std::string_view content) {
  WriteFileInPieces(path, {&content, 1});
}

void WriteFileInPieces(const std::string& path, std::span<const std::string_view> pieces) {
  // A rename would replace a link, a pipe or /dev/stdout instead of writing to it.
  struct stat status = {};
  if (lstat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    if (!Write(path, pieces)) Fail("cannot write {}: {}", path, LastError());
    return;
  }
  const std::string temporary = TemporaryPathBeside(path);
  if (!Write(temporary, pieces) || std::rename(temporary.c_str(), path.c_str()) != 0) {
    const std::string reason = LastError();
    std::remove(temporary.c_str());
    Fail("cannot write {}: {}", path, reason);
  }
}

}  // namespace doppio::internal
