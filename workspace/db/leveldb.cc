#include "doppio/base/error.h"
#include "doppio/workspace/db/formats.h"

#ifdef DOPPIO_HAS_LEVELDB

#include <leveldb/db.h>
#include <leveldb/env.h>
#include <leveldb/write_batch.h>

#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <utility>

namespace doppio::internal {
namespace {

using leveldb::Slice;
using leveldb::Status;

void Check(const Status& status) {
  if (!status.ok()) Fail("{}", status.ToString());
}

// LevelDB compacts its tables on a thread of its own, which a fork would lose and an exit overtake.
// Here that work waits for RunScheduled.
class ThreadlessEnv : public leveldb::EnvWrapper {
 public:
  ThreadlessEnv() : EnvWrapper(Env::Default()) {}

  // A database schedules one job at a time, under its own lock.
  void Schedule(void (*job)(void*), void* argument) override {
    scheduled_ = [=] { job(argument); };
  }

  // Only while no other thread uses the database.
  void RunScheduled() {
    while (scheduled_) std::exchange(scheduled_, nullptr)();
  }

 private:
  std::function<void()> scheduled_;
};

class MemoryFileWriter final : public leveldb::WritableFile {
 public:
  explicit MemoryFileWriter(std::string& content) : content_(content) {}

  Status Append(const Slice& piece) override {
    content_.append(piece.data(), piece.size());
    return {};
  }
  Status Close() override { return {}; }
  Status Flush() override { return {}; }
  Status Sync() override { return {}; }

 private:
  std::string& content_;
};

class MemoryFileReader final : public leveldb::RandomAccessFile {
 public:
  explicit MemoryFileReader(std::string_view content) : content_(content) {}

  Status Read(uint64_t offset, size_t bytes, Slice* result, char*) const override {
    const std::string_view piece = content_.substr(std::min(offset, content_.size()), bytes);
    *result = {piece.data(), piece.size()};
    return {};
  }

 private:
  std::string_view content_;
};

// LevelDB trusts a table's footer, which has no checksum. A huge size there wraps around when the
// five bytes of a block's trailer are added.
class BoundedFileReader final : public leveldb::RandomAccessFile {
 public:
  BoundedFileReader(leveldb::RandomAccessFile* file, uint64_t size) : file_(file), size_(size) {}

  Status Read(uint64_t offset, size_t bytes, Slice* result, char* scratch) const override {
    constexpr size_t kTrailerBytes = 5;
    if (bytes < kTrailerBytes || offset > size_ || bytes > size_ - offset)
      return Status::Corruption("a block lies outside its table");
    return file_->Read(offset, bytes, result, scratch);
  }

 private:
  std::unique_ptr<leveldb::RandomAccessFile> file_;
  uint64_t size_;
};

// LevelDB opens whatever CURRENT names, even outside the folder.
void CheckCurrent(const std::string& folder) {
  std::ifstream file(folder + "/CURRENT");
  if (!file) return;
  std::string text(64, 0);
  text.resize(file.read(text.data(), std::ssize(text)).gcount());
  constexpr std::string_view kPrefix = "MANIFEST-";
  Require(text.starts_with(kPrefix) && text.ends_with('\n') && file.eof() &&
              text.find_first_not_of("0123456789", kPrefix.size()) == text.size() - 1,
          "its file CURRENT does not name a manifest");
}

// LevelDB has no mode for reading: opening locks the folder and turns the log into a table. Here
// what it writes stays in memory, so any number of processes can read a folder that none may write.
class ReadOnlyEnv final : public ThreadlessEnv {
 public:
  // From now on a compaction fails at once, after which LevelDB tries no other.
  void RefuseWrites() { writable_ = false; }

  Status NewWritableFile(const std::string& name, leveldb::WritableFile** file) override {
    *file = writable_ ? new MemoryFileWriter(files_[name]) : nullptr;
    return writable_ ? Status() : Status::NotSupported(name);
  }
  Status NewRandomAccessFile(const std::string& name, leveldb::RandomAccessFile** file) override {
    const auto found = files_.find(name);
    if (found != files_.end()) {
      *file = new MemoryFileReader(found->second);
      return {};
    }
    uint64_t size = 0;
    Status status = GetFileSize(name, &size);
    if (status.ok()) status = target()->NewRandomAccessFile(name, file);
    if (status.ok()) *file = new BoundedFileReader(*file, size);
    return status;
  }
  Status NewLogger(const std::string& name, leveldb::Logger**) override {
    return Status::NotSupported(name);
  }
  Status LockFile(const std::string&, leveldb::FileLock** lock) override {
    *lock = nullptr;
    return {};
  }
  Status CreateDir(const std::string&) override { return {}; }
  Status RemoveFile(const std::string&) override { return {}; }
  Status RenameFile(const std::string&, const std::string&) override { return {}; }

