#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

namespace doppio::test {

// A new folder, for as long as this lives.
class Folder {
 public:
  Folder() { path_ = mkdtemp(path_.data()); }
  Folder(const Folder&) = delete;
  ~Folder() { std::filesystem::remove_all(path_); }

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }
  int64_t files() const { return std::distance(std::filesystem::directory_iterator(path_), {}); }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "doppio-XXXXXX";
};

}  // namespace doppio::test
