#include "doppio/workspace/minidb_records.h"

#include <google/protobuf/unknown_field_set.h>

#include <array>
#include <bit>
#include <filesystem>

#include "doppio/base/checksum.h"
#include "doppio/base/error.h"

namespace doppio::internal {
namespace {

struct Lengths {
  int32_t key;
  int32_t value;
};

constexpr int kChecksumField = 1000;
constexpr size_t kChecksumBytes = 6;  // The field's tag and a fixed32.

// What follows `message` in the record's value.
std::string ChecksumField(std::string_view key, std::string_view message) {
  BlobProto field;
  field.mutable_unknown_fields()->AddFixed32(kChecksumField, Crc32(message, Crc32(key)));
  return field.SerializeAsString();
}

bool HasChecksumField(const BlobProto& blob) {
  const google::protobuf::UnknownFieldSet& fields = blob.unknown_fields();
  for (int i = 0; i < fields.field_count(); ++i) {
    if (fields.field(i).number() == kChecksumField) return true;
  }
  return false;
}

}  // namespace

// In a safetensors file the second number is the upper half of the header's length, which is 0.
bool LooksLikeMinidb(const std::string& path) {
  constexpr int32_t kLongestKey = 1 << 16;
  Lengths lengths = {};
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return false;
  std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(&lengths), sizeof(lengths));
  return lengths.key > 0 && lengths.key < kLongestKey && lengths.value > 0;
}

RecordReader::RecordReader(const std::string& path) : file_(path, std::ios::binary) {
  std::error_code error;
  size_ = static_cast<int64_t>(std::filesystem::file_size(path, error));
  Require(!error && file_, "{}",
          (error ? error : std::error_code(errno, std::generic_category())).message());
  Require(size_ > 0, "the file is empty");
}

std::optional<std::string> RecordReader::NextKey() {
  if (next_ == size_) return std::nullopt;
  const auto require_room = [&](int64_t bytes) {
    Require(bytes <= size_ - next_,
            "the file is cut short in the record at byte {}, or is not a minidb", next_);
  };
  require_room(sizeof(Lengths));
  file_.seekg(next_);
  Lengths lengths = {};
  ReadText(sizeof(lengths)).copy(reinterpret_cast<char*>(&lengths), sizeof(lengths));
  Require(lengths.key > 0 && lengths.value > 0, "there is no minidb record at byte {}", next_);
  const int64_t bytes = int64_t{sizeof(Lengths)} + lengths.key + lengths.value;
  require_room(bytes);
  next_ += bytes;
  value_bytes_ = lengths.value;
  key_ = ReadText(lengths.key);
  return key_;
}

RecordReader::Value RecordReader::ReadValue() {
  const std::string bytes = ReadText(value_bytes_);
  Value value;
  Require(value.blob.ParsePartialFromString(bytes) && value.blob.IsInitialized(),
          "its record is damaged, or is no BlobProto");
  value.has_checksum = HasChecksumField(value.blob);
  const auto message = std::string_view(bytes).substr(0, bytes.size() - kChecksumBytes);
  Require(!value.has_checksum || bytes.ends_with(ChecksumField(key_, message)),
          "its record is damaged: the checksum does not match");
  return value;
}

std::string RecordReader::ReadText(int32_t bytes) {
  std::string text(bytes, '\0');
  Require(!file_.read(text.data(), bytes).fail(), "reading failed");
  return text;
}

void AppendRecord(AtomicFileWriter& file, std::string_view key, const BlobProto& blob) {
  const size_t bytes = blob.ByteSizeLong() + kChecksumBytes;
  Require(bytes <= std::numeric_limits<int32_t>::max(),
          "a record of '{}' would take {} bytes, and the limit is 2 GiB; lower chunk_size",
          blob.name(), bytes);
  const auto lengths = std::bit_cast<std::array<char, sizeof(Lengths)>>(
      Lengths{static_cast<int32_t>(key.size()), static_cast<int32_t>(bytes)});
  const std::string message = blob.SerializeAsString();
  file.Append({lengths.data(), lengths.size()});
  file.Append(key);
  file.Append(message);
  file.Append(ChecksumField(key, message));
}

}  // namespace doppio::internal
