#include "doppio/workspace/db/reader.h"

#include <google/protobuf/unknown_field_set.h>

#include <filesystem>
#include <mutex>

#include "doppio/base/error.h"
#include "doppio/base/robust_mutex.h"
#include "doppio/base/safepoint.h"
#include "doppio/base/text.h"
#include "doppio/proto/doppio.pb.h"
#include "doppio/runtime/tensor/memory.h"

namespace doppio::internal {
namespace {

// The numbers of our fields in a DBReaderProto.
enum ReaderField { kShardsField = 1000, kShardField, kCountField, kMinidbOffsetField };

}  // namespace

struct DbReader::State {
  std::string source;
  int64_t shards = 1;
  int64_t shard = 0;

  RobustMutex mutex;  // For the rest.
  std::optional<DbType> type;
  std::unique_ptr<const Database> database;
  Position position;
};

DbReader::DbReader(const std::string& source, int64_t shards, int64_t shard,
                   const FilePolicy& files)
    : state_(std::make_shared<State>()) {
  state_->source = source;
  state_->shards = shards;
  state_->shard = shard;
  const std::unique_ptr<Cursor> cursor = Open(files).NewCursor();
  // An empty database is only an error once it is read.
  if (shard > 0) WithDbPath(source, [&] { Rewind(*cursor); });
}

std::string DbReader::Save() const {
  Require(state_ != nullptr, "the reader has no database");
  const LibraryCall call;
  const std::scoped_lock lock(state_->mutex);
  const auto& [count, bookmark] = state_->position;
  DBReaderProto proto;
  proto.set_source(state_->source);
  proto.set_db_type(std::string(DbTypeName(*state_->type)));
  google::protobuf::UnknownFieldSet& ours = *proto.mutable_unknown_fields();
  ours.AddVarint(kShardsField, state_->shards);
  ours.AddVarint(kShardField, state_->shard);
  ours.AddVarint(kCountField, count);
  if (state_->type == DbType::kMinidb) {  // Caffe2 refuses a key there.
    ours.AddLengthDelimited(kMinidbOffsetField, bookmark);
  } else if (!bookmark.empty()) {
    proto.set_key(bookmark);
  }
  return proto.SerializeAsString();
}

void DbReader::Load(std::string_view saved) {
  using google::protobuf::UnknownField;
  DBReaderProto proto;
  Require(proto.ParseFromString(std::string(saved)), "it is no DBReaderProto");
  auto state = std::make_shared<State>();
  state->source = proto.source();
  state->type = ParseDbType(proto.db_type());
  if (state->type != DbType::kMinidb) state->position.bookmark = proto.key();
  for (int i = 0; i < proto.unknown_fields().field_count(); ++i) {
    const UnknownField& field = proto.unknown_fields().field(i);
    if (field.type() == UnknownField::TYPE_LENGTH_DELIMITED && field.number() == kMinidbOffsetField)
      state->position.bookmark = field.length_delimited();
    if (field.type() != UnknownField::TYPE_VARINT) continue;
    if (field.number() == kShardsField) state->shards = static_cast<int64_t>(field.varint());
    if (field.number() == kShardField) state->shard = static_cast<int64_t>(field.varint());
    if (field.number() == kCountField) state->position.count = field.varint();
  }
  Require(state->shard >= 0 && state->shard < state->shards, "it has shard {} of {}", state->shard,
          state->shards);
  state_ = std::move(state);
}

const Database& DbReader::Open(const FilePolicy& files) const {
  Require(state_ != nullptr, "the reader has no database");
  const std::scoped_lock lock(state_->mutex);
  if (state_->database) return *state_->database;
  // Caffe2 takes this path as it is given, whereas a net's other paths are under the root folder.
  const std::filesystem::path under_root = std::filesystem::path(files.root) / source();
  std::error_code error;
  const bool is_under_root = !source().empty() && std::filesystem::exists(under_root, error);
  const std::string path =
      ResolveToRead(files, is_under_root ? under_root.string() : source(), /*as_given=*/true);
  auto database = WithDbPath(source(), [&] { return OpenDatabase(path); });
  Require(state_->type.value_or(database->type()) == database->type(),
          "{} has another type than when its reader was saved", Printable(source()));
  state_->type = database->type();
  return *(state_->database = std::move(database));
}

const std::string& DbReader::source() const { return state_->source; }

DbReader::Position DbReader::position() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->position;
}

void DbReader::Read(Cursor& cursor, int64_t count, Range& range, const Poll& poll) const {
  state_->mutex.lock(poll);
  const std::scoped_lock lock(std::adopt_lock, state_->mutex);
  range.begin = state_->position;
  Peek(cursor, 0, count, range, poll);
  state_->position = range.end;
}

void DbReader::Peek(Cursor& cursor, uint64_t skip, int64_t count, Range& range,
                    const Poll& poll) const {
  constexpr int kRecordsPerPoll = 16;
  WithDbPath(source(), [&] {
    const std::string& bookmark = range.begin.bookmark;
    if (!bookmark.empty()) cursor.Seek(bookmark);
    if (bookmark.empty() || !cursor.valid()) Rewind(cursor);
    for (uint64_t i = 1; i <= skip; ++i) {
      Step(cursor);
      if (i % kRecordsPerPoll == 0) poll();
    }
    range.begin = {range.begin.count + skip, cursor.bookmark()};

    size_t bytes = count * sizeof(Record);
    RequireWithinMemoryCap(bytes);
    range.records.resize(count);
    for (int64_t i = 1; i <= count; ++i) {
      Record& record = range.records[i - 1];
      record.key = cursor.key();
      const std::string_view value = cursor.value();
      RequireWithinMemoryCap(bytes += record.key.size() + value.size());
      record.value = value;
      try {
        Step(cursor);
      } catch (const Error& error) {
        Fail("after the record '{}': {}", Printable(record.key), error.what());
      }
      if (i % kRecordsPerPoll == 0) poll();
    }
    range.end = {range.begin.count + count, cursor.bookmark()};
  });
}

bool DbReader::Take(const Range& range) const {
  const std::scoped_lock lock(state_->mutex);
  if (state_->position.count != range.begin.count) return false;
  state_->position = range.end;
  return true;
}

void DbReader::PutBack(const Range& range) const {
  const std::scoped_lock lock(state_->mutex);
  if (state_->position.count == range.end.count) state_->position = range.begin;
}

void DbReader::Rewind(Cursor& cursor) const {
  cursor.Seek({});
  Require(cursor.valid(), "it has no records");
  for (int64_t i = 1; i <= state_->shard; ++i) {
    cursor.Next();
    Require(cursor.valid(), "its {} records are too few for shard {}", i, state_->shard);
  }
}

void DbReader::Step(Cursor& cursor) const {
  for (int64_t i = 0; i < state_->shards; ++i) {
    cursor.Next();
    if (!cursor.valid()) return Rewind(cursor);
  }
}

}  // namespace doppio::internal
