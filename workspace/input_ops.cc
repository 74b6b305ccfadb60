// The operators that read a data set from a database.
#include "doppio/runtime/tensor/tensor_proto.h"
#include "doppio/workspace/input/image_input.h"
#include "doppio/workspace/registry.h"

namespace doppio::internal {
namespace {

struct CreateDb {
  static constexpr std::string_view kName = "CreateDB";
  static constexpr std::string_view kDoc =
      "Opens a minidb, an LMDB or a LevelDB for reading. After the last record comes the first.";
  std::string db;
  std::string db_type;
  int64_t num_shards = 1;
  int64_t shard_id = 0;

  void Describe(Schema& op) {
    op.ObjectOutput<DbReader>("reader",
                              "At the first record. Any number of operators may share it.");
    op.Arg("db", db, "The path: under the root folder if it is there, and otherwise as given.");
    op.Arg("db_type", db_type, "Not needed, since the content tells.")
        .OneOf({"minidb", "lmdb", "leveldb"});
    op.Arg("num_shards", num_shards, "The reader has only one of so many records.").AtLeast(1);
    op.Arg("shard_id", shard_id, "The position of its first.").AtLeast(0);
  }

  void Run(const WorkspaceOpContext& context) const {
    Require(shard_id < num_shards, "shard_id is {}, but num_shards is {}", shard_id, num_shards);
    context.outputs[0]->Set(
        Tensor::OfObject(DbReader(db, num_shards, shard_id, context.environment.files)));
  }
};

struct DbExists {
  static constexpr std::string_view kName = "DBExists";
  static constexpr std::string_view kDoc = "Whether there is a database at a path.";
  std::string db_name;
  std::string db_type;
  bool absolute_path = false;

  void Describe(Schema& op) {
    op.Output("exists", "A bool scalar.");
    op.Arg("db_name", db_name, "The path, under the workspace's root folder.");
    op.Arg("db_type", db_type, "If given, the type that it must have.")
        .OneOf({"minidb", "lmdb", "leveldb"});
    op.Arg("absolute_path", absolute_path,
           "Takes the path as given, if the application allows it.");
  }

  void Infer(Specs& io) const { io.SetOutput(0, DType::kBool, {}); }

  void Run(const WorkspaceOpContext& context) const {
    const std::optional<DbType> type =
        DbTypeAt(ResolveToRead(context.environment.files, db_name, absolute_path));
    const bool exists = type && (db_type.empty() || type == ParseDbType(db_type));
    context.outputs[0]->Assign(Tensor::Of<bool>({}, {exists}));
  }
};

// With `stack`, the outputs have one more axis, for the records.
void DecodeTensorProtos(size_t outputs, bool stack, Batch& batch) {
  const int64_t count = std::ssize(batch.records);
  batch.outputs.resize(outputs);
  const auto decode = [&](int64_t i) {
    TensorProtos list;
    Require(list.ParsePartialFromString(batch.records[i].value), "it is no TensorProtos");
    Require(list.protos().size() == static_cast<int>(outputs), "it has {} tensors for {} outputs",
            list.protos_size(), outputs);
    for (int k = 0; k < list.protos_size(); ++k) {
      Tensor field = TensorFromProto(list.protos(k));
      if (!stack) {
        batch.outputs[k] = std::move(field);
        continue;
      }
      if (i == 0) batch.outputs[k].Resize({field.dtype(), Shape{count}.Append(field.shape())});
      batch.SetField(k, i, field);
    }
  };
  const int64_t bytes = std::ssize(batch.records[0].value);
  batch.ForRecords(0, 1, bytes, decode);  // It decides the shapes.
  batch.ForRecords(1, count, bytes, decode);
}

struct TensorProtosDbInput {
  static constexpr std::string_view kName = "TensorProtosDBInput";
  static constexpr std::string_view kDoc =
      "Reads a batch of records, each a TensorProtos with a tensor for each output. The next batch "
      "is read while the net runs.";
  int64_t batch_size = 0;
  std::shared_ptr<BatchLoader> loader;

  void Describe(Schema& op) {
    op.ObjectInput<DbReader>("reader", "From CreateDB.");
    op.Outputs("tensors", "Those of the records, stacked along a new first axis.");
    op.Arg("batch_size", batch_size, "0 gives the tensors of one record, without that axis.")
        .Between(0, kMaxBatchSize);
  }

  static constexpr bool kOnlyItsBlobs = true;
  static bool Draws() { return true; }
  static void Gradient(Backward&) {}

  void Run(const WorkspaceOpContext& context) {
    if (!loader) {
      loader = std::make_shared<BatchLoader>(BatchLoader::Options{
          .records = std::max<int64_t>(batch_size, 1),
          .threads = 0,
          .decode = std::bind_front(DecodeTensorProtos, context.outputs.size(), batch_size > 0)});
    }
    loader->Run(ReaderInput(context, 0), context);
  }
};

}  // namespace

std::span<const OpEntry> InputOps() {
  return kWorkspaceOps<CreateDb, DbExists, TensorProtosDbInput, ImageInput>;
}

}  // namespace doppio::internal
