#include <fstream>

#include "doppio/base/log.h"
#include "doppio/base/text.h"
#include "doppio/runtime/net/workspace_op.h"
#include "doppio/runtime/tensor/quantized_tensor.h"
#include "doppio/workspace/blob_files.h"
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
    op.Arg("db", db, "The file, under the workspace's root folder.");
    op.Arg("db_type", db_type, type_doc).OneOf({"minidb", "safetensors"});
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
      "Writes blobs to a file. If that fails, a file that was there is left whole.";
  Literal blob_name_overrides;
  int64_t chunk_size = -1;
  std::string options;
  std::string db_options;
  std::optional<int64_t> rank;

  void Describe(Schema& op) {
    op.AnyInputs("blobs", kAnyType, "Those to save.");
    DescribeFile(op, "If absent, by the file's extension, or else minidb.");
    op.Arg("blob_name_overrides", blob_name_overrides, "What the file calls them.");
    op.Arg("chunk_size", chunk_size,
           "The elements in a record of a minidb; -1 for a million, and 0 for all.")
        .AtLeast(-1);
    op.Arg("options", options,
           "Refused: every blob keeps all its bits, and `chunk_size` is for all.");
    op.Arg("db_options", db_options, "Has no effect: as in Caffe2, a minidb has none.");
    op.Arg("rank", rank, "In an MPI job, the only one that writes.").AtLeast(0);
  }

  void Run(const WorkspaceOpContext& context) const {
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
    const int64_t chunk = chunk_size < 0   ? kMinidbChunk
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
    WriteBlobs(context.environment.files.Resolve(db, absolute_path, FilePolicy::Use::kWrite),
               safetensors ? FileFormat::kSafetensors : FileFormat::kMinidb, tensors, {}, chunk);
  }
};

struct Load : FileArgs {
  static constexpr std::string_view kName = "Load";
  static constexpr std::string_view kDoc =
      "Reads blobs from a minidb or a safetensors file. If that fails, no blob has changed.";
  Literal dbs;
  Literal source_blob_names;
  std::string add_prefix;
  bool load_all = false;
  bool allow_incomplete = false;
  bool keep_device = false;

  void Describe(Schema& op) {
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
    Names paths = StringsOf(dbs, "dbs");
    if (paths.empty()) paths = {db};
    NamedTensors all;
    for (const std::string& path : paths) {
      const std::string file =
          context.environment.files.Resolve(path, absolute_path, FilePolicy::Use::kRead);
      StoredBlobs blobs = ReadBlobs(file, wanted);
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
              db.empty() ? "each file" : db, keys[i]);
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

std::span<const OpEntry> FileOps() { return kWorkspaceOps<Save, Load, Print>; }

}  // namespace doppio::internal
