#include <filesystem>
#include <fstream>

#include "doppio/base/log.h"
#include "doppio/base/text.h"
#include "doppio/runtime/net/workspace_op.h"
#include "doppio/runtime/tensor/quantized_tensor.h"
#include "doppio/workspace/blob_files.h"
#include "doppio/workspace/input/batch_loader.h"
#include "doppio/workspace/registry.h"

namespace doppio::internal {
namespace {

Names StringsOf(const Literal& list, std::string_view argument) {
  if (!list || list->shape().elements() == 0) return {};
  Require(list->dtype() == DType::kString, "argument '{}' must be strings", argument);
  return {list->values<std::string>().begin(), list->values<std::string>().end()};
}

// What the file calls `blobs`: their own names, unless the argument gives others.
Names NamesInFile(const Literal& list, std::string_view argument, const Names& blobs) {
  const Names names = StringsOf(list, argument);
  Require(names.empty() || names.size() == blobs.size(), "{} has {} names for {} blobs", argument,
          names.size(), blobs.size());
  return names.empty() ? blobs : names;
}

struct FileArgs {
  std::string db;
  std::string db_type;
  std::string strip_prefix;
  bool absolute_path = false;

  void DescribeFile(Schema& op, std::string_view type_doc) {
    op.Arg("db", db, "The path, under the workspace's root folder.");
    op.Arg("db_type", db_type, type_doc).OneOf({"minidb", "lmdb", "leveldb", "safetensors"});
    op.Arg("absolute_path", absolute_path,
           "Takes the path as given, if the application allows it.");
    op.Arg("strip_prefix", strip_prefix,
           "A name loses all up to the end of this text's first occurrence.");
  }

  std::string Stripped(const std::string& name) const {
    const size_t start = name.find(strip_prefix);
    return start == std::string::npos ? name : name.substr(start + strip_prefix.size());
  }
};

struct Save : FileArgs {
  static constexpr std::string_view kName = "Save";
  static constexpr std::string_view kDoc =
      "Writes blobs to a database or a safetensors file. If that fails, one that was there is left "
      "whole.";
  Literal blob_name_overrides;
  int64_t chunk_size = -1;
  std::string options;
  std::string db_options;
  std::optional<int64_t> rank;

  void Describe(Schema& op) {
    op.AnyInputs("blobs", kAnyType, "Those to save.");
    DescribeArguments(op);
  }

  void DescribeArguments(Schema& op) {
    DescribeFile(op, "If absent, by the file's extension, or else minidb.");
    op.Arg("blob_name_overrides", blob_name_overrides, "What the file calls them.");
    op.Arg("chunk_size", chunk_size,
           "The elements in a record of a database; -1 for a million, and 0 for all.")
        .AtLeast(-1);
    op.Arg("options", options,
           "Refused: every blob keeps all its bits, and `chunk_size` is for all.");
    op.Arg("db_options", db_options, "Has no effect: as in Caffe2, these databases have none.");
    op.Arg("rank", rank, "In an MPI job, the only one that writes.").AtLeast(0);
  }

  void Run(const WorkspaceOpContext& context) const {
    Write(context, [&](const FilePolicy& files) {
      return files.Resolve(db, absolute_path, FilePolicy::Use::kWrite);
    });
  }

  // Only a rank that writes asks for the path.
  void Write(const WorkspaceOpContext& context,
             const std::function<std::string(const FilePolicy&)>& resolve) const {
    Require(options.empty(),
            "argument 'options' is not supported: every blob keeps all its bits, and chunk_size "
            "cuts them all alike");
    Require(strip_prefix.empty() || StringsOf(blob_name_overrides, "blob_name_overrides").empty(),
            "strip_prefix and blob_name_overrides cannot both be given");
    if (rank) {
      Require(*rank < WorldGroup().size(), "rank is {}, but there are {}", *rank,
              WorldGroup().size());
      if (*rank != WorldGroup().rank()) return;
    }
    Names keys = context.names.inputs;
    for (std::string& key : keys) key = Stripped(key);
    keys = NamesInFile(blob_name_overrides, "blob_name_overrides", keys);
    const bool safetensors =
        db_type.empty() ? db.ends_with(".safetensors") : db_type == "safetensors";
    const int64_t chunk = chunk_size < 0   ? kChunkElements
                          : chunk_size > 0 ? chunk_size
                                           : std::numeric_limits<int64_t>::max();
    std::map<std::string, const Tensor*> tensors;
    for (size_t i = 0; i < keys.size(); ++i) {
      const Tensor* tensor = &context.inputs[i]->tensor();
      Require(tensor->dtype() != DType::kUndefined, "input '{}' has no value yet",
              context.names.inputs[i]);
      Require(tensors.emplace(keys[i], tensor).first->second == tensor,
              "two blobs would be saved as '{}'", keys[i]);
    }
    const FilePolicy& files = context.environment.files;
    const std::string path = resolve(files);
    std::error_code error;
    Require(!std::filesystem::equivalent(path, files.root, error),
            "{} is the root folder, which cannot be replaced", path);
    if (safetensors) return WriteBlobsToSafetensors(path, tensors);
    WriteBlobsToDb(path, db_type.empty() ? DbType::kMinidb : ParseDbType(db_type), tensors, chunk);
  }
};

// What printf would make of `pattern`, which comes from a net and so cannot be given to it.
std::string WithIteration(const std::string& pattern, int64_t iteration) {
  std::string path;
  bool has_number = false;
  for (size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] != '%' || pattern[++at] == '%') {
      path += pattern[at];
      continue;
    }
    const bool zeros = pattern[at] == '0';
    int width = 0;
    for (; std::isdigit(static_cast<unsigned char>(pattern[at])) != 0 && width < 10; ++at)
      width = 10 * width + (pattern[at] - '0');
    while (pattern[at] == 'l') ++at;
    Require(!has_number && std::string_view("diu").find(pattern[at]) != std::string_view::npos,
            "db is '{}', but may only have one field such as %d or %08d", Printable(pattern));
    has_number = true;
    path +=
        zeros ? fmt::format("{:0{}}", iteration, width) : fmt::format("{:{}}", iteration, width);
  }
  return path;
}

