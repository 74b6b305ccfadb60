#include "doppio/benchmarks/benchmark_net/outputs.h"

#include <filesystem>

#include "doppio/base/file_policy.h"
#include "doppio/base/files.h"
#include "doppio/base/text.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/tensor/npy.h"
#include "doppio/runtime/tensor/quantized_tensor.h"
#include "doppio/runtime/tensor/tensor_proto.h"
#include "doppio/workspace/checkpoint.h"

namespace doppio::benchmark_net {
namespace {

// A blob's name is any text, and must not lead out of the folder.
std::string FileStem(std::string name) {
  constexpr size_t kMaxLength = 200;
  name.resize(std::min(name.size(), kMaxLength));
  std::replace_if(
      name.begin(), name.end(), [](unsigned char c) { return c == '/' || c == '\\' || c < ' '; },
      '_');
  return name.empty() || name.front() == '.' ? "_" + name : name;
}

std::string_view Extension(OutputFormat format) {
  if (format == OutputFormat::kNpy) return ".npy";
  return format == OutputFormat::kText ? ".txt" : "";
}

// A line of dimensions and a line of values, as caffe2_benchmark wrote.
std::string AsText(const Tensor& tensor) {
  std::vector<std::string> dims;
  for (const int64_t dim : tensor.shape()) dims.push_back(std::to_string(dim));
  std::string values;
  kAnyType.Visit(tensor.dtype(), [&]<class T>(const T&) {
    if constexpr (std::is_arithmetic_v<T>) {
      for (const T value : tensor.values<T>())
        values += fmt::format("{}{}", values.empty() ? "" : ",", +value);
    } else {
      Fail("a text file cannot hold a tensor of {}", tensor.dtype());
    }
  });
  return internal::Join(dims, ",") + "\n" + values + "\n";
}

std::string AsBlobProto(const std::string& name, const Tensor& tensor) {
  const auto require_fits = [](size_t bytes) {
    Require(bytes <= internal::kMaxMessageBytes,
            "a BlobProto holds at most 2 GiB; use --output_format=npy");
  };
  require_fits(tensor.spec().bytes());
  BlobProto blob;
  if (IsQuantized(tensor.dtype())) {
    blob = internal::QuantizedToBlob(name, tensor);
  } else {
    blob.set_name(name);
    blob.set_type("Tensor");
    *blob.mutable_tensor() = internal::TensorToProto(tensor);
    blob.mutable_tensor()->set_name(name);
  }
  require_fits(blob.ByteSizeLong());
  return blob.SerializeAsString();
}

std::string Encode(const std::string& name, const Tensor& tensor, OutputFormat format) {
  // These two formats have no place for a scale.
  if (IsQuantized(tensor.dtype()) &&
      (format == OutputFormat::kNpy || format == OutputFormat::kText))
    return Encode(name, internal::RealValues(tensor), format);
  try {
    if (format == OutputFormat::kNpy) return internal::TensorToNpy(tensor);
    return format == OutputFormat::kText ? AsText(tensor) : AsBlobProto(name, tensor);
  } catch (const Error& error) {
    Fail("cannot write '{}': {}", name, error.what());
  }
}

void SaveBlobs(const std::string& path, const std::vector<std::string>& names,
               const Workspace& workspace) {
  if (path.empty()) return;
  Checkpoint checkpoint;
  for (const std::string& name : names) {
    const Tensor& tensor = workspace.PeekBlob(name);
    checkpoint.dense[name] = internal::Borrowed(tensor.spec(), tensor.data());
  }
  WriteCheckpoint(path, checkpoint);
}

}  // namespace

OutputFiles::OutputFiles(const Settings& settings, const std::vector<std::string>& net_outputs,
                         const Workspace& workspace)
    : format_(settings.output_format) {
  if (!settings.write_outputs) return;
  const std::vector<std::string> all = workspace.Blobs();
  std::vector<std::string> blobs = settings.outputs.empty() ? net_outputs : settings.outputs;
  if (std::erase(blobs, "*") > 0) blobs.insert(blobs.end(), all.begin(), all.end());

  const std::filesystem::path folder = settings.output_folder;
  for (const std::string& blob : blobs) {
    if (!workspace.HasBlob(blob)) {
      Fail("--output names '{}', which is not a blob{}", blob,
           internal::Suggestion(blob, std::vector<std::string_view>(all.begin(), all.end())));
    }
    // Names such as a/b and a_b come to the same stem; the later one gets a number.
    for (int number = 1;; ++number) {
      const std::string name =
          fmt::format("{}{}{}", FileStem(blob), number > 1 ? fmt::format("-{}", number) : "",
                      Extension(format_));
      if (blob_by_path_.emplace((folder / name).string(), blob).first->second == blob) break;
    }
  }
  std::error_code error;
  if (!folder.empty()) std::filesystem::create_directories(folder, error);
  Require(!error, "cannot make the folder {}: {}", folder.string(), error.message());
  // The net chose the names, so it could have picked that of a link.
  for (const auto& [path, blob] : blob_by_path_) {
    Require(internal::IsWithin(path, folder.empty() ? "." : folder.string()),
            "cannot write '{}': {} is a link that leads out of the folder", blob, path);
  }
}

void OutputFiles::Write(const Workspace& workspace) const {
  for (const auto& [path, blob] : blob_by_path_) {
    internal::WriteFile(path, Encode(blob, workspace.PeekBlob(blob), format_));
    fmt::print(stderr, "wrote '{}' to {}\n", internal::Printable(blob), internal::Printable(path));
  }
}

void SaveModel(const Settings& settings, const NetDef& net, const Workspace& workspace) {
  if (!settings.save_net.empty()) {
    const bool as_text = settings.save_net.ends_with("txt");
    internal::WriteFile(settings.save_net, as_text ? ToText(net) : net.SerializeAsString());
  }
  SaveBlobs(settings.save_inputs, settings.inputs, workspace);
  if (settings.save_weights.empty()) return;
  std::vector<std::string> weights = internal::FreeInputs(net);
  for (const std::string& input : settings.inputs) std::erase(weights, input);
  SaveBlobs(settings.save_weights, weights, workspace);
}

}  // namespace doppio::benchmark_net
