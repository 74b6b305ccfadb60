// Internal: whole-file reads and writes whose errors name the path and the reason.
#pragma once

#include <cstdint>
#include <cstdio>
#include <limits>
#include <string>
#include <string_view>

namespace doppio::internal {

// Also reads pipes. Refuses a file longer than `max_bytes`.
std::string ReadFile(const std::string& path,
                     uint64_t max_bytes = std::numeric_limits<uint64_t>::max());

// New content for a file. It takes the old one's place, all at once, when it is whole and on the
// disk; so no failure, nor the end of the process, loses anything. A link is followed. A pipe or a
// device is simply written to.
class AtomicFileWriter {
 public:
  explicit AtomicFileWriter(std::string path);
  AtomicFileWriter(const AtomicFileWriter&) = delete;
  ~AtomicFileWriter();

  void Append(std::string_view piece);
  void Commit();

 private:
  void Check(bool succeeded) const;

  std::string path_;
  std::string target_;     // Empty if `path_` is written to directly.
  std::string temporary_;  // Empty while the new file has no name.
  std::FILE* file_ = nullptr;
};

// Where a chain of links ends, whether or not there is a file yet.
std::string FollowLinks(const std::string& path);

// Through an AtomicFileWriter.
void WriteFile(const std::string& path, std::string_view content);

}  // namespace doppio::internal
