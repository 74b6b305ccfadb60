#include "doppio/base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <filesystem>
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

std::string FolderOf(const std::string& path) { return path.substr(0, path.rfind('/') + 1) + "."; }

std::string PathOf(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

// A file with no name leaves nothing behind if the process is killed. Not every file system has
// them.
std::FILE* OpenNameless(const std::string& folder) {
  const int descriptor = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (descriptor < 0) return nullptr;
  std::FILE* file =
      access(PathOf(descriptor).c_str(), F_OK) == 0 ? fdopen(descriptor, "wb") : nullptr;
  if (file == nullptr) close(descriptor);
  return file;
}

// Makes a rename survive a crash. Some file systems cannot, and the file is whole either way.
void SyncFolder(const std::string& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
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
  AtomicFileWriter file(path);
  file.Append(content);
  file.Commit();
}

std::string FollowLinks(const std::string& path) {
  constexpr int kMaxLinks = 40;
  std::filesystem::path end = path;
  std::error_code error;
  for (int links = 0; links < kMaxLinks && std::filesystem::is_symlink(end, error); ++links) {
    // These stand for open files, such as a redirected standard output.
    if (std::filesystem::weakly_canonical(end.parent_path(), error).string().starts_with("/proc/"))
      break;
    end = end.parent_path() / std::filesystem::read_symlink(end, error);
  }
  return end.string();
}

AtomicFileWriter::AtomicFileWriter(std::string path)
    : path_(std::move(path)), target_(FollowLinks(path_)) {
  struct stat old = {};
  const bool exists = lstat(target_.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    target_.clear();
    file_ = std::fopen(path_.c_str(), "wbe");
  } else if (file_ = OpenNameless(FolderOf(target_)); file_ == nullptr) {
    temporary_ = TemporaryPathBeside(target_);
    file_ = std::fopen(temporary_.c_str(), "wbe");
  }
  Check(file_ != nullptr);
  if (exists && !target_.empty()) fchmod(fileno(file_), old.st_mode & ACCESSPERMS);
}

AtomicFileWriter::~AtomicFileWriter() {
  if (file_ != nullptr) std::fclose(file_);
  if (!temporary_.empty()) std::remove(temporary_.c_str());
}

void AtomicFileWriter::Append(std::string_view piece) {
  Check(piece.empty() || std::fwrite(piece.data(), 1, piece.size(), file_) == piece.size());
}

void AtomicFileWriter::Commit() {
  Check(std::fflush(file_) == 0);
  if (target_.empty()) return;
  Check(fsync(fileno(file_)) == 0);
  if (temporary_.empty()) {
    temporary_ = TemporaryPathBeside(target_);
    std::remove(temporary_.c_str());  // That of a killed process with the same number.
    Check(linkat(AT_FDCWD, PathOf(fileno(file_)).c_str(), AT_FDCWD, temporary_.c_str(),
                 AT_SYMLINK_FOLLOW) == 0);
  }
  Check(std::rename(temporary_.c_str(), target_.c_str()) == 0);
  temporary_.clear();
  SyncFolder(FolderOf(target_));
}

void AtomicFileWriter::Check(bool succeeded) const {
  if (!succeeded) Fail("cannot write {}: {}", path_, LastError());
}

}  // namespace doppio::internal
