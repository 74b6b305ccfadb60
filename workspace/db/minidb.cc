// docs/checkpoints.md has the format.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "doppio/base/error.h"
#include "doppio/base/files.h"
#include "doppio/base/text.h"
#include "doppio/workspace/db/formats.h"

namespace doppio::internal {
namespace {

struct RecordLengths {
  int32_t key;
  int32_t value;
};

std::string SystemError() { return std::generic_category().message(errno); }

// Reads by offset, since a forked child would share a position in the file with its parent.
class MinidbCursor final : public Cursor {
 public:
  MinidbCursor(int descriptor, int64_t size) : descriptor_(descriptor), size_(size) {}

  void Seek(const std::string& bookmark) override {
    int64_t offset = 0;
    std::from_chars(bookmark.data(), bookmark.data() + bookmark.size(), offset);
    Require(offset >= 0 && offset <= size_, "it has no record at byte {}", offset);
    MoveTo(offset);
  }
  bool valid() const override { return start_ < size_; }
  void Next() override { MoveTo(end_); }
  std::string_view key() const override { return key_; }
  std::string_view value() override { return Read(end_ - value_bytes_, value_bytes_); }
  std::string bookmark() const override { return std::to_string(start_); }

 private:
  static constexpr int64_t kLeastRead = 16 << 10;

  void MoveTo(int64_t offset) {
    start_ = size_;
    if (offset == size_) return;
    constexpr int64_t kHeader = sizeof(RecordLengths);
    Require(kHeader <= size_ - offset,
            "the file is cut short in the record at byte {}, or is not a minidb", offset);
    RecordLengths lengths;
    std::memcpy(&lengths, Read(offset, kHeader).data(), kHeader);
    Require(lengths.key > 0 && lengths.value > 0, "there is no minidb record at byte {}", offset);
    Require(lengths.key <= size_ - offset - kHeader,
            "the file is cut short in the record at byte {}, or is not a minidb", offset);
    key_ = Read(offset + kHeader, lengths.key);
    end_ = offset + kHeader + lengths.key + lengths.value;
    if (end_ > size_) {
      Fail("the file is cut short in the record '{}' at byte {}, or is not a minidb",
           Printable(key_.substr(0, 100)), offset);
    }
    value_bytes_ = lengths.value;
    start_ = offset;
  }

  // Small records come from one read of many.
  std::string_view Read(int64_t offset, int64_t bytes) {
    if (offset < buffer_start_ || offset + bytes > buffer_start_ + buffered_) {
      const int64_t wanted = std::min(std::max(bytes, kLeastRead), size_ - offset);
      if (std::ssize(buffer_) < wanted) buffer_.resize(wanted);
      buffer_start_ = offset;
      for (buffered_ = 0; buffered_ < bytes;) {
        const ssize_t count =
            pread(descriptor_, &buffer_[buffered_], wanted - buffered_, offset + buffered_);
        if (count < 0 && errno == EINTR) continue;
        if (count <= 0) Fail("{}", count < 0 ? SystemError() : "the file has become shorter");
        buffered_ += count;
      }
    }
    return std::string_view(buffer_).substr(offset - buffer_start_, bytes);
  }

  int descriptor_;
  int64_t size_;
  int64_t start_ = 0;  // Of the current record.
  int64_t end_ = 0;
  int64_t value_bytes_ = 0;
  std::string key_;
  std::string buffer_;
  int64_t buffer_start_ = 0;
  int64_t buffered_ = 0;
};

class Minidb final : public Database {
 public:
  explicit Minidb(const std::string& path) : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_ < 0) Fail("{}", SystemError());
    fstat(descriptor_, &status_);
  }
  Minidb(const Minidb&) = delete;
  ~Minidb() override { close(descriptor_); }

  DbType type() const override { return DbType::kMinidb; }
  std::unique_ptr<Cursor> NewCursor() const override {
    return std::make_unique<MinidbCursor>(descriptor_, status_.st_size);
  }
  int64_t max_bytes() const override { return status_.st_size; }

 private:
  int descriptor_;
  struct stat status_ = {};
};

// As an AtomicFileWriter, but what is appended is there to stay.
class DirectFileWriter {
 public:
  DirectFileWriter(const std::string& path, std::ios::openmode mode)
      : path_(path), file_(path, mode | std::ios::binary) {
    Check();
  }

  void Append(std::string_view piece) {
    file_ << piece;
    Check();
  }
  void Commit() {
    file_.flush();
    Check();
  }

 private:
  void Check() const {
    if (file_.fail()) Fail("cannot write {}: {}", path_, SystemError());
  }

  std::string path_;
  std::ofstream file_;
};

template <class File>
class MinidbWriter final : public DbWriter {
 public:
  explicit MinidbWriter(const std::string& path, auto... mode) : file_(path, mode...) {}

  void Put(std::string_view key, std::string_view value) override {
    for (const size_t bytes : {key.size(), value.size()}) {
      if (bytes == 0 || bytes > std::numeric_limits<int32_t>::max())
        Fail("the record '{}' needs a key and a value of 1 byte to 2 GiB", Printable(key));
    }
    const auto lengths = std::bit_cast<std::array<char, sizeof(RecordLengths)>>(
        RecordLengths{static_cast<int32_t>(key.size()), static_cast<int32_t>(value.size())});
    file_.Append({lengths.data(), lengths.size()});
    file_.Append(key);
    file_.Append(value);
  }
  void Commit() override { file_.Commit(); }

 private:
  File file_;
};

}  // namespace

// In a safetensors file the second number is the upper half of the header's length, which is 0.
bool LooksLikeMinidb(const std::string& path) {
  constexpr int32_t kLongestKey = 1 << 16;
  RecordLengths lengths = {};
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return false;
  std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(&lengths), sizeof(lengths));
  return lengths.key > 0 && lengths.key < kLongestKey && lengths.value > 0;
}

std::unique_ptr<Database> OpenMinidb(const std::string& path) {
  return std::make_unique<Minidb>(path);
}

std::unique_ptr<DbWriter> OpenMinidbWriter(const std::string& path, WriteMode mode) {
  if (mode == WriteMode::kReplace) return std::make_unique<MinidbWriter<AtomicFileWriter>>(path);
  return std::make_unique<MinidbWriter<DirectFileWriter>>(
      path, mode == WriteMode::kAppend ? std::ios::app : std::ios::trunc);
}

}  // namespace doppio::internal
