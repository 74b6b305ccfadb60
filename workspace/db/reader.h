// Internal: the blob that CreateDB makes. It is a position in a database, and goes round and round
// it. With shards, it has every so many records. Copies share the position. Thread-safe.
#pragma once

#include <functional>
#include <vector>

#include "doppio/workspace/db/database.h"

namespace doppio::internal {

struct Record {
  std::string key;
  std::string value;
};

// Called now and then during long work, at a safepoint. It may throw Cancelled.
using Poll = std::function<void()>;

class DbReader {
 public:
  static constexpr std::string_view kName = "DBReader";  // As in Caffe2's files.

  struct Position {
    uint64_t count = 0;    // Of the records that have been handed out.
    std::string bookmark;  // Of the next one. Empty before the first.
  };

  // The next records, and the reader's position before and after them.
  struct Range {
    std::vector<Record> records;
    Position begin;
    Position end;
  };

  DbReader() = default;
  DbReader(const std::string& source, int64_t shards, int64_t shard, const FilePolicy& files);

  // A DBReaderProto, with more fields for what Caffe2 forgets: shards, and a place in a minidb.
  std::string Save() const;
  // Opens nothing, since only a net's FilePolicy can allow that.
  void Load(std::string_view saved);

  // Opens the database if need be. The calls below require that.
  const Database& Open(const FilePolicy& files) const;

  const std::string& source() const;
  Position position() const;

  // Hands out `count` records. If it throws, the reader has not moved.
  void Read(Cursor& cursor, int64_t count, Range& range, const Poll& poll) const;

  // Reads as if the reader were at `range.begin`, and others then took `skip` records. It takes no
  // lock, and does not move the reader.
  void Peek(Cursor& cursor, uint64_t skip, int64_t count, Range& range, const Poll& poll) const;
  // Hands out what was peeked at, if those are the next records.
  bool Take(const Range& range) const;
  // Takes back what was handed out, unless later records have been too.
  void PutBack(const Range& range) const;

  bool operator==(const DbReader&) const = default;

 private:
  struct State;

  void Rewind(Cursor& cursor) const;
  void Step(Cursor& cursor) const;

  std::shared_ptr<State> state_;
};

}  // namespace doppio::internal