struct PeriodicSave : Save {
  static constexpr std::string_view kName = "Checkpoint";
  static constexpr std::string_view kDoc =
      "A Save at every so many iterations. The iteration takes the place of %d or %08d in `db`.";
  int64_t every = 1;

  void Describe(Schema& op) {
    op.Inputs("blobs", kAnyType, "Those to save. The first is the iteration, one int64.");
    op.Arg("every", every, "Saves when the iteration is a multiple of this.").AtLeast(1);
    DescribeArguments(op);
  }

  void Run(const WorkspaceOpContext& context) const {
    const Tensor& counter = context.environment.device_copies.Read(*context.inputs[0], {});
    Require(counter.dtype() == DType::kInt64 && counter.shape().elements() == 1,
            "the iteration '{}' must be one int64", context.names.inputs[0]);
    const int64_t iteration = counter.values<int64_t>()[0];
    if (iteration % every != 0) return;
    const std::filesystem::path path = WithIteration(db, iteration);
    Write(context, [&](const FilePolicy& files) -> std::string {
      // Allowing the pattern allows the names that it gives, in the same folder.
      std::error_code error;
      const bool allowed = absolute_path && files.allows_outside &&
                           files.allows_outside(db, FilePolicy::Use::kWrite) &&
                           path.parent_path() == std::filesystem::path(db).parent_path() &&
                           !std::filesystem::is_symlink(path, error);
      const std::string file =
          files.Resolve(allowed ? db : path.string(), absolute_path, FilePolicy::Use::kWrite);
      return allowed ? path.string() : file;
    });
  }
};

struct Snapshot : PeriodicSave {
  static constexpr std::string_view kName = "Snapshot";
  static constexpr std::string_view kDoc = "The old name of Checkpoint.";
};

struct Load : FileArgs {
  static constexpr std::string_view kName = "Load";
  static constexpr std::string_view kDoc =
      "Reads blobs from a database or a safetensors file. If that fails, no blob has changed.";
  Literal dbs;
  Literal source_blob_names;
  std::string add_prefix;
  bool load_all = false;
  bool allow_incomplete = false;
  bool keep_device = false;

  void Describe(Schema& op) {
    op.AnyInputs("readers", kAnyType, "From CreateDB, in place of `db`. All their records count.");
    op.AnyOutputs("blobs", "Those to load.");
    DescribeFile(op, "Not needed, since the content tells.");
    op.Arg("dbs", dbs, "Several files, in place of `db`.");
    op.Arg("load_all", load_all, "Loads all that the file has.");
    op.Arg("add_prefix", add_prefix, "Put before each of the file's names, after `strip_prefix`.");
    op.Arg("source_blob_names", source_blob_names, "What the file calls the outputs.");
    op.Arg("allow_incomplete", allow_incomplete,
           "Leaves an output that the file lacks as it is, and skips blobs of types that cannot "
           "be loaded.");
    op.Arg(
        "keep_device", keep_device,
        "Has no effect: blobs go to the operator's device, and from there wherever they are read.");
  }

