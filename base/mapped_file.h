// Internal: a file in memory. Its pages are read when they are first touched.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

namespace doppio::internal {

// Writing to the memory does not change the file.
class MappedFile : public std::enable_shared_from_this<MappedFile> {
 public:
  // Throws unless `path` is a regular file.
  explicit MappedFile(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  ~MappedFile();

  size_t size() const { return size_; }
  std::string_view content() const { return {reinterpret_cast<const char*>(data_), size_}; }

  // The result keeps the file mapped. When it is dropped, its pages leave the process's memory.
  std::shared_ptr<void> Part(size_t offset, size_t bytes);

 private:
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace doppio::internal
