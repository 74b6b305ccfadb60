// Internal: the records of a minidb, each a key and a BlobProto. Ours end with a checksum of both,
// in a field that Caffe2 does not know and so skips.
#pragma once

#include <fstream>
#include <optional>
#include <string>

#include "doppio/base/files.h"
#include "doppio/proto/doppio.pb.h"

namespace doppio::internal {

// Tells a minidb from a safetensors file by its first bytes.
bool LooksLikeMinidb(const std::string& path);

class RecordReader {
 public:
  struct Value {
    BlobProto blob;
    bool has_checksum = false;
  };

  explicit RecordReader(const std::string& path);

  int64_t file_size() const { return size_; }

  // Moves on to the next record. Nothing at the end of the file.
  std::optional<std::string> NextKey();

  // Of the current record. Throws if it has a checksum that does not match.
  Value ReadValue();

 private:
  std::string ReadText(int32_t bytes);

  std::ifstream file_;
  int64_t size_;
  int64_t next_ = 0;
  std::string key_;
  int32_t value_bytes_ = 0;
};

void AppendRecord(AtomicFileWriter& file, std::string_view key, const BlobProto& blob);

}  // namespace doppio::internal
