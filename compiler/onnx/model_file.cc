#include "doppio/compiler/onnx/model_file.h"

#include <fcntl.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <sys/stat.h>

#include <system_error>

#include "doppio/base/text.h"
#include "doppio/compiler/onnx/translator.h"

namespace doppio {
namespace onnx {
namespace {

constexpr int kBlockBytes = 256 << 10;

// From a stream, so that the weights are not in memory twice. A model lists its opsets last, so one
// that is cut short between two fields has none.
wire::Model Parse(google::protobuf::io::ZeroCopyInputStream& stream, std::string_view source) {
  const void* first = nullptr;
  int count = 0;
  Require(stream.Next(&first, &count), "{} is empty", source);
  const std::string_view format = internal::FormatBySignature(
      {static_cast<const char*>(first), std::min<size_t>(count, kBlockBytes)});
  stream.BackUp(count);
  wire::Model model;
  if (model.ParseFromZeroCopyStream(&stream) && model.has_graph() && model.has_ir_version() &&
      !model.opsets().empty())
    return model;
  Require(format.empty(), "{} is not a binary ONNX model but {}", source, format);
  Fail("{} is not a whole ONNX model in the binary format; it may be cut short or damaged", source);
}

void RequireParsableSize(uint64_t bytes, std::string_view source) {
  Require(bytes <= internal::kMaxMessageBytes,
          "{} is longer than protobuf's limit of 2 GiB; save its weights in an external file",
          source);
}

}  // namespace

OnnxModel ReadModel(const std::string& path, const internal::Registry& registry) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) Fail("cannot read {}: {}", path, std::generic_category().message(errno));
  google::protobuf::io::FileInputStream stream(descriptor, kBlockBytes);
  stream.SetCloseOnDelete(true);
  struct stat status = {};
  if (fstat(descriptor, &status) == 0) RequireParsableSize(status.st_size, path);
  Require(!S_ISDIR(status.st_mode), "{} is a folder; name the model's file in it", path);
  wire::Model model = Parse(stream, path);
  TensorReader tensors(path);
  return Translator(model, tensors, registry).Run();
}

OnnxModel ParseModel(std::string_view bytes, const internal::Registry& registry) {
  RequireParsableSize(bytes.size(), "the model");
  google::protobuf::io::ArrayInputStream stream(bytes.data(), static_cast<int>(bytes.size()));
  wire::Model model = Parse(stream, "the model");
  TensorReader tensors(std::nullopt);
  return Translator(model, tensors, registry).Run();
}

}  // namespace onnx

bool ValueInfo::Admits(const TensorSpec& spec) const {
  const auto fits = [](const Dimension& dim, int64_t size) {
    return dim.size.value_or(size) == size;
  };
  return (dtype == spec.dtype || dtype == DType::kUndefined) &&
         (!shape || std::ranges::equal(*shape, spec.shape, fits));
}

std::string ToString(const ValueInfo& info) {
  if (!info.shape) return fmt::format("{} of any shape", info.dtype);
  std::vector<std::string> dims;
  for (const auto& [size, name] : *info.shape)
    dims.push_back(size ? std::to_string(*size) : name.empty() ? "?" : name);
  return fmt::format("{}[{}]", info.dtype, internal::Join(dims, ", "));
}

}  // namespace doppio