 private:
  std::map<std::string, std::string> files_;
  bool writable_ = true;
};

template <class Env>
struct LeveldbHandle {
  LeveldbHandle(const std::string& folder, bool create) {
    CheckCurrent(folder);
    leveldb::Options options;
    options.env = &env;
    options.create_if_missing = create;
    options.paranoid_checks = true;
    leveldb::DB* opened = nullptr;
    Check(leveldb::DB::Open(options, folder, &opened));
    db.reset(opened);
  }
  // Closing waits for what has been scheduled.
  ~LeveldbHandle() { env.RunScheduled(); }

  Env env;
  std::unique_ptr<leveldb::DB> db;
};

class LeveldbCursor final : public Cursor {
 public:
  explicit LeveldbCursor(leveldb::DB& db) {
    leveldb::ReadOptions options;
    options.verify_checksums = true;
    options.fill_cache = false;
    iterator_.reset(db.NewIterator(options));
  }

  // An iterator skips a damaged block, and only its status tells.
  void Seek(const std::string& bookmark) override {
    iterator_->Seek(bookmark);
    Check(iterator_->status());
  }
  void Next() override {
    iterator_->Next();
    Check(iterator_->status());
  }
  bool valid() const override { return iterator_->Valid(); }
  std::string_view key() const override { return BytesOf(iterator_->key()); }
  std::string_view value() override { return BytesOf(iterator_->value()); }

 private:
  static std::string_view BytesOf(Slice slice) { return {slice.data(), slice.size()}; }

  std::unique_ptr<leveldb::Iterator> iterator_;
};

class Leveldb final : public Database {
 public:
  explicit Leveldb(const std::string& folder) : handle_(folder, /*create=*/false) {
    handle_.env.RefuseWrites();
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      if (entry.is_regular_file()) file_bytes_ += static_cast<int64_t>(entry.file_size());
    }
  }

  DbType type() const override { return DbType::kLeveldb; }
  std::unique_ptr<Cursor> NewCursor() const override {
    return std::make_unique<LeveldbCursor>(*handle_.db);
  }
  // At best, Snappy makes 3 bytes of 64.
  int64_t max_bytes() const override { return 22 * file_bytes_; }

 private:
  LeveldbHandle<ReadOnlyEnv> handle_;
  int64_t file_bytes_ = 0;
};

class LeveldbWriter final : public DbWriter {
 public:
  LeveldbWriter(const std::string& folder, std::string name)
      : name_(std::move(name)), handle_(folder, /*create=*/true) {}

  void Put(std::string_view key, std::string_view value) override {
    Require(key.size() + value.size() <= std::numeric_limits<int32_t>::max(),
            "cannot write {}: a record is limited to 2 GiB", name_);
    batch_.Put({key.data(), key.size()}, {value.data(), value.size()});
    if (batch_.ApproximateSize() >= kDbWriteBatchBytes) Commit();
  }

  void Commit() override {
    handle_.env.RunScheduled();  // The write might wait for it.
    leveldb::WriteOptions options;
    options.sync = true;
    const Status status = handle_.db->Write(options, &batch_);
    Require(status.ok(), "cannot write {}: {}", name_, status.ToString());
    batch_.Clear();
  }

 private:
  std::string name_;
  LeveldbHandle<ThreadlessEnv> handle_;
  leveldb::WriteBatch batch_;
};

}  // namespace

bool HasLeveldb() { return true; }

std::unique_ptr<Database> OpenLeveldb(const std::string& folder) {
  return std::make_unique<Leveldb>(folder);
}

std::unique_ptr<DbWriter> OpenLeveldbWriter(const std::string& folder,
                                            const std::string& name) try {
  return std::make_unique<LeveldbWriter>(folder, name);
} catch (const Error& error) {
  Fail("cannot write {}: {}", name, error.what());
}

}  // namespace doppio::internal

#else

namespace doppio::internal {

bool HasLeveldb() { return false; }

std::unique_ptr<Database> OpenLeveldb(const std::string&) {
  Fail("this doppio was built without LevelDB; install libleveldb-dev and build it again");
}

std::unique_ptr<DbWriter> OpenLeveldbWriter(const std::string& folder, const std::string&) {
  OpenLeveldb(folder);
  return nullptr;
}

}  // namespace doppio::internal

#endif
