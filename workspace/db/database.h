// Internal: Caffe2's databases. A database is a sequence of records, each a key and a value. A
// minidb is a file, which keeps the order of writing. An LMDB or a LevelDB is a folder, sorted by
// key.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "doppio/base/error.h"
#include "doppio/base/file_policy.h"
#include "doppio/base/text.h"

namespace doppio::internal {

enum class DbType : uint8_t { kMinidb, kLmdb, kLeveldb };

// "minidb", "lmdb" or "leveldb". Parsing ignores case, and throws for any other name.
std::string_view DbTypeName(DbType type);
DbType ParseDbType(std::string_view name);

// Whether this build has the library for it.
bool HasDbType(DbType type);

// Told by the content. Any other regular file counts as a minidb.
std::optional<DbType> DbTypeAt(const std::string& path);

// For one thread at a time. It must not outlive its database. Damage makes any call throw.
class Cursor {
 public:
  virtual ~Cursor() = default;

  // Goes to the record that had this bookmark, or to the first for an empty one. A new cursor must
  // do so first.
  virtual void Seek(const std::string& bookmark) = 0;
  // False after the last record. The calls below require true.
  virtual bool valid() const = 0;
  virtual void Next() = 0;

  // Both results last until the cursor moves.
  virtual std::string_view key() const = 0;
  virtual std::string_view value() = 0;

  // The key, in a database that is sorted.
  virtual std::string bookmark() const { return std::string(key()); }
};

// Open for reading, by any number of threads and processes. It takes no lock and writes no file, so
// nobody may write to the database meanwhile. It also works in a forked child.
class Database {
 public:
  virtual ~Database() = default;

  virtual DbType type() const = 0;
  virtual std::unique_ptr<Cursor> NewCursor() const = 0;
  // The values together cannot be longer than this.
  virtual int64_t max_bytes() const = 0;
};

// Errors of this and of its cursors leave it to WithDbPath to name the path.
std::unique_ptr<Database> OpenDatabase(const std::string& path);

// Returns `read()`, and puts the path before what it throws.
template <class Read>
auto WithDbPath(const std::string& path, const Read& read) try {
  return read();
} catch (const Cancelled&) {
  throw;
} catch (const Error& error) {
  Fail("cannot read {}: {}", Printable(path), error.what());
}

class DbWriter {
 public:
  virtual ~DbWriter() = default;

  virtual void Put(std::string_view key, std::string_view value) = 0;
  // Lets readers see all records so far. Without it, the last ones may be lost.
  virtual void Commit() = 0;
};

enum class WriteMode : uint8_t {
  kAppend,
  // Empties a minidb, and refuses to touch a database of the other types.
  kNew,
  // The one Commit puts a whole new database in the old one's place. Until then that is untouched.
  kReplace,
};

// Its errors name the path.
std::unique_ptr<DbWriter> OpenDbWriter(DbType type, const std::string& path, WriteMode mode);

// As FilePolicy::Resolve for reading, and also for the links in a database's folder.
std::string ResolveToRead(const FilePolicy& files, const std::string& path, bool as_given);

}  // namespace doppio::internal
