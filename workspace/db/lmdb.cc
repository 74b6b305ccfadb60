#include "doppio/base/error.h"
#include "doppio/workspace/db/formats.h"

#ifdef DOPPIO_HAS_LMDB

#include <lmdb.h>

#include <filesystem>
#include <vector>

#include "doppio/base/mapped_file.h"
#include "doppio/base/text.h"
#include "doppio/workspace/db/lmdb_pages.h"

namespace doppio::internal {
namespace {

using LmdbEnvironment = std::unique_ptr<MDB_env, decltype(&mdb_env_close)>;
using LmdbTransaction = std::unique_ptr<MDB_txn, decltype(&mdb_txn_abort)>;

void Check(int status) {
  if (status != MDB_SUCCESS) Fail("{}", mdb_strerror(status));
}

MDB_val ValueOf(std::string_view bytes) { return {bytes.size(), const_cast<char*>(bytes.data())}; }
std::string_view BytesOf(MDB_val value) {
  return {static_cast<const char*>(value.mv_data), value.mv_size};
}

// Returns the size of the file.
size_t CheckFile(const std::string& path) {
  const MappedFile file(path);
  CheckLmdbPages(file.content());
  return file.size();
}

// The map has `map_size` bytes, and not the terabyte that the file's writer may have asked for.
LmdbEnvironment Open(const std::string& path, unsigned flags, size_t map_size) {
  MDB_env* created = nullptr;
  Check(mdb_env_create(&created));
  LmdbEnvironment environment(created, mdb_env_close);
  Check(mdb_env_set_mapsize(created, map_size));
  Check(mdb_env_open(created, path.c_str(), flags, 0666));
  return environment;
}

LmdbTransaction Begin(MDB_env* environment, unsigned flags) {
  MDB_txn* transaction = nullptr;
  Check(mdb_txn_begin(environment, nullptr, flags, &transaction));
  return {transaction, mdb_txn_abort};
}

MDB_dbi MainTree(MDB_env* environment) {
  MDB_dbi tree = 0;
  Check(mdb_dbi_open(Begin(environment, MDB_RDONLY).get(), nullptr, 0, &tree));
  return tree;
}

class LmdbCursor final : public Cursor {
 public:
  LmdbCursor(MDB_env* environment, MDB_dbi tree) : transaction_(Begin(environment, MDB_RDONLY)) {
    Check(mdb_cursor_open(transaction_.get(), tree, &cursor_));
  }
  ~LmdbCursor() override { mdb_cursor_close(cursor_); }

  void Seek(const std::string& bookmark) override {
    key_ = ValueOf(bookmark);
    Move(bookmark.empty() ? MDB_FIRST : MDB_SET_RANGE);
  }
  bool valid() const override { return valid_; }
  void Next() override { Move(MDB_NEXT); }
  std::string_view key() const override { return BytesOf(key_); }
  std::string_view value() override { return BytesOf(value_); }

 private:
  void Move(MDB_cursor_op where) {
    const int status = mdb_cursor_get(cursor_, &key_, &value_, where);
    valid_ = status == MDB_SUCCESS;
    if (status != MDB_NOTFOUND) Check(status);
  }

  LmdbTransaction transaction_;
  MDB_cursor* cursor_ = nullptr;
  MDB_val key_ = {};
  MDB_val value_ = {};
  bool valid_ = false;
};

class Lmdb final : public Database {
 public:
  explicit Lmdb(const std::string& file)
      : size_(CheckFile(file)),
        environment_(Open(file, MDB_RDONLY | MDB_NOLOCK | MDB_NOTLS | MDB_NOSUBDIR, size_)),
        tree_(MainTree(environment_.get())) {}

  DbType type() const override { return DbType::kLmdb; }
  std::unique_ptr<Cursor> NewCursor() const override {
    return std::make_unique<LmdbCursor>(environment_.get(), tree_);
  }
  int64_t max_bytes() const override { return static_cast<int64_t>(size_); }

 private:
  size_t size_;
  LmdbEnvironment environment_;
  MDB_dbi tree_;
};

// It holds the records back, since a transaction belongs to one thread, and must start again when
// the map has to grow.
class LmdbWriter final : public DbWriter {
 public:
  LmdbWriter(const std::string& folder, std::string name)
      : name_(std::move(name)),
        environment_(Open(folder, MDB_NOTLS, kDbWriteBatchBytes)),
        tree_(MainTree(environment_.get())) {}

  void Put(std::string_view key, std::string_view value) override {
    const int longest = mdb_env_get_maxkeysize(environment_.get());
    if (key.empty() || std::ssize(key) > longest)
      Fail("cannot write {}: the key '{}' must have 1 to {} bytes", name_, Printable(key), longest);
    records_.emplace_back(key, value);
    bytes_ += key.size() + value.size();
    if (bytes_ >= kDbWriteBatchBytes) Commit();
  }

  void Commit() override try {
    int status = TryCommit();
    for (; status == MDB_MAP_FULL || status == MDB_MAP_RESIZED; status = TryCommit()) {
      MDB_envinfo info;
      Check(mdb_env_info(environment_.get(), &info));
      Check(mdb_env_set_mapsize(environment_.get(), 2 * info.me_mapsize));
    }
    Check(status);
    records_.clear();
    bytes_ = 0;
  } catch (const Error& error) {
    Fail("cannot write {}: {}", name_, error.what());
  }

 private:
  int TryCommit() const {
    MDB_txn* begun = nullptr;
    if (const int status = mdb_txn_begin(environment_.get(), nullptr, 0, &begun)) return status;
    LmdbTransaction transaction(begun, mdb_txn_abort);
    for (const auto& record : records_) {
      MDB_val key = ValueOf(record.first);
      MDB_val value = ValueOf(record.second);
      if (const int status = mdb_put(begun, tree_, &key, &value, 0)) return status;
    }
    return mdb_txn_commit(transaction.release());
  }

  std::string name_;
  LmdbEnvironment environment_;
  MDB_dbi tree_;
  std::vector<std::pair<std::string, std::string>> records_;
  size_t bytes_ = 0;
};

}  // namespace

bool HasLmdb() { return true; }

std::unique_ptr<Database> OpenLmdb(const std::string& path) {
  return std::make_unique<Lmdb>(std::filesystem::is_directory(path) ? path + "/data.mdb" : path);
}

std::unique_ptr<DbWriter> OpenLmdbWriter(const std::string& folder, const std::string& name) try {
  if (const std::string file = folder + "/data.mdb"; std::filesystem::exists(file)) CheckFile(file);
  return std::make_unique<LmdbWriter>(folder, name);
} catch (const Cancelled&) {
  throw;
} catch (const Error& error) {
  Fail("cannot write {}: {}", name, error.what());
}

}  // namespace doppio::internal

#else

namespace doppio::internal {

bool HasLmdb() { return false; }

std::unique_ptr<Database> OpenLmdb(const std::string&) {
  Fail("this doppio was built without LMDB; install liblmdb-dev and build it again");
}

std::unique_ptr<DbWriter> OpenLmdbWriter(const std::string& folder, const std::string&) {
  OpenLmdb(folder);
  return nullptr;
}

}  // namespace doppio::internal

#endif