  NamedTensors Read(const WorkspaceOpContext& context, const std::set<std::string>& keys) const {
    const auto renamed = [&](const std::string& name) { return add_prefix + Stripped(name); };
    const auto wanted = [&](const std::string& name) {
      return load_all || keys.contains(renamed(name));
    };
    NamedTensors all;
    const auto add = [&](const std::string& file, StoredBlobs&& blobs) {
      for (const auto& [name, type] : blobs.unsupported) {
        const std::string message = UnsupportedMessage(file, name, type);
        Require(allow_incomplete, "{}; allow_incomplete=1 skips it", message);
        Warn(message);
      }
      for (auto& [name, tensor] : blobs.tensors) {
        if (!wanted(name)) continue;
        if (context.device.is_cuda() && !tensor.spec().cpu_only() && !IsQuantized(tensor.dtype()))
          tensor = tensor.To(context.device);
        Require(all.try_emplace(renamed(name), std::move(tensor)).second, "'{}' is there twice",
                Printable(renamed(name)));
      }
    };
    const FilePolicy& files = context.environment.files;
    for (size_t i = 0; i < context.inputs.size(); ++i) {
      const DbReader& reader = ReaderInput(context, i);
      const Database& database = reader.Open(files);
      add(reader.source(),
          WithDbPath(reader.source(), [&] { return ReadBlobRecords(database, wanted); }));
    }
    if (!context.inputs.empty()) return all;
    Names paths = StringsOf(dbs, "dbs");
    if (paths.empty()) paths = {db};
    for (const std::string& path : paths) {
      const std::string file = ResolveToRead(files, path, absolute_path);
      add(file, ReadBlobs(file, wanted));
    }
    return all;
  }

  void Run(const WorkspaceOpContext& context) const {
    Require(load_all || !context.outputs.empty(), "needs outputs, or load_all=1");
    Require(!load_all || !context.renamed,
            "load_all=1 belongs in the init net, since it could change any weight");
    const Names keys = NamesInFile(source_blob_names, "source_blob_names", context.names.outputs);
    const std::set<std::string> distinct(keys.begin(), keys.end());
    Require(distinct.size() == keys.size(), "source_blob_names has a name twice");
    NamedTensors loaded = Read(context, distinct);
    std::map<std::string, Blob*> outputs;
    for (size_t i = 0; i < keys.size(); ++i) {
      Require(allow_incomplete || loaded.contains(keys[i]), "{} has no blob '{}'",
              db.empty() ? "what was read" : db, keys[i]);
      outputs[keys[i]] = context.outputs[i];
    }
    for (auto& [key, tensor] : loaded) {
      Blob& blob =
          outputs.contains(key) ? *outputs[key] : context.environment.blobs->FindOrAdd(key);
      blob.Set(std::move(tensor));
    }
  }
};

std::string LineFor(const std::string& name, const Tensor& tensor, int64_t limit) {
  if (tensor.dtype() == DType::kUndefined)
    return fmt::format("{} has no value yet\n", Printable(name));
  if (tensor.dtype() == DType::kObject)
    return Printable(fmt::format("{} is {}", name, tensor.spec())) + "\n";
  const int64_t count = std::min(limit, tensor.shape().elements());
  Names values;
  const Tensor plain = BorrowedIntegers(tensor);
  kAnyType.Visit(plain.dtype(), [&]<class T>(const T&) {
    for (const T& value : plain.values<T>().first(count)) {
      if constexpr (kIsHalf<T>) {
        values.push_back(fmt::format("{}", ToFloat(value)));
      } else {
        values.push_back(fmt::format("{}", value));
      }
    }
  });
  if (count < tensor.shape().elements()) values.emplace_back("...");
  return Printable(fmt::format("{} {}: {}", name, tensor.spec(), Join(values, ", "))) + "\n";
}

struct Print {
  static constexpr std::string_view kName = "Print";
  static constexpr std::string_view kDoc =
      "Writes a line with a blob's name, type, shape and values to standard error.";
  int64_t limit = 0;
  int64_t every_n = 1;
  bool to_file = false;
  int64_t runs = 0;

  void Describe(Schema& op) {
    op.Input("X", kAnyType, "Any shape.");
    op.Arg("limit", limit, "The most values to write; 0 for 1000.").AtLeast(0);
    op.Arg("every_n", every_n, "Writes only at the first of so many runs.").AtLeast(1);
    op.Arg("to_file", to_file,
           "Adds the line to the blob's name + .log in the root folder instead, with _ for /.");
  }

  void Run(const WorkspaceOpContext& context) {
    if (runs++ % every_n != 0) return;
    std::string name = context.names.inputs[0];
    const Blob& blob = *context.inputs[0];
    const std::string line =
        LineFor(name, context.environment.device_copies.Read(blob, {}), limit > 0 ? limit : 1000);
    if (!to_file) return void(std::fputs(line.c_str(), stderr));
    std::ranges::replace(name, '/', '_');
    const std::string path = context.environment.files.Resolve(name + ".log", /*as_given=*/false,
                                                               FilePolicy::Use::kWrite);
    Require(!(std::ofstream(path, std::ios::app) << line << std::flush).fail(), "cannot write {}",
            path);
  }
};

}  // namespace

std::span<const OpEntry> FileOps() {
  return kWorkspaceOps<Save, PeriodicSave, Snapshot, Load, Print>;
}

}  // namespace doppio::internal
