#include "doppio/workspace/db/database.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <filesystem>
#include <utility>

#include "doppio/base/error.h"
#include "doppio/base/files.h"
#include "doppio/base/text.h"
#include "doppio/workspace/db/formats.h"
#include "doppio/workspace/db/lmdb_pages.h"

namespace doppio::internal {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 3> kDbTypeNames = {"minidb", "lmdb", "leveldb"};

void RequireWritten(const std::error_code& error, const std::string& path) {
  Require(!error, "cannot write {}: {}", path, error.message());
}

std::unique_ptr<DbWriter> OpenFolderWriter(DbType type, const fs::path& folder,
                                           const std::string& name) {
  std::error_code error;
  if (HasDbType(type)) fs::create_directory(folder, error);
  RequireWritten(error, name);
  return (type == DbType::kLmdb ? OpenLmdbWriter : OpenLeveldbWriter)(folder, name);
}

// Whether LMDB or LevelDB would have made a file of this name.
bool IsDatabaseFile(const fs::path& file) {
  const std::string name = file.filename();
  for (const char* known : {"data.mdb", "lock.mdb", "CURRENT", "LOCK", "LOG", "LOG.old"}) {
    if (name == known) return true;
  }
  const std::string_view rest =
      std::string_view(name).substr(std::min(name.find_first_not_of("0123456789"), name.size()));
  return name.starts_with("MANIFEST-") || rest == ".ldb" || rest == ".sst" || rest == ".log";
}

// Makes a folder's entries survive a crash. Some file systems cannot.
void SyncEntries(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

// An unused path, and whatever is there is removed with this.
struct TemporaryPath {
  explicit TemporaryPath(const fs::path& folder) {
    static std::atomic<int> count = 0;
    std::error_code error;
    do {
      path = folder / fmt::format(".doppio-{}-{}.db", getpid(), count++);
    } while (fs::exists(fs::symlink_status(path, error)));
  }
  TemporaryPath(const TemporaryPath&) = delete;
  ~TemporaryPath() {
    std::error_code error;
    fs::remove_all(path, error);
  }

  fs::path path;
};

// Writes a database in a folder beside the target, and then swaps the two.
class FolderReplacer final : public DbWriter {
 public:
  FolderReplacer(DbType type, const std::string& path)
      : name_(path), target_(TargetOf(path)), fresh_(target_.parent_path()) {
    RequireReplaceable();
    writer_ = OpenFolderWriter(type, fresh_.path, name_);
    std::error_code error;
    if (const fs::file_status old = fs::status(target_, error); fs::is_directory(old))
      fs::permissions(fresh_.path, old.permissions(), error);
  }

  void Put(std::string_view key, std::string_view value) override { writer_->Put(key, value); }

  void Commit() override {
    writer_->Commit();
    writer_.reset();
    SyncEntries(fresh_.path);
    RequireReplaceable();
    if (renameat2(AT_FDCWD, fresh_.path.c_str(), AT_FDCWD, target_.c_str(), RENAME_EXCHANGE) != 0)
      RenameInTwoSteps();
    SyncEntries(target_.parent_path());
  }

 private:
  static fs::path TargetOf(const std::string& path) {
    return fs::absolute(FollowLinks(path.substr(0, path.find_last_not_of('/') + 1)));
  }

  // What is replaced is deleted, so it must not be a folder with anything else in it.
  void RequireReplaceable() const {
    std::error_code error;
    const fs::file_status old = fs::status(target_, error);
    if (!fs::exists(old) || fs::is_regular_file(old)) return;
    for (const fs::directory_entry& entry : fs::directory_iterator(target_, error)) {
      Require(entry.is_regular_file() && IsDatabaseFile(entry) && DbTypeAt(target_),
              "cannot write {}: it holds {}, which is no part of a database", name_,
              Printable(entry.path().filename().string()));
    }
    RequireWritten(error, name_);
  }

  // For a new name, and for a file system that cannot swap two.
  void RenameInTwoSteps() const {
    TemporaryPath old(target_.parent_path());
    std::error_code error;
    if (fs::exists(target_, error)) fs::rename(target_, old.path, error);
    RequireWritten(error, name_);
    fs::rename(fresh_.path, target_, error);
    if (error) std::rename(std::exchange(old.path, {}).c_str(), target_.c_str());
    RequireWritten(error, name_);
  }

  std::string name_;
  fs::path target_;
  TemporaryPath fresh_;
  std::unique_ptr<DbWriter> writer_;
};

}  // namespace

std::string_view DbTypeName(DbType type) { return kDbTypeNames[static_cast<int>(type)]; }

DbType ParseDbType(std::string_view name) {
  for (size_t i = 0; i < kDbTypeNames.size(); ++i) {
    if (EqualIgnoringCase(name, kDbTypeNames[i])) return static_cast<DbType>(i);
  }
  Fail("the type of database is '{}', but must be minidb, lmdb or leveldb", Printable(name));
}

bool HasDbType(DbType type) {
  return type == DbType::kMinidb || (type == DbType::kLmdb ? HasLmdb() : HasLeveldb());
}

std::optional<DbType> DbTypeAt(const std::string& path) {
  std::error_code error;
  if (fs::is_regular_file(path, error))
    return LooksLikeLmdb(path) ? DbType::kLmdb : DbType::kMinidb;
  if (fs::is_regular_file(path + "/data.mdb", error)) return DbType::kLmdb;
  if (fs::is_regular_file(path + "/CURRENT", error)) return DbType::kLeveldb;
  return std::nullopt;
}

std::unique_ptr<Database> OpenDatabase(const std::string& path) {
  const std::optional<DbType> type = DbTypeAt(path);
  std::error_code error;
  if (!type && !fs::exists(fs::status(path, error))) Fail("{}", error.message());
  Require(type.has_value(), "it is not a minidb, an LMDB or a LevelDB");
  if (type == DbType::kMinidb) return OpenMinidb(path);
  // LevelDB opens its files late, when the current folder may be another.
  return type == DbType::kLmdb ? OpenLmdb(path) : OpenLeveldb(fs::absolute(path));
}

std::unique_ptr<DbWriter> OpenDbWriter(DbType type, const std::string& path, WriteMode mode) {
  if (type == DbType::kMinidb && mode != WriteMode::kAppend) return OpenMinidbWriter(path, mode);
  if (mode == WriteMode::kReplace) return std::make_unique<FolderReplacer>(type, path);
  if (const std::optional<DbType> old = DbTypeAt(path)) {
    Require(old == type && mode == WriteMode::kAppend,
            "cannot write {}: a database of the type {} is there already", path, DbTypeName(*old));
  }
  if (type == DbType::kMinidb) return OpenMinidbWriter(path, mode);
  return OpenFolderWriter(type, fs::absolute(path), path);
}

std::string ResolveToRead(const FilePolicy& files, const std::string& path, bool as_given) {
  std::string place = files.Resolve(path, as_given, FilePolicy::Use::kRead);
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(place, error)) {
    if (!IsDatabaseFile(entry)) continue;
    if (entry.is_symlink())
      files.Resolve(fs::path(path) / entry.path().filename(), as_given, FilePolicy::Use::kRead);
    // Opening a pipe would wait for ever.
    Require(!entry.is_other(error), "{} is not a regular file", entry.path().string());
  }
  return place;
}

}  // namespace doppio::internal
